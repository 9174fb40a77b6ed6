// Of two equally right forms, the one that XNNPACK runs, or runs faster.
#pragma once

#include "onnx2lite/backends/xnnpack/attention.hpp"
#include "onnx2lite/backends/xnnpack/column_folding.hpp"
#include "onnx2lite/backends/xnnpack/depthwise_shapes.hpp"
#include "onnx2lite/backends/xnnpack/narrow_weights.hpp"
#include "onnx2lite/passes/fuse/merge_slices.hpp"
#include "onnx2lite/primitives/matmul.hpp"
#include "onnx2lite/primitives/mirror_slices.hpp"
#include "onnx2lite/primitives/resize.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace lower_for_speed {
using namespace pattern;

/// XNNPACK and the GPU delegate have no BROADCAST_TO, but their MUL broadcasts.
inline Value broadcast_by_product(Node& node) {
  constexpr int64_t kMostOnes = 64;
  const Value x = node.data();
  const Shape& shape = node.output().shape();
  if (x->constant || !all_known(shape) || !all_known(x.shape())) return {};
  Shape repeats = shape;
  for (int axis = 0; axis < shape.size(); ++axis)
    repeats[axis] = floor_div(shape[axis], x.dim(axis));
  return product(repeats).number() <= kMostOnes ? x * full(node.graph(), x.type(), repeats, 1)
                                                : Value();
}

/// Not for an infinity that must be kept, since the builtin MUL clamps it.
inline constexpr Rule kBroadcastByProduct{
    "broadcast_by_product", "Makes a product with ones of a small BROADCAST_TO",
    op(Builtin::BroadcastTo).allowing(kKeptRoundings | kKeptNode), broadcast_by_product};

/// MIRROR_PAD works out the source of each element on its own (kernels/mirror_pad.cc).
inline Value mirror_by_slices(Node& node) {
  constexpr int64_t kWidest = 4;
  constexpr int64_t kFewElements = 4096;
  const Value x = node.data();
  const auto [before, after] = widths_of(node);
  if (!all_known(x.shape()) || x.size().number() < kFewElements ||
      any_of(before + after, [](Dim width) { return width.number() > kWidest; }))
    return {};
  return mirrored_by_slices(node);
}

/// Dealing an image's channels out to several tensors would copy one element at a time.
inline Value deal_by_transpose(const Match& m) {
  Node& node = m.root();
  const Value x = m[Y];
  const int count = node.outputs.size();
  const bool has_split_channels = m[X].rank() == 4 && x.rank() == 5 && x.dim(3) != 1;
  const bool deals_single_elements = x.dim(-1) == count && node.output().dim(-1) == 1;
  if (!has_split_channels || !deals_single_elements) return {};
  const Value rows = channels::flipped(reshape(x, {node.output().size(), count}),
                                       "it is faster than splitting single elements off");
  const Span<Value> parts = node.graph().arena.array<Value>(count);
  for (int i = 0; i < count; ++i)
    parts[i] = reshape(slice_axis(rows, 0, i, 1), node.output().shape());
  replace(node, parts);
  return {};
}

/// XNNPACK has no nearest resizing. Repeating each pixel and each row is joining it to itself.
inline Value upsample_by_joining(Node& node) {
  constexpr int64_t kMostParts = 4;  // Of XNNPACK's CONCATENATION in LiteRT 2.19.
  Value x = node.data();
  const Shape& shape = node.output().shape();
  if (x.type() == Type::Int16) return {};
  for (const int axis : {1, 2}) {
    const int64_t factor = pixel_repeats(node, axis);
    const bool takes_two_joins = factor % kMostParts == 0 && factor <= kMostParts * kMostParts;
    if (factor == 0 || (factor > kMostParts && !takes_two_joins)) return {};
  }
  for (const int axis : {2, 1}) {
    while (x.dim(axis) != shape[axis]) {
      const int64_t times = std::min(floor_div(shape[axis], x.dim(axis)).number(), kMostParts);
      const Value rows =
          reshape(x, {product(x.shape().first(axis + 1)), product(x.shape().from(axis + 1))});
      x = reshape(concat(PerAxis<Value>::filled(static_cast<int>(times), rows), 1),
                  x.shape().with(axis, x.dim(axis) * times));
    }
  }
  return x;
}

/// XNNPACK pads with zeros alone. A thin border of another number is a constant to join.
inline Value pad_by_joining(Node& node) {
  constexpr int64_t kLargestBorder = 4096;
  if (!all_known(node.output().shape())) return {};
  Value x = node.data();
  if (x.size() == 0 || (node.output().size() - x.size()).number() > kLargestBorder) return {};
  const PadWidths widths = widths_of(node);
  for (int axis = x.rank(); axis-- > 0;) {
    const auto border = [&](Dim width) {
      return broadcast_to(node.pad_value(), x.shape().with(axis, width));
    };
    x = concat({border(widths.before[axis]), x, border(widths.after[axis])}, axis);
  }
  return x;
}

