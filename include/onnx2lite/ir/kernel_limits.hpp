// What the target accepts of one primitive.
#pragma once

#include "onnx2lite/ir/kinds.hpp"

ONNX2LITE_DETAIL_BEGIN

class KernelLimits {
 public:
  KernelLimits(const Primitive& primitive, const Graph& graph)
      : accepted_(primitive.kernel.*graph.backend().kernels) {
    if (!graph.backend().has_short_integers && accepted_.rank.most != kAnyRank.most)
      accepted_.types &= static_cast<std::uint16_t>(~type_set::kShortInts);
    if (graph.conversion.oldest_release >= kOldestUsualRelease.minor) return;
    if (primitive.kernel.has(Quirk::kOnceHadFourAxes)) accepted_.rank = {4};
    if (primitive.kernel.has(Quirk::kOnceLackedInt64))
      accepted_.types &= static_cast<std::uint16_t>(~type_set::kInt64);
  }
  explicit KernelLimits(const Node& node) : KernelLimits(*node.primitive, node.graph()) {}

  bool exists() const { return accepted_.types != 0; }
  bool takes(Type type) const { return (accepted_.types & plain_set(type)) != 0; }
  bool takes_quantized(Type type) const { return (accepted_.types & quantized_set(type)) != 0; }
  bool takes(Value x) const {
    return is_quantized(x) ? takes_quantized(x.type()) : takes(x.type());
  }
  int rank() const { return accepted_.rank.most; }

 private:
  static int plain_set(Type type) {
    switch (type) {
      case Type::Float32:
        return type_set::kFloat;
      case Type::Bool:
        return type_set::kBool;
      case Type::Int8:
        return type_set::kInt8;
      case Type::Uint8:
        return type_set::kUint8;
      case Type::Int16:
        return type_set::kInt16;
      case Type::Int32:
        return type_set::kInt32;
      case Type::Int64:
        return type_set::kInt64;
      default:
        return type_set::kOthers;
    }
  }

  static int quantized_set(Type type) {
    if (type == Type::Int8) return type_set::kQuantInt8;
    if (type == Type::Uint8) return type_set::kQuantUint8;
    return type == Type::Int16 ? type_set::kQuantInt16 : plain_set(type);
  }

  Kernel::Accepted accepted_;
};

/// The builtin DEPTHWISE_CONV_2D sums in a buffer of this many floats, and never ends if one pixel
/// does not fit (optimized/depthwiseconv_float.h).
inline constexpr int64_t kMostDepthwiseChannels = 4832;

inline bool has_too_many_channels(const Node& node) {
  const Value y = node.output();
  return node.has_option(option::kDepthMultiplier) && y.type() == Type::Float32 &&
         surely_less(kMostDepthwiseChannels, y.dim(3));
}

/// Whether the kernel does not look at the axes of its operands.
inline bool takes_any_rank(const Node& node) {
  return node.kernel().litert.rank.most == kAnyRank.most;
}

/// Above this rank, LegalizeRanks rewrites a node.
inline int rank_limit(const Primitive& primitive, const Graph& graph) {
  return std::min(KernelLimits(primitive, graph).rank(), graph.backend().preferred_rank);
}
inline int rank_limit(const Node& node) { return rank_limit(*node.primitive, node.graph()); }

inline int highest_rank(const Node& node) {
  int rank = 0;
  for (const Span<Value> values : {node.inputs, node.outputs}) {
    for (const Value x : values) rank = std::max(rank, x ? x.rank() : 0);
  }
  return rank;
}

ONNX2LITE_DETAIL_END
