// Interval arithmetic: what a node can give, from what its operands can be. NaN is left aside.
#pragma once

#include <cfloat>

#include "onnx2lite/ir/kinds.hpp"
#include "onnx2lite/ir/node_axes.hpp"

ONNX2LITE_DETAIL_BEGIN

using RangeOf = FunctionRef<Range(Value)>;

/// The largest magnitudes of what is not known.
struct Assumptions {
  double float_inputs = HUGE_VAL;
  double integers = HUGE_VAL;
  double layers = HUGE_VAL;  ///< Also of floats that no rule bounds.
  double terms = INT32_MAX;  ///< Of a sum along an open axis.
  bool is_finite = false;    ///< A float that has no bound counts as an input, not as infinite.
  bool narrows_int64 = false;
  bool keeps_only_signs = false;
};

inline Range range_of_type(Type type) {
  if (is_float(type)) return kAllValues;
  if (type == Type::Uint64) return {0, 0x1p64};
  return {static_cast<double>(lowest_integer(type)), static_cast<double>(highest_integer(type))};
}

/// The most elements that go into one result of a sum, a mean or a product.
inline double most_terms(const Node& node, const Assumptions& assumed = {}) {
  const bool sums_segments = node.primitive->axes != AxisRule::ListedAxes;
  const Dim count = sums_segments ? node.data().dim(0) : count_of_terms(node);
  const auto most = static_cast<double>(bounds_of(count).high);
  return count.is_known() ? most : std::min(most, assumed.terms);
}

inline bool sums_products(const Node& node) {
  return weighted(node) || node.is(Builtin::BatchMatMul);
}

