// What each operand of a node is for, and which axes the node works on.
#pragma once

#include "onnx2lite/ir/rewrite.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Whether an operand has the node's element type, rather than being a condition, size or position.
inline bool carries_data(const Node& node, int index) {
  if (!node.inputs[index]) return false;
  switch (node.builtin()) {
    case Builtin::SelectV2:
    case Builtin::TransposeConv:
      return index > 0;
    case Builtin::Split:
      return index == 1;
    case Builtin::PadV2:
      return index != 1;
    case Builtin::DynamicUpdateSlice:
    case Builtin::NonMaxSuppressionV4:
      return index < 2;
    case Builtin::Conv2D:
    case Builtin::DepthwiseConv2D:
    case Builtin::FullyConnected:
    case Builtin::BatchMatMul:
      return true;
    default:
      return index == 0 || node.primitive->axes == AxisRule::Elementwise ||
             node.primitive->axes == AxisRule::Join;
  }
}

/// The first operand that carries data.
inline Value data_of(const Node& node) {
  for (int i = 0; i < node.inputs.size(); ++i) {
    if (carries_data(node, i)) return node.inputs[i];
  }
  return node.output();
}

/// Whether an operand has the axes of the node's result, as the axis rule relates them.
inline bool has_node_axes(const Node& node, int index) {
  return index == 0 || node.primitive->axes == AxisRule::Elementwise ||
         node.primitive->axes == AxisRule::Join;
}

/// The axes along which elements meet or move. Along all others the node repeats itself.
inline Axes worked_axes(const Node& node) {
  const Shape& shape = node.output().shape();
  Axes axes;
  switch (node.primitive->axes) {
    case AxisRule::Tables:
      for (int axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] != node.inputs[0].dim(axis)) axes.push_back(axis);
      }
      return axes;
    case AxisRule::ListedAxes:
      return axes_in(node.inputs[1]);
    case AxisRule::Join:
    case AxisRule::Lookup:
      return {node.option("axis").integer()};
    case AxisRule::LastAxis:
      return {shape.size() - 1};
    default:
      return axes;
  }
}

/// The row of a table operand that leaves an axis of this length alone.
inline Dim idle_row(const Node& node, int operand, Dim length) {
  if (node.is(Builtin::BroadcastTo)) return length;
  if (node.is(Builtin::Tile) || operand == 3) return 1;
  if (operand == 1) return 0;
  return length.is_known() ? length : node.is(Builtin::Slice) ? -1 : INT32_MAX;
}

/// Emits `node` again on rearranged operands. Axis i of the new `shape` is a part of the node's
/// axis `sources[i]`, or of none that it works on if that is -1. Only reductions may have their
/// worked axes in several parts.
inline Span<Value> emit_rearranged(const Node& node, Span<Value> inputs, const Axes& sources,
                                   const Shape& shape) {
  Graph& graph = node.graph();
  const Axes worked = worked_axes(node);
  Axes now_worked;
  for (int i = 0; i < sources.size(); ++i) {
    if (contains(worked, sources[i])) now_worked.push_back(i);
  }
  const AxisRule rule = node.primitive->axes;
  if (rule == AxisRule::ListedAxes) inputs[1] = axis_list(graph, now_worked);
  for (int k = 1; rule == AxisRule::Tables && k < inputs.size(); ++k) {
    const Value table = node.inputs[k];
    if (table.rank() == 0) continue;
    const Span<const Dim> rows = dims_in(table);
    const int64_t width = product(table.shape().from(1)).number();
    inputs[k] = tabulate(graph, Type::Int32, table.shape().with(0, shape.size()), [&](int64_t i) {
      const auto axis = static_cast<int>(i / width);
      return contains(now_worked, axis) ? rows[sources[axis] * width + i % width]
                                        : idle_row(node, k, shape[axis]);
    });
  }
  const Span<TensorInfo> outputs = graph.arena.array<TensorInfo>(node.outputs.size());
  for (int i = 0; i < outputs.size(); ++i) outputs[i] = shaped_like(node.outputs[i], shape);
  Node& fresh = new_node(graph, *node.primitive, inputs, outputs, node.options);
  fresh.note = node.note;
  if (rule == AxisRule::Join || rule == AxisRule::Lookup) set_option(fresh, "axis", now_worked[0]);
  return emit(fresh);
}

inline bool is_quantized(Value x) { return x && x->quantization; }

/// The node that makes `x`, if it is of that kind and nothing else reads `x`.
inline Node* only_from(Value x, Builtin builtin) {
  return x && x->uses == 1 ? x.made_by(builtin) : nullptr;
}

/// Puts a new input with the same sizes in the place of an old one, whose readers are left to the
/// caller. Axis i of the new one is axis `axes[i]` of the old.
inline Value renew_input(Graph& graph, int index, TensorInfo info, const Axes& axes) {
  const Value old = graph.main.inputs[index];
  info.shape = pick(old.shape(), axes);
  const Value fresh = graph.main.inputs[index] = new_tensor(graph, info);
  for (int axis = 0; axis < fresh.rank(); ++axis) {
    Atom* size = as_atom(fresh.dim(axis));
    if (size && size->source == &*old) size->source = &*fresh, size->index = axis;
  }
  return fresh;
}

/// `restore` emits the old input from the new one, at the start of the model.
inline void replace_input(Graph& graph, int index, const TensorInfo& info,
                          FunctionRef<Value(Value)> restore) {
  const Value old = graph.main.inputs[index];
  const Value fresh = renew_input(graph, index, info, all_axes(old.rank()));
  const Vector<Node*> rest = std::exchange(graph.main.nodes, Vector<Node*>(graph.arena));
  graph.shared_nodes.clear();
  redirect(old, restore(fresh));
  graph.main.nodes.append(rest);
}

inline bool is_any_of(const Node& node, Span<const Builtin> kinds) {
  return contains(kinds, node.builtin());
}

inline Span<std::string_view> port_names(Graph& graph, Span<const Port> ports) {
  const auto names = graph.arena.array<std::string_view>(ports.size());
  for (int i = 0; i < names.size(); ++i) names[i] = ports[i].name;
  return names;
}

ONNX2LITE_DETAIL_END
