// Float convolutions in the shapes that XNNPACK's depthwise kernels take.
#pragma once

#include "onnx2lite/backends/xnnpack/channel_moves.hpp"
#include "onnx2lite/backends/xnnpack/large_windows.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace depthwise_shapes {
using namespace large_windows;

inline Value split_large_depthwise(Node& node) {
  const SlidingLayer layer = SlidingLayer::of(node);
  if (node.option(option::kDepthMultiplier) != 1 || layer.weights.dim(3).number() < 8) return {};
  return taps_of(layer) > kMostTaps && has_fast_form(layer) ? emit_depthwise(layer) : Value();
}

/// A convolution fills its vectors with the channels of its result, and a depthwise one with those
/// of its input. So a single result is faster as a depthwise window that is then summed.
inline Value thin_result_by_depthwise(Node& node) {
  constexpr int64_t kLeastPixels = 1024;
  if (node.weights()->uses != 1) return {};
  Graph& graph = node.graph();
  const Value weights = node.weights();
  const Value y = node.output();
  const SlidingLayer layer = SlidingLayer::of(node);
  const Dim channels = weights.dim(3);
  const bool fits_kernel = channels.number() <= kMostDepthwiseChannels && has_fast_form(layer);
  const bool is_small =
      channels.number() < 8 || taps_of(layer) < 9 || surely_less(y.dim(1) * y.dim(2), kLeastPixels);
  if (y.dim(3) != 1 || !fits_kernel || is_small) return {};
  const Value terms = emit_depthwise({layer.image, weights, layer.window});
  const Value ones = full(graph, y.type(), {1, 1, 1, channels}, 1);
  return SlidingLayer{terms, ones, Window::filled(2, {}), layer.bias, layer.activation}.emit_as(
      kConv2D);
}

/// With several filters for each channel, XNNPACK makes a matrix product of each channel too.
inline Value split_depth_multiplier(Node& node) {
  constexpr int kMostParts = 4;
  constexpr int64_t kLeastPixels = 196;
  const int count = node.option(option::kDepthMultiplier).integer();
  if (count < 2 || count > kMostParts || node.weights()->uses != 1) return {};
  const Value y = node.output();
  const Dim channels = node.data().dim(3);
  const bool is_small = channels.number() < 16 || surely_less(y.dim(1) * y.dim(2), kLeastPixels);
  SlidingLayer layer = SlidingLayer::of(node);
  if (is_small || !has_fast_form(layer)) return {};
  const Dim numbers = product(y.shape().first(3)) * channels;
  PerAxis<Value> parts;
  for (int i = 0; i < count; ++i) {
    layer.weights = slice_axis(node.weights(), 3, i, channels, count);
    layer.bias = slice_axis(node.bias(), 0, i, channels, count);
    parts.push_back(reshape(emit_depthwise(layer), {1, numbers}));
  }
  constexpr const char* kReason = "it is faster than a depthwise convolution with a multiplier";
  return reshape(channels::flipped(concat(parts, 0), kReason), y.shape());
}

}  // namespace depthwise_shapes

ONNX2LITE_DETAIL_END
