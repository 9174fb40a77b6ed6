// What the target accepts of one primitive.
#pragma once

#include "onnx2lite/ir/kinds.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Whether the file must load in a release before those that we promise by default.
inline bool is_for_old_release(const Graph& graph) {
  return graph.conversion.oldest_release < kOldestUsualRelease.minor;
}

/// Float16 weights, and int8 ones under float activations.
inline bool has_narrow_weights(const Graph& graph) {
  return !graph.backend().has(Flaw::Missing, Builtin::Dequantize, When::Float16);
}

/// Whether an operator on constants alone stays on the accelerator.
inline bool computes_constants(const Graph& graph) {
  return !graph.backend().has(Flaw::Slow, Builtin::Cast, When::OnConstants);
}

/// LiteRT stops preparing at the first kernel that sizes its result only as it runs
/// (core/subgraph.cc). Later tensors keep their declared shapes, which are right unless the caller
/// has resized an input.
inline bool is_resizable(const Graph& graph) {
  return kHasOpenSizes && graph.backend().has_open_sizes() &&
         any_of(graph.main.inputs, [](Value x) { return !all_known(x.shape()); });
}

class KernelLimits {
 public:
  KernelLimits(const Primitive& primitive, const Graph& graph) {
    const Kernel& kernel = primitive.kernel;
    const Backend& backend = graph.backend();
    types_ = backend.kernels->types(kernel.builtin);
    rank_ = backend.kernels->rank(kernel.builtin);
    if (!kernel.has(Quirk::kIgnoresAxes)) types_ &= ~backend.missing_types;
    if (!is_for_old_release(graph)) return;
    if (kernel.has(Quirk::kOnceHadFourAxes)) rank_ = 4;
    if (kernel.has(Quirk::kOnceLackedInt64)) types_ &= ~type_set::kInt64;
  }
  explicit KernelLimits(const Node& node) : KernelLimits(*node.primitive, node.graph()) {}

  bool exists() const { return types_ != 0; }
  bool takes(Type type) const { return (types_ & plain_set(type)) != 0; }
  bool takes_quantized(Type type) const { return (types_ & quantized_set(type)) != 0; }
  bool takes(Value x) const {
    return is_quantized(x) ? takes_quantized(x.type()) : takes(x.type());
  }
  int rank() const { return rank_; }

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

  int types_;
  int rank_;
};

/// The builtin DEPTHWISE_CONV_2D sums in a buffer of this many floats, and never ends if one pixel
/// does not fit (optimized/depthwiseconv_float.h).
inline constexpr int64_t kMostDepthwiseChannels = 4832;

inline bool has_too_many_channels(const Node& node) {
  const Value y = node.output();
  return node.has_option(option::kDepthMultiplier) && y.type() == Type::Float32 &&
         surely_less(kMostDepthwiseChannels, y.dim(3));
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
