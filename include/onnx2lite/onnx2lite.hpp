// onnx2lite converts ONNX models to TFLite. This header brings every operator and pass.
#pragma once

#include "onnx2lite/convert.hpp"
#include "onnx2lite/ops/all.hpp"

ONNX2LITE_DETAIL_BEGIN
/// A template, so that only a converter that uses so long a list waits for its check.
template <class Later>
struct EveryOp : std::enable_if_t<std::is_void_v<Later>, AllOps> {};
ONNX2LITE_DETAIL_END
