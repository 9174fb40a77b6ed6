// What the runtimes' kernels accept. LiteRT's limits are those of 2.19, the oldest that we promise,
// in tflite/kernels/<builtin>.cc; TFLite Micro's are in micro/kernels/<builtin>.cc.
#pragma once

#include "onnx2lite/ir/operands.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace kernels {

/// Element types. Plain 8- and 16-bit integers are told from quantized ones: few kernels take them.
enum TypeBit : std::uint16_t {
  F32 = 1,
  B = 2,
  I32 = 4,
  I64 = 8,
  I8 = 16,
  U8 = 32,
  I16 = 64,
  Q8 = 128,
  QU8 = 256,
  Q16 = 512,
  Wide = 1024
};

inline constexpr int Q = Q8 | Q16;
inline constexpr int Qs = Q8 | QU8 | Q16;
inline constexpr int Ints = I32 | I64;
inline constexpr int Small = I8 | U8 | I16;
inline constexpr int Numbers = F32 | Ints | Small | Qs;
inline constexpr int All = Numbers | B | Wide;
inline constexpr int MicroMoves = F32 | I32 | I8 | I16 | Q;

/// How an integer kernel relates the scale of its result to those of its operands.
enum Scaling : uint8_t {
  Free,
  Same,    ///< Passes the integers through.
  Unit,    ///< The result spans [0, 1).
  Signed,  ///< The result spans [-1, 1).
  Logs,    ///< The result spans (-16, 0].
};

/// Accelerators that take the builtin: gpu_compatibility.cc, Vela's SUPPORTED_OPS.md and the Edge
/// TPU compiler's list of supported operations.
enum Accelerator : uint8_t { Gpu = 1, Ethos = 2, Edge = 4, Npus = Ethos | Edge, Any = Gpu | Npus };

/// The operator versions that op_version.cc asks for, by the type or rank of the data. 0 is 1.
struct Versions {
  uint8_t int8 = 0;
  uint8_t int16 = 0;
  uint8_t boolean = 0;
  uint8_t rank5 = 0;
  uint8_t int64 = 0;
};

struct Kernel {
  Builtin builtin;
  std::uint16_t types;
  uint8_t rank;
  std::uint16_t micro_types;
  uint8_t micro_rank;
  Scaling scaling;
  uint8_t accelerators;
  Versions versions;
};

