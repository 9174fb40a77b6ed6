// A rule is a rewrite that a graph can do without. It has a name, by which Options::debugging
// switches it off, and holds for all inputs or checks the condition under which it does.
#pragma once

#include "onnx2lite/rewrite/pattern.hpp"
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
  /// These give what is to take the root's place, or null. For several results they call replace().
  using Replacement = Value (*)(const Match&);
  using NodeReplacement = Value (*)(Node&);
  using Condition = bool (*)(const Match&);

  /// A rule whose pass has to look at the whole graph first gets its replacement from that pass.
  constexpr Rule(const char* rule_name, const char* does, const Pattern& form = Pattern(),
                 Replacement replace_with = nullptr, Condition only_if = nullptr)
      : name(rule_name),
        summary(kExplains ? does : nullptr),
        pattern(form),
        condition(only_if),
        replacement(replace_with) {}
  constexpr Rule(const char* rule_name, const char* does, const Pattern& form,
                 NodeReplacement replace_with)
      : Rule(rule_name, does, form) {
    node_replacement = replace_with;
  }
  /// It sees every node, and the matcher demands nothing for it.
  constexpr Rule(const char* rule_name, const char* does, NodeReplacement replace_with)
      : Rule(rule_name, does, Pattern(), replace_with) {}
  constexpr Rule(const char* rule_name, NodeReplacement f) : Rule(rule_name, "", f) {}

  const char* name;  ///< Several forms of one rule share it, and the first has the summary.
  const char* summary;
  Pattern pattern;
  Condition condition;
  Replacement replacement;
  NodeReplacement node_replacement = nullptr;
};

/// One rule, or an array of them. A pass names all that it may apply as its `rules`: a list of Rule
/// or of Rules.
struct Rules : Span<const Rule> {
  constexpr Rules(const Rule& rule) : Span(&rule, 1) {}
  constexpr Rules(Span<const Rule> rules) : Span(rules) {}
  template <int kCount>
  constexpr Rules(const Rule (&rules)[kCount]) : Span(rules, kCount) {}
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

/// Returns whether it replaced the node.
inline bool try_rule(Node& node, const Rule& rule, FunctionRef<Value(const Match&)> replacement) {
  for (int way = 0; way < rule.pattern.ways && !node.is_replaced; ++way) {
    const Match match(rule.pattern, node.output(), way);
    if (!match || !may_apply(node.graph(), rule.name)) continue;
    if (rule.condition && !rule.condition(match)) continue;
    if (const Value result = replacement(match)) replace(node, result);
    if (node.is_replaced) note_applied(node.graph(), rule.name);
  }
  return node.is_replaced;
}

/// Tries the rules whose root the node may be, until one replaces it.
inline bool try_rules(Node& node, Rules rules) {
  return any_of(rules, [&](const Rule& rule) {
    return rule.pattern.steps[0].admits(node) && try_rule(node, rule, [&](const Match& match) {
             return rule.replacement ? rule.replacement(match) : rule.node_replacement(node);
           });
  });
}

inline bool try_rule(Node& node, const Rule& rule) { return try_rules(node, rule); }

/// One sweep.
inline void apply_rules(Graph& graph, Rules rules) {
  rewrite(graph, [&](Node& node) {
    if (try_rules(node, rules)) count_pattern(graph);
  });
}

inline void apply_rules(Graph& graph, std::initializer_list<Rule> rules) {
  apply_rules(graph, Span<const Rule>(rules));
}

inline void apply_rule(Graph& graph, const Rule& rule,
                       FunctionRef<Value(const Match&)> replacement) {
  rewrite(graph, [&](Node& node) {
    if (try_rule(node, rule, replacement)) count_pattern(graph);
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
