// What LiteRT's GPU accelerator takes but gets wrong, in forms that it gets right. The parsers that
// the comments name are those of ml_drift_delegate/tflite/model_builder.cc.
#pragma once

#include "onnx2lite/passes/fuse/pads.hpp"
#include "onnx2lite/passes/legalize/four_axes.hpp"
#include "onnx2lite/passes/legalize/gpu_lanes.hpp"
#include "onnx2lite/passes/legalize/gpu_merges.hpp"
#include "onnx2lite/passes/legalize/gpu_scatter.hpp"
#include "onnx2lite/passes/legalize/half_range.hpp"
#include "onnx2lite/passes/legalize/lower.hpp"
#include "onnx2lite/passes/legalize/slopes.hpp"
#include "onnx2lite/passes/legalize/split_groups.hpp"
#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/primitives/functions.hpp"
#include "onnx2lite/primitives/logic.hpp"
#include "onnx2lite/primitives/pooling.hpp"
#include "onnx2lite/primitives/reduce.hpp"
#include "onnx2lite/primitives/softmax.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace gpu_faults {

/// Computes on the real numbers that quantized tensors stand for.
inline Value in_floats(const Node& node, FunctionRef<Value(Value)> compute) {
  const Value x = node.inputs[0];
  const Value y = compute(is_quantized(x) ? dequantize(x) : cast(x, Type::Float32));
  return is_quantized(node.output())
             ? quantize(y, node.output().type(), node.output()->quantization)
             : cast(y, node.output().type());
}

/// A PAD before a pool is merged into it, and the zeros then do not count. A slice keeps them
/// apart.
inline Value pool_of_padding(Node& node) {
  const bool is_pool = is_any_of(node, {Builtin::AveragePool2D, Builtin::MaxPool2D});
  const Node* padding = is_pool ? node.inputs[0].made_by(Builtin::Pad) : nullptr;
  int budget = 32;
  if (!padding ||
      (node.has(Trait::kSelects) && fuse::is_never_negative(padding->inputs[0], budget)))
    return {};
  const auto [before, after] = widths_of(*padding);
  const Value wider = pad(padding->inputs[0], before, after.with(2, after[2] + 1));
  return emit_like(node, {slice(wider, zeros(4), node.inputs[0].shape())}, *node.output());
}

/// A 1x1 convolution with 8-bit weights ignores its strides.
inline Value unstrided_pointwise(const Node& node) {
  const Value weights = node.inputs[1];
  const bool has_integers = is_quantized(weights) || weights.made_by(Builtin::Dequantize);
  const Axes strides{node.option(option::kStrideH).integer(),
                     node.option(option::kStrideW).integer()};
  if (!has_integers || weights.dim(1) * weights.dim(2) != 1 || strides == Axes{1, 1}) return {};
  Value x = node.inputs[0];
  for (const int axis : {1, 2})
    x = slice_axis(x, axis, 0, node.output().dim(axis), strides[axis - 1]);
  Node& plain = copy_of(node, {x, weights, node.inputs[2]}, *node.output());
  set_option(plain, option::kStrideH, 1);
  set_option(plain, option::kStrideW, 1);
  return emit(plain)[0];
}

/// It ignores its groups too.
inline Value ungrouped_pointwise(Node& node) {
  if (!node.is(Builtin::Conv2D)) return {};
  const Value weights = node.inputs[1];
  return is_quantized(weights) && weights.dim(1) * weights.dim(2) == 1 ? split_groups(node)
                                                                       : Value();
}

/// DEPTHWISE_CONV_2D mixes up the channels if it multiplies them under a window of one cell.
inline Value repeated_channels(const Node& node) {
  const Value x = node.inputs[0];
  const int multiplier = node.option(option::kDepthMultiplier).integer();
  if (multiplier == 1 || node.inputs[1].dim(1) * node.inputs[1].dim(2) != 1 ||
      !all_known(x.shape()))
    return {};
  const Shape columns{x.dim(0), x.dim(1) * x.dim(2), x.dim(3), 1};
  const Value repeated = broadcast_to(reshape(x, columns), columns.with(3, multiplier));
  Node& plain = copy_of(node, node.inputs, *node.output());
  plain.inputs[0] = reshape(repeated, x.shape().with(3, node.output().dim(3)));
  set_option(plain, option::kDepthMultiplier, 1);
  return emit(plain)[0];
}

