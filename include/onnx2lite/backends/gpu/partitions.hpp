// Where a file changes between the GPU and the CPU, and what can cross there.
#pragma once

#include "onnx2lite/backends/accelerators.hpp"
#include "onnx2lite/rewrite/sweep.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace gpu_faults {

/// Partitions take turns, and the GPU has the first.
inline bool is_on_gpu(int partition) { return partition % 2 == 0; }

/// By tensor id, the earliest partition that can compute it.
inline Span<int> partitions_of(Graph& graph) {
  const Span<int> partitions = graph.arena.array<int>(graph.tensor_count);
  for_each_node(graph.main, [&](const Node& node) {
    int partition = 0;
    for (const Value x : node.inputs) partition = std::max(partition, x ? partitions[x->id] : 0);
    const bool runs_on_gpu = objection_of(*accelerator_of(graph.backend()), node) == nullptr;
    if (runs_on_gpu != is_on_gpu(partition)) ++partition;
    for (const Value y : node.outputs) partitions[y->id] = partition;
  });
  return partitions;
}

/// Booleans leave the GPU in one row of workgroups, four to a thread (kernels/conversion.cc). A
/// group has no more threads than the tensor has batch times width.
inline int64_t most_booleans_that_leave(Value x) {
  constexpr int64_t kSureThreads = 16;
  const Dim width = x.rank() > 2 ? x.dim(-2) : 1;
  const int64_t threads = std::min((x.dim(0) * width).number(), kSureThreads);
  return 4 * threads * x.graph().backend().most_workgroups;
}

/// Beyond that limit the dispatch fails, and all of the partition's results are zeros.
inline void refuse_large_masks_that_leave(Graph& graph) {
  const Span<const int> partitions = partitions_of(graph);
  const auto check_those_before = [&](int partition, Span<const Value> values) {
    for (const Value x : values) {
      if (!x || !x->producer || x.type() != Type::Bool || x.rank() == 0 || !all_known(x.shape()))
        continue;
      const bool leaves = is_on_gpu(partitions[x->id]) && partitions[x->id] < partition;
      if (!leaves || x.size().number() <= most_booleans_that_leave(x)) continue;
      graph.builder.work_for(*x->producer);
      unsupported(graph, {"at most ", most_booleans_that_leave(x),
                          " booleans can leave the GPU in a shape like ", x.shape()});
    }
  };
  for_each_node(graph.main, [&](const Node& node) {
    check_those_before(partitions[node.output()->id], node.inputs);
  });
  check_those_before(INT_MAX, graph.main.outputs);
}

}  // namespace gpu_faults

ONNX2LITE_DETAIL_END
