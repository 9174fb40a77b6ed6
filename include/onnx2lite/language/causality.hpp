// A cache fills in chunks of any length, with padding after the last. That gives the model's
// results only if no token attends to a later one.
#pragma once

#include "onnx2lite/ir/kinds.hpp"
#include "onnx2lite/ir/refusal.hpp"
#include "onnx2lite/language/growth.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Refuses attention over the past that no mask tells apart by query. `data` are the inputs that
/// a mask does not depend on.
inline void require_masked_attention(Graph& graph, const Growth& growth, Span<const Value> data) {
  enum class Kind : uint8_t { Positional, Data, Masked };
  TensorMap<Kind> kinds(graph);
  kinds.set(data, Kind::Data);
  for_each_node(graph.main, [&](const Node& node) {
    const Value y = node.output();
    Kind kind = Kind::Positional;
    bool has_mask = false;
    for (const Value x : node.inputs) {
      if (!x) continue;
      kind = std::max(kind, kinds[x]);
      has_mask |= kinds[x] == Kind::Positional && x.rank() >= 2 && x.dim(-2) != 1 &&
                  growth.grows(x.dim(-1));
    }
    if (kind == Kind::Data && has_mask) kind = Kind::Masked;
    if (node.is(Builtin::Softmax) && growth.grows(y.dim(-1)) && kind != Kind::Masked) {
      graph.builder.work_for(node);
      unsupported(graph,
                  {"its tokens attend to later ones, so a cache cannot be filled in chunks"});
    }
    const bool mixes = weighted(node) || node.is(Builtin::BatchMatMul);
    kinds.set(node.outputs, mixes ? std::min(kind, Kind::Data) : kind);
  });
}

ONNX2LITE_DETAIL_END
