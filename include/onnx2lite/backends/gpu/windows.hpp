// Convolutions and pools, in forms that the GPU accelerator gets right.
#pragma once

#include "onnx2lite/analysis/ranges.hpp"
#include "onnx2lite/passes/fuse/pads.hpp"
#include "onnx2lite/passes/legalize/split_groups.hpp"
#include "onnx2lite/primitives/pooling.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace gpu_faults {

/// A PAD before a pool is merged into it, and the zeros then do not count. A slice keeps them
/// apart.
inline Value pool_of_padding(Node& node) {
  const bool is_pool = is_any_of(node, {Builtin::AveragePool2D, Builtin::MaxPool2D});
  const Node* padding = is_pool ? node.inputs[0].made_by(Builtin::Pad) : nullptr;
  if (!padding || (node.has(Trait::kSelects) && is_never_negative(padding->inputs[0]) &&
                   fuse::always_sees_image(node, *padding)))
    return {};
  const auto [before, after] = widths_of(*padding);
  const Value wider = pad(padding->inputs[0], before, after.with(2, after[2] + 1));
  return emit_like(node, {slice(wider, zeros(4), node.inputs[0].shape())}, *node.output());
}

/// A 1x1 convolution with 8-bit weights ignores its strides.
inline Value unstrided_pointwise(const Node& node) {
  const Value weights = node.inputs[1];
  const bool has_integers = is_quantized(weights) || weights.made_by(Builtin::Dequantize);
  const Axes strides{node.option(option::kStrideH).integer(),
                     node.option(option::kStrideW).integer()};
  if (!has_integers || weights.dim(1) * weights.dim(2) != 1 || strides == Axes{1, 1}) return {};
  Value x = node.inputs[0];
  for (const int axis : {1, 2})
    x = slice_axis(x, axis, 0, node.output().dim(axis), strides[axis - 1]);
  Node& plain = copy_of(node, {x, weights, node.inputs[2]}, *node.output());
  set_option(plain, option::kStrideH, 1);
  set_option(plain, option::kStrideW, 1);
  return emit(plain)[0];
}

/// It ignores its groups too.
inline Value ungrouped_pointwise(Node& node) {
  if (!node.is(Builtin::Conv2D)) return {};
  const Value weights = node.inputs[1];
  return is_quantized(weights) && weights.dim(1) * weights.dim(2) == 1 ? split_groups(node)
                                                                       : Value();
}

/// DEPTHWISE_CONV_2D mixes up the channels if it multiplies them under a window of one cell.
inline Value repeated_channels(const Node& node) {
  const Value x = node.inputs[0];
  const int multiplier = node.option(option::kDepthMultiplier).integer();
  if (multiplier == 1 || node.inputs[1].dim(1) * node.inputs[1].dim(2) != 1 ||
      !all_known(x.shape()))
    return {};
  const Shape columns{x.dim(0), x.dim(1) * x.dim(2), x.dim(3), 1};
  const Value repeated = broadcast_to(reshape(x, columns), columns.with(3, multiplier));
  Node& plain = copy_of(node, node.inputs, *node.output());
  plain.inputs[0] = reshape(repeated, x.shape().with(3, node.output().dim(3)));
  set_option(plain, option::kDepthMultiplier, 1);
  return emit(plain)[0];
}

/// TRANSPOSE_CONV takes SAME for the padding of a convolution with a stride of 1.
inline Value cropped_spreading(const Node& node) {
  if (node.option(option::kPadding) != Padding::Same) return {};
  const Value y = node.output();
  Shape whole = y.shape();
  Shape first = zeros(4);
  bool is_right = true;
  for (const int axis : {1, 2}) {
    const int64_t kernel = node.inputs[1].dim(axis).number();
    const int stride = node.option(axis == 1 ? option::kStrideH : option::kStrideW).integer();
    whole[axis] = whole[axis] + (kernel - stride);
    first[axis] = (kernel - stride) / 2;
    is_right &= first[axis] == (kernel - 1) / 2;
  }
  if (is_right) return {};
  Node& plain = copy_of(node, node.inputs, shaped_like(y, whole));
  plain.inputs[0] = dim_list(node.graph(), whole);
  set_option(plain, option::kPadding, Padding::Valid);
  return slice(emit(plain)[0], first, y.shape());
}

/// The weights of a TRANSPOSE_CONV lie in textures, with channels in fours. If one is too large,
/// all results are zeros.
inline void require_weights_to_fit(const Node& node) {
  constexpr int64_t kLongestSide = 16384;  // The driver's maxTextureDimension2D.
  const Value weights = node.inputs[1];
  const Dim width = ceil_div(weights.dim(0), 4);
  const Dim height = weights.dim(1) * weights.dim(2) * ceil_div(weights.dim(3), 4);
  if (surely_less(kLongestSide, maximum(width, height))) {
    unsupported(node.graph(), {"its weights need a texture of ", width, " by ", height,
                               " on the GPU, where a side has at most ", kLongestSide});
  }
}

}  // namespace gpu_faults

ONNX2LITE_DETAIL_END
