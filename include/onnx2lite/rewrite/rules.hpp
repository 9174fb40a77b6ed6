// A rule is a rewrite that a graph can do without. It has a name, by which Options::debugging
// switches it off, and holds for all inputs or checks the condition under which it does.
#pragma once

#include "onnx2lite/rewrite/sweep.hpp"

ONNX2LITE_DETAIL_BEGIN

/// For the command, which refuses a misspelt one. A test holds this list against the source.
inline constexpr std::string_view kRuleNames =
    "affine_as_depthwise affine_into_consumer affine_into_producer broadcast_by_product "
    "carry_labels deal_by_transpose depth_to_space drop_idle_floor dynamic_product "
    "fold_across_rounding fold_columns fold_repeated_heads fold_shuffles fold_strided_stem "
    "fuse_activation gate_of_mish gather_runs integer_kernel integer_spelling join_with_zeros "
    "keep_last_round l2_norm lengthen_rows mean_of_sum merge_factors merge_pads merge_slices "
    "merge_summed_layers merge_thin_heads merge_views mirror_by_slices only_needed_rows "
    "pad_by_joining pool_without_pad postpone_broadcast product_with_itself rectifier "
    "same_padding scale_queries_only search_layouts shorten_conversions skip_half_rounding "
    "slice_of_join spelt_activation split_depth_multiplier split_large_depthwise split_layer "
    "thin_result_by_depthwise tie_embeddings upsample_by_joining zeros_for_max_pool";

struct Rule {
  const char* name;
  /// Gives what is to take the node's place, or null. For several results it calls replace()
  /// itself.
  Value (*apply)(Node&);
};

/// Counts a pattern for the report of the pass that is running.
inline void count_pattern(Graph& graph, bool is_rewritten = true) {
  if (graph.conversion.passes.empty()) return;
  ++graph.conversion.passes.back().matched;
  graph.conversion.passes.back().rewritten += is_rewritten ? 1 : 0;
}

inline bool may_apply(const Graph& graph, std::string_view rule) {
  const Debugging& debugging = graph.options().debugging;
  if (debugging.stop_after && graph.conversion.rewrite_count >= *debugging.stop_after) return false;
  return !any_of(debugging.disabled_rules, [&](const std::string& name) { return name == rule; });
}

inline void note_applied(Graph& graph, const char* rule) {
  if (++graph.conversion.rewrite_count != graph.options().debugging.stop_after) return;
  warn(graph, WarningCode::RewritesStopped,
       {"rewrite ", graph.conversion.rewrite_count, " is the last: ", rule});
}

/// For a rule that needs more than the node. Returns whether it replaced the node.
inline bool try_rule(Node& node, const char* name, FunctionRef<Value()> apply) {
  if (!may_apply(node.graph(), name)) return false;
  if (const Value result = apply()) replace(node, result);
  if (node.is_replaced) note_applied(node.graph(), name);
  return node.is_replaced;
}

inline bool try_rule(Node& node, const Rule& rule) {
  return try_rule(node, rule.name, [&] { return rule.apply(node); });
}

/// Tries `rules` on each node until one replaces it.
inline void apply_rules(Graph& graph, Span<const Rule> rules) {
  rewrite(graph, [&](Node& node) {
    if (any_of(rules, [&](const Rule& rule) { return try_rule(node, rule); })) count_pattern(graph);
  });
}

/// The same for a replacement that the target needs, and that therefore cannot be switched off.
inline void apply_lowering(Graph& graph, FunctionRef<Value(Node&)> lower) {
  rewrite(graph, [&](Node& node) {
    const Value result = lower(node);
    if (!result) return;
    replace(node, result);
    count_pattern(graph);
  });
}

ONNX2LITE_DETAIL_END
