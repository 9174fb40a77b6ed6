// Normalizations along one axis. TFLite's work on the last, so any other is moved there and back.
#pragma once

#include "onnx2lite/primitives/reduce.hpp"

ONNX2LITE_DETAIL_BEGIN

/// L2_NORMALIZATION divides by no less than this (kernels/l2norm.cc).
inline constexpr double kLeastL2Norm = 1e-6;

namespace lanewise {

inline Value along(const Primitive& primitive, Value x, int axis, Span<const Option> options = {}) {
  require_axis(x, axis);
  require(x.graph(), is_float(x.type()), {"the input must be floating-point, not ", x.type()});
  const int last = x.rank() - 1;
  const Value moved = move_axis(x, axis, last);
  return move_axis(emit(primitive, {moved}, *moved, options), last, axis);
}

}  // namespace lanewise

inline constexpr Primitive kSoftmax =
    Primitive{Builtin::Softmax}.with_axes(AxisRule::LastAxis).with_options(9, "beta:f");

inline Value softmax(Value x, int axis) { return lanewise::along(kSoftmax, x, axis, {1.0F}); }

inline constexpr Primitive kLogSoftmax =
    Primitive{Builtin::LogSoftmax}.with_axes(AxisRule::LastAxis);

inline Value log_softmax(Value x, int axis) { return lanewise::along(kLogSoftmax, x, axis); }

/// The kernel takes no fused activation, so that slot stays empty.
inline constexpr Primitive kL2Normalization =
    Primitive{Builtin::L2Normalization}.with_axes(AxisRule::LastAxis).with_options(12, "unused:x");

/// x / max(norm, kLeastL2Norm)
inline Value l2_normalization(Value x, int axis) {
  return lanewise::along(kL2Normalization, x, axis);
}

ONNX2LITE_DETAIL_END
