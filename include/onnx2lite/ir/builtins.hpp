// Every builtin: its code in the file, its versions, and how its kernels behave. Each back end adds
// a Column with the types and ranks that its runtime takes.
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
  Erf = kFirstInternalCode,
  Relabel,
  Sequence,
  IntegerProduct,
  Softplus,
};

// Each primitive copies its row while compiling, so the table itself is in no binary.
// clang-format off
inline constexpr Kernel kKernels[] = {
    kernel(Builtin::Add, "ADD").with(Quirk::kOnceHadFourAxes).scales_bound_by(ScaleBound::Sum)
        .with(Quirk::kOverwritesOperand).integer_versions().version(4, When::Int64, Release{6}),
    kernel(Builtin::Sub, "SUB").with(Quirk::kOnceHadFourAxes).scales_bound_by(ScaleBound::Sum)
        .with(Quirk::kOverwritesOperand).version(2, When::Int8).version(3, When::AboveRank4)
        .version(4, When::Int64).version(5, When::Int16),
    kernel(Builtin::Mul, "MUL").with(Quirk::kOnceHadFourAxes).with(Quirk::kEvaluatedEarly)
        .scales_bound_by(ScaleBound::Product).with(Quirk::kOverwritesOperand)
        .version(2, When::Int8).version(3, When::ProductOfScalesGrows).version(4, When::Int16)
        .version(5, When::Int64, Release{6}),
    kernel(Builtin::Div, "DIV").with(Quirk::kOverwritesOperand).version(2, When::AboveRank4),
    kernel(Builtin::Maximum, "MAXIMUM").result_scale(ResultScale::Same).version(2, When::Int8)
        .version(3, When::AboveRank4).version(4, When::Int16),
    kernel(Builtin::Minimum, "MINIMUM").result_scale(ResultScale::Same).version(2, When::Int8)
        .version(3, When::AboveRank4).version(4, When::Int16),
    kernel(Builtin::Pow, "POW"),
    kernel(Builtin::FloorDiv, "FLOOR_DIV").version(2, When::Float32),
    kernel(Builtin::FloorMod, "FLOOR_MOD"),
    kernel(Builtin::Prelu, "PRELU"),
    kernel(Builtin::Equal, "EQUAL"),
    kernel(Builtin::NotEqual, "NOT_EQUAL"),
    kernel(Builtin::Less, "LESS"),
    kernel(Builtin::LessEqual, "LESS_EQUAL"),
    kernel(Builtin::LogicalAnd, "LOGICAL_AND"),
    kernel(Builtin::LogicalOr, "LOGICAL_OR"),
    kernel(Builtin::LogicalNot, "LOGICAL_NOT"),
    kernel(Builtin::BitwiseXor, "BITWISE_XOR").since(Release{13}),
    kernel(Builtin::RightShift, "RIGHT_SHIFT").since(Release{13}),
    kernel(Builtin::SelectV2, "SELECT_V2").with(Quirk::kOnceHadFourAxes),
    kernel(Builtin::Atan2, "ATAN2").since(Release{10}),
    kernel(Builtin::Sqrt, "SQRT"),
    kernel(Builtin::Square, "SQUARE"),
    kernel(Builtin::Sin, "SIN"),
    kernel(Builtin::Cos, "COS"),
    kernel(Builtin::Floor, "FLOOR"),
    kernel(Builtin::Ceil, "CEIL"),
    kernel(Builtin::Round, "ROUND"),
    kernel(Builtin::Exp, "EXP").version(2, When::Int8, Release{12}),
    kernel(Builtin::Log, "LOG").with(Quirk::kRoughOnIntegers).version(2, When::Int8, Release{15}),
    kernel(Builtin::Rsqrt, "RSQRT").with(Quirk::kRoughOnIntegers).version(2, When::Int8),
    kernel(Builtin::Abs, "ABS").integer_versions(),
    kernel(Builtin::Neg, "NEG"),
    kernel(Builtin::Sign, "SIGN").since(Release{11}),
    kernel(Builtin::Relu, "RELU").integer_versions(),
    kernel(Builtin::Relu6, "RELU6").result_scale(ResultScale::Same).integer_versions(),
    kernel(Builtin::ReluN1To1, "RELU_N1_TO_1"),
    kernel(Builtin::LeakyRelu, "LEAKY_RELU").scales_bound_by(ScaleBound::Slope)
        .version(2, When::Int16),
    kernel(Builtin::Logistic, "LOGISTIC").result_scale(ResultScale::Unit).integer_versions(),
    kernel(Builtin::Tanh, "TANH").result_scale(ResultScale::Signed).integer_versions(),
    kernel(Builtin::Gelu, "GELU").since(Release{9}).version(2, When::Int8),
    kernel(Builtin::HardSwish, "HARD_SWISH").scales_bound_by(ScaleBound::Growth),
    kernel(Builtin::Elu, "ELU"),
    kernel(Builtin::Softmax, "SOFTMAX").result_scale(ResultScale::Unit)
        .scales_bound_by(ScaleBound::Exponent).with(Quirk::kOverwritesOperand)
        .fails_on_empty(EmptyAxis::Worked).integer_versions(),
    kernel(Builtin::LogSoftmax, "LOG_SOFTMAX").result_scale(ResultScale::Logs)
        .fails_on_empty(EmptyAxis::Worked).version(2, When::Int8),
    kernel(Builtin::L2Normalization, "L2_NORMALIZATION").result_scale(ResultScale::Signed)
        .with(Quirk::kRoughOnIntegers).fails_on_empty(EmptyAxis::Worked).version(2, When::Int8),
    kernel(Builtin::AveragePool2D, "AVERAGE_POOL_2D").result_scale(ResultScale::Same)
        .fails_on_empty(EmptyAxis::Batch).integer_versions(),
    kernel(Builtin::MaxPool2D, "MAX_POOL_2D").result_scale(ResultScale::Same)
        .fails_on_empty(EmptyAxis::Batch).integer_versions(),
    kernel(Builtin::ResizeBilinear, "RESIZE_BILINEAR").sized_by({1})
        .result_scale(ResultScale::Same).fails_on_empty(EmptyAxis::Any).version(2, When::Int8)
        .version(3, When::HalfPixelCenters).version(4, When::Int16),
    kernel(Builtin::ResizeNearestNeighbor, "RESIZE_NEAREST_NEIGHBOR").sized_by({1})
        .result_scale(ResultScale::Same).version(2, When::Int8).version(3, When::AlignedCorners)
        .version(3, When::HalfPixelCenters).version(4, When::Int16),
    kernel(Builtin::Conv2D, "CONV_2D").fails_on_empty(EmptyAxis::Batch).version(2, When::Hybrid)
        .version(3, When::Int8).version(5, When::HybridPerChannel)
        .version(6, When::Grouped, Release{9}),
    kernel(Builtin::DepthwiseConv2D, "DEPTHWISE_CONV_2D").fails_on_empty(EmptyAxis::Batch)
        .version(2, When::Dilated).version(3, When::Int8).version(6, When::Hybrid),
    kernel(Builtin::TransposeConv, "TRANSPOSE_CONV").sized_by({0}).fails_on_empty(EmptyAxis::Batch)
        .version(3, When::Always).version(4, When::Activated, Release{13}),
    // Scales in blocks have no version of their own, and before 2.21 they crash or give wrong results.
    // A version that those releases lack keeps them from loading the file.
    kernel(Builtin::FullyConnected, "FULLY_CONNECTED").fails_on_empty(EmptyAxis::Any)
        .version(4, When::Int8).version(5, When::KeepsDims).version(9, When::Hybrid)
        .version(12, When::HybridPerChannel, Release{17})
        .since(Release{17}, When::WeightsPerChannel).version(14, When::Blockwise, Release{21}),
    kernel(Builtin::BatchMatMul, "BATCH_MATMUL").with(Quirk::kOnceHadFourAxes)
        .scales_bound_by(ScaleBound::Product).fails_on_empty(EmptyAxis::Any).integer_versions(),
    kernel(Builtin::SequenceLstm, "UNIDIRECTIONAL_SEQUENCE_LSTM").fails_on_empty(EmptyAxis::Any),
    kernel(Builtin::Mean, "MEAN").scales_bound_by(ScaleBound::Ratio).integer_versions(),
    // Before 2.14, the int8 SUM wraps (reference/reduce.h).
    kernel(Builtin::Sum, "SUM").scales_bound_by(ScaleBound::Ratio)
        .fails_on_empty(EmptyAxis::Worked).version(2, When::Int8, Release{14}),
    kernel(Builtin::ReduceMax, "REDUCE_MAX").result_scale(ResultScale::Same).integer_versions(),
    kernel(Builtin::ReduceMin, "REDUCE_MIN").result_scale(ResultScale::Same).integer_versions(),
    kernel(Builtin::ReduceProd, "REDUCE_PROD"),
    kernel(Builtin::ReduceAny, "REDUCE_ANY"),
    kernel(Builtin::ReduceAll, "REDUCE_ALL").since(Release{6}),
    kernel(Builtin::ArgMax, "ARG_MAX").version(2, When::Int8),
    kernel(Builtin::ArgMin, "ARG_MIN").version(2, When::Int8),
    kernel(Builtin::CumSum, "CUMSUM"),
    kernel(Builtin::TopK, "TOPK_V2").sized_by({1}),
    kernel(Builtin::Reshape, "RESHAPE").sized_by({1}).with(Quirk::kEvaluatedEarly)
        .with(Quirk::kIgnoresAxes).result_scale(ResultScale::Same).with(Quirk::kAliasesOperand),
    kernel(Builtin::Cast, "CAST").with(Quirk::kIgnoresAxes).with(Quirk::kIgnoresScales)
        .version(2, When::CastsUint32, Release{7}).version(3, When::CastsInt8, Release{8})
        .version(4, When::CastsUint16, Release{9}).version(5, When::CastsFloat16Or64, Release{12})
        .version(6, When::FourBits, Release{15}).version(7, When::CastsBfloat16, Release{17}),
    kernel(Builtin::Bitcast, "BITCAST").with(Quirk::kIgnoresAxes).with(Quirk::kIgnoresScales)
        .with(Quirk::kAliasesOperand).since(Release{13}),
    kernel(Builtin::Transpose, "TRANSPOSE").result_scale(ResultScale::Same).version(2, When::Int8)
        .version(3, When::Bool).version(4, When::AboveRank4).version(5, When::Int16)
        .version(6, When::AboveRank5, Release{12}),
    kernel(Builtin::Slice, "SLICE").sized_by({1, 2}).result_scale(ResultScale::Same)
        .version(2, When::Int8).version(4, When::Int16).version(5, When::AboveRank4),
    kernel(Builtin::StridedSlice, "STRIDED_SLICE").sized_by({1, 2, 3}).with(Quirk::kEvaluatedEarly)
        .result_scale(ResultScale::Same).version(2, When::Int8).version(3, When::Bool)
        .version(4, When::AboveRank4),
    kernel(Builtin::Split, "SPLIT").with(Quirk::kOnceLackedInt64).result_scale(ResultScale::Same)
        .version(2, When::Int8).version(3, When::Int32).version(4, When::Int16),
    kernel(Builtin::Concatenation, "CONCATENATION").with(Quirk::kEvaluatedEarly)
        .result_scale(ResultScale::Same).integer_versions(),
    kernel(Builtin::Gather, "GATHER").with(Quirk::kEvaluatedEarly).result_scale(ResultScale::Same)
        .version(2, When::Int8).version(3, When::Bool).version(4, When::Int16),
    kernel(Builtin::EmbeddingLookup, "EMBEDDING_LOOKUP").with(Quirk::kIgnoresScales)
        .version(4, When::Always, Release{18}).version(5, When::Blockwise, Release{21}),
    kernel(Builtin::ReverseV2, "REVERSE_V2").result_scale(ResultScale::Same)
        .fails_on_empty(EmptyAxis::Any).version(2, When::Bool).version(3, When::Int8),
    kernel(Builtin::BroadcastTo, "BROADCAST_TO").sized_by({1}).result_scale(ResultScale::Same)
        .version(2, When::Always).version(3, When::Int16).version(3, When::Int8),
    kernel(Builtin::Tile, "TILE").sized_by({1}).with(Quirk::kEvaluatedEarly)
        .result_scale(ResultScale::Same).version(3, When::Int8, Release{8}),
    kernel(Builtin::Pad, "PAD").sized_by({1}).result_scale(ResultScale::Same).integer_versions()
        .version(4, When::AboveRank4, Release{6}),
    kernel(Builtin::PadV2, "PADV2").sized_by({1}).result_scale(ResultScale::Same).integer_versions()
        .version(4, When::AboveRank4, Release{6}),
    kernel(Builtin::MirrorPad, "MIRROR_PAD").sized_by({1}).result_scale(ResultScale::Same)
        .fails_on_empty(EmptyAxis::Any).version(2, When::Int8).version(3, When::Int16, Release{12}),
    kernel(Builtin::DepthToSpace, "DEPTH_TO_SPACE").result_scale(ResultScale::Same)
        .fails_on_empty(EmptyAxis::Batch).version(2, When::Int8),
    kernel(Builtin::DynamicUpdateSlice, "DYNAMIC_UPDATE_SLICE").result_scale(ResultScale::Same)
        .with(Quirk::kOverwritesOperand).since(Release{9}),
    kernel(Builtin::ScatterNd, "SCATTER_ND").sized_by({2}),
    kernel(Builtin::UnsortedSegmentSum, "UNSORTED_SEGMENT_SUM").sized_by({1, 2})
        .with(Quirk::kSizesLate).since(Release{10}),
    kernel(Builtin::UnsortedSegmentProd, "UNSORTED_SEGMENT_PROD").sized_by({1, 2})
        .with(Quirk::kSizesLate).since(Release{10}),
    kernel(Builtin::UnsortedSegmentMax, "UNSORTED_SEGMENT_MAX").sized_by({1, 2})
        .with(Quirk::kSizesLate).since(Release{10}),
    kernel(Builtin::UnsortedSegmentMin, "UNSORTED_SEGMENT_MIN").sized_by({1, 2})
        .with(Quirk::kSizesLate).since(Release{11}),
    kernel(Builtin::Where, "WHERE"),
    kernel(Builtin::Unique, "UNIQUE"),
    kernel(Builtin::Range, "RANGE").sized_by({0, 1, 2}).with(Quirk::kEvaluatedEarly),
    kernel(Builtin::Shape, "SHAPE").with(Quirk::kIgnoresAxes),
    kernel(Builtin::Quantize, "QUANTIZE").version(2, When::GivesInt16),
    kernel(Builtin::Dequantize, "DEQUANTIZE").version(2, When::Int8).version(3, When::Float16)
        .version(3, When::Int16).version(5, When::PerChannel, Release{7}),
    kernel(Builtin::Rfft2D, "RFFT2D"),
    kernel(Builtin::Real, "REAL"),
    kernel(Builtin::Imag, "IMAG"),
    kernel(Builtin::NonMaxSuppressionV4, "NON_MAX_SUPPRESSION_V4").sized_by({2}),
    kernel(Builtin::RandomUniform, "RANDOM_UNIFORM").sized_by({0}).since(Release{8}),
    kernel(Builtin::RandomStandardNormal, "RANDOM_STANDARD_NORMAL").sized_by({0}).since(Release{8}),
    kernel(Builtin::If, "IF").with(Quirk::kIgnoresAxes).with(Quirk::kIgnoresScales),
    kernel(Builtin::While, "WHILE").with(Quirk::kIgnoresAxes).with(Quirk::kIgnoresScales),
    kernel(Builtin::Custom, "CUSTOM").with(Quirk::kIgnoresAxes).with(Quirk::kIgnoresScales),
    kernel(Builtin::Erf, "ERF"),
    kernel(Builtin::Relabel, "RELABEL"),
    kernel(Builtin::Sequence, "SEQUENCE"),
    kernel(Builtin::IntegerProduct, "INTEGER_PRODUCT"),
    kernel(Builtin::Softplus, "SOFTPLUS"),
};
// clang-format on

/// It does not compile for a builtin that has no row, since the search then leaves the table.
constexpr const Kernel& kernel_of(Builtin builtin) {
  const Kernel* row = kKernels;
  while (row->builtin != builtin) ++row;
  return *row;
}

constexpr std::string_view name_of(Builtin builtin) { return kernel_of(builtin).name; }

ONNX2LITE_DETAIL_END
