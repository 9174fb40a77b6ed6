// The operator version that a node needs, and the first release that loads it. A version that is
// too high keeps a file from loading.
#pragma once

#include "onnx2lite/ir/kernel_limits.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Whether a node is what a rule of its kernel speaks of.
inline bool is_case_of(const Node& node, When when) {
  const Value x = data_of(node);
  const Value y = node.output();
  const Value second = node.input(1);
  const auto is_per_channel = [](Value v) {
    return is_quantized(v) && v->quantization->is_per_axis();
  };
  const auto casts = [&](Type type) { return x.type() == type || y.type() == type; };
  const auto scale = [](Value v) { return v->quantization->scales[0]; };
  switch (when) {
    case When::Never:
      return false;
    case When::Always:
      return true;
    case When::Bool:
      return x.type() == Type::Bool;
    case When::Int8:
      return x.type() == Type::Int8;
    case When::Int16:
      return x.type() == Type::Int16;
    case When::Int32:
      return x.type() == Type::Int32;
    case When::Int64:
      return x.type() == Type::Int64;
    case When::Float16:
      return x.type() == Type::Float16;
    case When::Float32:
      return x.type() == Type::Float32;
    case When::GivesBool:
      return y.type() == Type::Bool;
    case When::GivesInt16:
      return y.type() == Type::Int16;
    case When::GivesShortIntegers:
      return size_of(y.type()) < 4;
    case When::Uint8WithoutInt8:
      return casts(Type::Uint8) && !casts(Type::Int8);
    case When::OnConstants:
      return x.is_constant();
    case When::AboveRank4:
      return highest_rank(node) > 4;
    case When::AboveRank5:
      return highest_rank(node) > 5;
    case When::PerChannel:
      return is_per_channel(x);
    case When::WeightsPerChannel:
      return is_per_channel(second);
    case When::Hybrid:
      return x.type() == Type::Float32 && is_quantized(second);
    case When::HybridPerChannel:
      return x.type() == Type::Float32 && is_per_channel(second);
    case When::FourBits:
      return x->packing != nullptr;
    case When::Blockwise:
      return second->packing && second->packing->scales;
    case When::Grouped:
      return x.dim(3) != second.dim(3);
    case When::Dilated:
      return node.option(option::kDilationW) != 1 || node.option(option::kDilationH) != 1;
    case When::KeepsDims:
      return node.option(option::kKeepNumDims) != 0;
    case When::Activated:
      return node.activation() != Activation::None;
    case When::ProductOfScalesGrows:
      return is_quantized(x) && scale(x) * scale(second) >= scale(y);
    case When::HalfPixelCenters:
      return node.option(option::kHalfPixelCenters) != 0;
    case When::AlignedCorners:
      return node.option(option::kAlignCorners) != 0;
    case When::CastsInt8:
      return casts(Type::Int8);
    case When::CastsUint16:
      return casts(Type::Uint16);
    case When::CastsUint32:
      return casts(Type::Uint32);
    case When::CastsFloat16Or64:
      return casts(Type::Float16) || casts(Type::Float64);
    case When::CastsBfloat16:
      return casts(Type::Bfloat16);
  }
  return false;
}

struct OperatorVersion {
  int number = 1;
  int release = kFirstKnownRelease.minor;
};

inline OperatorVersion version_of(const Node& node) {
  OperatorVersion needed;
  for (const Kernel::VersionRule& rule : node.kernel().versions) {
    if (!is_case_of(node, rule.when)) continue;
    needed.number = std::max<int>(needed.number, rule.version);
    needed.release = std::max<int>(needed.release, rule.release.minor);
  }
  return needed;
}

inline bool is_too_new(const Node& node) {
  return version_of(node).release > node.graph().conversion.oldest_release;
}

/// Whether the target runs this form of a primitive well, in the oldest release that must load it.
inline bool runtime_has(const Graph& graph, const Primitive& primitive, When form = When::Always) {
  for (const Flaw flaw : {Flaw::Missing, Flaw::Slow}) {
    if (graph.backend().has(flaw, primitive.kernel.builtin, form)) return false;
  }
  return !any_of(primitive.kernel.versions, [&](const Kernel::VersionRule& rule) {
    return rule.when == form && rule.release.minor > graph.conversion.oldest_release;
  });
}

ONNX2LITE_DETAIL_END
