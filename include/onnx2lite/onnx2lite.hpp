// onnx2lite converts ONNX models to TFLite. This header brings every operator and pass.
#pragma once

#include "onnx2lite/convert.hpp"
#include "onnx2lite/ops/all.hpp"

ONNX2LITE_DETAIL_BEGIN
struct EveryOp : AllOps {};
ONNX2LITE_DETAIL_END
