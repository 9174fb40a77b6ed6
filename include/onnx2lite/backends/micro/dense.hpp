// FULLY_CONNECTED in the forms that every TFLite Micro gets right.
#pragma once

#include "onnx2lite/passes/quantize/weights.hpp"
#include "onnx2lite/primitives/convolution.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace micro {

/// fully_connected.cc asserts 2 to 4 axes. Its int8 path for over 2 can assert too.
inline bool has_dense_axes_fault(const Node& node) {
  if (!node.is(Builtin::FullyConnected)) return false;
  const Value y = node.output();
  const bool has_path_for_images =
      y.type() == Type::Int8 && node.weights().dim(1).number() % 4 == 0;
  return y.rank() < 2 || y.rank() > (has_path_for_images ? 2 : 4);
}

inline Value dense_on_matrix(Node& node) {
  const Value weights = node.weights();
  const Value y = node.output();
  const Dim rows = product(y.shape().without(y.rank() - 1));
  const Value x = reshape(node.data(), {rows, weights.dim(1)});
  return reshape(emit_like(node, {x, weights, node.bias()}, shaped_like(y, {rows, weights.dim(0)})),
                 y.shape());
}

/// fully_connected.cc refuses it on int16. Every Micro before 2024-05 takes the first scale for all
/// channels.
inline bool is_dense_with_channel_scales(const Node& node) {
  return node.is(Builtin::FullyConnected) && is_quantized(node.data()) &&
         is_quantized(node.weights()) && node.weights()->quantization->is_per_axis();
}

/// A 1x1 CONV_2D has always had a scale for each channel.
class DenseAsConvolution {
 public:
  explicit DenseAsConvolution(const Graph& graph) : layers_(graph) {}

  Value replacement(const Node& node) {
    const Value x = node.data();
    const Value weights = node.weights();
    Layer& layer = layers_[weights];
    if (!layer.filter) layer.filter = reshape(weights, {weights.dim(0), 1, 1, weights.dim(1)});
    const Value bias = node.bias() ? node.bias() : zero_bias(layer, x);
    return dense_as_convolution(x, layer.filter, bias, *node.output(), node.activation());
  }

 private:
  /// The steps of an unrolled loop share these, since each tensor puts its scales into the file.
  struct Layer {
    Value filter;
    Value zeros;
    Value input;  ///< The one that the zeros have their type and scales from.
  };

  /// LiteRT's CONV_2D wants a bias (kernels/conv.cc).
  static Value zero_bias(Layer& layer, Value x) {
    if (layer.input && layer.input.type() == x.type() && scale_of(layer.input) == scale_of(x))
      return layer.zeros;
    const Type type = x.type() == Type::Int16 ? Type::Int64 : Type::Int32;
    layer.input = x;
    layer.zeros = with_scales(full(x.graph(), type, {layer.filter.dim(0)}, 0), 0, [&](int channel) {
      return scale_of(x) * channel_scale(layer.filter, channel);
    });
    return layer.zeros;
  }

  TensorMap<Layer> layers_;  ///< By their weights.
};

}  // namespace micro
ONNX2LITE_DETAIL_END
