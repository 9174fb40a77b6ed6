// Computes only the rows that a later slice takes, such as the class token of a transformer's last
// block.
#pragma once

#include "onnx2lite/ir/node_axes.hpp"
#include "onnx2lite/primitives/slice.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace needed_rows {
using namespace pattern;

/// A run of positions along one axis that is not the last.
struct Need {
  static constexpr int kUnread = -1;
  static constexpr int kAll = -2;

  int axis = kUnread;
  int64_t first = 0;
  int64_t count = 0;

  bool is_part() const { return axis >= 0; }

  bool is_same(const Need& other) const {
    return axis == other.axis && first == other.first && count == other.count;
  }

  void add(const Need& other) { *this = axis == kUnread || is_same(other) ? other : Need{kAll}; }
};

inline Need need_of_slice(const Node& node) {
  const Value x = node.data();
  if (!node.starts().is_constant() || worked_axes(node).size() != 1) return {Need::kAll};
  const int axis = worked_axes(node)[0];
  const Dim count = node.output().dim(axis);
  const bool is_worth_it = axis < x.rank() - 1 && x.dim(axis).is_known() && count.is_known() &&
                           count != 0 && surely_at_most(count * 8, x.dim(axis));
  return is_worth_it ? Need{axis, dims_in(node.starts())[axis].number(), count.number()}
                     : Need{Need::kAll};
}

/// Whether each position of the result along the axis comes from the same one of the operands.
inline bool repeats_along(const Node& node, int axis) {
  const Value y = node.output();
  const bool gives_one_float = node.outputs.size() == 1 && y.type() == Type::Float32;
  if (!gives_one_float || y->defines_symbols) return false;
  if (node.has(Trait::kImpure) || is_quantized(node.input(0))) return false;
  if (node.is(Builtin::FullyConnected)) return node.data().rank() == y.rank();
  const AxisRule rule = node.primitive->axes;
  return rule == AxisRule::Elementwise ||
         ((rule == AxisRule::ListedAxes || rule == AxisRule::LastAxis) &&
          !contains(worked_axes(node), axis));
}

/// The axis of an operand that runs with one of the result, or -1.
inline int axis_of_operand(const Node& node, int operand, int axis) {
  const Value x = node.inputs[operand];
  const int own = x && has_node_axes(node, operand) ? axis - (node.output().rank() - x.rank()) : -1;
  return own >= 0 && x.dim(own) != 1 ? own : -1;
}

inline constexpr Rule kOnlyNeeded{
    "only_needed_rows", "Computes only the rows that a later slice takes, such as a class token",
    op(Builtin::Slice, {X}).allowing(kAnyElements)};

inline void compute_only_needed(Graph& graph) {
  const auto takes_part = [](const Node& node) {
    return node.is(Builtin::Slice) && need_of_slice(node).is_part();
  };
  const auto has_bodies = [](const Node& node) { return !node.bodies.empty(); };
  if (!has_node(graph, takes_part) || has_node(graph, has_bodies) || graph.symbols.count > 0)
    return;
  TensorMap<Need> needs(graph);
  needs.set(graph.main.outputs, {Need::kAll});
  for (int i = graph.main.nodes.size(); i-- > 0;) {
    const Node& node = *graph.main.nodes[i];
    Need need = needs[node.output()];
    if (need.is_part() && !repeats_along(node, need.axis)) need = {Need::kAll};
    needs[node.output()] = need;
    for (int k = 0; k < node.inputs.size(); ++k) {
      const int axis = need.is_part() ? axis_of_operand(node, k, need.axis) : -1;
      const Need part = axis >= 0 ? Need{axis, need.first, need.count} : Need{Need::kAll};
      const bool is_sliced = node.is(Builtin::Slice) && k == 0;
      if (node.inputs[k]) needs[node.inputs[k]].add(is_sliced ? need_of_slice(node) : part);
    }
  }

  // Each node gets a twin on the needed rows. It goes once the slices read those twins.
  TensorMap<Value> narrow(graph);
  // A twin may be a tensor that the graph has already, and of which other rows are read.
  const auto twin_of = [&](Value x, const Need& rows) {
    return needs.get(x).is_same(rows) ? narrow.get(x) : Value();
  };
  rewrite(graph, [&](Node& node) {
    const auto twin_for_slice = [&](const Match& m) { return twin_of(m[X], need_of_slice(node)); };
    if (try_rule(node, kOnlyNeeded, twin_for_slice)) return count_pattern(graph);
    const Value y = node.output();
    const Need need = needs.get(y);
    if (!need.is_part()) return;
    const Span<Value> inputs = graph.arena.copy(node.inputs);
    for (int k = 0; k < inputs.size(); ++k) {
      const int axis = axis_of_operand(node, k, need.axis);
      if (axis < 0) continue;
      const Value twin = twin_of(inputs[k], {axis, need.first, need.count});
      inputs[k] = twin ? twin : slice_axis(inputs[k], axis, need.first, need.count);
    }
    narrow[y] = emit_like(node, inputs, shaped_like(y, y.shape().with(need.axis, need.count)));
  });
}

}  // namespace needed_rows

ONNX2LITE_DETAIL_END
