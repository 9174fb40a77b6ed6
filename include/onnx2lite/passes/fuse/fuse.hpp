// Merges neighbours into one operator, once the layout is settled.
#pragma once

#include "onnx2lite/ir/versions.hpp"
#include "onnx2lite/passes/fuse/pads.hpp"
#include "onnx2lite/passes/fuse/pixel_shuffle.hpp"
#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/primitives/functions.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace fuse {

inline Value activation(Node& node) {
  const Value x = node.data();
  const Node* producer = x->producer;
  if (!is_activation(node) || is_quantized(x) || !producer->has_option(option::kActivation))
    return {};
  const Graph& graph = node.graph();
  if (!runtime_has(graph, *producer->primitive, When::Activated)) return {};
  Node& fused = copy_of(*producer, producer->inputs, *x);
  set_option(fused, option::kActivation, node.primitive->as_activation);
  return emit(fused)[0];
}

inline constexpr Rule kActivation{
    "fuse_activation", "Fuses an activation into the operator before it",
    op(Trait::kMonotone, {any_op()}).allowing(kAnyElements), activation};

inline constexpr Rule kFirstRules[] = {affine::kIntoProducer, affine::kMergeFactors, kMergePads,
                                       kSamePadding};
inline constexpr Rule kLastRules[] = {affine::kAsDepthwise, kActivation, kZerosForMaxPool,
                                      kTransposeAsDepthToSpace, kMergeViews};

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
