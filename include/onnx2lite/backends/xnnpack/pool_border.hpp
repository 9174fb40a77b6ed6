// XNNPACK merges a PAD into a convolution, but not into a pool, where it copies the largest image
// of a network.
#pragma once

#include "onnx2lite/analysis/ranges.hpp"
#include "onnx2lite/passes/fuse/pads.hpp"
#include "onnx2lite/primitives/slice.hpp"
#include "onnx2lite/primitives/slides.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace pool_border {

/// How many rows more make SAME put the windows where `slide` has them, or -1. No window that
/// counts may see those rows.
inline int64_t missing_rows(const Slide& slide, Dim length) {
  const Dim reach = (slide.positions(length) - 1) * slide.stride + slide.extent() - slide.before;
  for (int64_t more = 0; more < (surely_at_most(reach, length) ? slide.stride : 1); ++more) {
    const Slide same = slide.padded_same(length + more);
    if (same.before == slide.before &&
        surely_at_most(slide.positions(length), same.positions(length + more)))
      return more;
  }
  return -1;
}

/// The convolution, run on so much further that it gives this shape.
inline Value extended(const Node& convolution, const Shape& shape) {
  Value x = convolution.inputs[0];
  PadWidths widths{zeros(4), zeros(4)};
  if (const Node* padding = x.made_by(Builtin::Pad)) {
    widths = widths_of(*padding);
    x = padding->inputs[0];
  }
  for (const int axis : {1, 2}) {
    const Slide slide = slide_of(convolution, axis);
    widths.before[axis] = widths.before[axis] + slide.before;
    const Dim needed = (shape[axis] - 1) * slide.stride + slide.extent();
    widths.after[axis] = maximum(needed - widths.before[axis] - x.dim(axis), 0);
  }
  Node& longer =
      copy_of(convolution,
              {pad(x, widths.before, widths.after), convolution.inputs[1], convolution.inputs[2]},
              shaped_like(convolution.output(), shape));
  set_option(longer, option::kPadding, Padding::Valid);
  return emit(longer)[0];
}

/// The convolution before a max pool makes one row and column more, with which the pool's own
/// padding fits. What they add to the pool's result is cut off, which copies a quarter as much.
inline Value pool_without_pad(Node& node) {
  constexpr int64_t kLeastPixels = 1024;
  const Node* padding =
      node.is(Builtin::MaxPool2D) && node.option(option::kPadding) == Padding::Valid
          ? only_from(node.inputs[0], Builtin::Pad)
          : nullptr;
  const Node* layer = padding ? only_from(padding->inputs[0], Builtin::Conv2D) : nullptr;
  if (!layer || !padding->inputs[1].is_constant()) return {};
  const Value x = layer->output();
  if (!all_known(x.shape().from(1) + layer->inputs[0].shape().from(1)) ||
      (x.dim(1) * x.dim(2)).number() < kLeastPixels || !is_never_negative(x) ||
      is_quantized(layer->inputs[1]) != is_quantized(x))
    return {};
  const auto [before, after] = widths_of(*padding);
  if (before[0] + after[0] + before[3] + after[3] != 0) return {};
  Shape longer = x.shape();
  Shape pooled = node.output().shape();
  for (const int axis : {1, 2}) {
    Slide slide = slide_of(node, axis);
    slide.before = before[axis];
    slide.after = after[axis];
    const int64_t more =
        after[axis].number() < slide.kernel ? missing_rows(slide, x.dim(axis)) : -1;
    if (more < 0) return {};
    longer[axis] = longer[axis] + more;
    pooled[axis] = ceil_div(longer[axis], slide.stride);
  }
  Node& pool = copy_of(node, {longer == x.shape() ? x : extended(*layer, longer)},
                       shaped_like(node.output(), pooled));
  set_option(pool, option::kPadding, Padding::Same);
  return slice(emit(pool)[0], zeros(4), node.output().shape());
}

}  // namespace pool_border

ONNX2LITE_DETAIL_END
