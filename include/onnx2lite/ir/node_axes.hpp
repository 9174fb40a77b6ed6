// Which axes a node works on, and how to emit it again with those arranged otherwise.
#pragma once

#include "onnx2lite/ir/emit.hpp"
#include "onnx2lite/ir/roles.hpp"

ONNX2LITE_DETAIL_BEGIN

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
        if (shape[axis] != node.data().dim(axis)) axes.push_back(axis);
      }
      return axes;
    case AxisRule::ListedAxes:
      return axes_in(node.axes());
    case AxisRule::Join:
    case AxisRule::Lookup:
      return {node.option(option::kAxis).integer()};
    case AxisRule::LastAxis:
      return {shape.size() - 1};
    default:
      return axes;
  }
}

/// How many elements go into each result of a reduction.
inline Dim count_of_terms(const Node& reduction) {
  return product(pick(reduction.data().shape(), axes_in(reduction.axes())));
}

/// The row of a table that leaves an axis of this length alone.
inline Dim identity_row(Role table, Dim length) {
  switch (table) {
    case Role::Factors:
      return 1;
    case Role::Sizes:
      return length.is_known() ? length : -1;
    case Role::Ends:
      return length.is_known() ? length : INT32_MAX;
    case Role::NewShape:
      return length;
    default:
      return 0;
  }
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
                                        : identity_row(role_of(node, k), shape[axis]);
    });
  }
  const Span<TensorInfo> outputs = graph.arena.array<TensorInfo>(node.outputs.size());
  for (int i = 0; i < outputs.size(); ++i) outputs[i] = shaped_like(node.outputs[i], shape);
  Node& fresh = new_node(graph, *node.primitive, inputs, outputs, node.options);
  fresh.reason = node.reason;
  fresh.lacks_integer_form = node.lacks_integer_form;
  if (rule == AxisRule::Join || rule == AxisRule::Lookup)
    set_option(fresh, option::kAxis, now_worked[0]);
  return emit(fresh);
}

ONNX2LITE_DETAIL_END
