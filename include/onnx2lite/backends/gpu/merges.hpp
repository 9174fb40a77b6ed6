// The GPU accelerator merges neighbours into one kernel: a pad or a factor and the layer beside it,
// the steps of a Mish, a sum and its reduction (selectors/special_selector.cc).
#pragma once

#include "onnx2lite/backends/faults.hpp"
#include "onnx2lite/backends/gpu/coverage.hpp"
#include "onnx2lite/primitives/arithmetic.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace gpu {

/// Nodes that change nothing, and that no merged kernel takes in.
inline Value copied(Value x) { return -(-x); }

/// The merged kernel starts its search from an element of one summand (kernels/reduce_parser.cc).
inline bool is_extreme_of_sum(const Node& node) {
  if (!is_any_of(node, {Builtin::ReduceMax, Builtin::ReduceMin})) return false;
  const Value x = node.data();
  const Node* sum = x.made_by(Builtin::Add);
  const auto is_whole = [&](Value part) {
    return !part.is_constant() && part.shape() == x.shape();
  };
  return sum && !is_quantized(x) && all_of(sum->inputs, is_whole);
}

inline Value extreme_of_copy(Node& node) {
  return emit_like(node, {copied(node.data()), node.axes()}, *node.output());
}

/// A pad of the channels is merged into a sum, and the merged kernel does not broadcast
/// (gpu/common/transformations/merge_padding_with.cc).
inline bool is_broadcasting_sum_of_pad(const Node& node) {
  if (!node.is(Builtin::Add) || node.lhs().is_constant() || node.rhs().is_constant()) return false;
  const auto has_padded_channels = [](Value x) {
    const Node* padding = x.made_by(Builtin::Pad);
    return padding && is_float(x.type()) && padding->data().dim(-1) != x.dim(-1);
  };
  return node.lhs().shape() != node.rhs().shape() && any_of(node.inputs, has_padded_channels);
}

inline Value sum_of_copies(Node& node) {
  return emit_like(node, {copied(node.lhs()), copied(node.rhs())}, *node.output());
}

/// PADV2 is merged into a layer, a pool or a sum as if its filler were 0 (merge_padding_with.cc).
inline Value unmerged_pad(Node& node) {
  if (!is_float(node.output().type())) return {};
  return copied(emit_like(node, node.inputs, *node.output()));
}

/// Before it merges, the accelerator counts a tensor's readers in its own partition alone. The
/// others and the file's outputs would get zeros, so they take a copy, which it does count.
inline void keep_tensors_that_leave(Graph& graph, const Cures& cures, const Fault& fault) {
  prune_if_changed(graph);
  const Partitions partitions = partitions_of(graph);
  TensorMap<bool> is_endangered(graph);
  for_each_node(graph.main, [&](const Node& node) {
    const int partition = partitions.of(node.output());
    for (const Value x : node.inputs) {
      if (x && x->producer && partitions.is_delegated(partition) && partitions.of(x) == partition)
        is_endangered[x] = x.type() == Type::Float32 || x.type() == Type::Int32;
    }
  });
  const auto copy_those_before = [&](int partition, Span<Value> values) {
    for (Value& x : values) {
      if (!is_endangered.get(x) || partitions.of(x) >= partition) continue;
      cures.note(*x->producer, fault);
      x = copied(x);
    }
  };
  rewrite(graph, [&](Node& node) { copy_those_before(partitions.of(node.output()), node.inputs); });
  emit_into(graph, graph.main, [&] { copy_those_before(INT_MAX, graph.main.outputs); });
  prune(graph);
}

}  // namespace gpu

ONNX2LITE_DETAIL_END
