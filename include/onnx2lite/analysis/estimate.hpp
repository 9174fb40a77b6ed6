// What a float tensor can hold, as far as the last few nodes before it tell. This decides where a
// guard is needed, so that a model pays only for the extremes that it can make.
#pragma once

#include <cfloat>

#include "onnx2lite/ir/kinds.hpp"
#include "onnx2lite/ir/values.hpp"
#include "onnx2lite/support/range.hpp"

ONNX2LITE_DETAIL_BEGIN

/// What inputs and the results of layers are taken to stay within.
inline constexpr Range kOrdinaryValues{-1024, 1024};

/// How many nodes a search may visit behind each operand of `node`. They share what is left, so
/// that a long history of one does not hide another.
inline int share_of(int budget, const Node& node) {
  int computed = 0;
  for (const Value x : node.inputs) computed += x && !x->constant && is_float(x.type()) ? 1 : 0;
  return (budget - 1) / std::max(computed, 1);
}

/// Of a constant. Tables that are larger than any mask are not read.
inline std::optional<Range> range_of_elements(Value x) {
  constexpr int64_t kMostElements = int64_t{1} << 22;
  if (const std::optional<double> number = uniform_number(x)) return Range().with(*number);
  const int64_t size = x.size().number();
  if (size > kMostElements) return {};
  Range range;
  double piece[64];
  for (int64_t first = 0; first < size; first += 64) {
    const int64_t count = std::min<int64_t>(64, size - first);
    read(*x->constant, first, Array(Type::Float64, count, reinterpret_cast<uint8_t*>(piece)));
    for (int64_t i = 0; i < count; ++i) range = range.with(piece[i]);
  }
  return range;
}

class RangeEstimator {
 public:
  /// The float inputs of the model lie in `inputs`.
  explicit RangeEstimator(Range inputs) : inputs_(inputs) {}

  Range range_of(Value x, int budget = kMostVisits) const {
    x = x.current();
    if (x.is_constant()) return range_of_elements(x).value_or(kOrdinaryValues);
    if (x.type() == Type::Bool) return {0, 1};
    if (!is_float(x.type()) || x.is_symbolic()) return kOrdinaryValues;
    if (!x->producer) return inputs_;
    return budget > 0 ? of_result(*x->producer, share_of(budget, *x->producer)) : kOrdinaryValues;
  }

 private:
  static constexpr int kMostVisits = 128;

  /// Whether `y` is computed from `x` in a few steps.
  static bool derives_from(Value y, Value x, int steps = 7) {
    y = y.current();
    if (y == x.current()) return true;
    if (steps == 0 || !y->producer) return false;
    return any_of(y->producer->inputs.first(std::min(y->producer->inputs.size(), 2)),
                  [&](Value operand) { return operand && derives_from(operand, x, steps - 1); });
  }

  /// A tensor over a statistic of itself is small, although the two can be far apart on their own.
  static bool is_normalization(const Node& node) {
    if (!node.has(Trait::kScales)) return false;
    Value scale = node.inputs[1].current();
    if (const Node* gain = scale.made_by(Builtin::Mul)) scale = gain->inputs[0].current();
    const bool divides = node.is(Builtin::Div) || scale.made_by(Builtin::Rsqrt);
    return divides && derives_from(scale, node.inputs[0]);
  }

  /// A monotone function has its extremes at the ends of its operands' ranges, or at 0.
  Range of_monotone(const Node& node, int budget) const {
    const double parameter = node.option(option::kAlpha).real();
    const Range a = range_of(node.inputs[0], budget);
    const Range b =
        node.inputs.size() > 1 ? range_of(node.inputs[1], budget) : Range{parameter, parameter};
    if (node.is(Builtin::Div) && b.includes(0)) return kAllValues;
    if (is_normalization(node)) return kOrdinaryValues;
    if (node.is(Builtin::Mul) && node.inputs[0] == node.inputs[1])
      return {0, a.magnitude() * a.magnitude()};
    Range result;
    for (const double x : {a.low, a.high, a.includes(0) ? 0 : a.low}) {
      for (const double y : {b.low, b.high})
        result = result.with(node.primitive->element->real(x, y));
    }
    return result;
  }

  Range of_result(const Node& node, int budget) const {
    if (node.has(Trait::kMonotone)) return of_monotone(node, budget);
    const bool picks = only_selects(node) || node.has(Trait::kAverages) ||
                       is_any_of(node, {Builtin::SelectV2, Builtin::Cast});
    const AxisRule rule = node.primitive->axes;
    const bool is_layer = rule == AxisRule::Fixed || rule == AxisRule::LastAxis;
    if (is_layer && !node.has(Trait::kMovesData)) return kOrdinaryValues;
    Range operands;
    for (int i = 0; i < node.inputs.size(); ++i) {
      if (carries_data(node, i)) operands = operands.with(range_of(node.inputs[i], budget));
    }
    if (node.is(Builtin::Sum)) return operands;
    if (node.is(Builtin::Pad)) return operands.with(0);
    return picks ? operands : operands.with(kOrdinaryValues);
  }

  Range inputs_;
};

/// What the model can make of ordinary inputs.
inline Range estimated_range(Value x) { return RangeEstimator(kOrdinaryValues).range_of(x); }

/// The same, where an input may be infinite itself, as a mask is.
inline Range widest_range(Value x) { return RangeEstimator(kAllValues).range_of(x); }

inline bool may_be_infinite(Value x) { return widest_range(x).magnitude() > FLT_MAX; }

ONNX2LITE_DETAIL_END
