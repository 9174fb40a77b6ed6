// Questions that patterns ask of tensors and nodes.
#pragma once

#include "onnx2lite/ir/roles.hpp"

ONNX2LITE_DETAIL_BEGIN

inline bool is_quantized(Value x) { return x && x->quantization; }

inline bool is_any_of(const Node& node, Span<const Builtin> kinds) {
  return contains(kinds, node.builtin());
}

/// In any block.
inline bool has_node(const Graph& graph, FunctionRef<bool(const Node&)> is_wanted) {
  bool is_found = false;
  for_each_node(graph.main, [&](const Node& node) { is_found = is_found || is_wanted(node); });
  return is_found;
}

/// The node that makes `x`, if it is of that kind and nothing else reads `x`.
inline Node* only_from(Value x, Builtin builtin) {
  return x && x->uses == 1 ? x.made_by(builtin) : nullptr;
}

/// Whether it is a reshape or a transpose, which keep every element once.
inline bool is_rearrangement(const Node& node) {
  return node.primitive->axes == AxisRule::Reshape || node.primitive->axes == AxisRule::Transpose;
}

/// What `x` is a reshape or transpose of, however many there are.
inline Value before_rearrangements(Value x) {
  while (x->producer && is_rearrangement(*x->producer)) x = x->producer->data();
  return x;
}

inline bool is_pool(const Node& node) {
  return is_any_of(node, {Builtin::AveragePool2D, Builtin::MaxPool2D});
}

inline bool picks_positions(const Node& node) {
  return is_any_of(node, {Builtin::ArgMax, Builtin::ArgMin, Builtin::TopK});
}

/// Whether it is one of + - * /.
inline bool is_arithmetic(const Node& node) {
  return node.has(Trait::kAdds) || node.has(Trait::kScales);
}

/// Whether each element of the result is one of the operands' elements, or a zero.
inline bool only_selects(const Node& node) {
  return node.activation() == Activation::None &&
         (node.has(Trait::kMovesData) || node.has(Trait::kSelects));
}

/// Whether it copies elements without a look at their values.
inline bool only_copies(const Node& node) {
  return node.has(Trait::kMovesData) ||
         is_any_of(node, {Builtin::SelectV2, Builtin::ResizeNearestNeighbor});
}

inline bool is_comparison(const Node& node) {
  return is_any_of(node, {Builtin::Less, Builtin::LessEqual, Builtin::Equal, Builtin::NotEqual});
}

/// Whether it makes whole numbers of floats.
inline bool is_rounding(const Node& node) {
  return is_any_of(node, {Builtin::Floor, Builtin::Ceil, Builtin::Round, Builtin::Sign});
}

/// Whether it is an activation that other nodes can take in.
inline bool is_activation(const Node& node) {
  return node.primitive->as_activation != Activation::None;
}

/// Whether rounding before the node gives the same as rounding after it.
inline bool commutes_with_rounding(const Node& node) {
  return only_selects(node) || is_activation(node);
}

ONNX2LITE_DETAIL_END
