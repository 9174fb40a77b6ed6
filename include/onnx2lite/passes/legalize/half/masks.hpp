// Masks that are made of huge numbers, which are infinite in float16.
#pragma once

#include "onnx2lite/analysis/ranges.hpp"
#include "onnx2lite/primitives/half.hpp"
#include "onnx2lite/primitives/logic.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace half_masks {

/// What masked scores are raised to, so that they stay finite.
inline constexpr double kMaskedScore = -60000;

/// The largest magnitude of a constant that is finite throughout, or else 0.
inline double finite_magnitude(Value x) {
  const Range range = x.is_constant() ? range_of_constant(x) : Range();
  return range.is_known() ? range.magnitude() : 0;
}

/// A mask such as (1 - m) * -1e9 is 0 where it is open, but 0 times infinity is NaN.
inline Value zero_times_huge(Node& node) {
  if (!node.has(Trait::kScales) || node.output().type() != Type::Float32) return {};
  const double size = finite_magnitude(node.rhs());
  const bool is_tiny_divisor = size > 0 && size < kLeastHalf && uniform_number(node.rhs());
  if (node.is(Builtin::Div) ? !is_tiny_divisor : size <= kLargestHalf) return {};
  return select(equal(node.lhs(), 0), 0, emit_like(node, node.inputs, *node.output()));
}

/// Whether the model's own constants can put scores below kMaskedScore.
inline bool may_be_masked(Value scores) { return guessed_range(scores).may_be_below(kMaskedScore); }

/// A softmax gives NaN for a lane that is all -inf.
inline Value raised_scores(Node& node) {
  if (!node.is(Builtin::Softmax) || node.output().type() != Type::Float32) return {};
  const Value x = node.data();
  return may_be_masked(x) ? emit_like(node, {maximum(x, kMaskedScore)}, *x) : Value();
}

/// Raises `x` to kMaskedScore in float16 alone.
inline Value raised_in_half(Value x) {
  return select(is_zero_or_half(x), maximum(x, kMaskedScore), x);
}

/// A mask that the caller supplies may hold anything, so float32 has to keep it as it is.
inline Value raised_input_mask(Node& node) {
  if (!node.is(Builtin::Softmax) || node.output().type() != Type::Float32) return {};
  const Value scores = node.data();
  const Node* sum = scores.made_by(Builtin::Add);
  if (!sum || may_be_masked(scores)) return {};
  const Span<Value> terms = node.graph().arena.copy(sum->inputs);
  for (Value& x : terms) {
    if (range_of(x, kOrdinaryLayers).may_exceed(FLT_MAX)) x = raised_in_half(x);
  }
  if (same_elements(terms, sum->inputs)) return {};
  return emit_like(node, {emit_like(*sum, terms, *scores)}, *scores);
}

}  // namespace half_masks

ONNX2LITE_DETAIL_END
