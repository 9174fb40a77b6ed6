// Normalizations along one axis. TFLite's work on the last, so any other is moved there and back.
#pragma once

#include "onnx2lite/primitives/reduce.hpp"

ONNX2LITE_DETAIL_BEGIN

/// L2_NORMALIZATION divides by no less than this (kernels/l2norm.cc).
inline constexpr double kLeastL2Norm = 1e-6;

inline Value on_last_axis(const Primitive& primitive, Value x, int axis, OptionList options = {}) {
  require_axis(x, axis);
  pointwise::require_float(x);
  const int last = x.rank() - 1;
  const Value moved = move_axis(x, axis, last);
  return move_axis(emit(primitive, {moved}, *moved, options), last, axis);
}

inline constexpr OptionsTable kSoftmaxOptions = options_table(UnionTag{9}, option::kBeta);
inline constexpr RangeRule kSoftmaxRanges{Range{0, 1}};
inline constexpr Primitive kSoftmax = describe(Builtin::Softmax)
                                          .with_axes(AxisRule::LastAxis)
                                          .with_ranges(kSoftmaxRanges)
                                          .with_options(kSoftmaxOptions);

inline Value softmax(Value x, int axis) {
  return on_last_axis(kSoftmax, x, axis, {{option::kBeta, 1.0F}});
}

inline constexpr Primitive kLogSoftmax =
    describe(Builtin::LogSoftmax).with_axes(AxisRule::LastAxis);

inline Value log_softmax(Value x, int axis) { return on_last_axis(kLogSoftmax, x, axis); }

/// The kernel takes no fused activation, so that slot stays empty.
inline constexpr OptionsTable kL2NormOptions = options_table(UnionTag{12}, option::kUnused);
inline constexpr RangeRule kL2NormRanges{Range{-1, 1}};
inline constexpr Primitive kL2Normalization = describe(Builtin::L2Normalization)
                                                  .with_axes(AxisRule::LastAxis)
                                                  .with_ranges(kL2NormRanges)
                                                  .with_options(kL2NormOptions);

/// x / max(norm, kLeastL2Norm)
inline Value l2_normalization(Value x, int axis) { return on_last_axis(kL2Normalization, x, axis); }

ONNX2LITE_DETAIL_END
