// The transpose that is a DEPTH_TO_SPACE, once the weights before it have taken its channel order.
#pragma once

#include "onnx2lite/ir/kernel_limits.hpp"
#include "onnx2lite/passes/fuse/affine.hpp"
#include "onnx2lite/passes/layout/order.hpp"
#include "onnx2lite/primitives/resize.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace fuse {

/// `x` with its channels, seen as `sizes`, in another order. The convolution that makes them takes
/// that into its weights. Null if there is none.
inline Value with_channel_order(Value x, const Shape& sizes, const Axes& order, int depth = 0) {
  constexpr int kDeepest = 8;
  const auto reordered = [&](Value list) {
    Axes permutation = order;
    permutation.push_back(sizes.size());
    return reshape(
        transpose(reshape(list, sizes + Shape{floor_div(list.size(), x.dim(3))}), permutation),
        list.shape());
  };
  const Node* node = x->uses == 1 && depth < kDeepest ? x->producer : nullptr;
  if (node && node->is(Builtin::Conv2D) && affine::has_constant_weights(*node) &&
      node->data().dim(3) == node->weights().dim(3)) {
    return emit_like(*node, {node->data(), reordered(node->weights()), reordered(node->bias())},
                     *x);
  }
  if (!node || node->primitive->axes != AxisRule::Elementwise) return {};
  const Span<Value> inputs = x.graph().arena.copy(node->inputs);
  for (Value& operand : inputs) {
    if (operand.size() == 1) continue;
    const bool is_list =
        operand.is_constant() && operand.size() == x.dim(3) && operand.dim(-1) == x.dim(3);
    if (!is_list && operand.shape() != x.shape()) return {};
    operand = is_list ? reordered(operand) : with_channel_order(operand, sizes, order, depth + 1);
    if (!operand) return {};
  }
  return emit_like(*node, inputs, *x);
}

inline Value depth_to_space(Node& node) {
  const Node* view = only_from(node.data(), Builtin::Reshape);
  Value image = view ? view->data() : node.data();
  const auto shuffle = layout::as_pixel_shuffle(
      simplest_shuffle(node.data().shape(), axes_in(node.permutation())), image.shape());
  if (!shuffle || !KernelLimits(kDepthToSpace, node.graph()).takes(image)) return {};
  const Shape channels = shuffle->sizes.from(2);
  Axes order;
  for (const int piece : shuffle->memory) {
    if (piece >= 2) order.push_back(piece - 2);
  }
  if (!keeps_order(channels, order)) image = with_channel_order(image, channels, order);
  if (!image) return {};
  const Dim block = shuffle->size_between(0, 1);
  const Shape shape{image.dim(0), image.dim(1) * block, image.dim(2) * block,
                    floor_div(image.dim(3), block * block)};
  return reshape(emit(kDepthToSpace, {image}, shaped_like(image, shape),
                      {{option::kBlockSize, block.number()}}),
                 node.output().shape());
}

}  // namespace fuse

ONNX2LITE_DETAIL_END
