// What TFLite Micro's reference kernels take from the arena, beside their tensors.
#pragma once

#include "onnx2lite/api/arena_size.hpp"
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
    {16, 48, 96, {Builtin::FullyConnected}},
    {16, 720, 720, {Builtin::SequenceLstm}},
    {20, 72, 80, {Builtin::TransposeConv}},
    {24, 84, 84, {Builtin::StridedSlice}},
    {28, 56, 72, {Builtin::Conv2D, Builtin::DepthwiseConv2D}},
    {36, 0, 0, {Builtin::Reshape}},
    {40, 32, 32, {Builtin::AveragePool2D, Builtin::MaxPool2D}},
};
// clang-format on

inline int64_t length(Value x, int axis) { return x.dim(axis).number(); }

/// The bytes of a TfLiteIntArray with the sizes of `x`.
inline int64_t shape_bytes(Value x) { return aligned(4 + int64_t{4} * x.rank()); }

inline int64_t bytes_of(Value x) { return aligned(x.size().number() * size_of(x.type())); }

/// A multiplier and a shift for each channel.
inline int64_t multipliers_bytes(Value y) { return 2 * aligned(4 * length(y, -1)); }

/// What a node keeps for as long as the interpreter lives.
inline int64_t lasting_bytes(const Node& node, bool is_64_bits) {
  int64_t bytes = 0;
  for (const Structs& row : kStructs) {
    if (is_any_of(node, row.builtins))
      bytes = row.options + aligned(is_64_bits ? row.state_on_64_bits : row.state_on_32_bits);
  }
  const Value y = node.output();
  const bool has_multipliers =
      weighted(node) && (!node.is(Builtin::FullyConnected) ||
                         (is_quantized(y) && node.weights()->quantization->is_per_axis()));
  if (has_multipliers) bytes += multipliers_bytes(y);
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

/// The buffers that a node needs while it runs. All but the first have one size.
struct Scratch {
  static constexpr int kMost = 4;

  int count = 0;
  int64_t first = 0;
  int64_t others = 0;

  /// With the largest first.
  int64_t bytes(int i) const {
    const int place_of_first = first >= others ? 0 : count - 1;
    return aligned(i == place_of_first ? first : others);
  }

  int64_t total() const { return count > 0 ? aligned(first) + (count - 1) * aligned(others) : 0; }
};

inline Scratch scratch_of(const Node& node) {
  const Value y = node.output();
  const bool is_integer = is_quantized(y);
  const int64_t axes = int64_t{4} * data_of(node).rank();
  const int64_t sums = 4 * y.size().number();
  switch (node.builtin()) {
    case Builtin::Mean:
    case Builtin::Sum:
      if (is_integer) return {3, sums, axes};
      [[fallthrough]];
    case Builtin::ReduceMax:
    case Builtin::ReduceMin:
    case Builtin::MirrorPad:
      return {2, axes, axes};
    case Builtin::TransposeConv:
      return {is_integer ? 1 : 0, sums * size_of(y.type()), 0};
    case Builtin::SequenceLstm: {
      const int64_t cell = length(y, 1) * length(y, 2) * (is_integer ? 2 : 4);
      return {4, cell, cell};
    }
    default:
      return {};
  }
}

}  // namespace micro_kernels

/// The needs of a library that firmware may have in place of the reference kernels.
struct FasterKernels {
  micro_kernels::Scratch (*scratch_of)(const Node&, Kernels);
  int64_t (*more_lasting_bytes)(const Node&, Kernels);
};

ONNX2LITE_DETAIL_END
