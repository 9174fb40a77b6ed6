// Quantized reductions and pools in forms that are quick and need little scratch. The reducing
// kernels work out the position of each element anew (reference/reduce.h), and CMSIS-NN has none.
#pragma once

#include "onnx2lite/backends/micro/arena/cmsis_kernels.hpp"
#include "onnx2lite/passes/quantize/integer_limits.hpp"
#include "onnx2lite/passes/quantize/qparams.hpp"
#include "onnx2lite/passes/quantize/weights.hpp"
#include "onnx2lite/primitives/convolution.hpp"
#include "onnx2lite/primitives/matmul.hpp"
#include "onnx2lite/primitives/pooling.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace micro {

/// arm_depthwise_conv_s8.c keeps positions in int16.
inline constexpr int64_t kLongestSide = INT16_MAX;

inline bool has_short_sides(const Shape& shape) {
  return all_of(shape, [](Dim size) { return size.number() <= kLongestSide; });
}

/// Sums of the cells of a window, times a factor.
struct WindowSum {
  Slide down;
  Slide across;
  float factor = 1;
  Padding padding = Padding::Valid;
  Activation activation = Activation::None;
};

/// A depthwise filter of one channel. Its first `columns` columns are `factor`, and the others 0.
inline Value box_filter(Graph& graph, const Shape& shape, int64_t columns, float factor) {
  const int64_t row = shape[2].number();
  const Value ones =
      tabulate(graph, Type::Int8, shape, [&](int64_t i) { return i % row < columns ? 1 : 0; });
  return relabel(ones, per_tensor(graph.arena, factor, 0));
}

/// LiteRT's convolutions want one (kernels/conv.cc).
inline Value zero_bias_for(Value x, Value filter) {
  const Type type = x.type() == Type::Int16 ? Type::Int64 : Type::Int32;
  return relabel(full(x.graph(), type, {1}, 0),
                 per_tensor(x.graph().arena, scale_of(x) * scale_of(filter), 0));
}

/// The channels of the image become columns, and a dilated window picks those of one channel. So
/// one filter serves all, and CMSIS-NN takes the path that has no scratch
/// (arm_depthwise_conv_wrapper_s8.c). Null unless the window moves across by 1 or not at all.
inline Value summed_as_one_channel(Value x, const WindowSum& sum, const TensorInfo& result) {
  const int64_t channels = x.dim(3).number();
  const Shape image{x.dim(0), x.dim(1), x.dim(2) * channels, 1};
  const bool is_valid = sum.padding == Padding::Valid;
  const bool stands_still = is_valid && result.shape[2] == 1;
  // SAME pads half the dilated window, which must be whole pixels.
  const bool slides = sum.across.stride == 1 && (is_valid || sum.across.kernel % 2 == 1);
  const int64_t width = stands_still ? x.dim(2).number() : sum.across.kernel;
  const bool is_short = has_short_sides(image) && width * channels <= kLongestSide;
  if (!(stands_still || slides) || channels == 1 || !is_short) return {};
  const Value filter =
      box_filter(x.graph(), {1, sum.down.kernel, width, 1}, sum.across.kernel, sum.factor);
  const Shape shape{result.shape[0], result.shape[1], result.shape[2] * channels, 1};
  Node& node =
      new_convolution(kDepthwiseConv2D, {reshape(x, image), filter, zero_bias_for(x, filter)},
                      {result.type, shape, result.quantization},
                      {sum.down, Slide{width, 1, channels}}, sum.padding);
  set_option(node, option::kActivation, sum.activation);
  return reshape(emit(node)[0], result.shape);
}

inline Value unpadded_pool(const Primitive& pool, Value x, Slide down, Slide across,
                           const Shape& shape) {
  return emit(pool, {x}, shaped_like(x, shape),
              {{option::kPadding, Padding::Valid},
               {option::kStrideH, down.stride},
               {option::kStrideW, across.stride},
               {option::kFilterH, down.kernel},
               {option::kFilterW, across.kernel}});
}

/// The operand of a reduction as [before, reduced, after]. None if a kept axis lies between two
/// reduced ones, or if nothing is reduced.
inline std::optional<Shape> around_reduced_axes(const Node& node) {
  const Shape& shape = node.data().shape();
  Axes reduced;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && contains(worked_axes(node), axis)) reduced.push_back(axis);
  }
  if (reduced.empty()) return {};
  const Dim before = product(shape.first(reduced[0]));
  const Dim after = product(shape.from(reduced.back() + 1));
  if (before * after != node.output().size()) return {};
  return Shape{before, product(pick(shape, reduced)), after};
}

/// The kernels shift a sum of int64 left by at most 7 bits (internal/common.cc). The result fits
/// int32, as it has to in the reduction's own kernel.
inline bool can_rescale_sums(Value x, float factor, Value y) {
  return std::isnormal(scale_of(x) * factor) && scale_of(x) * factor / scale_of(y) < 64;
}

