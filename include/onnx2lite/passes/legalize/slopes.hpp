// The GPU accelerator, and XNNPACK in old releases, read one slope of a PRELU for each channel.
#pragma once

#include "onnx2lite/primitives/slice.hpp"

ONNX2LITE_DETAIL_BEGIN

inline bool has_list_of_slopes(const Node& prelu) {
  const Dim channels = prelu.data().dim(-1);
  const Value slope = prelu.slope();
  const bool is_list = slope.size() == 1 || (slope.size() == channels && slope.dim(-1) == channels);
  return slope.is_constant() && is_list && channels.is_known();
}

inline bool lacks_slope_for_each_channel(const Node& node) {
  const Value x = node.input(0);
  if (!node.is(Builtin::Prelu) || x.type() != Type::Float32 || x.rank() == 0) return false;
  return !has_list_of_slopes(node) || node.slope().size() != x.dim(-1);
}

inline Value slopes_by_channel(Node& node) {
  if (!lacks_slope_for_each_channel(node)) return {};
  const Value x = node.data();
  const Value slope = node.slope();
  return has_list_of_slopes(node)
             ? emit_like(node, {x, broadcast_to(flatten(slope), {x.dim(-1)})}, *x)
             : maximum(x, 0) + minimum(x, 0) * slope;
}

ONNX2LITE_DETAIL_END
