// Sums, normalizations and searches along an axis, in forms that the GPU accelerator gets right.
#pragma once

#include "onnx2lite/backends/gpu/lanes.hpp"
#include "onnx2lite/passes/legalize/half/masks.hpp"
#include "onnx2lite/primitives/pooling.hpp"
#include "onnx2lite/primitives/quantize.hpp"
#include "onnx2lite/primitives/softmax.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace gpu {

/// CumsumOperationParser reads no options, and the shader is wrong along a batch of one.
inline bool sums_open_batch(const Node& node) {
  return node.output().rank() == 4 && axes_in(node.axes())[0] == 0 &&
         !node.output().dim(0).is_known();
}

inline bool is_special_cumsum(const Node& node) {
  if (!node.is(Builtin::CumSum)) return false;
  return node.option(option::kReverse) != 0 || node.option(option::kExclusive) != 0 ||
         sums_open_batch(node) || node.output().dim(axes_in(node.axes())[0]) == 1;
}

inline Value plain_cumsum(Node& node) {
  const bool is_reversed = node.option(option::kReverse) != 0;
  const bool is_exclusive = node.option(option::kExclusive) != 0;
  const int axis = axes_in(node.axes())[0];
  if (node.output().dim(axis) == 1)
    return is_exclusive ? full(node.graph(), node.output().type(), node.output().shape(), 0)
                        : node.data();
  Value x = is_reversed ? reverse(node.data(), axis) : node.data();
  if (is_exclusive) x = slice_axis(pad_axis(x, axis, 1, 0), axis, 0, x.dim(axis));
  x = sums_open_batch(node) ? move_axis(cumsum(move_axis(x, 0, 1), 1), 1, 0) : cumsum(x, axis);
  return is_reversed ? reverse(x, axis) : x;
}

/// Neither the accelerator nor the older delegate has these two.
inline Value spelt_normalization(Node& node) {
  const Value x = node.data();
  if (x.type() != Type::Float32) return {};
  const Axes last{x.rank() - 1};
  if (node.is(Builtin::L2Normalization))
    return x / maximum(sqrt(reduce_sum(square(x), last)), kLeastL2Norm);
  // A row of a finite mask is all -inf in float16. A mask of -inf must stay that.
  const bool has_finite_mask = half_masks::is_masked(x) && !guessed_range(x).may_be_below(-FLT_MAX);
  const Value scores = has_finite_mask ? half_masks::raised_in_half(x) : x;
  const Value centered = scores - reduce_max(scores, last);
  return centered - log(reduce_sum(exp(centered), last));
}

/// The scores of a fully masked row may differ from each other, however low they are. So the floor
/// is laid under their distances from the row's peak, where it meets only weights of 0.
inline Value floored_below_peak(Value x) {
  const Value peak = half_masks::raised_in_half(reduce_max(x, {x.rank() - 1}));
  return maximum(x - maximum(peak, -FLT_MAX), half_masks::kMaskedScore);
}

/// SOFTMAX gives NaN for a lane that begins with -inf, which in float16 any mask becomes.
inline Value finite_scores(Node& node) {
  const Value x = node.data();
  if (x.type() != Type::Float32) return {};
  Value scores = half_masks::is_masked(x) ? floored_below_peak(x) : half_masks::raised(x);
  if (proved_range(scores).low < -FLT_MAX) scores = maximum(scores, -FLT_MAX);
  return scores == x ? Value() : emit_like(node, {scores}, *x);
}

/// TOPK_V2 overlooks the channels that are left over from fours, and aborts on less than four.
/// ARG_MAX takes a spare channel for a 0, which beats negative numbers.
inline bool searches_spare_channels(const Node& node) {
  const Value x = node.input(0);
  const bool searches_channels =
      node.is(Builtin::ArgMax) ? axes_in(node.axes())[0] == x.rank() - 1 : node.is(Builtin::TopK);
  return searches_channels && spare_count(x) != 0;
}

inline Value search_in_fours(Node& node) {
  Value& x = node.data();
  if (node.is(Builtin::ArgMax) && is_quantized(x)) x = dequantize(x);
  x = pad_axis(x, x.rank() - 1, 0, spare_count(x), lowest_like(x));
  return {};
}

/// ARG_MAX shares a long axis out among threads, and then takes any of several equal elements.
inline bool is_long_arg_max(const Node& node) {
  constexpr int64_t kSearchedInOrder = 64;
  return node.is(Builtin::ArgMax) &&
         !surely_at_most(node.data().dim(axes_in(node.axes())[0]), kSearchedInOrder);
}

inline Value first_of_largest(Node& node) {
  const Value x = is_quantized(node.data()) ? dequantize(node.data()) : node.data();
  const int axis = axes_in(node.axes())[0];
  const Value positions = select(x < reduce_max(x, {axis}), dim_scalar(x.graph(), x.dim(axis) - 1),
                                 along_axis(iota(x.graph(), x.dim(axis)), axis, x.rank()));
  return cast(reshape(reduce_min(positions, {axis}), node.output().shape()), node.output().type());
}

}  // namespace gpu

ONNX2LITE_DETAIL_END