/// CumsumOperationParser reads no options, and the shader is wrong along a batch of one.
inline Value plain_cumsum(const Node& node) {
  const bool is_reversed = node.option(option::kReverse) != 0;
  const bool is_exclusive = node.option(option::kExclusive) != 0;
  const int axis = axes_in(node.inputs[1])[0];
  if (node.output().dim(axis) == 1)
    return is_exclusive ? full(node.graph(), node.output().type(), node.output().shape(), 0)
                        : node.inputs[0];
  if (!is_reversed && !is_exclusive) return {};
  Value x = is_reversed ? reverse(node.inputs[0], axis) : node.inputs[0];
  if (is_exclusive) x = slice_axis(pad_axis(x, axis, 1, 0), axis, 0, x.dim(axis));
  return is_reversed ? reverse(cumsum(x, axis), axis) : cumsum(x, axis);
}

/// The shader takes the logarithm of the base, and gives no infinity for a base of 0.
inline Value power_of_magnitude(const Node& node) {
  const Value base = node.inputs[0];
  const Value exponent = node.inputs[1];
  if (base.type() != Type::Float32) return {};
  const std::optional<double> number = uniform_number(exponent);
  const bool is_fraction = number && *number != std::floor(*number);
  const Value raised =
      emit_like(node, {is_fraction ? base : abs(base), abs(exponent)}, *node.output());
  // On the CPU, DIV clamps the infinity that POW would have given.
  const bool is_tested = node.origin && node.origin->must_keep_infinity;
  const Value inverse = is_tested ? select(equal(raised, 0), HUGE_VAL, 1 / raised) : 1 / raised;
  const Value magnitude = select(exponent < 0, inverse, raised);
  if (is_fraction) return magnitude;
  if (number && std::fmod(*number, 2) == 0) return magnitude;
  const Value parity = floor_mod(exponent, scalar_like(exponent, 2));
  const Value is_negative = cast(base < 0, base.type());
  const Value power = magnitude * (is_negative * (parity * -2) + 1);
  if (number) return power;
  // The root is 0, or NaN for a fraction of a negative base.
  return power + sqrt(is_negative * (floor(exponent) - exponent));
}

/// SelectV2OperationParser broadcasts nothing but a finite constant scalar, and does not check the
/// condition.
inline Value whole_select(const Node& node) {
  const Span<Value> inputs = node.graph().arena.copy(node.inputs);
  for (Value& x : inputs) {
    const bool is_scalar =
        &x != inputs.data() && x.size() == 1 && std::isfinite(uniform_number(x).value_or(NAN));
    x = is_scalar ? reshape(x, {}) : broadcast_to(x, node.output().shape());
  }
  return same_elements(inputs, node.inputs) ? Value() : emit_like(node, inputs, *node.output());
}

/// A slice whose start is computed has a computed shape, which a gather has not.
inline Value moving_slice(const Node& node) {
  if (!node.inputs[1].is_symbolic() || !all_known(node.output().shape())) return {};
  Graph& graph = node.graph();
  const Span<const Dim> first = dims_in(node.inputs[1]);
  Value y = node.inputs[0];
  for (int axis = 0; axis < y.rank(); ++axis) {
    const Dim count = node.output().dim(axis);
    const Value positions = cast(iota(graph, count), Type::Int32) + dim_scalar(graph, first[axis]);
    y = first[axis].is_known()
            ? slice_axis(y, axis, first[axis], count)
            : emit(kGather, {y, positions}, shaped_like(y, y.shape().with(axis, count)),
                   {{option::kAxis, axis}});
  }
  return y;
}

