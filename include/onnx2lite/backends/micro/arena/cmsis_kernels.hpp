// What CMSIS-NN takes from the arena, where that differs from the reference kernels. It follows
// Prepare in micro/kernels/cmsis_nn/ and CMSIS-NN's *_get_buffer_sizes_*.c, for the forms that
// faults.hpp lets through.
#pragma once

#include "onnx2lite/backends/micro/arena/micro_kernels.hpp"
#include "onnx2lite/backends/micro/transposed.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace cmsis_kernels {

using micro::stride_along;
using micro_kernels::aligned;
using micro_kernels::length;
using micro_kernels::Scratch;

constexpr bool is_cmsis_nn(Kernels kernels) {
  return kernels != Kernels::Reference && kernels != Kernels::ReferenceOn64Bits;
}

constexpr bool has_helium(Kernels kernels) { return kernels >= Kernels::HeliumForSize; }

constexpr bool has_only_dsp(Kernels kernels) {
  return kernels == Kernels::Dsp || kernels == Kernels::DspArmclang;
}

/// The cells of a convolution's window.
inline int64_t cells_of(const Node& node) {
  return length(node.weights(), 1) * length(node.weights(), 2);
}

inline bool is_dilated(const Node& node) {
  return node.option(option::kDilationH).integer() > 1 ||
         node.option(option::kDilationW).integer() > 1;
}

/// The general convolution copies windows side by side: four with Helium, and else two in int16.
inline int64_t im2col_bytes(const Node& node, Kernels kernels) {
  const Value x = data_of(node);
  const int64_t elements = cells_of(node) * length(x, 3);
  return 4 * (has_helium(kernels) ? aligned(elements * size_of(x.type())) : elements);
}

/// arm_convolve_wrapper_s8_get_buffer_size
inline int64_t convolution_bytes(const Node& node, Kernels kernels) {
  const Value x = node.data();
  const int64_t channels = length(x, 3);
  const int stride = stride_along(node, 2);
  if (cells_of(node) == 1 && !is_dilated(node)) {
    const bool is_dense = stride == 1 && stride_along(node, 1) == 1;
    return is_dense && kernels == Kernels::DspArmclang ? 4 * channels : 0;
  }
  // On one row, Helium copies only the ends, unless their windows are all there are.
  const Slide slide = slide_of(node, 2);
  const bool is_one_row = length(x, 1) == 1 && length(node.weights(), 1) == 1;
  if (has_helium(kernels) && is_one_row && slide.dilation == 1 && stride * channels % 4 == 0) {
    const int before = static_cast<int>(slide.before.number());
    const int after = static_cast<int>(slide.after.number());
    const int at_ends = (before + stride - 1) / stride + (after + stride - 1) / stride;
    if (at_ends <= length(node.output(), 2)) return (slide.kernel + before) * channels;
  }
  return im2col_bytes(node, kernels);
}

/// arm_depthwise_conv_wrapper_s8_get_buffer_size
inline int64_t depthwise_bytes(const Node& node, Kernels kernels) {
  constexpr int64_t kHeliumChannels = 124;  // CH_IN_BLOCK_MVE
  const int64_t cells = cells_of(node);
  const int64_t channels = length(node.data(), 3);
  const int64_t filters = length(node.output(), 3);
  // Helium turns the filters of one channel into those of a convolution.
  if (has_helium(kernels) && channels == 1 && filters > 1)
    return im2col_bytes(node, kernels) + cells * filters;
  if (channels != filters || length(node.data(), 0) != 1 || is_dilated(node)) return 0;
  if (has_helium(kernels)) return 4 * kHeliumChannels * cells;
  const bool is_3_by_3 = cells == 9 && length(node.weights(), 1) == 3;
  return has_only_dsp(kernels) && !is_3_by_3 ? 2 * cells * channels : 0;
}

/// arm_transpose_conv_s8_get_buffer_size, and the reversed filter.
inline Scratch transposed_scratch(const Node& node, Kernels kernels) {
  const Value weights = node.weights();
  const int64_t down = stride_along(node, 1);
  const int64_t across = stride_along(node, 2);
  if (micro::spreads_by_convolution(node, down, across))
    return {2, im2col_bytes(node, kernels), weights.size().number()};
  // Rolling rows of sums. The source too has the vertical stride in their width.
  const int64_t width =
      (length(data_of(node), 2) - 1) * across + std::max(length(weights, 2), down);
  return {2, 4 * length(weights, 0) * width * std::max(length(weights, 1), down), 0};
}

/// Helium's int8 product of matrices starts from a sum of weights for each result.
inline int64_t weight_sums_bytes(const Node& node, Kernels kernels) {
  const Value y = node.output();
  return has_helium(kernels) && y.type() == Type::Int8 ? 4 * length(y, -1) : 0;
}

/// Built for speed, FULLY_CONNECTED adds up constant weights once.
inline bool keeps_weight_sums(const Node& node, Kernels kernels) {
  return node.is(Builtin::FullyConnected) && kernels == Kernels::Helium &&
         node.weights()->constant && (!node.bias() || node.bias()->constant);
}

inline Scratch scratch_of(const Node& node, Kernels kernels) {
  Scratch scratch = micro_kernels::scratch_of(node);
  const Value y = node.output();
  if (!is_cmsis_nn(kernels) || !is_quantized(y)) return scratch;
  const bool is_int8 = y.type() == Type::Int8;
  int64_t bytes = 0;
  switch (node.builtin()) {
    case Builtin::Conv2D:
      bytes = is_int8 ? convolution_bytes(node, kernels) : im2col_bytes(node, kernels);
      break;
    case Builtin::DepthwiseConv2D:
      if (is_int8) bytes = depthwise_bytes(node, kernels);
      break;
    case Builtin::AveragePool2D:
      if (has_only_dsp(kernels)) bytes = 4 * length(y, 3);
      break;
    case Builtin::FullyConnected:
    case Builtin::BatchMatMul:
      if (!keeps_weight_sums(node, kernels)) bytes = weight_sums_bytes(node, kernels);
      break;
    case Builtin::TransposeConv:
      return is_int8 ? transposed_scratch(node, kernels) : scratch;
    case Builtin::SequenceLstm:
      scratch.count = 3;
      return scratch;
    default:
      return scratch;
  }
  return {bytes > 0 ? 1 : 0, bytes, 0};
}

/// How much more a node keeps than with the reference kernels. It may be less.
inline int64_t more_lasting_bytes(const Node& node, Kernels kernels) {
  if (!is_cmsis_nn(kernels)) return 0;
  const Value y = node.output();
  // The constants are what its OpData has more.
  switch (node.builtin()) {
    case Builtin::AveragePool2D:
    case Builtin::MaxPool2D:
      return 16;
    case Builtin::BatchMatMul:
      return 32;
    case Builtin::FullyConnected:
      return 32 +
             (keeps_weight_sums(node, kernels) ? aligned(weight_sums_bytes(node, kernels)) : 0);
    case Builtin::SequenceLstm:
      // Two lists of sums for each gate.
      return 192 + (is_quantized(y) ? 8 * aligned(4 * length(y, 2) * size_of(y.type())) : 0);
    case Builtin::Conv2D:
    case Builtin::DepthwiseConv2D:
      return is_quantized(y) ? 0 : -micro_kernels::multipliers_bytes(y);
    default:
      return 0;
  }
}

inline constexpr FasterKernels kNeeds{scratch_of, more_lasting_bytes};

}  // namespace cmsis_kernels

ONNX2LITE_DETAIL_END
