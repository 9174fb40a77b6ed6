// The tensors whose elements LiteRT computes while it prepares a graph, before the call.
#pragma once

#include "onnx2lite/ir/graph.hpp"

ONNX2LITE_DETAIL_BEGIN

/// For blocks that read only their own inputs.
class EarlyTensors {
 public:
  /// Whether a kernel computes its result then, once it has the elements of its operands.
  using Evaluates = bool (*)(const Node&);
  static bool surely(const Node& node) { return node.kernel().has(Quirk::kEvaluatedEarly); }
  static bool possibly(const Node& node) { return !node.is(Builtin::Cast); }

  EarlyTensors(const Graph& graph, Evaluates evaluates) : evaluates_(evaluates), is_early_(graph) {}

  void add(const Block& block) {
    for_each_node(block, [&](const Node& node) {
      const bool has_operands = all_of(node.inputs, [&](Value x) { return has_elements(x); });
      is_early_.set(node.outputs, node.is(Builtin::Shape) || (has_operands && evaluates_(node)));
    });
  }

  bool has_elements(Value x) const { return !x || x->constant || is_early_.get(x); }

 private:
  Evaluates evaluates_;
  TensorMap<bool> is_early_;
};

ONNX2LITE_DETAIL_END
