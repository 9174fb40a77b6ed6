// What a user's own operator or pass is written with. See docs/extending.md.
#pragma once

#include "onnx2lite/convert.hpp"
#include "onnx2lite/primitives/convolution.hpp"
#include "onnx2lite/primitives/functions.hpp"
#include "onnx2lite/primitives/matmul.hpp"
#include "onnx2lite/primitives/pooling.hpp"
#include "onnx2lite/primitives/softmax.hpp"

namespace onnx2lite::extend {

using detail::Builtin;
using detail::Call;
using detail::Graph;
using detail::Node;
using detail::OpInfo;
using detail::Value;

}  // namespace onnx2lite::extend
