// A phone's GPU, and XNNPACK when it is allowed to, hold every float32 tensor in half precision.
// That has whole numbers only up to 2,048. So floats that end as an index, or meet a threshold that
// would move, go round it: whole numbers as integers, and the others as float64, which no
// accelerator takes.
#pragma once

#include "onnx2lite/ir/sources.hpp"
#include "onnx2lite/passes/legalize/wide/compose.hpp"
#include "onnx2lite/primitives/functions.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace half_indices {

inline constexpr double kLargestWhole = 2048;

enum class Kind : uint8_t {
  Rounded,  ///< A result of arithmetic on fractions, which half precision is free to round.
  Whole,
  Given,  ///< Inputs and constants, moved about but not changed.
};

class Rebuilder {
 public:
  explicit Rebuilder(Graph& graph)
      : graph_(graph),
        bounds_(graph, ValueBounds::Inputs::Any),
        facts_(graph.arena.array<Facts>(graph.tensor_count)),
        twins_(graph.arena.array<Value>(graph.tensor_count)) {}

  void run() {
    for (const Value x : graph_.main.inputs) {
      if (x.type() == Type::Float32) facts_[x->id] = {Kind::Given};
    }
    const Span<bool> is_needed = graph_.arena.array<bool>(graph_.tensor_count);
    const Span<bool> is_at_stake = graph_.arena.array<bool>(graph_.tensor_count);
    bool has_work = false;
    for_each_node(graph_.main, [&](const Node& node) {
      if (node.output().type() == Type::Float32) facts_[node.output()->id] = facts_of(node);
      if (!would_change(node)) return;
      has_work = is_at_stake[node.output()->id] = true;
      for (const Value x : node.inputs) is_needed[x->id] = true;
    });
    if (!has_work) return;
    mark_sources(graph_, is_needed, [&](const Node& node, int operand) {
      return facts_[node.output()->id].is_rebuilt && carries_data(node, operand);
    });
    rewrite(graph_, [&](Node& node) {
      const int id = node.output()->id;
      if (is_needed[id] && facts_[id].is_rebuilt) twins_[id] = rebuilt(node);
      if (!is_at_stake[id]) return;
      replace(node, rebuilt(node));
      count_pattern(graph_);
    });
  }

 private:
  struct Facts {
    Kind kind = Kind::Rounded;
    bool is_fragile = false;  ///< Half precision would move it by enough to matter.
    bool is_rebuilt = false;  ///< Its twin is computed from those of its operands, and no cast.
  };

  /// A threshold may move a little, as the scores do, but not onto or past a whole number. One that
  /// stands for infinity may become that.
  static bool is_fragile_number(double number) {
    const double size = std::fabs(number);
    if (size > kLargestWhole) return size < 0x1p100;
    const double distance = std::fabs(number - std::round(number));
    return size >= 0.5 && distance > 0 && distance <= size / kLargestWhole;
  }

  Facts of(Value x) {
    if (x.type() != Type::Float32) return {};
    if (!x.is_constant()) return x->id < facts_.size() ? facts_[x->id] : Facts();
    constexpr int64_t kMostRead = int64_t{1} << 24;
    if (x.size().number() > kMostRead) return {};
    const Array numbers = elements(x);
    Facts facts{folding::holds_whole_numbers(x) ? Kind::Whole : Kind::Given};
    for (int64_t i = 0; i < numbers.size(); ++i)
      facts.is_fragile |= is_fragile_number(numbers.real(i));
    return facts;
  }

  bool is_large(Value x) { return bounds_.of(x).magnitude() > kLargestWhole; }
  bool has_integer_twin(Value x) { return bounds_.of(x).magnitude() < 0x1p62; }

  /// A quotient of whole numbers, of which only the whole part will be read.
  bool is_whole_quotient(const Node& node) {
    return node.is(Builtin::Div) && node.activation() == Activation::None &&
           !bounds_.of(node.inputs[1]).includes(0) && all_of(node.inputs, [&](Value x) {
             return of(x).kind == Kind::Whole && has_integer_twin(x);
           });
  }

