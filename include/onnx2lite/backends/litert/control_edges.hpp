// LiteRT runs each node in the first partition that has its operands (graph_info.cc). All weights
// that are widened in the call would so be widened at its start, and take their RAM at once.
#pragma once

#include "onnx2lite/ir/kinds.hpp"
#include "onnx2lite/passes/pass.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace control_edges {

/// The RESHAPE with which xnnpack/narrow_weights.hpp begins the weights of a product, or null. If
/// another node read them too, an edge could close a cycle.
inline const Node* start_of_weights(const Node& node) {
  if (!node.is(Builtin::BatchMatMul)) return nullptr;
  const Node* shift = only_from(node.rhs(), Builtin::Sub);
  const Node* widening = only_from(shift ? shift->lhs() : node.rhs(), Builtin::Dequantize);
  const Node* start = widening ? only_from(widening->data(), Builtin::Reshape) : nullptr;
  return start && start->data()->constant ? start : nullptr;
}

/// The positions of two nodes for each product: the maker of its input, and what must wait for it.
inline Span<const int> edges_of(Graph& graph) {
  TensorMap<int> positions(graph);
  Vector<int> ends(graph.arena);
  int position = 0;
  for (const Node* node : graph.main.nodes) {
    positions.set(node->outputs, position++);
    const Node* start = start_of_weights(*node);
    if (start && node->lhs()->producer)
      ends.append({positions.get(node->lhs()), positions.get(start->output())});
  }
  return ends;
}

inline void put_varint(Text& text, int number) {
  for (; number >= 128; number /= 128) text.put(static_cast<char>(number % 128 + 128));
  text.put(static_cast<char>(number));
}

}  // namespace control_edges

namespace passes {

/// The format is in converter/experimental/remat/metadata_util.cc: a version, and a list of edges
/// for each subgraph. A position has its sign in the lowest bit.
struct ControlEdges : Pass {
  static constexpr std::string_view name = "ControlEdges";

  static void run(Graph& graph) {
    using namespace control_edges;
    Module& module = graph.conversion.module;
    Text lists(graph.arena);
    int subgraphs = 0;
    bool has_edges = false;
    for (const Signature& signature : module.signatures) {
      const Span<const int> ends = edges_of(*signature.graph);
      has_edges |= !ends.empty();
      put_varint(lists, ends.size() / 2);
      for (const int position : ends) put_varint(lists, 2 * position);
      ++subgraphs;
      for_each_node(signature.graph->main, [&](const Node& node) {
        for (int i = 0; i < node.bodies.size(); ++i, ++subgraphs) put_varint(lists, 0);
      });
    }
    if (!has_edges) return;
    Text text(graph.arena);
    put_varint(text, 1);
    put_varint(text, subgraphs);
    module.metadata.push_back(
        {"model_control_dependencies", text.add({lists.view()}).view(), true});
    count_pattern(graph);
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
