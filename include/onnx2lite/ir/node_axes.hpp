// Which axes a node works on, and how to emit it again with those arranged otherwise.
#pragma once

#include "onnx2lite/ir/emit.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The axes along which elements meet or move. Along all others the node repeats itself.
inline Axes worked_axes(const Node& node) {
  const Shape& shape = node.output().shape();
  switch (node.primitive->axes) {
    case AxisRule::Tables:
      return axes_where(shape.size(), [&](int i) { return shape[i] != node.data().dim(i); });
    case AxisRule::ListedAxes:
      return axes_in(node.axes());
    case AxisRule::Join:
    case AxisRule::Lookup:
      return {node.option(option::kAxis).integer()};
    case AxisRule::LastAxis:
      return {shape.size() - 1};
    default:
      return {};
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
  const auto is_worked = [&](int axis) { return contains(worked, sources[axis]); };
  const Axes now_worked = axes_where(sources.size(), is_worked);
  const AxisRule rule = node.primitive->axes;
  if (rule == AxisRule::ListedAxes) inputs[1] = axis_list(graph, now_worked);
  for (int k = 1; rule == AxisRule::Tables && k < inputs.size(); ++k) {
    const Value table = node.inputs[k];
    if (table.rank() == 0) continue;
    const Span<const Dim> rows = dims_in(table);
    const int64_t width = product(table.shape().from(1)).number();
    inputs[k] = tabulate(graph, Type::Int32, table.shape().with(0, shape.size()), [&](int64_t i) {
      const auto axis = static_cast<int>(i / width);
      return is_worked(axis) ? rows[sources[axis] * width + i % width]
                             : identity_row(role_of(node, k), shape[axis]);
    });
  }
  const auto outputs =
      graph.arena.map(node.outputs, [&](Value y) { return shaped_like(y, shape); });
  Node& fresh = new_node(graph, *node.primitive, inputs, outputs, node.options);
  fresh.reason = node.reason;
  fresh.lacks_integer_form = node.lacks_integer_form;
  if (rule == AxisRule::Join || rule == AxisRule::Lookup)
    set_option(fresh, option::kAxis, now_worked[0]);
  return emit(fresh);
}

ONNX2LITE_DETAIL_END
