#!/usr/bin/env bash
# Builds build/onnx2lite and converts the digit model.
source "$(dirname "$0")/setup.sh"
meson setup --reconfigure build > /dev/null
meson compile -C build onnx2lite
build/onnx2lite examples/digits/digits.onnx -o build/digits.tflite --io-layout channels-last
