// Slices that deal an image's pixels out to channels, as YOLO's do, are the stride of the
// convolution after them.
#pragma once

#include "onnx2lite/primitives/convolution.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace strided_stem {
using namespace pattern;

/// Every `step`th row and column of an image, channels first.
struct Phase {
  Value image;
  Shape first = zeros(4);
  Shape steps = ones(4);
};

inline Phase phase_of(Value x) {
  Phase phase{x};
  while (const Node* cut = phase.image.made_by(Builtin::StridedSlice)) {
    if (!cut->starts().is_constant() || !cut->strides().is_constant()) break;
    for (int axis = 0; axis < 4; ++axis) {
      const Dim step = dims_in(cut->strides())[axis];
      phase.first[axis] = phase.first[axis] * step + dims_in(cut->starts())[axis];
      phase.steps[axis] = phase.steps[axis] * step;
    }
    phase.image = cut->data().current();
  }
  return phase;
}

inline Value fold(const Match& m) {
  constexpr int kStep = 2;
  const Node& node = m.root();
  const Node* join = &m.node(X);
  if (!node.graph().backend().has(Flaw::Slow, Builtin::StridedSlice)) return {};
  const bool is_plain_layer =
      !node.weights()->constant->scales && node.weights().dim(3) == node.data().dim(3);
  const bool joins_channels = axes_in(m[Y]) == Axes{0, 2, 3, 1} && join->option(option::kAxis) == 1;
  if (!is_plain_layer || !joins_channels || join->inputs.size() != kStep * kStep) return {};
  const Value image = phase_of(join->inputs[0]).image;
  const Shape part = join->inputs[0].shape();
  if (!all_known(image.shape().from(1)) ||
      image.shape() != Shape{part[0], part[1], part[2] * kStep, part[3] * kStep})
    return {};

  Value parts[kStep * kStep];  // Of the weights, by the row and column of their phase.
  for (int i = 0; i < join->inputs.size(); ++i) {
    const Phase phase = phase_of(join->inputs[i]);
    if (phase.image != image || phase.steps != Shape{1, 1, kStep, kStep} ||
        join->inputs[i].shape() != part)
      return {};
    parts[(phase.first[2] * kStep + phase.first[3]).number()] =
        equal_part(node.weights(), 3, i, join->inputs.size());
  }
  Window window = window_of(node);
  if (contains(Span<const Value>(parts, kStep * kStep), Value()) ||
      window[0].dilation * window[1].dilation != 1)
    return {};
  for (Slide& slide : window)
    slide = {slide.kernel * kStep, slide.stride * kStep, 1, slide.before * kStep,
             slide.after * kStep};
  const Shape old = parts[0].shape();
  const Value taps = transpose(reshape(stack({parts, kStep * kStep}, 0), Shape{kStep, kStep} + old),
                               {2, 5, 3, 0, 4, 1});
  return channels_last(convolution(image,
                                   reshape(taps, {old[0], old[3], old[1] * kStep, old[2] * kStep}),
                                   node.bias(), window, 1));
}

inline constexpr Rule kFold{
    "fold_strided_stem",
    "Makes YOLO's four strided slices the stride of the convolution after them",
    op(Builtin::Conv2D, {op(Builtin::Transpose, {op(Builtin::Concatenation).as(X), Y}), kConstant})
        .allowing(kAnyElements),
    fold};

}  // namespace strided_stem

ONNX2LITE_DETAIL_END