/// Pads of plain integers give garbage or abort, and a batch of one is repeated and not padded.
/// PADV2 spells its filler out in the shader, which does not compile beyond the range of its
/// floats.
inline Value joined_borders(const Node& node) {
  constexpr double kLargestHalf = 65504;
  const Value x = node.inputs[0];
  if (!node.inputs[1].is_constant()) return {};
  const auto joined = [&](Value y, Value filler) {
    const auto [before, after] = widths_of(node);
    for (int axis = 0; axis < y.rank(); ++axis)
      y = concat({broadcast_to(filler, y.shape().with(axis, before[axis])), y,
                  broadcast_to(filler, y.shape().with(axis, after[axis]))},
                 axis);
    return y;
  };
  const bool pads_lone_batch = x.rank() == 4 && x.dim(0) == 1 && node.output().dim(0) != 1;
  if (is_quantized(x)) {
    if (!pads_lone_batch) return {};
    return in_floats(node, [&](Value reals) {
      return joined(reals,
                    node.is(Builtin::Pad) ? scalar_like(reals, 0) : dequantize(node.inputs[2]));
    });
  }
  const Value filler = node.is(Builtin::Pad) ? scalar_like(x, 0) : node.inputs[2];
  const bool is_spelt =
      is_float(x.type()) && std::fabs(uniform_number(filler).value_or(HUGE_VAL)) <= kLargestHalf;
  return is_spelt && !pads_lone_batch ? Value() : joined(x, filler);
}

/// SPLIT takes no plain integers, and is wrong on quantized ones and on some images.
inline void split_by_slices(Node& node) {
  const Span<Value> parts = node.graph().arena.array<Value>(node.outputs.size());
  for (int i = 0; i < parts.size(); ++i)
    parts[i] = equal_part(node.inputs[1], axes_in(node.inputs[0])[0], i, parts.size());
  replace(node, parts);
}

/// REVERSE_V2 of the channels turns the spare ones to the front.
inline Value reversed_as_width(const Node& node) {
  const Value x = node.inputs[0];
  if (axes_in(node.inputs[1]) != Axes{x.rank() - 1}) return {};
  const Shape columns{product(x.shape().first(x.rank() - 1)), x.dim(-1), 1};
  return reshape(reverse(reshape(x, columns), 1), x.shape());
}

/// A comparison takes a constant tensor for its second operand, wherever it stands.
inline Value constant_compared_last(const Node& node) {
  const Value bound = node.inputs[0];
  const Value x = node.inputs[1];
  if (!bound.is_constant() || bound.size() == 1 || x->constant) return {};
  if (is_float(x.type())) return emit_like(node, {-x, -bound}, *node.output());
  return logical_not(node.is(Builtin::Less) ? x <= bound : x < bound);
}

/// TRANSPOSE_CONV takes SAME for the padding of a convolution with a stride of 1.
inline Value cropped_spreading(const Node& node) {
  if (node.option(option::kPadding) != Padding::Same) return {};
  const Value y = node.output();
  Shape whole = y.shape();
  Shape first = zeros(4);
  bool is_right = true;
  for (const int axis : {1, 2}) {
    const int64_t kernel = node.inputs[1].dim(axis).number();
    const int stride = node.option(axis == 1 ? option::kStrideH : option::kStrideW).integer();
    whole[axis] = whole[axis] + (kernel - stride);
    first[axis] = (kernel - stride) / 2;
    is_right &= first[axis] == (kernel - 1) / 2;
  }
  if (is_right) return {};
  Node& plain = copy_of(node, node.inputs, shaped_like(y, whole));
  plain.inputs[0] = dim_list(node.graph(), whole);
  set_option(plain, option::kPadding, Padding::Valid);
  return slice(emit(plain)[0], first, y.shape());
}

/// Neither the accelerator nor the older delegate has these two.
inline Value spelt_normalization(const Node& node) {
  const Value x = node.inputs[0];
  if (x.type() != Type::Float32) return {};
  const Axes last{x.rank() - 1};
  if (node.is(Builtin::L2Normalization))
    return x / maximum(sqrt(reduce_sum(square(x), last)), kLeastL2Norm);
  const Value centered = x - reduce_max(x, last);
  return centered - log(reduce_sum(exp(centered), last));
}

