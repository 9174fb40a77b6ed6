# The library alone, for FetchContent and add_subdirectory. Meson builds the command and the tests.
cmake_minimum_required(VERSION 3.18)
if(ESP_PLATFORM)
  idf_component_register(INCLUDE_DIRS single_include)
  return()
endif()

project(onnx2lite LANGUAGES CXX)

find_path(ONNX2LITE_FLATBUFFERS_DIR flatbuffers/flatbuffers.h)
if(NOT ONNX2LITE_FLATBUFFERS_DIR)
  include(FetchContent)
  # It has no CMakeLists.txt in include/, so nothing of it is built.
  FetchContent_Declare(onnx2lite_flatbuffers GIT_REPOSITORY https://github.com/google/flatbuffers.git
                       GIT_TAG 595bf0007ab1929570c7671f091313c8fc20644e SOURCE_SUBDIR include)
  FetchContent_MakeAvailable(onnx2lite_flatbuffers)
  set(ONNX2LITE_FLATBUFFERS_DIR "${onnx2lite_flatbuffers_SOURCE_DIR}/include")
endif()

add_library(onnx2lite INTERFACE)
add_library(onnx2lite::onnx2lite ALIAS onnx2lite)
target_include_directories(onnx2lite INTERFACE "${PROJECT_SOURCE_DIR}/include" "${ONNX2LITE_FLATBUFFERS_DIR}")
target_compile_features(onnx2lite INTERFACE cxx_std_17)
