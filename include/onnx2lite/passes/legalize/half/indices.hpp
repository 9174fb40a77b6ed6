// A phone's GPU, and XNNPACK when it is allowed to, hold every float32 tensor in half precision.
// That has whole numbers only up to 2,048. So floats that end as an index, or meet a threshold that
// would move, go round it: whole numbers as integers, and the others as float64, which no
// accelerator takes.
#pragma once

#include "onnx2lite/analysis/sources.hpp"
#include "onnx2lite/passes/legalize/half/angles.hpp"
#include "onnx2lite/passes/legalize/half/selections.hpp"
#include "onnx2lite/passes/legalize/wide/compose.hpp"
#include "onnx2lite/primitives/integers_as_floats.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace half_indices {

/// A float that has no bound is clamped to this when it becomes an integer. A device has no larger
/// integers, and where half precision is merely allowed, it cannot hold them as floats.
inline constexpr double kFiniteLimit = 0x1p40;
inline constexpr auto kClampedFloats =
    Premise<ProvedRange>{{kFiniteLimit, kFiniteLimit, kFiniteLimit}}.with(&Assumptions::is_finite);

/// Integers may be of any size. Only floats are guessed at, and no twin could undo their rounding.
inline constexpr auto kUsualFloats =
    Premise<GuessedRange>{{65535, kFiniteLimit, 1024, 1024}}.with(&Assumptions::is_finite);

enum class Kind : uint8_t {
  Rounded,  ///< A result of arithmetic on fractions, which half precision is free to round.
  Whole,
  Given,  ///< Inputs and constants, moved about but not changed.
};

class Rebuilder {
 public:
  explicit Rebuilder(Graph& graph) : graph_(graph) {}

  void run() {
    for (const Value x : graph_.main.inputs) {
      if (x.type() == Type::Float32) facts_[x] = {Kind::Given};
    }
    const Span<bool> is_needed = graph_.arena.array<bool>(graph_.tensor_count);
    const Span<bool> is_at_stake = graph_.arena.array<bool>(graph_.tensor_count);
    for_each_node(graph_.main, [&](const Node& node) {
      if (node.output().type() == Type::Float32) facts_.set({node.output()}, facts_of(node));
    });
    const Span<const bool> chooses_threshold = choosers_of_thresholds();
    bool has_work = false;
    for_each_node(graph_.main, [&](const Node& node) {
      if (!would_change(node, chooses_threshold[node.output()->id])) return;
      has_work = is_at_stake[node.output()->id] = true;
      for (const Value x : node.inputs) is_needed[x->id] = true;
    });
    if (!has_work) return;
    mark_sources(graph_, is_needed, [&](const Node& node, int operand) {
      return facts_[node.output()].is_rebuilt && carries_data(node, operand);
    });
    rewrite(graph_, [&](Node& node) {
      const Value y = node.output();
      Facts facts = facts_.get(y);
      if (is_needed[y->id] && facts.divisor) {
        rebuild_quotient(node, facts);
      } else if (is_needed[y->id] && facts.is_rebuilt) {
        facts.twin = rebuilt(node);
      }
      facts_[y] = facts;
      if (!is_at_stake[y->id]) return;
      replace(node, exact_results(node));
      count_pattern(graph_);
    });
  }

 private:
  struct Facts {
    Kind kind = Kind::Rounded;
    bool is_fragile = false;    ///< Half precision would move it by enough to matter.
    bool is_rebuilt = false;    ///< Its twin is computed from those of its operands, and no cast.
    bool is_looked_up = false;  ///< Picked from constants, as the thresholds of a tree are.
    bool is_clamped = false;    ///< Its twin comes from a float, and ends at kFiniteLimit.
    Value twin{};               ///< The same numbers in an exact type.
    // A quotient of whole numbers has no twin. It is dividend / divisor + addend.
    Value divisor{};
    Value dividend{};
    Value addend{};
    double largest_dividend = 0;
  };

