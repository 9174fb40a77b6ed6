// Keeps a mask from taking the range of the scores before a softmax.
#pragma once

#include "onnx2lite/calibration/deep_masks.hpp"
#include "onnx2lite/evaluate/interpreter.hpp"
#include "onnx2lite/passes/quantize/plan.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Raises the scores that lie so far below the best of their lane that they get no weight.
inline Array scores_that_count(Arena& arena, const Array& scores, int64_t length) {
  const float* x = interpreter::aligned_floats(arena, scores);
  const Array result = Array::allocate(arena, Type::Float32, scores.size());
  for (int64_t first = 0; first < scores.size(); first += length) {
    const float floor = *std::max_element(x + first, x + first + length) - kWeightless;
    for (int64_t i = first; i < first + length; ++i)
      interpreter::floats_of(result)[i] = std::max(x[i], floor);
  }
  return result;
}

/// Carries the least score that counts back to the masks, which may saturate there.
class MaskBounds {
 public:
  /// `extremes` are the ranges before any clipping, by tensor id.
  MaskBounds(Graph& graph, QuantizationPlan& plan, Span<const Range> extremes)
      : plan_(plan), extremes_(extremes), floors_(graph.arena.array(extremes.size(), HUGE_VAL)) {
    for (const Value y : graph.main.outputs) require_all(y);
  }

  /// The nodes come last to first.
  void visit(Node& node) {
    const Value y = node.output();
    const double floor = is_known(y) && floors_[y->id] < HUGE_VAL ? floors_[y->id] : -HUGE_VAL;
    cut(y);
    if (node.is(Builtin::Softmax) && node.data()->uses == 1) return begin_at(node);
    for (const Block* body : node.bodies) {
      for (const Value output : body->outputs) require_all(output);
    }
    if (node.is(Builtin::Mul) && floor > -HUGE_VAL && soften(node, floor))
      return require_all(node.data());
    for (int i = 0; i < node.inputs.size(); ++i) {
      Value& x = node.inputs[i];
      const double needed = x && floor > -HUGE_VAL ? needed_of(node, i, floor) : -HUGE_VAL;
      if (is_known(x)) floors_[x->id] = std::min(floors_[x->id], needed);
      if (node.is(Builtin::Add) && x.is_constant() && needed > -HUGE_VAL &&
          range_of_constant(x).low < needed)
        x = maximum(x, needed);
    }
  }

  void cut(Value x) const {
    if (!is_known(x)) return;
    const double floor = floors_[x->id];
    const Range whole = extremes_[x->id];
    if (whole.is_known() && floor > plan_.range_of(x).low && floor < whole.high)
      plan_.set_range(x, {floor, whole.high});
  }

 private:
  bool is_known(Value x) const { return x && !x->constant && x->id < floors_.size(); }

  void require_all(Value x) const {
    if (is_known(x)) floors_[x->id] = -HUGE_VAL;
  }

  /// Whether a filler that the samples may never have chosen would saturate at a score that counts.
  /// One that they chose has taken the result below all the scores.
  bool may_hide_unseen(Value x, Range range) const {
    const Node* choice = x.made_by(Builtin::SelectV2);
    if (!choice || !is_known(x) || choice->condition()->constant) return false;
    const bool fills_first = choice->if_true().is_constant();
    const Value filler = choice->inputs[fills_first ? 1 : 2];
    const Value scores = choice->inputs[fills_first ? 2 : 1];
    return is_known(scores) && uniform_number(filler).value_or(range.low) < range.low &&
           extremes_[x->id].low >= extremes_[scores->id].low;
  }

  void begin_at(Node& softmax) const {
    const Value x = softmax.inputs[0];
    Range range = plan_.range_of(x);
    if (range.is_known() && may_hide_unseen(x, range)) {
      range.low -= kWeightless;
      plan_.set_range(x, range);
    }
    // Lanes that are wholly masked make the range too wide.
    const bool is_fine = range.is_known() && range.high - range.low <= widest_scores(plan_);
    if (is_known(x)) floors_[x->id] = is_fine ? range.low : -HUGE_VAL;
    if (is_fine || !may_keep_floats(softmax.graph())) return;
    keep_float(softmax);
    Node* before = before_rearrangements(x)->producer;
    for (; before && is_arithmetic(*before);
         before = before_rearrangements(before->data())->producer)
      keep_float(*before);
  }

  /// A mask of 0 and 1 times -1e9 is beyond the integer MUL. Any factor does the same that takes
  /// the least part of the mask that counts below the floor. False if the factor stays.
  bool soften(Node& product, double floor) const {
    const Value mask = product.lhs();
    const std::optional<double> factor = uniform_number(product.rhs());
    if (!factor || !is_known(mask) || stays_float(product) || floor >= 0 ||
        !(extremes_[product.output()->id].high <= 0))
      return false;
    // With all 16 bits, the kernel would overflow.
    const double steps = plan_.type_for(product) == Type::Int8 ? 255 : 8191;
    const double enough = -floor * steps / extremes_[mask->id].magnitude();
    if (!(std::fabs(*factor) > enough)) return false;
    product.rhs() = scalar_like(mask, std::copysign(enough, *factor));
    return true;
  }

  /// Below what an operand makes the result fall below `floor`.
  double needed_of(const Node& node, int operand, double floor) const {
    if (node.activation() != Activation::None || !carries_data(node, operand)) return -HUGE_VAL;
    if (node.has(Trait::kMovesData)) return floor;
    if (node.is(Builtin::Mul) && operand == 0) {
      const double factor = uniform_number(node.rhs()).value_or(0);
      return factor > 0 ? floor / factor : -HUGE_VAL;
    }
    if (!node.is(Builtin::Add)) return -HUGE_VAL;
    const Value other = node.inputs[1 - operand];
    const Range beside = is_known(other)       ? extremes_[other->id]
                         : other.is_constant() ? range_of_constant(other)
                                               : Range();
    return std::isfinite(beside.high) ? floor - beside.high : -HUGE_VAL;
  }

  QuantizationPlan& plan_;
  Span<const Range> extremes_;
  Span<double> floors_;  ///< By tensor id: the least value that a reader tells from lower ones.
};

inline void bound_masks(Graph& graph, QuantizationPlan& plan, Span<const Range> extremes) {
  MaskBounds bounds(graph, plan, extremes);
  for_each_node_backwards(graph.main, [&](Node& node) { bounds.visit(node); });
  for (const Value x : graph.main.inputs) bounds.cut(x);
  keep_deep_masks_float(graph, plan);
}

ONNX2LITE_DETAIL_END
