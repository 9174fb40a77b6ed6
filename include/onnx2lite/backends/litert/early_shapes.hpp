// Gives each node the form in which LiteRT knows the shape of its result while it prepares.
#pragma once

#include "onnx2lite/backends/litert/check_early_sizes.hpp"
#include "onnx2lite/backends/litert/late_nodes.hpp"

ONNX2LITE_DETAIL_BEGIN

class EarlyShapes {
 public:
  EarlyShapes(Graph& graph, AssumedBounds& bounds) : graph_(graph), bounds_(bounds) {}

  /// Leaves the formulas that are mere data, and those that have no early form.
  void run() {
    rewrite(graph_, [&](Node& node) {
      if (node.is(Builtin::TopK)) hide_open_sizes(node.data());
      if (const Value part = node.is(Builtin::Slice) ? early_slice(node) : Value())
        replace(node, part);
      for (int i = 0; i < node.inputs.size() && !node.is_replaced; ++i) {
        const Value operand = sizes_result(node, i) ? early(node.inputs[i], node.inputs) : Value();
        if (operand) node.inputs[i] = operand;
      }
      for (const Value y : node.outputs) sizes_.offer(y);
    });
    check_early_sizes(graph_, bounds_, sizes_.unproved());
  }

 private:
  /// Null if it stays late.
  Value early(Value x, Span<const Value> nearby) {
    if (!x.is_symbolic()) return x.is_constant() ? x : Value();
    return sizes_.computed_early(x, nearby);
  }

  /// TOPK_V2 is late if its operand declares an open size (kernels/topk_v2.cc). A copy need not.
  static void hide_open_sizes(Value& x) {
    if (all_known(x.shape())) return;
    x = redeclared(x);
    x->hides_open_sizes = true;
  }

  /// Null where the SLICE can stay, or has no early form.
  Value early_slice(const Node& slice) {
    const Value x = slice.data();
    const Value y = slice.output();
    if (all_known(x.shape()) || !slice.starts()->constant) return {};
    if (y.size() == 0) return nothing_like(y, x);
    const Shape first = dims_in(slice.starts());
    Shape corner = first;
    Shape shape = y.shape();
    Axes gathered;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const Dim count = y.dim(axis);
      // An empty part may begin anywhere, as at the last element of an empty axis.
      const bool may_be_nothing = !count.is_known() && bounds_.of(count).low <= 0;
      const bool is_inside =
          (may_be_nothing || secure(first[axis])) && secure(x.dim(axis) - first[axis] - count);
      if (is_inside || !count.is_known()) continue;
      gathered.push_back(axis);
      corner[axis] = 0;
      shape[axis] = x.dim(axis);
    }
    if (gathered.empty() && !is_late_slice(slice)) return {};
    Value part = shape == x.shape() ? x : strided_slice(x, corner, shape);
    for (const int axis : part ? gathered : Axes())
      part = slice_by_gather(part, axis, first[axis], y.dim(axis));
    return part;
  }

  /// Slices do not fail on a part outside their tensor, such as x[3] at a length of 2. This has
  /// SizeChecks fail a call in which `room` is negative. False if it takes a GATHER to notice.
  bool secure(Dim room) const {
    if (surely_at_most(0, room) || bounds_.of(room).low >= 0) return true;
    Vector<Atom*> leaves(graph_.arena);
    LeafWalk(graph_.symbols).for_each_leaf(room, [&](Atom& leaf) { leaves.push_back(&leaf); });
    if (graph_.builder.block != &graph_.main || leaves.size() != 1 || leaves[0]->comes_from_data())
      return false;
    graph_.margins.push_back(room);
    // SizeChecks rules out short inputs alone, and a remainder is short at any length.
    accept_only_with_positive(graph_.arena, *leaves[0], room + 1);
    if (AssumedBounds(graph_.arena, as_accepted).of(room).low < 0) return false;
    assume_at_least(graph_, room + 1, 1);
    return true;
  }

  Value nothing_like(Value y, Value source) {
    const Value shape = early(dim_list(graph_, y.shape()), {source});
    // Merged with a later reshape, it would need sizes anew.
    return shape ? emit_kept(new_node(graph_, kReshape, {empty_list_like(y), shape}, {*y})) : shape;
  }

  /// Bounds that count from the end are constants, which XNNPACK needs. It is given no part that
  /// may be empty while there is work.
  Value strided_slice(Value x, Shape begin, const Shape& shape) {
    if (!sizes_.are_of_main_block(shape)) return {};
    Shape end;
    int end_mask = 0;
    for (int axis = 0; axis < x.rank(); ++axis) {
      end.push_back(begin[axis] + shape[axis]);
      if (can_be_empty(graph_, shape[axis])) continue;
      for (Dim* bound : {&begin[axis], &end[axis]}) {
        if (!bound->is_known() && (*bound - x.dim(axis)).is_known()) *bound = *bound - x.dim(axis);
      }
      if (end[axis] == 0) end_mask |= 1 << axis;
    }
    const Value begins = early(dim_list(graph_, begin), {x});
    const Value ends = early(dim_list(graph_, end), {x});
    if (!begins || !ends) return {};
    return emit(kStridedSlice, {x, begins, ends, dim_list(graph_, ones(x.rank()))},
                shaped_like(x, shape), {{option::kEndMask, end_mask}});
  }

  Graph& graph_;
  AssumedBounds& bounds_;
  EarlySizes sizes_{graph_, bounds_};
};

ONNX2LITE_DETAIL_END
