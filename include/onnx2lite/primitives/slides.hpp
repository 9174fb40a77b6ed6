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
  const Slide slide{weighted(node) ? node.inputs[1].dim(axis).number()
                                   : setting(option::kFilterH, option::kFilterW),
                    setting(option::kStrideH, option::kStrideW),
                    setting(option::kDilationH, option::kDilationW)};
  return node.option(option::kPadding) == Padding::Same
             ? slide.padded_same(node.inputs[0].dim(axis))
             : slide;
}

ONNX2LITE_DETAIL_END
