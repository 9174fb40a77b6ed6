// The range of a sum grows with its length, so statistics hold only for about the same one.
#pragma once

#include "onnx2lite/ir/kinds.hpp"
#include "onnx2lite/ir/node_axes.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Whether the terms come weighted by a softmax, which makes their sum a mean.
inline bool are_shares(Value terms) {
  const auto is_softmax = [](Value x) {
    return before_rearrangements(x).made_by(Builtin::Softmax);
  };
  const Node* weighting = before_rearrangements(terms).made_by(Builtin::Mul);
  return is_softmax(terms) || (weighting && any_of(weighting->inputs, is_softmax));
}

/// How many terms a node adds up. 0 if that is open, or does not change any range.
inline int64_t summed_terms(const Node& node) {
  // The sums within a normalization are divided again.
  if (!is_any_of(node, {Builtin::Sum, Builtin::CumSum}) || node.precision == Precision::Delicate ||
      are_shares(node.data()))
    return 0;
  const Dim count = product(pick(node.data().shape(), worked_axes(node)));
  return count.is_known() ? count.number() : 0;
}

/// A longer sum saturates, and a much shorter one is left with few steps.
inline void require_similar_sum(const Node& node, double measured_terms) {
  const auto terms = static_cast<double>(summed_terms(node));
  if (terms == 0 || measured_terms == 0) return;
  if (terms <= 1.25 * measured_terms && terms >= measured_terms / 4) return;
  refuse(node.graph().arena, ErrorCode::InvalidOption,
         {"the statistics were made with ", measured_terms, " terms in the sum ",
          Quoted{node.origin ? node.origin->name : ""}, ", which now has ", terms,
          "; give the sizes that they were made with, or calibrate again"});
}

ONNX2LITE_DETAIL_END
