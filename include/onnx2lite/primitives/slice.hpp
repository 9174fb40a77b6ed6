// Parts of a tensor, repeats of it, and its mirror image.
#pragma once

#include "onnx2lite/primitives/arithmetic.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace slicing {

inline const Constant* evaluate_slice(const Evaluation& e) {
  const Shape& shape = e.result().shape();
  Axes cut;
  const bool has_steps = e.node.is(Builtin::StridedSlice);
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != e.shape(0)[axis]) cut.push_back(axis);
  }
  ConstantView view(e.arena, *e.operands[0], e.shape(0), cut);
  for (const int axis : cut) {
    view.slice(axis, e.input(1).integer(axis), shape[axis].number(),
               has_steps ? e.input(3).integer(axis) : 1);
  }
  return view.finish();
}

inline const Constant* evaluate_reverse(const Evaluation& e) {
  const int axis = axes_in(e.node.axes())[0];
  const int64_t length = e.shape(0)[axis].number();
  ConstantView view(e.arena, *e.operands[0], e.shape(0), {axis});
  view.slice(axis, length - 1, length, -1);
  return view.finish();
}

inline const Constant* evaluate_repeat(const Evaluation& e) {
  ConstantView view(e.arena, *e.operands[0], e.shape(0));
  for (int axis = 0; axis < e.shape(0).size(); ++axis) {
    view.repeat(axis, e.result().shape()[axis].number() / e.shape(0)[axis].number());
  }
  return view.finish();
}

constexpr Primitive view(Builtin builtin, const Constant* (*evaluate)(const Evaluation&)) {
  return describe(builtin)
      .with_axes(AxisRule::Tables)
      .with_traits(kFreeView)
      .with_evaluator(evaluate);
}

}  // namespace slicing

inline constexpr OptionsTable kStridedSliceOptions =
    options_table(UnionTag{32}, option::kBeginMask, option::kEndMask);
inline constexpr OptionsTable kSplitOptions = options_table(UnionTag{35}, option::kNumSplits);

inline constexpr Primitive kSlice = slicing::view(Builtin::Slice, slicing::evaluate_slice)
                                        .with_roles(Role::Data, Role::Offsets, Role::Sizes);
inline constexpr Primitive kStridedSlice =
    slicing::view(Builtin::StridedSlice, slicing::evaluate_slice)
        .with_roles(Role::Data, Role::Offsets, Role::Ends, Role::Factors)
        .with_options(kStridedSliceOptions);
inline constexpr Primitive kSplit =
    describe(Builtin::Split).with_roles(Role::Setting, Role::Data).with_options(kSplitOptions);
inline constexpr Primitive kReverse =
    slicing::view(Builtin::ReverseV2, slicing::evaluate_reverse).with_axes(AxisRule::ListedAxes);
inline constexpr Primitive kBroadcastTo =
    slicing::view(Builtin::BroadcastTo, slicing::evaluate_repeat)
        .with_roles(Role::Data, Role::NewShape);
inline constexpr Primitive kTile =
    slicing::view(Builtin::Tile, slicing::evaluate_repeat).with_roles(Role::Data, Role::Factors);

/// The box of the given shape whose corner is at `first`. It lies within `x`.
inline Value slice(Value x, Shape first, const Shape& shape) {
  if (shape == x.shape()) return x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool is_inside =
        !surely_less(first[axis], 0) && !surely_less(x.dim(axis), first[axis] + shape[axis]);
    require(x.graph(), is_inside, {"a part ", shape, " at ", first, " lies outside ", x.shape()});
  }
  const Node* inner = x.made_by(Builtin::Slice);
  if (inner && all_known(first) && inner->starts().is_constant()) {
    const Span<const Dim> offset = dims_in(inner->starts());
    for (int axis = 0; axis < x.rank(); ++axis) first[axis] = first[axis] + offset[axis];
    x = inner->data().current();
  }
  Shape sizes = shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!shape[axis].is_known() && first[axis] + shape[axis] == x.dim(axis)) sizes[axis] = -1;
  }
  return emit(kSlice, {x, dim_list(x.graph(), first), dim_list(x.graph(), sizes)},
              shaped_like(x, shape));
}

/// `count` elements of one axis: every `step`th from `first` on. The step is positive.
inline Value slice_axis(Value x, int axis, Dim first, Dim count, Dim step = 1) {
  require_axis(x, axis);
  const int rank = x.rank();
  const Shape shape = x.shape().with(axis, count);
  if (step == 1 || count == 1 || count == 0) return slice(x, zeros(rank).with(axis, first), shape);
  const Dim last = first + (count - 1) * step;
  require(x.graph(), !surely_less(first, 0) && !surely_at_most(x.dim(axis), last),
          {"a strided part lies outside ", x.shape()});
  Shape ends = x.shape();
  for (Dim& end : ends) end = end.is_known() ? end : INT32_MAX;
  if (count != ceil_div(x.dim(axis) - first, step)) ends[axis] = maximum(last + 1, first);
  Graph& graph = x.graph();
  return emit(kStridedSlice,
              {x, dim_list(graph, zeros(rank).with(axis, first)), dim_list(graph, ends),
               dim_list(graph, ones(rank).with(axis, step))},
              shaped_like(x, shape));
}