namespace intervals {

inline Range of_data(const Node& node, RangeOf range_of) {
  Range range;
  for_each_data(node, [&](Value x) { range = range.with(range_of(x)); });
  return range;
}

/// The function has its extremes at the ends of its operands' ranges, or where it turns.
inline Range of_monotone(const Node& node, RangeOf range_of) {
  const double parameter = node.option(option::kAlpha).real();
  const Range a = range_of(node.lhs());
  const Range b = node.inputs.size() > 1 ? range_of(node.rhs()) : Range{parameter, parameter};
  const bool is_whole = is_integer(node.output().type()) && !is_quantized(node.output());
  if (is_any_of(node, {Builtin::Div, Builtin::FloorDiv}) && b.includes(0))
    return is_whole ? around_zero(a.magnitude()) : kAllValues;
  if (is_any_of(node, {Builtin::Pow, Builtin::Rsqrt}) && a.low <= 0)
    return is_whole ? around_zero(std::pow(std::max(a.magnitude(), 1.0), b.high)).with(1)
                    : kAllValues;
  if (node.is(Builtin::Mul) && node.lhs() == node.rhs()) return {0, a.magnitude() * a.magnitude()};
  const double turn = node.primitive->ranges ? node.primitive->ranges->turning_point : 0;
  const auto nearest = [&](double x) { return std::clamp(x, a.low, a.high); };
  Range range;
  // GELU and HARD_SWISH tend to 0 below, but give NaN for -inf itself.
  for (const double x : {a.low, a.high, nearest(turn), nearest(-FLT_MAX)}) {
    for (const double y : {b.low, b.high}) range = range.with(node.primitive->element->real(x, y));
  }
  return range;
}

/// Of x / sqrt(mean(x * x) + epsilon), also with a gain on the inverse root: no element is larger
/// than all of them together. Intervals alone miss that. Any other product has all values.
inline Range of_normalized(const Node& node, RangeOf range_of) {
  bool divides = node.is(Builtin::Div);
  Value root = node.rhs();
  Value gain;
  if (const Node* scaling = divides ? nullptr : root.made_by(Trait::kScales)) {
    divides = scaling->is(Builtin::Div);
    gain = divides ? scaling->lhs() : scaling->rhs();
    root = divides ? scaling->rhs() : scaling->lhs();
  }
  if (!root.made_by(divides ? Builtin::Sqrt : Builtin::Rsqrt)) return kAllValues;
  const Node* sum = root->producer->data().made_by(Builtin::Add);
  if (!sum || sum->activation() != Activation::None) return kAllValues;
  const Node* mean = sum->lhs().made_by(Builtin::Mean);
  const Node* squares = mean ? mean->data()->producer : nullptr;
  const auto is_x = [&](Value operand) { return operand == node.lhs(); };
  if (!squares || !is_any_of(*squares, {Builtin::Square, Builtin::Mul})) return kAllValues;
  const bool is_of_x = squares->activation() == Activation::None && all_of(squares->inputs, is_x);
  if (!is_of_x || range_of(sum->rhs()).low < FLT_MIN) return kAllValues;
  const double factor = gain ? range_of(gain).magnitude() : 1;
  const bool overflows = factor / std::sqrt(range_of(sum->rhs()).low) > FLT_MAX;
  return overflows ? kAllValues : around_zero(std::sqrt(most_terms(*mean)) * factor);
}

/// The weights are read only if the other factor has a bound.
inline Range of_products(const Node& node, RangeOf range_of) {
  const std::optional<Weighted> at = weighted(node);
  const Value x = data_of(node);
  const Value weights = node.inputs[at ? at->weights : 1];
  const Value bias = at ? node.input(at->bias) : Value();
  const Dim terms = at ? product(weights.shape().without(at->channel_axis)) : x.dim(-1);
  const double factor = range_of(x).magnitude() * static_cast<double>(bounds_of(terms).high);
  if (!std::isfinite(factor)) return kAllValues;
  return around_zero(factor * range_of(weights).magnitude() +
                     (bias ? range_of(bias).magnitude() : 0));
}

inline Range positions_in(Value x, const Assumptions& assumed) {
  double longest = 0;
  for (const Dim dim : x.shape())
    longest = std::max(longest, static_cast<double>(bounds_of(dim).high));
  if (all_known(x.shape())) return {0, longest};
  return {0, std::min<double>({longest, assumed.integers, INT32_MAX})};
}

inline Range before_activation(const Node& node, Value y, RangeOf range_of,
                               const Assumptions& assumed) {
  const Primitive& primitive = *node.primitive;
  if (primitive.ranges && primitive.ranges->results.is_finite()) return primitive.ranges->results;
  if (node.has(Trait::kScales)) {
    const Range normalized = of_normalized(node, range_of);
    if (normalized.is_finite()) return normalized;
  }
  if (node.has(Trait::kMonotone)) return of_monotone(node, range_of);
  if (sums_products(node)) return of_products(node, range_of);
  const Value x = data_of(node);
  if (node.has(Trait::kGivesPositions)) return positions_in(x, assumed);
  switch (primitive.values) {
    case ValueRule::Picks:
      return y == node.output() ? of_data(node, range_of) : positions_in(x, assumed);
    case ValueRule::Converts:
      if (is_quantized(y)) return kAllValues;
      return is_quantized(x) ? range_of_type(x.type()) : range_of(x);
    case ValueRule::SegmentExtreme:
      // An empty segment gives an end of the type. Of an integer at most the sign is then read.
      return is_float(y.type()) ? kAllValues : range_of(x).with(0);
    case ValueRule::Shrinks:
      return range_of(x).with(0);
    case ValueRule::Remainder:
      return range_of(node.rhs()).with(0);
    case ValueRule::Bitwise:
      return around_zero(2 * of_data(node, range_of).magnitude() + 1);
    case ValueRule::Sum: {
      const double terms = std::max(most_terms(node, assumed), 1.0);
      return Range{range_of(x).low * terms, range_of(x).high * terms}.with(0);
    }
    case ValueRule::Product:
      return around_zero(
          std::pow(std::max(range_of(x).magnitude(), 1.0), most_terms(node, assumed)));
    case ValueRule::Positions:
      return positions_in(x, assumed);
    case ValueRule::Counts:
      return positions_in(y, assumed);
    case ValueRule::ByTraits:
      break;
  }
  const bool stays_within =
      node.has(Trait::kMovesData) || node.has(Trait::kSelects) || node.has(Trait::kAverages);
  return stays_within ? of_data(node, range_of) : Range();
}

}  // namespace intervals

/// For the output `y`, before it is rounded to its type. A quantized tensor counts as the reals
/// that it stands for. Empty if nothing is known of such a node.
inline Range node_range(const Node& node, Value y, RangeOf range_of,
                        const Assumptions& assumed = {}) {
  const Range range = intervals::before_activation(node, y, range_of, assumed);
  return range.is_empty() ? range : range.clamped(bounds_of(node.activation()));
}

ONNX2LITE_DETAIL_END
