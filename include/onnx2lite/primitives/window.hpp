// The sliding window that convolutions and pools share. Tensors are laid out as in ONNX.
#pragma once

#include "onnx2lite/primitives/pad.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Convolutions keep strides, dilations and padding in 16 bits, and pools their padding
/// (kernels/internal/types.h, ConvParams and PaddingValues).
inline constexpr int64_t kLongestStep = INT16_MAX;

/// How a window slides along one spatial axis.
struct Slide {
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Dim before = 0;  ///< Padding.
  Dim after = 0;

  int64_t extent() const { return (kernel - 1) * dilation + 1; }
  Dim positions(Dim length) const {
    return floor_div(before + length + after - extent(), stride) + 1;
  }
  /// The length after a transposed convolution, which cuts the padding off. That may be negative.
  Dim transposed_length(Dim length) const {
    return (length - 1) * stride + extent() - before - after;
  }
  bool is_identity() const { return kernel == 1 && stride == 1 && before == 0 && after == 0; }

  /// The padding that gives ceil(length / stride) positions, with the odd cell at the end.
  Slide padded_same(Dim length) const {
    const Dim total = maximum((ceil_div(length, stride) - 1) * stride + extent() - length, 0);
    return {kernel, stride, dilation, floor_div(total, 2), total - floor_div(total, 2)};
  }

  /// Whether TFLite's SAME puts the window at the same positions.
  bool is_same(Dim length) const {
    const Slide same = padded_same(length);
    return extent() / 2 <= kLongestStep && before == same.before &&
           positions(length) == same.positions(length);
  }

  bool is_valid(Dim length) const {
    return before == 0 && positions(length) == Slide{kernel, stride, dilation}.positions(length);
  }
};

using Window = PerAxis<Slide>;

inline bool is_identity(const Window& window) {
  return all_of(window, [](const Slide& slide) { return slide.is_identity(); });
}

/// The spatial sizes of the result.
inline Shape window_positions(Value x, const Window& window) {
  Shape sizes;
  for (int i = 0; i < window.size(); ++i) {
    sizes.push_back(window[i].positions(x.dim(2 + i)));
    require(x.graph(), !surely_less(sizes.back(), 1),
            {"the window is larger than the input ", x.shape()});
    assume_positive(x.graph(), sizes.back());
  }
  return sizes;
}

/// The padding mode that stands for that of a 2-D window on an NHWC tensor, if there is one.
inline std::optional<Padding> builtin_padding(const Shape& nhwc, const Window& window) {
  if (window[0].is_valid(nhwc[1]) && window[1].is_valid(nhwc[2])) return Padding::Valid;
  if (window[0].is_same(nhwc[1]) && window[1].is_same(nhwc[2])) return Padding::Same;
  return {};
}

/// The same for a convolution. On several threads CONV_2D takes an input of the window's own size
/// for one position, unless it is padded in front (optimized/multithreaded_conv.h). SAME gives a
/// window of 2 cells a second position there. XNNPACK up to LiteRT 2.19 works out SAME's padding
/// without a sign, which wraps if the stride is longer than the window (convolution-nhwc.c).
inline std::optional<Padding> convolution_padding(const Shape& nhwc, const Window& window) {
  bool may_be_filled = true;
  bool has_second_position = false;
  bool skips_cells = false;
  for (int i = 0; i < 2; ++i) {
    may_be_filled &= !surely_differ(nhwc[1 + i], window[i].kernel);
    has_second_position |= window[i].extent() == 2 && window[i].stride == 1;
    skips_cells |= window[i].stride > window[i].extent();
  }
  const std::optional<Padding> mode = builtin_padding(nhwc, window);
  const bool is_same_wrong = skips_cells || (may_be_filled && has_second_position);
  return mode == Padding::Same && is_same_wrong ? std::nullopt : mode;
}

/// Pads an NHWC tensor as the window says.
inline Value padded_for(Value x, const Window& window, Value filler = {}) {
  return pad(x, {0, window[0].before, window[1].before, 0},
             {0, window[0].after, window[1].after, 0}, filler);
}

/// What cell `tap` of the window sees at each of its positions along one axis.
inline Value window_tap(Value x, int axis, const Slide& slide, int64_t tap, Value filler = {}) {
  const Value padded = pad_axis(x, axis, slide.before, slide.after, filler);
  return slice_axis(padded, axis, tap * slide.dilation, slide.positions(x.dim(axis)), slide.stride);
}

/// Runs `work` on [N, C, D, ...] with D moved into the batch.
inline Value with_depth_in_batch(Value x, FunctionRef<Value(Value)> work) {
  const Value y =
      work(reshape(move_axis(x, 2, 1), Shape{x.dim(0) * x.dim(2), x.dim(1)} + x.shape().from(3)));
  return move_axis(reshape(y, Shape{x.dim(0), x.dim(2)} + y.shape().from(1)), 1, 2);
}

/// The window of a convolution or pool along axis 1 or 2, with the padding of its mode.
inline Slide slide_of(const Node& node, int axis) {
  const auto setting = [&](const OptionKey& height, const OptionKey& width) {
    return std::max(node.option(axis == 1 ? height : width).integer(), 1);
  };
  const int64_t kernel = weighted(node) ? node.weights().dim(axis).number()
                                        : setting(option::kFilterH, option::kFilterW);
  const Slide slide{kernel, setting(option::kStrideH, option::kStrideW),
                    setting(option::kDilationH, option::kDilationW)};
  return node.option(option::kPadding) == Padding::Same ? slide.padded_same(node.data().dim(axis))
                                                        : slide;
}

inline Window window_of(const Node& node) { return {slide_of(node, 1), slide_of(node, 2)}; }

/// The window of a node that reads a pad, over what that pads. Nothing if it adds images or
/// channels.
inline std::optional<Window> window_through(const Node& padding, const Node& node) {
  const auto [before, after] = widths_of(padding);
  if (before[0] + after[0] + before[3] + after[3] != 0) return {};
  Window window = window_of(node);
  for (const int i : {0, 1}) {
    window[i].before = window[i].before + before[1 + i];
    window[i].after = window[i].after + after[1 + i];
  }
  return window;
}

/// What a node slides its window over, seen through the pad of fixed widths that is given, if any.
inline std::pair<Value, Window> image_and_window(const Node& node, const Node* padding) {
  const auto window =
      padding && padding->paddings().is_constant() ? window_through(*padding, node) : std::nullopt;
  return window ? std::pair(padding->data(), *window) : std::pair(node.data(), window_of(node));
}

ONNX2LITE_DETAIL_END
