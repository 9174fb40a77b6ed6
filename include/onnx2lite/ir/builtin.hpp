// The names and codes of the operators in a graph.
#pragma once

#include <string_view>

#include "onnx2lite/support/span.hpp"

// TFLite's builtins with their codes in the file format. Those from 1000 on are ours: they carry
// meaning for the passes and are gone before the file is written.
#define ONNX2LITE_BUILTINS(X)                             \
  X(Add, 0, "ADD")                                        \
  X(AveragePool2D, 1, "AVERAGE_POOL_2D")                  \
  X(Concatenation, 2, "CONCATENATION")                    \
  X(Conv2D, 3, "CONV_2D")                                 \
  X(DepthwiseConv2D, 4, "DEPTHWISE_CONV_2D")              \
  X(DepthToSpace, 5, "DEPTH_TO_SPACE")                    \
  X(Dequantize, 6, "DEQUANTIZE")                          \
  X(Floor, 8, "FLOOR")                                    \
  X(FullyConnected, 9, "FULLY_CONNECTED")                 \
  X(L2Normalization, 11, "L2_NORMALIZATION")              \
  X(Logistic, 14, "LOGISTIC")                             \
  X(MaxPool2D, 17, "MAX_POOL_2D")                         \
  X(Mul, 18, "MUL")                                       \
  X(Relu, 19, "RELU")                                     \
  X(ReluN1To1, 20, "RELU_N1_TO_1")                        \
  X(Relu6, 21, "RELU6")                                   \
  X(Reshape, 22, "RESHAPE")                               \
  X(ResizeBilinear, 23, "RESIZE_BILINEAR")                \
  X(Softmax, 25, "SOFTMAX")                               \
  X(Tanh, 28, "TANH")                                     \
  X(Custom, 32, "CUSTOM")                                 \
  X(Pad, 34, "PAD")                                       \
  X(Gather, 36, "GATHER")                                 \
  X(Transpose, 39, "TRANSPOSE")                           \
  X(Mean, 40, "MEAN")                                     \
  X(Sub, 41, "SUB")                                       \
  X(Div, 42, "DIV")                                       \
  X(StridedSlice, 45, "STRIDED_SLICE")                    \
  X(Exp, 47, "EXP")                                       \
  X(TopK, 48, "TOPK_V2")                                  \
  X(Split, 49, "SPLIT")                                   \
  X(LogSoftmax, 50, "LOG_SOFTMAX")                        \
  X(Cast, 53, "CAST")                                     \
  X(Prelu, 54, "PRELU")                                   \
  X(Maximum, 55, "MAXIMUM")                               \
  X(ArgMax, 56, "ARG_MAX")                                \
  X(Minimum, 57, "MINIMUM")                               \
  X(Less, 58, "LESS")                                     \
  X(Neg, 59, "NEG")                                       \
  X(PadV2, 60, "PADV2")                                   \
  X(LessEqual, 63, "LESS_EQUAL")                          \
  X(Slice, 65, "SLICE")                                   \
  X(Sin, 66, "SIN")                                       \
  X(TransposeConv, 67, "TRANSPOSE_CONV")                  \
  X(Tile, 69, "TILE")                                     \
  X(Equal, 71, "EQUAL")                                   \
  X(NotEqual, 72, "NOT_EQUAL")                            \
  X(Log, 73, "LOG")                                       \
  X(Sum, 74, "SUM")                                       \
  X(Sqrt, 75, "SQRT")                                     \
  X(Rsqrt, 76, "RSQRT")                                   \
  X(Shape, 77, "SHAPE")                                   \
  X(Pow, 78, "POW")                                       \
  X(ArgMin, 79, "ARG_MIN")                                \
  X(ReduceProd, 81, "REDUCE_PROD")                        \
  X(ReduceMax, 82, "REDUCE_MAX")                          \
  X(LogicalOr, 84, "LOGICAL_OR")                          \
  X(LogicalAnd, 86, "LOGICAL_AND")                        \
  X(LogicalNot, 87, "LOGICAL_NOT")                        \
  X(ReduceMin, 89, "REDUCE_MIN")                          \
  X(FloorDiv, 90, "FLOOR_DIV")                            \
  X(ReduceAny, 91, "REDUCE_ANY")                          \
  X(Square, 92, "SQUARE")                                 \
  X(FloorMod, 95, "FLOOR_MOD")                            \
  X(Range, 96, "RANGE")                                   \
  X(ResizeNearestNeighbor, 97, "RESIZE_NEAREST_NEIGHBOR") \
  X(LeakyRelu, 98, "LEAKY_RELU")                          \
  X(MirrorPad, 100, "MIRROR_PAD")                         \
  X(Abs, 101, "ABS")                                      \
  X(Unique, 103, "UNIQUE")                                \
  X(Ceil, 104, "CEIL")                                    \
  X(ReverseV2, 105, "REVERSE_V2")                         \
  X(Cos, 108, "COS")                                      \
  X(Where, 109, "WHERE")                                  \
  X(Elu, 111, "ELU")                                      \
  X(Quantize, 114, "QUANTIZE")                            \
  X(Round, 116, "ROUND")                                  \
  X(HardSwish, 117, "HARD_SWISH")                         \
  X(If, 118, "IF")                                        \
  X(While, 119, "WHILE")                                  \
  X(NonMaxSuppressionV4, 120, "NON_MAX_SUPPRESSION_V4")   \
  X(SelectV2, 123, "SELECT_V2")                           \
  X(BatchMatMul, 126, "BATCH_MATMUL")                     \
  X(CumSum, 128, "CUMSUM")                                \
  X(BroadcastTo, 130, "BROADCAST_TO")                     \
  X(Rfft2D, 131, "RFFT2D")                                \
  X(Imag, 133, "IMAG")                                    \
  X(Real, 134, "REAL")                                    \
  X(ReduceAll, 140, "REDUCE_ALL")                         \
  X(RandomStandardNormal, 146, "RANDOM_STANDARD_NORMAL")  \
  X(RandomUniform, 148, "RANDOM_UNIFORM")                 \
  X(Gelu, 150, "GELU")                                    \
  X(DynamicUpdateSlice, 151, "DYNAMIC_UPDATE_SLICE")      \
  X(UnsortedSegmentProd, 153, "UNSORTED_SEGMENT_PROD")    \
  X(UnsortedSegmentMax, 154, "UNSORTED_SEGMENT_MAX")      \
  X(UnsortedSegmentSum, 155, "UNSORTED_SEGMENT_SUM")      \
  X(Atan2, 156, "ATAN2")                                  \
  X(UnsortedSegmentMin, 157, "UNSORTED_SEGMENT_MIN")      \
  X(Sign, 158, "SIGN")                                    \
  X(Bitcast, 159, "BITCAST")                              \
  X(BitwiseXor, 160, "BITWISE_XOR")                       \
  X(RightShift, 161, "RIGHT_SHIFT")                       \
  X(Erf, 1000, "ERF")                                     \
  X(Relabel, 1001, "RELABEL")                             \
  X(Sequence, 1002, "SEQUENCE")                           \
  X(IntegerProduct, 1003, "INTEGER_PRODUCT")              \
  X(Softplus, 1004, "SOFTPLUS")

ONNX2LITE_DETAIL_BEGIN

enum class Builtin : std::uint16_t {
#define ONNX2LITE_ENUMERATOR(identifier, code, name) identifier = (code),
  ONNX2LITE_BUILTINS(ONNX2LITE_ENUMERATOR)
#undef ONNX2LITE_ENUMERATOR
};

constexpr std::string_view name_of(Builtin builtin) {
  const char* text = "";
  switch (builtin) {
#define ONNX2LITE_CASE(identifier, code, name) \
  case Builtin::identifier:                    \
    text = name;                               \
    break;
    ONNX2LITE_BUILTINS(ONNX2LITE_CASE)
#undef ONNX2LITE_CASE
  }
  return text;
}

constexpr bool is_virtual(Builtin builtin) { return builtin >= Builtin::Erf; }

/// Values of the options "padding" and "activation".
enum class Padding : int32_t { Same = 0, Valid = 1 };
enum class Activation : int32_t { None = 0, Relu = 1, ReluN1To1 = 2, Relu6 = 3 };

ONNX2LITE_DETAIL_END
