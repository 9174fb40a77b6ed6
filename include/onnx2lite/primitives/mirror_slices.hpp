// MIRROR_PAD from slices, for where its kernel is slow or lacks a type.
#pragma once

#include "onnx2lite/primitives/gather.hpp"
#include "onnx2lite/primitives/pad.hpp"

ONNX2LITE_DETAIL_BEGIN

/// One slice for each position of the border, whose widths must be known.
inline Value mirrored_by_slices(const Node& mirror_pad) {
  Value x = mirror_pad.data();
  const auto [before, after] = widths_of(mirror_pad);
  for (int axis = x.rank(); axis-- > 0;) {
    Vector<Value> parts(x.graph().arena);
    for (int64_t i = -before[axis].number(); i <= after[axis].number(); ++i) {
      const Dim source = i < 0 ? -i : x.dim(axis) - 1 - i;
      parts.push_back(i == 0 ? x : slice_axis(x, axis, source, 1));
    }
    x = concat(parts, axis);
  }
  return x;
}

ONNX2LITE_DETAIL_END
