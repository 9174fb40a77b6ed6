// Some integer kernels dictate the grid of their result, which is then requantized to the model's.
#pragma once

#include "onnx2lite/passes/quantize/grid.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The grid on which a kernel gives its result, where `wanted` is asked for.
inline Grid grid_of_kernel(Arena& arena, ResultScale scale, Grid input, Grid wanted) {
  const auto spanning = [&](float step, int32_t zero_point) {
    if (wanted.type == Type::Int16) return Grid{wanted.type, per_tensor(arena, 0x1p-15F, 0)};
    return Grid{wanted.type, per_tensor(arena, step, zero_point)};
  };
  switch (scale) {
    case ResultScale::Same:
      return input;
    case ResultScale::Unit:
      return spanning(0x1p-8F, -128);
    case ResultScale::Signed:
      return spanning(0x1p-7F, 0);
    case ResultScale::Logs:
      return spanning(0x1p-4F, 127);
    case ResultScale::Free:
      break;
  }
  return wanted;
}

/// The true results that a kernel turns into this many steps of `made`. Its grid ends short of 1,
/// and for logarithms at -16.
inline Range results_rounded_to(double steps, ResultScale scale, Grid made) {
  Range results{(steps - 0.5) * made.scale(), (steps + 0.5) * made.scale()};
  const double integer = steps + made.zero_point();
  if (integer == INT8_MIN && scale == ResultScale::Logs) results.low = -HUGE_VAL;
  if (integer == INT8_MAX && (scale == ResultScale::Unit || scale == ResultScale::Signed))
    results.high = 1;
  return results;
}

/// Whether every int8 result on `made`, once requantized, is within a step of the true one on
/// `wanted`. XNNPACK keeps the ratio of the scales in 256ths (microparams-init.c, for qs8-vcvt).
inline bool requantizes_within_a_step(ResultScale scale, Grid made, Grid wanted,
                                      bool rounds_ratio) {
  const auto rounded = [&](double steps) {
    return std::clamp<double>(std::floor(steps + 0.5) + wanted.zero_point(), INT8_MIN, INT8_MAX);
  };
  const double ratio = made.scale() / wanted.scale();
  const double rough_ratio = rounds_ratio ? std::nearbyint(ratio * 256) / 256 : ratio;
  for (int integer = INT8_MIN; integer <= INT8_MAX; ++integer) {
    const double steps = integer - made.zero_point();
    const Range results = results_rounded_to(steps, scale, made);
    for (const double given : {rounded(steps * ratio), rounded(steps * rough_ratio)}) {
      if (given - rounded(results.low / wanted.scale()) > 1 ||
          rounded(results.high / wanted.scale()) - given > 1)
        return false;
    }
  }
  return true;
}

/// Micro's int8 LOGISTIC and TANH saturate from a whole number of steps on, which is 1 or 0 for so
/// large a scale (CalculateInputRadius, in logistic_common.cc and tanh.cc).
inline bool saturates_early(Grid input) { return input.scale() >= 4; }

/// Micro's LOG_SOFTMAX gives its least result to scores that lie over a radius below the best one,
/// which can be as little as 15.5 (CalculateInputRadius, in log_softmax.cc).
inline bool cuts_logs_early(Grid input, Grid made, Grid wanted) {
  const double radius = std::floor(std::ldexp(15.5, -std::ilogb(input.scale())));
  const double least = std::max(made.range().low, wanted.range().low);
  return radius < 255 && -(radius + 1) * input.scale() > least + wanted.scale();
}

ONNX2LITE_DETAIL_END
