description: "Converts ONNX models to TFLite: exact or refused"
version: "0.2.0"
license: MIT
dependencies:
  idf: ">=5.0"
  # It brings the FlatBuffers headers.
  espressif/esp-tflite-micro:
    version: "*"
    require: public
files:
  include: [CMakeLists.txt, LICENSE, "single_include/**/*"]
