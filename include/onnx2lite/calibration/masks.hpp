// Masks before a softmax or a maximum. Their huge numbers must not take the range of the scores,
// and one that hides nothing in the samples has shown no range at all.
#pragma once

#include "onnx2lite/calibration/float_islands.hpp"
#include "onnx2lite/passes/quantize/plan.hpp"

ONNX2LITE_DETAIL_BEGIN

/// A score that lies this far below the best of its lane gets no weight in a softmax.
inline constexpr float kWeightless = 12;

namespace masks {

/// A layer or a rectifier that gives zeros alone is dead, and no mask.
inline bool is_all_zeros(Value x, Range seen) {
  const Node* node = x->producer;
  const bool is_dead =
      node && (weighted(*node) || is_activation(*node) || node->activation() != Activation::None);
  return !is_dead && seen.is_finite() && seen.magnitude() == 0;
}

/// Whether it is a choice of a constant that lies far outside of what was `seen` of the result.
inline bool has_unseen_filler(const Node& node, Range seen) {
  if (!node.is(Builtin::SelectV2) || !seen.is_finite()) return false;
  // The statistics of scores end where those get no weight, so these may have met it. MaskBounds
  // makes room for it in their range.
  const Node* reader = node.output()->reader;
  if (reader && reader->is(Builtin::Softmax) && seen.high - seen.low >= kWeightless) return false;
  return any_of(node.inputs, [&](Value x) {
    return x.is_constant() && x.type() == Type::Float32 &&
           std::fabs(uniform_number(x).value_or(0)) > 2 * seen.magnitude();
  });
}

/// Whether an operand that leaves its range takes the result out of its own.
inline bool hands_on(const Node& node) {
  return is_arithmetic(node) || only_selects(node) || node.is(Builtin::SelectV2);
}

/// Keeps a mask that hides nothing in the samples float, from where it is made up to the first node
/// that bounds it, such as a softmax.
inline void keep_idle_masks_float(Graph& graph, const Extremes& extremes) {
  TensorMap<bool> is_idle(graph);
  for (const Value x : graph.main.inputs)
    is_idle[x] = x.type() == Type::Float32 && is_all_zeros(x, extremes.get(x));
  Vector<Node*> nodes(graph.arena);
  const Node* softmax = nullptr;
  for_each_node(graph.main, [&](Node& node) {
    const Value y = node.output();
    if (y.type() != Type::Float32 || weighted(node) || !node.bodies.empty()) return;
    const bool reads = any_of(node.inputs, [&](Value x) { return is_idle.get(x); });
    const bool makes = is_all_zeros(y, extremes.get(y)) || has_unseen_filler(node, extremes.get(y));
    if (reads || makes) nodes.push_back(&node);
    if (reads && node.is(Builtin::Softmax)) softmax = &node;
    is_idle[y] = makes || (reads && hands_on(node));
  });
  if (softmax && graph.options().integer_only)
    refuse(graph.arena, ErrorCode::InvalidOption,
           {"the mask before the softmax ", Quoted{softmax->origin ? softmax->origin->name : ""},
            " hides nothing in any sample, so its range is unknown; add samples in which it does, ",
            "or drop --integer-only"});
  if (!softmax && !may_keep_floats(graph)) return;
  for (Node* node : nodes) {
    if (!stays_float(*node))
      keep_float_because(*node, "it applies a mask that hides nothing in the samples");
  }
}

/// The widest range of scores that a softmax takes on integers. Beyond it a step is more than half
/// a unit in 8 bits, or a sixteenth in 16.
inline double widest_scores(const QuantizationPlan& plan) {
  return plan.type() == Type::Int8 ? 128 : 2048;
}

/// The size beyond which an operand's scale is too coarse for a node that ignores what is masked.
inline double limit_set_by(const Node& node, QuantizationPlan& plan) {
  if (node.is(Builtin::Softmax)) return 4 * widest_scores(plan);
  constexpr double kHarmfulRatio = 64;
  const Range maxima = node.is(Builtin::ReduceMax) ? plan.range_of(node.output()) : Range();
  return maxima.is_finite() && maxima.magnitude() > 0 ? kHarmfulRatio * maxima.magnitude()
                                                      : HUGE_VAL;
}

/// The limit before a product whose result keeps to `limit`.
inline double limit_before(const Node& product, double limit) {
  const double factor = std::fabs(uniform_number(product.rhs()).value_or(0));
  return product.is(Builtin::Mul) && factor > 0 ? limit / std::min(factor, 1.0) : HUGE_VAL;
}

/// Keeps the nodes float that make or read a mask whose depth could not be cut off. One
/// scale would wipe out what is added to it, such as a bias for each position.
inline void keep_deep_masks_float(Graph& graph, QuantizationPlan& plan) {
  if (!may_keep_floats(graph)) return;
  TensorMap<double> limits(graph, HUGE_VAL);
  const auto exceeds = [&](Value x, double limit) {
    if (!x || x->constant || x.type() != Type::Float32 || limit == HUGE_VAL) return false;
    const Range range = plan.range_of(x);
    return !range.is_finite() || range.magnitude() > limit;
  };
  for_each_node_backwards(graph.main, [&](Node& node) {
    const Value y = node.output();
    if (y.type() != Type::Float32) return;
    double limit = hands_on(node) ? limits[y] : HUGE_VAL;
    const bool makes_mask = exceeds(y, limit);
    // A huge factor would blow up any rounding of the zeros and ones before it.
    if (node.has(Trait::kScales)) limit = makes_mask ? 0 : limit_before(node, limit);
    limit = std::min(limit, limit_set_by(node, plan));
    if (makes_mask || any_of(node.inputs, [&](Value x) { return exceeds(x, limit); }))
      mark_sensitive(node);
    for (const Value x : node.inputs) {
      if (x) limits[x] = std::min(limits[x], limit);
    }
  });
}

/// Carries the least score that counts back to the masks, which may saturate there.
class MaskBounds {
 public:
  MaskBounds(Graph& graph, QuantizationPlan& plan, const Extremes& extremes)
      : plan_(plan), extremes_(extremes), floors_(graph, HUGE_VAL) {
    floors_.set(graph.main.outputs, -HUGE_VAL);
  }

