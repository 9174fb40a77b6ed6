// Convolutions of any rank, from TFLite's 2-D ones, which alone are fast, quantized and portable.
#pragma once

#include "onnx2lite/primitives/window.hpp"

ONNX2LITE_DETAIL_BEGIN

inline constexpr OptionsTable kConv2DOptions =
    options_table(UnionTag{1}, option::kPadding, option::kStrideW, option::kStrideH,
                  option::kActivation, option::kDilationW, option::kDilationH);
inline constexpr OptionsTable kDepthwiseConv2DOptions = options_table(
    UnionTag{2}, option::kPadding, option::kStrideW, option::kStrideH, option::kDepthMultiplier,
    option::kActivation, option::kDilationW, option::kDilationH);
inline constexpr OptionsTable kTransposeConvOptions = options_table(
    UnionTag{49}, option::kPadding, option::kStrideW, option::kStrideH, option::kActivation);

inline constexpr Primitive kConv2D = describe(Builtin::Conv2D)
                                         .with_roles(Role::Data, Role::Weights, Role::Bias)
                                         .with_options(kConv2DOptions);
inline constexpr Primitive kDepthwiseConv2D = describe(Builtin::DepthwiseConv2D)
                                                  .with_roles(Role::Data, Role::Weights, Role::Bias)
                                                  .with(&Primitive::channel_axis, uint8_t{3})
                                                  .with_options(kDepthwiseConv2DOptions);
inline constexpr Primitive kTransposeConv =
    describe(Builtin::TransposeConv)
        .with_roles(Role::NewShape, Role::Weights, Role::Data, Role::Bias)
        .with_options(kTransposeConvOptions);

/// A convolution on NHWC that is in no block yet. Its `window` has the height first.
inline Node& new_convolution(const Primitive& primitive, Span<const Value> inputs,
                             const TensorInfo& result, const Window& window, Padding padding) {
  for (const Slide& slide : window) {
    if (std::max(slide.stride, slide.dilation) > kLongestStep)
      unsupported(inputs[0].graph(), {"strides and dilations end at ", kLongestStep});
  }
  Node& node = new_node(inputs[0].graph(), primitive, inputs, {&result, 1},
                        {{option::kPadding, padding},
                         {option::kStrideH, window[0].stride},
                         {option::kStrideW, window[1].stride},
                         {option::kDilationH, window[0].dilation},
                         {option::kDilationW, window[1].dilation}});
  if (node.has_option(option::kDepthMultiplier))
    set_option(node, option::kDepthMultiplier, fixed(result.shape[3]) / fixed(inputs[0].dim(3)));
  return node;
}

/// A FULLY_CONNECTED as a 1x1 CONV_2D, whose filter has four axes.
inline Value dense_as_convolution(Value x, Value filter, Value bias, const TensorInfo& result,
                                  Activation activation) {
  const Dim rows = product(result.shape.without(result.shape.size() - 1));
  Node& node = new_convolution(kConv2D, {reshape(x, {rows, 1, 1, filter.dim(3)}), filter, bias},
                               {result.type, {rows, 1, 1, filter.dim(0)}, result.quantization},
                               Window::filled(2, {}), Padding::Valid);
  set_option(node, option::kActivation, activation);
  return reshape(emit(node)[0], result.shape);
}

namespace convolutions {

inline Value bias_or_zeros(Value bias, Value like, Dim channels) {
  return bias ? bias : full(like.graph(), like.type(), {channels}, 0);
}

ONNX2LITE_NOINLINE inline Value planar(Value x, Value weights, Value bias, Window window,
                                       int64_t groups) {
  const Dim channels = weights.dim(0);
  const Shape shape = Shape{x.dim(0)} + window_positions(x, window) + Shape{channels};
  for (Slide& slide : window) slide.dilation = slide.kernel == 1 ? 1 : slide.dilation;
  x = channels_last(x);
  const std::optional<Padding> mode = convolution_padding(x.shape(), window);
  if (!mode) x = padded_for(x, window);
  bias = bias_or_zeros(bias, x, channels);
  const bool is_depthwise = groups > 1 && weights.dim(1) == 1;
  weights = is_depthwise ? transpose(weights, {1, 2, 3, 0}) : channels_last(weights);
  Node& node = new_convolution(is_depthwise ? kDepthwiseConv2D : kConv2D, {x, weights, bias},
                               {x.type(), shape}, window, mode.value_or(Padding::Valid));
  return channels_first(emit(node)[0]);
}

inline Value planar_transposed(Value x, Value weights, Value bias, const Window& window) {
  Graph& graph = x.graph();
  const Dim channels = weights.dim(1);
  Shape wanted{x.dim(0), 0, 0, channels};
  Shape whole = wanted;
  bool is_same = true;
  for (int i = 0; i < 2; ++i) {
    const Slide& slide = window[i];
    wanted[1 + i] = slide.transposed_length(x.dim(2 + i));
    whole[1 + i] = wanted[1 + i] + slide.before + maximum(slide.after, 0);
    is_same &= wanted[1 + i] == x.dim(2 + i) * slide.stride && slide.kernel >= slide.stride &&
               slide.before == (slide.kernel - slide.stride) / 2;
  }
  if (is_same) whole = wanted;
  const Value y = emit(kTransposeConv,
                       {dim_list(graph, whole), transpose(weights, {1, 2, 3, 0}), channels_last(x),
                        bias_or_zeros(bias, x, channels)},
                       {x.type(), whole},
                       {{option::kPadding, is_same ? Padding::Same : Padding::Valid},
                        {option::kStrideH, window[0].stride},
                        {option::kStrideW, window[1].stride}});
  return channels_first(is_same ? y : slice(y, {0, window[0].before, window[1].before, 0}, wanted));
}

inline void require_operands(Value x, Value weights, Value bias, Dim inputs, Dim outputs,
                             int64_t groups) {
  Graph& graph = x.graph();
  pointwise::require_same_type(x, weights);
  pointwise::require_float(x);
  const bool fit = !surely_differ(x.dim(1), inputs) && fixed(weights.dim(0)) % groups == 0;
  require(graph, fit && weights.size() != 0,
          {"the weights ", weights.shape(), " in ", groups, " groups do not fit the input ",
           x.shape()});
  fixed(x.dim(1));
  mark_as_workload(x);
  for (const Dim dim : weights.shape()) fixed(dim);
  if (!bias) return;
  pointwise::require_same_type(x, bias);
  require(graph, bias.shape() == Shape{outputs},
          {"the bias ", bias.shape(), " does not fit ", outputs, " channels"});
}

}  // namespace convolutions

