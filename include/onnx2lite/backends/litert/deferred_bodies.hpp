// LiteRT prepares both branches of an IF, and the body of a loop that never runs (kernels/if.cc,
// kernels/while.cc). At sizes that such a body is not meant for, that would fail a valid call.
#pragma once

#include "onnx2lite/analysis/shape_check.hpp"
#include "onnx2lite/backends/litert/late_nodes.hpp"
#include "onnx2lite/ir/dim_bounds.hpp"
#include "onnx2lite/primitives/search.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace deferred_bodies {

/// How many open sizes multiply to the number of its elements.
inline int degree_of(Value x) {
  return !x || x.size().is_known() ? 0 : x.size().formula().terms[0].atoms.size();
}

/// As the scores of attention do, for which a branch for short inputs has no room at long ones.
inline bool outgrows_operands(const Node& node) {
  const Value y = node.output();
  if (node.is(Builtin::BatchMatMul) && !y.dim(-1).is_known() && !y.dim(-2).is_known()) return true;
  return degree_of(y) > 1 &&
         all_of(node.inputs, [&](Value x) { return degree_of(x) < degree_of(y); });
}

/// For a convolution or a pool. Neither takes an empty image, and XNNPACK merges a PAD into them.
inline bool holds_window(const Node& node, int axis, AssumedBounds& bounds) {
  Graph& graph = node.graph();
  const Value x = data_of(node);
  const Node* pad = x.made_by(Builtin::Pad);
  const Dim length = (pad ? pad->data() : x).dim(axis);
  if (bounds.of(length).low <= 0 && can_be_empty(graph, length)) return false;
  const Dim count = node.output().dim(axis);
  return bounds.of(count).low > 0 || is_positive_with(graph.arena, count, x.dim(axis));
}

/// Whether the formulas show that the node can be prepared at every size.
inline bool always_fits(const Node& node, const LateNodes& late_nodes, AssumedBounds& bounds) {
  const auto is_fixed = [](Value v) { return !v || all_known(v.shape()); };
  const Value x = data_of(node);
  const Value y = node.output();
  // A GATHER that is evaluated early looks its positions up.
  if (node.is(Builtin::Gather) && late_nodes.has_elements(y))
    return node.indices().is_constant() && is_fixed(x);
  if ((all_of(node.inputs, is_fixed) && all_of(node.outputs, is_fixed)) || y.size() == 0)
    return true;
  const auto at_most = [&](Dim a, Dim b) {
    return surely_at_most(a, b) || bounds.of(b - a).low >= 0;
  };
  if (outgrows_operands(node) || !ShapeCheck(at_most).passes(node)) return false;
  return !node.has_option(option::kPadding) ||
         (holds_window(node, 1, bounds) && holds_window(node, 2, bounds));
}

/// Preparing stops at a UNIQUE, and goes on only if the body runs.
inline void defer(Graph& graph, Block& body) {
  emit_at_start(graph, body, [&] {
    const Value list = dim_list(graph, {0});
    emit_kept(
        new_node(graph, kUnique, {list}, {*list, *list}, {{option::kIdxOutType, kInt32InSchema}}));
  });
}

}  // namespace deferred_bodies

/// For a finished graph.
inline void defer_fragile_bodies(Graph& graph) {
  const LateNodes late_nodes(graph);
  AssumedBounds bounds(graph.arena, as_accepted);
  Vector<const Block*> given_dummies(graph.arena);
  for (int i = 0; i < graph.main.inputs.size(); ++i) {
    const Block* reader = graph.input_ports[i].only_reader;
    if (reader && !all_known(graph.main.inputs[i].shape())) given_dummies.push_back(reader);
  }
  for_each_node(graph.main, [&](const Node& owner) {
    graph.builder.work_for(owner);
    for (Block* body : owner.bodies) {
      bool fits = !contains(given_dummies, body);
      for_each_node(*body, [&](const Node& node) {
        fits = fits && deferred_bodies::always_fits(node, late_nodes, bounds);
      });
      if (!fits && !body->always_runs) deferred_bodies::defer(graph, *body);
    }
  });
  graph.builder.work_for_no_node();
}

ONNX2LITE_DETAIL_END