/// A kernel that broadcasts starts anew on each row, however short. A product with ones is a faster
/// way to repeat a factor for a few channels, and a flat tensor has one long row.
inline Value lengthen_rows(Node& node) {
  constexpr int64_t kShortRow = 4;
  constexpr int64_t kManyRows = 1024;
  const Value y = node.output();
  if (y.rank() < 2 || !all_known(y.shape()) || y.dim(-1).number() > kShortRow ||
      y.size().number() < kManyRows * y.dim(-1).number())
    return {};
  const Value x = node.lhs();
  const Value factor = node.rhs();
  if (x.shape() != y.shape()) return {};
  if (y.type() == Type::Int32 && factor.size() == 1)
    return reshape(emit_like(node, {flatten(x), flatten(factor)}, {y.type(), {y.size()}}),
                   y.shape());
  if (y.type() != Type::Float32 || y.dim(-1) == 1 || factor->constant ||
      factor.shape() != y.shape().with(y.rank() - 1, 1))
    return {};
  const Value repeated = fully_connected(factor, full(node.graph(), y.type(), {y.dim(-1), 1}, 1));
  return emit_like(node, {x, repeated}, *y);
}

/// XNNPACK has no integer average pool, but has depthwise kernels for up to 25 taps.
inline Value pool_by_depthwise(Node& node) {
  // The builtin kernel rounds twice (internal/common.cc). Large sums make the first time harmless.
  constexpr int64_t kWeight = 64;
  Graph& graph = node.graph();
  const Value x = node.data();
  const Dim channels = x.dim(3);
  const Window window = window_of(node);
  const int64_t taps = window[0].kernel * window[1].kernel;
  if (x.type() != Type::Int8 || node.option(option::kPadding) != Padding::Valid) return {};
  if (std::max(window[0].stride, window[1].stride) > kLongestStep) return {};
  const float scale = 1.0F / static_cast<float>(taps * kWeight);
  if (taps > large_windows::kMostTaps || !channels.is_known() ||
      !std::isnormal(scale_of(x) * scale))
    return {};
  const Shape shape{1, window[0].kernel, window[1].kernel, channels};
  const Value weights =
      relabel(full(graph, Type::Int8, shape, kWeight), per_tensor(graph.arena, scale, 0));
  const Value bias = relabel(full(graph, Type::Int32, {channels}, 0),
                             per_tensor(graph.arena, scale_of(x) * scale, 0));
  Node& layer =
      new_convolution(kDepthwiseConv2D, {x, weights, bias}, *node.output(), window, Padding::Valid);
  set_option(layer, option::kActivation, node.activation());
  return emit(layer)[0];
}

inline constexpr Pattern kFloatWeights =
    kAny.where([](Value c) { return c.is_constant() && c.type() == Type::Float32; });

/// The sums of a layer have no order to keep. A depthwise kernel multiplies the next pixel by its
/// spare taps of 0, and so makes NaN of an infinity.
constexpr Pattern float_layer(Builtin builtin) {
  return op(builtin, {kAny, kFloatWeights, kConstant}).allowing(kFusedActivation | kKeptRoundings);
}

inline constexpr Rule kRules[] = {
    kBroadcastByProduct,
    fast_attention::kUnpackedProduct,
    {"mirror_by_slices", "Joins a thin reflected border to a tensor from slices of it",
     op(Builtin::MirrorPad, {kAny, kConstant}).allowing(kAnyNode), mirror_by_slices},
    {"deal_by_transpose", "Deals the channels of an image out to several tensors by one transpose",
     op(Builtin::Split, {kAny, reshape(X).as(Y)}).allowing(kAnyNode), deal_by_transpose},
    {"upsample_by_joining", "Makes concatenations of a nearest resize by a whole factor",
     op(Builtin::ResizeNearestNeighbor).allowing(kAnyNode), upsample_by_joining},
    {"pad_by_joining", "Joins a thin border that is not 0 to a tensor as a constant",
     op(Builtin::PadV2, {kAny, kConstant, kConstant}).allowing(kSameBits | kKeptNode),
     pad_by_joining},
    {"lengthen_rows", "Avoids a product that broadcasts over rows of up to 4 elements",
     op(Builtin::Mul).allowing(kAnyNode), lengthen_rows},
    {"pool_by_depthwise", "Makes a depthwise layer of an int8 average pool of up to 25 taps",
     op(Builtin::AveragePool2D).allowing(kAnyLayer), pool_by_depthwise},
    {"split_large_depthwise",
     "Cuts a depthwise window of over 25 taps into ones that XNNPACK has kernels for",
     float_layer(Builtin::DepthwiseConv2D), depthwise_shapes::split_large_depthwise},
    {"thin_result_by_depthwise",
     "Makes a depthwise window and a sum of a convolution with one output channel",
     float_layer(Builtin::Conv2D), depthwise_shapes::thin_result_by_depthwise},
    {"split_depth_multiplier", "Makes a depthwise layer of each of up to 4 filters for a channel",
     float_layer(Builtin::DepthwiseConv2D), depthwise_shapes::split_depth_multiplier},
    {"fold_columns", "Takes neighbouring columns of an image of few channels for channels",
     op(Builtin::Conv2D, {kAny, kConstant, kConstant}).allowing(kAnyLayer),
     column_folding::fold_columns}};

}  // namespace lower_for_speed

namespace passes {

struct LowerForSpeed : Pass {
  static constexpr std::string_view name = "LowerForSpeed";
  static constexpr Slot slot = Slot::Tuning;
  static constexpr Rules rules[] = {narrow_weights::kWidenInEachCall, lower_for_speed::kRules};

  static void run(Graph& graph) {
    narrow_weights::widen_in_each_call(graph);
    apply_rules(graph, lower_for_speed::kRules);
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
