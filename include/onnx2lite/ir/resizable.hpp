// Whether it matters that a size is known before the call.
#pragma once

#include "onnx2lite/ir/graph.hpp"

ONNX2LITE_DETAIL_BEGIN

/// LiteRT stops preparing at the first kernel that sizes its result only as it runs
/// (core/subgraph.cc). Later tensors keep their declared shapes, which are right unless the caller
/// has resized an input.
inline bool is_resizable(const Graph& graph) {
  return kHasOpenSizes && graph.backend().has_open_sizes() &&
         any_of(graph.main.inputs, [](Value x) { return !all_known(x.shape()); });
}

ONNX2LITE_DETAIL_END
