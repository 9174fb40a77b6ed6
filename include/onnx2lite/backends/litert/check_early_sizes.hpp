// Rulers and strided slices are exact up to a limit each. A call that passes one fails.
#pragma once

#include "onnx2lite/backends/litert/early_sizes.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace early_limits {

/// For a list that is not positive. Every release's GATHER fails on a negative position
/// (kernels/gather.cc).
inline void fail_unless_zero(Value list) {
  list.graph().checks.push_back(rulers::picked(dim_list(list.graph(), {0}), list));
}

/// The tensors whose sizes some STRIDED_SLICE counts. Without steps, that is only what it keeps.
inline Span<Value> sliced_tensors(Graph& graph) {
  Vector<Value> tensors(graph.arena);
  for_each_node(graph.main, [&](const Node& node) {
    if (node.is(Builtin::StridedSlice))
      tensors.push_back(is_all(node.strides(), 1) ? node.output() : node.data());
  });
  return tensors;
}

/// Lists that have each such size which may be too large for a float.
inline Span<Value> sliced_lengths(Graph& graph, EarlySizes& sizes) {
  Vector<Value> lists(graph.arena);
  Vector<bool> is_listed(graph.arena);
  const auto for_each_new = [&](bool of_rulers, FunctionRef<Value(Value, Dim)> list_of) {
    is_listed.resize(graph.symbols.count);
    for (const Value x : sliced_tensors(graph)) {
      const bool is_ruler = x.size() == 0 && x->producer && x->producer->block == &graph.main;
      for (const Dim dim : is_ruler == of_rulers ? x.shape() : Shape()) {
        if (dim.is_known() || bounds_of(dim).high < kLargestFloatSize) continue;
        if (!std::exchange(is_listed[dim.formula().id], true) && sizes.are_of_main_block({dim}))
          lists.push_back(list_of(x, dim));
      }
    }
  };
  // A SHAPE of the data would cut XNNPACK's partition. Computing the size may bring more rulers.
  for_each_new(false, [&](Value, Dim dim) {
    const Value formula = dim_list(graph, {dim});
    const Value early = sizes.computed_early(formula, {});
    return early ? early : formula;
  });
  is_listed.clear();
  for_each_new(true, [](Value ruler, Dim) { return runtime_shape(ruler); });
  return lists;
}

/// Up to LiteRT 2.1, STRIDED_SLICE counts in a float (kernels/strided_slice.cc). A trial shows
/// whether the runtime does, so that a later one takes any length.
inline void check_sliced_lengths(Graph& graph, EarlySizes& sizes) {
  const Span<Value> lengths = sliced_lengths(graph, sizes);
  if (lengths.empty()) return;
  const Value ruler = rulers::ruler_of(rulers::of_number(graph, kLargestFloatSize + 1));
  const Value ends = dim_list(graph, ruler.shape());
  const Value trial = emit_kept(
      new_node(graph, kStridedSlice,
               {ruler, dim_list(graph, {0, 0}), ends, dim_list(graph, {1, 1})}, {*ruler}));
  const Value error = slice_axis(runtime_shape(trial) - ends, 0, 1, 1);
  const auto check = [&](Value list) { fail_unless_zero(list / kLargestFloatSize * error); };
  // No node may read the sizes of two signatures.
  if (graph.output_ports[0].signature.empty()) return check(concat(lengths, 0));
  for (const Value list : lengths) check(list);
}

inline void check_products(Graph& graph, Span<const EarlySizes::Unproved> products) {
  for (const auto& [dim, computed] : products) {
    if (computed.current()->uses > 0)
      fail_unless_zero(dim_list(graph, {-one_if_less(INT32_MAX, dim)}));
  }
}

}  // namespace early_limits

/// For a pruned graph. `products` are those that its rulers take for granted.
inline void check_early_sizes(Graph& graph, AssumedBounds& bounds,
                              Span<const EarlySizes::Unproved> products) {
  graph.builder.shared_nodes.clear();  // Some have been pruned.
  EarlySizes sizes(graph, bounds);
  early_limits::check_sliced_lengths(graph, sizes);
  early_limits::check_products(graph, products);
  early_limits::check_products(graph, sizes.unproved());
}

ONNX2LITE_DETAIL_END