/// LEAKY_RELU takes the larger of x and alpha * x.
inline Value steep_leak(const Node& node) {
  const float alpha = node.option(option::kAlpha).real();
  return alpha > 1 ? in_floats(node, [&](Value x) { return minimum(x, x * alpha); }) : Value();
}

/// A quantized tensor is held as its real numbers, so a cast does not see its integers.
inline Value cast_of_integers(const Node& node) {
  const Value from = node.inputs[0];
  const Value to = node.output();
  if (from->constant || (!is_quantized(from) && !is_quantized(to))) return {};
  return in_floats(node, [&](Value x) {
    if (is_quantized(from)) x = floor(x * (1 / scale_of(from)) + (zero_point_of(from) + 0.5));
    return is_quantized(to) ? (x - zero_point_of(to)) * scale_of(to) : x;
  });
}

/// SOFTMAX gives NaN for a lane that begins with -inf, which in float16 any mask becomes.
inline Value finite_scores(const Node& node) {
  constexpr double kMasked = -60000;
  const Value x = node.inputs[0];
  if (x.type() != Type::Float32 || widest_range(x).low >= kMasked) return {};
  return emit_like(node, {maximum(x, estimated_range(x).low < kMasked ? kMasked : -FLT_MAX)}, *x);
}

/// Fills the channels up to fours. TOPK_V2 overlooks what is left over from them, and aborts on
/// less than four. ARG_MAX takes a spare channel for a 0, which beats negative numbers.
inline void search_in_fours(Node& node) {
  Value& x = node.inputs[0];
  const int last = x.rank() - 1;
  if (node.is(Builtin::ArgMax) && axes_in(node.inputs[1])[0] != last) return;
  const int64_t spare = x.dim(last).is_known() ? -x.dim(last).number() & 3 : 0;
  if (spare == 0) return;
  if (node.is(Builtin::ArgMax) && is_quantized(x)) x = dequantize(x);
  x = pad_axis(x, last, 0, spare, lowest_like(x));
}

/// ARG_MAX shares a long axis out among threads, and then takes any of several equal elements.
inline Value first_of_largest(Node& node) {
  if (!node.is(Builtin::ArgMax)) return {};
  constexpr int64_t kSearchedInOrder = 64;
  const Value x = is_quantized(node.inputs[0]) ? dequantize(node.inputs[0]) : node.inputs[0];
  const int axis = axes_in(node.inputs[1])[0];
  if (surely_at_most(x.dim(axis), kSearchedInOrder)) return {};
  const Value places = select(x < reduce_max(x, {axis}), dim_scalar(x.graph(), x.dim(axis) - 1),
                              along_axis(iota(x.graph(), x.dim(axis)), axis, x.rank()));
  return cast(reshape(reduce_min(places, {axis}), node.output().shape()), node.output().type());
}

inline Value mended(Node& node) {
  switch (node.builtin()) {
    case Builtin::Conv2D:
      return unstrided_pointwise(node);
    case Builtin::TransposeConv:
      return cropped_spreading(node);

    case Builtin::Less:
    case Builtin::LessEqual:
      return constant_compared_last(node);

    case Builtin::DepthwiseConv2D:
      return repeated_channels(node);
    case Builtin::Split:
      split_by_slices(node);
      return {};
    case Builtin::Prelu:
      return slopes_by_channel(node);
    case Builtin::LogSoftmax:
    case Builtin::L2Normalization:
      return spelt_normalization(node);
    case Builtin::LeakyRelu:
      return steep_leak(node);
    case Builtin::Cast:
    case Builtin::Relabel:
      return cast_of_integers(node);
    case Builtin::Softmax:
      return finite_scores(node);
    case Builtin::ArgMax:
    case Builtin::TopK:
      search_in_fours(node);
      return {};
    case Builtin::CumSum:
      return plain_cumsum(node);
    case Builtin::Pow:
      return power_of_magnitude(node);
    case Builtin::Slice:
      return moving_slice(node);

    case Builtin::SelectV2:
      return whole_select(node);
    default:
      return {};
  }
}

