// Rules that merge a pad with its neighbour.
#pragma once

#include "onnx2lite/analysis/ranges.hpp"
#include "onnx2lite/ir/node_axes.hpp"
#include "onnx2lite/primitives/pad.hpp"
#include "onnx2lite/primitives/quantize.hpp"
#include "onnx2lite/primitives/slides.hpp"
#include "onnx2lite/rewrite/rules.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace fuse {

inline Value merge_pads(Node& node) {
  const Node* inner = node.is(Builtin::Pad) ? only_from(node.inputs[0], Builtin::Pad) : nullptr;
  if (!inner) return {};
  PadWidths widths = widths_of(node);
  const PadWidths more = widths_of(*inner);
  for (int axis = 0; axis < widths.before.size(); ++axis) {
    widths.before[axis] = widths.before[axis] + more.before[axis];
    widths.after[axis] = widths.after[axis] + more.after[axis];
  }
  return pad(inner->inputs[0], widths.before, widths.after);
}

inline Value same_padding(Node& node) {
  const bool is_valid =
      node.has_option(option::kDilationW) && node.option(option::kPadding) == Padding::Valid;
  const Node* padding = is_valid ? node.inputs[0].made_by(Builtin::Pad) : nullptr;
  if (!padding) return {};
  const Value x = padding->inputs[0];
  const auto [before, after] = widths_of(*padding);
  const Window window{{node.inputs[1].dim(1).number(), node.option(option::kStrideH).integer(),
                       node.option(option::kDilationH).integer(), before[1], after[1]},
                      {node.inputs[1].dim(2).number(), node.option(option::kStrideW).integer(),
                       node.option(option::kDilationW).integer(), before[2], after[2]}};
  const std::optional<Padding> mode = convolution_padding(x.shape(), window);
  if (!mode || x.dim(0) != node.inputs[0].dim(0) || x.dim(3) != node.inputs[0].dim(3)) return {};
  Node& fused = copy_of(node, {x, node.inputs[1], node.inputs[2]}, *node.output());
  set_option(fused, option::kPadding, *mode);
  return emit(fused)[0];
}

inline constexpr Rule kSamePadding{"same_padding", same_padding};

/// Whether each window of a pool has a cell of the image that `padding` surrounds.
inline bool always_sees_image(const Node& pool, const Node& padding) {
  const auto [before, after] = widths_of(padding);
  if (before[0] + after[0] + before[3] + after[3] != 0) return false;
  // A pool's own padding is narrower than its window, although its formula may not show that.
  const bool is_own = padding.origin && padding.origin->op_type == "MaxPool";
  for (const int axis : {1, 2}) {
    const Slide slide = slide_of(pool, axis);
    for (const Dim width : {before[axis] + slide.before, after[axis] + slide.after}) {
      if (!surely_less(width, slide.kernel) && (width.is_known() || !is_own)) return false;
    }
    if (!is_own && !try_exclude_empty(pool.graph(), padding.inputs[0].dim(axis))) return false;
  }
  return true;
}

/// XNNPACK has PAD but no PADV2. Zeros lose against whatever is never negative.
inline Value zeros_for_max_pool(Node& node) {
  const Node* padding =
      node.is(Builtin::MaxPool2D) ? node.inputs[0].made_by(Builtin::PadV2) : nullptr;
  if (!padding || !is_all(padding->inputs[2], -HUGE_VAL) ||
      !is_never_negative(padding->inputs[0]) || !always_sees_image(node, *padding))
    return {};
  const auto [before, after] = widths_of(*padding);
  return emit_like(node, {pad(padding->inputs[0], before, after)}, *node.output());
}

}  // namespace fuse

ONNX2LITE_DETAIL_END
