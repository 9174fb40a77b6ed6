// Where a file changes between the GPU and the CPU, and what can cross there.
#pragma once

#include "onnx2lite/analysis/partitions.hpp"
#include "onnx2lite/backends/gpu/coverage.hpp"
#include "onnx2lite/ir/sweep.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace gpu {

/// WebGPU's maxComputeWorkgroupsPerDimension.
inline constexpr int64_t kMostWorkgroups = 65535;

inline Partitions partitions_of(Graph& graph) {
  using Side = Partitions::Side;
  const auto side_of = [](const Node& node) -> std::optional<Side> {
    return kGpu.objection_to(node) ? Side::Cpu : Side::Delegate;
  };
  return {graph, side_of, Side::Delegate};
}

/// Booleans leave the GPU in one row of workgroups, four to a thread (kernels/conversion.cc). A
/// group has no more threads than the tensor has batch times width.
inline int64_t most_booleans_that_leave(Value x) {
  constexpr int64_t kSureThreads = 16;
  const Dim width = x.rank() > 2 ? x.dim(-2) : 1;
  const int64_t threads = std::min((x.dim(0) * width).number(), kSureThreads);
  return 4 * threads * kMostWorkgroups;
}

/// Beyond that limit the dispatch fails, and all of the partition's results are zeros.
inline void refuse_large_masks_that_leave(Graph& graph) {
  const Partitions partitions = partitions_of(graph);
  const auto check_those_before = [&](int partition, Span<const Value> values) {
    for (const Value x : values) {
      if (!x || !x->producer || x.type() != Type::Bool || x.rank() == 0 || !all_known(x.shape()))
        continue;
      const bool leaves = partitions.is_delegated(partitions.of(x)) && partitions.of(x) < partition;
      if (!leaves || x.size().number() <= most_booleans_that_leave(x)) continue;
      graph.builder.work_for(*x->producer);
      unsupported(graph, {"at most ", most_booleans_that_leave(x),
                          " booleans can leave the GPU in a shape like ", x.shape()});
    }
  };
  for_each_node(graph.main, [&](const Node& node) {
    check_those_before(partitions.of(node.output()), node.inputs);
  });
  check_those_before(INT_MAX, graph.main.outputs);
}

}  // namespace gpu

ONNX2LITE_DETAIL_END
