// Deals the finished graph of a decoder out to its signatures.
#pragma once

#include "onnx2lite/language/cache_plan.hpp"
#include "onnx2lite/passes/pass.hpp"

ONNX2LITE_DETAIL_BEGIN

/// A graph with these runs of the inputs and outputs of `whole`, and the nodes that those outputs
/// need.
inline Graph* signature_of(const Graph& whole, std::string_view name, Span<const Value> inputs,
                           Span<const Value> outputs) {
  Arena& arena = whole.arena;
  Graph* part = arena.make(whole);
  part->signature = name;
  part->main = Block(arena);
  part->input_ports = part->output_ports = Vector<Port>(arena);
  part->main.inputs.append(inputs);
  part->main.outputs.append(outputs);
  part->input_ports.append(
      {whole.input_ports.data() + (inputs.data() - whole.main.inputs.data()), inputs.size()});
  part->output_ports.append(
      {whole.output_ports.data() + (outputs.data() - whole.main.outputs.data()), outputs.size()});
  const Span<bool> is_needed = arena.array<bool>(whole.tensor_count);
  for (const Value y : outputs) is_needed[y->id] = true;
  for (int i = whole.main.nodes.size(); i-- > 0;) {
    Node* node = whole.main.nodes[i];
    if (!any_of(node->outputs, [&](Value y) { return is_needed[y->id]; })) continue;
    for (const Value x : node->inputs) {
      if (x) is_needed[x->id] = true;
    }
    part->main.nodes.push_back(node);
  }
  std::reverse(part->main.nodes.begin(), part->main.nodes.end());
  return part;
}

namespace passes {

struct SplitSignatures : Pass {
  static constexpr std::string_view name = "SplitSignatures";
  static constexpr Stage stage = Stage::Signatures;

  /// Each has half of the inputs. Decode comes first, and has the logits as one more output.
  static void run(Graph& graph) {
    if (!graph.options().kv_cache) return;
    const Span<const Value> inputs = graph.main.inputs;
    const Span<const Value> outputs = graph.main.outputs;
    const int input_count = inputs.size() / 2;
    const int output_count = outputs.size() / 2 + 1;
    Graph* decode =
        signature_of(graph, "decode", inputs.first(input_count), outputs.first(output_count));
    Vector<Graph*> signatures(graph.arena);
    signatures.append({decode, signature_of(graph, "prefill", inputs.from(input_count),
                                            outputs.from(output_count))});
    if (CachePlan(graph).prefills_single_tokens)
      signatures.push_back(signature_of(graph, "prefill_1", inputs.first(input_count),
                                        outputs.first(output_count).from(1)));
    graph.conversion.signatures = signatures;
    graph.main = decode->main;
    graph.input_ports = decode->input_ports;
    graph.output_ports = decode->output_ports;
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END
