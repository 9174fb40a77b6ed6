// The last steps for a graph with open sizes.
#pragma once

#include "onnx2lite/backends/litert/check_sizes.hpp"
#include "onnx2lite/backends/litert/deferred_bodies.hpp"
#include "onnx2lite/backends/litert/late_outputs.hpp"
#include "onnx2lite/ir/versions.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The kind of the first node is that of the first partition (graph_info.cc). With the sizes first,
/// XNNPACK need not stop for them.
inline void put_sizes_first(Graph& graph) {
  const Span<bool> is_size = graph.arena.array<bool>(graph.tensor_count);
  Vector<Node*> sizes(graph.arena);
  Vector<Node*> others(graph.arena);
  for (Node* node : graph.main.nodes) {
    const Value y = node->output();
    const bool is_small = surely_at_most(y.size(), kSmallConstant) && node->bodies.empty();
    const bool reads_sizes =
        any_of(node->inputs, [&](Value x) { return x && is_size[x->id]; }) &&
        all_of(node->inputs, [&](Value x) { return !x || x->constant || is_size[x->id]; });
    const bool measures_input = node->is(Builtin::Shape) && !node->data()->producer;
    is_size[y->id] = measures_input || (reads_sizes && is_small && !is_float(y.type()));
    (is_size[y->id] ? sizes : others).push_back(node);
  }
  sizes.append(others);
  graph.main.nodes = sizes;
}

/// LiteRT keeps what it computes while preparing in memory of its own, which is not the buffer that
/// CompiledModel was given. It never computes a CAST then.
inline void copy_early_outputs(Graph& graph) {
  const LateNodes late_nodes(graph);
  for (Value& y : graph.main.outputs) {
    if (!y->producer || !late_nodes.has_elements(y) || y.type() == Type::Uint64) continue;
    graph.builder.work_for(*y->producer);
    Node& copy = new_node(graph, kCast, {y}, {*y});
    if (!is_too_new(copy)) y = emit_kept(copy);
  }
  graph.builder.work_for_no_node();
}

/// Follows finish().
inline void finish_open_sizes(Graph& graph) {
  if (!kHasOpenSizes || !graph.backend().has_open_sizes()) return;
  if (graph.symbols.count > 0) {
    put_sizes_first(graph);
    copy_early_outputs(graph);
    NameMap<bool> is_checked(graph.scratch);
    for (const Port& port : graph.input_ports) {
      if (!std::exchange(is_checked[port.signature], true))
        SizeChecks(graph, port.signature).insert();
    }
    defer_fragile_bodies(graph);
  }
  if (!is_sized_by_engine(graph)) LateOutputs(graph).run();
}

ONNX2LITE_DETAIL_END
