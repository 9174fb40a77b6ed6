// The builtins that write to computed positions. Positions are int32 and never negative.
#pragma once

#include <cfloat>

#include "onnx2lite/primitives/reduce.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace scattering {

/// Folds element `from` of `updates` into element `to` of `result`, as `kind` reduces.
inline void combine(Builtin kind, const Array& result, int64_t to, const Array& updates,
                    int64_t from) {
  using reducing::Step;
  const bool is_max = kind == Builtin::UnsortedSegmentMax;
  if (!is_max && kind != Builtin::UnsortedSegmentMin) {
    const Step step = kind == Builtin::UnsortedSegmentProd ? Step::Multiply : Step::Add;
    reducing::accumulate(step, result, to, updates, from);
  } else if (reducing::is_below(result, to, updates, from) == is_max) {
    result.copy_from(to, updates, from, 1);
  }
}

/// Sets an element to what `kind` makes of no elements.
inline void start(Builtin kind, const Array& result, int64_t index) {
  const bool is_max = kind == Builtin::UnsortedSegmentMax;
  if (!is_max && kind != Builtin::UnsortedSegmentMin) {
    result.set_integer(index, kind == Builtin::UnsortedSegmentProd ? 1 : 0);
  } else if (is_float(result.type())) {
    result.set_real(index, is_max ? -FLT_MAX : FLT_MAX);
  } else {
    const Type type = result.type();
    const int64_t highest = type == Type::Uint64 ? -1 : highest_integer(type);
    result.set_integer(index, is_max ? lowest_integer(type) : highest);
  }
}

inline const Constant* evaluate(const Evaluation& e) {
  const Builtin kind = e.node.builtin();
  const Array updates = e.input(0);
  const Array positions = e.input(1);
  const Shape& shape = e.result().shape();
  const int64_t part = product(shape.from(1)).number();
  const Array result = e.allocate();
  for (int64_t i = 0; i < result.size(); ++i) start(kind, result, i);
  for (int64_t row = 0; row * part < updates.size(); ++row) {
    const int64_t position = positions.integer(row);
    e.require_position(position, shape[0].number());
    for (int64_t i = 0; i < part; ++i)
      combine(kind, result, position * part + i, updates, row * part + i);
  }
  return e.finish(result);
}

inline const Constant* evaluate_update(const Evaluation& e) {
  const Shape& whole = e.shape(0);
  const Shape& part = e.shape(1);
  const Array update = e.input(1, e.data_type());
  const Array corner = e.input(2);
  const Array result = e.allocate(update.type());
  result.copy_from(0, e.input(0, update.type()), 0, result.size());
  const int64_t width = part.back().number();
  for (int64_t first = 0; first < update.size(); first += width) {
    int64_t offset = 0;
    int64_t step = 1;
    int64_t rest = first;
    for (int axis = whole.size(); axis-- > 0; rest /= part[axis].number()) {
      const int64_t position = corner.integer(axis) + rest % part[axis].number();
      e.require_position(position,
                         whole[axis].number() - (axis == whole.size() - 1 ? width - 1 : 0));
      offset += position * step;
      step *= whole[axis].number();
    }
    result.copy_from(offset, update, first, width);
  }
  return e.finish(result);
}

constexpr Primitive primitive(Builtin builtin) {
  return describe(builtin).with_evaluator(evaluate);
}

}  // namespace scattering

inline constexpr Primitive kSegmentSum = scattering::primitive(Builtin::UnsortedSegmentSum)
                                             .with_traits(Trait::kIgnoresSign)
                                             .with_values(ValueRule::Sum);
inline constexpr Primitive kSegmentProd = scattering::primitive(Builtin::UnsortedSegmentProd)
                                              .with_traits(Trait::kIgnoresSign)
                                              .with_values(ValueRule::Product);
inline constexpr Primitive kSegmentMax =
    scattering::primitive(Builtin::UnsortedSegmentMax).with_values(ValueRule::SegmentExtreme);
inline constexpr Primitive kSegmentMin =
    scattering::primitive(Builtin::UnsortedSegmentMin).with_values(ValueRule::SegmentExtreme);
/// A maximum of which more is known; see segment_last().
inline constexpr Primitive kSegmentLast = kSegmentMax.with_traits(Trait::kPicksLast);
inline constexpr Primitive kUpdateSlice = describe(Builtin::DynamicUpdateSlice)
                                              .with_roles(Role::Data, Role::Data)
                                              .with_traits(Trait::kMovesData)
                                              .with_evaluator(scattering::evaluate_update);

inline bool reduces_segments(const Node& node) {
  return is_any_of(node, {Builtin::UnsortedSegmentSum, Builtin::UnsortedSegmentProd,
                          Builtin::UnsortedSegmentMax, Builtin::UnsortedSegmentMin});
}

/// `x` with `part` in the box that begins at `corner`, a list of int32. The box lies within `x`.
inline Value update_slice(Value x, Value part, Value corner) {
  if (part.shape() == x.shape()) return part;
  return part.size() == 0 ? x : emit(kUpdateSlice, {x, part, corner}, *x);
}

/// Row i of the `count` rows reduces the rows of `data` whose id is i. Where there are none, a
/// maximum of int32 is negative, and other maxima and minima may be anything.
inline Value reduce_segments(const Primitive& primitive, Value data, Value ids, Dim count) {
  Graph& graph = data.graph();
  require(graph, data.rank() > 0 && ids.rank() == 1 && !surely_differ(data.dim(0), ids.dim(0)),
          {"the indices ", ids.shape(), " do not fit the updates ", data.shape()});
  return emit(primitive, {data, ids, dim_scalar(graph, count)},
              {data.type(), data.shape().with(0, count)});
}

inline Value segment_sum(Value data, Value ids, Dim count) {
  return reduce_segments(kSegmentSum, data, ids, count);
}

/// The maximum of a list of int32 that are not negative and do not fall within a segment.
inline Value segment_last(Value data, Value ids, Dim count) {
  return reduce_segments(kSegmentLast, data, ids, count);
}

ONNX2LITE_DETAIL_END
