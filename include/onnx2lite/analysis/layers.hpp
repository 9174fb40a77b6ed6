// Tells the layers that a network has learned from products that only count or select.
#pragma once

#include "onnx2lite/ir/roles.hpp"
#include "onnx2lite/ir/values.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Weights that are all whole numbers, or all the same, count or select as a box filter does.
inline bool is_learned_layer(const Node& node) {
  if (node.is(Builtin::SequenceLstm)) return true;
  const auto is_learned = [](Value x) {
    return x.is_constant() && x.type() == Type::Float32 && !holds_whole_numbers(x, HUGE_VAL) &&
           !uniform_number(x);
  };
  if (node.is(Builtin::BatchMatMul)) return any_of(node.inputs, is_learned);
  const std::optional<Weighted> at = weighted(node);
  return at && is_learned(node.inputs[at->weights]);
}

ONNX2LITE_DETAIL_END
