// The last steps before the check, which every converter needs.
#pragma once

#include "onnx2lite/passes/schedule/depth_first.hpp"
#include "onnx2lite/passes/schedule/in_place.hpp"
#include "onnx2lite/passes/schedule/lower.hpp"
#include "onnx2lite/passes/schedule/subgraphs.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Gives the graph the form of the file. No rewrite() may follow.
inline void finish(Graph& graph) {
  lower_primitives(graph);
  protect_from_overwriting(graph);
  SubgraphCloser(graph).run();
  order_depth_first(graph);
}

ONNX2LITE_DETAIL_END
