// Float convolutions in the shapes that XNNPACK's depthwise kernels take.
#pragma once

#include "onnx2lite/backends/xnnpack/channel_moves.hpp"
#include "onnx2lite/primitives/convolution.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace depthwise_shapes {

/// Of the depthwise kernels. Beyond that each channel becomes a matrix product of its own
/// (operators/convolution-nhwc.c).
inline constexpr int64_t kMostTaps = 25;

/// Rows that lie evenly about the middle make smaller windows, with the same padding.
inline Value split_large_depthwise(Node& node) {
  if (node.option(option::kDepthMultiplier) != 1 || node.option(option::kPadding) != Padding::Same)
    return {};
  const Value weights = node.weights();
  const Slide down = slide_of(node, 1);
  const int64_t width = weights.dim(2).number();
  const bool splits_by_rows = down.kernel % 2 == 1 && down.stride == 1 && 2 * width <= kMostTaps;
  if (down.kernel * width <= kMostTaps || !splits_by_rows || weights.dim(3).number() < 8) return {};
  const int64_t middle = down.kernel / 2;
  const bool takes_three = 3 * width <= kMostTaps;
  Value sum;
  for (int64_t reach = middle; reach >= (takes_three ? 1 : 0); --reach) {
    const int64_t rows = reach == 0 ? 1 : takes_three && !sum ? 3 : 2;
    const int64_t step = rows == 1 ? 1 : 2 * reach / (rows - 1);
    const Value taps = slice_axis(weights, 1, middle - reach, rows, step);
    const Value bias = sum ? full(node.graph(), Type::Float32, {weights.dim(3)}, 0) : node.bias();
    const Value part = emit_like(
        node, {node.data(), taps, bias}, *node.output(),
        {{option::kDilationH, step * down.dilation}, {option::kActivation, Activation::None}});
    const Activation activation =
        reach == (takes_three ? 1 : 0) ? node.activation() : Activation::None;
    sum = sum ? emit(kAdd, {sum, part}, *node.output(), {{option::kActivation, activation}}) : part;
  }
  return sum;
}

/// The node's window with other weights, one filter for each channel.
inline Value as_depthwise(const Node& node, Value weights, Value bias, Activation activation) {
  const Value x = node.data();
  Node& layer = new_convolution(
      kDepthwiseConv2D, {x, weights, bias}, {x.type(), node.output().shape().with(3, x.dim(3))},
      window_of(node), static_cast<Padding>(node.option(option::kPadding).integer()));
  set_option(layer, option::kActivation, activation);
  return emit(layer)[0];
}

/// A convolution fills its vectors with the channels of its result, and a depthwise one with those
/// of its input. So a single result is faster as a depthwise window that is then summed.
inline Value thin_result_by_depthwise(Node& node) {
  constexpr int64_t kLeastPixels = 1024;
  if (node.weights()->uses != 1) return {};
  Graph& graph = node.graph();
  const Value weights = node.weights();
  const Value y = node.output();
  const int64_t taps = (weights.dim(1) * weights.dim(2)).number();
  const Dim channels = weights.dim(3);
  const bool fits_kernel = channels.number() <= kMostDepthwiseChannels && taps <= kMostTaps;
  const bool is_small =
      channels.number() < 8 || taps < 9 || surely_less(y.dim(1) * y.dim(2), kLeastPixels);
  if (y.dim(3) != 1 || !fits_kernel || is_small) return {};
  const Value terms =
      as_depthwise(node, weights, full(graph, y.type(), {channels}, 0), Activation::None);
  Node& sum =
      new_convolution(kConv2D, {terms, full(graph, y.type(), {1, 1, 1, channels}, 1), node.bias()},
                      *y, Window::filled(2, {}), Padding::Valid);
  set_option(sum, option::kActivation, node.activation());
  return emit(sum)[0];
}

/// With several filters for each channel, XNNPACK makes a matrix product of each channel too.
inline Value split_depth_multiplier(Node& node) {
  constexpr int kMostParts = 4;
  constexpr int64_t kLeastPixels = 256;
  const int count = node.option(option::kDepthMultiplier).integer();
  if (count < 2 || count > kMostParts || node.weights()->uses != 1) return {};
  const Value y = node.output();
  const Dim channels = node.data().dim(3);
  const bool is_small = channels.number() < 16 || surely_less(y.dim(1) * y.dim(2), kLeastPixels);
  if (is_small || (node.weights().dim(1) * node.weights().dim(2)).number() > kMostTaps) return {};
  const Dim numbers = product(y.shape().first(3)) * channels;
  PerAxis<Value> parts;
  for (int i = 0; i < count; ++i) {
    const Value part =
        as_depthwise(node, slice_axis(node.weights(), 3, i, channels, count),
                     slice_axis(node.bias(), 0, i, channels, count), node.activation());
    parts.push_back(reshape(part, {1, numbers}));
  }
  constexpr const char* kReason = "it is faster than a depthwise convolution with a multiplier";
  return reshape(channels::flipped(concat(parts, 0), kReason), y.shape());
}

}  // namespace depthwise_shapes

ONNX2LITE_DETAIL_END
