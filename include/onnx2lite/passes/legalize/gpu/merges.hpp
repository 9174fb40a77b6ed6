// The GPU accelerator merges a pad, a shift or a factor into the layer beside it if the tensor
// between them has one reader. It counts only the readers in its own partition, and the file's
// outputs and the other readers then get zeros.
#pragma once

#include "onnx2lite/ir/rewrite.hpp"
#include "onnx2lite/ir/roles.hpp"
#include "onnx2lite/primitives/arithmetic.hpp"
#include "onnx2lite/targets/accelerators.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace gpu_faults {

inline bool may_be_merged(const Node& first, const Node& second) {
  const auto is_affine = [](const Node& node) {
    return is_arithmetic(node) && any_of(node.inputs, [](Value x) { return x.is_constant(); });
  };
  if (first.is(Builtin::Pad)) return weighted(second) || second.is(Builtin::Add);
  return (weighted(first) && is_affine(second)) || (is_affine(first) && weighted(second));
}

/// What may leave the partition becomes a copy, which is a second reader.
inline void keep_tensors_that_leave(Graph& graph) {
  const auto runs_on_cpu = [&](const Node& node) {
    return objection_of(*accelerator_of(graph.profile), node) != nullptr;
  };
  prune_if_changed(graph);
  const Span<bool> is_behind_cpu = graph.arena.array<bool>(graph.tensor_count);
  const Span<bool> is_endangered = graph.arena.array<bool>(graph.tensor_count);
  for_each_node(graph.main, [&](const Node& node) {
    const bool follows_cpu =
        any_of(node.inputs, [&](Value x) { return x && is_behind_cpu[x->id]; });
    for (const Value y : node.outputs) is_behind_cpu[y->id] = follows_cpu || runs_on_cpu(node);
    for (const Value x : node.inputs) {
      if (!x || !x->producer || x->uses < 2 || x.type() != Type::Float32) continue;
      is_endangered[x->id] |=
          may_be_merged(*x->producer, node) && !runs_on_cpu(node) && !runs_on_cpu(*x->producer);
    }
  });
  const auto copy_endangered = [&](Span<Value> values) {
    for (Value& x : values) {
      if (x && x->id < is_endangered.size() && is_endangered[x->id]) x = -(-x);
    }
  };
  rewrite(graph, [&](Node& node) {
    if (is_behind_cpu[node.output()->id]) copy_endangered(node.inputs);
  });
  emit_into(graph, graph.main, [&] { copy_endangered(graph.main.outputs); });
  prune(graph);
}

}  // namespace gpu_faults

ONNX2LITE_DETAIL_END
