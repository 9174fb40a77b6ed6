// Running sums and products.
#pragma once

#include "onnx2lite/ir/kernel_limits.hpp"
#include "onnx2lite/ops/runtime_axes.hpp"
#include "onnx2lite/primitives/control_flow.hpp"
#include "onnx2lite/primitives/functions.hpp"

ONNX2LITE_DETAIL_BEGIN

/// `along` of input 0 and the axis that input 1 gives, also if that arrives at run time.
inline Value along_given_axis(const Call& call, FunctionRef<Value(Value, int)> along) {
  const Value x = call.input(0, 1);
  const Dim axis = call.size_input(1);
  if (axis.is_known()) return along(x, call.axis(axis, x.rank()));
  const Dim wrapped = floor_mod(axis, x.rank());
  if (is_resizable(call.graph)) {
    // A reshape by the axis would make every later shape wait for the call.
    Value y = along(x, 0);
    for (int i = 1; i < x.rank(); ++i)
      y = select(equal(dim_scalar(call.graph, wrapped), i), along(x, i), y);
    return y;
  }
  Shape parts = ones(3);
  for (int i = 0; i < x.rank(); ++i) {
    parts[0] = parts[0] * size_or_one(one_if_less(i, wrapped), x.dim(i));
    parts[1] = parts[1] * size_or_one(one_if_equal(i, wrapped), x.dim(i));
    parts[2] = parts[2] * size_or_one(one_if_less(wrapped, i), x.dim(i));
  }
  return reshape(along(reshape(x, parts), 1), x.shape());
}

/// Multiplies in order, because a product of later factors alone may overflow where no prefix does.
inline Value running_product(Value x, int axis, bool is_exclusive) {
  if (x.size() == 0) return x;
  Graph& graph = x.graph();
  const Value rows = move_axis(x, axis, 0);
  const auto step = [&](Value iteration, Values state) {
    const Values next = graph.arena.array(1, state[0] * row_at(rows, iteration));
    return Iteration{next, is_exclusive ? graph.arena.array(1, state[0]) : next};
  };
  const Values first = graph.arena.array(1, full(graph, x.type(), rows.shape().from(1), 1));
  return move_axis(repeat(dim_scalar(graph, rows.dim(0)), {}, first, step)[1], 0, axis);
}

/// log(exp(a) + exp(b))
inline Value log_add_exp(Value a, Value b) {
  const Value larger = maximum(a, b);
  return select(abs(larger) < HUGE_VAL, larger + log1p_of_fraction(exp(-abs(a - b))), larger);
}

/// Each iteration doubles the span that an element covers, so errors grow only logarithmically.
inline Value running_log_sum_exp(Value x, int axis) {
  if (x.size() == 0) return x;
  Graph& graph = x.graph();
  const Value length = dim_scalar(graph, x.dim(axis));
  const auto step = [&](Value, Values state) {
    const Value earlier = iota(graph, x.dim(axis)) - state[1];
    const Value sums = log_add_exp(state[0], gather(state[0], maximum(earlier, 0), axis));
    const Span<Value> next = graph.arena.array(2, state[1] * 2);
    next[0] = select(along_axis(earlier < 0, axis, x.rank()), state[0], sums);
    return Iteration{next, {}, next[1] < length};
  };
  int trip_count = 1;
  while (trip_count < 30 && !surely_at_most(x.dim(axis), int64_t{1} << trip_count)) ++trip_count;
  const Values first = graph.arena.copy(Values{x, dim_scalar(graph, 1)});
  const Value sums = repeat(dim_scalar(graph, trip_count), {}, first, step)[0];
  return select(cumsum(cast(not_equal(x, x), Type::Float32), axis) > 0, NAN, sums);
}

namespace ops {

struct CumSum {
  static constexpr OpInfo info{"CumSum", 11, "exclusive reverse", "CUMSUM"};
  static Value build(Call& call) {
    return along_given_axis(call, [&](Value x, int axis) {
      return cumsum(x, axis, call.flag("exclusive"), call.flag("reverse"));
    });
  }
};

struct CumProd {
  static constexpr OpInfo info = delicate({"CumProd", 26, "exclusive reverse", "WHILE MUL"});
  static Value build(Call& call) {
    return along_given_axis(call, [&](Value x, int axis) {
      const auto in_order = [&](Value v) { return call.flag("reverse") ? reverse(v, axis) : v; };
      return in_order(running_product(in_order(x), axis, call.flag("exclusive")));
    });
  }
};

struct LogCumSumExp {
  static constexpr OpInfo info = delicate({"LogCumSumExp", 29, "axis", "GATHER EXP WHILE"});
  static Value build(Call& call) {
    return running_log_sum_exp(call.input(0, 1), call.axis_of(call.input(0), 0));
  }
};

}  // namespace ops

ONNX2LITE_DETAIL_END
