// Reductions, running sums and the search for extremes.
#pragma once

#include "onnx2lite/ops/runtime_axes.hpp"
#include "onnx2lite/primitives/half.hpp"
#include "onnx2lite/primitives/integers_as_floats.hpp"
#include "onnx2lite/primitives/jumps.hpp"
#include "onnx2lite/primitives/top_k.hpp"

ONNX2LITE_DETAIL_BEGIN

template <Value (*Function)(Value, const Axes&)>
struct Reduction {
  static Value build(Call& call) {
    const Value x = call.input(0);
    const Span<const Dim> listed = call.list("axes", 1);
    const bool keeps_axes = call.flag("keepdims", true);
    if (all_known(listed)) {
      const Axes axes = listed.empty() && !call.flag("noop_with_empty_axes")
                            ? all_axes(x.rank())
                            : call.axes(listed, x.rank());
      return keeps_axes ? Function(x, axes) : squeeze(Function(x, axes), axes);
    }
    // Each axis in turn is reduced, through a stand-in that has its length only if it is listed.
    const Shape flags = axis_flags(call, listed, x.rank());
    Shape parts, kept;
    Axes reduced;
    for (int axis = 0; axis < x.rank(); ++axis) {
      kept.push_back(size_or_one(1 - flags[axis], x.dim(axis)));
      reduced.push_back(parts.size());
      parts.append({size_or_one(flags[axis], x.dim(axis)), kept.back()});
    }
    const Shape shape =
        keeps_axes ? kept : without_flagged(x.shape(), flags, x.rank() - listed.size());
    if (x.size() == 0) return broadcast_to(reshape(Function(flatten(x), {0}), {}), shape);
    return reshape(Function(reshape(x, parts), reduced), shape);
  }
};

inline Value in_float(Value x, FunctionRef<Value(Value)> function) {
  return is_float(x.type()) ? function(x) : cast(before_jump(function(as_floats(x))), x.type());
}

/// The sum of integers that are all 1 is a size, which later operators can reason with.
inline Value sum_or_count(Value x, const Axes& axes) {
  const Value sum = reduce_sum(x, axes);
  const Node* repeat = is_integer(x.type()) ? x.made_by(Builtin::BroadcastTo) : nullptr;
  if (!repeat || !is_all(repeat->data(), 1)) return sum;
  Dim count = 1;
  for (int axis = 0; axis < x.rank(); ++axis)
    count = contains(axes, axis) ? count * x.dim(axis) : count;
  return size_of(x.type()) < 4 ? sum : broadcast_to(dim_like(x, count), sum.shape());
}

inline Value reduce_l1(Value x, const Axes& axes) { return reduce_sum(abs(x), axes); }
inline Value reduce_sum_square(Value x, const Axes& axes) { return reduce_sum(square(x), axes); }

/// The root of a sum of squares, rounded down. Newton's method refines an estimate in float32. It
/// needs only the difference of two squares, which is right even where both wrap.
inline Value integer_norm(Value x, const Axes& axes) {
  constexpr int kSteps = 2;
  const Value squares = reduce_sum_square(cast(x, Type::Int64), axes);
  const Value estimate = sqrt(reduce_sum_square(cast(x, Type::Float32), axes));
  Value root = cast(estimate, Type::Int64);
  for (int i = 0; i < kSteps; ++i) {
    const Value excess = cast(squares - root * root, Type::Float32);
    root = root + cast(round(excess / maximum(estimate * 2, 1)), Type::Int64);
  }
  return cast(root - cast(squares - root * root < 0, Type::Int64), x.type());
}

inline Value reduce_l2(Value x, const Axes& axes) {
  const bool has_exact_form =
      x.graph().backend().computes_in_int64 && !may_compute_in_half(x.graph());
  if (is_integer(x.type()) && has_exact_form) return integer_norm(x, axes);
  return in_float(x, [&](Value v) { return sqrt(reduce_sum_square(v, axes)); });
}
inline Value reduce_log_sum(Value x, const Axes& axes) {
  return in_float(x, [&](Value v) { return log(reduce_sum(v, axes)); });
}

