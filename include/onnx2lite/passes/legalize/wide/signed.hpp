// Signed integers whose kernel has only a narrower type: int64 in LiteRT, and int32 in TFLite
// Micro.
#pragma once

#include "onnx2lite/analysis/graph_ranges.hpp"
#include "onnx2lite/passes/legalize/carriers.hpp"
#include "onnx2lite/primitives/half.hpp"
#include "onnx2lite/primitives/pad.hpp"
#include "onnx2lite/primitives/scatter.hpp"
#include "onnx2lite/primitives/top_k.hpp"
#include "onnx2lite/primitives/wide_division.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace wide {

/// Floats hold the whole numbers of up to so many bits.
inline int exact_bits(const Graph& graph) { return may_compute_in_half(graph) ? 11 : 24; }

/// The digits of `x` as floats, the lowest first. All have the sign of `x`.
inline Span<const Value> digits_of(Value x, int bits) {
  const Span<Value> digits =
      x.graph().arena.array<Value>((size_of(x.type()) * 8 + bits - 1) / bits);
  const double base = std::ldexp(1.0, bits);
  for (Value& digit : digits) {
    const Value higher = &digit == &digits.back() ? Value() : x / base;
    digit = cast(higher ? x - higher * base : x, Type::Float32);
    x = higher;
  }
  return digits;
}

inline Value from_digits(Span<const Value> digits, int bits, Type type) {
  Value number = cast(digits.back(), type);
  for (int i = digits.size() - 1; i-- > 0;)
    number = number * std::ldexp(1.0, bits) + cast(digits[i], type);
  return number;
}

/// Moves and sums are linear, so they can work on each digit alone. Null for too many terms.
inline Value digit_by_digit(const Node& node, double terms) {
  Graph& graph = node.graph();
  int bits = exact_bits(graph);
  while (bits > 0 && std::ldexp(terms, bits) > std::ldexp(1.0, exact_bits(graph))) --bits;
  if (bits == 0 || node.outputs.size() > 1 || !KernelLimits(node).takes(Type::Float32)) return {};
  const Span<Value> results = graph.arena.copy(digits_of(data_of(node), bits));
  for (int k = 0; k < results.size(); ++k)
    results[k] = on_other_data(node, [&](int i) { return digits_of(node.inputs[i], bits)[k]; })[0];
  return from_digits(results, bits, node.output().type());
}

/// The highest digit decides first. Those elements that lose there drop out.
inline Value extreme_by_digits(const Node& node) {
  const int bits = exact_bits(node.graph()) - 1;
  const Span<const Value> digits = digits_of(node.data(), bits);
  const Span<Value> results = node.graph().arena.copy(digits);
  const double loser = std::ldexp(node.is(Builtin::ReduceMax) ? -1.0 : 1.0, bits);
  Value is_level = scalar(node.graph(), Type::Bool, 1);
  for (int k = digits.size(); k-- > 0;) {
    const Value candidates = select(is_level, digits[k], loser);
    results[k] = reducing::reduce(*node.primitive, candidates, axes_in(node.axes()));
    is_level = equal(candidates, results[k]);
  }
  return from_digits(results, bits, node.output().type());
}

inline Value position_of_extreme(const Node& node) {
  const Value x = node.data();
  const int axis = axes_in(node.axes())[0];
  const Value extreme = node.is(Builtin::ArgMax) ? reduce_max(x, {axis}) : reduce_min(x, {axis});
  return arg_max(cast(equal(x, extreme), Type::Float32), axis);
}

/// By repeated squaring. From the exponent 64 on, only 0, 1 and -1 have a power that fits.
inline Value integer_power(Value base, Value exponent) {
  constexpr int kExponents = 64;
  const auto modulo = [&](Value x, int divisor) { return floor_mod(x, scalar_like(x, divisor)); };
  exponent = select(exponent < kExponents, exponent, modulo(exponent, 2) + (kExponents - 2));
  Value power = scalar_like(base, 1);
  for (int bit = 1; bit < kExponents; bit *= 2, base = base * base) {
    const Value is_set = modulo(exponent, 2 * bit) >= bit;
    if (!is_all(is_set, 0)) power = power * select(is_set, base, 1);
  }
  return power;
}

