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
  if (!is_activation(node)) return {};
  const Value x = node.inputs[0];
  const Node* producer = x->uses == 1 && !is_quantized(x) ? x->producer : nullptr;
  if (!producer || !producer->has_option(option::kActivation) ||
      producer->activation() != Activation::None)
    return {};
  const Graph& graph = node.graph();
  if (!runtime_has(graph, *producer->primitive, When::Activated)) return {};
  if (producer->is(Builtin::TransposeConv) && !graph.backend().activates_transposed_convolution)
    return {};
  Node& fused = copy_of(*producer, producer->inputs, *x);
  set_option(fused, option::kActivation, node.primitive->as_activation);
  return emit(fused)[0];
}

inline constexpr Rule kIntoProducer{"affine_into_producer", affine::into_producer};
inline constexpr Rule kActivation{"fuse_activation", activation};

}  // namespace fuse

namespace passes {

struct Fuse : Pass {
  static constexpr std::string_view name = "Fuse";
  static constexpr Stage stage = Stage::Fuse;

  static void run(Graph& graph) {
    using namespace fuse;
    apply_rules(graph, {kIntoProducer, Rule{"merge_factors", affine::merge_factors},
                        Rule{"merge_pads", merge_pads}, kSamePadding});
    // Scaled inputs would cost a quantized product its precision.
    const Quantize mode = graph.options().quantize;
    const bool keeps_float_products = mode == Quantize::None || mode == Quantize::Float16;
    if (keeps_float_products || !graph.options().normalizations.empty())
      apply_rules(graph, {Rule{"affine_into_consumer", affine::into_consumer}});
    apply_rules(graph, {Rule{"affine_as_depthwise", affine::as_depthwise}, kActivation,
                        Rule{"zeros_for_max_pool", zeros_for_max_pool},
                        Rule{"depth_to_space", depth_to_space}, kMergeViews});
  }
};

/// The part of Fuse that most small networks need: a layer takes in what follows it.
struct FuseLayers : Pass {
  static constexpr std::string_view name = "FuseLayers";
  static constexpr Stage stage = Stage::Fuse;

  static void run(Graph& graph) {
    apply_rules(graph, {fuse::kIntoProducer, fuse::kActivation, kMergeViews});
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
