// What TFLite Micro's reference kernels take from the arena, beside their tensors.
#pragma once

#include "onnx2lite/primitives/matmul.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace micro_kernels {

inline constexpr int64_t kAlignment = 16;

constexpr int64_t aligned(int64_t bytes) {
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

struct Structs {
  std::int16_t options;           ///< The sizeof of its TfLite...Params.
  std::int16_t state_on_32_bits;  ///< That of its OpData, in micro/kernels/<builtin>.cc.
  std::int16_t state_on_64_bits;
  std::initializer_list<Builtin> builtins;
};

// clang-format off
inline constexpr Structs kStructs[] = {
    {0, 4, 4, {Builtin::SelectV2}},
    {0, 16, 16, {Builtin::Logistic, Builtin::Relu6, Builtin::Tanh}},
    {0, 20, 20, {Builtin::HardSwish}},
    {0, 28, 28, {Builtin::Abs, Builtin::Prelu, Builtin::Relu, Builtin::Rsqrt}},
    {0, 32, 32, {Builtin::Dequantize, Builtin::Equal, Builtin::Less, Builtin::LessEqual,
        Builtin::NotEqual, Builtin::Quantize}},
    {0, 40, 40, {Builtin::LogSoftmax}},
    {0, 56, 56, {Builtin::Pad, Builtin::PadV2}},
    {0, 256, 256, {Builtin::Elu}},
    {4, 0, 0, {Builtin::ArgMax, Builtin::ArgMin, Builtin::CumSum, Builtin::DepthToSpace,
        Builtin::ResizeBilinear, Builtin::ResizeNearestNeighbor, Builtin::Split}},
    {4, 4, 4, {Builtin::L2Normalization}},
    {4, 16, 32, {Builtin::BatchMatMul}},
    {4, 24, 24, {Builtin::LeakyRelu}},
    {4, 28, 28, {Builtin::Div}},
    {4, 32, 32, {Builtin::MirrorPad}},
    {4, 36, 36, {Builtin::Mul}},
    {4, 44, 44, {Builtin::Mean, Builtin::ReduceMax, Builtin::ReduceMin, Builtin::Sum}},
    {4, 56, 80, {Builtin::Softmax}},
    {8, 0, 0, {Builtin::Cast, Builtin::Gather}},
    {8, 8, 8, {Builtin::If, Builtin::While}},
    {8, 52, 52, {Builtin::Sub}},
    {8, 56, 72, {Builtin::Concatenation}},
    {8, 60, 60, {Builtin::Add}},
    {16, 80, 96, {Builtin::FullyConnected}},
    {16, 720, 720, {Builtin::SequenceLstm}},
    {20, 72, 80, {Builtin::TransposeConv}},
    {24, 84, 84, {Builtin::StridedSlice}},
    {28, 56, 72, {Builtin::Conv2D, Builtin::DepthwiseConv2D}},
    {36, 0, 0, {Builtin::Reshape}},
    {40, 32, 32, {Builtin::AveragePool2D, Builtin::MaxPool2D}},
};
// clang-format on

/// The bytes of a TfLiteIntArray with the sizes of `x`.
inline int64_t shape_bytes(Value x) { return aligned(4 + int64_t{4} * x.rank()); }

inline int64_t bytes_of(Value x) { return aligned(x.size().number() * size_of(x.type())); }

/// What a node keeps for as long as the interpreter lives.
inline int64_t lasting_bytes(const Node& node, bool is_64_bits) {
  int64_t bytes = 0;
  for (const Structs& row : kStructs) {
    if (is_any_of(node, row.builtins))
      bytes = row.options + aligned(is_64_bits ? row.state_on_64_bits : row.state_on_32_bits);
  }
  const Value y = node.output();
  // A multiplier and a shift for each channel.
  const bool has_multipliers =
      weighted(node) && (!node.is(Builtin::FullyConnected) ||
                         (is_quantized(y) && node.weights()->quantization->is_per_axis()));
  if (has_multipliers) bytes += 2 * aligned(4 * y.dim(-1).number());
  if (is_any_of(node, {Builtin::Gather, Builtin::DepthToSpace, Builtin::BatchMatMul}))
    bytes += shape_bytes(y);
  constexpr int64_t kSoftmaxTable = 1026;
  if (node.is(Builtin::Softmax) && y.type() == Type::Int16) bytes += 2 * aligned(kSoftmaxTable);
  for (const Value x : node.inputs) bytes += x && x->is_variable ? bytes_of(x) : 0;
  if (!node.is(Builtin::BatchMatMul)) return bytes;
  // It keeps a transposed copy of the second operand.
  const Value second = node.inputs[1];
  if (node.option(option::kAdjY) == 0)
    bytes += (is_64_bits ? 32 : 16) + shape_bytes(second) + bytes_of(second);
  return bytes + (is_quantized(y) ? 32 : 0);
}

/// The buffers that a node needs while it runs, with the largest first.
inline PerAxis<int64_t> scratch_bytes(const Node& node) {
  const Value y = node.output();
  const int64_t axes = aligned(int64_t{4} * data_of(node).rank());
  const int64_t sums = aligned(4 * y.size().number());
  switch (node.builtin()) {
    case Builtin::Mean:
    case Builtin::Sum:
      return is_quantized(y) ? PerAxis<int64_t>{sums, axes, axes} : PerAxis<int64_t>{axes, axes};
    case Builtin::ReduceMax:
    case Builtin::ReduceMin:
    case Builtin::MirrorPad:
      return {axes, axes};
    case Builtin::TransposeConv:
      return PerAxis<int64_t>::filled(is_quantized(y) ? 1 : 0, sums * size_of(y.type()));
    case Builtin::SequenceLstm:
      return PerAxis<int64_t>::filled(
          4, aligned(y.dim(1).number() * y.dim(2).number() * (is_quantized(y) ? 2 : 4)));
    default:
      return {};
  }
}

}  // namespace micro_kernels

ONNX2LITE_DETAIL_END
