// What the int16 kernels lack or do badly, in plain int32 arithmetic.
#pragma once

#include "onnx2lite/passes/quantize/conversion_chains.hpp"
#include "onnx2lite/primitives/gather.hpp"
#include "onnx2lite/primitives/reduce.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace int16 {

inline Value as_int32(Value x) { return cast(relabel(x, nullptr), Type::Int32); }

/// Saturates.
inline Value from_int32(Value steps, QParams qparams) {
  return relabel(cast(clamp(steps, INT16_MIN, INT16_MAX), Type::Int16), qparams.quantization);
}

/// What `gather_from` picks from plain int16, as int32. TFLite Micro gathers no integers but bytes
/// (micro/kernels/gather.cc).
inline Value gathered(Value x, FunctionRef<Value(Value)> gather_from) {
  if (KernelLimits(kGather, x.graph()).takes(Type::Int16)) return cast(gather_from(x), Type::Int32);
  const auto bytes = [&](Value digits) {
    return cast(gather_from(cast(digits - 128, Type::Int8)), Type::Int32);
  };
  const Value positive = cast(x, Type::Int32) + 32768;
  const Value high = positive / 256;
  const Value high_steps = bytes(high) * 256;
  return high_steps + bytes(positive - high * 256) + 128;
}

/// TFLite Micro has no SUM for int32 (micro/kernels/reduce.cc).
inline Value sum_of_last_axis(Value x) {
  const int last = x.rank() - 1;
  if (KernelLimits(kSum, x.graph()).takes(Type::Int32)) return reduce_sum(x, {last});
  int64_t length = 1;
  while (length < x.dim(last).number()) length *= 2;
  x = with_length(x, last, length);
  for (; length > 1; length /= 2) {
    const Value first_half = equal_part(x, last, 0, 2);
    x = first_half + equal_part(x, last, 1, 2);
  }
  return x;
}

/// Of int16 tensors. DIV truncates, and a divisor of 0 counts as one step.
inline Value quotient(Value a, Value b, QParams qparams) {
  constexpr double kLargestFactor = 65535;  // That an int16 takes in int32.
  const double ratio = static_cast<double>(scale_of(a)) / scale_of(b) / qparams.scale();
  double shift = 1;
  while (shift < 0x1p15 && ratio * shift * 2 <= kLargestFactor) shift *= 2;
  const double factor = std::clamp(std::nearbyint(ratio * shift), 1.0, kLargestFactor);
  if (ratio > kLargestFactor) {
    const auto scale = static_cast<float>(qparams.scale() * ratio / factor);
    qparams.quantization = per_tensor(a.graph().arena, scale, 0);
  }
  const Value divisor = as_int32(b);
  const Value nonzero = divisor + (1 - minimum(divisor * divisor, 1));
  const Value dividend = as_int32(a) * factor;
  return from_int32(dividend / (nonzero * shift), qparams);
}

}  // namespace int16
ONNX2LITE_DETAIL_END
