// A float convolution apart from any node, for rules that make several of one.
#pragma once

#include "onnx2lite/primitives/convolution.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace xnnpack {

struct SlidingLayer {
  Value image;
  Value weights;
  Window window;
  Value bias = {};
  Activation activation = Activation::None;

  /// The PAD before the node becomes a part of the window.
  static SlidingLayer of(const Node& node) {
    const auto [image, window] = image_and_window(node, node.data().made_by(Builtin::Pad));
    return {image, node.weights(), window, node.bias(), node.activation()};
  }

  /// XNNPACK merges a PAD that nothing else reads into the convolution. A negative width crops.
  Value emit_as(const Primitive& primitive) const {
    const Slide& down = window[0];
    const Slide& across = window[1];
    const Dim channels = weights.dim(primitive.channel_axis);
    const Shape shape{image.dim(0), down.positions(image.dim(1)), across.positions(image.dim(2)),
                      channels};
    const std::optional<Padding> mode = convolution_padding(image.shape(), window);
    const Value x = mode ? image
                         : pad_or_crop(image, {0, down.before, across.before, 0},
                                       {0, down.after, across.after, 0});
    const Value addend = convolutions::bias_or_zeros(bias, x, channels);
    Node& node = new_convolution(primitive, {x, weights, addend}, {x.type(), shape}, window,
                                 mode.value_or(Padding::Valid));
    set_option(node, option::kActivation, activation);
    return emit(node)[0];
  }
};

/// The last sum takes the activation. There are at least two terms.
inline Value activated_sum(Span<const Value> terms, Activation activation) {
  Value sum = terms[0];
  for (int i = 1; i < terms.size(); ++i) {
    const bool is_last = i + 1 == terms.size();
    sum = emit(kAdd, {sum, terms[i]}, *sum,
               {{option::kActivation, is_last ? activation : Activation::None}});
  }
  return sum;
}

}  // namespace xnnpack

ONNX2LITE_DETAIL_END
