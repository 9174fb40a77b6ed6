// Reductions and running sums. A reduced axis stays, with length 1; squeeze() drops it.
#pragma once

#include <cmath>

#include "onnx2lite/primitives/slice.hpp"

ONNX2LITE_DETAIL_BEGIN
inline constexpr OptionsTable kReducerOptions = options_table(UnionTag{27}, option::kKeepDims);
inline constexpr OptionsTable kArgMaxOptions = options_table(UnionTag{40}, option::kOutputType);
inline constexpr OptionsTable kArgMinOptions = options_table(UnionTag{57}, option::kOutputType);
inline constexpr OptionsTable kCumsumOptions =
    options_table(UnionTag{102}, option::kExclusive, option::kReverse);

namespace reducing {

/// How two elements become one. Bools are the integers 0 and 1.
enum class Step { Add, Multiply, Maximum, Minimum };

constexpr Step step_of(Builtin builtin) {
  if (builtin == Builtin::ReduceProd) return Step::Multiply;
  if (builtin == Builtin::ReduceMax || builtin == Builtin::ReduceAny) return Step::Maximum;
  if (builtin == Builtin::ReduceMin || builtin == Builtin::ReduceAll) return Step::Minimum;
  return Step::Add;
}

/// A formula does not wrap, as sums in narrow and unsigned types do.
constexpr bool folds_symbols(Type type) { return !is_integer(type) || is_size_type(type); }

inline bool is_below(const Array& a, int64_t i, const Array& b, int64_t j) {
  if (is_float(a.type())) return a.real(i) < b.real(j);
  const int64_t bias = a.type() == Type::Uint64 ? INT64_MIN : 0;
  return (a.integer(i) ^ bias) < (b.integer(j) ^ bias);
}

/// total[i] = step(total[i], x[j]). Integers wrap.
inline void accumulate(Step step, const Array& total, int64_t i, const Array& x, int64_t j) {
  const bool adds = step == Step::Add;
  if (total.type() == kSymbols) {
    const Dim a = total.dim(i);
    const Dim b = x.dim(j);
    if (adds || step == Step::Multiply) return total.set_dim(i, adds ? a + b : a * b);
    total.set_dim(i, step == Step::Maximum ? maximum(a, b) : minimum(a, b));
  } else if (step == Step::Maximum || step == Step::Minimum) {
    const bool is_beyond =
        step == Step::Maximum ? is_below(total, i, x, j) : is_below(x, j, total, i);
    if (is_beyond || std::isnan(x.real(j))) total.set_from(i, x, j);
  } else if (is_float(total.type())) {
    total.set_real(i, adds ? total.real(i) + x.real(j) : total.real(i) * x.real(j));
  } else {
    const auto a = static_cast<uint64_t>(total.integer(i));
    const auto b = static_cast<uint64_t>(x.integer(j));
    total.set_integer(i, static_cast<int64_t>(adds ? a + b : a * b));
  }
}

/// Reduces `x`, which has elements, from one static shape to another.
inline Array reduced(Arena& arena, Step step, const Array& x, const Shape& from, const Shape& to) {
  // Floats add up in double, so that long sums lose nothing.
  const Type type = is_float(x.type()) ? Type::Float64 : x.type();
  const Array total = Array::allocate(arena, type, product(to).number());
  // The last axes are all reduced or all kept, so the position of a run is worked out once.
  const bool reduces_run = to.empty() || to.back() == 1;
  int64_t run = 1;
  for (int axis = from.size(); axis-- > 0 && (to[axis] == 1) == reduces_run;)
    run *= from[axis].number();
  for (int64_t j = 0; j < x.size(); j += run) {
    int64_t i = 0;
    int64_t rest = j;
    int64_t stride = 1;
    bool is_first = true;
    for (int axis = from.size(); axis-- > 0; rest /= from[axis].number()) {
      const int64_t position = rest % from[axis].number();
      is_first &= to[axis] != 1 || position == 0;
      i += position % to[axis].number() * stride;
      stride *= to[axis].number();
    }
    for (int64_t k = 0; k < run; ++k) {
      const int64_t target = reduces_run ? i : i + k;
      if (is_first && (k == 0 || !reduces_run)) {
        total.set_from(target, x, j + k);
      } else {
        accumulate(step, total, target, x, j + k);
      }
    }
  }
  return total;
}

inline const Constant* evaluate_reduction(const Evaluation& e) {
  const Array x = e.input(0);
  if (x.size() == 0) return nullptr;
  const Array total =
      reduced(e.arena, step_of(e.node.builtin()), x, e.shape(0), e.result().shape());
  const int64_t count = e.node.is(Builtin::Mean) ? x.size() / total.size() : 1;
  const Array result = e.allocate();
  for (int64_t i = 0; i < result.size(); ++i) {
    if (is_float(x.type())) {
      result.set_real(i, total.real(i) / to_double(count));
    } else {
      result.set_integer(i, total.integer(i) / count);
    }
  }
  return e.finish(result);
}

/// The elements along one axis at one position of all the others.
struct Lane {
  int64_t number;  ///< Counts the lanes in row-major order.
  int64_t first;
  int64_t step;
  int64_t length;

