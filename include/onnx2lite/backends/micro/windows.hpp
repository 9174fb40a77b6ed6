// Convolutions and pools in the forms that CMSIS-NN gets right.
#pragma once

#include "onnx2lite/backends/micro/faults.hpp"
#include "onnx2lite/primitives/slides.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace micro_faults {

/// A convolution on one row, turned to run down one column. No element moves.
inline Value on_one_column(const Node& node) {
  const auto turned = [](const Shape& shape) { return pick(shape, Axes{0, 2, 1, 3}); };
  const Value x = node.inputs[0];
  const Value weights = node.inputs[1];
  const Value y = node.output();
  Node& column = copy_of(
      node,
      {reshape(x, turned(x.shape())), reshape(weights, turned(weights.shape())), node.input(2)},
      shaped_like(y, turned(y.shape())));
  set_option(column, option::kStrideH, node.option(option::kStrideW));
  set_option(column, option::kStrideW, 1);
  set_option(column, option::kDilationH, 1);
  return reshape(emit(column)[0], y.shape());
}

/// Less padding costs nothing, and keeps Helium's fast path. Null if there is too little to drop.
inline Value with_less_padding(const Node& node) {
  const Node* padding = node.inputs[0].made_by(Builtin::Pad);
  const int64_t spare = -overhang_of(node);
  if (spare < 0 || !padding || !padding->inputs[1].is_constant()) return {};
  const PadWidths widths = widths_of(*padding);
  if (widths.after[2].number() < spare) return {};
  const Value row =
      pad(padding->inputs[0], widths.before, widths.after.with(2, widths.after[2] - spare));
  return emit_like(node, {row, node.inputs[1], node.input(2)}, *node.output());
}

/// A pool of several images as a pool of one.
inline Value pool_of_one_image(const Node& node) {
  const Value x = node.inputs[0];
  const Value y = node.output();
  const auto pooled = [&](Value images, FunctionRef<Shape(const Shape&)> merged) {
    return emit_like(node, {reshape(images, merged(x.shape()))}, shaped_like(y, merged(y.shape())));
  };
  const Slide down = slide_of(node, 1);
  const bool stays_within_images = down.kernel <= down.stride && y.dim(1) * down.stride == x.dim(1);
  if (stays_within_images) {
    const auto stacked = [](const Shape& s) { return Shape{1, s[0] * s[1], s[2], s[3]}; };
    return reshape(pooled(x, stacked), y.shape());
  }
  const auto side_by_side = [](const Shape& s) { return Shape{1, s[1], s[2], s[0] * s[3]}; };
  const Value result = pooled(move_axis(x, 0, 2), side_by_side);
  return move_axis(reshape(result, pick(y.shape(), moving_axis(4, 0, 2))), 2, 0);
}

}  // namespace micro_faults
ONNX2LITE_DETAIL_END
