// Axes that arrive at run time, as formulas: a flag for each axis, and sizes chosen by the flags.
#pragma once

#include "onnx2lite/import/call.hpp"
#include "onnx2lite/primitives/logic.hpp"

ONNX2LITE_DETAIL_BEGIN

/// 1 for each axis that is listed, else 0.
inline Shape axis_flags(const Call& call, Span<const Dim> listed, int rank) {
  const Axes known = all_known(listed) ? call.axes(listed, rank) : Axes();
  Shape flags;
  for (int axis = 0; axis < rank; ++axis) {
    Dim count = contains(known, axis) ? 1 : 0;
    for (int i = known.size(); i < listed.size(); ++i)
      count = count + one_if_equal(floor_mod(listed[i], rank), axis);
    flags.push_back(clamp(count, 0, 1));
  }
  return flags;
}

/// `size` where the flag is 1, else 1.
inline Dim size_or_one(Dim flag, Dim size) {
  if (flag.is_known()) return flag == 0 ? 1 : size;
  return maximum(flag * size, 1 - flag);
}

/// The `count` sizes whose flag is 0.
inline Shape without_flagged(const Shape& shape, const Shape& flags, int count) {
  Shape result = Shape::filled(count, 0);
  Dim position = 0;
  for (int axis = 0; axis < shape.size(); ++axis) {
    for (int i = 0; i < count; ++i)
      result[i] =
          maximum(result[i], minimum(1 - flags[axis], one_if_equal(position, i)) * shape[axis]);
    position = position + 1 - flags[axis];
  }
  return result;
}

ONNX2LITE_DETAIL_END
