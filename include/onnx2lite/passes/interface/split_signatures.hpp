// A file of several signatures is one graph until it is finished, so that all passes treat the
// weights once and alike. This then gives each Port::signature a graph of its own.
#pragma once

#include "onnx2lite/ir/graph_copier.hpp"
#include "onnx2lite/passes/pass.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace split_signatures {

/// Those of `nodes` that it takes to compute the marked tensors. Their operands are marked too.
inline Span<Node*> needed_nodes(Graph& graph, Span<Node* const> nodes, TensorMap<bool>& is_needed) {
  Vector<Node*> needed(graph.scratch);
  for (int i = nodes.size(); i-- > 0;) {
    if (!any_of(nodes[i]->outputs, [&](Value y) { return is_needed[y]; })) continue;
    is_needed.set(nodes[i]->inputs, true);
    needed.push_back(nodes[i]);
  }
  std::reverse(needed.begin(), needed.end());
  return needed;
}

/// The tensors that follow from an input of another signature, or of this one if `is_own`.
inline TensorMap<bool> dependents(const Graph& graph, std::string_view signature, bool is_own) {
  TensorMap<bool> depends(graph);
  for (int i = 0; i < graph.input_ports.size(); ++i)
    depends[graph.main.inputs[i]] = (graph.input_ports[i].signature == signature) == is_own;
  for (const Node* node : graph.main.nodes)
    depends.set(node->outputs, any_of(node->inputs, [&](Value x) { return depends.get(x); }));
  return depends;
}

/// Marks the results of the nodes that nothing reads, which are there to fail a bad call.
inline void mark_checks(const Graph& graph, std::string_view signature,
                        const TensorMap<bool>& is_foreign, TensorMap<bool>& is_needed) {
  const TensorMap<bool> is_own = dependents(graph, signature, true);
  TensorMap<bool> is_read(graph);
  is_read.set(graph.main.outputs, true);
  for (const Node* node : graph.main.nodes) is_read.set(node->inputs, true);
  for (const Node* node : graph.main.nodes) {
    if (any_of(node->outputs, [&](Value y) { return is_read[y]; })) continue;
    const Value check = node->output();
    is_needed[check] = is_own.get(check) || !is_foreign.get(check);
  }
}

}  // namespace split_signatures

/// A copy of a finished graph with only the ports of one signature, less the output `left_out`.
inline Graph& part_of(Graph& whole, std::string_view signature, std::string_view left_out = {}) {
  using namespace split_signatures;
  Block chosen(whole.scratch);
  Vector<Port> inputs(whole.arena);
  Vector<Port> outputs(whole.arena);
  for (int i = 0; i < whole.input_ports.size(); ++i) {
    if (whole.input_ports[i].signature != signature) continue;
    chosen.inputs.push_back(whole.main.inputs[i]);
    inputs.push_back(whole.input_ports[i]);
    inputs.back().only_reader = nullptr;  // A block of the whole.
  }
  for (int i = 0; i < whole.output_ports.size(); ++i) {
    const Port& port = whole.output_ports[i];
    if (port.signature != signature || (!left_out.empty() && port.name == left_out)) continue;
    chosen.outputs.push_back(whole.main.outputs[i]);
    outputs.push_back(port);
  }
  // By now a body gets all that it reads as the operands of its node.
  const TensorMap<bool> is_foreign = dependents(whole, signature, false);
  TensorMap<bool> is_needed(whole);
  mark_checks(whole, signature, is_foreign, is_needed);
  is_needed.set(chosen.outputs, true);
  chosen.nodes.append(needed_nodes(whole, whole.main.nodes, is_needed));
  if (any_of(whole.main.inputs, [&](Value x) { return is_needed[x] && is_foreign.get(x); }))
    unsupported(
        whole, {"internal fault: the signature ", Quoted{signature}, " reads an input of another"});

  GraphCopier copier(whole);
  Graph& part = copier.copy(chosen);
  part.input_ports = inputs;
  part.output_ports = outputs;
  const auto is_of_another = [&](const Atom& leaf) {
    return is_foreign.get(Value(leaf.source).current());
  };
  for (const Dim margin : whole.margins) {
    if (!any_leaf(margin, is_of_another)) part.margins.push_back(copier.copy(margin));
  }
  return part;
}

namespace passes {

struct SplitSignatures : Pass {
  static constexpr std::string_view name = "SplitSignatures";

  /// The signatures are in the order in which the inputs, and then the outputs, first name them.
  static void run(Graph& graph) {
    Vector<std::string_view> names(graph.scratch);
    for (const Span<Port> ports : {Span<Port>(graph.input_ports), Span<Port>(graph.output_ports)}) {
      for (const Port& port : ports) {
        if (!contains(names, port.signature)) names.push_back(port.signature);
      }
    }
    if (all_of(names, [](std::string_view signature) { return signature.empty(); })) return;
    Module& module = graph.conversion.module;
    module.signatures = graph.arena.map(names, [&](std::string_view signature) {
      return Signature{signature.empty() ? module.signatures[0].name : signature,
                       &part_of(graph, signature)};
    });
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END
