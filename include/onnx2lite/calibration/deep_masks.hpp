// Masks whose depth no grid can hold beside the scores, because it could not be cut off.
#pragma once

#include "onnx2lite/calibration/idle_masks.hpp"
#include "onnx2lite/passes/quantize/plan.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The widest range of scores that a softmax takes on integers. Beyond it a step is more than half
/// a unit in 8 bits, or a sixteenth in 16.
inline double widest_scores(const QuantizationPlan& plan) {
  return plan.type() == Type::Int8 ? 128 : 2048;
}

namespace deep_masks {

/// The size beyond which an operand's grid is too coarse for a node that ignores what is masked.
inline double limit_set_by(const Node& node, QuantizationPlan& plan) {
  if (node.is(Builtin::Softmax)) return 4 * widest_scores(plan);
  constexpr double kHarmfulRatio = 64;
  const Range maxima = node.is(Builtin::ReduceMax) ? plan.range_of(node.output()) : Range();
  return maxima.is_known() && maxima.magnitude() > 0 ? kHarmfulRatio * maxima.magnitude()
                                                     : HUGE_VAL;
}

/// The limit before a product whose result keeps to `limit`.
inline double limit_before(const Node& product, double limit) {
  const double factor = std::fabs(uniform_number(product.rhs()).value_or(0));
  return product.is(Builtin::Mul) && factor > 0 ? limit / std::min(factor, 1.0) : HUGE_VAL;
}

}  // namespace deep_masks

/// Keeps the nodes float that make or read such a mask on its way to a softmax or a maximum. One
/// scale would wipe out what is added to it, such as a bias for each position.
inline void keep_deep_masks_float(Graph& graph, QuantizationPlan& plan) {
  if (!may_keep_floats(graph)) return;
  const Span<double> limits = graph.arena.array(graph.tensor_count, HUGE_VAL);
  const auto exceeds = [&](Value x, double limit) {
    if (!x || x->constant || x.type() != Type::Float32 || limit == HUGE_VAL) return false;
    const Range range = plan.range_of(x);
    return !range.is_known() || range.magnitude() > limit;
  };
  for_each_node_backwards(graph.main, [&](Node& node) {
    const Value y = node.output();
    if (y.type() != Type::Float32) return;
    double limit = idle_masks::hands_on(node) ? limits[y->id] : HUGE_VAL;
    const bool makes_mask = exceeds(y, limit);
    // A huge factor would blow up any rounding of the zeros and ones before it.
    if (node.has(Trait::kScales)) limit = makes_mask ? 0 : deep_masks::limit_before(node, limit);
    limit = std::min(limit, deep_masks::limit_set_by(node, plan));
    if (makes_mask || any_of(node.inputs, [&](Value x) { return exceeds(x, limit); }))
      keep_float(node);
    for (const Value x : node.inputs) {
      if (x) limits[x->id] = std::min(limits[x->id], limit);
    }
  });
}

ONNX2LITE_DETAIL_END
