// What each operand of a node is for.
#pragma once

#include <optional>

#include "onnx2lite/ir/graph.hpp"

ONNX2LITE_DETAIL_BEGIN

inline Role role_of(const Node& node, int operand) {
  return node.primitive->roles[std::min(operand, Primitive::kRoleCount - 1)];
}

/// Whether an operand has the node's element type, rather than being a condition, size or position.
inline bool carries_data(const Node& node, int operand) {
  const Role role = role_of(node, operand);
  return node.inputs[operand] &&
         (role == Role::Data || role == Role::Weights || role == Role::Bias);
}

/// Whether an operand has the axes of the node's result, as the axis rule relates them.
inline bool has_node_axes(const Node& node, int index) {
  return index == 0 || node.primitive->axes == AxisRule::Elementwise ||
         node.primitive->axes == AxisRule::Join;
}

/// The first operand that is data, and not weights or a setting.
inline Value data_of(const Node& node) {
  for (int i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] && role_of(node, i) == Role::Data) return node.inputs[i];
  }
  return node.output();
}

template <class Visit>
void for_each_data(const Node& node, Visit visit) {
  for (int i = 0; i < node.inputs.size(); ++i) {
    if (carries_data(node, i)) visit(node.inputs[i]);
  }
}

/// The operands of a node, with `change(x)` for each that carries data.
inline Span<Value> map_data(const Node& node, FunctionRef<Value(Value)> change) {
  const Span<Value> inputs = node.graph().arena.copy(node.inputs);
  for (int i = 0; i < inputs.size(); ++i) {
    if (carries_data(node, i)) inputs[i] = change(inputs[i]);
  }
  return inputs;
}

/// The operands of a node, with `x` for the first.
inline Span<Value> with_data(const Node& node, Value x) {
  const Span<Value> inputs = node.graph().arena.copy(node.inputs);
  inputs[0] = x;
  return inputs;
}

/// Where a node with weights has its operands, and the weights their output channels.
struct Weighted {
  int data;
  int weights;
  int bias;
  int channel_axis;
};

inline std::optional<Weighted> weighted(const Node& node) {
  const Span<const Role> roles(node.primitive->roles, Primitive::kRoleCount);
  const int weights = index_of(roles, Role::Weights);
  if (weights < 0) return {};
  return Weighted{index_of(roles, Role::Data), weights, index_of(roles, Role::Bias),
                  node.primitive->channel_axis};
}

ONNX2LITE_DETAIL_END
