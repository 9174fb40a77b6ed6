// Fast kernels that work along axes: sums, means, softmax and normalization.
#pragma once

#include "onnx2lite/evaluate/kernel_call.hpp"
#include "onnx2lite/primitives/softmax.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace interpreter {

/// Whether no axis that a reduction keeps lies between two that it reduces.
inline bool reduces_adjacent_axes(const Shape& from, const Shape& to) {
  int groups = 0;
  bool was_reduced = false;
  for (int axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) continue;
    groups += to[axis] == 1 && !was_reduced ? 1 : 0;
    was_reduced = to[axis] == 1;
  }
  return groups == 1;
}

/// SUM or MEAN, where reduces_adjacent_axes().
inline void add_up(const KernelCall& e) {
  const Shape& from = e.shape(0);
  const int64_t length = product(from).number() / e.out.size();
  int64_t inner = 1;
  for (int axis = from.size() - 1; from[axis] == e.result().shape()[axis]; --axis)
    inner *= from[axis].number();
  const double divisor = e.node.is(Builtin::Mean) ? to_double(length) : 1;
  const Span<double> sums = e.arena.array<double>(inner);
  const float* x = e.floats(0);
  for (float* y = e.out.begin(); y != e.out.end(); x += length * inner) {
    if (inner == 1) sums[0] = simd::sum_of(x, length);
    for (int64_t i = 0; inner > 1 && i < length; ++i) {
      for (int64_t c = 0; c < inner; ++c) sums[c] += x[i * inner + c];
    }
    for (double& sum : sums) *y++ = static_cast<float>(std::exchange(sum, 0) / divisor);
  }
}

/// The square of a float is exact as a double, and cannot overflow there.
inline void normalize_rows(const KernelCall& e) {
  const int64_t length = e.channels();
  const float* x = e.floats(0);
  for (float* y = e.out.begin(); y != e.out.end(); x += length, y += length) {
    double squares = 0;
    for (int64_t i = 0; i < length; ++i) squares += double{x[i]} * x[i];
    const double norm = std::max(std::sqrt(squares), kLeastL2Norm);
    for (int64_t i = 0; i < length; ++i) y[i] = static_cast<float>(x[i] / norm);
  }
}

inline void apply_softmax(const KernelCall& e) {
  using simd::Float4;
  const int64_t length = e.channels();
  const float* x = e.floats(0);
  for (float* y = e.out.begin(); y != e.out.end(); x += length, y += length) {
    const float peak = simd::extremes_of(x, length).high;
    simd::transform(x, length, y, [peak](Float4 score) { return simd::exp(score - peak); });
    const auto total = static_cast<float>(simd::sum_of(y, length));
    if (e.node.is(Builtin::Softmax)) {
      simd::transform(y, length, y, [total](Float4 power) { return power / total; });
      continue;
    }
    const auto logarithm = static_cast<float>(std::log(double{total}));
    simd::transform(x, length, y, [=](Float4 score) { return score - peak - logarithm; });
  }
}

}  // namespace interpreter
ONNX2LITE_DETAIL_END
