// Where the ranges of tensors come from: from samples, or from their operands' ranges.
#pragma once

#include "onnx2lite/passes/quantize/grid.hpp"

ONNX2LITE_DETAIL_BEGIN

inline Range range_of_constant(Value x) {
  Range range;
  for_each_weight(flatten(x), 0,
                  [&](int64_t, int64_t, float number) { range = range.with(number); });
  return range;
}

inline Range activated(Range range, Activation activation) {
  if (!range.is_known()) return range;
  const Range bounds = bounds_of(activation);
  return {std::clamp(range.low, bounds.low, bounds.high),
          std::clamp(range.high, bounds.low, bounds.high)};
}

namespace intervals {

using RangeOf = FunctionRef<Range(Value)>;

inline Range of_weighted_sums(const Node& node, const Weighted& at, Range input) {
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
  return result;
}

inline Range of_function(const Node& node, Range a, RangeOf range_of) {
  constexpr int kSamples = 255;
  const double parameter = node.option(option::kAlpha).real();
  const Range b = node.inputs.size() > 1 ? range_of(node.inputs[1]) : Range{parameter, parameter};
  Range result;
  for (int i = 0; b.is_known() && i <= kSamples; ++i) {
    const double x = a.low + (a.high - a.low) * i / kSamples;
    for (const double other : {b.low, b.high})
      result = result.with(node.primitive->element->real(x, other));
  }
  return result;
}

inline Range of_sum(Dim terms, double largest_term) {
  const double most = largest_term * static_cast<double>(bounds_of(terms).high);
  return {-most, most};
}

inline Range before_activation(const Node& node, RangeOf range_of) {
  if (const std::optional<Weighted> at = weighted(node))
    return of_weighted_sums(node, *at, range_of(node.inputs[at->data]));
  const Primitive& primitive = *node.primitive;
  if (primitive.ranges && primitive.ranges->results.is_known()) return primitive.ranges->results;
  const Value x = data_of(node);
  Range a = range_of(x);
  if (!a.is_known()) return {};
  if (primitive.element && primitive.element->real) return of_function(node, a, range_of);
  if (node.is(Builtin::Sum))
    return of_sum(floor_div(x.size(), node.output().size()), a.magnitude());
  if (node.is(Builtin::BatchMatMul))
    return of_sum(x.dim(-1), a.magnitude() * range_of(node.inputs[1]).magnitude());
  const bool stays_within =
      node.has(Trait::kMovesData) || node.has(Trait::kSelects) || node.has(Trait::kAverages);
  if (!stays_within) return {};
  for (int i = 1; primitive.axes == AxisRule::Join && i < node.inputs.size(); ++i) {
    const Range part = range_of(node.inputs[i]);
    a = part.is_known() ? a.with(part) : kAllValues;
  }
  return a;
}

}  // namespace intervals

/// Interval arithmetic: what a node can give, from what its operands can be.
inline Range bound_of(const Node& node, intervals::RangeOf range_of) {
  return activated(intervals::before_activation(node, range_of), node.activation());
}

ONNX2LITE_DETAIL_END