// No rank is above 6: a larger one on an operator that XNNPACK knows fails the allocation.
// clang-format off
inline constexpr Kernel kTable[] = {
    {Builtin::Add,               F32 | Ints | Qs,  6, F32 | I32 | Q,  5, Free, Any, {2, 3, 0, 0, 4}},
    {Builtin::Sub,               F32 | Ints | Qs,  5, F32 | I32 | Q,  5, Free, Any, {2, 5, 0, 3, 4}},
    {Builtin::Mul,               F32 | Ints | Qs,  6, F32 | I32 | Q,  4, Free, Any, {2, 4, 0, 0, 5}},
    {Builtin::Div,               F32 | I32,        5, F32 | I32,      4, Free, Gpu, {0, 0, 0, 2}},
    {Builtin::Maximum,           Numbers,          5, F32 | Ints | Q, 4, Same, Any, {2, 4, 0, 3}},
    {Builtin::Minimum,           Numbers,          5, F32 | Ints | Q, 4, Same, Any, {2, 4, 0, 3}},
    {Builtin::Pow,               F32 | I32,        4, 0,              0, Free, Gpu, {}},
    {Builtin::FloorDiv,          F32 | I32,        4, F32,            4, Free, Gpu, {}},
    {Builtin::FloorMod,          F32 | Ints,       4, F32,            4, Free, Gpu, {}},
    {Builtin::Prelu,             F32 | Q8 | QU8,   4, F32 | Q8,       4, Free, Any, {}},
    {Builtin::Equal,             F32 | Ints | B,   4, F32 | Ints | B, 4, Free, Gpu, {}},
    {Builtin::NotEqual,          F32 | Ints | B,   4, F32 | Ints | B, 4, Free, Gpu, {}},
    {Builtin::Less,              F32 | Ints,       4, F32 | Ints,     4, Free, Gpu, {}},
    {Builtin::LessEqual,         F32 | Ints,       4, F32 | Ints,     4, Free, Gpu, {}},
    {Builtin::LogicalAnd,        B,                4, B,              4, Free, Gpu, {}},
    {Builtin::LogicalOr,         B,                4, B,              4, Free, Gpu, {}},
    {Builtin::LogicalNot,        B,                6, B,              5, Free, Gpu, {}},
    {Builtin::BitwiseXor,        I32 | Small,      4, 0,              0, Free, 0,   {}},
    {Builtin::RightShift,        I32,              4, 0,              0, Free, 0,   {}},
    {Builtin::SelectV2,          F32 | Ints | Small | B, 5, F32 | I8 | I16, 4, Free, Gpu, {}},
    {Builtin::Atan2,             F32,              6, 0,              0, Free, 0,   {}},
    {Builtin::Sqrt,              F32,              6, F32,            5, Free, Gpu, {}},
    {Builtin::Square,            F32,              6, F32,            5, Free, Gpu, {}},
    {Builtin::Sin,               F32,              6, F32,            5, Free, Gpu, {}},
    {Builtin::Cos,               F32,              6, F32,            5, Free, Gpu, {}},
    {Builtin::Floor,             F32,              6, F32,            5, Free, Gpu, {}},
    {Builtin::Ceil,              F32,              6, F32,            5, Free, Gpu, {}},
    {Builtin::Round,             F32,              6, F32,            5, Free, 0,   {}},
    {Builtin::Exp,               F32 | Q8,         6, F32,            5, Free, Gpu | Ethos, {2}},
    {Builtin::Log,               F32 | Q8,         6, F32,            5, Free, Gpu, {2}},
    {Builtin::Rsqrt,             F32 | Q8,         6, F32 | Q8,       5, Free, Any, {2}},
    {Builtin::Abs,               F32 | Q,          6, F32 | Q,        5, Free, Gpu | Ethos, {2, 3}},
    {Builtin::Neg,               F32 | Ints,       6, F32,            5, Free, Gpu, {}},
    {Builtin::Sign,              F32,              6, 0,              0, Free, Gpu, {}},
    {Builtin::Relu,              F32 | Q,          6, F32 | Q,        5, Free, Any, {2, 3}},
    {Builtin::Relu6,             F32 | Q,          6, F32 | Q,        5, Same, Any, {2, 3}},
    {Builtin::ReluN1To1,         F32 | Q8,         6, 0,              0, Free, Any, {}},
    {Builtin::LeakyRelu,         F32 | Q,          6, F32 | Q,        5, Free, Gpu | Ethos, {1, 2}},
    {Builtin::Logistic,          F32 | Q,          6, F32 | Q,        5, Unit, Any, {2, 3}},
    {Builtin::Tanh,              F32 | Q,          6, F32 | Q,        5, Signed, Any, {2, 3}},
    {Builtin::Gelu,              F32 | Q8,         6, 0,              0, Free, Gpu, {2}},
    {Builtin::HardSwish,         F32 | Q8,         6, F32 | Q8,       5, Free, Gpu | Ethos, {}},
    {Builtin::Elu,               F32 | Q8,         6, F32 | Q8,       5, Free, Gpu, {}},
    {Builtin::Softmax,           F32 | Q,          6, F32 | Q,        5, Unit, Any, {2, 3}},
    {Builtin::LogSoftmax,        F32 | Q8,         6, F32,            5, Logs, 0,   {2}},
    {Builtin::L2Normalization,   F32 | Q8,         4, F32 | Q8,       4, Signed, Edge, {2}},
    {Builtin::AveragePool2D,     F32 | Q,          4, F32 | Q,        4, Same, Any, {2, 3}},
    {Builtin::MaxPool2D,         F32 | Qs,         4, F32 | Q,        4, Same, Any, {2, 3}},
    {Builtin::ResizeBilinear,    F32 | Q,          4, F32 | Q8,       4, Same, Any, {2, 4}},
    {Builtin::ResizeNearestNeighbor, F32 | Qs,     4, F32 | Q,        4, Same, Any, {2, 4}},
    {Builtin::Conv2D,            F32 | Qs,         4, F32 | Q,        4, Free, Any, {3}},
    {Builtin::DepthwiseConv2D,   F32 | Qs,         4, F32 | Q,        4, Free, Any, {3}},
    {Builtin::TransposeConv,     F32 | Qs,         4, F32 | Q,        4, Free, Any, {}},
    {Builtin::FullyConnected,    F32 | Qs,         5, F32 | Q,        5, Free, Any, {}},
    {Builtin::BatchMatMul,       F32 | Q,          5, F32 | Q,        5, Free, Gpu | Ethos, {2, 3}},
    {Builtin::Mean,              F32 | Ints | Q,   6, F32 | Q,        4, Free, Any, {2, 3}},
    {Builtin::Sum,               F32 | Ints | Q8,  6, F32 | Q8,       4, Free, Any, {2}},
    {Builtin::ReduceMax,         F32 | Ints | Qs,  6, F32 | Q8,       4, Same, Any, {2, 3}},
    {Builtin::ReduceMin,         F32 | Ints | Qs,  6, F32 | Q8,       4, Same, Any, {2, 3}},
    {Builtin::ReduceProd,        F32 | Ints,       6, 0,              0, Free, Gpu, {}},
    {Builtin::ReduceAny,         B,                6, 0,              0, Free, 0,   {}},
    {Builtin::ReduceAll,         B,                6, 0,              0, Free, 0,   {}},
    {Builtin::ArgMax,            F32 | I32 | Q8 | QU8, 6, F32 | Q8,   5, Free, Ethos, {2}},
    {Builtin::ArgMin,            F32 | I32 | Q8 | QU8, 6, F32 | Q8,   5, Free, 0,   {2}},
    {Builtin::CumSum,            F32 | Ints,       6, F32,            5, Free, Gpu, {}},
    {Builtin::TopK,              F32 | Ints,       6, 0,              0, Free, 0,   {}},
    {Builtin::Reshape,           All,             16, Numbers | B,    6, Same, Any, {}},
    {Builtin::Cast,              All,             16, F32 | I32 | I8 | I16 | Q | B, 6, Free, Gpu, {}},
    {Builtin::Bitcast,           All,             16, 0,              0, Free, 0,   {}},
    {Builtin::Transpose,         Numbers | B,      6, F32 | I8 | I16 | Q, 5, Same, Any, {2, 5, 3, 4}},
    {Builtin::Slice,             Numbers | B,      5, MicroMoves | B, 5, Same, Any, {2, 4, 0, 5}},
    {Builtin::StridedSlice,      Numbers | B,      5, MicroMoves | B, 4, Same, Any, {2, 0, 3, 4}},
    {Builtin::Split,             Numbers,          6, MicroMoves,     5, Same, Any, {2, 4}},
    {Builtin::Concatenation,     Numbers | B,      6, MicroMoves | B, 5, Same, Any, {2, 3}},
    {Builtin::Gather,            Numbers | B,      6, F32 | I8 | Q8,  5, Same, Gpu, {2, 4, 3}},
    {Builtin::ReverseV2,         Numbers | B,      6, MicroMoves,     5, Same, 0,   {3, 0, 2}},
    {Builtin::BroadcastTo,       Numbers | B,      6, MicroMoves | B, 5, Same, 0,   {3, 3}},
    {Builtin::Tile,              (Numbers | B) & ~(I16 | Q16), 6, 0,  0, Same, Gpu, {3}},
    {Builtin::Pad,               Numbers,          5, F32 | I32 | Q,  4, Same, Any, {2, 3, 0, 4}},
    {Builtin::PadV2,             Numbers,          5, F32 | I32 | Q,  4, Same, Gpu | Ethos, {2, 3, 0, 4}},
    {Builtin::MirrorPad,         Numbers,          5, F32 | Q8,       5, Same, Gpu | Ethos, {2, 3}},
    {Builtin::DepthToSpace,      F32 | Q8 | QU8,   4, F32 | Q8,       4, Same, Gpu, {2}},
    {Builtin::DynamicUpdateSlice, F32 | Ints | I8 | Q8 | B, 8, F32 | I32 | I8 | Q8, 5, Same, 0, {}},
    {Builtin::UnsortedSegmentSum,  F32 | I32,      6, 0,              0, Free, 0,   {}},
    {Builtin::UnsortedSegmentProd, F32 | I32,      6, 0,              0, Free, 0,   {}},
    {Builtin::UnsortedSegmentMax,  F32 | I32,      6, 0,              0, Free, 0,   {}},
    {Builtin::UnsortedSegmentMin,  F32 | I32,      6, 0,              0, Free, 0,   {}},
    {Builtin::Where,             B,                8, 0,              0, Free, 0,   {}},
    {Builtin::Unique,            F32 | Ints,       1, 0,              0, Free, 0,   {}},
    {Builtin::Range,             I32,              1, 0,              0, Free, 0,   {}},
    {Builtin::Shape,             All,             16, 0,              0, Free, 0,   {}},
    {Builtin::Quantize,          F32 | Qs,         6, F32 | Qs,       5, Free, Any, {}},
    {Builtin::Dequantize,        Qs | Wide,        6, Qs,             5, Free, Gpu, {2, 3}},
    {Builtin::Rfft2D,            F32,              6, 0,              0, Free, 0,   {}},
    {Builtin::Real,              Wide,             6, 0,              0, Free, 0,   {}},
    {Builtin::Imag,              Wide,             6, 0,              0, Free, 0,   {}},
    {Builtin::NonMaxSuppressionV4, F32,            2, 0,              0, Free, 0,   {}},
    {Builtin::RandomUniform,     I32,              6, 0,              0, Free, 0,   {}},
    {Builtin::RandomStandardNormal, I32,           6, 0,              0, Free, 0,   {}},
    {Builtin::If,                All,             16, All,            6, Free, 0,   {}},
    {Builtin::While,             All,             16, All,            6, Free, 0,   {}},
    {Builtin::Custom,            All,             16, All,            6, Free, 0,   {}},
};
// clang-format on

}  // namespace kernels

