// Fast kernels for arithmetic with broadcasts, and for activations.
#pragma once

#include <functional>

#include "onnx2lite/evaluate/kernel_call.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace interpreter {

/// Consecutive elements of a result. Along it an operand either moves on or repeats one element.
struct BroadcastRun {
  const float* a;
  const float* b;
  bool repeats_a;
  bool repeats_b;
  int64_t length;
  float* out;
};

/// Walks over the result without expanding an operand. A single operand is both `a` and `b`.
inline void for_each_run(const KernelCall& e, FunctionRef<void(const BroadcastRun&)> visit) {
  struct Loop {
    int64_t length = 1;
    int64_t steps[2] = {};
    int64_t position = 0;
  };
  const Shape& to = e.result().shape();
  const int last = e.operands.size() - 1;
  const Shape from[] = {padded_to(e.shape(0), to.size()), padded_to(e.shape(last), to.size())};
  Vector<Loop> loops(e.arena);  // Innermost first. Axes that broadcast alike share one.
  int64_t sizes[] = {1, 1};
  for (int axis = to.size(); axis-- > 0;) {
    if (to[axis] == 1) continue;
    Loop loop{to[axis].number()};
    bool continues = !loops.empty();
    for (int i = 0; i < 2; ++i) {
      loop.steps[i] = from[i][axis] == 1 ? 0 : sizes[i];
      sizes[i] *= from[i][axis].number();
      continues = continues && (loop.steps[i] == 0) == (loops.back().steps[i] == 0);
    }
    if (continues) loops.back().length *= loop.length;
    if (!continues) loops.push_back(loop);
  }
  const Loop inner = loops.empty() ? Loop{1, {1, 1}} : loops[0];
  const float* a = e.floats(0);
  const float* b = last == 0 ? a : e.floats(last);
  for (float* out = e.out.begin(); out != e.out.end(); out += inner.length) {
    visit({a, b, inner.steps[0] == 0, inner.steps[1] == 0, inner.length, out});
    for (int i = 1; i < loops.size(); ++i) {
      Loop& loop = loops[i];
      loop.position = loop.position + 1 == loop.length ? 0 : loop.position + 1;
      const int64_t distance = loop.position == 0 ? 1 - loop.length : 1;
      a += distance * loop.steps[0];
      b += distance * loop.steps[1];
      if (loop.position != 0) break;
    }
  }
}

template <class Combine>
void combine(const KernelCall& e) {
  for_each_run(e, [](const BroadcastRun& run) {
    if (run.repeats_a) {
      simd::transform(run.b, run.length, run.out,
                      [a = simd::splat(*run.a)](simd::Float4 b) { return Combine()(a, b); });
    } else if (run.repeats_b) {
      simd::transform(run.a, run.length, run.out,
                      [b = simd::splat(*run.b)](simd::Float4 a) { return Combine()(a, b); });
    } else {
      simd::transform(run.a, run.b, run.length, run.out, Combine());
    }
  });
}

/// Any elementwise primitive, by the rule that folds it.
inline void apply_element_rule(const KernelCall& e) {
  const auto rule = e.node.primitive->element->real;
  const bool is_binary = e.operands.size() > 1;
  const double parameter = e.node.option(option::kAlpha).real();
  for_each_run(e, [&](const BroadcastRun& run) {
    for (int64_t i = 0; i < run.length; ++i) {
      const double b = is_binary ? run.b[run.repeats_b ? 0 : i] : parameter;
      run.out[i] = static_cast<float>(rule(run.a[run.repeats_a ? 0 : i], b));
    }
  });
}

template <simd::Float4 (*kFunction)(simd::Float4)>
void apply(const KernelCall& e) {
  simd::transform(e.floats(0), e.out.size(), e.out.data(),
                  [](simd::Float4 x) { return kFunction(x); });
}

inline simd::Float4 rectified(simd::Float4 x) { return simd::max(x, simd::splat(0)); }

inline simd::Float4 hard_swished(simd::Float4 x) {
  return x * (simd::clamp(x + 3.0F, 0, 6) / 6.0F);
}

inline void apply_gelu(const KernelCall& e) {
  e.node.option(option::kApproximate) != 0 ? apply<simd::tanh_gelu>(e) : apply<simd::gelu>(e);
}

}  // namespace interpreter
ONNX2LITE_DETAIL_END
