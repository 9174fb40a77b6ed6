// Sees the operators that move elements within each pixel as maps of its channels.
#pragma once

#include "onnx2lite/primitives/quantize.hpp"
#include "onnx2lite/primitives/slice.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace channels {

/// The first axis along which a transpose, slice or gather moves, or -1 if it is none of those or
/// depends on the run.
inline int first_moved_axis(const Node& node) {
  const bool is_fixed = all_of(node.inputs.from(1), [](Value x) { return x && x.is_constant(); });
  if (!is_fixed || node.option(option::kBeginMask) != 0) return -1;
  if (node.is(Builtin::Transpose)) {
    const Axes order = axes_in(node.permutation());
    for (int axis = 0; axis < order.size(); ++axis) {
      if (order[axis] != axis) return axis;
    }
  }
  if (!is_any_of(node, {Builtin::Slice, Builtin::StridedSlice, Builtin::Gather})) return -1;
  const Axes worked = worked_axes(node);
  return worked.empty() ? -1 : worked[0];
}

/// How far into the operand one finds what lies at `index` of an axis of the result.
inline int64_t offset_of(const Node& node, int axis, int64_t index) {
  const auto entry = [&](int operand, int64_t row) {
    return elements(node.inputs[operand]).integer(row);
  };
  if (node.is(Builtin::Transpose)) axis = static_cast<int>(entry(1, axis));
  if (node.is(Builtin::StridedSlice)) index *= entry(3, axis);
  if (node.primitive->axes == AxisRule::Tables) index += entry(1, axis);
  if (node.is(Builtin::Gather) && node.option(option::kAxis) == axis) index = entry(1, index);
  return index * product(node.data().shape().from(axis + 1)).number();
}

/// Where a pixel of the operand has `width` elements, the one that each element of the result's
/// pixel is. Empty if the node does anything else.
inline Span<const int> picks_of(const Node& node, int width) {
  const int first = first_moved_axis(node);
  if (first < 0) return {};
  const Shape& shape = node.output().shape();
  const Dim read = product(node.data().shape().from(first));
  const Dim written = product(shape.from(first));
  if (!all_known({read, written}) || read == 0 || width % read.number() != 0 ||
      written.number() > read.number())
    return {};
  const Span<int> picks = node.graph().arena.array<int>(width / read.number() * written.number());
  for (int i = 0; i < picks.size(); ++i) {
    int64_t rest = i;
    int64_t offset = 0;
    for (int axis = shape.size(); axis-- > first; rest /= shape[axis].number())
      offset += offset_of(node, axis, rest % shape[axis].number());
    picks[i] = static_cast<int>(offset + rest * read.number());
    if (picks[i] < 0 || picks[i] >= width) return {};
  }
  return picks;
}

/// Whether reordered() may copy the node's weights and bias.
inline bool owns_its_weights(const Node& node) {
  constexpr int64_t kMostWeights = int64_t{1} << 22;
  const Value weights = node.weights();
  return weights.is_constant() && !weights->packing && weights->uses == 1 &&
         weights.size().number() <= kMostWeights && (!node.bias() || node.bias().is_constant());
}

/// Whether each channel of the result is a weighted sum of all those of the operand.
inline bool is_mixed_by(const Node& node) {
  return is_any_of(node, {Builtin::Conv2D, Builtin::FullyConnected}) && owns_its_weights(node) &&
         node.data().dim(-1) == node.weights().dim(-1);
}

/// Whether each channel of the result comes from that of operand 0 alone.
inline bool are_kept_apart_by(const Node& node) {
  const Value x = node.input(0);
  if (!x || x.rank() == 0 || x.rank() != node.output().rank() || x.dim(-1) != node.output().dim(-1))
    return false;
  if (node.is(Builtin::DepthwiseConv2D)) return owns_its_weights(node);
  if (node.primitive->axes == AxisRule::Elementwise)
    return all_of(node.inputs.from(1), [](Value c) { return c.is_constant() && c.size() == 1; });
  return is_any_of(node, {Builtin::Pad, Builtin::PadV2, Builtin::MaxPool2D, Builtin::AveragePool2D,
                          Builtin::ResizeBilinear, Builtin::ResizeNearestNeighbor});
}

/// The constant with position `order[i]` of an axis at i, and its scales with it.
inline Value reordered(Value list, int axis, Span<const int> order) {
  if (!list) return {};
  Arena& arena = list.graph().arena;
  const Array old = elements(list);
  const Array fresh = Array::allocate(arena, old.type(), old.size());
  const int64_t inner = product(list.shape().from(axis + 1)).number();
  const int count = order.size();
  for (int64_t i = 0; i * inner < old.size(); ++i)
    fresh.copy_from(i * inner, old, (i - i % count + order[i % count]) * inner, inner);
  return with_scales_of(list, axis, list.shape(), *constant_of(arena, fresh),
                        [&](int i) { return order[i]; });
}

/// The transpose of a matrix, with the reason that the report gives for it.
inline Value flipped(Value matrix, const char* reason) {
  const Value result = transpose_matrices(matrix);
  if (Node* moved = result.made_by(Builtin::Transpose)) moved->reason = reason;
  return result;
}

}  // namespace channels

ONNX2LITE_DETAIL_END
