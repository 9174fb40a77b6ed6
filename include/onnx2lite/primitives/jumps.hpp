// A cast to integers, a rounding and a comparison jump: an error in the last bit of their operand
// changes the result by a whole step, so that int(sqrt(441)) is 20. The nodes that lead to a jump
// therefore round as the model does, and avoid the kernels that only approximate.
#pragma once

#include "onnx2lite/analysis/layers.hpp"
#include "onnx2lite/analysis/sources.hpp"
#include "onnx2lite/primitives/convolution.hpp"
#include "onnx2lite/primitives/functions.hpp"
#include "onnx2lite/primitives/reduce.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace jumps {

/// For each tensor, whether its last bits depend on the order in which a layer sums. No two
/// runtimes agree on those.
inline TensorMap<bool> noisy_tensors(Graph& graph) {
  TensorMap<bool> is_noisy(graph);
  for_each_node(graph.main, [&](const Node& node) {
    if (is_activation(node) || is_rounding(node)) return;
    bool has_noisy = false;
    bool has_clean = false;
    for_each_data(node, [&](Value x) { (is_noisy[x] ? has_noisy : has_clean) = true; });
    // The weights of a dynamically quantized layer are whole numbers, too.
    const bool is_layer = is_learned_layer(node) || (node.origin && node.origin->is_dynamic);
    const bool picks = only_selects(node) || node.is(Builtin::SelectV2);
    is_noisy.set(node.outputs, picks ? !has_clean : has_noisy || is_layer);
  });
  return is_noisy;
}

/// The whole number next to `y` where `miss` of that is 0, and else `y`.
inline Value snapped(Value y, FunctionRef<Value(Value)> miss) {
  const Value whole = round(y);
  return select(equal(miss(whole), 0), whole, y);
}

/// XNNPACK's SQRT refines an estimate, and so may a shader's. XNNPACK leaves POW to the C library.
inline Value exact_root(Value x) {
  if (x.graph().backend().has(Flaw::Inexact, Builtin::Pow))
    return snapped(sqrt(x), [&](Value root) { return square(root) - x; });
  // The floor is for -inf, whose power is inf.
  return pointwise::binary(kPow, maximum(x, -1), scalar_like(x, 0.5));
}

/// XNNPACK and the GPU multiply by the inverse of the count.
inline Value exact_mean(const Node& node) {
  const Value x = node.data();
  const Axes axes = axes_in(node.axes());
  const Dim count = count_of_terms(node);
  const Value sum = reduce_sum(x, axes);
  if (!node.graph().backend().has(Flaw::Inexact, Builtin::Div)) return sum / count;
  // In half precision the sum may overflow.
  return snapped(reduce_mean(x, axes), [&](Value mean) { return mean * count - sum; });
}

inline Value exact_average_pool(const Node& node) {
  const Value x = node.data();
  const Value y = node.output();
  Graph& graph = x.graph();
  if (graph.backend().has(Flaw::Inexact, Builtin::Div) || !x.dim(3).is_known()) return {};
  const Window window{slide_of(node, 1), slide_of(node, 2)};
  const bool is_padded = node.option(option::kPadding) == Padding::Same;
  Value counts = scalar_like(x, 1);
  for (int i = 0; i < 2; ++i) {
    const Slide& slide = window[i];
    const Value starts = iota(graph, y.dim(1 + i)) * slide.stride - slide.before;
    const Value ends = minimum(starts + slide.kernel, x.dim(1 + i));
    counts = counts * (is_padded ? along_axis(cast(ends - maximum(starts, 0), x.type()), 1 + i, 4)
                                 : dim_like(x, slide.kernel));
  }
  const Value ones = full(graph, x.type(), {x.dim(3), 1, window[0].kernel, window[1].kernel}, 1);
  const Value sums = convolution(channels_first(x), ones, {}, window, x.dim(3).number());
  return reshape(channels_last(sums), y.shape()) / counts;
}

/// A pool that the builtin cannot do in one step ends in a factor, which errs by a few last bits.
inline Value whole_if_close(const Node& node) {
  const Value y = emit_like(node, node.inputs, *node.output());
  return select(abs(y - round(y)) <= abs(y) * 0x1p-22, round(y), y);
}

/// A shader raises by way of the logarithm, so 10 ^ 2 may be just below 100.
inline Value exact_power(const Node& node) {
  if (!node.graph().backend().has(Flaw::Inexact, Builtin::Pow)) return {};
  const Value base = node.lhs();
  const Value exponent = node.rhs();
  const Value y = emit_like(node, node.inputs, *node.output());
  const Value is_whole =
      logical_and(equal(floor(base), base), equal(abs(floor(exponent)), exponent));
  return select(is_whole, round(y), y);
}

/// Null if the node's own kernel gives a result that float32 holds without an error.
inline Value exact_form(const Node& node) {
  const Value x = node.input(0);
  switch (node.builtin()) {
    case Builtin::Sqrt:
      return exact_root(x);
    case Builtin::Rsqrt:
      return 1 / exact_root(x);
    case Builtin::Mean:
      return exact_mean(node);
    case Builtin::AveragePool2D:
      return exact_average_pool(node);
    case Builtin::Mul:
      return node.origin && node.origin->op_type == "AveragePool" ? whole_if_close(node) : Value();
    case Builtin::HardSwish:  // The kernel multiplies by a sixth, so that 7 becomes 7.0000005.
      return x * clamp(x * (1.0 / 6) + 0.5, 0, 1);
    case Builtin::Pow:
      return exact_power(node);
    default:
      return {};
  }
}

inline void keep_exact(Graph& graph) {
  const TensorMap<bool> is_noisy = noisy_tensors(graph);
  const Span<bool> decides = graph.arena.array<bool>(graph.tensor_count);
  for_each_node(graph.main, [&](const Node& node) {
    for (const Value x : node.inputs) {
      if (x && x->decides_jump && !is_noisy.get(x)) decides[x->id] = true;
    }
  });
  mark_sources(graph, decides, [&](const Node& node, int operand) {
    const Value x = node.inputs[operand];
    return is_float(x.type()) && !is_noisy.get(x);
  });
  const bool approximates = graph.backend().has(Flaw::Inexact, Builtin::Sqrt);
  rewrite(graph, [&](Node& node) {
    const Value y = node.output();
    if (!decides[y->id] || y.type() != Type::Float32) return;
    if (node.origin) node.origin->keeps_roundings = true;
    if (const Value exact = approximates || node.is(Builtin::Mul) ? exact_form(node) : Value())
      replace(node, exact);
  });
}

}  // namespace jumps

/// Says that the model casts, rounds or compares `x`, and returns it.
inline Value before_jump(Value x) {
  // Integer kernels have no last bit to keep.
  if (!is_float(x.type()) || x->constant || x.graph().options().integer_only) return x;
  x->decides_jump = true;
  x.graph().builder.defer(jumps::keep_exact);
  return x;
}

ONNX2LITE_DETAIL_END
