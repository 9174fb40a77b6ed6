// Gives the kernels less to do: fewer layers, fewer copies between them, and no idle guards.
#pragma once

#include "onnx2lite/backends/xnnpack/attention.hpp"
#include "onnx2lite/backends/xnnpack/chained_layers.hpp"
#include "onnx2lite/backends/xnnpack/parallel_layers.hpp"
#include "onnx2lite/backends/xnnpack/pool_padding.hpp"
#include "onnx2lite/backends/xnnpack/shuffles.hpp"
#include "onnx2lite/passes/pass.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace spare_work {
using namespace pattern;

/// By signs alone, which no rounding upsets. An upper bound may be there to catch just that.
inline Value drop_idle_floor(const Match& m) { return is_never_negative(m[X]) ? m[X] : Value(); }

inline constexpr Pattern kNotPositive =
    kAny.where([](Value c) { return uniform_number(c).value_or(1) <= 0; });

inline constexpr Rule kRules[] = {
    parallel_layers::kMergeSummedLayers,
    {"drop_idle_floor", "Drops a RELU, or a floor of 0 or less, under what cannot be negative",
     relu(X).allowing(kSameBits), drop_idle_floor},
    {"drop_idle_floor", "", maximum(X, kNotPositive).allowing(kSameBits), keeps_shape_of_x,
     drop_idle_floor},
    fast_attention::kZeroRowsAfterProduct,
    pool_padding::kPoolWithoutPad,
    chained_layers::kPoolBeforeLayer,
    chained_layers::kLayerBeforeResize};

}  // namespace spare_work

namespace passes {

struct SpareWork : Pass {
  static constexpr std::string_view name = "SpareWork";
  static constexpr Slot slot = Slot::Restructuring;
  static constexpr Rules rules[] = {spare_work::kRules, chained_layers::kMergeChainedLayers,
                                    parallel_layers::kSplitLayer, parallel_layers::kMergeThinHeads,
                                    kFoldShuffles};

  static void run(Graph& graph) {
    using namespace parallel_layers;
    apply_rules(graph, spare_work::kRules);
    apply_rules(graph, chained_layers::kMergeChainedLayers);
    const SplitLayers split(graph);
    const ThinHeads heads(graph);
    const auto part = [&](const Match& m) { return split.part(m.root()); };
    const auto merged = [&](const Match& m) { return heads.merged(m.root()); };
    rewrite(graph, [&](Node& node) {
      if (try_rule(node, kSplitLayer, part) || try_rule(node, kMergeThinHeads, merged))
        count_pattern(graph);
    });
    fold_shuffles(graph);
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
