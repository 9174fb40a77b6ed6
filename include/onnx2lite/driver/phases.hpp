// What each phase of the pipeline leaves, whichever of its passes ran.
#pragma once

#include "onnx2lite/analysis/verify.hpp"
#include "onnx2lite/passes/pass.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace phases {

inline bool is_integer_layer(const Node& node) {
  return weighted(node) && is_quantized(data_of(node));
}

inline bool reads_only_its_block(const Node& node) {
  const auto is_own = [&](Value x) {
    return !x || x->constant ||
           (x->producer ? x->producer->block == node.block
                        : node.block == &node.graph().main || contains(node.block->inputs, x));
  };
  return all_of(node.inputs, is_own);
}

/// Null if the node is as the phase has to leave it.
inline const char* fault_after(Phase phase, const Node& node, int checked_tensors) {
  const auto unless = [](bool condition, const char* fault) { return condition ? nullptr : fault; };
  switch (phase) {
    case Phase::Import:
      return unless(node.activation() == Activation::None, "an activation is fused already");
    case Phase::Optimize:
      return unless(!is_integer_layer(node), "a layer computes in integers already");
    case Phase::Quantize:
      return unless(!is_integer_layer(node) || is_quantized(node.inputs[weighted(node)->weights]),
                    "a layer has quantized data but float weights");
    case Phase::Legalize:
      return unless(reads_only_its_block(node), "a subgraph reads a tensor of another");
    case Phase::Check:
    case Phase::Report:
      break;
  }
  return unless(node.output()->id < checked_tensors, "the last check has not seen this node");
}

}  // namespace phases

/// Refuses a graph that is not sound, or that is not as the phase which has `ended` must leave it.
inline void verify(Graph& graph, std::optional<Phase> ended) {
  verify(graph);
  if (!ended) return;
  for_each_node(graph.main, [&](const Node& node) {
    if (const char* fault = phases::fault_after(*ended, node, graph.conversion.checked_tensors))
      unsupported(graph, {"internal fault at the end of a phase, in ", node.name(), ": ", fault});
  });
}

ONNX2LITE_DETAIL_END
