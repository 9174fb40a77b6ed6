// What XNNPACK's work takes, in multiply-accumulates of float32, as fitted to whole networks with
// AVX2. They are whole numbers, so that every platform makes the same choices.
#pragma once

#include "onnx2lite/api/config.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace xnnpack {

inline constexpr int kCostOfWriting = 16;  ///< An element, by a depthwise layer, a sum or a copy.
inline constexpr int kCostOfWeight = 10;   ///< Fetching it once in each call.
inline constexpr int kCostOfOperator = 20'000;

}  // namespace xnnpack

ONNX2LITE_DETAIL_END
