// Builtin kernels clamp infinity to the largest float. A test for infinity or NaN therefore reads a
// copy of the last few nodes in which each infinity is put back.
#pragma once

#include "onnx2lite/analysis/ranges.hpp"
#include "onnx2lite/primitives/top_k.hpp"
#include "onnx2lite/primitives/unclamped.hpp"

ONNX2LITE_DETAIL_BEGIN

class InfinityRestorer {
 public:
  explicit InfinityRestorer(Graph& graph) {
    if (graph.builder.origin) graph.builder.origin->must_keep_infinity = true;
  }
  /// `x` as ONNX computes it. Further back than its own node, only infinities are looked for.
  Value restored(Value x, bool is_tested, int budget = kMostVisits) {
    x = x.current();
    const Node* node = x->producer;
    if (!node || !is_float(x.type()) || budget == 0) return x;
    if (!is_tested && !may_be_infinite(x)) return x;
    const bool clamps = node->has_option(option::kActivation);
    return unclamped(recomputed(x, is_tested && !clamps, budget));
  }

  Value is_nan(Value x) {
    if (const Value is_undefined =
            x.made_by(Builtin::Softmax) ? undefined_rows(x, kMostVisits) : Value()) {
      if (x.graph().backend().has(Flaw::IgnoresNan, Builtin::NotEqual))
        return broadcast_to(is_undefined, x.shape());
      // Attention has this in every layer, so it takes one more operator, which XNNPACK runs.
      // XNNPACK in TensorFlow Lite 2.11 clamps the NaN to -inf.
      return not_equal(x, maximum(x, select(is_undefined, 2, scalar_like(x, -1))));
    }
    const Value y = recomputed(x, false, kMostVisits);
    if (!y->producer || !is_arithmetic(*y->producer)) return not_equal(y, y);
    return broadcast_to(unclamping::gives_nan(*y->producer), y.shape());
  }

 private:
  static constexpr int kMostVisits = 128;
  /// The same on every path to a layer, so that its copies are equal and become one.
  static constexpr int kVisitsBeforeLayer = 16;

  /// How many nodes may be visited for each operand of `node`. They share what is left, so that a
  /// long history of one does not hide another.
  static int share_of(int budget, const Node& node) {
    int computed = 0;
    for (const Value x : node.inputs) computed += x && !x->constant && is_float(x.type()) ? 1 : 0;
    return (budget - 1) / std::max(computed, 1);
  }

  /// Whether a division, a mask or an input since the last layer can make `x` infinite or NaN.
  static bool is_suspect(Value x) {
    if (!x || !x->producer) return false;
    if (const Node* softmax = before_rearrangements(x).made_by(Builtin::Softmax))
      x = softmax->data();
    return range_of(x, kOrdinaryLayers).may_exceed(FLT_MAX);
  }

  /// Whether the copy goes on through `node`. Layers and windows cost much, and any operand of
  /// theirs could be infinite, so they take a cause in sight.
  bool is_followed(const Node& node) const {
    const AxisRule rule = node.primitive->axes;
    if (rule == AxisRule::Elementwise || rule == AxisRule::ListedAxes) return true;
    if (node.has(Trait::kMovesData) || reduces_segments(node) || node.is(Builtin::TopK))
      return true;
    const bool is_window = node.has(Trait::kAverages) || node.has(Trait::kSelects);
    const bool is_last_layer = sums_products(node) && !is_before_layer_;
    return (is_window || is_last_layer) && any_of(node.inputs, is_suspect);
  }

  /// The node that makes `x`, on restored operands.
  Value recomputed(Value x, bool are_operands_tested, int budget) {
    const Node* node = x->producer;
    if (!node || (node->outputs.size() > 1 && !node->is(Builtin::TopK))) return x;
    if (const Value is_undefined = undefined_rows(x, budget)) return select(is_undefined, NAN, x);
    if (!is_followed(*node)) return x;
    if (node->origin && may_be_infinite(x)) node->origin->must_keep_infinity = true;
    // A move or a layer hands on the NaNs of a softmax before it.
    const bool is_tested = are_operands_tested || node->has(Trait::kView);
    const bool is_layer = sums_products(*node);
    const int share = is_layer ? kVisitsBeforeLayer : share_of(budget, *node);
    is_before_layer_ |= is_layer;
    const Span<Value> inputs = x.graph().arena.map(node->inputs, [&](Value operand) {
      if (!operand) return operand;
      return restored(operand, is_layer ? is_suspect(operand) : is_tested, share);
    });
    if (is_layer) is_before_layer_ = false;
    if (same_elements(inputs, node->inputs)) return x;
    return node->is(Builtin::TopK) ? top_k(inputs[0], x.dim(-1)).values
                                   : emit_like(*node, inputs, *x);
  }

  /// For the result of a softmax, the rows whose largest score is infinite. Null if none can be.
  Value undefined_rows(Value x, int budget) {
    const bool is_softmax = x.made_by(Builtin::Softmax) || x.made_by(Builtin::LogSoftmax);
    const Value mask = is_softmax ? infinite_part(x->producer->data(), budget - 1) : Value();
    if (!mask) return {};
    const Value rows = with_rank(mask, x.rank());
    const Axes last{x.rank() - 1};
    Value is_undefined = reduce_all(equal(rows, -HUGE_VAL), last);
    if (proved_range(mask).high > FLT_MAX)
      is_undefined = logical_or(is_undefined, reduce_any(equal(rows, HUGE_VAL), last));
    return is_all(is_undefined, 0) ? Value() : is_undefined;
  }

  /// XNNPACK keeps infinite scores, and its softmax makes NaN of them by itself. A shader may
  /// assume that it meets none, and quantized ones saturate. For these the search is a mere
  /// precaution.
  static bool scores_may_exceed(Value x, double size) {
    const Options& options = x.graph().options();
    const bool stays_float = !needs_calibration(options.quantize) && !options.integer_only;
    if (stays_float && x.graph().backend().has(Flaw::Saturates, Builtin::Add))
      return proved_range(x).may_exceed(size);
    return range_of(x, kOrdinaryLayers).may_exceed(size);
  }

  /// Something that broadcasts to `scores` and is infinite where they are. It is mostly their mask,
  /// which is far smaller and shared by all layers. Null if they are finite.
  Value infinite_part(Value scores, int budget) {
    scores = scores.current();
    if (!scores_may_exceed(scores, FLT_MAX)) return {};
    const Node* node = budget > 0 ? scores->producer : nullptr;
    if (!node) return scores;
    const auto is_ordinary = [](Value x) { return !scores_may_exceed(x, 0x1p100); };
    if (node->is(Builtin::Add) && is_ordinary(node->lhs()))
      return infinite_part(node->rhs(), budget - 1);
    if (node->is(Builtin::Add) && is_ordinary(node->rhs()))
      return infinite_part(node->lhs(), budget - 1);
    if (!node->is(Builtin::SelectV2)) return restored(scores, false, budget);
    const auto part_or_zero = [&](Value x) {
      const Value part = infinite_part(x, share_of(budget, *node));
      return part ? part : scalar_like(x, 0);
    };
    const Value yes = part_or_zero(node->if_true());
    return select(node->condition(), yes, part_or_zero(node->if_false()));
  }

  bool is_before_layer_ = false;
};

/// What a comparison with infinity has to read in the place of `x`.
inline Value with_true_infinities(Value x) { return InfinityRestorer(x.graph()).restored(x, true); }

inline Value is_nan(Value x) {
  keep_tested_nans(x.graph());
  return InfinityRestorer(x.graph()).is_nan(x);
}

ONNX2LITE_DETAIL_END