  /// A threshold may move a little, as the scores do, but not onto or past a whole number. One that
  /// stands for infinity may move further. A large one is fragile even if it stays, since the ids
  /// next to it would fall on it; no id is negative.
  static bool is_fragile_number(double number) {
    const double size = std::fabs(number);
    if (size >= 0x1p100) return false;
    if (size > kLargestWholeHalf)
      return number > 0 || float_from_half(half_from_float(static_cast<float>(number))) != number;
    const double distance = std::fabs(number - std::round(number));
    return size >= 0.5 && distance > 0 && distance <= size / kLargestWholeHalf;
  }

  Facts of(Value x) {
    if (x.type() != Type::Float32) return {};
    if (!x.is_constant()) return facts_.get(x);
    const bool is_sound = all_elements(x, [](double number) { return !is_fragile_number(number); });
    return {holds_whole_numbers(x) ? Kind::Whole : Kind::Given, !is_sound};
  }

  /// It spares reading a constant, which never is.
  bool is_rounded(Value x) { return !x.is_constant() && of(x).kind == Kind::Rounded; }
  bool is_large(Value x) { return usual_.of(x).may_exceed(kLargestWholeHalf); }
  bool has_integer_twin(Value x) { return bounds_.of(x).magnitude() < 0x1p62; }
  bool is_integral(Value x) { return of(x).kind == Kind::Whole && has_integer_twin(x); }

  Value divisor_of(Value x) { return x->constant ? Value() : of(x).divisor; }

  /// What the node divides a whole number by; else null.
  Value whole_divisor(const Node& node) {
    const Value a = node.lhs();
    const Value b = node.rhs();
    if ((!a->constant && of(a).kind != Kind::Whole) || !is_integral(a)) return {};
    if (node.is(Builtin::Div)) return is_integral(b) && !bounds_.of(b).includes(0) ? b : Value();
    int exponent = 0;
    const double factor = b.size() == 1 ? uniform_number(b).value_or(1) : 1;
    const bool halves = std::frexp(factor, &exponent) == 0.5 && exponent <= 0 && exponent > -30;
    return halves && a.shape() == node.output().shape() ? scalar_like(b, 1 / factor) : Value();
  }

  /// A quotient stays one when a whole number is added, as in the length after a strided window.
  std::optional<Facts> facts_of_quotient(const Node& node) {
    if (!is_arithmetic(node) || node.activation() != Activation::None) return {};
    const Value a = node.lhs();
    const Value b = node.rhs();
    Facts facts{Kind::Rounded, false, true};
    if (node.has(Trait::kScales)) {
      facts.divisor = whole_divisor(node);
      facts.is_clamped = !a->constant && of(a).is_clamped;
      facts.largest_dividend = bounds_.of(a).magnitude();
    } else if (divisor_of(a) || divisor_of(b)) {
      if (!is_integral(divisor_of(a) ? b : a) || !has_integer_twin(node.output())) return {};
      facts = of(divisor_of(a) ? a : b);
    }
    if (!facts.divisor) return {};
    return facts;
  }

  Facts facts_of_rounding(const Node& node) {
    const Value x = node.data();
    if (node.is(Builtin::Sign)) return {Kind::Whole};
    const Facts operand = of(x);
    const bool is_exact =
        operand.kind == Kind::Given || (divisor_of(x) && !node.is(Builtin::Round));
    const bool is_whole = operand.kind == Kind::Whole;
    Facts result{Kind::Whole};
    result.is_fragile = is_whole ? operand.is_fragile : is_exact;
    result.is_rebuilt = is_whole ? is_integral(x) : is_exact;
    result.is_clamped = operand.is_clamped || operand.kind == Kind::Given;
    return result;
  }

