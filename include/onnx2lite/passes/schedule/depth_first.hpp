// The order in which the nodes are written.
#pragma once

#include "onnx2lite/ir/graph.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Orders the nodes of one block by the graph alone: compilers differ in the order in which they
/// evaluate a builder's arguments, and so emit its nodes.
inline void order_depth_first(Graph& graph, Block& block, Span<int> next_operand) {
  Vector<Node*> stack(graph.arena);
  const auto visit = [&](Value x) {
    if (!x || !x->producer || x->producer->block != &block ||
        next_operand[x->producer->output()->id] != 0)
      return;
    next_operand[x->producer->output()->id] = 1;  // Counts from 1; 0 is a node not yet seen.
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
  const Span<int> next_operand = graph.arena.array<int>(graph.tensor_count);
  order_depth_first(graph, graph.main, next_operand);
  for_each_node(graph.main, [&](const Node& node) {
    for (Block* body : node.bodies) order_depth_first(graph, *body, next_operand);
  });
}

ONNX2LITE_DETAIL_END
