// The arena that TFLite Micro needs: the tensors, and the interpreter's own records
// (micro/micro_allocator.cc).
#pragma once

#include "onnx2lite/backends/micro/arena/placement.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace arena_size {

/// The sizes of the interpreter's structs.
struct Machine {
  bool is_64_bits;
  int fixed;   ///< The allocators, with the recording ones of its Python package, and alignment.
  int node;    ///< NodeAndRegistration
  int tensor;  ///< TfLiteEvalTensor
  int full_tensor;  ///< TfLiteTensor with its quantization, and a pointer to it
  int allocation;   ///< AllocationInfo
  int request;      ///< ScratchBufferRequest
  int pointer;
};
inline constexpr Machine k32Bits{false, 320, 32, 12, 80, 24, 12, 4};
inline constexpr Machine k64Bits{true, 704, 64, 24, 112, 32, 16, 8};

/// GreedyMemoryPlanner::per_buffer_size()
inline constexpr int kPlannerBytes = 40;
inline constexpr int kSpareRequests = 12;

struct Counts {
  int64_t blocks = 0;
  int64_t tensors = 0;  ///< A constant counts in each block that reads it.
  int64_t computed = 0;
};

inline void count(const Block& block, Span<Node* const> nodes, Span<const Block*> seen_in,
                  Counts& counts) {
  const auto add = [&](Span<const Value> tensors) {
    for (const Value x : tensors) {
      if (!x || std::exchange(seen_in[x->id], &block) == &block) continue;
      ++counts.tensors;
      counts.computed += x->constant ? 0 : 1;
    }
  };
  ++counts.blocks;
  add(block.inputs);
  add(block.outputs);
  for (const Node* node : nodes) {
    add(node->inputs);
    add(node->outputs);
  }
  for (const Node* node : nodes) {
    for (const Block* body : node->bodies) count(*body, body->nodes, seen_in, counts);
  }
}

/// While a node is prepared, each operand is a full tensor with a list of its zero points.
inline int64_t preparing_bytes(const Node& node, const Machine& machine) {
  int64_t bytes = int64_t{machine.full_tensor} * node.outputs.size();
  for (const Value x : node.inputs) {
    if (!x) continue;
    const bool is_stripped_bias = node.graph().options().strip && size_of(x.type()) >= 4;
    const bool has_zero_points = is_quantized(x) && !is_stripped_bias;
    bytes += machine.full_tensor + (has_zero_points ? 4 * x->quantization->scales.size() : 0);
  }
  // The convolutions take each operand twice.
  return weighted(node) && node.has_option(option::kPadding) ? 2 * bytes : bytes;
}

inline Overhead overhead_with(Kernels kernels, const Graph& graph, const Lifetimes& lifetimes,
                              const Counts& counts) {
  const Machine& machine = kernels == Kernels::ReferenceOn64Bits ? k64Bits : k32Bits;
  int64_t scratch = 0;
  for (const Lifetime* buffer : lifetimes.all) {
    if (buffer->scratch) scratch += buffer->scratch[static_cast<int>(kernels)].count;
  }
  int64_t lasting =
      machine.fixed + counts.blocks * (2 * machine.pointer + 16) + counts.tensors * machine.tensor +
      scratch * machine.pointer +
      int64_t{graph.main.inputs.size() + graph.main.outputs.size()} * machine.full_tensor;
  int64_t preparing = 0;
  for (const Liveness::Step& step : lifetimes.liveness.steps) {
    lasting += machine.node + micro_kernels::lasting_bytes(*step.node, machine.is_64_bits);
    if (const FasterKernels* faster = graph.conversion.faster_kernels)
      lasting += faster->more_lasting_bytes(*step.node, kernels);
    preparing = std::max(preparing, preparing_bytes(*step.node, machine));
  }
  const int64_t planning = counts.blocks * machine.pointer +
                           (counts.tensors + scratch) * machine.allocation +
                           (counts.computed + scratch) * kPlannerBytes;
  const int64_t requests = (scratch + kSpareRequests) * machine.request;
  return {lasting, requests + std::max(preparing, planning)};
}

}  // namespace arena_size

/// Places the tensors for this order of the main block's nodes.
inline ArenaPlan plan_for(Graph& graph, Span<Node* const> order, const Lifetimes& lifetimes) {
  using namespace arena_size;
  Counts counts;
  count(graph.main, order, graph.scratch.array<const Block*>(graph.tensor_count), counts);
  Overhead overheads[kKernelSets];
  for (int i = 0; i < kKernelSets; ++i)
    overheads[i] = overhead_with(static_cast<Kernels>(i), graph, lifetimes, counts);
  ArenaSize size = Placement(graph.scratch, lifetimes, overheads, graph.options().cpu).run();
  if (!graph.conversion.faster_kernels)
    std::fill(size.by_kernels + 1, size.by_kernels + kKernelSets - 1, 0);
  size.on_32_bits = size.with(Kernels::Reference);
  size.on_64_bits = size.with(Kernels::ReferenceOn64Bits);
  if (size.needed() > INT32_MAX)
    unsupported(graph, {"its arena takes ", size.needed(),
                        " bytes, and TFLite Micro counts them in an int"});
  const Span<int32_t> offsets = graph.arena.array<int32_t>(graph.tensor_count);
  for (int id = 0; id < offsets.size(); ++id)
    offsets[id] = lifetimes.of(id) ? static_cast<int32_t>(lifetimes.of(id)->offset) : -1;
  return {offsets, lifetimes.peak_of_tensors, size};
}

inline ArenaPlan plan_for(Graph& graph, Span<Node* const> order) {
  return plan_for(graph, order, Lifetimes(graph, order));
}

ONNX2LITE_DETAIL_END
