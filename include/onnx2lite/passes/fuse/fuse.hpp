// Merges neighbours into one operator, once the layout is settled.
#pragma once

#include "onnx2lite/ir/versions.hpp"
#include "onnx2lite/passes/fuse/pads.hpp"
#include "onnx2lite/passes/fuse/pixel_shuffle.hpp"
#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/primitives/functions.hpp"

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
