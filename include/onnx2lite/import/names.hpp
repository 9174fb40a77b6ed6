// The operators under their public names.
#pragma once

#include "onnx2lite/api/config.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace ops {

// Inside, these two names belong to the IR.
struct ShapeOp;
struct ConstantOp;

}  // namespace ops
ONNX2LITE_DETAIL_END

namespace onnx2lite::ops {

using namespace detail::ops;
using Shape = ShapeOp;
using Constant = ConstantOp;

}  // namespace onnx2lite::ops