/// One builtin on the target. A virtual one takes nothing.
class KernelLimits {
 public:
  KernelLimits(Builtin builtin, Target target) : target_(target) {
    for (const kernels::Kernel& kernel : kernels::kTable) {
      if (kernel.builtin != builtin) continue;
      entry = kernel;
      break;
    }
  }

  explicit KernelLimits(const Node& node)
      : KernelLimits(node.builtin(), node.graph().options.target) {}

  /// Ethos-U leaves to TFLite Micro what it cannot run itself.
  static bool is_micro(Target target) {
    return target == Target::Micro || target == Target::EthosU;
  }

  bool exists() const { return types() != 0; }
  bool takes(Type type, bool is_quantized = false) const {
    return (types() & bit_of(type, is_quantized)) != 0;
  }
  bool takes(Value x) const { return takes(x.type(), is_quantized(x)); }
  int rank() const { return is_micro(target_) ? entry.micro_rank : entry.rank; }

  kernels::Kernel entry{};

 private:
  int types() const { return is_micro(target_) ? entry.micro_types : entry.types; }

  static int bit_of(Type type, bool is_quantized) {
    using namespace kernels;
    if (type == Type::Int8) return is_quantized ? Q8 : I8;
    if (type == Type::Uint8) return is_quantized ? QU8 : U8;
    if (type == Type::Int16) return is_quantized ? Q16 : I16;
    return type == Type::Float32 ? F32
           : type == Type::Bool  ? B
           : type == Type::Int32 ? I32
           : type == Type::Int64 ? I64
                                 : Wide;
  }

  Target target_;
};

inline bool is_micro(const Graph& graph) { return KernelLimits::is_micro(graph.options.target); }

/// The accelerators work on tensors of up to 4 axes.
inline int preferred_rank(const Graph& graph) {
  return graph.options.target == Target::LiteRt ? 6 : graph.options.target == Target::Micro ? 5 : 4;
}

/// Above this rank, LegalizeRanks rewrites the node.
inline int rank_limit(const Node& node) {
  return std::min(KernelLimits(node).rank(), preferred_rank(node.graph()));
}

inline int highest_rank(const Node& node) {
  int rank = 0;
  for (const Span<Value> values : {node.inputs, node.outputs}) {
    for (const Value x : values) rank = std::max(rank, x ? x.rank() : 0);
  }
  return rank;
}

ONNX2LITE_DETAIL_END
