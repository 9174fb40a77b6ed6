if(CONFIG_ONNX2LITE)
  zephyr_include_directories("${CMAKE_CURRENT_LIST_DIR}/../single_include")
endif()
