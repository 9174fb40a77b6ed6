// What TFLite Micro gained in 2025, from builtins that it has had for years. Board packages and
// Zephyr carry a Micro that is a year old or more.
#pragma once

#include "onnx2lite/primitives/gather.hpp"
#include "onnx2lite/primitives/quantize.hpp"
#include "onnx2lite/primitives/reduce.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace micro {

/// The evaluator of STRIDED_SLICE knows only forward steps.
inline constexpr Primitive kBackwardSlice = kStridedSlice.with_evaluator(nullptr);

inline Value reversed_by_slice(Value x, int axis) {
  Graph& graph = x.graph();
  const Shape& whole = x.shape();
  const Dim length = whole[axis];
  const Shape shape =
      x.rank() <= 4 ? whole
                    : Shape{product(whole.first(axis)), length, product(whole.from(axis + 1))};
  if (x.rank() > 4) axis = 1;
  // A negative end counts from the length, so this one lies before the first element.
  const Value ends = dim_list(graph, shape.with(axis, -1 - length));
  const Value begins = dim_list(graph, zeros(shape.size()).with(axis, length - 1));
  const Value steps = dim_list(graph, ones(shape.size()).with(axis, -1));
  return reshape(
      emit(kBackwardSlice, {reshape(x, shape), begins, ends, steps}, shaped_like(x, shape)), whole);
}

/// -x, exactly. Integers go onto the mirror image of their range, where q becomes -1 - q. Their
/// factor of -1 has the given shape.
inline Value negated(Value x, const Shape& shape = {}) {
  if (!is_quantized(x)) return -x;
  Arena& arena = x.graph().arena;
  const Value minus_one = relabel(full(x.graph(), x.type(), shape, -1), per_tensor(arena, 1, 0));
  return emit(kMul, {x, minus_one},
              {x.type(), x.shape(), per_tensor(arena, scale_of(x), -1 - zero_point_of(x))});
}

inline Value minimum_by_maximum(const Node& node) {
  const Value mirrored = negated(node.data());
  return negated(emit(kReduceMax, {mirrored, node.axes()},
                      shaped_like(mirrored, node.output().shape()), node.options));
}

/// For a part that is smaller than the whole along one axis only: one row at any position, or any
/// number of rows at a constant one. Null for others.
inline Value updated_by_joining(const Node& node) {
  const Value x = node.data();
  const Value part = node.update();
  const Value corner = node.corner();
  int axis = 0;
  while (axis + 1 < x.rank() && part.dim(axis) == x.dim(axis)) ++axis;
  const Dim length = x.dim(axis);
  if (part.shape().with(axis, length) != x.shape()) return {};
  if (corner.is_constant())
    return joined_around(x, part, zeros(x.rank()).with(axis, dims_in(corner)[axis]), axis);
  if (part.dim(axis) != 1 || !KernelLimits(kGather, x.graph()).takes(x)) return {};
  const Value rows = iota(x.graph(), length);
  const Value is_replaced = equal(rows, slice_axis(corner, 0, axis, 1));
  const KernelLimits choice(kSelect, x.graph());
  if (x.type() == Type::Float32 && x.rank() <= choice.rank())
    return select(along_axis(is_replaced, axis, x.rank()), part, x);
  // The new row is joined on after the last, and read from there in place of the old one.
  const Value sources = maximum(cast(is_replaced, Type::Int32) * dim_like(rows, length), rows);
  return gather(concat({x, part}, axis), sources, axis);
}

inline Value from_older_builtins(Node& node) {
  const Value x = node.input(0);
  const Value y = node.output();
  if (!KernelLimits(node).takes(data_of(node))) return {};
  switch (node.builtin()) {
    case Builtin::ReverseV2:
      return reversed_by_slice(x, axes_in(node.axes())[0]);
    case Builtin::ReduceMin:
      return minimum_by_maximum(node);
    case Builtin::DynamicUpdateSlice:
      // A cache is too large to be copied twice.
      return node.graph().conversion.has_own_cache ? Value() : updated_by_joining(node);
    case Builtin::Sub:
      return y.type() == Type::Int32 && node.activation() == Activation::None ? x + node.rhs() * -1
                                                                              : Value();
    default:
      return {};
  }
}

}  // namespace micro
ONNX2LITE_DETAIL_END
