// Merges neighbours into one operator, once the layout is settled.
#pragma once

#include "onnx2lite/ir/versions.hpp"
#include "onnx2lite/passes/fuse/affine.hpp"
#include "onnx2lite/passes/fuse/pads.hpp"
#include "onnx2lite/passes/layout/order.hpp"
#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/primitives/resize.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace fuse {
using namespace pattern;

inline constexpr Rule kActivation{
    "fuse_activation", "Fuses an activation into the operator before it",
    op(Trait::kMonotone, {any_op()}).allowing(kAnyElements), [](Node& node) {
      const Value x = node.data();
      const Node& producer = *x->producer;
      const bool has_room = !is_quantized(x) && producer.has_option(option::kActivation);
      if (!is_activation(node) || !has_room ||
          !runtime_has(node.graph(), *producer.primitive, When::Activated))
        return Value();
      return emit_like(producer, producer.inputs, *x,
                       {{option::kActivation, node.primitive->as_activation}});
    }};

/// `x` with its channels, seen as `sizes`, in another order. The convolution that makes them takes
/// that into its weights. Null if there is none.
inline Value with_channel_order(Value x, const Shape& sizes, const Axes& order, int depth = 0) {
  constexpr int kDeepest = 8;
  const auto reordered = [&](Value list) {
    const Value parts = reshape(list, sizes + Shape{floor_div(list.size(), x.dim(3))});
    return reshape(transpose(parts, order + Axes{sizes.size()}), list.shape());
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

/// A transpose can be a DEPTH_TO_SPACE, once the weights before it have taken its channel order.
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

inline constexpr Rule kFirstRules[] = {affine::kIntoProducer, affine::kMergeFactors, kMergePads,
                                       kSamePadding};
inline constexpr Rule kLastRules[] = {
    affine::kAsDepthwise,
    kActivation,
    kZerosForMaxPool,
    {"depth_to_space", "Makes a DEPTH_TO_SPACE of a pixel shuffle's transpose",
     op(Builtin::Transpose).allowing(kAnyElements), depth_to_space},
    kMergeViews};

}  // namespace fuse

namespace passes {

struct Fuse : Pass {
  static constexpr std::string_view name = "Fuse";
  static constexpr Rules rules[] = {fuse::kFirstRules, affine::kIntoConsumer, fuse::kLastRules};

  static void run(Graph& graph) {
    apply_rules(graph, fuse::kFirstRules);
    // Scaled inputs would cost a quantized product its precision.
    const Quantize mode = graph.options().quantize;
    const bool keeps_float_products = mode == Quantize::None || mode == Quantize::Float16;
    if (keeps_float_products || !graph.options().normalizations.empty())
      apply_rules(graph, affine::kIntoConsumer);
    apply_rules(graph, fuse::kLastRules);
  }
};

/// The part of Fuse that most small networks need: a layer takes in what follows it.
struct FuseLayers : Pass {
  static constexpr std::string_view name = "FuseLayers";
  static constexpr Rule rules[] = {affine::kIntoProducer, fuse::kActivation, kMergeViews};

  static void run(Graph& graph) { apply_rules(graph, rules); }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
