// Layers with float activations and int8 weights, whose kernels round the activations as they go.
#pragma once

#include "onnx2lite/ir/versions.hpp"
#include "onnx2lite/passes/quantize/weights.hpp"
#include "onnx2lite/primitives/matmul.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace hybrid {

/// The kernels negate weights, which -128 does not survive (sse_tensor_utils.cc).
inline constexpr int kLowestWeight = -127;

inline bool is_dense(const Node& node) {
  return node.is(Builtin::FullyConnected) &&
         runtime_has(node.graph(), kFullyConnected, When::HybridPerChannel);
}

/// The other hybrid kernels are slower than floats.
inline bool has_fast_kernel(const Node& node) {
  if (!node.is(Builtin::Conv2D)) return is_dense(node);
  const Value weights = node.weights();
  return weights.dim(3) == node.data().dim(3) && weights.dim(0) != 1;
}

/// Whether weights that do not fit the kernel are worth more layers, or a new rounding. Without dot
/// products, a small convolution is faster in float, and takes little RAM there.
inline bool is_worth_fitting(const Node& node) {
  constexpr int64_t kLeastWeights = 1 << 17;
  return is_dense(node) || node.weights().size().number() >= kLeastWeights;
}

/// Gives the node symmetric weights that are not below kLowestWeight.
inline void set_weights(Node& node, Value integers) {
  const float first = scale_of(integers);
  const bool has_one_scale =
      all_of(integers->quantization->scales, [&](float scale) { return scale == first; });
  if (node.is(Builtin::FullyConnected)) {
    set_option(node, option::kAsymmetric, true);
  } else if (has_one_scale) {
    // CONV_2D would take its input to be symmetric (kernels/conv.cc).
    integers = with_scales(integers, 0,
                           [&](int i) { return i == 0 ? std::nextafter(first, FLT_MAX) : first; });
  }
  node.weights() = integers;
}

/// A layer whose weights were clipped in a few channels. What they lost goes through two thin
/// float layers, one that computes it and one that scatters it. Null if those would add
/// more than a quarter to the weights' bytes.
inline Value with_remainder(const Node& node, const SymmetricWeights& symmetrized) {
  Graph& graph = node.graph();
  const Value reals = node.weights();
  const int64_t channels = reals.dim(0).number();
  const int64_t depth = product(reals.shape().from(1)).number();
  const int64_t count = symmetrized.clipped_channels.size();
  if (count * (channels + depth) * size_of(Type::Float32) > channels * depth / 4) return {};
  const Array kept = elements(symmetrized.integers);
  const Span<float> row = graph.arena.array<float>(depth);
  const Value remainders =
      tabulate(graph, Type::Float32, reals.shape().with(0, count), [&](int64_t i) {
        const int64_t channel = symmetrized.clipped_channels[i / depth];
        if (i % depth == 0) read(*reals->constant, channel * depth, array_of(row));
        const double steps = kept.real(channel * depth + i % depth);
        return row[i % depth] -
               static_cast<float>(steps * channel_scale(symmetrized.integers, channel));
      });
  const Value scatter = tabulate(graph, Type::Float32, {channels, count}, [&](int64_t i) {
    return symmetrized.clipped_channels[i % count] == i / count ? 1 : 0;
  });
  Node& layer = copy_of(node, node.inputs, *node.output());
  set_option(layer, option::kActivation, Activation::None);
  set_weights(layer, symmetrized.integers);
  const Value most = emit(layer)[0];
  const Value bias = node.is(Builtin::Conv2D) ? full(graph, Type::Float32, {count}, 0) : Value();
  const Value lost = emit_like(node, {node.data(), remainders, bias},
                               {most.type(), most.shape().with(most.rank() - 1, count)},
                               {{option::kActivation, Activation::None}});
  const Value rest = fully_connected(lost, scatter);
  const Range bounds = bounds_of(node.activation());
  return clamp(most + rest, bounds.low, bounds.high);
}

}  // namespace hybrid

ONNX2LITE_DETAIL_END