/// Sorts the rows by their segment, and lets each take in those before it, twice as many each time.
/// The last row of a segment then holds its result.
inline Value segments_by_scan(const Node& node) {
  Graph& graph = node.graph();
  const Value y = node.output();
  const Dim count = y.dim(0);
  const Dim rows = node.data().dim(0) + 1;
  // One more row, in a segment of its own, stands in for the empty ones.
  const Value filler = scalar_like(y, node.is(Builtin::UnsortedSegmentProd) ? 1 : 0);
  const Ranking ids = bottom_k(concat({node.indices(), dim_list(graph, {count})}, 0), rows);
  Value totals = gather(pad_axis(node.data(), 0, 0, 1, filler), ids.positions, 0);
  const Value positions = iota(graph, rows);
  for (int64_t step = 1; step < std::min<int64_t>(bounds_of(rows).high - 1, INT32_MAX); step *= 2) {
    const Value distance = dim_scalar(graph, step);
    const Value earlier = maximum(positions, distance) - distance;
    const Value joins =
        logical_and(positions >= distance, equal(gather(ids.values, earlier, 0), ids.values));
    const Value other = gather(totals, earlier, 0);
    Value both = node.is(Builtin::UnsortedSegmentSum) ? totals + other : totals * other;
    if (node.is(Builtin::UnsortedSegmentMax)) both = maximum(totals, other);
    if (node.is(Builtin::UnsortedSegmentMin)) both = minimum(totals, other);
    totals = select(along_axis(joins, 0, y.rank()), both, totals);
  }
  const Value last = slice_axis(segment_last(positions, ids.values, count + 1), 0, 0, count);
  return gather(totals, select(last < 0, dim_scalar(graph, rows - 1), last), 0);
}

/// TFLite Micro has only the quotient that is truncated.
inline Value floored_quotient(Value a, Value b) {
  if (a.type() == Type::Int64) return exact_floor_div(a, b);
  const Value rest = a - a / b * b;
  return a / b - cast(logical_and(not_equal(rest, 0), not_equal(rest < 0, b < 0)), a.type());
}

/// Null if there is no exact form.
inline Value of_signed(const Node& node, GraphRanges<ProvedRange>& bounds) {
  const Value a = node.input(0);
  const Value b = node.input(1);
  // The forms for int64 rest on this kernel, which TFLite Micro lacks.
  if (data_of(node).type() == Type::Int64 &&
      !KernelLimits(kFloorMod, node.graph()).takes(Type::Int64))
    return {};
  if (node.kernel().has(Quirk::kSizesLate)) return segments_by_scan(node);
  switch (node.builtin()) {
    case Builtin::ArgMax:
    case Builtin::ArgMin:
      return position_of_extreme(node);
    case Builtin::ReduceMax:
    case Builtin::ReduceMin:
      return extreme_by_digits(node);
    case Builtin::Pow:
      return broadcast_to(integer_power(a, b), node.output().shape());
    case Builtin::Div:
      return exact_truncated_div(a, b);
    case Builtin::FloorDiv:
      return floored_quotient(a, b);
    case Builtin::FloorMod:
      return a - floored_quotient(a, b) * b;
    case Builtin::Neg:
      return 0 - a;
    case Builtin::Mean: {
      const double terms = most_terms(node);
      const bool sum_fits = bounds.of(a).magnitude() * terms <= range_of_type(a.type()).high;
      return sum_fits ? reduce_sum(a, axes_in(b)) / terms : Value();
    }
    case Builtin::Sum:
    case Builtin::CumSum:
      return digit_by_digit(node, most_terms(node));
    default:
      return only_copies(node) ? digit_by_digit(node, 1) : Value();
  }
}

}  // namespace wide
ONNX2LITE_DETAIL_END
