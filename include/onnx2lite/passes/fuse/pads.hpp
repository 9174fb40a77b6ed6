// Rules that merge a pad with its neighbour.
#pragma once

#include "onnx2lite/primitives/quantize.hpp"
#include "onnx2lite/primitives/window.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace fuse {
using namespace pattern;

inline constexpr Rule kMergePads{
    "merge_pads", "Makes one PAD of two in a row",
    op(Builtin::Pad, {op(Builtin::Pad, {X}).as(Y)}).allowing(kAnyElements), [](const Match& m) {
      PadWidths widths = widths_of(m.root());
      const PadWidths more = widths_of(m.node(Y));
      for (int axis = 0; axis < widths.before.size(); ++axis) {
        widths.before[axis] = widths.before[axis] + more.before[axis];
        widths.after[axis] = widths.after[axis] + more.after[axis];
      }
      return pad(m[X], widths.before, widths.after);
    }};

inline constexpr Rule kSamePadding{
    "same_padding", "Makes a PAD the padding SAME of the convolution after it",
    any_op({op(Builtin::Pad, {X}).as(Y)}).allowing(kAnyLayer | kOtherReaders), [](const Match& m) {
      const Node& node = m.root();
      if (!node.has_option(option::kDilationW) || node.option(option::kPadding) != Padding::Valid)
        return Value();
      const std::optional<Window> window = window_through(m.node(Y), node);
      const auto mode = window ? convolution_padding(m[X].shape(), *window) : std::nullopt;
      if (!mode) return Value();
      return emit_like(node, with_data(node, m[X]), *node.output(), {{option::kPadding, *mode}});
    }};

/// Whether each window of a pool has a cell of the image that `padding` surrounds.
inline bool always_sees_image(const Node& pool, const Node& padding) {
  const std::optional<Window> window = window_through(padding, pool);
  if (!window) return false;
  // A pool's own padding is narrower than its window, although its formula may not show that.
  const bool is_own = padding.origin && padding.origin->op_type == "MaxPool";
  for (const int axis : {1, 2}) {
    const Slide& slide = (*window)[axis - 1];
    for (const Dim width : {slide.before, slide.after}) {
      if (!surely_less(width, slide.kernel) && (width.is_known() || !is_own)) return false;
    }
    if (!is_own && !try_exclude_empty(pool.graph(), padding.data().dim(axis))) return false;
  }
  return true;
}

/// XNNPACK has PAD but no PADV2.
inline constexpr Rule kZerosForMaxPool{
    "zeros_for_max_pool", "Pads a max pool with zeros where its input is never negative",
    op(Builtin::MaxPool2D, {op(Builtin::PadV2, {X, kAny, exactly(-HUGE_VAL)}).as(Y)})
        .allowing(kAnyLayer | kOtherReaders),
    [](const Match& m) {
      if (!is_never_negative(m[X]) || !always_sees_image(m.root(), m.node(Y))) return Value();
      const auto [before, after] = widths_of(m.node(Y));
      return emit_like(m.root(), {pad(m[X], before, after)}, *m.result());
    }};

}  // namespace fuse

ONNX2LITE_DETAIL_END