/// The part at one position of an axis, without that axis.
inline Value part_at(Value x, int axis, Dim position) {
  return squeeze(slice_axis(x, axis, position, 1), {axis});
}

/// Part `index` of `count` equal ones.
inline Value equal_part(Value x, int axis, int64_t index, int64_t count) {
  const Dim size = floor_div(x.dim(axis), count);
  return slice_axis(x, axis, size * index, size);
}

/// All `count` equal parts, from one node. No layout passes through it.
inline Span<const Value> equal_parts(Value x, int axis, int count) {
  Graph& graph = x.graph();
  if (x.is_constant()) {
    const Span<Value> parts = graph.arena.array<Value>(count);
    for (int i = 0; i < count; ++i) parts[i] = equal_part(x, axis, i, count);
    return parts;
  }
  const TensorInfo part = shaped_like(x, x.shape().with(axis, floor_div(x.dim(axis), count)));
  return emit(new_node(graph, kSplit, {dim_scalar(graph, axis), x}, graph.arena.array(count, part),
                       {{option::kNumSplits, count}}));
}

inline Value reverse(Value x, int axis) {
  require_axis(x, axis);
  return x.dim(axis) == 1 ? x : emit(kReverse, {x, axis_list(x.graph(), {axis})}, *x);
}

/// Repeats the axes of length 1 to fill `shape`.
inline Value broadcast_to(Value x, const Shape& shape) {
  bool fits = x.rank() <= shape.size();
  const Shape from = padded_to(x.shape(), shape.size());
  for (int axis = 0; fits && axis < shape.size(); ++axis) {
    fits = !surely_less(1, from[axis]) || !surely_differ(from[axis], shape[axis]);
  }
  require(x.graph(), fits, {"cannot broadcast ", x.shape(), " to ", shape});
  x = reshape(x, from);
  if (from == shape) return x;
  return emit(kBroadcastTo, {x, dim_list(x.graph(), shape)}, shaped_like(x, shape));
}

/// `x` without the repeats that broadcasting makes.
inline Value unrepeated(Value x) {
  if (const Node* repeat = x.made_by(Builtin::BroadcastTo)) return repeat->data();
  const auto repeats = [](const Stride& loop) { return (loop.step | loop.scale_step) == 0; };
  if (!x.is_constant() || !any_of(x->constant->walk, repeats)) return x;
  ConstantView view(x.graph().arena, *x->constant, x.shape());
  Shape shape = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis)
    shape[axis] = all_of(view.loops(axis), repeats) ? 1 : shape[axis];
  return slice(x, zeros(x.rank()), shape);
}

inline Value full(Graph& graph, Type type, const Shape& shape, double number) {
  return broadcast_to(scalar(graph, type, number), shape);
}

inline Value tile(Value x, const Shape& times) {
  Shape shape = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) shape[axis] = shape[axis] * times[axis];
  if (shape == x.shape()) return x;
  return emit(kTile, {x, dim_list(x.graph(), times)}, shaped_like(x, shape));
}

/// Repeats `x` to fill `shape`, for a runtime or a type without TILE.
inline Value tile_by_broadcasts(Value x, const Shape& shape) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim times = floor_div(shape[axis], x.dim(axis));
    const Shape parts{product(x.shape().first(axis)), 1, product(x.shape().from(axis))};
    x = reshape(broadcast_to(reshape(x, parts), parts.with(1, times)),
                x.shape().with(axis, shape[axis]));
  }
  return x;
}

inline const Constant* evaluate_range(const Evaluation& e) {
  const Array result = e.allocate();
  for (int64_t i = 0; i < result.size(); ++i) result.set_integer(i, i);
  return e.finish(result);
}

/// Always counts from 0 in steps of 1.
inline constexpr Primitive kRange =
    describe(Builtin::Range).with_evaluator(evaluate_range).with_values(ValueRule::Counts);

/// 0, 1, ..., count - 1
inline Value iota(Graph& graph, Dim count, Type type = Type::Int32) {
  return cast(emit(kRange, {dim_scalar(graph, 0), dim_scalar(graph, count), dim_scalar(graph, 1)},
                   {Type::Int32, {count}}),
              type);
}

/// The position of each element along one axis of `shape`, ready to broadcast.
inline Value positions_along(Graph& graph, const Shape& shape, int axis, Type type = Type::Int32) {
  return along_axis(iota(graph, shape[axis], type), axis, shape.size());
}

ONNX2LITE_DETAIL_END
