// Every builtin: its code in the file, and what the runtimes' kernels accept of it. LiteRT's limits
// are those of 2.19, the oldest that we promise, in tflite/kernels/<builtin>.cc. TFLite Micro's are
// in micro/kernels/<builtin>.cc.
#pragma once

#include <string_view>

#include "onnx2lite/ir/kernel.hpp"

ONNX2LITE_DETAIL_BEGIN

enum class Builtin : std::uint16_t {
  Add = 0,
  AveragePool2D = 1,
  Concatenation = 2,
  Conv2D = 3,
  DepthwiseConv2D = 4,
  DepthToSpace = 5,
  Dequantize = 6,
  EmbeddingLookup = 7,
  Floor = 8,
  FullyConnected = 9,
  L2Normalization = 11,
  Logistic = 14,
  MaxPool2D = 17,
  Mul = 18,
  Relu = 19,
  ReluN1To1 = 20,
  Relu6 = 21,
  Reshape = 22,
  ResizeBilinear = 23,
  Softmax = 25,
  Tanh = 28,
  Custom = 32,
  Pad = 34,
  Gather = 36,
  Transpose = 39,
  Mean = 40,
  Sub = 41,
  Div = 42,
  SequenceLstm = 44,
  StridedSlice = 45,
  Exp = 47,
  TopK = 48,
  Split = 49,
  LogSoftmax = 50,
  Cast = 53,
  Prelu = 54,
  Maximum = 55,
  ArgMax = 56,
  Minimum = 57,
  Less = 58,
  Neg = 59,
  PadV2 = 60,
  LessEqual = 63,
  Slice = 65,
  Sin = 66,
  TransposeConv = 67,
  Tile = 69,
  Equal = 71,
  NotEqual = 72,
  Log = 73,
  Sum = 74,
  Sqrt = 75,
  Rsqrt = 76,
  Shape = 77,
  Pow = 78,
  ArgMin = 79,
  ReduceProd = 81,
  ReduceMax = 82,
  LogicalOr = 84,
  LogicalAnd = 86,
  LogicalNot = 87,
  ReduceMin = 89,
  FloorDiv = 90,
  ReduceAny = 91,
  Square = 92,
  FloorMod = 95,
  Range = 96,
  ResizeNearestNeighbor = 97,
  LeakyRelu = 98,
  MirrorPad = 100,
  Abs = 101,
  Unique = 103,
  Ceil = 104,
  ReverseV2 = 105,
  Cos = 108,
  Where = 109,
  Elu = 111,
  Quantize = 114,
  Round = 116,
  HardSwish = 117,
  If = 118,
  While = 119,
  NonMaxSuppressionV4 = 120,
  ScatterNd = 122,
  SelectV2 = 123,
  BatchMatMul = 126,
  CumSum = 128,
  BroadcastTo = 130,
  Rfft2D = 131,
  Imag = 133,
  Real = 134,
  ReduceAll = 140,
  RandomStandardNormal = 146,
  RandomUniform = 148,
  Gelu = 150,
  DynamicUpdateSlice = 151,
  UnsortedSegmentProd = 153,
  UnsortedSegmentMax = 154,
  UnsortedSegmentSum = 155,
  Atan2 = 156,
  UnsortedSegmentMin = 157,
  Sign = 158,
  Bitcast = 159,
  BitwiseXor = 160,
  RightShift = 161,

  // Ours, with codes that TFLite does not use. They are gone before the file is written.
  Erf = 1000,
  Relabel = 1001,
  Sequence = 1002,
  IntegerProduct = 1003,
  Softplus = 1004,
};

