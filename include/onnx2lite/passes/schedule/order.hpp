// The order in which the nodes are written: depth first, or one that takes less memory.
#pragma once

#include "onnx2lite/analysis/liveness.hpp"
#include "onnx2lite/analysis/sample_sizes.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Orders the nodes of one block by the graph alone: compilers differ in the order in which they
/// evaluate a builder's arguments, and so emit its nodes.
inline void order_depth_first(Graph& graph, Block& block, Span<int> next_operand) {
  Vector<Node*> stack(graph.scratch);
  const auto visit = [&](Value x) {
    if (!x || !x->producer || x->producer->block != &block) return;
    int& next = next_operand[x->producer->output()->id];
    if (next != 0) return;
    next = 1;  // Counts from 1; 0 is a node not yet seen.
    stack.push_back(x->producer);
  };
  const auto append_needs_of = [&](Value result) {
    visit(result);
    while (!stack.empty()) {
      Node* node = stack.back();
      int& next = next_operand[node->output()->id];
      if (next <= node->inputs.size()) {
        visit(node->inputs[next++ - 1]);
        continue;
      }
      block.nodes.push_back(stack.pop_back());
    }
  };
  block.nodes.clear();
  if (kHasOpenSizes && &block == &graph.main) {
    for (const Value check : graph.checks) append_needs_of(check);
  }
  for (const Value output : block.outputs) append_needs_of(output);
}

/// For blocks that read only their own inputs.
inline void order_depth_first(Graph& graph) {
  const Span<int> next_operand = graph.scratch.array<int>(graph.tensor_count);
  order_depth_first(graph, graph.main, next_operand);
  for_each_node(graph.main, [&](const Node& node) {
    for (Block* body : node.bodies) order_depth_first(graph, *body, next_operand);
  });
}

/// The most bytes that the main block's tensors take at once. An input that nothing reads takes
/// none.
inline int64_t peak_bytes(Graph& graph, Span<Node* const> order, const SampleSizes& sizes) {
  const Liveness liveness(graph, order);
  MemoryLoad load(graph.scratch, liveness);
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
  const Span<Node*> order = graph.scratch.copy(graph.main.nodes);
  const Span<int> readers = graph.scratch.array<int>(graph.tensor_count);
  const Span<bool> is_made = graph.scratch.array<bool>(graph.tensor_count);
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
    for (int i = best; i > next; --i) std::swap(order[i - 1], order[i]);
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