inline Value convolution(Value x, Value weights, Value bias, const Window& window, int64_t groups);

/// For a window of another rank than 2. Inlined, it would take its stack from every convolution.
ONNX2LITE_NOINLINE inline Value by_planar_convolutions(Value x, Value weights, Value bias,
                                                       const Window& window, int64_t groups) {
  if (window.size() == 1) {
    return squeeze(
        convolution(unsqueeze(x, 2), unsqueeze(weights, 2), bias, Window{Slide{}} + window, groups),
        {2});
  }
  if (is_identity(window.from(1))) {
    const Value y = convolution(merge_axes(x, 3, x.rank()), merge_axes(weights, 3, weights.rank()),
                                bias, window.first(2), groups);
    return reshape(y, y.shape().first(3) + x.shape().from(3));
  }
  Value sum;
  for (int64_t tap = 0; tap < window[0].kernel; ++tap) {
    const Value term = with_depth_in_batch(window_tap(x, 2, window[0], tap), [&](Value slabs) {
      return convolution(slabs, part_at(weights, 2, tap), sum ? Value() : bias, window.from(1),
                         groups);
    });
    sum = sum ? sum + term : term;
  }
  return sum;
}

/// x is [N, C, ...] and the weights [O, C / groups, ...]. The bias may be null.
inline Value convolution(Value x, Value weights, Value bias, const Window& window, int64_t groups) {
  convolutions::require_operands(x, weights, bias, weights.dim(1) * groups, weights.dim(0), groups);
  return window.size() == 2 ? convolutions::planar(x, weights, bias, window, groups)
                            : by_planar_convolutions(x, weights, bias, window, groups);
}

/// The weights are [C, O / groups, ...].
inline Value transposed_convolution(Value x, Value weights, Value bias, const Window& window,
                                    int64_t groups) {
  convolutions::require_operands(x, weights, bias, weights.dim(0), weights.dim(1) * groups, groups);
  if (window.size() == 1) {
    return squeeze(transposed_convolution(unsqueeze(x, 2), unsqueeze(weights, 2), bias,
                                          Window{Slide{}} + window, groups),
                   {2});
  }
  const auto fits_builtin = [](const Slide& slide) {
    const bool only_crops =
        surely_at_most(0, slide.before) && surely_less(-slide.after, slide.stride);
    return only_crops && slide.extent() == slide.kernel &&
           std::max(slide.kernel, slide.stride) <= kLongestStep;
  };
  if (window.size() == 2 && groups == 1 && all_of(window, fits_builtin))
    return convolutions::planar_transposed(x, weights, bias, window);
  // Otherwise: spread the input out, and convolve with the mirrored kernel.
  const Shape kernel = weights.shape().from(2);
  const Dim inputs = floor_div(weights.dim(0), groups);
  weights =
      reshape(move_axis(reshape(weights, Shape{groups, inputs, weights.dim(1)} + kernel), 2, 1),
              Shape{weights.dim(1) * groups, inputs} + kernel);
  Shape before = zeros(x.rank());
  Shape after = before;
  Window plain;
  for (int i = 0; i < window.size(); ++i) {
    const Slide& slide = window[i];
    x = spread(x, 2 + i, slide.stride);
    weights = reverse(weights, 2 + i);
    before[2 + i] = slide.extent() - 1 - slide.before;
    after[2 + i] = slide.extent() - slide.stride - slide.after;
    plain.push_back({slide.kernel, 1, slide.dilation});
  }
  return convolution(pad_or_crop(x, before, after), weights, bias, plain, groups);
}

/// XNNPACK in LiteRT 2.19 takes a convolution's bias to be float16 exactly if its weights are, and
/// else computes garbage (xnnpack_delegate.cc, VisitConv2DNode).
inline bool needs_bias_like_weights(const Node& node) {
  return weighted(node) && node.has_option(option::kPadding);
}

ONNX2LITE_DETAIL_END
