// Tells the tensors inside one ONNX node apart by how they are computed. Their names go by their
// order, and at other sizes that may differ.
#pragma once

#include "onnx2lite/ir/kinds.hpp"
#include "onnx2lite/ir/values.hpp"

ONNX2LITE_DETAIL_BEGIN

/// A hash for each result but those of reshapes and transposes, which come and go with the sizes.
/// 0 for those, and for any other tensor.
inline TensorMap<uint32_t> lineages_of(const Graph& graph) {
  TensorMap<uint32_t> ways(graph);
  TensorMap<uint32_t> lineages(graph);
  NameMap<int> repeats(graph.scratch);
  for_each_node(graph.main, [&](const Node& node) {
    for (const Block* body : node.bodies) {
      for (int i = 0; i < body->inputs.size(); ++i)
        ways[body->inputs[i]] = Hasher().add_signed(i).finish();
    }
    if (is_rearrangement(node)) return;
    uint32_t operands = 0;
    for (const Value operand : node.inputs) {
      const Value x = operand ? before_rearrangements(operand) : operand;
      if (x && (!x->producer || x->producer->origin == node.origin)) operands += ways[x];
    }
    const std::string_view origin = node.origin ? node.origin->name : "";
    Hasher way;
    way.add_bytes(origin.data(), origin.size()).add(operands);
    way.add(static_cast<uint64_t>(node.builtin()));
    // The gates of a recurrent cell differ in nothing else.
    if (node.is(Builtin::Slice) && node.starts().is_constant() && node.data().rank() > 0)
      way.add_signed(elements(node.starts()).integer(node.data().rank() - 1));
    for (const Value y : node.outputs) {
      ways[y] = way.add(1).finish();
      const int repeat = repeats[format(graph.scratch, {int64_t{ways[y]}})]++;
      lineages[y] = Hasher().add(ways[y]).add_signed(repeat).finish();
    }
  });
  return lineages;
}

ONNX2LITE_DETAIL_END
