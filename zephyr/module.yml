name: onnx2lite
build:
  cmake: zephyr
  kconfig: zephyr/Kconfig
  depends:
    - tflite-micro
