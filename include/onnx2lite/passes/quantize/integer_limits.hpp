// What the integer kernels dictate of their results, and on which scales and sizes they go wrong.
#pragma once

#include "onnx2lite/passes/quantize/qparams.hpp"

ONNX2LITE_DETAIL_BEGIN

/// What a kernel gives where `wanted` is asked for. That is then requantized to the model's.
inline QParams qparams_of_kernel(Arena& arena, ResultScale scale, QParams input, QParams wanted) {
  const auto spanning = [&](float step, int32_t zero_point) {
    if (wanted.type == Type::Int16) return QParams{wanted.type, per_tensor(arena, 0x1p-15F, 0)};
    return QParams{wanted.type, per_tensor(arena, step, zero_point)};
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

/// The true results that a kernel turns into this many steps of `made`. Its range ends short of 1,
/// and for logarithms at -16.
inline Range results_rounded_to(double steps, ResultScale scale, QParams made) {
  Range results{(steps - 0.5) * made.scale(), (steps + 0.5) * made.scale()};
  const double integer = steps + made.zero_point();
  if (integer == INT8_MIN && scale == ResultScale::Logs) results.low = -HUGE_VAL;
  if (integer == INT8_MAX && (scale == ResultScale::Unit || scale == ResultScale::Signed))
    results.high = 1;
  return results;
}

/// Whether every int8 result on `made`, once requantized, is within a step of the true one on
/// `wanted`. XNNPACK keeps the ratio of the scales in 256ths (microparams-init.c, for qs8-vcvt).
inline bool requantizes_within_a_step(ResultScale scale, QParams made, QParams wanted,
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

inline bool has_int8_flaw(const Node& node, QParams qparams, Flaw flaw) {
  return qparams.type == Type::Int8 && node.graph().backend().has(flaw, node.builtin(), When::Int8);
}

/// Micro's int8 LOGISTIC and TANH saturate from a whole number of steps on, which is 1 or 0 for so
/// large a scale (CalculateInputRadius, in logistic_common.cc and tanh.cc). The int16 kernels hold
/// 12,288 times the scale in 15 bits.
inline bool saturates_early(const Node& node, QParams input) {
  if (!is_any_of(node, {Builtin::Logistic, Builtin::Tanh})) return false;
  if (input.type == Type::Int16) return input.scale() * 12288 > INT16_MAX;
  return has_int8_flaw(node, input, Flaw::Saturates) && input.scale() >= 4;
}

/// Micro's LOG_SOFTMAX gives its least result to scores that lie over a radius below the best one,
/// which can be as little as 15.5 (CalculateInputRadius, in log_softmax.cc).
inline bool cuts_logs_early(QParams input, QParams made, QParams wanted) {
  const double radius = std::floor(std::ldexp(15.5, -std::ilogb(input.scale())));
  const double least = std::max(made.range().low, wanted.range().low);
  return radius < 255 && -(radius + 1) * input.scale() > least + wanted.scale();
}

/// In steps of the sum. ADD aborts from twice that on (add.cc).
inline constexpr double kLargestScaleOfAddend = 0x1p13;

/// The kernels rescale the differences of scores in int32 (reference/softmax.h).
inline bool suits_softmax(double scale, Type type) {
  return scale > 0x1p-24 && (type != Type::Int16 || scale < 4);
}

/// Beyond these ratios of scales a kernel aborts or XNNPACK fails (add.cc, activations.cc, and
/// the checks of each xnn_create_*_qs8).
inline bool has_workable_scales(const Node& node, Span<const Value> inputs, QParams qparams) {
  const double ratio = scale_of(inputs[0]) / qparams.scale();
  const double other = inputs.size() > 1 && is_quantized(inputs[1]) ? scale_of(inputs[1]) : 0;
  switch (node.is(Builtin::LogSoftmax) ? ScaleBound::Exponent : node.kernel().scale_bound) {
    case ScaleBound::Sum:
      return std::max(ratio, other / qparams.scale()) < kLargestScaleOfAddend;
    case ScaleBound::Product:
      // The product of two int16 is scaled up in int32 (reference/integer_ops/mul.h).
      return ratio * other < (qparams.type == Type::Int16 ? 1 : 256);
    case ScaleBound::Exponent:
      return suits_softmax(scale_of(inputs[0]), qparams.type);
    case ScaleBound::Slope:
      return ratio < 128 && std::fabs(ratio * node.option(option::kAlpha).real()) < 127;
    case ScaleBound::Growth:
      return ratio < 128;
    case ScaleBound::Ratio:
      // XNNPACK takes no int16, and the builtin kernel rescales in int32 (reference/reduce.h).
      if (qparams.type == Type::Int16) return ratio < 0x1p13 && ratio >= 0x1p-14;
      return ratio < 128 && ratio >= 0x1p-8;
    case ScaleBound::None:
      break;
  }
  return true;
}

/// The integer kernel steps through the image in 1024ths of a pixel
/// (reference/resize_bilinear.h).
inline bool resizes_in_whole_steps(const Node& node) {
  const int less = node.option(option::kAlignCorners).integer();
  const auto has_whole_steps = [&](int axis) {
    const Dim steps = maximum(node.output().dim(axis) - less, 1);
    return exact_quotient((node.data().dim(axis) - less) * 512, steps).has_value();
  };
  return has_whole_steps(1) && has_whole_steps(2);
}

/// Whether the kernel, which gives `made`, may be more than a step off.
inline bool errs_by_steps(const Node& node, QParams input, QParams made, QParams wanted) {
  if (node.kernel().has(Quirk::kRoughOnIntegers)) return true;
  if (node.is(Builtin::ResizeBilinear))
    return wanted.type != Type::Int8 || !resizes_in_whole_steps(node);
  if (node.is(Builtin::LogSoftmax) && has_int8_flaw(node, wanted, Flaw::Saturates))
    return cuts_logs_early(input, made, wanted);
  const ResultScale scale = node.kernel().scale;
  return wanted.type == Type::Int16 && scale != ResultScale::Free && scale != ResultScale::Same;
}

/// Micro sums the exponentials in 12 bits, and its SOFTMAX aborts from a sum of 512 on
/// (reference/softmax.h, integer_ops/log_softmax.h).
inline bool may_overflow_its_sum(const Node& node, QParams qparams) {
  if (!has_int8_flaw(node, qparams, Flaw::Overflows)) return false;
  if (node.is(Builtin::LogSoftmax)) return surely_less(4095, node.output().dim(-1));
  return node.is(Builtin::Softmax) && surely_less(511, node.output().dim(-1));
}

/// The int16 SOFTMAX gives the least of scores 1/16384 of the best one's weight, which adds up
/// along a lane (reference/softmax.h). These lengths take up to 0.8% and 11% from the best.
inline constexpr int64_t kLongestFineSoftmax = 128;
inline constexpr int64_t kLongestRoughSoftmax = 2048;

inline bool may_have_lanes_over(int64_t length, const Node& node, QParams qparams) {
  return node.is(Builtin::Softmax) && qparams.type == Type::Int16 &&
         !surely_at_most(node.output().dim(-1), length);
}

inline constexpr const char* kSumsBeyondInt32 = "the sums of its integer kernel could pass int32";

/// The kernel sums products of steps from the zero points (reference/batch_matmul.h).
inline bool is_too_deep_a_product(const Node& node, Span<const Value> inputs) {
  if (!node.is(Builtin::BatchMatMul) || inputs[0].type() != Type::Int8) return false;
  const auto reach = [](Value x) {
    return std::max(128 + zero_point_of(x), 127 - zero_point_of(x));
  };
  return surely_less(INT32_MAX / reach(inputs[0]) / reach(inputs[1]), node.lhs().dim(-1));
}

inline constexpr const char* kSumsTooMany =
    "its int16 kernel overflows on more than 65,536 terms; pin an open size with --dim";

/// MEAN and AVERAGE_POOL_2D sum int16 in int32 (reference/reduce.h, integer_ops/pooling.h).
inline constexpr int64_t kMostInt16Terms = 65536;

inline bool may_sum_too_many(const Node& node, QParams qparams) {
  if (qparams.type != Type::Int16) return false;
  if (node.is(Builtin::Mean)) return !surely_at_most(count_of_terms(node), kMostInt16Terms);
  const int64_t height = node.option(option::kFilterH).integer();
  return node.is(Builtin::AveragePool2D) &&
         height * node.option(option::kFilterW).integer() > kMostInt16Terms;
}

/// On x86, XNNPACK sums neighbouring elements in lanes of 16 bits (qs8-rsum/). With AVX2 they
/// wrap beyond 8,192 elements, and SSSE3 has half the lanes.
inline bool may_wrap_its_row(const Node& node, QParams qparams) {
  constexpr int64_t kLongestRow = 4096;
  if (!is_any_of(node, {Builtin::Mean, Builtin::Sum}) || qparams.type != Type::Int8 ||
      !node.graph().backend().has(Flaw::Overflows, Builtin::Sum, When::Int8))
    return false;
  const Value x = node.data();
  const Axes summed = worked_axes(node);
  Dim row = 1;
  for (int axis = x.rank(); axis-- > 0;) {
    if (contains(summed, axis))
      row = row * x.dim(axis);
    else if (surely_less(1, x.dim(axis)))
      break;
  }
  return !surely_at_most(row, kLongestRow);
}

ONNX2LITE_DETAIL_END
