// The largest or smallest elements along the last axis.
#pragma once

#include "onnx2lite/primitives/reduce.hpp"

ONNX2LITE_DETAIL_BEGIN

inline const Constant* evaluate_top_k(const Evaluation& e) {
  const Array data = e.input(0);
  const Array result = e.allocate();
  const int64_t length = e.shape(0).back().number();
  const int64_t count = e.result().shape().back().number();
  const auto is_larger = [&](int64_t a, int64_t b) { return reducing::is_below(data, b, data, a); };
  const Span<int64_t> order = e.arena.array<int64_t>(length);
  for (int64_t row = 0; row * count < result.size(); ++row) {
    std::iota(order.begin(), order.end(), row * length);
    stable_sort(e.arena, order, is_larger);
    for (int64_t i = 0; i < count; ++i) {
      if (e.output == 0) {
        result.copy_from(row * count + i, data, order[i], 1);
      } else {
        result.set_integer(row * count + i, order[i] - row * length);
      }
    }
  }
  return e.finish(result);
}

inline constexpr Primitive kTopK = describe(Builtin::TopK)
                                       .with_axes(AxisRule::LastAxis)
                                       .with_evaluator(evaluate_top_k)
                                       .with_values(ValueRule::Picks);

/// Elements in order, and where they came from as int32. Of equal ones the earlier comes first.
struct Ranking {
  Value values;
  Value positions;
};

/// The `count` largest elements along the last axis, the largest first.
inline Ranking top_k(Value x, Dim count) {
  Graph& graph = x.graph();
  require(graph, x.rank() > 0, {"a scalar has no axis to sort along"});
  require(graph, !surely_less(x.dim(-1), count),
          {"cannot take ", count, " elements from an axis of ", x.dim(-1)});
  const Shape shape = x.shape().with(x.rank() - 1, count);
  const Span<Value> results = emit(new_node(graph, kTopK, {x, dim_scalar(graph, count)},
                                            {shaped_like(x, shape), {Type::Int32, shape}}));
  return {results[0], results[1]};
}

/// The `count` smallest elements along the last axis, the smallest first.
inline Ranking bottom_k(Value x, Dim count) {
  // Flipping an integer's bits reverses the order too, and cannot overflow as negation can.
  const auto flipped = [](Value y) {
    return is_float(y.type()) ? -y : integer_scalar(y.graph(), y.type(), -1) - y;
  };
  const Ranking ranking = top_k(flipped(x), count);
  return {flipped(ranking.values), ranking.positions};
}

ONNX2LITE_DETAIL_END