  Facts facts_of(const Node& node) {
    const Value x = data_of(node);
    const Value y = node.output();
    if (node.is(Builtin::Cast) && !is_float(x.type()) && !is_quantized(x))
      return {Kind::Whole, is_large(y), true};
    if (const std::optional<Facts> quotient = facts_of_quotient(node)) return *quotient;
    if (is_rounding(node)) return facts_of_rounding(node);
    if (node.is(Builtin::FullyConnected) && of(x).kind == Kind::Given &&
        half_selections::picked_features(node))
      return {Kind::Given, false, true};
    const bool picks = only_copies(node) || is_activation(node) ||
                       is_any_of(node, {Builtin::Neg, Builtin::Abs}) ||
                       (wide::only_orders(node) && node.has(Trait::kSelects));
    const bool keeps_whole =
        node.has(Trait::kAdds) ||
        is_any_of(node, {Builtin::Mul, Builtin::Square, Builtin::Sum, Builtin::CumSum}) ||
        (node.is(Builtin::FloorMod) && !bounds_.of(node.rhs()).includes(0));
    if ((!picks && !keeps_whole) || node.outputs.size() > 1) return {};
    Facts result{Kind::Whole, false, true};
    result.is_looked_up = picks;
    bool are_bounded = has_integer_twin(y);
    for (int i = 0; i < node.inputs.size(); ++i) {
      if (carries_data(node, i) && is_rounded(node.inputs[i])) return {};
    }
    for (int i = 0; i < node.inputs.size(); ++i) {
      if (!carries_data(node, i)) continue;
      const Facts operand = of(node.inputs[i]);
      if (operand.kind == Kind::Rounded || (operand.kind == Kind::Given && !picks)) return {};
      if (operand.kind == Kind::Given) result.kind = Kind::Given;
      result.is_looked_up &= operand.is_looked_up || node.inputs[i].is_constant();
      result.is_fragile |= operand.is_fragile;
      result.is_clamped |= operand.is_clamped;
      are_bounded &= has_integer_twin(node.inputs[i]);
    }
    if (result.kind == Kind::Given) return result;
    if (!are_bounded) return {Kind::Whole};
    result.is_fragile |= is_large(y) && (keeps_whole || x.is_constant());
    return result;
  }

  /// Whether the node can make a small number of large positions, as it finds a peak's column.
  bool splits_positions(const Node& node) {
    const Facts result = of(node.output());
    const bool may_shrink = is_any_of(node, {Builtin::Sub, Builtin::FloorMod}) || is_rounding(node);
    if (!may_shrink || result.kind != Kind::Whole || !result.is_rebuilt) return false;
    const Facts operand = of(node.data());
    if (operand.kind == Kind::Given) return false;
    // Only positions have such a proved bound; an input that is cast may be a mask.
    const double largest =
        operand.divisor ? operand.largest_dividend : bounds_.of(node.lhs()).magnitude();
    return largest > kLargestWholeHalf && largest <= kLargestWholeFloat;
  }

  /// The operand of a comparison that is one of many thresholds, of which some always lie close to
  /// a feature; else null.
  Value looked_up_threshold(const Node& node) {
    if (!is_comparison(node) || node.lhs() == node.rhs()) return {};
    for (const int side : {0, 1}) {
      const Value threshold = node.inputs[side];
      const Value feature = node.inputs[1 - side];
      if (feature->constant) continue;
      const bool is_table = threshold.is_constant() && !uniform_number(threshold);
      if (is_table && of(feature).kind == Kind::Given) return threshold;
      if (threshold->constant) continue;
      if (of(threshold).is_looked_up && of(feature).kind != Kind::Whole) return threshold;
    }
    return {};
  }

  /// Marks what such thresholds are chosen by, back to the comparisons. That finds the root of a
  /// tree, whose own threshold is a plain constant.
  Span<const bool> choosers_of_thresholds() {
    const Span<bool> marks = graph_.arena.array<bool>(graph_.tensor_count);
    for_each_node(graph_.main, [&](const Node& node) {
      if (const Value threshold = looked_up_threshold(node)) marks[threshold->id] = true;
    });
    mark_sources(graph_, marks, [&](const Node& node, int operand) {
      const Value x = node.inputs[operand];
      return !is_comparison(node) && (!is_float(x.type()) || facts_.get(x).is_looked_up);
    });
    return marks;
  }