/// These come last, since the forms above have them too.
inline Value mended_move(Node& node) {
  if (node.is(Builtin::ReverseV2)) return reversed_as_width(node);
  return is_any_of(node, {Builtin::Pad, Builtin::PadV2}) ? joined_borders(node) : Value();
}

/// The accelerator aborts if a select or a product reads one tensor twice.
inline Value distinct_operands(Node& node) {
  if (node.is(Builtin::SelectV2) && node.inputs[1] == node.inputs[2])
    return broadcast_to(node.inputs[1], node.output().shape());
  if (!node.is(Builtin::BatchMatMul) || node.inputs[0] != node.inputs[1]) return {};
  const Value x = is_quantized(node.inputs[0]) ? dequantize(node.inputs[0]) : node.inputs[0];
  const Value y = -emit_like(node, {x, -x}, {Type::Float32, node.output().shape()});
  return is_quantized(node.output())
             ? quantize(y, node.output().type(), node.output()->quantization)
             : y;
}

/// An elementwise shader takes the batch from its computed operands alone.
inline Value batch_like_constant(Node& node) {
  const Value y = node.output();
  if (!node.has(Trait::kBroadcasts) || node.inputs.size() != 2 || y.rank() != 4) return {};
  for (int i = 0; i < 2; ++i) {
    const Value x = node.inputs[i];
    if (x.is_constant() || !node.inputs[1 - i].is_constant() || x.rank() != 4 ||
        x.dim(0) == y.dim(0))
      continue;
    Node& wide = copy_of(node, node.inputs, *y);
    wide.inputs[i] = broadcast_to(x, x.shape().with(0, y.dim(0)));
    return emit(wide)[0];
  }
  return {};
}

/// Neither the accelerator nor the older delegate has BROADCAST_TO.
inline Value as_tile(Node& node) {
  const Value x = node.input(0);
  const Shape& shape = node.output().shape();
  if (!node.is(Builtin::BroadcastTo) || !all_known(shape) || !all_known(x.shape()) ||
      x.size() == 0 || x->constant)
    return {};
  Shape times = shape;
  for (int axis = 0; axis < x.rank(); ++axis) times[axis] = floor_div(shape[axis], x.dim(axis));
  if (x.type() == Type::Bool) return not_equal(tile(cast(x, Type::Float32), times), 0);
  return KernelLimits(kTile, node.graph()).takes(x) ? tile(x, times) : Value();
}

}  // namespace gpu_faults

namespace passes {

struct AvoidGpuFaults : Pass {
  static constexpr std::string_view name = "AvoidGpuFaults";
  static constexpr Stage stage = Stage::Faults;

  static void run(Graph& graph) {
    if (!graph.profile.has_gpu_faults) return;
    apply_lowering(graph, &gpu_faults::without_scatter);
    apply_lowering(graph, &gpu_faults::first_of_largest);
    apply_lowering(graph, &gpu_faults::ungrouped_pointwise);
    apply_lowering(graph, &gpu_faults::mended);
    apply_lowering(graph, &gpu_faults::mended_move);
    apply_lowering(graph, &gpu_faults::scaled_root_of_squares);
    apply_lowering(graph, &gpu_faults::floored_divisor);
    apply_lowering(graph, &gpu_faults::as_tile);
    rewrite(graph, [](Node& node) { lift_to_four_axes(node); });
    apply_lowering(graph, &gpu_faults::batch_like_constant);
    apply_lowering(graph, &gpu_faults::as_tile);
    rewrite(graph, [](Node& node) { merge_reshapes(node); });
    apply_lowering(graph, &gpu_faults::pool_of_padding);
    apply_lowering(graph, &gpu_faults::distinct_operands);
    gpu_faults::clear_spare_lanes(graph);
    gpu_faults::keep_tensors_that_leave(graph);
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END
