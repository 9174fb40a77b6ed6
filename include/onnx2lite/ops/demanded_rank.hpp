// Looks ahead in the ONNX graph for the rank that a value must have.
#pragma once

#include "onnx2lite/import/call.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The rank that a node demands of its first input, if only one will do.
inline std::optional<int> rank_taken_by(const Call& call, const onnx::Node& node) {
  if (node.op_type == "Gemm" && call.opset < 29) return 2;
  if (has_word("RNN GRU LSTM", node.op_type)) return 3;
  for (const onnx::Attribute& attribute : node.attributes) {
    const bool is_window = attribute.name == "kernel_shape";
    if (attribute.kind != onnx::Attribute::Kind::Ints || (!is_window && attribute.name != "perm"))
      continue;
    return onnx::repeated_integers(call.graph.arena, attribute.message, 8).size() +
           (is_window ? 2 : 0);
  }
  return {};
}

/// Follows the value through nodes that keep its rank.
inline std::optional<int> demanded_rank(const Call& call, std::string_view name) {
  constexpr const char* kKeepRank =
      "BatchNormalization Cast Clip Dropout Elu Gelu HardSigmoid HardSwish Identity "
      "LayerNormalization "
      "LeakyRelu Relu Sigmoid Softmax Tanh";
  for (const onnx::Node& node : call.owner.nodes) {
    if (!node.domain.empty() || node.inputs.empty() || node.inputs[0] != name) continue;
    if (const std::optional<int> rank = rank_taken_by(call, node)) return rank;
    if (has_word(kKeepRank, node.op_type) && !node.outputs.empty()) name = node.outputs[0];
  }
  return {};
}

ONNX2LITE_DETAIL_END
