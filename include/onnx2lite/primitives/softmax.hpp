// Normalizations along one axis. TFLite's work on the last, so any other is moved there and back.
#pragma once

#include <cmath>

#include "onnx2lite/primitives/reduce.hpp"

ONNX2LITE_DETAIL_BEGIN

/// L2_NORMALIZATION divides by no less than this (kernels/l2norm.cc).
inline constexpr double kLeastL2Norm = 1e-6;

namespace lanewise {

inline const Constant* evaluate_softmax(const Evaluation& e) {
  const Array x = e.input(0);
  const Array result = e.allocate();
  reducing::for_each_lane(e.shape(0), e.shape(0).size() - 1, [&](const reducing::Lane& lane) {
    double peak = -HUGE_VAL;
    for (int64_t i = 0; i < lane.length; ++i) peak = std::max(peak, x.real(lane[i]));
    double total = 0;
    for (int64_t i = 0; i < lane.length; ++i) total += std::exp(x.real(lane[i]) - peak);
    for (int64_t i = 0; i < lane.length; ++i) {
      const double logarithm = x.real(lane[i]) - peak - std::log(total);
      result.set_real(lane[i], e.node.is(Builtin::Softmax) ? std::exp(logarithm) : logarithm);
    }
  });
  return e.finish(result);
}

inline const Constant* evaluate_l2_normalization(const Evaluation& e) {
  const Array x = e.input(0);
  const Array result = e.allocate();
  reducing::for_each_lane(e.shape(0), e.shape(0).size() - 1, [&](const reducing::Lane& lane) {
    double norm = 0;
    for (int64_t i = 0; i < lane.length; ++i) norm = std::hypot(norm, x.real(lane[i]));
    for (int64_t i = 0; i < lane.length; ++i) {
      result.set_real(lane[i], x.real(lane[i]) / std::max(norm, kLeastL2Norm));
    }
  });
  return e.finish(result);
}

inline Value along(const Primitive& primitive, Value x, int axis, Span<const Option> options = {}) {
  require_axis(x, axis);
  require(x.graph(), is_float(x.type()), {"the input must be floating-point, not ", x.type()});
  const int last = x.rank() - 1;
  const Value moved = move_axis(x, axis, last);
  return move_axis(emit(primitive, {moved}, *moved, options), last, axis);
}

}  // namespace lanewise

inline constexpr Primitive kSoftmax = Primitive{Builtin::Softmax}
                                          .with_axes(AxisRule::LastAxis)
                                          .with_options(9, "beta:f")
                                          .with_evaluator(lanewise::evaluate_softmax);

inline Value softmax(Value x, int axis) { return lanewise::along(kSoftmax, x, axis, {1.0F}); }

inline constexpr Primitive kLogSoftmax = Primitive{Builtin::LogSoftmax}
                                             .with_axes(AxisRule::LastAxis)
                                             .with_evaluator(lanewise::evaluate_softmax);

inline Value log_softmax(Value x, int axis) { return lanewise::along(kLogSoftmax, x, axis); }

/// The kernel takes no fused activation, so that slot stays empty.
inline constexpr Primitive kL2Normalization =
    Primitive{Builtin::L2Normalization}
        .with_axes(AxisRule::LastAxis)
        .with_options(12, "unused:x")
        .with_evaluator(lanewise::evaluate_l2_normalization);

/// x / max(norm, kLeastL2Norm)
inline Value l2_normalization(Value x, int axis) {
  return lanewise::along(kL2Normalization, x, axis);
}

ONNX2LITE_DETAIL_END
