description: "Converts ONNX models to TFLite: exact or refused"
version: "0.3.0"
license: MIT
dependencies:
  idf: ">=5.0"
  # It brings the FlatBuffers headers.
  espressif/esp-tflite-micro:
    version: "*"
    require: public
files:
  # The component manager starts from all files, and `include` only brings back excluded ones.
  exclude: ["**/*"]
  include: [CMakeLists.txt, LICENSE, README.md, idf_component.yml, "single_include/**/*"]
