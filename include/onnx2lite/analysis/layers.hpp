// Which nodes are layers that a network has learned, and how much work they are.
#pragma once

#include "onnx2lite/ir/values.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Weights that are all whole numbers, or all the same, count or select as a box filter does.
inline bool is_learned(Value weights) {
  return weights.is_constant() && weights.type() == Type::Float32 &&
         !holds_whole_numbers(weights, HUGE_VAL) && !uniform_number(weights);
}

inline bool is_learned_layer(const Node& node) {
  if (node.is(Builtin::SequenceLstm)) return true;
  if (node.is(Builtin::BatchMatMul)) return any_of(node.inputs, is_learned);
  const std::optional<Weighted> at = weighted(node);
  return at && is_learned(node.inputs[at->weights]);
}

/// The number of elements, if each open size is `open`.
inline int64_t known_size(const Shape& shape, int64_t open = 1) {
  int64_t size = 1;
  for (const Dim dim : shape)
    size = saturating_multiply(size, dim.is_known() ? dim.number() : open);
  return size;
}

inline int64_t multiply_accumulates(const Node& node) {
  if (node.is(Builtin::BatchMatMul))
    return known_size(node.output().shape() + Shape{node.lhs().dim(-1)});
  const std::optional<Weighted> at = weighted(node);
  if (!at) return 0;
  const Shape& positions =
      (node.is(Builtin::TransposeConv) ? data_of(node) : node.output()).shape();
  return saturating_multiply(known_size(positions.without(positions.size() - 1)),
                             known_size(node.inputs[at->weights].shape()));
}

ONNX2LITE_DETAIL_END