  /// Whether half precision could change an index or a comparison that the node gives.
  bool would_change(const Node& node, bool chooses_threshold) {
    const Value a = node.input(0);
    if (!a || a.type() != Type::Float32 || a.is_symbolic()) return false;
    if (node.is(Builtin::Cast) && is_integer(node.output().type())) {
      // GridSample and its like find the neighbours of a point, whose mean hardly moves with it.
      if (node.precision == Precision::Delicate && !is_large(a)) return false;
      return divisor_of(a) || of(a).kind == Kind::Given || of(a).is_fragile;
    }
    if (picks_positions(node)) return is_integral(a) && of(a).is_fragile && !of(a).is_clamped;
    if (!is_comparison(node)) return splits_positions(node);
    const Value b = node.rhs();
    if (looked_up_threshold(node)) return true;
    if (chooses_threshold && (of(a).kind != Kind::Whole || of(b).kind != Kind::Whole)) return true;
    if (is_rounded(a) || is_rounded(b)) return false;
    // Rounding keeps a number on its side of a sound constant, unless it was computed.
    const auto is_sound_constant = [&](Value x) { return x.is_constant() && !of(x).is_fragile; };
    const auto is_only_cast = [](Value x) {
      return before_rearrangements(x).made_by(Builtin::Cast);
    };
    if ((is_sound_constant(a) && is_only_cast(b)) || (is_sound_constant(b) && is_only_cast(a)))
      return false;
    return of(a).is_fragile || of(b).is_fragile;
  }

  Value twin_of(Value x, Type type) {
    if (const Value twin = facts_.get(x).twin) return cast(twin, type);
    const bool may_be_infinite =
        is_integer(type) && !x->constant && proved_range(x).magnitude() > kFiniteLimit;
    return cast(may_be_infinite ? finite(x) : x, type);
  }

  static Value finite(Value x) { return minimum(maximum(x, -kFiniteLimit), kFiniteLimit); }

  /// The type that holds the node's data and its result.
  Type exact_type(const Node& node) {
    Range range = is_float(node.output().type()) ? bounds_.of(node.output()) : Range();
    for (int i = 0; i < node.inputs.size(); ++i) {
      if (!carries_data(node, i)) continue;
      const Value x = node.inputs[i];
      if (is_float(x.type()) && (of(x).kind != Kind::Whole || !has_integer_twin(x)))
        return Type::Float64;
      range = range.with(bounds_.of(x));
    }
    return range.lies_within(range_of_type(Type::Int32)) ? Type::Int32 : Type::Int64;
  }

  /// A division of int64 rests on floats, which a GPU would round. So an int32 that has been given
  /// a small addend, as a length is for its padding, saturates instead of becoming one.
  Value dividend_twin(Value x, Value divisor) {
    const double largest = bounds_.of(x).with(bounds_.of(divisor)).magnitude();
    if (largest < INT32_MAX) return twin_of(x, Type::Int32);
    const Value wide = twin_of(x, Type::Int64);
    const bool nearly_fits = !graph_.backend().computes_in_int64 && largest < 0x1p31 + 0x1p16;
    return nearly_fits ? cast(clamp(wide, -INT32_MAX, INT32_MAX), Type::Int32) : wide;
  }

  void rebuild_quotient(const Node& node, Facts& quotient) {
    const Value a = node.lhs();
    const Value b = node.rhs();
    if (node.has(Trait::kScales)) {
      quotient.dividend = dividend_twin(a, quotient.divisor);
      return;
    }
    const bool is_first = bool(divisor_of(a));
    const Facts operand = of(is_first ? a : b);
    const Value own = operand.addend ? operand.addend : scalar(graph_, Type::Int32, 0);
    const Range range = bounds_.of(a).with(bounds_.of(b)).with(bounds_.of(node.output()));
    const Type type = range.magnitude() < INT32_MAX ? Type::Int32 : Type::Int64;
    const Value left = is_first ? cast(own, type) : twin_of(a, type);
    const Value right = is_first ? twin_of(b, type) : cast(own, type);
    const bool subtracts = node.is(Builtin::Sub);
    quotient.dividend = subtracts && !is_first ? -operand.dividend : operand.dividend;
    quotient.addend = subtracts ? left - right : left + right;
  }

  /// A quotient as a cast, FLOOR or CEIL makes it whole.
  Value rounded_quotient(const Node& rounding) {
    const Facts quotient = of(rounding.data());
    const Value a = quotient.dividend;
    const Value b = twin_of(quotient.divisor, a.type());
    const auto with_addend = [&](Value whole) {
      if (!quotient.addend) return whole;
      const Type type = whole.type() == Type::Int64 ? Type::Int64 : quotient.addend.type();
      return cast(whole, type) + cast(quotient.addend, type);
    };
    if (rounding.is(Builtin::Floor)) return with_addend(floor_div(a, b));
    if (rounding.is(Builtin::Ceil)) return with_addend(-floor_div(-a, b));
    if (!quotient.addend) return a / b;
    const Value below = with_addend(floor_div(a, b));
    return select(below < 0, with_addend(-floor_div(-a, b)), below);
  }

