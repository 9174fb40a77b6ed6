// How much work a node is.
#pragma once

#include "onnx2lite/ir/builtins.hpp"
#include "onnx2lite/ir/roles.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Open sizes count as 1.
inline int64_t known_size(const Shape& shape) {
  int64_t size = 1;
  for (const Dim dim : shape) size = saturating_multiply(size, dim.is_known() ? dim.number() : 1);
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
