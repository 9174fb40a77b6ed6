// The elementwise primitives that networks spend their time in, as loops that vectorize.
#pragma once

#include <numeric>

#include "onnx2lite/evaluate/fast_kernels.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace interpreter {

/// e^x within 2e-7, for x up to 87. Unlike the C library's, it is the same on every machine.
ONNX2LITE_UNFUSED_FUNCTION inline void exponentiate(float* x, int64_t count) {
  ONNX2LITE_UNFUSED_BLOCK
  constexpr float kShift = 0x1.8p23F + 127;  // Leaves the biased exponent in the lowest bits.
  for (int64_t i = 0; i < count; ++i) {
    const float clamped = std::min(std::max(x[i], -87.0F), 87.0F);
    const float shifted = clamped * 1.44269504F + kShift;
    const float twos = shifted - kShift;
    const float rest = clamped - twos * 0.693359375F + twos * 2.12194440e-4F;
    float series = 1.0F / 720;
    for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F})
      series = series * rest + term;
    x[i] = series * bits_as<float>(bits_as<uint32_t>(shifted) << 23);
  }
}

inline const Constant* evaluate_logistic(const Evaluation& e) {
  const float* x = floats(e, 0);
  const Array result = e.allocate();
  float* const y = floats_of(result);
  const int64_t count = result.size();
  for (int64_t i = 0; i < count; ++i) y[i] = -x[i];
  exponentiate(y, count);
  for (int64_t i = 0; i < count; ++i) y[i] = 1 / (1 + y[i]);
  return e.finish(result);
}

inline const Constant* evaluate_softmax(const Evaluation& e) {
  const float* x = floats(e, 0);
  const Array result = e.allocate();
  const int64_t length = e.shape(0).back().number();
  for (float *y = floats_of(result), *end = y + result.size(); y != end; x += length, y += length) {
    const float peak = *std::max_element(x, x + length);
    for (int64_t i = 0; i < length; ++i) y[i] = x[i] - peak;
    exponentiate(y, length);
    const auto total = static_cast<float>(std::accumulate(y, y + length, 0.0));
    if (e.node.is(Builtin::Softmax)) {
      for (int64_t i = 0; i < length; ++i) y[i] /= total;
      continue;
    }
    const auto logarithm = static_cast<float>(std::log(double{total}));
    for (int64_t i = 0; i < length; ++i) y[i] = x[i] - peak - logarithm;
  }
  return e.finish(result);
}

template <class Combine>
const Constant* evaluate_pairs(const Evaluation& e, Combine combine) {
  const Constant* whole[2];
  for (int i = 0; i < 2; ++i)
    whole[i] = broadcast_walk(e.arena, *e.operands[std::min(i, e.operands.size() - 1)],
                              e.shape(std::min(i, e.operands.size() - 1)), e.result().shape);
  const Evaluation broadcast{e.arena, e.node, {whole, 2}};
  const float* a = floats(broadcast, 0);
  const float* b = floats(broadcast, 1);
  const Array result = e.allocate();
  std::transform(a, a + result.size(), b, floats_of(result), combine);
  return e.finish(result);
}

/// Null if the node is none of these.
inline const Constant* evaluate_elementwise(const Evaluation& e) {
  if (e.result().type != Type::Float32) return nullptr;
  switch (e.node.builtin()) {
    case Builtin::Add:
      return evaluate_pairs(e, [](float a, float b) { return a + b; });
    case Builtin::Sub:
      return evaluate_pairs(e, [](float a, float b) { return a - b; });
    case Builtin::Mul:
    case Builtin::Square:
      return evaluate_pairs(e, [](float a, float b) { return a * b; });
    case Builtin::Logistic:
      return evaluate_logistic(e);
    case Builtin::Softmax:
    case Builtin::LogSoftmax:
      return evaluate_softmax(e);
    default:
      return nullptr;
  }
}

}  // namespace interpreter

ONNX2LITE_DETAIL_END
