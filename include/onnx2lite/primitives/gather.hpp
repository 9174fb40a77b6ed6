// Joining tensors along an axis, and looking up positions along one.
#pragma once

#include "onnx2lite/primitives/slice.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace gathering {

inline const Constant* evaluate_concat(const Evaluation& e) {
  const Array result = e.allocate(e.data_type());
  const int axis = e.node.option(option::kAxis).integer();
  const int64_t row = product(e.result().shape().from(axis)).number();
  int64_t offset = 0;
  for (int i = 0; i < e.operands.size(); ++i) {
    const Array part = e.input(i, result.type());
    const int64_t width = product(e.shape(i).from(axis)).number();
    for (int64_t r = 0; r * row < result.size(); ++r)
      result.copy_from(r * row + offset, part, r * width, width);
    offset += width;
  }
  return e.finish(result);
}

inline const Constant* evaluate_gather(const Evaluation& e) {
  const int axis = e.node.option(option::kAxis).integer();
  const int64_t length = e.shape(0)[axis].number();
  const int64_t width = product(e.shape(0).from(axis + 1)).number();
  const Array positions = e.input(1);
  // Encoded weights stay encoded if one scale serves them all.
  Constant result = *e.operands[0];
  const bool has_many_scales =
      any_of(result.walk, [](const Stride& loop) { return loop.scale_step != 0; });
  const Constant data = has_many_scales ? result : result.raw();
  const Array picked = e.allocate(has_many_scales ? e.node.data().type() : result.stored);
  for (int64_t i = 0; i * width < picked.size(); ++i) {
    const int64_t position = positions.integer(i % positions.size());
    e.require_position(position, length);
    read(data, (i / positions.size() * length + position) * width,
         Array(picked.type(), width, picked.at(i * width)));
  }
  if (has_many_scales) return e.finish(picked);
  result.store_in(*e.finish(picked));
  return e.arena.make(result);
}

/// The step between constant positions that rise evenly, else 0.
inline int64_t even_step(Value positions) {
  if (!positions.is_constant() || positions.size() == 0) return 0;
  const Array list = elements(positions);
  const int64_t step = list.size() > 1 ? list.integer(1) - list.integer(0) : 1;
  for (int64_t i = 1; i < list.size(); ++i) {
    if (list.integer(i) - list.integer(i - 1) != step) return 0;
  }
  return std::max<int64_t>(step, 0);
}

}  // namespace gathering

inline constexpr OptionsTable kConcatenationOptions = options_table(UnionTag{10}, option::kAxis);

inline constexpr Primitive kConcat = describe(Builtin::Concatenation)
                                         .with_axes(AxisRule::Join)
                                         .with_traits(Trait::kMovesData)
                                         .with_options(kConcatenationOptions)
                                         .with_evaluator(gathering::evaluate_concat);

inline Value concat(Span<const Value> parts, int axis) {
  Graph& graph = parts[0].graph();
  require_axis(parts[0], axis);
  Shape shape = parts[0].shape().with(axis, 0);
  Vector<Value> kept(graph.arena);
  for (const Value part : parts) {
    pointwise::require_same_type(parts[0], part);
    bool fits = part.rank() == shape.size();
    for (int other = 0; fits && other < shape.size(); ++other) {
      fits = other == axis || !surely_differ(part.dim(other), shape[other]);
      if (other != axis && part.dim(other).is_known()) shape[other] = part.dim(other);
    }
    require(graph, fits,
            {"cannot join ", parts[0].shape(), " and ", part.shape(), " along axis ", axis});
    shape[axis] = shape[axis] + part.dim(axis);
    if (part.dim(axis) != 0) kept.push_back(part);
  }
  if (kept.size() <= 1) return kept.empty() ? parts[0] : kept[0];
  return emit(kConcat, kept, shaped_like(kept[0], shape), {{option::kAxis, axis}});
}

/// Joins along a new axis.
inline Value stack(Span<const Value> parts, int axis) {
  const Span<Value> slabs = parts[0].graph().arena.copy(parts);
  for (Value& slab : slabs) slab = unsqueeze(slab, axis);
  return concat(slabs, axis);
}

inline constexpr OptionsTable kGatherOptions = options_table(UnionTag{23}, option::kAxis);

inline constexpr Primitive kGather = describe(Builtin::Gather)
                                         .with_axes(AxisRule::Lookup)
                                         .with_traits(Trait::kMovesData)
                                         .with_options(kGatherOptions)
                                         .with_evaluator(gathering::evaluate_gather);

/// The axes of `positions`, which are int32 and not negative, take the place of `axis`.
inline Value gather(Value x, Value positions, int axis) {
  require_axis(x, axis);
  const bool is_embedding = x.is_constant() && is_float(x.type()) && x.rank() > 1;
  if (is_embedding) mark_as_workload(positions);
  const Shape shape = x.shape().first(axis) + positions.shape() + x.shape().from(axis + 1);
  if (positions.is_symbolic() && positions.size() == 1 && !x->constant)
    return reshape(slice_axis(x, axis, dims_in(positions)[0], 1), shape);
  if (const int64_t step = gathering::even_step(positions)) {
    return reshape(slice_axis(x, axis, elements(positions).integer(0), positions.size(), step),
                   shape);
  }
  const TensorInfo rows = shaped_like(x, x.shape().with(axis, positions.size()));
  return reshape(emit(kGather, {x, flatten(positions)}, rows, {{option::kAxis, axis}}), shape);
}

/// ONNX's indices as positions: int32, with the negative ones counted from `length`.
inline Value wrapped_positions(Value indices, Value length) {
  require(indices.graph(), is_integer(indices.type()),
          {"indices must be integers, not ", indices.type()});
  const Value positions = cast(indices, Type::Int32);
  return positions - maximum(minimum(positions, 0), -1) * length;
}

inline Value wrapped_positions(Value indices, Dim length) {
  if (indices.is_constant() && is_integer(indices.type())) {
    const Array list = elements(indices);
    bool has_negative = false;
    for (int64_t i = 0; i < list.size(); ++i) {
      const int64_t index = list.integer(i);
      require(indices.graph(), !surely_at_most(length, index) && !surely_less(length + index, 0),
              {"the index ", index, " is outside an axis of ", length});
      has_negative |= index < 0;
    }
    if (!has_negative) return cast(indices, Type::Int32);
  }
  return wrapped_positions(indices, dim_scalar(indices.graph(), length));
}

/// A slice as a GATHER, whose shape does not depend on where it starts.
inline Value slice_by_gather(Value x, int axis, Dim first, Dim count) {
  return emit(kGather, {x, iota(x.graph(), count) + first},
              shaped_like(x, x.shape().with(axis, count)), {{option::kAxis, axis}});
}

/// Writes the part along the axes from `axis` on. Before those, it has the shape of `x`.
inline Value joined_around(Value x, Value part, const Shape& corner, int axis) {
  if (axis == x.rank()) return part;
  const Dim end = corner[axis] + part.dim(axis);
  const Value middle =
      joined_around(slice_axis(x, axis, corner[axis], part.dim(axis)), part, corner, axis + 1);
  return concat(
      {slice_axis(x, axis, 0, corner[axis]), middle, slice_axis(x, axis, end, x.dim(axis) - end)},
      axis);
}

ONNX2LITE_DETAIL_END
