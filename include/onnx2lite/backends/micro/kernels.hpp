// What TFLite Micro's kernels take (micro/kernels/<builtin>.cc).
#pragma once

#include "onnx2lite/ir/column.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace micro {

using namespace type_set;

inline constexpr int kMovable = kFloat | kInt32 | kInt8 | kInt16 | kQuantSigned;

// clang-format off
inline constexpr Column kKernels{
    {kAll, Rank{6}, {Builtin::If, Builtin::While, Builtin::Custom}},
    {kBool, Rank{4}, {Builtin::LogicalAnd, Builtin::LogicalOr}},
    {kBool, Rank{5}, {Builtin::LogicalNot}},
    {kFloat, Rank{4}, {Builtin::FloorDiv, Builtin::FloorMod}},
    {kFloat, Rank{5}, {
        Builtin::Sqrt, Builtin::Square, Builtin::Sin, Builtin::Cos, Builtin::Floor, Builtin::Ceil,
        Builtin::Round, Builtin::Exp, Builtin::Log, Builtin::Neg, Builtin::CumSum}},
    {kMovable, Rank{5}, {Builtin::Split, Builtin::ReverseV2}},
    {kQuantized, Rank{5}, {Builtin::Dequantize}},
    {kFloat | kInt32, Rank{4}, {Builtin::Div}},
    {kFloat | kLongInts, Rank{4}, {Builtin::Less, Builtin::LessEqual}},
    {kFloat | kQuantInt8, Rank{3}, {Builtin::SequenceLstm}},
    {kFloat | kQuantInt8, Rank{4}, {
        Builtin::Prelu, Builtin::L2Normalization, Builtin::ResizeBilinear, Builtin::Sum,
        Builtin::ReduceMax, Builtin::ReduceMin, Builtin::DepthToSpace}},
    {kFloat | kQuantInt8, Rank{5}, {
        Builtin::Rsqrt, Builtin::HardSwish, Builtin::Elu, Builtin::LogSoftmax, Builtin::ArgMax,
        Builtin::ArgMin, Builtin::MirrorPad}},
    {kFloat | kQuantSigned, Rank{4}, {
        Builtin::AveragePool2D, Builtin::MaxPool2D, Builtin::ResizeNearestNeighbor, Builtin::Conv2D,
        Builtin::DepthwiseConv2D, Builtin::TransposeConv, Builtin::Mean}},
    {kFloat | kQuantSigned, Rank{5}, {
        Builtin::Abs, Builtin::Relu, Builtin::Relu6, Builtin::LeakyRelu, Builtin::Logistic,
        Builtin::Tanh, Builtin::Softmax, Builtin::FullyConnected, Builtin::BatchMatMul}},
    {kFloat | kQuantized, Rank{5}, {Builtin::Quantize}},
    {kMovable | kBool, Rank{4}, {Builtin::StridedSlice}},
    {kMovable | kBool, Rank{5}, {Builtin::Slice, Builtin::Concatenation, Builtin::BroadcastTo}},
    {kNumbers | kBool, Rank{6}, {Builtin::Reshape}},
    {kFloat | kInt32 | kQuantSigned, Rank{4}, {Builtin::Mul, Builtin::Pad, Builtin::PadV2}},
    {kFloat | kInt32 | kQuantSigned, Rank{5}, {Builtin::Add, Builtin::Sub}},
    {kFloat | kInt8 | kInt16, Rank{4}, {Builtin::SelectV2}},
    {kFloat | kInt8 | kQuantInt8, Rank{5}, {Builtin::Gather}},
    {kFloat | kLongInts | kBool, Rank{4}, {Builtin::Equal, Builtin::NotEqual}},
    {kFloat | kLongInts | kQuantSigned, Rank{4}, {Builtin::Maximum, Builtin::Minimum}},
    {kFloat | kInt32 | kInt8 | kQuantInt8, Rank{5}, {Builtin::DynamicUpdateSlice}},
    {kFloat | kInt8 | kInt16 | kQuantSigned, Rank{5}, {Builtin::Transpose}},
    {kFloat | kInt32 | kInt8 | kInt16 | kQuantSigned | kBool, Rank{6}, {Builtin::Cast}},
};
// clang-format on

}  // namespace micro

ONNX2LITE_DETAIL_END
