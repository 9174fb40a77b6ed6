// The range analysis for a pass over a whole graph, which also sees how loops and tables use
// values.
#pragma once

#include "onnx2lite/analysis/ranges.hpp"

ONNX2LITE_DETAIL_BEGIN

template <class Result>
class GraphRanges {
 public:
  /// The graph is pruned.
  GraphRanges(Graph& graph, const Premise<Result>& premise)
      : premise_(premise), analysis_(graph, premise) {
    if (kIsGuess) bound_ids_by_tables(graph);
    bound_loops(graph.main, 0);
  }

  Result of(Value x) { return Result{analysis_.of(x)}; }

  /// For a tensor that takes the place of another.
  void inherit(Value fresh, Value old) {
    const Range range = analysis_.of(old);
    analysis_.noted(fresh) = range;
  }

 private:
  static constexpr bool kIsGuess = std::is_same_v<Result, GuessedRange>;

  /// What wrapped_positions() was given, if it made `x`.
  static Value before_wrapping(Value x) {
    const Node* difference = x.made_by(Builtin::Sub);
    const Node* lengths = difference ? difference->rhs().made_by(Builtin::Mul) : nullptr;
    const Node* floor = lengths ? lengths->lhs().made_by(Builtin::Maximum) : nullptr;
    return floor && is_all(floor->rhs(), -1) ? difference->lhs() : x;
  }

  /// A table tells how large its ids may be. If it is sure to see them all, they are no larger.
  void bound_ids_by_tables(Graph& graph) {
    for_each_node(graph.main, [&](const Node& node) {
      if (!node.is(Builtin::Gather)) return;
      const Dim rows = node.data().dim(node.option(option::kAxis).integer());
      bool sees_all = node.block == &graph.main;
      Value ids = node.indices();
      constexpr int kMostSteps = 16;
      for (int step = 0; step < kMostSteps && ids->producer; ++step) {
        ids = before_wrapping(ids);
        const Node* source = ids->producer;
        if (!source) break;
        const bool keeps_all = is_rearrangement(*source) || source->is(Builtin::Cast);
        const bool shifts = source->has(Trait::kAdds) && source->rhs().is_constant();
        if (!keeps_all && !shifts && !only_copies(*source) && !only_selects(*source)) break;
        sees_all &= keeps_all;
        ids = data_of(*source)->constant && source->inputs.size() > 1 ? source->inputs.back()
                                                                      : data_of(*source);
      }
      if (!rows.is_known() || ids->producer || ids->constant) return;
      const auto count = static_cast<double>(rows.number());
      const Range range = around_zero(sees_all ? count : std::max(count, premise_.integers));
      analysis_.noted(ids) = analysis_.noted(ids).with(range);
    });
  }

  void bound_loops(const Block& block, int depth) {
    for (const Node* node : block.nodes) {
      if (node->is(Builtin::While)) {
        bound_variables(*node, depth);
      } else {
        for (const Block* body : node->bodies) bound_loops(*body, depth);
      }
    }
  }

  /// Nothing is proved of a loop's variables. Of usual ones, two rounds show which of them double
  /// each time, and so outgrow any type.
  void bound_variables(const Node& loop, int depth) {
    constexpr int kMostNested = 3;  // The work grows exponentially with the depth.
    const int rounds = kIsGuess && depth < kMostNested ? 3 : 1;
    const Block& step = *loop.bodies[1];
    for (int round = 0; round < rounds; ++round) {
      for (int i = 0; i < loop.outputs.size(); ++i) {
        const Type type = loop.outputs[i].type();
        const Range before = round == 0 ? analysis_.unknown(type) : analysis_.of(loop.outputs[i]);
        const Range after = analysis_.of(round == 0 ? loop.inputs[i] : step.outputs[i]);
        const bool doubles = round == 2 && after.magnitude() >= 2 * before.magnitude();
        const bool is_free = !kIsGuess || (doubles && is_integer(type));
        analysis_.noted(loop.outputs[i]) = is_free ? range_of_type(type) : before.with(after);
      }
      for (const Block* body : loop.bodies) {
        for_each_node(*body, [&](const Node& node) {
          for (const Value y : node.outputs) analysis_.noted(y) = {};
        });
        for (int i = 0; i < body->inputs.size(); ++i) inherit(body->inputs[i], loop.outputs[i]);
        bound_loops(*body, depth + 1);
      }
    }
  }

  const Assumptions& premise_;
  RangeAnalysis analysis_;
};

ONNX2LITE_DETAIL_END
