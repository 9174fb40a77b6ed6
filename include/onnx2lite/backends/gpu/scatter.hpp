// Writing to positions, from the joins, gathers and selects that the GPU accelerator runs.
#pragma once

#include "onnx2lite/backends/gpu/arithmetic.hpp"
#include "onnx2lite/primitives/gather.hpp"
#include "onnx2lite/primitives/scatter.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace gpu {

/// Spreads the part over the whole, and selects it where it belongs.
inline Value gathered_update(const Node& node) {
  Graph& graph = node.graph();
  const Value x = node.data();
  const Value part = node.update();
  Value is_inside = scalar(graph, Type::Bool, 1);
  Value moved = part;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (part.dim(axis) == x.dim(axis)) continue;
    const Value start = node.corner().is_symbolic()
                            ? dim_list(graph, {dims_in(node.corner())[axis]})
                            : slice_axis(node.corner(), 0, axis, 1);
    const Value positions = iota(graph, x.dim(axis)) - start;
    const Value nearest = minimum(maximum(positions, 0), part.dim(axis) - 1);
    is_inside = logical_and(is_inside, along_axis(equal(positions, nearest), axis, x.rank()));
    if (part.dim(axis) != 1) moved = gather(moved, nearest, axis);
  }
  return select(is_inside, moved, x);
}

/// The kernels that scatter size their result as they run. The cure compares each id with each
/// position.
inline bool reduces_segments(const Node& node) { return node.kernel().has(Quirk::kSizesLate); }

inline Value dense_segments(Node& node) {
  constexpr int64_t kMostElements = 1 << 24;
  Graph& graph = node.graph();
  const Value y = node.output();
  const Dim count = node.data().dim(0);
  if (!surely_at_most(count * y.size(), kMostElements) || count == 0) return {};
  const Value rows = reshape(node.data(), {1, count, product(y.shape().from(1))});
  const Value is_its =
      equal(along_axis(node.indices(), 1, 3), along_axis(iota(graph, y.dim(0)), 0, 3));
  const Array start = Array::allocate(graph.arena, y.type(), 1);
  scattering::start(node.builtin(), start, 0);
  const Value terms = select(is_its, rows, constant(graph, y.type(), {}, start));
  const bool is_extreme =
      is_any_of(node, {Builtin::UnsortedSegmentMax, Builtin::UnsortedSegmentMin});
  const Primitive& extreme = node.is(Builtin::UnsortedSegmentMax) ? kReduceMax : kReduceMin;
  const Primitive& total = node.is(Builtin::UnsortedSegmentSum) ? kSum : kReduceProd;
  return reshape(reducing::reduce(is_extreme ? extreme : total, terms, {1}), y.shape());
}

/// The older delegate has no DYNAMIC_UPDATE_SLICE, and the accelerator aborts on some.
inline Value without_scatter(Node& node) {
  if (node.corner().is_constant())
    return joined_around(node.data(), node.update(), dims_in(node.corner()), 0);
  if (!is_quantized(node.output())) return gathered_update(node);
  return in_floats(node, [&](Value x) {
    return gathered_update(*update_slice(x, dequantize(node.update()), node.corner())->producer);
  });
}

}  // namespace gpu

ONNX2LITE_DETAIL_END
