// Convolutions and pools, in forms that the GPU accelerator gets right.
#pragma once

#include "onnx2lite/backends/gpu/coverage.hpp"
#include "onnx2lite/passes/fuse/pads.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace gpu {

/// A PAD before a pool is merged into it, and the zeros then do not count. A slice keeps them
/// apart.
inline Value pool_of_padding(Node& node) {
  const Node* padding = node.data().made_by(Builtin::Pad);
  if (!padding || (node.has(Trait::kSelects) && is_never_negative(padding->data()) &&
                   fuse::always_sees_image(node, *padding)))
    return {};
  const auto [before, after] = widths_of(*padding);
  const Value wider = pad(padding->data(), before, after.with(2, after[2] + 1));
  return emit_like(node, {slice(wider, zeros(4), node.data().shape())}, *node.output());
}

/// The parsers count a layer's computed operands, take a second one for its weights, and abort.
inline bool has_computed_bias(const Node& node) {
  const std::optional<Weighted> at = weighted(node);
  return at && node.input(at->bias) && !is_stored(node.input(at->bias));
}

inline Value bias_added_after(Node& node) {
  const Value y = node.output();
  const int position = weighted(node)->bias;
  const Value bias = node.inputs[position];
  if (y.type() != Type::Float32) return {};  // No quantized layer is made with such a bias.
  Node& plain = copy_of(node, node.inputs, *y);
  plain.inputs[position] = full(node.graph(), Type::Float32, bias.shape(), 0);
  set_option(plain, option::kActivation, Activation::None);
  return emit(kAdd, {emit(plain)[0], bias}, *y, {{option::kActivation, node.activation()}});
}

inline bool has_one_cell(Value weights) { return weights.dim(1) == 1 && weights.dim(2) == 1; }

inline Axes strides_of(const Node& node) {
  return {node.option(option::kStrideH).integer(), node.option(option::kStrideW).integer()};
}

/// A 1x1 convolution with 8-bit weights ignores its strides.
inline bool is_strided_pointwise(const Node& node) {
  const Value weights = node.input(1);
  return node.is(Builtin::Conv2D) && has_one_cell(weights) && strides_of(node) != Axes{1, 1} &&
         (is_quantized(weights) || weights.made_by(Builtin::Dequantize));
}

inline Value unstrided_pointwise(Node& node) {
  Value x = node.data();
  for (const int axis : {1, 2})
    x = slice_axis(x, axis, 0, node.output().dim(axis), strides_of(node)[axis - 1]);
  return emit_like(node, {x, node.weights(), node.bias()}, *node.output(),
                   {{option::kStrideH, 1}, {option::kStrideW, 1}});
}

/// It ignores its groups too.
inline bool is_grouped_pointwise(const Node& node) {
  const Value weights = node.input(1);
  return node.is(Builtin::Conv2D) && is_quantized(weights) && has_one_cell(weights) &&
         node.data().dim(3) != weights.dim(3);
}

/// DEPTHWISE_CONV_2D mixes up the channels if it multiplies them under a window of one cell.
inline bool multiplies_channels_pointwise(const Node& node) {
  return node.option(option::kDepthMultiplier).integer() > 1 && has_one_cell(node.weights());
}

inline Value repeated_channels(Node& node) {
  const Value x = node.data();
  const int multiplier = node.option(option::kDepthMultiplier).integer();
  const Dim channels = node.output().dim(3);
  const auto by_broadcast = [&] {
    const Shape columns{x.dim(0), x.dim(1) * x.dim(2), x.dim(3), 1};
    const Value copies = broadcast_to(reshape(x, columns), columns.with(3, multiplier));
    return reshape(copies, x.shape().with(3, channels));
  };
  // A gather needs no computed shape.
  const Value repeated =
      all_known(x.shape()) ? by_broadcast() : gather(x, iota(x.graph(), channels) / multiplier, 3);
  return emit_like(node, with_data(node, repeated), *node.output(),
                   {{option::kDepthMultiplier, 1}});
}

/// TRANSPOSE_CONV takes SAME for the padding of a convolution with a stride of 1.
inline bool is_padded_otherwise(const Node& node) {
  if (!node.is(Builtin::TransposeConv) || node.option(option::kPadding) != Padding::Same)
    return false;
  return any_of(Axes{1, 2}, [&](int axis) {
    const auto kernel = static_cast<int>(node.weights().dim(axis).number());
    return (kernel - strides_of(node)[axis - 1]) / 2 != (kernel - 1) / 2;
  });
}

inline Value cropped_transposed_convolution(Node& node) {
  const Value y = node.output();
  Shape whole = y.shape();
  Shape first = zeros(4);
  for (const int axis : {1, 2}) {
    const int64_t overlap = node.weights().dim(axis).number() - strides_of(node)[axis - 1];
    whole[axis] = whole[axis] + overlap;
    first[axis] = overlap / 2;
  }
  Node& plain = copy_of(node, node.inputs, shaped_like(y, whole));
  plain.output_shape() = dim_list(node.graph(), whole);
  set_option(plain, option::kPadding, Padding::Valid);
  return slice(emit(plain)[0], first, y.shape());
}

}  // namespace gpu

ONNX2LITE_DETAIL_END
