// Gives each signature of a decoder a graph of its own, from the finished graph of them all.
#pragma once

#include "onnx2lite/ir/graph_copier.hpp"
#include "onnx2lite/language/cache_plan.hpp"
#include "onnx2lite/passes/pass.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The inputs and outputs at these positions, and the nodes that those outputs need.
inline Graph* part_of(const Graph& whole, int first_input, int input_count, int first_output,
                      int output_count) {
  Block chosen(whole.arena);
  chosen.inputs.append(Span<Value>(whole.main.inputs).from(first_input).first(input_count));
  chosen.outputs.append(Span<Value>(whole.main.outputs).from(first_output).first(output_count));
  TensorMap<bool> is_needed(whole);
  is_needed.set(chosen.outputs, true);
  for (int i = whole.main.nodes.size(); i-- > 0;) {
    Node* node = whole.main.nodes[i];
    if (!any_of(node->outputs, [&](Value y) { return is_needed[y]; })) continue;
    is_needed.set(node->inputs, true);
    chosen.nodes.push_back(node);
  }
  std::reverse(chosen.nodes.begin(), chosen.nodes.end());
  Graph& part = GraphCopier(whole).copy(chosen);
  for (int i = 0; i < input_count; ++i)
    part.input_ports.push_back({whole.input_ports[first_input + i].name});
  for (int i = 0; i < output_count; ++i)
    part.output_ports.push_back({whole.output_ports[first_output + i].name});
  return &part;
}

namespace passes {

struct SplitSignatures : Pass {
  static constexpr std::string_view name = "SplitSignatures";

  /// Decode's inputs and outputs come first. Prefill has the same again, but for the logits.
  static void run(Graph& graph) {
    if (!graph.conversion.has_own_cache) return;
    const int inputs = graph.main.inputs.size() / 2;
    const int caches = graph.main.outputs.size() / 2;
    Vector<Signature> signatures(graph.arena);
    signatures.push_back({"decode", part_of(graph, 0, inputs, 0, 1 + caches)});
    signatures.push_back({"prefill", part_of(graph, inputs, inputs, 1 + caches, caches)});
    if (CachePlan(graph).prefills_single_tokens)
      signatures.push_back({"prefill_1", part_of(graph, 0, inputs, 1, caches)});
    graph.conversion.module.signatures = signatures;
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END
