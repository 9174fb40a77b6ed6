// Slices, pads and other moves of data, in forms that the GPU accelerator gets right.
#pragma once

#include "onnx2lite/backends/gpu/arithmetic.hpp"
#include "onnx2lite/backends/litert/late_nodes.hpp"
#include "onnx2lite/primitives/pad.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace gpu {

/// A slice whose start is computed has a computed shape, which a gather has not.
inline Value moving_slice(Node& node) {
  if (!node.starts().is_symbolic() || !all_known(node.output().shape())) return {};
  const Span<const Dim> first = dims_in(node.starts());
  Value y = node.data();
  for (int axis = 0; axis < y.rank(); ++axis) {
    const Dim count = node.output().dim(axis);
    y = first[axis].is_known() ? slice_axis(y, axis, first[axis], count)
                               : slice_by_gather(y, axis, first[axis], count);
  }
  return y;
}

/// One node that is sized in the call fails the whole model's compilation.
inline bool is_open_slice(const Node& node) {
  return is_late_slice(node) &&
         all_of(node.inputs.from(1), [](Value x) { return x.is_constant(); });
}

inline Value slice_with_strides(Node& node) {
  Graph& graph = node.graph();
  Shape ends = node.output().shape();
  for (int axis = 0; axis < ends.size(); ++axis)
    ends[axis] = ends[axis].is_known() ? dims_in(node.starts())[axis] + ends[axis] : INT32_MAX;
  return emit(
      kStridedSlice,
      {node.data(), node.starts(), dim_list(graph, ends), dim_list(graph, ones(ends.size()))},
      *node.output());
}

/// Pads of plain integers give garbage or abort, and a batch of one is repeated and not padded.
/// PADV2 spells its filler out in the shader, which does not compile beyond the range of its
/// floats.
inline bool is_unsound_pad(const Node& node) {
  if (!is_any_of(node, {Builtin::Pad, Builtin::PadV2}) || !node.paddings().is_constant())
    return false;
  const Value x = node.data();
  if (x.rank() == 4 && !surely_less(1, x.dim(0)) && node.output().dim(0) != x.dim(0)) return true;
  const double filler =
      node.is(Builtin::Pad) ? 0 : uniform_number(node.pad_value()).value_or(HUGE_VAL);
  return !is_quantized(x) && !(is_float(x.type()) && std::fabs(filler) <= kLargestHalf);
}

inline Value joined_borders(Node& node) {
  const bool is_of_reals = is_quantized(node.data());
  const auto joined = [&](Value y) {
    Value filler = node.is(Builtin::Pad) ? scalar_like(y, 0) : node.pad_value();
    if (is_of_reals && node.is(Builtin::PadV2)) filler = dequantize(filler);
    const PadWidths widths = widths_of(node);
    for (int axis = 0; axis < y.rank(); ++axis) {
      const auto border = [&](Dim width) {
        return broadcast_to(filler, y.shape().with(axis, width));
      };
      y = concat({border(widths.before[axis]), y, border(widths.after[axis])}, axis);
    }
    return y;
  };
  return is_of_reals ? in_floats(node, joined) : joined(node.data());
}

/// SPLIT takes no plain integers, and is wrong on quantized ones and on some images.
inline Value split_by_slices(Node& node) {
  const Span<Value> parts = node.graph().arena.array<Value>(node.outputs.size());
  for (int i = 0; i < parts.size(); ++i)
    parts[i] = equal_part(node.split_data(), axes_in(node.split_axis())[0], i, parts.size());
  replace(node, parts);
  return {};
}

/// REVERSE_V2 of the channels turns the spare ones to the front.
inline bool reverses_channels(const Node& node) {
  return node.is(Builtin::ReverseV2) && axes_in(node.axes()) == Axes{node.output().rank() - 1};
}

inline Value reversed_as_width(Node& node) {
  const Value x = node.data();
  const Shape columns{product(x.shape().first(x.rank() - 1)), x.dim(-1), 1};
  return reshape(reverse(reshape(x, columns), 1), x.shape());
}

/// The shader of BITCAST does not compile once an elementwise reader is linked to it. Nothing is
/// linked across a copy.
inline Value unlinked_bitcast(Node& node) {
  const Value y = node.output();
  const Value x = node.data();
  if (!y->reader || size_of(y.type()) != 4 || x.shape() != y.shape()) return {};
  if (is_integer(x.type()) && is_integer(y.type())) return cast(x, y.type());
  // A copy of uint32 would begin with a cast, which is elementwise.
  const Type type = is_float(y.type()) ? y.type() : Type::Int32;
  const Value bits = reshape(emit_like(node, {x}, {type, y.shape()}), padded_to(y.shape(), 1));
  const int last = bits.rank() - 1;
  const Value copy = slice_axis(concat({bits, bits}, last), last, 0, bits.dim(last));
  return cast(reshape(copy, y.shape()), y.type());
}

/// Neither the accelerator nor the older delegate has BROADCAST_TO.
inline Value as_tile(Node& node) {
  const Value x = node.input(0);
  const Shape& shape = node.output().shape();
  if (!all_known(shape) || !all_known(x.shape()) || x.size() == 0 || x->constant) return {};
  Shape times = shape;
  for (int axis = 0; axis < x.rank(); ++axis) times[axis] = floor_div(shape[axis], x.dim(axis));
  if (x.type() == Type::Bool) return not_equal(tile(cast(x, Type::Float32), times), 0);
  return KernelLimits(kTile, node.graph()).takes(x) ? tile(x, times) : Value();
}

}  // namespace gpu

ONNX2LITE_DETAIL_END