  Facts facts_of(const Node& node) {
    const Value x = data_of(node);
    const Value y = node.output();
    if (node.is(Builtin::Cast) && !is_float(x.type()) && !is_quantized(x))
      return {Kind::Whole, is_large(y), true};
    if (is_whole_quotient(node)) return {Kind::Rounded, false, true};
    if (is_rounding(node)) {
      const bool is_quotient =
          node.is(Builtin::Floor) && x->producer && is_whole_quotient(*x->producer);
      return {Kind::Whole, is_quotient, is_quotient};
    }
    const bool picks = only_copies(node) || is_any_of(node, {Builtin::Neg, Builtin::Abs}) ||
                       (wide::only_orders(node) && node.has(Trait::kSelects));
    const bool keeps_whole =
        node.has(Trait::kAdds) || is_activation(node) ||
        is_any_of(node, {Builtin::Mul, Builtin::Square, Builtin::Sum, Builtin::CumSum}) ||
        (node.is(Builtin::FloorMod) && !bounds_.of(node.inputs[1]).includes(0));
    if ((!picks && !keeps_whole) || node.outputs.size() > 1) return {};
    // The thresholds of a forest are looked up in a list, and many of them lie close to a feature.
    const bool is_looked_up = node.is(Builtin::Gather) && x.is_constant() && x.rank() == 1;
    Facts result{Kind::Whole, false, true};
    bool are_bounded = has_integer_twin(y);
    for (int i = node.inputs.size(); i-- > 0;) {
      if (!carries_data(node, i)) continue;
      if (!node.inputs[i]->constant && of(node.inputs[i]).kind == Kind::Rounded) return {};
    }
    for (int i = 0; i < node.inputs.size(); ++i) {
      if (!carries_data(node, i)) continue;
      const Facts operand = of(node.inputs[i]);
      if (operand.kind == Kind::Rounded || (operand.kind == Kind::Given && !picks)) return {};
      if (operand.kind == Kind::Given) result.kind = Kind::Given;
      result.is_fragile |= operand.is_fragile || (is_looked_up && operand.kind == Kind::Given);
      are_bounded &= has_integer_twin(node.inputs[i]);
    }
    if (result.kind == Kind::Given) return result;
    if (!are_bounded) return {Kind::Whole};
    result.is_fragile |= is_large(y);
    return result;
  }

  /// Whether half precision could change the result of a cast to integers, or of a comparison.
  bool would_change(const Node& node) {
    const Value a = node.input(0);
    if (!a || a.type() != Type::Float32 || a.is_symbolic()) return false;
    if (node.is(Builtin::Cast) && is_integer(node.output().type())) {
      if (a->producer && is_whole_quotient(*a->producer)) return true;
      return of(a).kind == Kind::Given ? is_large(a) : of(a).is_fragile;
    }
    if (!is_comparison(node)) return false;
    const Value b = node.inputs[1];
    const auto is_rounded = [&](Value x) {
      return !x.is_constant() && of(x).kind == Kind::Rounded;
    };
    if (is_rounded(a) || is_rounded(b) || of(a).kind == Kind::Rounded ||
        of(b).kind == Kind::Rounded)
      return false;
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
    const Value twin = x->id < twins_.size() ? twins_[x->id] : Value();
    return cast(twin ? twin : x, type);
  }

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
    return lies_within(range, range_of_type(Type::Int32)) ? Type::Int32 : Type::Int64;
  }

  /// The whole part of a quotient, rounded down or towards zero.
  Value whole_part(const Node& quotient, bool is_floored) {
    const Type type = exact_type(quotient);
    const Value a = twin_of(quotient.inputs[0], type);
    const Value b = twin_of(quotient.inputs[1], type);
    return is_floored ? floor_div(a, b) : a / b;
  }

  Value rebuilt(const Node& node) {
    if (node.is(Builtin::Div)) return {};
    const Value x = node.inputs[0];
    if (x.made_by(Builtin::Div) && is_any_of(node, {Builtin::Floor, Builtin::Cast})) {
      const Value whole = whole_part(*x->producer, node.is(Builtin::Floor));
      return node.is(Builtin::Cast) ? cast(whole, node.output().type()) : whole;
    }
    const Type type = exact_type(node);
    if (node.is(Builtin::Cast) && !is_float(x.type())) return cast(x, type);
    // A cast straight to int32 would run in half precision again.
    if (node.is(Builtin::Cast))
      return cast(twin_of(x, is_float(type) ? Type::Int64 : type), node.output().type());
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

  static Value activated(Value x, Activation activation) {
    if (activation == Activation::None) return x;
    if (activation == Activation::ReluN1To1) return clamp(x, -1, 1);
    return clamp(x, 0, activation == Activation::Relu6 ? 6 : HUGE_VAL);
  }

  Graph& graph_;
  ValueBounds bounds_;
  Span<Facts> facts_;  ///< By tensor id.
  Span<Value> twins_;  ///< By tensor id: the same numbers in an exact type.
};

}  // namespace half_indices

namespace passes {

struct KeepIndicesExact : Pass {
  static constexpr std::string_view name = "KeepIndicesExact";
  static constexpr Stage stage = Stage::Integers;

  static void run(Graph& graph) {
    if (!wide::may_compute_in_half(graph)) return;
    prune_if_changed(graph);
    half_indices::Rebuilder(graph).run();
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
