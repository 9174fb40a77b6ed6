// The library's version, for the preprocessor and for messages.
#pragma once

#define ONNX2LITE_VERSION_MAJOR 0
#define ONNX2LITE_VERSION_MINOR 3
#define ONNX2LITE_VERSION_PATCH 0
#define ONNX2LITE_VERSION_STRING "0.3.0"
