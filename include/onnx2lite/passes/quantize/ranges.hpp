// Where the ranges of tensors come from: from samples, or from their operands' ranges.
#pragma once

#include "onnx2lite/analysis/node_range.hpp"
#include "onnx2lite/passes/quantize/grid.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Channel by channel, which is far tighter than node_range() but reads the weights in their order.
inline Range range_of_weighted_sums(const Node& node, const Weighted& at, Range input) {
  const Value weights = node.inputs[at.weights];
  const Value bias = node.input(at.bias);
  if (!input.is_known() || !weights.is_constant() || (bias && !bias.is_constant())) return {};
  const Range x = input.with(0);  // The padding.
  const Span<Range> sums = node.graph().arena.array(node.output().dim(-1).number(), Range{0, 0});
  if (bias) {
    for_each_weight(bias, 0, [&](int64_t, int64_t channel, float number) {
      sums[channel] = {number, number};
    });
  }
  for_each_weight(weights, at.channel_axis, [&](int64_t, int64_t channel, float w) {
    sums[channel] = {sums[channel].low + std::min(w * x.low, w * x.high),
                     sums[channel].high + std::max(w * x.low, w * x.high)};
  });
  Range result;
  for (const Range& sum : sums) result = result.with(sum);
  return result.is_known() ? result.clamped(bounds_of(node.activation())) : result;
}

/// The range of a result that the samples did not show. It has none if its data has none.
inline Range range_from_operands(const Node& node, RangeOf range_of) {
  const Range data = range_of(data_of(node));
  if (const std::optional<Weighted> at = weighted(node))
    return range_of_weighted_sums(node, *at, data);
  const RangeRule* rule = node.primitive->ranges;
  if (!data.is_known() && !(rule && rule->results.is_known())) return {};
  return node_range(node, node.output(), [&](Value x) {
    const Range range = range_of(x);
    return range.is_known() ? range : kAllValues;
  });
}

ONNX2LITE_DETAIL_END
