// Convolutions and pools in the forms that CMSIS-NN gets right.
#pragma once

#include "onnx2lite/primitives/window.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace micro {

inline constexpr int64_t kLongestAxis = UINT16_MAX;

/// arm_convolve_s16.c ignores groups, as arm_convolve_s8.c did before 2024-01.
inline bool has_integer_groups(const Node& node) {
  return node.is(Builtin::Conv2D) && is_quantized(node.data()) &&
         node.data().dim(3) != node.weights().dim(3);
}

inline bool slides_over_int8(const Node& node) {
  if (!is_any_of(node, {Builtin::Conv2D, Builtin::DepthwiseConv2D})) return false;
  const Value weights = node.weights();
  const bool is_pointwise = node.is(Builtin::Conv2D) && weights.dim(1) == 1 && weights.dim(2) == 1;
  return node.data().type() == Type::Int8 && !is_pointwise;
}

/// arm_convolve_s8.c and arm_depthwise_conv_s8.c keep sizes in 16 bits.
inline bool has_long_image(const Node& node) {
  return slides_over_int8(node) &&
         any_of(node.data().shape(), [](Dim size) { return size.number() > kLongestAxis; });
}

/// How far the last window of a convolution passes the end of a row, with the padding of both
/// sides. It is negative if no window reaches the last columns.
inline int64_t overhang_of(const Node& node) {
  return (node.output().dim(2).number() - 1) * node.option(option::kStrideW).integer() +
         node.weights().dim(2).number() - node.data().dim(2).number();
}

/// On Helium, arm_convolve_1_x_n_s8.c copies a fixed number of columns for the windows at the right
/// edge, and refuses a row with columns to spare. A depthwise convolution of one channel runs there
/// too (arm_depthwise_conv_wrapper_s8.c).
inline bool misplaces_last_windows(const Node& node) {
  if (!slides_over_int8(node) || has_long_image(node)) return false;
  const Value x = node.data();
  const Value weights = node.weights();
  const int64_t stride = node.option(option::kStrideW).integer();
  const bool is_one_row = x.dim(1) == 1 && weights.dim(1) == 1 && weights.dim(2) != 1;
  const bool takes_that_path = (node.is(Builtin::Conv2D) || x.dim(3) == 1) &&
                               node.option(option::kDilationW) == 1 &&
                               stride * x.dim(3).number() % 4 == 0;
  const int64_t overhang = overhang_of(node);
  if (!is_one_row || !takes_that_path || stride == 1 || overhang == 0) return false;
  const int64_t right = overhang - overhang / 2;
  const bool is_uneven = overhang % 2 != 0;
  return overhang < 0 || (right - 1) % stride != 0 || (is_uneven && right > 1);
}

/// A convolution on one row, turned to run down one column. No element moves.
inline Value on_one_column(const Node& node) {
  const auto turned = [](const Shape& shape) { return pick(shape, Axes{0, 2, 1, 3}); };
  const Value x = reshape(node.data(), turned(node.data().shape()));
  const Value weights = reshape(node.weights(), turned(node.weights().shape()));
  const Value y = node.output();
  const Value column = emit_like(node, {x, weights, node.bias()}, shaped_like(y, turned(y.shape())),
                                 {{option::kStrideH, node.option(option::kStrideW)},
                                  {option::kStrideW, 1},
                                  {option::kDilationH, 1}});
  return reshape(column, y.shape());
}

/// Less padding costs nothing, and keeps Helium's fast path. So that is tried first.
inline Value with_windows_in_place(Node& node) {
  const Node* padding = node.data().made_by(Builtin::Pad);
  const int64_t spare = -overhang_of(node);
  if (spare < 0 || !padding || !padding->paddings().is_constant()) return on_one_column(node);
  const PadWidths widths = widths_of(*padding);
  if (widths.after[2].number() < spare) return on_one_column(node);
  const Value row =
      pad(padding->data(), widths.before, widths.after.with(2, widths.after[2] - spare));
  return emit_like(node, {row, node.weights(), node.bias()}, *node.output());
}

/// Before 2026-06, pooling.cc computes only the first image.
inline bool pools_batch_of_integers(const Node& node) {
  return is_pool(node) && is_quantized(node.data()) && node.data().dim(0) != 1;
}

inline Value pool_of_one_image(Node& node) {
  const Value x = node.data();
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

}  // namespace micro
ONNX2LITE_DETAIL_END
