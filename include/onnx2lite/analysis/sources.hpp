// Follows tensors back to those that they are computed from, through branches and loops too.
#pragma once

#include "onnx2lite/ir/graph.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Says whether a mark on a node's result passes to the operand at that position.
using Follows = FunctionRef<bool(const Node&, int operand)>;

/// Marks all that the marked tensors are computed from. `marks` goes by tensor id. The graph is
/// pruned.
inline void mark_sources(Graph& graph, Span<bool> marks, Follows follows) {
  // Inside a loop a variable holds what the loop's result may.
  const Span<Value> loop_results = graph.arena.array<Value>(marks.size());
  Vector<Value> pending(graph.arena);
  for_each_node(graph.main, [&](const Node& node) {
    for (const Value y : node.outputs) {
      if (marks[y->id]) pending.push_back(y);
    }
    for (const Block* body : node.bodies) {
      for (int i = 0; i < body->inputs.size(); ++i) {
        loop_results[body->inputs[i]->id] = node.outputs[i];
        if (marks[body->inputs[i]->id]) pending.push_back(body->inputs[i]);
      }
    }
  });
  const auto mark = [&](Value x) {
    if (x && !std::exchange(marks[x->id], true)) pending.push_back(x);
  };
  while (!pending.empty()) {
    const Value y = pending.pop_back();
    const Node* node = y->producer;
    if (!node) {
      mark(loop_results[y->id]);
    } else if (node->bodies.empty()) {
      for (int i = 0; i < node->inputs.size(); ++i) {
        if (node->inputs[i] && follows(*node, i)) mark(node->inputs[i]);
      }
    } else {
      const int index = index_of(node->outputs, y);
      mark(node->bodies[1]->outputs[index]);
      mark(node->is(Builtin::While) ? node->inputs[index] : node->bodies[0]->outputs[index]);
    }
  }
}

ONNX2LITE_DETAIL_END
