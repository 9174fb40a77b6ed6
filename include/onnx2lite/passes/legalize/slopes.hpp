// The GPU accelerator, and XNNPACK in old releases, read one slope of a PRELU for each channel.
#pragma once

#include "onnx2lite/ir/emit.hpp"
#include "onnx2lite/primitives/arithmetic.hpp"
#include "onnx2lite/primitives/slice.hpp"

ONNX2LITE_DETAIL_BEGIN

inline Value slopes_by_channel(Node& node) {
  if (!node.is(Builtin::Prelu)) return {};
  const Value x = node.inputs[0];
  const Value slope = node.inputs[1];
  if (x.type() != Type::Float32 || x.rank() == 0) return {};
  const bool is_list =
      slope.size() == 1 || (slope.size() == x.dim(-1) && slope.size() == slope.dim(-1));
  if (slope.is_constant() && is_list && x.dim(-1).is_known())
    return slope.size() == x.dim(-1)
               ? Value()
               : emit_like(node, {x, broadcast_to(flatten(slope), {x.dim(-1)})}, *x);
  return maximum(x, 0) + minimum(x, 0) * slope;
}

ONNX2LITE_DETAIL_END
