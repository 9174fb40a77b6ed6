// The library's version, for the preprocessor and for messages.
#pragma once

#define ONNX2LITE_VERSION_MAJOR 0
#define ONNX2LITE_VERSION_MINOR 2
#define ONNX2LITE_VERSION_PATCH 0
#define ONNX2LITE_VERSION_STRING "0.2.0"
