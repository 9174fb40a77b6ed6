// The part of the firmware's header that registers a file's operators with TFLite Micro.
#pragma once

#include <ostream>

#include "tflite_file.hpp"

namespace onnx2lite::command {

/// Declares the functions of TFLite Micro that AddOperators calls. It goes outside any namespace.
void declare_kernels(std::ostream& out, const TfliteFile& file);

void define_add_operators(std::ostream& out, const TfliteFile& file);

}  // namespace onnx2lite::command
