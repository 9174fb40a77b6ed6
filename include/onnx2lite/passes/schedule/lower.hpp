// Replaces the nodes that TFLite does not have in their form.
#pragma once

#include "onnx2lite/primitives/reshape.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Lowerings put reshapes around their nodes, and those of neighbours cancel.
inline bool merge_reshapes(Node& node) {
  const Value merged = node.is(Builtin::Reshape) ? merge_views(node) : Value();
  if (merged) replace(node, merged);
  return static_cast<bool>(merged);
}

inline void lower_primitives(Graph& graph) {
  rewrite(graph, [](Node& node) {
    if (node.primitive->lower) node.primitive->lower(node);
    merge_reshapes(node);
  });
}

ONNX2LITE_DETAIL_END