inline Value reduce_log_sum_exp(Value x, const Axes& axes) {
  return in_float(x, [&](Value v) {
    const Value peak = minimum(maximum(reduce_max(v, axes), -FLT_MAX), FLT_MAX);
    return log(reduce_sum(exp(v - peak), axes)) + peak;
  });
}

template <Value (*Function)(Value, int)>
struct ExtremePosition {
  static Value build(Call& call) {
    const Value x = call.input(0, 1);
    const int axis = call.axis_of(x, 0);
    const Value position =
        call.flag("select_last_index")
            ? dim_scalar(call.graph, x.dim(axis) - 1) - Function(reverse(x, axis), axis)
            : Function(x, axis);
    return cast(call.flag("keepdims", true) ? position : squeeze(position, {axis}), Type::Int64);
  }
};

inline constexpr const char* kReduceAttributes = "axes keepdims noop_with_empty_axes";

namespace ops {

struct ReduceSum : Reduction<sum_or_count> {
  static constexpr OpInfo info{"ReduceSum", 1, kReduceAttributes, "SUM"};
};
struct ReduceMean : Reduction<reduce_mean> {
  static constexpr OpInfo info{"ReduceMean", 1, kReduceAttributes, "MEAN"};
};
struct ReduceProd : Reduction<reduce_prod> {
  static constexpr OpInfo info{"ReduceProd", 1, kReduceAttributes, "REDUCE_PROD"};
};
struct ReduceMax : Reduction<reduce_max> {
  static constexpr OpInfo info{"ReduceMax", 1, kReduceAttributes, "REDUCE_MAX"};
};
struct ReduceMin : Reduction<reduce_min> {
  static constexpr OpInfo info{"ReduceMin", 1, kReduceAttributes, "REDUCE_MIN"};
};
struct ReduceL1 : Reduction<reduce_l1> {
  static constexpr OpInfo info{"ReduceL1", 1, kReduceAttributes, "ABS SUM"};
};
struct ReduceL2 : Reduction<reduce_l2> {
  static constexpr OpInfo info{"ReduceL2", 1, kReduceAttributes, "SQUARE SUM SQRT"};
};
struct ReduceSumSquare : Reduction<reduce_sum_square> {
  static constexpr OpInfo info{"ReduceSumSquare", 1, kReduceAttributes, "SQUARE SUM"};
};
struct ReduceLogSum : Reduction<reduce_log_sum> {
  static constexpr OpInfo info{"ReduceLogSum", 1, kReduceAttributes, "SUM LOG"};
};
struct ReduceLogSumExp : Reduction<reduce_log_sum_exp> {
  static constexpr OpInfo info{"ReduceLogSumExp", 1, kReduceAttributes, "EXP SUM LOG"};
};
struct ArgMax : ExtremePosition<arg_max> {
  static constexpr OpInfo info{"ArgMax", 1, "axis keepdims select_last_index", "ARG_MAX"};
};
struct ArgMin : ExtremePosition<arg_min> {
  static constexpr OpInfo info{"ArgMin", 1, "axis keepdims select_last_index", "ARG_MIN"};
};

struct TopK {
  static constexpr OpInfo info{"TopK", 1, "axis k largest sorted", "TOPK_V2"};
  static void build(Call& call) {
    const Value x = call.input(0, 1);
    const int axis = call.axis_of(x, -1);
    const int last = x.rank() - 1;
    const Dim count = maximum(call.has("k") ? call.integer("k") : call.size_input(1), 0);
    const Ranking ranking =
        (call.flag("largest", true) ? top_k : bottom_k)(move_axis(x, axis, last), count);
    call.set_output(0, move_axis(ranking.values, last, axis));
    call.set_output(1, cast(move_axis(ranking.positions, last, axis), Type::Int64));
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END
