// Merges neighbours into one operator, once the layout is settled.
#pragma once

#include "onnx2lite/layout/order.hpp"
#include "onnx2lite/passes/fold_affine.hpp"
#include "onnx2lite/primitives/functions.hpp"
#include "onnx2lite/tflite/releases.hpp"

ONNX2LITE_DETAIL_BEGIN

inline constexpr Primitive kDepthToSpace = Primitive{Builtin::DepthToSpace}
                                               .with_traits(Primitive::kMovesData)
                                               .with_options(94, "block_size:i");

namespace fusing {

inline Value activation(Node& node) {
  if (!is_any_of(node, {Builtin::Relu, Builtin::Relu6, Builtin::ReluN1To1})) return {};
  const Value x = node.inputs[0];
  const Node* producer = x->uses == 1 && !is_quantized(x) ? x->producer : nullptr;
  if (!producer || option_slot(*producer->primitive, "activation") < 0 ||
      producer->activation() != Activation::None)
    return {};
  // It would take version 4, which only LiteRT's own kernels have.
  if (producer->is(Builtin::TransposeConv) &&
      (node.graph().options.target != Target::LiteRt ||
       oldest_release(node.graph()) < release_of(Builtin::TransposeConv, 4)))
    return {};
  Node& fused = copy_of(*producer, producer->inputs, *x);
  set_option(fused, "activation",
             node.is(Builtin::Relu)    ? Activation::Relu
             : node.is(Builtin::Relu6) ? Activation::Relu6
                                       : Activation::ReluN1To1);
  return emit(fused)[0];
}

inline Shape widths(const Node& padding, int side) {
  const Span<const Dim> table = dims_in(padding.inputs[1]);
  Shape result;
  for (int i = side; i < table.size(); i += 2) result.push_back(table[i]);
  return result;
}

inline Value merge_pads(Node& node) {
  const Node* inner = node.is(Builtin::Pad) ? only_from(node.inputs[0], Builtin::Pad) : nullptr;
  if (!inner) return {};
  Shape sides[] = {widths(node, 0), widths(node, 1)};
  for (int side = 0; side < 2; ++side) {
    for (int axis = 0; axis < sides[side].size(); ++axis)
      sides[side][axis] = sides[side][axis] + widths(*inner, side)[axis];
  }
  return pad(inner->inputs[0], sides[0], sides[1]);
}

inline Value same_padding(Node& node) {
  const bool is_valid = is_any_of(node, {Builtin::Conv2D, Builtin::DepthwiseConv2D}) &&
                        node.option("padding") == Padding::Valid;
  const Node* padding = is_valid ? node.inputs[0].made_by(Builtin::Pad) : nullptr;
  if (!padding) return {};
  const Value x = padding->inputs[0];
  const Shape before = widths(*padding, 0);
  const Shape after = widths(*padding, 1);
  const Window window{{node.inputs[1].dim(1).number(), node.option("stride_h").integer(),
                       node.option("dilation_h").integer(), before[1], after[1]},
                      {node.inputs[1].dim(2).number(), node.option("stride_w").integer(),
                       node.option("dilation_w").integer(), before[2], after[2]}};
  const std::optional<Padding> mode = builtin_padding(x.shape(), window);
  if (!mode || x.dim(0) != node.inputs[0].dim(0) || x.dim(3) != node.inputs[0].dim(3)) return {};
  Node& fused = copy_of(node, {x, node.inputs[1], node.inputs[2]}, *node.output());
  set_option(fused, "padding", *mode);
  return emit(fused)[0];
}

inline bool is_never_negative(Value x, int depth = 0) {
  constexpr int kDeepest = 8;
  if (is_quantized(x) && zero_point_of(x) == lowest_integer(x.type())) return true;
  const Node* node = depth < kDeepest ? x->producer : nullptr;
  if (!node) return false;
  if (is_any_of(*node, {Builtin::Relu, Builtin::Relu6, Builtin::Logistic}) ||
      node->activation() == Activation::Relu || node->activation() == Activation::Relu6)
    return true;
  const bool passes_on =
      is_any_of(*node, {Builtin::MaxPool2D, Builtin::Reshape, Builtin::Transpose, Builtin::Slice,
                        Builtin::Dequantize, Builtin::Concatenation});
  for (int i = 0; passes_on && i < node->inputs.size(); ++i) {
    if (carries_data(*node, i) &&
        !is_never_negative(node->inputs[i], node->is(Builtin::Concatenation)
                                                ? std::max(depth + 1, kDeepest - 2)
                                                : depth + 1))
      return false;
  }
  return passes_on;
}

/// XNNPACK has PAD but no PADV2. Zeros lose against whatever is never negative.
inline Value zeros_for_max_pool(Node& node) {
  const Node* padding =
      node.is(Builtin::MaxPool2D) ? node.inputs[0].made_by(Builtin::PadV2) : nullptr;
  if (!padding || !is_all(padding->inputs[2], -HUGE_VAL) || !is_never_negative(padding->inputs[0]))
    return {};
  return emit_like(node, {pad(padding->inputs[0], widths(*padding, 0), widths(*padding, 1))},
                   *node.output());
}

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
      node->inputs[0].dim(3) == node->inputs[1].dim(3)) {
    return emit_like(*node,
                     {node->inputs[0], reordered(node->inputs[1]), reordered(node->inputs[2])}, *x);
  }
  if (!node || node->primitive->axes != AxisRule::Elementwise) return {};
  const Span<Value> inputs = x.graph().arena.copy(node->inputs);
  for (Value& operand : inputs) {
    if (operand.size() == 1) continue;
    const bool is_list =
        operand.is_constant() && operand.size() == x.dim(3) && operand.dim(-1) == x.dim(3);
    operand = is_list                        ? reordered(operand)
              : operand.shape() == x.shape() ? with_channel_order(operand, sizes, order, depth + 1)
                                             : Value();
    if (!operand) return {};
  }
  return emit_like(*node, inputs, *x);
}

inline Value depth_to_space(Node& node) {
  if (!node.is(Builtin::Transpose)) return {};
  const Node* view = only_from(node.inputs[0], Builtin::Reshape);
  Value image = view ? view->inputs[0] : node.inputs[0];
  const auto shuffle = layout::as_pixel_shuffle(
      simplest_shuffle(node.inputs[0].shape(), axes_in(node.inputs[1])), image.shape());
  if (!shuffle || !KernelLimits(Builtin::DepthToSpace, node.graph().options.target).takes(image))
    return {};
  if (!keeps_order(shuffle->channels, shuffle->order) &&
      !(image = with_channel_order(image, shuffle->channels, shuffle->order)))
    return {};
  const Dim block = shuffle->block;
  const Shape shape{image.dim(0), image.dim(1) * block, image.dim(2) * block,
                    floor_div(image.dim(3), block * block)};
  return reshape(emit(kDepthToSpace, {image}, shaped_like(image, shape), {block.number()}),
                 node.output().shape());
}

}  // namespace fusing

namespace passes {

struct Fuse {
  static constexpr std::string_view name = "Fuse";

  static void run(Graph& graph) {
    using namespace fusing;
    apply_rules(graph, {affine::into_producer, affine::merge_factors, merge_pads, same_padding});
    // Scaled inputs would cost a quantized product its precision.
    if (graph.options.quantize < Quantize::Dynamic || !graph.options.normalizations.empty())
      apply_rules(graph, {affine::into_consumer});
    apply_rules(
        graph, {affine::as_depthwise, activation, zeros_for_max_pool, depth_to_space, merge_views});
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