  int64_t operator[](int64_t position) const { return first + position * step; }
};

inline void for_each_lane(const Shape& shape, int axis, FunctionRef<void(const Lane&)> visit) {
  const int64_t length = shape[axis].number();
  const int64_t step = product(shape.from(axis + 1)).number();
  const int64_t count = product(shape.without(axis)).number();
  for (int64_t i = 0; i < count; ++i) visit({i, i / step * step * length + i % step, step, length});
}

inline int listed_axis(const Evaluation& e) { return static_cast<int>(e.input(1).integer(0)); }

inline const Constant* evaluate_position(const Evaluation& e) {
  const Array x = e.input(0);
  const Array result = e.allocate();
  for_each_lane(e.shape(0), listed_axis(e), [&](const Lane& lane) {
    int64_t best = 0;
    for (int64_t i = 1; i < lane.length; ++i) {
      const bool is_better = e.node.is(Builtin::ArgMax) ? is_below(x, lane[best], x, lane[i])
                                                        : is_below(x, lane[i], x, lane[best]);
      if (is_better) best = i;
    }
    result.set_integer(lane.number, best);
  });
  return e.finish(result);
}

inline const Constant* evaluate_cumsum(const Evaluation& e) {
  const Array x = e.input(0, e.data_type());
  const Array result = e.allocate(x.type());
  const Array total = Array::allocate(e.arena, x.type(), 1);
  const bool is_exclusive = e.node.option(option::kExclusive).integer() != 0;
  const bool is_reversed = e.node.option(option::kReverse).integer() != 0;
  for_each_lane(e.shape(0), listed_axis(e), [&](const Lane& lane) {
    total.set_integer(0, 0);
    for (int64_t i = 0; i < lane.length; ++i) {
      const int64_t at = lane[is_reversed ? lane.length - 1 - i : i];
      if (is_exclusive) result.set_from(at, total, 0);
      accumulate(Step::Add, total, 0, x, at);
      if (!is_exclusive) result.set_from(at, total, 0);
    }
  });
  return e.finish(result);
}

constexpr Primitive reduction(Builtin builtin) {
  return describe(builtin)
      .with_axes(AxisRule::ListedAxes)
      .with_traits(Trait::kReduces)
      .with_options(kReducerOptions)
      .with_evaluator(evaluate_reduction);
}

/// ARG_MAX or ARG_MIN as TFLite has it: without the axis.
constexpr Primitive position(Builtin builtin) {
  return describe(builtin)
      .with_traits(Trait::kGivesPositions)
      .with_options(builtin == Builtin::ArgMax ? kArgMaxOptions : kArgMinOptions);
}

inline constexpr Primitive kSqueezedArgMax = position(Builtin::ArgMax);
inline constexpr Primitive kSqueezedArgMin = position(Builtin::ArgMin);

inline void lower_position(Node& node) {
  const Value kept = node.output();
  const Shape shape = kept.shape().without(axes_in(node.axes())[0]);
  const Primitive& primitive = node.is(Builtin::ArgMax) ? kSqueezedArgMax : kSqueezedArgMin;
  replace(node,
          reshape(emit(primitive, node.inputs, {kept.type(), shape}, node.options), kept.shape()));
}

constexpr Primitive kept_position(Builtin builtin) {
  return position(builtin)
      .with_axes(AxisRule::ListedAxes)
      .with_evaluator(evaluate_position)
      .with_lowering(lower_position);
}

/// The reduction of no elements.
inline Value neutral_element(Graph& graph, Builtin builtin, Type type) {
  if (builtin == Builtin::Mean) return scalar(graph, type, NAN);
  const Step step = step_of(builtin);
  if (step == Step::Add || step == Step::Multiply)
    return scalar(graph, type, step == Step::Add ? 0 : 1);
  const bool is_maximum = step == Step::Maximum;
  if (is_float(type)) return scalar(graph, type, is_maximum ? -HUGE_VAL : HUGE_VAL);
  const int64_t highest = type == Type::Uint64 ? -1 : highest_integer(type);
  return integer_scalar(graph, type, is_maximum ? lowest_integer(type) : highest);
}

inline Value reduce(const Primitive& primitive, Value x, const Axes& axes) {
  Graph& graph = x.graph();
  Shape shape = x.shape();
  for (const int axis : axes) {
    require_axis(x, axis);
    shape[axis] = 1;
  }
  Axes long_axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (shape[axis] != x.dim(axis)) long_axes.push_back(axis);
  }
  if (long_axes.empty()) return x;
  if (x.size() == 0)
    return broadcast_to(neutral_element(graph, primitive.kernel.builtin, x.type()), shape);
  if (x.is_symbolic() && primitive.kernel.builtin != Builtin::Mean && folds_symbols(x.type())) {
    const Array dims = reduced(graph.arena, step_of(primitive.kernel.builtin),
                               dense(graph.arena, *x->constant, kSymbols), x.shape(), shape);
    return tabulate(graph, x.type(), shape, [&](int64_t i) { return dims.dim(i); });
  }
  return emit(primitive, {x, axis_list(graph, long_axes)}, shaped_like(x, shape),
              {{option::kKeepDims, true}});
}