namespace type_set {

// No rank is above 6 for an operator that XNNPACK knows: a larger one fails the allocation.
// Each primitive copies its row while compiling, so the table itself is in no binary.
// clang-format off
inline constexpr Kernel kKernels[] = {
    kernel(Builtin::Add, "ADD").with(Quirk::kOnceHadFourAxes)
        .in_litert(kFloat | kLongInts | kQuantized, Rank{6})
        .in_micro(kFloat | kInt32 | kQuantSigned, Rank{5}).scales_bound_by(ScaleBound::Sum)
        .with(Quirk::kOverwritesOperand).version(2, When::Int8).version(3, When::Int16)
        .version(4, When::Int64, Release{6}),
    kernel(Builtin::Sub, "SUB").with(Quirk::kOnceHadFourAxes)
        .in_litert(kFloat | kLongInts | kQuantized, Rank{5})
        .in_micro(kFloat | kInt32 | kQuantSigned, Rank{5}).scales_bound_by(ScaleBound::Sum)
        .with(Quirk::kOverwritesOperand).version(2, When::Int8).version(3, When::AboveRank4)
        .version(4, When::Int64).version(5, When::Int16),
    kernel(Builtin::Mul, "MUL").with(Quirk::kOnceHadFourAxes).with(Quirk::kEvaluatedEarly)
        .in_litert(kFloat | kLongInts | kQuantized, Rank{6})
        .in_micro(kFloat | kInt32 | kQuantSigned, Rank{4}).scales_bound_by(ScaleBound::Product)
        .with(Quirk::kOverwritesOperand).version(2, When::Int8)
        .version(3, When::ProductOfScalesGrows).version(4, When::Int16)
        .version(5, When::Int64, Release{6}),
    kernel(Builtin::Div, "DIV")
        .in_litert(kFloat | kInt32, Rank{5}).in_micro(kFloat | kInt32, Rank{4})
        .with(Quirk::kOverwritesOperand).version(2, When::AboveRank4),
    kernel(Builtin::Maximum, "MAXIMUM")
        .in_litert(kNumbers, Rank{5}).in_micro(kFloat | kLongInts | kQuantSigned, Rank{4})
        .result_scale(ResultScale::Same).version(2, When::Int8).version(3, When::AboveRank4)
        .version(4, When::Int16),
    kernel(Builtin::Minimum, "MINIMUM")
        .in_litert(kNumbers, Rank{5}).in_micro(kFloat | kLongInts | kQuantSigned, Rank{4})
        .result_scale(ResultScale::Same).version(2, When::Int8).version(3, When::AboveRank4)
        .version(4, When::Int16),
    kernel(Builtin::Pow, "POW")
        .in_litert(kFloat | kInt32, Rank{4}),
    kernel(Builtin::FloorDiv, "FLOOR_DIV")
        .in_litert(kFloat | kInt32, Rank{4}).in_micro(kFloat, Rank{4}).version(2, When::Float32),
    kernel(Builtin::FloorMod, "FLOOR_MOD")
        .in_litert(kFloat | kLongInts, Rank{4}).in_micro(kFloat, Rank{4}),
    kernel(Builtin::Prelu, "PRELU")
        .in_litert(kFloat | kQuantInt8 | kQuantUint8, Rank{4})
        .in_micro(kFloat | kQuantInt8, Rank{4}),
    kernel(Builtin::Equal, "EQUAL")
        .in_litert(kFloat | kLongInts | kBool, Rank{4})
        .in_micro(kFloat | kLongInts | kBool, Rank{4}),
    kernel(Builtin::NotEqual, "NOT_EQUAL")
        .in_litert(kFloat | kLongInts | kBool, Rank{4})
        .in_micro(kFloat | kLongInts | kBool, Rank{4}),
    kernel(Builtin::Less, "LESS")
        .in_litert(kFloat | kLongInts, Rank{4}).in_micro(kFloat | kLongInts, Rank{4}),
    kernel(Builtin::LessEqual, "LESS_EQUAL")
        .in_litert(kFloat | kLongInts, Rank{4}).in_micro(kFloat | kLongInts, Rank{4}),
    kernel(Builtin::LogicalAnd, "LOGICAL_AND")
        .in_litert(kBool, Rank{4}).in_micro(kBool, Rank{4}),
    kernel(Builtin::LogicalOr, "LOGICAL_OR")
        .in_litert(kBool, Rank{4}).in_micro(kBool, Rank{4}),
    kernel(Builtin::LogicalNot, "LOGICAL_NOT")
        .in_litert(kBool, Rank{6}).in_micro(kBool, Rank{5}),
    kernel(Builtin::BitwiseXor, "BITWISE_XOR")
        .in_litert(kInt32 | kShortInts, Rank{4}).since(Release{13}),
    kernel(Builtin::RightShift, "RIGHT_SHIFT")
        .in_litert(kInt32, Rank{4}).since(Release{13}),
    kernel(Builtin::SelectV2, "SELECT_V2").with(Quirk::kOnceHadFourAxes)
        .in_litert(kFloat | kLongInts | kShortInts | kBool, Rank{5})
        .in_micro(kFloat | kInt8 | kInt16, Rank{4}),
    kernel(Builtin::Atan2, "ATAN2")
        .in_litert(kFloat, Rank{6}).since(Release{10}),
    kernel(Builtin::Sqrt, "SQRT")
        .in_litert(kFloat, Rank{6}).in_micro(kFloat, Rank{5}),
    kernel(Builtin::Square, "SQUARE")
        .in_litert(kFloat, Rank{6}).in_micro(kFloat, Rank{5}),
    kernel(Builtin::Sin, "SIN")
        .in_litert(kFloat, Rank{6}).in_micro(kFloat, Rank{5}),
    kernel(Builtin::Cos, "COS")
        .in_litert(kFloat, Rank{6}).in_micro(kFloat, Rank{5}),
    kernel(Builtin::Floor, "FLOOR")
        .in_litert(kFloat, Rank{6}).in_micro(kFloat, Rank{5}),
    kernel(Builtin::Ceil, "CEIL")
        .in_litert(kFloat, Rank{6}).in_micro(kFloat, Rank{5}),
    kernel(Builtin::Round, "ROUND")
        .in_litert(kFloat, Rank{6}).in_micro(kFloat, Rank{5}),
    kernel(Builtin::Exp, "EXP")
        .in_litert(kFloat | kQuantInt8, Rank{6}).in_micro(kFloat, Rank{5})
        .version(2, When::Int8, Release{12}),
    kernel(Builtin::Log, "LOG")
        .in_litert(kFloat | kQuantInt8, Rank{6}).in_micro(kFloat, Rank{5})
        .with(Quirk::kRoughOnIntegers).version(2, When::Int8, Release{15}),
    kernel(Builtin::Rsqrt, "RSQRT")
        .in_litert(kFloat | kQuantInt8, Rank{6}).in_micro(kFloat | kQuantInt8, Rank{5})
        .with(Quirk::kRoughOnIntegers).version(2, When::Int8),
    kernel(Builtin::Abs, "ABS")
        .in_litert(kFloat | kQuantSigned, Rank{6}).in_micro(kFloat | kQuantSigned, Rank{5})
        .version(2, When::Int8).version(3, When::Int16),
    kernel(Builtin::Neg, "NEG")
        .in_litert(kFloat | kLongInts, Rank{6}).in_micro(kFloat, Rank{5}),
    kernel(Builtin::Sign, "SIGN")
        .in_litert(kFloat, Rank{6}).since(Release{11}),
    kernel(Builtin::Relu, "RELU")
        .in_litert(kFloat | kQuantSigned, Rank{6}).in_micro(kFloat | kQuantSigned, Rank{5})
        .version(2, When::Int8).version(3, When::Int16),
    kernel(Builtin::Relu6, "RELU6")
        .in_litert(kFloat | kQuantSigned, Rank{6}).in_micro(kFloat | kQuantSigned, Rank{5})
        .result_scale(ResultScale::Same).version(2, When::Int8).version(3, When::Int16),
    kernel(Builtin::ReluN1To1, "RELU_N1_TO_1")
        .in_litert(kFloat | kQuantInt8, Rank{6}),
    kernel(Builtin::LeakyRelu, "LEAKY_RELU")
        .in_litert(kFloat | kQuantSigned, Rank{6}).in_micro(kFloat | kQuantSigned, Rank{5})
        .scales_bound_by(ScaleBound::Slope).version(2, When::Int16),
    kernel(Builtin::Logistic, "LOGISTIC")
        .in_litert(kFloat | kQuantSigned, Rank{6}).in_micro(kFloat | kQuantSigned, Rank{5})
        .result_scale(ResultScale::Unit).version(2, When::Int8).version(3, When::Int16),
    kernel(Builtin::Tanh, "TANH")
        .in_litert(kFloat | kQuantSigned, Rank{6}).in_micro(kFloat | kQuantSigned, Rank{5})
        .result_scale(ResultScale::Signed).version(2, When::Int8).version(3, When::Int16),
    kernel(Builtin::Gelu, "GELU")
        .in_litert(kFloat | kQuantInt8, Rank{6}).since(Release{9}).version(2, When::Int8),
    kernel(Builtin::HardSwish, "HARD_SWISH")
        .in_litert(kFloat | kQuantInt8, Rank{6}).in_micro(kFloat | kQuantInt8, Rank{5})
        .scales_bound_by(ScaleBound::Growth),
    kernel(Builtin::Elu, "ELU")
        .in_litert(kFloat | kQuantInt8, Rank{6}).in_micro(kFloat | kQuantInt8, Rank{5}),
    kernel(Builtin::Softmax, "SOFTMAX")
        .in_litert(kFloat | kQuantSigned, Rank{6}).in_micro(kFloat | kQuantSigned, Rank{5})
        .result_scale(ResultScale::Unit).scales_bound_by(ScaleBound::Exponent)
        .with(Quirk::kOverwritesOperand).fails_on_empty(EmptyAxis::Worked).version(2, When::Int8)
        .version(3, When::Int16),
    kernel(Builtin::LogSoftmax, "LOG_SOFTMAX")
        .in_litert(kFloat | kQuantInt8, Rank{6}).in_micro(kFloat | kQuantInt8, Rank{5})
        .result_scale(ResultScale::Logs).fails_on_empty(EmptyAxis::Worked).version(2, When::Int8),
    kernel(Builtin::L2Normalization, "L2_NORMALIZATION")
        .in_litert(kFloat | kQuantInt8, Rank{4}).in_micro(kFloat | kQuantInt8, Rank{4})
        .result_scale(ResultScale::Signed).with(Quirk::kRoughOnIntegers)
        .fails_on_empty(EmptyAxis::Worked).version(2, When::Int8),
    kernel(Builtin::AveragePool2D, "AVERAGE_POOL_2D")
        .in_litert(kFloat | kQuantSigned, Rank{4}).in_micro(kFloat | kQuantSigned, Rank{4})
        .result_scale(ResultScale::Same).fails_on_empty(EmptyAxis::Batch).version(2, When::Int8)
        .version(3, When::Int16),
    kernel(Builtin::MaxPool2D, "MAX_POOL_2D")
        .in_litert(kFloat | kQuantized, Rank{4}).in_micro(kFloat | kQuantSigned, Rank{4})
        .result_scale(ResultScale::Same).fails_on_empty(EmptyAxis::Batch).version(2, When::Int8)
        .version(3, When::Int16),
    kernel(Builtin::ResizeBilinear, "RESIZE_BILINEAR").sized_by({1})
        .in_litert(kFloat | kQuantSigned, Rank{4}).in_micro(kFloat | kQuantInt8, Rank{4})
        .result_scale(ResultScale::Same).fails_on_empty(EmptyAxis::Any).version(2, When::Int8)
        .version(3, When::HalfPixelCenters).version(4, When::Int16),
    kernel(Builtin::ResizeNearestNeighbor, "RESIZE_NEAREST_NEIGHBOR").sized_by({1})
        .in_litert(kFloat | kQuantized, Rank{4}).in_micro(kFloat | kQuantSigned, Rank{4})
        .result_scale(ResultScale::Same).version(2, When::Int8).version(3, When::AlignedCorners)
        .version(3, When::HalfPixelCenters).version(4, When::Int16),
    kernel(Builtin::Conv2D, "CONV_2D")
        .in_litert(kFloat | kQuantized, Rank{4}).in_micro(kFloat | kQuantSigned, Rank{4})
        .fails_on_empty(EmptyAxis::Batch).version(2, When::Hybrid).version(3, When::Int8)
        .version(5, When::HybridPerChannel).version(6, When::Grouped, Release{9}),
    kernel(Builtin::DepthwiseConv2D, "DEPTHWISE_CONV_2D")
        .in_litert(kFloat | kQuantized, Rank{4}).in_micro(kFloat | kQuantSigned, Rank{4})
        .fails_on_empty(EmptyAxis::Batch).version(2, When::Dilated).version(3, When::Int8)
        .version(6, When::Hybrid),
    kernel(Builtin::TransposeConv, "TRANSPOSE_CONV").sized_by({0})
        .in_litert(kFloat | kQuantized, Rank{4}).in_micro(kFloat | kQuantSigned, Rank{4})
        .fails_on_empty(EmptyAxis::Batch).version(3, When::Always)
        .version(4, When::Activated, Release{13}),
    // Scales in blocks have no version of their own, and before 2.21 they crash or give wrong results.
    // A version that those releases lack keeps them from loading the file.
    kernel(Builtin::FullyConnected, "FULLY_CONNECTED")
        .in_litert(kFloat | kQuantized, Rank{5}).in_micro(kFloat | kQuantSigned, Rank{5})
        .fails_on_empty(EmptyAxis::Any).version(4, When::Int8).version(5, When::KeepsDims)
        .version(9, When::Hybrid).version(12, When::HybridPerChannel, Release{17})
        .since(Release{17}, When::WeightsPerChannel).version(14, When::Blockwise, Release{21}),
    kernel(Builtin::BatchMatMul, "BATCH_MATMUL").with(Quirk::kOnceHadFourAxes)
        .in_litert(kFloat | kQuantSigned, Rank{5}).in_micro(kFloat | kQuantSigned, Rank{5})
        .scales_bound_by(ScaleBound::Product).fails_on_empty(EmptyAxis::Any).version(2, When::Int8)
        .version(3, When::Int16),
    kernel(Builtin::SequenceLstm, "UNIDIRECTIONAL_SEQUENCE_LSTM")
        .in_litert(kFloat | kQuantInt8, Rank{3}).in_micro(kFloat | kQuantInt8, Rank{3})
        .fails_on_empty(EmptyAxis::Any),
    kernel(Builtin::Mean, "MEAN")
        .in_litert(kFloat | kLongInts | kQuantSigned, Rank{6})
        .in_micro(kFloat | kQuantSigned, Rank{4}).scales_bound_by(ScaleBound::Ratio)
        .version(2, When::Int8).version(3, When::Int16),
    kernel(Builtin::Sum, "SUM")
        .in_litert(kFloat | kLongInts | kQuantInt8, Rank{6}).in_micro(kFloat | kQuantInt8, Rank{4})
        .scales_bound_by(ScaleBound::Ratio).fails_on_empty(EmptyAxis::Worked)
        .version(2, When::Int8, Release{14}),  // Before, it wraps (reference/reduce.h).
    kernel(Builtin::ReduceMax, "REDUCE_MAX")
        .in_litert(kFloat | kLongInts | kQuantized, Rank{6}).in_micro(kFloat | kQuantInt8, Rank{4})
        .result_scale(ResultScale::Same).version(2, When::Int8).version(3, When::Int16),
    kernel(Builtin::ReduceMin, "REDUCE_MIN")
        .in_litert(kFloat | kLongInts | kQuantized, Rank{6}).in_micro(kFloat | kQuantInt8, Rank{4})
        .result_scale(ResultScale::Same).version(2, When::Int8).version(3, When::Int16),
    kernel(Builtin::ReduceProd, "REDUCE_PROD")
        .in_litert(kFloat | kLongInts, Rank{6}),
    kernel(Builtin::ReduceAny, "REDUCE_ANY")
        .in_litert(kBool, Rank{6}),
    kernel(Builtin::ReduceAll, "REDUCE_ALL")
        .in_litert(kBool, Rank{6}).since(Release{6}),
    kernel(Builtin::ArgMax, "ARG_MAX")
        .in_litert(kFloat | kInt32 | kQuantInt8 | kQuantUint8, Rank{6})
        .in_micro(kFloat | kQuantInt8, Rank{5}).version(2, When::Int8),
    kernel(Builtin::ArgMin, "ARG_MIN")
        .in_litert(kFloat | kInt32 | kQuantInt8 | kQuantUint8, Rank{6})
        .in_micro(kFloat | kQuantInt8, Rank{5}).version(2, When::Int8),
    kernel(Builtin::CumSum, "CUMSUM")
        .in_litert(kFloat | kLongInts, Rank{6}).in_micro(kFloat, Rank{5}),
    kernel(Builtin::TopK, "TOPK_V2").sized_by({1})
        .in_litert(kFloat | kLongInts, Rank{6}),
    kernel(Builtin::Reshape, "RESHAPE").sized_by({1}).with(Quirk::kEvaluatedEarly)
        .in_litert(kAll, kAnyRank).in_micro(kNumbers | kBool, Rank{6})
        .result_scale(ResultScale::Same).with(Quirk::kAliasesOperand),
    kernel(Builtin::Cast, "CAST")
        .in_litert(kAll, kAnyRank)
        .in_micro(kFloat | kInt32 | kInt8 | kInt16 | kQuantSigned | kBool, Rank{6})
        .with(Quirk::kIgnoresScales).version(2, When::CastsUint32, Release{7})
        .version(3, When::CastsInt8, Release{8}).version(4, When::CastsUint16, Release{9})
        .version(5, When::CastsFloat16Or64, Release{12})
        .version(6, When::FourBits, Release{15}).version(7, When::CastsBfloat16, Release{17}),
    kernel(Builtin::Bitcast, "BITCAST")
        .in_litert(kAll, kAnyRank).with(Quirk::kIgnoresScales).with(Quirk::kAliasesOperand)
        .since(Release{13}),
    kernel(Builtin::Transpose, "TRANSPOSE")
        .in_litert(kNumbers | kBool, Rank{6})
        .in_micro(kFloat | kInt8 | kInt16 | kQuantSigned, Rank{5}).result_scale(ResultScale::Same)
        .version(2, When::Int8).version(3, When::Bool).version(4, When::AboveRank4)
        .version(5, When::Int16).version(6, When::AboveRank5, Release{12}),
    kernel(Builtin::Slice, "SLICE").sized_by({1, 2})
        .in_litert(kNumbers | kBool, Rank{5}).in_micro(kMovedByMicro | kBool, Rank{5})
        .result_scale(ResultScale::Same).version(2, When::Int8).version(4, When::Int16)
        .version(5, When::AboveRank4),
    kernel(Builtin::StridedSlice, "STRIDED_SLICE").sized_by({1, 2, 3}).with(Quirk::kEvaluatedEarly)
        .in_litert(kNumbers | kBool, Rank{5}).in_micro(kMovedByMicro | kBool, Rank{4})
        .result_scale(ResultScale::Same).version(2, When::Int8).version(3, When::Bool)
        .version(4, When::AboveRank4),
    kernel(Builtin::Split, "SPLIT").with(Quirk::kOnceLackedInt64)
        .in_litert(kNumbers, Rank{6}).in_micro(kMovedByMicro, Rank{5})
        .result_scale(ResultScale::Same).version(2, When::Int8).version(3, When::Int32)
        .version(4, When::Int16),
    kernel(Builtin::Concatenation, "CONCATENATION").with(Quirk::kEvaluatedEarly)
        .in_litert(kNumbers | kBool, Rank{6}).in_micro(kMovedByMicro | kBool, Rank{5})
        .result_scale(ResultScale::Same).version(2, When::Int8).version(3, When::Int16),
    kernel(Builtin::Gather, "GATHER").with(Quirk::kEvaluatedEarly)
        .in_litert(kNumbers | kBool, Rank{6}).in_micro(kFloat | kInt8 | kQuantInt8, Rank{5})
        .result_scale(ResultScale::Same).version(2, When::Int8).version(3, When::Bool)
        .version(4, When::Int16),
    kernel(Builtin::EmbeddingLookup, "EMBEDDING_LOOKUP")
        .in_litert(kFloat | kQuantInt8, Rank{2}).with(Quirk::kIgnoresScales)
        .version(4, When::Always, Release{18}).version(5, When::Blockwise, Release{21}),
    kernel(Builtin::ReverseV2, "REVERSE_V2")
        .in_litert(kNumbers | kBool, Rank{6}).in_micro(kMovedByMicro, Rank{5})
        .result_scale(ResultScale::Same).fails_on_empty(EmptyAxis::Any).version(2, When::Bool)
        .version(3, When::Int8),
    kernel(Builtin::BroadcastTo, "BROADCAST_TO").sized_by({1})
        .in_litert(kNumbers | kBool, Rank{6}).in_micro(kMovedByMicro | kBool, Rank{5})
        .result_scale(ResultScale::Same).version(2, When::Always).version(3, When::Int16)
        .version(3, When::Int8),
    kernel(Builtin::Tile, "TILE").sized_by({1}).with(Quirk::kEvaluatedEarly)
        .in_litert((kNumbers | kBool) & ~(kInt16 | kQuantInt16), Rank{6})
        .result_scale(ResultScale::Same).version(3, When::Int8, Release{8}),
    kernel(Builtin::Pad, "PAD").sized_by({1})
        .in_litert(kNumbers, Rank{5}).in_micro(kFloat | kInt32 | kQuantSigned, Rank{4})
        .result_scale(ResultScale::Same).version(2, When::Int8).version(3, When::Int16)
        .version(4, When::AboveRank4, Release{6}),
    kernel(Builtin::PadV2, "PADV2").sized_by({1})
        .in_litert(kNumbers, Rank{5}).in_micro(kFloat | kInt32 | kQuantSigned, Rank{4})
        .result_scale(ResultScale::Same).version(2, When::Int8).version(3, When::Int16)
        .version(4, When::AboveRank4, Release{6}),
    kernel(Builtin::MirrorPad, "MIRROR_PAD").sized_by({1})
        .in_litert(kNumbers, Rank{5}).in_micro(kFloat | kQuantInt8, Rank{5})
        .result_scale(ResultScale::Same).fails_on_empty(EmptyAxis::Any).version(2, When::Int8)
        .version(3, When::Int16, Release{12}),
    kernel(Builtin::DepthToSpace, "DEPTH_TO_SPACE")
        .in_litert(kFloat | kQuantInt8 | kQuantUint8, Rank{4})
        .in_micro(kFloat | kQuantInt8, Rank{4}).result_scale(ResultScale::Same)
        .fails_on_empty(EmptyAxis::Batch).version(2, When::Int8),
    kernel(Builtin::DynamicUpdateSlice, "DYNAMIC_UPDATE_SLICE")
        .in_litert(kFloat | kLongInts | kInt8 | kQuantInt8 | kBool, Rank{8})
        .in_micro(kFloat | kInt32 | kInt8 | kQuantInt8, Rank{5}).result_scale(ResultScale::Same)
        .with(Quirk::kOverwritesOperand).since(Release{9}),
    kernel(Builtin::ScatterNd, "SCATTER_ND").sized_by({2})
        .in_litert(kFloat | kInt32, Rank{6}),
    kernel(Builtin::UnsortedSegmentSum, "UNSORTED_SEGMENT_SUM").sized_by({1, 2})
        .in_litert(kFloat | kInt32, Rank{6}).with(Quirk::kSizesLate).since(Release{10}),
    kernel(Builtin::UnsortedSegmentProd, "UNSORTED_SEGMENT_PROD").sized_by({1, 2})
        .in_litert(kFloat | kInt32, Rank{6}).with(Quirk::kSizesLate).since(Release{10}),
    kernel(Builtin::UnsortedSegmentMax, "UNSORTED_SEGMENT_MAX").sized_by({1, 2})
        .in_litert(kFloat | kInt32, Rank{6}).with(Quirk::kSizesLate).since(Release{10}),
    kernel(Builtin::UnsortedSegmentMin, "UNSORTED_SEGMENT_MIN").sized_by({1, 2})
        .in_litert(kFloat | kInt32, Rank{6}).with(Quirk::kSizesLate).since(Release{11}),
    kernel(Builtin::Where, "WHERE")
        .in_litert(kBool, Rank{8}),
    kernel(Builtin::Unique, "UNIQUE")
        .in_litert(kFloat | kLongInts, Rank{1}),
    kernel(Builtin::Range, "RANGE").sized_by({0, 1, 2}).with(Quirk::kEvaluatedEarly)
        .in_litert(kInt32, Rank{1}),
    kernel(Builtin::Shape, "SHAPE")
        .in_litert(kAll, kAnyRank),
    kernel(Builtin::Quantize, "QUANTIZE")
        .in_litert(kFloat | kQuantized, Rank{6}).in_micro(kFloat | kQuantized, Rank{5})
        .version(2, When::GivesInt16),
    kernel(Builtin::Dequantize, "DEQUANTIZE")
        .in_litert(kQuantized | kOthers, Rank{6}).in_micro(kQuantized, Rank{5})
        .version(2, When::Int8).version(3, When::Float16).version(3, When::Int16)
        .version(5, When::PerChannel, Release{7}),
    kernel(Builtin::Rfft2D, "RFFT2D")
        .in_litert(kFloat, Rank{6}),
    kernel(Builtin::Real, "REAL")
        .in_litert(kOthers, Rank{6}),
    kernel(Builtin::Imag, "IMAG")
        .in_litert(kOthers, Rank{6}),
    kernel(Builtin::NonMaxSuppressionV4, "NON_MAX_SUPPRESSION_V4").sized_by({2})
        .in_litert(kFloat, Rank{2}),
    kernel(Builtin::RandomUniform, "RANDOM_UNIFORM").sized_by({0})
        .in_litert(kInt32, Rank{6}).since(Release{8}),
    kernel(Builtin::RandomStandardNormal, "RANDOM_STANDARD_NORMAL").sized_by({0})
        .in_litert(kInt32, Rank{6}).since(Release{8}),
    kernel(Builtin::If, "IF")
        .in_litert(kAll, kAnyRank).in_micro(kAll, Rank{6}).with(Quirk::kIgnoresScales),
    kernel(Builtin::While, "WHILE")
        .in_litert(kAll, kAnyRank).in_micro(kAll, Rank{6}).with(Quirk::kIgnoresScales),
    kernel(Builtin::Custom, "CUSTOM")
        .in_litert(kAll, kAnyRank).in_micro(kAll, Rank{6}).with(Quirk::kIgnoresScales),
    kernel(Builtin::Erf, "ERF"),
    kernel(Builtin::Relabel, "RELABEL"),
    kernel(Builtin::Sequence, "SEQUENCE"),
    kernel(Builtin::IntegerProduct, "INTEGER_PRODUCT"),
    kernel(Builtin::Softplus, "SOFTPLUS"),
};
// clang-format on

}  // namespace type_set

using type_set::kKernels;

/// It does not compile for a builtin that has no row, since the search then leaves the table.
constexpr const Kernel& kernel_of(Builtin builtin) {
  const Kernel* row = kKernels;
  while (row->builtin != builtin) ++row;
  return *row;
}

constexpr std::string_view name_of(Builtin builtin) { return kernel_of(builtin).name; }

ONNX2LITE_DETAIL_END
