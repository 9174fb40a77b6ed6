// XNNPACK merges a PAD into a convolution, but not into a pool, where it copies the largest image
// of a network.
#pragma once

#include "onnx2lite/passes/fuse/pads.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace pool_padding {
using namespace pattern;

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
  Value x = convolution.data();
  PadWidths widths{zeros(4), zeros(4)};
  if (const Node* padding = x.made_by(Builtin::Pad)) {
    widths = widths_of(*padding);
    x = padding->data();
  }
  for (const int axis : {1, 2}) {
    const Slide slide = slide_of(convolution, axis);
    widths.before[axis] = widths.before[axis] + slide.before;
    const Dim needed = (shape[axis] - 1) * slide.stride + slide.extent();
    widths.after[axis] = maximum(needed - widths.before[axis] - x.dim(axis), 0);
  }
  return emit_like(convolution, with_data(convolution, pad(x, widths.before, widths.after)),
                   shaped_like(convolution.output(), shape), {{option::kPadding, Padding::Valid}});
}

/// The convolution before a max pool makes one row and column more, with which the pool's own
/// padding fits. What they add to the pool's result is cut off, which copies a quarter as much.
inline Value pool_without_pad(const Match& m) {
  constexpr int64_t kLeastPixels = 1024;
  const Node& node = m.root();
  const Node* layer = &m.node(X);
  const Value x = m[X];
  if (node.option(option::kPadding) != Padding::Valid) return {};
  if (!all_known(x.shape().from(1) + layer->data().shape().from(1)) ||
      (x.dim(1) * x.dim(2)).number() < kLeastPixels || !is_never_negative(x) ||
      is_quantized(layer->weights()) != is_quantized(x))
    return {};
  const std::optional<Window> window = window_through(m.node(Y), node);
  if (!window) return {};
  Shape longer = x.shape();
  Shape pooled = node.output().shape();
  for (const int axis : {1, 2}) {
    const Slide& slide = (*window)[axis - 1];
    const int64_t more =
        slide.after.number() < slide.kernel ? missing_rows(slide, x.dim(axis)) : -1;
    if (more < 0) return {};
    longer[axis] = longer[axis] + more;
    pooled[axis] = ceil_div(longer[axis], slide.stride);
  }
  return slice(emit_like(node, {longer == x.shape() ? x : extended(*layer, longer)},
                         shaped_like(node.output(), pooled), {{option::kPadding, Padding::Same}}),
               zeros(4), node.output().shape());
}

inline constexpr Rule kPoolWithoutPad{
    "pool_without_pad", "Spares the copy that pads a max pool after a convolution",
    op(Builtin::MaxPool2D, {op(Builtin::Pad, {op(Builtin::Conv2D).as(X), kConstant}).as(Y)})
        .allowing(kAnyLayer),
    pool_without_pad};

}  // namespace pool_padding

ONNX2LITE_DETAIL_END