  /// The nodes come last to first.
  void visit(Node& node) {
    const Value y = node.output();
    const double floor = floors_[y] < HUGE_VAL ? floors_[y] : -HUGE_VAL;
    cut(y);
    if (node.is(Builtin::Softmax) && node.data()->uses == 1) return begin_at(node);
    for (const Block* body : node.bodies) floors_.set(body->outputs, -HUGE_VAL);
    if (node.is(Builtin::Mul) && floor > -HUGE_VAL && soften(node, floor))
      return floors_.set({node.lhs()}, -HUGE_VAL);
    for (int i = 0; i < node.inputs.size(); ++i) {
      Value& x = node.inputs[i];
      const double needed = x && floor > -HUGE_VAL ? needed_of(node, i, floor) : -HUGE_VAL;
      if (is_computed(x)) floors_[x] = std::min(floors_[x], needed);
      // A float sum clips no score, so a large one would outweigh a mask that is cut off.
      if (node.is(Builtin::Add) && !stays_float(node) && x.is_constant() && needed > -HUGE_VAL &&
          range_of_constant(x).low < needed)
        x = maximum(x, needed);
    }
  }

  void cut(Value x) {
    if (!is_computed(x)) return;
    const double floor = floors_[x];
    const Range whole = extremes_.get(x);
    if (whole.is_finite() && floor > plan_.range_of(x).low && floor < whole.high)
      plan_.set_range(x, {floor, whole.high});
  }

 private:
  static bool is_computed(Value x) { return x && !x->constant; }

  /// Whether a filler that the samples may never have chosen would saturate at a score that counts.
  /// One that they chose has taken the result below all the scores.
  bool may_hide_unseen(Value x, Range range) const {
    const Node* choice = x.made_by(Builtin::SelectV2);
    if (!choice || !is_computed(x) || choice->condition()->constant) return false;
    const bool fills_first = choice->if_true().is_constant();
    const Value filler = choice->inputs[fills_first ? 1 : 2];
    const Value scores = choice->inputs[fills_first ? 2 : 1];
    return is_computed(scores) && uniform_number(filler).value_or(range.low) < range.low &&
           extremes_.get(x).low >= extremes_.get(scores).low;
  }

  void begin_at(Node& softmax) {
    const Value x = softmax.data();
    Range range = plan_.range_of(x);
    if (range.is_finite() && may_hide_unseen(x, range)) {
      range.low -= kWeightless;
      plan_.set_range(x, range);
    }
    // Lanes that are wholly masked make the range too wide.
    const bool is_fine = range.is_finite() && range.high - range.low <= widest_scores(plan_);
    if (is_computed(x)) floors_[x] = is_fine ? range.low : -HUGE_VAL;
    if (is_fine || !may_keep_floats(softmax.graph())) return;
    mark_sensitive(softmax);
    Node* before = before_rearrangements(x)->producer;
    for (; before && is_arithmetic(*before);
         before = before_rearrangements(before->data())->producer)
      mark_sensitive(*before);
  }

  /// A mask of 0 and 1 times -1e9 is beyond the integer MUL. Any factor does the same that takes
  /// the least part of the mask that counts below the floor. False if the factor stays.
  bool soften(Node& product, double floor) const {
    const Value mask = product.lhs();
    const std::optional<double> factor = uniform_number(product.rhs());
    if (!factor || !is_computed(mask) || stays_float(product) || floor >= 0 ||
        !(extremes_.get(product.output()).high <= 0))
      return false;
    // With all 16 bits, the kernel would overflow.
    const double steps = plan_.type_for(product) == Type::Int8 ? 255 : 8191;
    const double enough = -floor * steps / extremes_.get(mask).magnitude();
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
    const Range beside = is_computed(other)    ? extremes_.get(other)
                         : other.is_constant() ? range_of_constant(other)
                                               : Range();
    return std::isfinite(beside.high) ? floor - beside.high : -HUGE_VAL;
  }

  QuantizationPlan& plan_;
  const Extremes& extremes_;
  TensorMap<double> floors_;  ///< The least value that a reader tells from lower ones.
};

inline void bound_masks(Graph& graph, QuantizationPlan& plan, const Extremes& extremes) {
  MaskBounds bounds(graph, plan, extremes);
  for_each_node_backwards(graph.main, [&](Node& node) { bounds.visit(node); });
  for (const Value x : graph.main.inputs) bounds.cut(x);
  keep_deep_masks_float(graph, plan);
}

}  // namespace masks

ONNX2LITE_DETAIL_END
