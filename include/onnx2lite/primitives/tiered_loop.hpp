// A loop that goes along large tensors and stacks large results, in time that grows as they do.
#pragma once

#include "onnx2lite/primitives/control_flow.hpp"
#include "onnx2lite/primitives/pad.hpp"

ONNX2LITE_DETAIL_BEGIN

/// WHILE copies the whole stack in each iteration (kernels/while.cc), so its time grows with the
/// square of their number. Here an inner loop fills a short stack, and the loop around it stacks
/// those. A loop also copies what it reads when it starts, so each gets only its own rows.
class TieredLoop {
 public:
  /// From a row of each input and the state. Inputs may be null.
  using Step = FunctionRef<Iteration(Values, Values)>;

  TieredLoop(Graph& graph, Dim least_count) : graph_(graph), rounds_{maximum(least_count, 1)} {
    if (graph.backend().has(Flaw::Missing, Builtin::While)) return;
    while (rounds_.size() < kMostTiers && !surely_at_most(rounds_.back(), kRounds)) {
      const Dim all = rounds_.back();
      rounds_.back() = minimum(all, kRounds);
      rounds_.push_back(ceil_div(all, kRounds));
    }
  }

  /// The rows that each input must have. It is at least 1, and makes all inner loops equally long.
  Dim count() const { return product(rounds_); }

  /// The final state, then the stacks of what `step` scans, which are floats of these shapes.
  Values run(Values inputs, Values state, Span<const Shape> shapes, Step step) const {
    const auto on_rows = [&](Value index, Values before) {
      return step(rows_at(inputs, index), before);
    };
    if (const auto results = try_unrolling(dim_scalar(graph_, count()), {}, state, on_rows))
      return *results;
    return loop(rounds_.size() - 1, inputs, state, shapes, step);
  }

 private:
  static constexpr int64_t kRounds = 8;  ///< The most in any loop but the outermost.
  static constexpr int kMostTiers = 3;

  Values rows_at(Values inputs, Value positions) const {
    const Span<Value> rows = graph_.arena.copy(inputs);
    for (Value& x : rows) x = x ? gather(x, positions, 0) : x;
    return rows;
  }

  Values loop(int tier, Values inputs, Values state, Span<const Shape> shapes, Step step) const {
    const Dim span = product(rounds_.first(tier));
    const auto results_from = [&](Value first, Values before) {
      if (tier > 0)
        return loop(tier - 1, rows_at(inputs, first + iota(graph_, span)), before, shapes, step);
      const Iteration iteration = step(rows_at(inputs, first), before);
      return flow::gathered(graph_.arena, iteration.state, iteration.scanned, 1);
    };
    const auto round = [&](Value number, Values before) {
      const Value first = number * dim_scalar(graph_, span);
      const Span<Value> after = graph_.arena.copy(results_from(first, before.first(state.size())));
      for (int i = state.size(); i < after.size(); ++i) {
        const Value rest = dim_list(graph_, zeros(after[i].rank() - 1));
        after[i] = update_slice(before[i], after[i], concat({flatten(first), rest}, 0));
      }
      return Iteration{after};
    };
    Vector<Value> variables(graph_.arena);
    variables.append(state);
    for (const Shape& shape : shapes) variables.push_back(blank(span * rounds_[tier], shape));
    return emit_while(dim_scalar(graph_, rounds_[tier]), {}, variables, round);
  }

  /// PAD is many times as fast as the BROADCAST_TO of full().
  Value blank(Dim rows, const Shape& shape) const {
    return pad_axis(full(graph_, Type::Float32, Shape{1} + shape, 0), 0, 0, rows - 1);
  }

  Graph& graph_;
  Shape rounds_;  ///< Of each loop, from the innermost outwards.
};

ONNX2LITE_DETAIL_END
