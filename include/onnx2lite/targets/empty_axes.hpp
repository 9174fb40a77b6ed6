// Where a kernel may be given an empty tensor that it cannot take.
#pragma once

#include "onnx2lite/ir/dim_bounds.hpp"
#include "onnx2lite/ir/node_axes.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The axes of an operand that may have a length of 0, although the kernel fails on that `kind`.
inline Axes endangered_axes(const Node& node, int operand, EmptyAxis kind) {
  if (kind == EmptyAxis::None || !carries_data(node, operand)) return {};
  const Value x = node.inputs[operand];
  const Axes worked = worked_axes(node);
  Axes axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool is_fragile = kind == EmptyAxis::Any || (kind == EmptyAxis::Batch && axis == 0) ||
                            (kind == EmptyAxis::Worked && contains(worked, axis));
    if (is_fragile && may_be_empty(node.graph(), x.dim(axis))) axes.push_back(axis);
  }
  return axes;
}

ONNX2LITE_DETAIL_END
