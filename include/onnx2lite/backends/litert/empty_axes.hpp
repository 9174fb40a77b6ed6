// Where a kernel may be given an empty tensor that it cannot take.
#pragma once

#include "onnx2lite/ir/dim_bounds.hpp"
#include "onnx2lite/ir/kernel_limits.hpp"
#include "onnx2lite/ir/node_axes.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Before LiteRT 2.19, TRANSPOSE too divides by the sizes.
inline EmptyAxis fragile_axis(const Node& node) {
  if (node.is(Builtin::Transpose) && is_for_old_release(node.graph())) return EmptyAxis::Any;
  return node.kernel().fragile_axis;
}

/// The axes of an operand that may have a length of 0, although the kernel fails on that.
inline Axes endangered_axes(const Node& node, int operand) {
  const EmptyAxis kind = fragile_axis(node);
  if (kind == EmptyAxis::None || !carries_data(node, operand)) return {};
  const Value x = node.inputs[operand];
  const Axes worked = worked_axes(node);
  const auto needs_guard = [&](Dim size) {
    const bool is_right_or_fails = node.is(Builtin::FullyConnected);
    return is_right_or_fails ? can_be_empty(node.graph(), size)
                             : !try_exclude_empty(node.graph(), size);
  };
  Axes axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool is_fragile = kind == EmptyAxis::Any || (kind == EmptyAxis::Batch && axis == 0) ||
                            (kind == EmptyAxis::Worked && contains(worked, axis));
    if (is_fragile && needs_guard(x.dim(axis))) axes.push_back(axis);
  }
  return axes;
}

/// LiteRT 2.19 writes a first block even into an empty result (reference/broadcast_to.h).
inline bool may_broadcast_to_nothing(const Node& node) {
  return node.is(Builtin::BroadcastTo) && any_of(node.output().shape(), [&](Dim size) {
           return !try_exclude_empty(node.graph(), size);
         });
}

ONNX2LITE_DETAIL_END
