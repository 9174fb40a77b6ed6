// Some kernels make a number of NaN. Where the model later tests for NaN, it is put back.
#pragma once

#include "onnx2lite/analysis/sources.hpp"
#include "onnx2lite/primitives/logic.hpp"
#include "onnx2lite/primitives/reduce.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace tested_nans {

/// XNNPACK's EXP gives 0, and its LOG about 88 on x86 without AVX-512. The clamp before SIN and COS
/// takes away the infinity of which they make NaN.
inline bool is_lossy_function(const Node& node) {
  return is_any_of(node, {Builtin::Exp, Builtin::Log, Builtin::Sin, Builtin::Cos});
}

/// The tensor in which a comparison looks for NaN, or null. `x < inf` asks whether x is finite.
inline Value tested_by(const Node& node) {
  if (node.is(Builtin::NotEqual) && node.lhs() == node.rhs()) return node.lhs();
  if (!is_any_of(node, {Builtin::Less, Builtin::LessEqual})) return {};
  if (is_all(node.rhs(), HUGE_VAL)) return node.lhs();
  return is_all(node.lhs(), -HUGE_VAL) ? node.rhs() : Value();
}

/// Maxima and minima lose it by the order of their operands. Pools do in their clamp, and so do the
/// builtin kernels of arithmetic that broadcast.
inline bool is_lossy_comparison(const Node& node) {
  if (is_arithmetic(node)) return node.lhs().shape() != node.rhs().shape();
  if (node.is(Builtin::Sign) || is_activation(node)) return true;
  return (node.has(Trait::kSelects) && !node.is(Builtin::ResizeNearestNeighbor)) ||
         node.is(Builtin::AveragePool2D);
}

inline bool is_layer(const Node& node) {
  return weighted(node) || is_any_of(node, {Builtin::BatchMatMul, Builtin::Softmax});
}

/// Where the node's operands make its result NaN.
inline Value reads_nan(const Node& node) {
  if (is_any_of(node, {Builtin::Sin, Builtin::Cos}))
    return logical_not(abs(node.data()) < HUGE_VAL);
  if (node.primitive->axes == AxisRule::Elementwise) {
    Value any = scalar(node.graph(), Type::Bool, 0);
    for (const Value x : node.inputs) any = logical_or(any, not_equal(x, x));
    return any;
  }
  const Value x = node.data();
  const auto reads_any = [&](Value is_there) {
    const Value flags = cast(is_there, x.type());
    if (node.has(Trait::kReduces)) return reduce_max(flags, axes_in(node.axes())) > 0;
    return emit_like(node, {flags}, *node.output()) > 0;
  };
  if (!node.has(Trait::kAverages)) return reads_any(not_equal(x, x));
  // Opposite infinities have no mean either. A NaN counts as both.
  return logical_and(reads_any(logical_not(x < HUGE_VAL)), reads_any(logical_not(x > -HUGE_VAL)));
}

/// The layers of a network keep NaN, and what lies between them is too much to guard. So only the
/// lossy functions are guarded beyond the last layer before a test.
inline void keep(Graph& graph) {
  const Span<bool> is_tested = graph.arena.array<bool>(graph.tensor_count);
  for_each_node(graph.main, [&](const Node& node) {
    if (const Value x = tested_by(node)) is_tested[x->id] = true;
  });
  const Span<bool> is_after_layers = graph.arena.copy(is_tested);
  const auto is_real = [](const Node& node, int i) { return is_float(node.inputs[i].type()); };
  mark_sources(graph, is_tested, is_real);
  mark_sources(graph, is_after_layers,
               [&](const Node& node, int i) { return is_real(node, i) && !is_layer(node); });
  rewrite(graph, [&](Node& node) {
    const Value y = node.output();
    const bool needs_guard = (is_tested[y->id] && is_lossy_function(node)) ||
                             (is_after_layers[y->id] && is_lossy_comparison(node));
    if (!needs_guard || y.type() != Type::Float32) return;
    const Value guarded = select(reads_nan(node), NAN, emit_like(node, node.inputs, *y));
    guarded->decides_jump |= y->decides_jump;
    replace(node, guarded);
  });
}

}  // namespace tested_nans

/// Makes each test for NaN find those that the model would have there.
inline void keep_tested_nans(Graph& graph) {
  if (!graph.backend().has(Flaw::IgnoresNan, Builtin::NotEqual) && !graph.options().integer_only)
    graph.builder.defer(tested_nans::keep);
}

ONNX2LITE_DETAIL_END
