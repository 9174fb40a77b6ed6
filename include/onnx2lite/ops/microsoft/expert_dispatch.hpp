// Sends each token to the experts that it has chosen, and adds up what they give.
#pragma once

#include "onnx2lite/primitives/control_flow.hpp"
#include "onnx2lite/primitives/reduce.hpp"
#include "onnx2lite/primitives/top_k.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Each expert is the branch of an IF. So its layers have constant weights, which every kernel and
/// every quantization takes, and it costs nothing unless it is chosen.
///
/// No shape depends on the data. An expert takes a fixed number of tokens at a time, and a loop
/// goes on until the busiest has had all of its own.
class ExpertDispatch {
 public:
  /// From an expert's number and [rows, features] to the same shape.
  using Expert = FunctionRef<Value(int, Value)>;

  /// `x` is [tokens, features], and the choices are [tokens, choices]. One whose weight is not
  /// above `least_weight` is dropped.
  ExpertDispatch(Value x, const Ranking& choices, double least_weight, int experts, Expert expert)
      : graph_(x.graph()), x_(x), experts_(experts), expert_(expert) {
    const Value is_kept = choices.values > least_weight;
    weights_ = select(is_kept, choices.values, 0);
    chosen_ = select(is_kept, choices.positions, experts);
    const Value is_chosen = equal(unsqueeze(chosen_, 2), iota(graph_, experts + 1));
    members_ = sum_over(cast(is_chosen, Type::Int32), 1);
    loads_ = slice_axis(sum_over(members_, 0), 0, 0, experts);
  }

  Value mixture() const {
    const bool lacks_loops = graph_.backend().has(Flaw::Missing, Builtin::While);
    return lacks_loops || surely_at_most(x_.dim(0), kLeastRows) ? in_one_round() : in_rounds();
  }

 private:
  /// Up to so many rows, a layer takes about as long as reading its weights does.
  static constexpr int64_t kLeastRows = 8;

  /// An expert that any token has chosen takes them all.
  Value in_one_round() const {
    const Value tokens = positions_along(graph_, chosen_.shape(), 0);
    return one_round(
        loads_ > 0, x_, [&](int) { return x_; }, chosen_ * x_.dim(0) + tokens);
  }

  Value in_rounds() const {
    const Dim tokens = x_.dim(0);
    const Dim mean_load = floor_div(tokens, floor_div(experts_, chosen_.dim(1)));
    const Dim rows = minimum(tokens, mean_load + kLeastRows);
    // Each expert's own tokens in order, then the others; and where each choice is in that queue.
    const Value queues = top_k(transpose_matrices(members_), tokens).positions;
    const Value turns =
        gather(flatten(cumsum(members_, 0, true)),
               positions_along(graph_, chosen_.shape(), 0) * (experts_ + 1) + chosen_, 0);
    const Value seats = iota(graph_, rows);
    const Value idle = slice_axis(x_, 0, 0, rows);
    const Value capacity = dim_scalar(graph_, maximum(rows, 1));
    const Value last_token = dim_scalar(graph_, tokens - 1);
    const auto step = [&](Value round, Values sum) {
      const Value served = round * capacity;
      const Value seated = gather(queues, minimum(seats + served, last_token), 1);
      const Value seat = turns - served;
      const Value owner = select(logical_and(seat > -1, seat < capacity), chosen_, experts_);
      const Value part = one_round(
          served < loads_, idle,
          [&](int index) { return gather(x_, part_at(seated, 0, index), 0); },
          owner * capacity + maximum(seat, 0));
      return Iteration{graph_.arena.array(1, sum[0] + part)};
    };
    const Value rounds = floor_div(reshape(reduce_max(loads_, {0}), {}) + capacity - 1, capacity);
    const Value zero = full(graph_, x_.type(), x_.shape(), 0);
    return emit_while(rounds, {}, graph_.arena.array(1, zero), step)[0];
  }

  /// Runs the experts that have work. The others give `idle`, which nothing reads. `sources` has
  /// each choice's row among all results; any row after the last stands for zeros.
  Value one_round(Value has_work, Value idle, FunctionRef<Value(int)> rows_of,
                  Value sources) const {
    Vector<Value> results(graph_.arena);
    for (int index = 0; index < experts_; ++index) {
      results.append(choose(part_at(has_work, 0, index), [&](bool works) -> Values {
        return graph_.arena.array(1, works ? expert_(index, rows_of(index)) : idle);
      }));
    }
    results.push_back(full(graph_, x_.type(), {1, x_.dim(1)}, 0));
    const Value all = concat(results, 0);
    const Value picked = gather(all, minimum(sources, dim_scalar(graph_, all.dim(0) - 1)), 0);
    return sum_over(picked * unsqueeze(weights_, 2), 1);
  }

  Graph& graph_;
  Value x_;
  int experts_;
  Expert expert_;
  Value weights_;
  Value chosen_;   ///< A dropped choice goes to one more expert, which does not exist.
  Value members_;  ///< How often each token has chosen each of those.
  Value loads_;    ///< How many tokens each real one has.
};

ONNX2LITE_DETAIL_END
