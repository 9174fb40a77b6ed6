// Reads the window back from a convolution or pool.
#pragma once

#include "onnx2lite/primitives/pooling.hpp"
#include "onnx2lite/primitives/window.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Its course along axis 1 or 2, with the padding that its mode stands for.
inline Slide slide_of(const Node& node, int axis) {
  const auto setting = [&](const OptionKey& height, const OptionKey& width) {
    return std::max(node.option(axis == 1 ? height : width).integer(), 1);
  };
  const Slide slide{weighted(node) ? node.weights().dim(axis).number()
                                   : setting(option::kFilterH, option::kFilterW),
                    setting(option::kStrideH, option::kStrideW),
                    setting(option::kDilationH, option::kDilationW)};
  return node.option(option::kPadding) == Padding::Same ? slide.padded_same(node.data().dim(axis))
                                                        : slide;
}

/// The window of a node that reads a pad, over what that pads. Nothing if it adds images or
/// channels.
inline std::optional<Window> window_through(const Node& padding, const Node& node) {
  const auto [before, after] = widths_of(padding);
  if (before[0] + after[0] + before[3] + after[3] != 0) return {};
  Window window{slide_of(node, 1), slide_of(node, 2)};
  for (const int i : {0, 1}) {
    window[i].before = window[i].before + before[1 + i];
    window[i].after = window[i].after + after[1 + i];
  }
  return window;
}

ONNX2LITE_DETAIL_END
