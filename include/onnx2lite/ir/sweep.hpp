// The one way in which passes change a graph: a sweep in running order that keeps or replaces each
// node. A sweep takes linear time, and merges twins and folds constants on its way.
#pragma once

#include "onnx2lite/ir/emit.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace pruning {

class Pruner {
 public:
  explicit Pruner(Graph& graph) : graph_(graph), walk_(graph.symbols) {}

  void run() {
    graph_.node_count = 0;
    forget_uses(graph_.main);
    for (Value& check : graph_.checks) use(check = check.current(), nullptr);
    prune(graph_.main);
  }

 private:
  static void forget(Span<Value> values) {
    for (Value& x : values) {
      x = x.current();
      if (!x) continue;
      x->uses = 0;
      x->reader = nullptr;
    }
  }

  static void forget_uses(Block& block) {
    forget(block.inputs);
    forget(block.outputs);
    for (int i = 0; i < block.nodes.size(); ++i) {
      Node* node = read_ahead(block.nodes, i);
      forget(node->inputs);
      forget(node->outputs);
      for (Block* body : node->bodies) forget_uses(*body);
    }
  }

  void use(Value x, Node* reader) {
    if (!x) return;
    x->reader = reader;
    if (++x->uses > 1 || !x.is_symbolic()) return;
    // The runtime will compute these symbols from the tensors that define them.
    const Array dims = dense(graph_.arena, *x->constant, kSymbols);
    for (int64_t i = 0; i < dims.size(); ++i) keep_sources(dims.dim(i));
  }

  void keep_sources(Dim dim) {
    walk_.for_each_leaf(dim, [](Atom& leaf) { ++Value(leaf.source).current()->uses; });
  }

  void prune(Block& block) {
    for (const Value x : block.outputs) use(x, nullptr);
    int first_kept = block.nodes.size();
    for (int i = block.nodes.size(); i-- > 0;) {
      Node* node = read_ahead(block.nodes, i, -1);
      if (all_of(node->outputs, [](Value x) { return x->uses == 0; })) continue;
      for (Block* body : node->bodies) prune(*body);
      for (const Value x : node->inputs) use(x, node);
      // A reshape can state a size that its operands leave open, and a later pass may need it.
      if (node->primitive->axes == AxisRule::Reshape) {
        for (const Dim dim : node->output().shape()) keep_sources(dim);
      }
      block.nodes[--first_kept] = node;
    }
    const int count = block.nodes.size() - first_kept;
    for (int i = 0; i < count; ++i) block.nodes[i] = block.nodes[first_kept + i];
    block.nodes.resize(count);
    graph_.node_count += count;
  }

  Graph& graph_;
  LeafWalk walk_;
};

}  // namespace pruning

/// Drops the nodes that no output needs, and counts the uses of each tensor.
inline void prune(Graph& graph) {
  pruning::Pruner(graph).run();
  graph.tensors_when_pruned = graph.tensor_count;
  graph.range_analyses = nullptr;
}

/// Every change that a pass makes brings a new tensor or goes through redirect().
inline void prune_if_changed(Graph& graph) {
  if (graph.tensors_when_pruned != graph.tensor_count) prune(graph);
}

/// Makes every later reader of `old` read `fresh`, which has the same shape and elements.
inline void redirect(Value old, Value fresh) {
  fresh = fresh.current();
  if (old == fresh) return;
  old->replacement = &*fresh;
  old.graph().tensors_when_pruned = -1;
  fresh->uses += old->uses;
  fresh->defines_symbols |= old->defines_symbols;
  if (!fresh->label && fresh->producer) fresh->label = old->label;
  if (!fresh->reader) fresh->reader = old->reader;
}

/// Takes out the node that a sweep is visiting. `results` must not depend on its outputs.
inline void replace(Node& node, Span<const Value> results) {
  if (same_elements(node.outputs, results)) return;
  node.is_replaced = true;
  for (int i = 0; i < results.size(); ++i) redirect(node.outputs[i], results[i]);
  for (const Value x : node.inputs) {
    if (x) --x->uses;
  }
}

inline void replace(Node& node, Value result) { replace(node, Span<const Value>(&result, 1)); }

/// Sweeps one block. Its bodies are swept before the node that has them.
inline void rewrite(Graph& graph, Block& block, FunctionRef<void(Node&)> visit) {
  const Span<Node*> nodes = graph.scratch.copy(block.nodes);
  block.nodes.clear();
  emit_into(graph, block, [&] {
    for (int i = 0; i < nodes.size(); ++i) {
      Node* node = read_ahead(nodes, i);
      for (Value& x : node->inputs) x = x.current();
      for (Block* body : node->bodies) rewrite(graph, *body, visit);
      graph.builder.work_for(*node);
      visit(*node);
      if (!node->is_replaced) replace(*node, place(graph, *node));
    }
  });
  for (Value& x : block.outputs) x = x.current();
  graph.builder.work_for_no_node();
}

/// Calls `visit` on every node, with its operands up to date. To change the node, `visit` emits
/// others and calls replace(), or sets its operands. What it emits is not visited.
inline void rewrite(Graph& graph, FunctionRef<void(Node&)> visit) {
  prune_if_changed(graph);
  graph.builder.shared_nodes.clear();
  rewrite(graph, graph.main, visit);
  prune_if_changed(graph);
}

/// Puts `substitute(x)`, which may emit nodes, for every operand and every output of a block.
inline void substitute_operands(Graph& graph, FunctionRef<Value(Value)> substitute) {
  const auto finish_block = [&](Block& block) {
    emit_into(graph, block, [&] {
      for (Value& x : block.outputs) x = substitute(x);
    });
  };
  prune_if_changed(graph);
  graph.builder.shared_nodes.clear();
  rewrite(graph, graph.main, [&](Node& node) {
    for (Block* body : node.bodies) finish_block(*body);
    for (Value& x : node.inputs) x = substitute(x);
  });
  finish_block(graph.main);
  prune(graph);
}

ONNX2LITE_DETAIL_END
