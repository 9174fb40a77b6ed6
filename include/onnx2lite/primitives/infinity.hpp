// LiteRT's builtin arithmetic clamps its result to the largest float, as it would to an
// activation's bounds (kernels/kernel_util.h, CalculateActivationRange). A test for infinity or NaN
// therefore reads a copy of the last few nodes in which each infinity is put back.
#pragma once

#include "onnx2lite/analysis/ranges.hpp"
#include "onnx2lite/primitives/tested_nans.hpp"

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
    const Value y = recomputed(x, is_tested && !clamps, budget);
    if (!clamps) return y;
    const Value is_clamped = logical_and(abs(y) >= FLT_MAX, exceeds_largest_float(y));
    const Value unclamped =
        select(is_clamped, select(y > 0, HUGE_VAL, scalar_like(y, -HUGE_VAL)), y);
    return is_arithmetic(y) ? select(gives_nan(*y->producer), NAN, unclamped) : unclamped;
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
    return is_arithmetic(y) ? broadcast_to(gives_nan(*y->producer), y.shape()) : not_equal(y, y);
  }

 private:
  static constexpr int kMostVisits = 128;

  /// How many nodes may be visited for each operand of `node`. They share what is left, so that a
  /// long history of one does not hide another.
  static int share_of(int budget, const Node& node) {
    int computed = 0;
    for (const Value x : node.inputs) computed += x && !x->constant && is_float(x.type()) ? 1 : 0;
    return (budget - 1) / std::max(computed, 1);
  }

  /// The node that makes `x`, on restored operands.
  Value recomputed(Value x, bool are_operands_tested, int budget) {
    const Node* node = x->producer;
    if (!node || node->outputs.size() > 1) return x;
    if (const Value is_undefined = undefined_rows(x, budget)) return select(is_undefined, NAN, x);
    const AxisRule rule = node->primitive->axes;
    const bool passes_values_on = rule == AxisRule::Elementwise || rule == AxisRule::ListedAxes ||
                                  node->has(Trait::kMovesData);
    if (!passes_values_on) return x;
    if (node->origin && may_be_infinite(x)) node->origin->must_keep_infinity = true;
    // A move hands on the NaNs of a softmax before it.
    const bool is_tested = are_operands_tested || node->has(Trait::kView);
    const Span<Value> inputs = x.graph().arena.map(node->inputs, [&](Value operand) {
      return operand ? restored(operand, is_tested, share_of(budget, *node)) : operand;
    });
    return same_elements(inputs, node->inputs) ? x : emit_like(*node, inputs, *x);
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

  static bool is_arithmetic(Value y) { return y->producer && detail::is_arithmetic(*y->producer); }

  static Value is_infinite(Value x) { return equal(abs(x), HUGE_VAL); }

  /// The clamp loses NaN too, in the kernels that broadcast, so this asks the operands.
  static Value gives_nan(const Node& node) {
    const Value a = node.lhs();
    const Value b = node.rhs();
    const auto both = [](Value p, Value q) {
      if (is_all(p, 0)) return p;
      return is_all(q, 0) ? q : logical_and(p, q);
    };
    Value is_undefined;
    if (node.is(Builtin::Mul)) {
      is_undefined =
          logical_or(both(is_infinite(a), equal(b, 0)), both(equal(a, 0), is_infinite(b)));
    } else if (node.is(Builtin::Div)) {
      is_undefined =
          logical_or(both(is_infinite(a), is_infinite(b)), both(equal(a, 0), equal(b, 0)));
    } else {
      is_undefined = both(is_infinite(b), equal(a, node.is(Builtin::Add) ? -b : b));
    }
    return logical_or(logical_or(not_equal(a, a), not_equal(b, b)), is_undefined);
  }

  /// Tells an overflow from a true result of the largest float, which a mask may well be, by
  /// working at a quarter of the scale.
  static Value exceeds_largest_float(Value y) {
    if (!is_arithmetic(y)) return scalar(y.graph(), Type::Bool, 1);
    const Node* node = y->producer;
    const Value a = node->lhs();
    const Value b = node->rhs();
    const bool adds = node->has(Trait::kAdds);
    const Value quarter = emit_like(*node, {a * 0.25, adds ? b * 0.25 : b}, *y);
    return logical_or(logical_not(abs(quarter) < 0x1p126), is_infinite(a));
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
};

/// What a comparison with infinity has to read in the place of `x`.
inline Value with_true_infinities(Value x) { return InfinityRestorer(x.graph()).restored(x, true); }

inline Value is_nan(Value x) {
  keep_tested_nans(x.graph());
  return InfinityRestorer(x.graph()).is_nan(x);
}

ONNX2LITE_DETAIL_END
