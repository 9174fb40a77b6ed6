// How much memory the computed tensors take, and an order of operators that keeps it low.
#pragma once

#include "onnx2lite/analysis/liveness.hpp"
#include "onnx2lite/analysis/sample_sizes.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The most bytes that the main block's tensors take at once. An input that nothing reads takes
/// none.
inline int64_t peak_bytes(Graph& graph, Span<Node* const> order, const SampleSizes& sizes) {
  const Liveness liveness(graph, order);
  MemoryLoad load(graph.arena, liveness);
  for (const Value x : graph.main.inputs) {
    if (liveness.of(x).last > 0) load.add(liveness.of(x), sizes.bytes(x));
  }
  for (const Node* node : order) {
    for (const Value y : node->outputs) load.add(liveness.of(y), sizes.bytes(y));
  }
  const Span<const int64_t> bytes = load.finish();
  return *std::max_element(bytes.begin(), bytes.end());
}

/// The order that runs next whatever adds least to the memory in use. Live ranges follow from an
/// order, so this counts the reads that are left instead.
inline Span<Node*> greedy_order(Graph& graph, const SampleSizes& sizes) {
  constexpr int kLookahead = 256;  // Bounds the work on large graphs.
  const Span<Node*> order = graph.arena.copy(graph.main.nodes);
  const Span<int> readers = graph.arena.array<int>(graph.tensor_count);
  const Span<bool> is_made = graph.arena.array<bool>(graph.tensor_count);
  const auto count_reads = [&](Span<const Value> values, int change) {
    for (const Value x : values) {
      if (x) readers[x->id] += change;
    }
  };
  for (const Node* node : order) count_reads(node->inputs, 1);
  count_reads(graph.main.outputs, 1);
  for (int next = 0; next < order.size(); ++next) {
    int best = next;
    int64_t least = INT64_MAX;
    for (int i = next; i < std::min(order.size(), next + kLookahead); ++i) {
      if (any_of(order[i]->inputs, [&](Value x) { return x && x->producer && !is_made[x->id]; }))
        continue;
      int64_t growth = 0;
      for (const Value x : order[i]->outputs) growth += sizes.bytes(x);
      for (const Value x : order[i]->inputs)
        growth -= x && !x->constant && readers[x->id] == 1 ? sizes.bytes(x) : 0;
      // Of those that free nothing, the first in the depth-first order finishes its branch.
      if (std::min<int64_t>(growth, 1) < least) {
        best = i;
        least = std::min<int64_t>(growth, 1);
      }
    }
    std::rotate(&order[next], &order[best], &order[best] + 1);
    count_reads(order[next]->inputs, -1);
    for (const Value x : order[next]->outputs) is_made[x->id] = true;
  }
  return order;
}

inline void order_for_memory(Graph& graph, const SampleSizes& sizes) {
  const Span<Node*> order = greedy_order(graph, sizes);
  if (peak_bytes(graph, order, sizes) < peak_bytes(graph, graph.main.nodes, sizes))
    std::copy(order.begin(), order.end(), graph.main.nodes.begin());
}

ONNX2LITE_DETAIL_END
