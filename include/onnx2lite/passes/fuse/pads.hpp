// Rules that merge a pad with its neighbour.
#pragma once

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

/// Whether no integer stands for a negative number, with any of the tensor's zero points.
inline bool has_no_negative_step(Value x) {
  return is_quantized(x) &&
         all_of(x->quantization->zero_points,
                [&](int32_t zero) { return zero == lowest_integer(x.type()); }) &&
         all_of(x->quantization->scales, [](float scale) { return scale > 0; });
}

/// The maximum of nothing is -inf, and its mean is no number.
inline bool may_reduce_nothing(const Node& node) {
  return node.has(Trait::kReduces) && any_of(worked_axes(node), [&](int axis) {
           return !surely_less(0, node.inputs[0].dim(axis));
         });
}

/// Looks at `budget` nodes at the most.
inline bool is_never_negative(Value x, int& budget) {
  if (has_no_negative_step(x)) return true;
  const Node* node = --budget >= 0 ? x->producer : nullptr;
  if (!node) return false;
  const Primitive& primitive = *node->primitive;
  const bool is_clamped =
      bounds_of(node->activation()).low >= 0 || bounds_of(primitive.as_activation).low >= 0;
  if (is_any_of(*node, {Builtin::Abs, Builtin::Square})) return true;
  if (is_clamped || (primitive.ranges && primitive.ranges->results.low >= 0)) return true;
  const bool keeps_sign =
      is_any_of(*node, {Builtin::Dequantize, Builtin::Add, Builtin::Sum, Builtin::Mean});
  if (!only_selects(*node) && !keeps_sign) return false;
  if (!node->is(Builtin::Sum) && may_reduce_nothing(*node)) return false;
  for (int i = 0; i < node->inputs.size(); ++i) {
    if (carries_data(*node, i) && !is_never_negative(node->inputs[i], budget)) return false;
  }
  return true;
}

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
  int budget = 32;
  if (!padding || !is_all(padding->inputs[2], -HUGE_VAL) ||
      !is_never_negative(padding->inputs[0], budget) || !always_sees_image(node, *padding))
    return {};
  const auto [before, after] = widths_of(*padding);
  return emit_like(node, {pad(padding->inputs[0], before, after)}, *node.output());
}

}  // namespace fuse

ONNX2LITE_DETAIL_END
