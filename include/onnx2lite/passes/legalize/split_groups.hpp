// A grouped convolution becomes several plain ones, as does a depthwise one with too many channels.
#pragma once

#include "onnx2lite/ir/versions.hpp"
#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/primitives/convolution.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The weights or the bias of one group, with their scales. Null for a bias that is left out.
inline Value of_group(Value x, int64_t group, int64_t groups) {
  if (!x) return {};
  const Value part = equal_part(x, 0, group, groups);
  if (!is_quantized(x) || !x->quantization->is_per_axis()) return part;
  const auto count = static_cast<int>(part.dim(0).number());
  const auto first = static_cast<int>(group) * count;
  const Quantization own{x->quantization->scales.from(first).first(count),
                         x->quantization->zero_points.from(first).first(count)};
  return constant(x.graph(), {x.type(), part.shape(), x.graph().arena.make(own)}, *part->constant);
}

inline Value split_groups(Node& node) {
  if (!node.is(Builtin::Conv2D) || node.data().dim(3) == node.weights().dim(3)) return {};
  const int64_t groups = node.data().dim(3).number() / node.weights().dim(3).number();
  const Value y = node.output();
  const Span<Value> parts = node.graph().arena.array<Value>(groups);
  for (int i = 0; i < groups; ++i) {
    parts[i] = emit_like(node,
                         {equal_part(node.data(), 3, i, groups),
                          of_group(node.weights(), i, groups), of_group(node.bias(), i, groups)},
                         shaped_like(y, y.shape().with(3, floor_div(y.dim(3), groups))));
  }
  return concat(parts, 3);
}

namespace passes {

struct SplitGroups : Pass {
  static constexpr std::string_view name = "SplitGroups";

  static void run(Graph& graph) {
    const bool has_groups = runtime_has(graph, kConv2D, When::Grouped);
    if (!has_groups || !graph.options().group_conv) apply_lowering(graph, &split_groups);
    if (has_node(graph, &has_too_many_channels)) apply_lowering(graph, &split_depthwise);
  }

 private:
  static Value split_depthwise(Node& node) {
    const int64_t multiplier = node.option(option::kDepthMultiplier).integer();
    if (!has_too_many_channels(node) || multiplier > kMostDepthwiseChannels) return {};
    const Value x = node.data();
    const Value y = node.output();
    Vector<Value> parts(node.graph().arena);
    const int64_t most = kMostDepthwiseChannels / multiplier;
    for (int64_t first = 0; first < x.dim(3).number(); first += most) {
      const int64_t count = std::min(most, x.dim(3).number() - first);
      const auto of_part = [&](Value list) {
        return slice_axis(list, list.rank() - 1, first * multiplier, count * multiplier);
      };
      parts.push_back(emit_like(
          node, {slice_axis(x, 3, first, count), of_part(node.weights()), of_part(node.bias())},
          shaped_like(y, y.shape().with(3, count * multiplier))));
    }
    return concat(parts, 3);
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END
