// What LiteRT's GPU accelerator takes (ml_drift_delegate/tflite/model_builder.cc), and what the
// older GPU delegate does (gpu_compatibility.cc, gpu/common/model_builder.cc).
#pragma once

#include "onnx2lite/backends/accelerator.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace gpu {

using namespace type_set;

// clang-format off
inline constexpr Column kOlderBuiltins{
    {kFloat, Rank{4}, {
        Builtin::Add, Builtin::Sub, Builtin::Mul, Builtin::Div, Builtin::Maximum, Builtin::Minimum,
        Builtin::Pow, Builtin::FloorDiv, Builtin::FloorMod, Builtin::Prelu, Builtin::Equal,
        Builtin::NotEqual, Builtin::Less, Builtin::LessEqual, Builtin::Sqrt, Builtin::Square,
        Builtin::Sin, Builtin::Cos, Builtin::Floor, Builtin::Ceil, Builtin::Exp, Builtin::Log,
        Builtin::Rsqrt, Builtin::Abs, Builtin::Neg, Builtin::Sign, Builtin::Relu, Builtin::Relu6,
        Builtin::ReluN1To1, Builtin::LeakyRelu, Builtin::Logistic, Builtin::Tanh, Builtin::Gelu,
        Builtin::HardSwish, Builtin::Elu, Builtin::Softmax, Builtin::AveragePool2D,
        Builtin::MaxPool2D, Builtin::ResizeBilinear, Builtin::ResizeNearestNeighbor,
        Builtin::Conv2D, Builtin::DepthwiseConv2D, Builtin::TransposeConv, Builtin::FullyConnected,
        Builtin::BatchMatMul, Builtin::Mean, Builtin::Sum, Builtin::ReduceMax, Builtin::ReduceMin,
        Builtin::ReduceProd, Builtin::CumSum, Builtin::Reshape, Builtin::Transpose, Builtin::Slice,
        Builtin::StridedSlice, Builtin::Split, Builtin::Concatenation, Builtin::Tile, Builtin::Pad,
        Builtin::PadV2, Builtin::MirrorPad, Builtin::DepthToSpace, Builtin::Quantize,
        Builtin::Dequantize}},
    {kFloat | kInt32, Rank{4}, {
        Builtin::Cast, Builtin::Gather, Builtin::SelectV2, Builtin::LogicalAnd, Builtin::LogicalOr,
        Builtin::LogicalNot}},
};
inline constexpr Column kBuiltins = kOlderBuiltins.with_types(kInt32).with({
    {kFloat | kInt32, Rank{4}, {
        Builtin::ArgMax, Builtin::Atan2, Builtin::Bitcast, Builtin::ReduceAll, Builtin::ReduceAny,
        Builtin::ReverseV2, Builtin::RightShift, Builtin::Round, Builtin::TopK}},
});
// clang-format on

inline bool is_newer(const Node& node, Builtin builtin, int version) {
  return node.is(builtin) && version_of(node).number > version;
}

inline const char* objection_to(const Node& node) {
  const Value x = node.input(0);
  if (all_of(node.inputs, [](Value operand) { return !operand || operand->constant; }))
    return node.is(Builtin::Dequantize) && x.rank() > 1 ? nullptr
                                                        : "all its operands are constants";
  if (size_of(data_of(node).type()) == 8 || size_of(node.output().type()) == 8)
    return "it has 64-bit numbers";
  if (is_any_of(node, {Builtin::CumSum, Builtin::MirrorPad}) && x.type() == Type::Int32)
    return "it computes with plain integers";
  if (node.is(Builtin::DepthwiseConv2D) && !node.bias()->constant &&
      !node.bias().made_by(Builtin::Dequantize))
    return "its bias is computed at run time";
  if (node.is(Builtin::BatchMatMul) && x->constant) return "its first operand is a constant";
  if (node.has(Trait::kBroadcasts) && node.inputs.size() == 2 && x == node.rhs() &&
      !is_any_of(node, {Builtin::Add, Builtin::Mul}))
    return "its operands are one tensor";
  if (node.is(Builtin::Prelu)) {
    const Value slope = node.slope();
    const bool fits = slope.dim(-1) == x.dim(-1) &&
                      (slope.size() == x.dim(-1) || slope.size() == product(x.shape().from(1)));
    if (!slope->constant || !fits) return "its slopes are no constant for each channel";
  }
  const bool is_too_new = is_newer(node, Builtin::Dequantize, 3) ||
                          is_newer(node, Builtin::StridedSlice, 2) ||
                          is_newer(node, Builtin::Sub, 2);
  return is_too_new ? "its operator version is too new" : nullptr;
}

inline const char* objection_of_older(const Node& node) {
  if (is_any_of(node, {Builtin::Slice, Builtin::StridedSlice}) && node.output().rank() < 3)
    return "it slices a tensor of too few axes";
  const bool is_too_new = is_newer(node, Builtin::FullyConnected, 9) ||
                          is_newer(node, Builtin::Dequantize, 3) ||
                          is_newer(node, Builtin::Gather, 1);
  return is_too_new ? "its operator version is too new" : nullptr;
}

inline constexpr Accelerator kOlderDelegate{kOlderBuiltins, objection_of_older, nullptr,
                                            "the older GPU delegate"};
inline constexpr Accelerator kGpu{kBuiltins, objection_to, &kOlderDelegate};

}  // namespace gpu

ONNX2LITE_DETAIL_END
