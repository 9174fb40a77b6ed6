// The range of float16, and which runtimes compute in it.
#pragma once

#include "onnx2lite/primitives/logic.hpp"

ONNX2LITE_DETAIL_BEGIN

inline constexpr double kLargestHalf = 65504;
/// Beyond it, not every whole number is a float16.
inline constexpr int kLargestWholeHalf = 2048;
/// Hardware may take the subnormal numbers below this for 0.
inline constexpr double kLeastHalf = 0x1p-14;
/// A positive float32 that is 0 in float16, with subnormal numbers or without.
inline constexpr double kZeroInHalf = 0x1p-29;

/// Whether the runtime may hold a float32 tensor in half precision.
inline bool may_compute_in_half(const Graph& graph) {
  return graph.backend().float_bits == 16 || graph.options().allow_float16;
}

/// True throughout if the runtime holds `x` in half precision, and else only where it is 0.
inline Value is_zero_or_half(Value x) { return equal(minimum(abs(x), kZeroInHalf), 0); }

ONNX2LITE_DETAIL_END
