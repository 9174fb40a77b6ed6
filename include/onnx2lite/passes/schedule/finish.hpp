// The last steps before the check, which every converter needs.
#pragma once

#include "onnx2lite/passes/schedule/in_place.hpp"
#include "onnx2lite/passes/schedule/subgraphs.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Lowerings put reshapes around their nodes, and those of neighbours cancel.
inline bool merge_reshapes(Node& node) {
  const Value merged = node.is(Builtin::Reshape) ? merge_views(node) : Value();
  if (merged) replace(node, merged);
  return static_cast<bool>(merged);
}

/// Replaces the nodes that TFLite does not have in their form.
inline void lower_primitives(Graph& graph) {
  rewrite(graph, [](Node& node) {
    if (node.primitive->lower) node.primitive->lower(node);
    merge_reshapes(node);
  });
}

/// Gives the graph the form of the file. No rewrite() may follow.
inline void finish(Graph& graph) {
  lower_primitives(graph);
  rewrite(graph, [](Node& node) { in_place::protect_operands(node); });
  SubgraphCloser(graph).run();
  order_depth_first(graph);
}

ONNX2LITE_DETAIL_END
