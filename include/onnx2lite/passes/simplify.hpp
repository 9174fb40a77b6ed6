// Local rules that hold in any layout. Dead nodes, twins and constants go in every sweep anyway.
#pragma once

#include "onnx2lite/passes/recognize.hpp"
#include "onnx2lite/primitives/pad.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace simplifying {

/// Works on the operands before they are broadcast, and broadcasts the result if need be.
inline Value postpone_broadcast(Node& node) {
  if (node.primitive->axes != AxisRule::Elementwise ||
      is_any_of(node, {Builtin::Atan2, Builtin::Relabel, Builtin::Quantize}))
    return {};
  const Span<Value> inputs = node.graph().arena.copy(node.inputs);
  Shape shape;
  for (int i = 0; i < inputs.size(); ++i) {
    if (i > 0 || !node.is(Builtin::Prelu)) inputs[i] = unrepeated(inputs[i]);
    shape = broadcast_shape(node.graph(), shape, inputs[i].shape());
  }
  if (same_elements(inputs, node.inputs)) return {};
  return broadcast_to(emit_like(node, inputs, shaped_like(node.output(), shape)),
                      node.output().shape());
}

/// A Gather whose positions are a few runs is slices joined, which delegates take.
inline Value gather_runs(Node& node) {
  constexpr int kMostRuns = 5;
  if (!node.is(Builtin::Gather) || !node.inputs[1].is_constant()) return {};
  const Array positions = elements(node.inputs[1]);
  PerAxis<int64_t> starts;
  for (int64_t i = 0; i < positions.size() && starts.size() <= kMostRuns; ++i) {
    if (i == 0 || positions.integer(i) != positions.integer(i - 1) + 1) starts.push_back(i);
  }
  if (starts.empty() || starts.size() > kMostRuns) return {};
  const int axis = node.option("axis").integer();
  PerAxis<Value> parts;
  for (int i = 0; i < starts.size(); ++i) {
    parts.push_back(
        slice_axis(node.inputs[0], axis, positions.integer(starts[i]),
                   (i + 1 < starts.size() ? starts[i + 1] : positions.size()) - starts[i]));
  }
  return concat(parts, axis);
}

/// A slice that lies within one part of a join needs only that part.
inline Value slice_of_join(Node& node) {
  const Node* join = node.is(Builtin::Slice) && node.inputs[1].is_constant()
                         ? node.inputs[0].made_by(Builtin::Concatenation)
                         : nullptr;
  if (!join) return {};
  const int axis = join->option("axis").integer();
  Shape first(dims_in(node.inputs[1]));
  for (const Value part : join->inputs) {
    const bool is_within = surely_at_most(0, first[axis]) &&
                           surely_at_most(first[axis] + node.output().dim(axis), part.dim(axis));
    if (is_within && part.shape().without(axis) == join->output().shape().without(axis))
      return slice(part, first, node.output().shape());
    first[axis] = first[axis] - part.dim(axis);
  }
  return {};
}

/// Joining zeros to a tensor is padding it.
inline Value join_with_zeros(Node& node) {
  if (!node.is(Builtin::Concatenation) || node.inputs.size() > 3 ||
      node.output().type() != Type::Float32)
    return {};
  const int axis = node.option("axis").integer();
  Value kept;
  Dim before = 0;
  for (const Value part : node.inputs) {
    const bool is_zero = is_all(unrepeated(part), 0);
    if (!is_zero && std::exchange(kept, part)) return {};
    if (!kept) before = before + part.dim(axis);
  }
  if (!kept || kept.shape().without(axis) != node.output().shape().without(axis)) return {};
  return pad_axis(kept, axis, before, node.output().dim(axis) - before - kept.dim(axis));
}

inline Value product_with_itself(Node& node) {
  return node.is(Builtin::Mul) && node.inputs[0] == node.inputs[1] && is_float(node.output().type())
             ? square(node.inputs[0])
             : Value();
}

/// float(integer product) * (input scale * weight scale) is the product of the floats themselves.
inline Value dynamic_product(Node& node) {
  for (int side = 0; node.is(Builtin::Mul) && side < 2; ++side) {
    const Node* widening = node.inputs[side].made_by(Builtin::Cast);
    const Node* product = widening ? widening->inputs[0].made_by(Builtin::IntegerProduct) : nullptr;
    if (!product || product->input(3)) continue;
    const Value scales = node.inputs[1 - side];
    if (scales == product->inputs[2]) return product->inputs[1];
    const Node* scaling = scales.made_by(Builtin::Mul);
    if (scaling && scaling->inputs[0] == product->inputs[2])
      return product->inputs[1] * scaling->inputs[1];
  }
  return {};
}

/// The gate of Mish, as exporters spell it.
inline Value gate_of_mish(Node& node) {
  const Node* inner = node.is(Builtin::Tanh) ? node.inputs[0].made_by(Builtin::Softplus) : nullptr;
  if (!inner || node.graph().options.integer_only) return {};
  node.graph().origin = inner->origin;
  return tanh_of_softplus(inner->inputs[0]);
}

}  // namespace simplifying

namespace passes {

struct Simplify {
  static constexpr std::string_view name = "Simplify";

  static void run(Graph& graph) {
    using namespace simplifying;
    apply_rules(graph, {merge_views, postpone_broadcast, gather_runs, slice_of_join,
                        join_with_zeros, product_with_itself, dynamic_product, gate_of_mish,
                        recognizing::rectifier, recognizing::activation, recognizing::l2_norm});
    rewrite(graph, [](Node& node) {
      if (is_any_of(node, {Builtin::Erf, Builtin::Softplus, Builtin::IntegerProduct})) {
        node.primitive->lower(node);
        count_pattern(node.graph());
      } else if (const Value merged = merge_views(node)) {
        replace(node, merged);
        count_pattern(node.graph());
      }
    });
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