inline Value find_position(const Primitive& primitive, Value x, int axis) {
  require_axis(x, axis);
  require(x.graph(), x.dim(axis) != 0, {"axis ", axis, " has no elements to choose from"});
  return emit(primitive, {x, axis_list(x.graph(), {axis})}, {Type::Int32, x.shape().with(axis, 1)},
              {{option::kOutputType, kInt32InSchema}});
}

}  // namespace reducing

inline constexpr Primitive kSum =
    reducing::reduction(Builtin::Sum).with_traits(Trait::kIgnoresSign).with_values(ValueRule::Sum);
inline constexpr Primitive kMean = reducing::reduction(Builtin::Mean).with_traits(Trait::kAverages);
inline constexpr Primitive kReduceProd = reducing::reduction(Builtin::ReduceProd)
                                             .with_traits(Trait::kIgnoresSign)
                                             .with_values(ValueRule::Product);
inline constexpr Primitive kReduceMax =
    reducing::reduction(Builtin::ReduceMax).with_traits(Trait::kSelects);
inline constexpr Primitive kReduceMin =
    reducing::reduction(Builtin::ReduceMin).with_traits(Trait::kSelects);
inline constexpr Primitive kReduceAny = reducing::reduction(Builtin::ReduceAny);
inline constexpr Primitive kReduceAll = reducing::reduction(Builtin::ReduceAll);

// No axes means no reduction. Axes may repeat and come in any order.

inline Value reduce_sum(Value x, const Axes& axes) { return reducing::reduce(kSum, x, axes); }
/// The mean of integers is truncated.
inline Value reduce_mean(Value x, const Axes& axes) { return reducing::reduce(kMean, x, axes); }
inline Value reduce_prod(Value x, const Axes& axes) {
  return reducing::reduce(kReduceProd, x, axes);
}
inline Value reduce_any(Value x, const Axes& axes) { return reducing::reduce(kReduceAny, x, axes); }
inline Value reduce_all(Value x, const Axes& axes) { return reducing::reduce(kReduceAll, x, axes); }

inline Value reduce_max(Value x, const Axes& axes) {
  return x.type() == Type::Bool ? reduce_any(x, axes) : reducing::reduce(kReduceMax, x, axes);
}

inline Value reduce_min(Value x, const Axes& axes) {
  return x.type() == Type::Bool ? reduce_all(x, axes) : reducing::reduce(kReduceMin, x, axes);
}

/// The sum along one axis, without that axis.
inline Value sum_over(Value x, int axis) { return squeeze(reduce_sum(x, {axis}), {axis}); }

inline constexpr Primitive kArgMax = reducing::kept_position(Builtin::ArgMax);
inline constexpr Primitive kArgMin = reducing::kept_position(Builtin::ArgMin);

/// The first position of the largest element, as int32.
inline Value arg_max(Value x, int axis) { return reducing::find_position(kArgMax, x, axis); }
inline Value arg_min(Value x, int axis) { return reducing::find_position(kArgMin, x, axis); }

inline constexpr Primitive kCumSum = describe(Builtin::CumSum)
                                         .with_axes(AxisRule::ListedAxes)
                                         .with_traits(Trait::kIgnoresSign)
                                         .with_options(kCumsumOptions)
                                         .with_evaluator(reducing::evaluate_cumsum)
                                         .with_values(ValueRule::Sum);

/// An exclusive sum leaves out the element itself. A reversed one starts at the end.
inline Value cumsum(Value x, int axis, bool is_exclusive = false, bool is_reversed = false) {
  require_axis(x, axis);
  return emit(kCumSum, {x, axis_list(x.graph(), {axis})}, *x,
              {{option::kExclusive, is_exclusive}, {option::kReverse, is_reversed}});
}

ONNX2LITE_DETAIL_END
