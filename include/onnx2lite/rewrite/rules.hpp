// A rule is a rewrite that a graph can do without. It has a name, by which Options::debugging
// switches it off, and holds for all inputs or checks the condition under which it does.
#pragma once

#include "onnx2lite/ir/sweep.hpp"
#include "onnx2lite/rewrite/pattern.hpp"

ONNX2LITE_DETAIL_BEGIN

struct Rule {
  /// These give what is to take the root's place, or null. For several results they call replace().
  using Replacement = Value (*)(const Match&);
  using NodeReplacement = Value (*)(Node&);
  using Condition = bool (*)(const Match&);

  /// Without a replacement, it gets one from its pass, which looks at the whole graph first.
  constexpr Rule(const char* id, const char* does, const Pattern& form = Pattern(),
                 Replacement build = nullptr)
      : name(id), summary(kExplains ? does : nullptr), pattern(form), replacement(build) {}
  constexpr Rule(const char* id, const char* does, const Pattern& form, Condition only_if,
                 Replacement build)
      : Rule(id, does, form, build) {
    condition = only_if;
  }
  constexpr Rule(const char* id, const char* does, const Pattern& form, NodeReplacement build)
      : Rule(id, does, form) {
    node_replacement = build;
  }
  /// It sees every node, and the matcher demands nothing for it.
  constexpr Rule(const char* id, const char* does, NodeReplacement build)
      : Rule(id, does, Pattern(), build) {}

  const char* name;  ///< Several forms of one rule share it, and the first has the summary.
  const char* summary;
  Pattern pattern;
  Replacement replacement;
  Condition condition = nullptr;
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

inline bool has_stopped(const Graph& graph) {
  const std::optional<int64_t>& last = graph.options().debugging.stop_after;
  return last && graph.conversion.rewrite_count >= *last;
}

inline bool is_disabled(const Graph& graph, std::string_view rule) {
  return any_of(graph.options().debugging.disabled_rules,
                [&](const std::string& name) { return name == rule; });
}

inline bool may_apply(const Graph& graph, std::string_view rule) {
  return !has_stopped(graph) && !is_disabled(graph, rule);
}

inline void note_applied(Graph& graph, const char* rule) {
  if (++graph.conversion.rewrite_count != graph.options().debugging.stop_after) return;
  graph.conversion.last_rule = rule;
  warn(graph, WarningCode::RewritesStopped,
       {"rewrite ", graph.conversion.rewrite_count, " is the last: ", rule});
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

/// One sweep.
inline void apply_rules(Graph& graph, Rules rules) {
  rewrite(graph, [&](Node& node) {
    if (try_rules(node, rules)) count_pattern(graph);
  });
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