/// A pool has one scale for both sides. For another, a layer of ones rounds once as MEAN does.
inline Value reduced_by_window(Node& node) {
  const Value x = node.data();
  const Value y = node.output();
  const bool has_kernel = is_quantized(x) && KernelLimits(kAveragePool2D, x.graph()).takes(x);
  if (!has_kernel || !all_known(x.shape()) || x.size() == 0) return {};
  const std::optional<Shape> parts = around_reduced_axes(node);
  if (!parts || !has_short_sides(*parts)) return {};
  const Dim before = (*parts)[0];
  const int64_t terms = (*parts)[1].number();
  const int64_t after = (*parts)[2].number();
  if (!node.is(Builtin::Sum) && QParams::of(x) == QParams::of(y)) {
    const Primitive& pool = node.is(Builtin::Mean) ? kAveragePool2D : kMaxPool2D;
    return reshape(unpadded_pool(pool, reshape(x, {1, before, terms, after}), {}, Slide{terms},
                                 {1, before, 1, after}),
                   y.shape());
  }
  const float factor = node.is(Builtin::Mean) ? 1 / static_cast<float>(terms) : 1;
  if (node.is(Builtin::ReduceMax) || !can_rescale_sums(x, factor, y)) return {};
  if (after == 1) {
    // Unlike an int16 convolution, a dense layer takes no scratch.
    const Value ones = reshape(box_filter(x.graph(), {1, 1, terms, 1}, terms, factor), {1, terms});
    return reshape(
        emit(kFullyConnected, {reshape(x, {before, terms}), ones, zero_bias_for(x, ones)},
             shaped_like(y, {before, 1})),
        y.shape());
  }
  // The kernel's inner loop runs along a row.
  int64_t columns = std::min(terms, kLongestSide / after);
  while (terms % columns != 0) --columns;
  const int64_t rows = terms / columns;
  return reshape(summed_as_one_channel(reshape(x, {before, rows, columns, after}),
                                       {Slide{rows}, Slide{columns}, factor},
                                       shaped_like(y, {before, 1, 1, after})),
                 y.shape());
}

/// The most that CMSIS-NN takes for an int8 depthwise convolution on the cores that the file is
/// for. A window of up to 3x3 does not count, since a network's own layers take as much.
inline int64_t scratch_of_large_window(const Node& node) {
  if (cmsis_kernels::cells_of(node) <= 9) return 0;
  int64_t most = 0;
  for (int i = 0; i < kernel_sets_of(node.graph().options().cpu); ++i)
    most = std::max(most, cmsis_kernels::depthwise_bytes(node, static_cast<Kernels>(i)));
  return most;
}

/// An average pool whose result has a finer scale than its input is such a convolution.
inline bool is_int8_average(const Node& node) {
  const Value weights = node.weights();
  if (node.data().type() != Type::Int8 || !is_quantized(weights)) return false;
  if (node.data().dim(3) != node.output().dim(3) || cmsis_kernels::is_dilated(node)) return false;
  const auto cells = static_cast<float>(cmsis_kernels::cells_of(node));
  return is_all(weights, 1) && (!node.bias() || is_all(node.bias(), 0)) &&
         all_of(weights->quantization->scales, [&](float scale) { return scale == 1 / cells; });
}

/// With 7 more bits, the pool's own rounding is lost in that of the result.
inline Value pooled_in_int16(Value x, const WindowSum& sum, Value y) {
  const float fine = scale_of(x) / 128;
  const bool is_plain = sum.padding == Padding::Valid && sum.activation == Activation::None;
  if (!is_plain || !std::isnormal(fine) || 2 * fine > scale_of(y)) return {};
  if (sum.down.kernel * sum.across.kernel > kMostInt16Terms) return {};
  const Value wide = quantize(x, Type::Int16, per_tensor(x.graph().arena, fine, 0));
  return quantize(unpadded_pool(kAveragePool2D, wide, sum.down, sum.across, y.shape()), y.type(),
                  y->quantization);
}

/// The other forms are slower, so they are for a pool whose scratch outweighs its tensors.
inline Value pool_without_scratch(Node& node) {
  const Value x = node.data();
  const Value y = node.output();
  if (!all_known(x.shape()) || !is_int8_average(node)) return {};
  const int64_t scratch = scratch_of_large_window(node);
  const int64_t elements = x.size().number() + y.size().number();
  if (scratch <= elements) return {};
  const bool is_padded = node.option(option::kPadding) == Padding::Same;
  const WindowSum sum{slide_of(node, 1), slide_of(node, 2), scale_of(node.weights()),
                      is_padded ? Padding::Same : Padding::Valid, node.activation()};
  if (const Value result = summed_as_one_channel(x, sum, *y)) return result;
  if (sum.down.is_identity()) {
    // Each row becomes an image of one column.
    const auto turned = [](const Shape& shape) { return pick(shape, Axes{1, 2, 0, 3}); };
    const WindowSum down{sum.across, {}, sum.factor, sum.padding, sum.activation};
    const Value result = summed_as_one_channel(reshape(x, turned(x.shape())), down,
                                               shaped_like(y, turned(y.shape())));
    if (result) return reshape(result, y.shape());
  }
  return 2 * elements < scratch ? pooled_in_int16(x, sum, y) : Value();
}

}  // namespace micro
ONNX2LITE_DETAIL_END
