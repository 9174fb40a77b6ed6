// Masks that are made of huge numbers, which are infinite in float16.
#pragma once

#include "onnx2lite/analysis/ranges.hpp"
#include "onnx2lite/primitives/half.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace half_masks {

/// What masked scores are raised to, so that they stay finite.
inline constexpr double kMaskedScore = -60000;

/// The largest magnitude of a constant that is finite throughout, or else 0.
inline double finite_magnitude(Value x) {
  const Range range = x.is_constant() ? range_of_constant(x) : Range();
  return range.is_finite() ? range.magnitude() : 0;
}

/// A mask such as (1 - m) * -1e9 is 0 where it is open, but 0 times infinity is NaN.
inline Value zero_times_huge(Node& node) {
  if (!node.has(Trait::kScales) || node.output().type() != Type::Float32) return {};
  const double size = finite_magnitude(node.rhs());
  const bool is_tiny_divisor = size > 0 && size < kLeastHalf && uniform_number(node.rhs());
  if (node.is(Builtin::Div) ? !is_tiny_divisor : size <= kLargestHalf) return {};
  return select(equal(node.lhs(), 0), 0, emit_like(node, node.inputs, *node.output()));
}

/// Whether a mask can put scores below kMaskedScore. Its constant, of -10,000 or less, shows even
/// if all other values are small. Scores that are low for another reason, or by a last factor, may
/// still differ from each other.
inline bool is_masked(Value scores) {
  static constexpr Premise<GuessedRange> kUnitValues{{1, 1, 1, 1}};
  Value last = before_rearrangements(scores);
  const Node* guard = last.made_by(Builtin::SelectV2);  // From zero_times_huge().
  if (guard && is_all(guard->if_true(), 0)) last = guard->if_false();
  return !last.made_by(Trait::kScales) && range_of(scores, kUnitValues).may_be_below(-9999) &&
         guessed_range(scores).may_be_below(kMaskedScore);
}

/// Raises `x` to kMaskedScore in float16 alone.
inline Value raised_in_half(Value x) {
  return select(is_zero_or_half(x), maximum(x, kMaskedScore), x);
}

/// In float16 a last factor does not bring back what was -inf before it.
inline bool may_be_too_low(Value scores) {
  const auto is_low = [](Value x) { return guessed_range(x).may_be_below(kMaskedScore); };
  const Node* scaling = before_rearrangements(scores).made_by(Trait::kScales);
  return is_low(scores) || (scaling && any_of(scaling->inputs, is_low));
}

/// A softmax gives NaN for a row that is all -inf. The terms of a sum are left to
/// raised_input_mask().
inline Value raised(Value scores) {
  if (is_masked(scores)) return maximum(scores, kMaskedScore);
  const bool is_low = !scores.made_by(Builtin::Add) && may_be_too_low(scores);
  return is_low ? raised_in_half(scores) : scores;
}

inline Value raised_scores(Node& node) {
  if (!node.is(Builtin::Softmax) || node.output().type() != Type::Float32) return {};
  const Value x = raised(node.data());
  return x == node.data() ? Value() : emit_like(node, {x}, *x);
}

/// A mask that the caller supplies may hold anything, so float32 has to keep it as it is. For a
/// layer a guess will do, since half precision cannot hold a result below kMaskedScore anyway.
inline Value raised_input_mask(Node& node) {
  static constexpr Premise<GuessedRange> kAnyMask{{HUGE_VAL, HUGE_VAL, 1024, 1}};
  if (!node.is(Builtin::Softmax) || node.output().type() != Type::Float32) return {};
  const Value scores = node.data();
  const Node* sum = scores.made_by(Builtin::Add);
  if (!sum || is_masked(scores)) return {};
  const Span<Value> terms = node.graph().arena.copy(sum->inputs);
  for (Value& x : terms) {
    if (range_of(x, kAnyMask).may_be_below(kMaskedScore)) x = raised_in_half(x);
  }
  if (same_elements(terms, sum->inputs)) return {};
  return emit_like(node, {emit_like(*sum, terms, *scores)}, *scores);
}

}  // namespace half_masks

ONNX2LITE_DETAIL_END
