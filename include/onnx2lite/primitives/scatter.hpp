// The builtins that write to computed positions. Positions are int32 and never negative.
#pragma once

#include <cfloat>

#include "onnx2lite/primitives/gather_nd.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace scattering {

/// Folds element `from` of `updates` into element `to` of `result`, as `kind` reduces.
inline void combine(Builtin kind, const Array& result, int64_t to, const Array& updates,
                    int64_t from) {
  const bool is_real = is_float(result.type());
  if (kind == Builtin::UnsortedSegmentMax || kind == Builtin::UnsortedSegmentMin) {
    const bool is_larger = is_real ? updates.real(from) > result.real(to)
                                   : updates.integer(from) > result.integer(to);
    if (is_larger == (kind == Builtin::UnsortedSegmentMax)) result.copy_from(to, updates, from, 1);
    return;
  }
  const auto reduce = [&](auto a, auto b) {
    return kind == Builtin::UnsortedSegmentProd ? a * b : a + b;
  };
  if (is_real) return result.set_real(to, reduce(result.real(to), updates.real(from)));
  result.set_integer(to, static_cast<int64_t>(reduce(static_cast<uint64_t>(result.integer(to)),
                                                     static_cast<uint64_t>(updates.integer(from)))));
}

/// Sets an element to what `kind` makes of no elements.
inline void start(Builtin kind, const Array& result, int64_t index) {
  const bool is_max = kind == Builtin::UnsortedSegmentMax;
  if (!is_max && kind != Builtin::UnsortedSegmentMin) {
    result.set_integer(index, kind == Builtin::UnsortedSegmentProd ? 1 : 0);
  } else if (is_float(result.type())) {
    result.set_real(index, is_max ? -FLT_MAX : FLT_MAX);
  } else {
    result.set_integer(index, (is_max ? lowest_integer : highest_integer)(result.type()));
  }
}

inline const Constant* evaluate(const Evaluation& evaluation) {
  const Builtin kind = evaluation.node.builtin();
  const bool has_tuples = kind == Builtin::ScatterNd;
  const Array updates = evaluation.input(has_tuples ? 1 : 0);
  const Array positions = evaluation.input(has_tuples ? 0 : 1);
  const int depth = has_tuples ? static_cast<int>(evaluation.shape(0).back().number()) : 1;
  const Shape& shape = evaluation.result().shape;
  const int64_t part = product(shape.from(depth)).number();
  const Array result = evaluation.allocate();
  for (int64_t i = 0; i < result.size(); ++i) start(kind, result, i);
  for (int64_t tuple = 0; tuple * part < updates.size(); ++tuple) {
    const int64_t offset = offset_of_tuple(evaluation.node.graph(), shape, positions, tuple, depth);
    for (int64_t i = 0; i < part; ++i) combine(kind, result, offset + i, updates, tuple * part + i);
  }
  return evaluation.finish(result);
}

inline Value segments(const Primitive& primitive, Value data, Value ids, Dim count) {
  Graph& graph = data.graph();
  require(graph, data.rank() > 0 && ids.rank() == 1 && !surely_differ(data.dim(0), ids.dim(0)),
          {"the indices ", ids.shape(), " do not fit the updates ", data.shape()});
  return emit(primitive, {data, ids, dim_scalar(graph, count)},
              {data.type(), data.shape().with(0, count)});
}

inline const Constant* evaluate_update_slice(const Evaluation& evaluation) {
  const Array update = evaluation.input(1);
  const Array first = evaluation.input(2);
  const Array result = evaluation.allocate();
  result.copy_from(0, evaluation.input(0), 0, result.size());
  const Shape& whole = evaluation.shape(0);
  const Shape& part = evaluation.shape(1);
  for (int64_t i = 0; i < update.size(); ++i) {
    int64_t offset = 0;
    for (int axis = 0; axis < whole.size(); ++axis) {
      const int64_t length = part[axis].number();
      offset = offset * whole[axis].number() + i / product(part.from(axis + 1)).number() % length +
               std::clamp<int64_t>(first.integer(axis), 0, whole[axis].number() - length);
    }
    result.copy_from(offset, update, i, 1);
  }
  return evaluation.finish(result);
}

constexpr Primitive reducing(Builtin builtin) { return Primitive{builtin}.with_evaluator(evaluate); }

}  // namespace scattering

inline constexpr Primitive kScatterNd = scattering::reducing(Builtin::ScatterNd);
inline constexpr Primitive kSegmentSum = scattering::reducing(Builtin::UnsortedSegmentSum);
inline constexpr Primitive kSegmentProd = scattering::reducing(Builtin::UnsortedSegmentProd);
inline constexpr Primitive kSegmentMax = scattering::reducing(Builtin::UnsortedSegmentMax);
inline constexpr Primitive kSegmentMin = scattering::reducing(Builtin::UnsortedSegmentMin);
inline constexpr Primitive kUpdateSlice =
    Primitive{Builtin::DynamicUpdateSlice}.with_evaluator(scattering::evaluate_update_slice);

inline void require_updates(Value updates, const Shape& expected) {
  bool fits = updates.rank() == expected.size();
  for (int axis = 0; fits && axis < updates.rank(); ++axis) {
    fits = !surely_differ(updates.dim(axis), expected[axis]);
  }
  require(updates.graph(), fits, {"the updates are ", updates.shape(), ", not ", expected});
}

/// Zeros of `shape`, with each update added where its tuple points: the inverse of gather_nd().
inline Value scatter_nd(Value positions, Value updates, const Shape& shape) {
  const int depth = tuple_depth(positions, shape);
  require_updates(updates, positions.shape().first(positions.rank() - 1) + shape.from(depth));
  return emit(kScatterNd, {positions, updates, dim_list(updates.graph(), shape)},
              {updates.type(), shape});
}

/// Row i of the `count` rows reduces the rows of `data` whose id is i. Where there are none, a
/// maximum is the type's lowest finite number and a minimum its highest.
inline Value segment_sum(Value data, Value ids, Dim count) {
  return scattering::segments(kSegmentSum, data, ids, count);
}
inline Value segment_prod(Value data, Value ids, Dim count) {
  return scattering::segments(kSegmentProd, data, ids, count);
}
inline Value segment_max(Value data, Value ids, Dim count) {
  return scattering::segments(kSegmentMax, data, ids, count);
}
inline Value segment_min(Value data, Value ids, Dim count) {
  return scattering::segments(kSegmentMin, data, ids, count);
}

/// `x` with `update` written over it from `first` on, which is clamped so that the update fits.
inline Value update_slice(Value x, Value update, const Shape& first) {
  bool fits = update.type() == x.type() && update.rank() == x.rank();
  for (int axis = 0; fits && axis < x.rank(); ++axis) {
    fits = !surely_less(x.dim(axis), update.dim(axis));
  }
  require(x.graph(), fits, {"the update ", update.shape(), " does not fit into ", x.shape()});
  return emit(kUpdateSlice, {x, update, dim_list(x.graph(), first)}, *x);
}

ONNX2LITE_DETAIL_END