  /// FLOOR, CEIL or ROUND of a float64, from the cast that truncates it.
  static Value rounded_float64(const Node& rounding, Value x) {
    const auto one_if = [](Value condition) { return cast(condition, Type::Int64); };
    const Value truncated = cast(x, Type::Int64);
    if (rounding.is(Builtin::Ceil)) return truncated + one_if(x > cast(truncated, x.type()));
    const Value below = truncated - one_if(x < cast(truncated, x.type()));
    if (rounding.is(Builtin::Floor)) return below;
    const Value middle = wide::times_power_of_two(cast(below * 2 + 1, x.type()), -1);
    return below + one_if(x > middle) +
           one_if(equal(x, middle)) * floor_mod(below, scalar_like(below, 2));
  }

  Value rebuilt(const Node& node) {
    const Value x = node.data();
    if ((is_rounding(node) || node.is(Builtin::Cast)) && divisor_of(x))
      return rounded_quotient(node);
    const Type type = exact_type(node);
    if (node.is(Builtin::Cast) && !is_float(x.type())) return cast(x, type);
    // A cast straight to int32 would run in half precision again.
    if (node.is(Builtin::Cast))
      return cast(cast(twin_of(x, type), is_float(type) ? Type::Int64 : type),
                  node.output().type());
    if (type == Type::Float64 && !has_bitcast(graph_))
      unsupported(graph_, {"half precision would change its index or threshold, and avoiding that "
                           "needs --runtime-version 2.13 or later"});
    if (is_rounding(node))
      return is_float(type) ? rounded_float64(node, finite(twin_of(x, type))) : twin_of(x, type);
    if (node.is(Builtin::FullyConnected))
      return activated(half_selections::picked_from(twin_of(x, type), node), node.activation());
    if (node.is(Builtin::Square)) return square(twin_of(x, type));
    if (node.is(Builtin::Abs)) return abs(twin_of(x, type));
    if (is_activation(node)) return activated(twin_of(x, type), node.primitive->as_activation);
    Node plain = node;
    plain.options = graph_.arena.copy(node.options);
    if (node.activation() != Activation::None)
      set_option(plain, option::kActivation, Activation::None);
    const Value y = on_other_data(plain, [&](int i) { return twin_of(node.inputs[i], type); })[0];
    return activated(y, node.activation());
  }

  /// What takes the place of a node that half precision would change.
  Span<Value> exact_results(const Node& node) {
    if (picks_positions(node)) {
      const Type type = exact_type(node);
      return in_carrier(
          node, [&](Value x) { return twin_of(x, type); },
          [](Value y) { return cast(y, Type::Float32); });
    }
    const Value y = node.output();
    Facts facts = of(y);
    if (!facts.twin) facts.twin = rebuilt(node);
    const Value result = cast(facts.twin, y.type());
    if (y.type() == Type::Float32) {
      facts_[result] = facts;
      bounds_.inherit(result, y);
    }
    return graph_.arena.array(1, result);
  }

  static Value activated(Value x, Activation activation) {
    return clamp(x, bounds_of(activation).low, bounds_of(activation).high);
  }

  Graph& graph_;
  GraphRanges<ProvedRange> bounds_{graph_, kClampedFloats};
  GraphRanges<GuessedRange> usual_{graph_, kUsualFloats};  ///< Only says what is worth a twin.
  TensorMap<Facts> facts_{graph_};
};

}  // namespace half_indices

namespace passes {

struct KeepIndicesExact : Pass {
  static constexpr std::string_view name = "KeepIndicesExact";

  static void run(Graph& graph) {
    if (!may_compute_in_half(graph)) return;
    apply_lowering(graph, &half_angles::wave_of_positions);
    prune_if_changed(graph);
    half_indices::Rebuilder(graph).run();
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
