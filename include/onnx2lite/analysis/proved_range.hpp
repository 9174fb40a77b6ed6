// What a tensor can hold, whatever the inputs are. Unlike the estimate, this may remove a guard.
#pragma once

#include "onnx2lite/analysis/estimate.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The bounds hold up to the rounding of floats, and say nothing of NaN.
class RangeProver {
 public:
  static Range range_of(Value x, int budget = kMostVisits) {
    x = x.current();
    if (x.type() == Type::Bool) return {0, 1};
    if (is_integer(x.type()))
      return size_of(x.type()) < 8 ? Range{static_cast<double>(lowest_integer(x.type())),
                                           static_cast<double>(highest_integer(x.type()))}
                                   : kAllValues;
    // The estimate reads a constant of this size in full.
    if (x.is_constant())
      return x.size().number() <= kMostElements ? estimated_range(x) : kAllValues;
    const Node* node = x->producer;
    if (!node || budget <= 0) return kAllValues;
    const Range range = of_result(*node, share_of(budget, *node));
    const RangeRule* rule = node->primitive->ranges;
    const Range bounds = rule ? rule->results : bounds_of(node->activation());
    if (!(range.low <= range.high)) return bounds;
    return {std::clamp(range.low, bounds.low, bounds.high),
            std::clamp(range.high, bounds.low, bounds.high)};
  }

 private:
  static constexpr int kMostVisits = 128;
  static constexpr int64_t kMostElements = int64_t{1} << 22;

  static Range up_to(double magnitude) { return {-magnitude, magnitude}; }

  /// A monotone function has its extremes at the ends of its operands' ranges, or at 0.
  static Range of_monotone(const Node& node, int budget) {
    const double parameter = node.option(option::kAlpha).real();
    const Range a = range_of(node.inputs[0], budget);
    if (node.is(Builtin::Mul) && node.inputs[0] == node.inputs[1])
      return {0, a.magnitude() * a.magnitude()};
    const Range b =
        node.inputs.size() > 1 ? range_of(node.inputs[1], budget) : Range{parameter, parameter};
    const bool has_pole = (node.is(Builtin::Div) && b.includes(0)) ||
                          (is_any_of(node, {Builtin::Pow, Builtin::Rsqrt}) && a.low <= 0);
    if (has_pole) return kAllValues;
    Range result;
    for (const double x : {a.low, a.high, a.includes(0) ? 0 : a.low}) {
      for (const double y : {b.low, b.high})
        result = result.with(node.primitive->element->real(x, y));
    }
    return result;
  }

  /// A sum of `terms` products.
  static Range of_products(Value a, Value b, Dim terms, Value bias, int budget) {
    const double factor = range_of(a, budget).magnitude();
    if (!std::isfinite(factor) || !terms.is_known() || is_quantized(b)) return kAllValues;
    return up_to(static_cast<double>(terms.number()) * factor * range_of(b, budget).magnitude() +
                 (bias ? range_of(bias, budget).magnitude() : 0));
  }

  static Range of_result(const Node& node, int budget) {
    if (node.has(Trait::kMonotone)) return of_monotone(node, budget);
    const Value x = data_of(node);
    if (const std::optional<Weighted> at = weighted(node)) {
      const Value weights = node.inputs[at->weights];
      return of_products(x, weights, product(weights.shape().without(at->channel_axis)),
                         node.input(at->bias), budget);
    }
    switch (node.builtin()) {
      case Builtin::Dequantize: {
        if (!is_quantized(x)) return range_of(x, budget);
        const Span<const float> scales = x->quantization->scales;
        const Range integers = range_of(x);
        return up_to((integers.high - integers.low) *
                     *std::max_element(scales.begin(), scales.end()));
      }
      case Builtin::BatchMatMul:
        return of_products(x, node.inputs[1], x.dim(-1), {}, budget);
      case Builtin::Sum:
      case Builtin::CumSum:
        return x.size().is_known()
                   ? up_to(static_cast<double>(x.size().number()) * range_of(x, budget).magnitude())
                   : kAllValues;
      case Builtin::Gelu:
      case Builtin::HardSwish:
        return up_to(range_of(x, budget).magnitude());
      case Builtin::L2Normalization:
        return up_to(1);
      default:
        break;
    }
    const bool picks = node.has(Trait::kMovesData) || node.has(Trait::kSelects) ||
                       node.has(Trait::kAverages) ||
                       is_any_of(node, {Builtin::SelectV2, Builtin::Cast});
    if (!picks) return kAllValues;
    Range operands{0, 0};  // For padding.
    for (int i = 0; i < node.inputs.size(); ++i) {
      if (carries_data(node, i)) operands = operands.with(range_of(node.inputs[i], budget));
    }
    return operands;
  }
};

inline Range proved_range(Value x) { return RangeProver::range_of(x); }

ONNX2LITE_DETAIL_END
