// Tells an open batch from an open length, such as time.
#pragma once

#include "onnx2lite/ir/kinds.hpp"
#include "onnx2lite/ir/node_axes.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Whether positions along the open first axis of an input influence each other.
inline bool mixes_rows(Graph& graph, Value input) {
  const Atom* rows = input.rank() > 0 ? as_atom(input.dim(0)) : nullptr;
  if (!rows) return false;
  const auto depends = [&](Dim size) {
    bool found = false;
    LeafWalk(graph.symbols).for_each_leaf(size, [&](const Atom& leaf) { found |= &leaf == rows; });
    return found;
  };
  bool mixes = false;
  for_each_node(graph.main, [&](const Node& node) {
    const Value x = weighted(node) ? node.inputs[weighted(node)->data] : data_of(node);
    const Shape& shape = node.output().shape();
    Axes axes = x.rank() == shape.size() ? worked_axes(node) : Axes();
    if (node.has_option(option::kStrideH)) axes = {1, 2};
    if (is_any_of(node, {Builtin::FullyConnected, Builtin::BatchMatMul})) axes = {x.rank() - 1};
    mixes |= any_of(axes, [&](int axis) { return depends(x.dim(axis)); }) ||
             std::count_if(shape.begin(), shape.end(), depends) > 1;
  });
  return mixes;
}

inline Span<bool> sequence_inputs(Graph& graph) {
  const Span<bool> list = graph.arena.array<bool>(graph.main.inputs.size());
  for (int i = 0; i < list.size(); ++i) list[i] = mixes_rows(graph, graph.main.inputs[i]);
  return list;
}

ONNX2LITE_DETAIL_END
