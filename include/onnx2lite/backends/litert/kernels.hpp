// What LiteRT's builtin kernels take in 2.19, the oldest release that we promise
// (tflite/kernels/<builtin>.cc).
#pragma once

#include "onnx2lite/ir/column.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace litert {

using namespace type_set;

// No rank is above 6 for an operator that XNNPACK knows: a larger one fails the allocation.
// clang-format off
inline constexpr Column kKernels{
    {kAll, kAnyRank, {
        Builtin::Reshape, Builtin::Cast, Builtin::Bitcast, Builtin::Shape, Builtin::If,
        Builtin::While, Builtin::Custom}},
    {kBool, Rank{4}, {Builtin::LogicalAnd, Builtin::LogicalOr}},
    {kBool, Rank{6}, {Builtin::LogicalNot, Builtin::ReduceAny, Builtin::ReduceAll}},
    {kBool, Rank{8}, {Builtin::Where}},
    {kFloat, Rank{2}, {Builtin::NonMaxSuppressionV4}},
    {kFloat, Rank{6}, {
        Builtin::Atan2, Builtin::Sqrt, Builtin::Square, Builtin::Sin, Builtin::Cos, Builtin::Floor,
        Builtin::Ceil, Builtin::Round, Builtin::Sign, Builtin::Rfft2D}},
    {kInt32, Rank{1}, {Builtin::Range}},
    {kInt32, Rank{4}, {Builtin::RightShift}},
    {kInt32, Rank{6}, {Builtin::RandomUniform, Builtin::RandomStandardNormal}},
    {kNumbers, Rank{5}, {
        Builtin::Maximum, Builtin::Minimum, Builtin::Pad, Builtin::PadV2, Builtin::MirrorPad}},
    {kNumbers, Rank{6}, {Builtin::Split}},
    {kOthers, Rank{6}, {Builtin::Real, Builtin::Imag}},
    {kFloat | kInt32, Rank{4}, {Builtin::Pow, Builtin::FloorDiv}},
    {kFloat | kInt32, Rank{5}, {Builtin::Div}},
    {kFloat | kInt32, Rank{6}, {
        Builtin::ScatterNd, Builtin::UnsortedSegmentSum, Builtin::UnsortedSegmentProd,
        Builtin::UnsortedSegmentMax, Builtin::UnsortedSegmentMin}},
    {kFloat | kLongInts, Rank{1}, {Builtin::Unique}},
    {kFloat | kLongInts, Rank{4}, {Builtin::FloorMod, Builtin::Less, Builtin::LessEqual}},
    {kFloat | kLongInts, Rank{6}, {
        Builtin::Neg, Builtin::ReduceProd, Builtin::CumSum, Builtin::TopK}},
    {kFloat | kQuantInt8, Rank{2}, {Builtin::EmbeddingLookup}},
    {kFloat | kQuantInt8, Rank{3}, {Builtin::SequenceLstm}},
    {kFloat | kQuantInt8, Rank{4}, {Builtin::L2Normalization}},
    {kFloat | kQuantInt8, Rank{6}, {
        Builtin::Exp, Builtin::Log, Builtin::Rsqrt, Builtin::ReluN1To1, Builtin::Gelu,
        Builtin::HardSwish, Builtin::Elu, Builtin::LogSoftmax}},
    {kFloat | kQuantSigned, Rank{4}, {Builtin::AveragePool2D, Builtin::ResizeBilinear}},
    {kFloat | kQuantSigned, Rank{5}, {Builtin::BatchMatMul}},
    {kFloat | kQuantSigned, Rank{6}, {
        Builtin::Abs, Builtin::Relu, Builtin::Relu6, Builtin::LeakyRelu, Builtin::Logistic,
        Builtin::Tanh, Builtin::Softmax}},
    {kFloat | kQuantized, Rank{4}, {
        Builtin::MaxPool2D, Builtin::ResizeNearestNeighbor, Builtin::Conv2D,
        Builtin::DepthwiseConv2D, Builtin::TransposeConv}},
    {kFloat | kQuantized, Rank{5}, {Builtin::FullyConnected}},
    {kFloat | kQuantized, Rank{6}, {Builtin::Quantize}},
    {kInt32 | kShortInts, Rank{4}, {Builtin::BitwiseXor}},
    {kNumbers | kBool, Rank{5}, {Builtin::Slice, Builtin::StridedSlice}},
    {kNumbers | kBool, Rank{6}, {
        Builtin::Transpose, Builtin::Concatenation, Builtin::Gather, Builtin::ReverseV2,
        Builtin::BroadcastTo}},
    {kQuantized | kOthers, Rank{6}, {Builtin::Dequantize}},
    {(kNumbers | kBool) & ~(kInt16 | kQuantInt16), Rank{6}, {Builtin::Tile}},
    {kFloat | kLongInts | kBool, Rank{4}, {Builtin::Equal, Builtin::NotEqual}},
    {kFloat | kLongInts | kQuantInt8, Rank{6}, {Builtin::Sum}},
    {kFloat | kLongInts | kQuantSigned, Rank{6}, {Builtin::Mean}},
    {kFloat | kLongInts | kQuantized, Rank{5}, {Builtin::Sub}},
    {kFloat | kLongInts | kQuantized, Rank{6}, {
        Builtin::Add, Builtin::Mul, Builtin::ReduceMax, Builtin::ReduceMin}},
    {kFloat | kQuantInt8 | kQuantUint8, Rank{4}, {Builtin::Prelu, Builtin::DepthToSpace}},
    {kFloat | kInt32 | kQuantInt8 | kQuantUint8, Rank{6}, {Builtin::ArgMax, Builtin::ArgMin}},
    {kFloat | kLongInts | kShortInts | kBool, Rank{5}, {Builtin::SelectV2}},
    {kFloat | kLongInts | kInt8 | kQuantInt8 | kBool, Rank{8}, {Builtin::DynamicUpdateSlice}},
};
// clang-format on

}  // namespace litert

ONNX2LITE_DETAIL_END
