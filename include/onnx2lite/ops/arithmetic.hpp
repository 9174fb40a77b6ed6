// Arithmetic, comparisons and logic.
#pragma once

#include "onnx2lite/import/call.hpp"
#include "onnx2lite/primitives/float_sizes.hpp"
#include "onnx2lite/primitives/infinity.hpp"
#include "onnx2lite/primitives/integers_as_floats.hpp"
#include "onnx2lite/primitives/jumps.hpp"
#include "onnx2lite/primitives/wide_division.hpp"

ONNX2LITE_DETAIL_BEGIN

template <Value (*Function)(Value)>
struct Unary {
  static Value build(Call& call) { return Function(call.input(0)); }
};

template <Value (*Function)(Value)>
struct Stepwise {
  static Value build(Call& call) { return may_be_size(Function(before_jump(call.input(0)))); }
};

/// A cast as the model asks for it.
inline Value converted(Value x, Type type) {
  return cast_size(is_float(type) ? x : before_jump(held_in_float(x)), type);
}

/// Before opset 7 the second operand may line up with the first from "axis" on.
inline Value second_operand(const Call& call) {
  const Value a = call.input(0);
  const Value b = call.input(1);
  if (!call.has("axis") || !call.flag("broadcast")) return b;
  return reshape(b, b.shape() + ones(a.rank() - call.axis_of(a, 0) - b.rank()));
}

template <Value (*Function)(Value, Value)>
struct Binary {
  static Value build(Call& call) { return Function(call.input(0), second_operand(call)); }
};

/// Exporters also test for infinity by comparing with it, and for NaN by comparing x with x.
template <Value (*Function)(Value, Value)>
struct Comparison {
  static Value build(Call& call) {
    const Value a = call.input(0);
    const Value b = second_operand(call);
    if (!is_float(a.type())) return Function(a, b);
    if (a == b) {
      const Value of_equals = Function(scalar_like(a, 0), scalar_like(a, 0));
      return logical_and(logical_not(is_nan(a)), of_equals);
    }
    const auto is_infinity = [](Value x) { return std::isinf(uniform_number(x).value_or(0)); };
    if (is_infinity(a) || is_infinity(b)) keep_tested_nans(call.graph);
    if (is_infinity(b)) return Function(with_true_infinities(a), b);
    if (is_infinity(a)) return Function(a, with_true_infinities(b));
    return may_be_size(Function(before_jump(a), before_jump(b)));
  }
};

template <Value (*Function)(Value, Value)>
struct Variadic {
  static Value build(Call& call) {
    Value result = call.input(0);
    for (const Value x : call.inputs().from(1)) result = Function(result, x);
    return result;
  }
};

namespace ops {

struct Add : Binary<(operator+)> {
  static constexpr OpInfo info{"Add", 1, "axis broadcast", "ADD"};
};
struct Sub : Binary<(operator-)> {
  static constexpr OpInfo info{"Sub", 1, "axis broadcast", "SUB"};
};
struct Mul : Binary<(operator*)> {
  static constexpr OpInfo info{"Mul", 1, "axis broadcast", "MUL"};
};
struct Div {
  static constexpr OpInfo info{"Div", 1, "axis broadcast", "DIV"};
  static Value build(Call& call) {
    const Value a = call.input(0);
    const Value b = second_operand(call);
    const Value quotient = a / b;
    // DIV takes no int64, and the other targets have none at all.
    const bool is_wide = a.type() == Type::Int64 && call.graph.backend().computes_in_int64;
    if (!is_wide || quotient->constant || quotient == a) return quotient;
    if (!fits_int32(a) || !fits_int32(b)) return traced_as(quotient, exact_truncated_div(a, b));
    return cast(cast(a, Type::Int32) / cast(b, Type::Int32), Type::Int64);
  }
};
struct Sum : Variadic<(operator+)> {
  static constexpr OpInfo info{"Sum", 1, "", "ADD"};
};
struct Max : Variadic<maximum> {
  static constexpr OpInfo info{"Max", 1, "", "MAXIMUM"};
};
struct Min : Variadic<minimum> {
  static constexpr OpInfo info{"Min", 1, "", "MINIMUM"};
};
struct Neg : Unary<(operator-)> {
  static constexpr OpInfo info{"Neg", 1, "", "NEG"};
};
struct Abs : Unary<abs> {
  static constexpr OpInfo info{"Abs", 1, "", "ABS"};
};
struct Sign : Stepwise<sign> {
  static constexpr OpInfo info{"Sign", 9, "", "SIGN"};
};
struct Floor : Stepwise<floor> {
  static constexpr OpInfo info{"Floor", 1, "", "FLOOR"};
};
struct Ceil : Stepwise<ceil> {
  static constexpr OpInfo info{"Ceil", 1, "", "CEIL"};
};
struct Round : Stepwise<round> {
  static constexpr OpInfo info{"Round", 11, "", "ROUND"};
};
struct Sqrt : Unary<sqrt> {
  static constexpr OpInfo info{"Sqrt", 1, "", "SQRT"};
};
struct Exp : Unary<exp> {
  static constexpr OpInfo info{"Exp", 1, "", "EXP"};
};
struct Log : Unary<log> {
  static constexpr OpInfo info{"Log", 1, "", "LOG"};
};
struct Erf : Unary<erf> {
  static constexpr OpInfo info = delicate({"Erf", 9, "", "TANH MUL ADD"});
};

struct Mean {
  static constexpr OpInfo info{"Mean", 1, "", "ADD DIV"};
  static Value build(Call& call) { return Sum::build(call) / call.input_count(); }
};

struct Reciprocal {
  static constexpr OpInfo info{"Reciprocal", 1, "", "DIV"};
  static Value build(Call& call) { return 1 / call.input(0); }
};

struct Mod {
  static constexpr OpInfo info{"Mod", 10, "fmod", "FLOOR_MOD"};
  static Value build(Call& call) {
    const Value a = before_jump(call.input(0));
    const Value b = before_jump(call.input(1));
    if (!call.flag("fmod") || is_unsigned(a.type())) return floor_mod(a, b);
    if (is_float(a.type()) || a.is_symbolic()) return floor_mod(abs(a), abs(b)) * sign(a);
    // The lowest integer has no magnitude, and its remainder by -1 traps.
    return truncated_remainder(a, select(equal(b, -1), 1, b));
  }
};

struct Pow {
  static constexpr OpInfo info{"Pow", 1, "axis broadcast", "POW"};
  static Value build(Call& call) {
    const Value x = call.input(0);
    Value exponent = second_operand(call);
    const Type type = x.type();
    if (is_float(type)) return of_floats(x, exponent);
    if (is_float(exponent.type())) {
      // Float32 holds neither the integers nor their powers.
      if (!exponent.is_constant() || !holds_whole_numbers(exponent))
        return cast_size(pow(cast(x, Type::Float64), cast(exponent, Type::Float64)), type);
      exponent = cast(exponent, type);
    }
    if (!holds(type, exponent.type()) && !fits_int32(exponent))
      exponent = with_small_magnitude(exponent);
    if (!may_be_negative(exponent)) return pow(x, cast(exponent, type));
    // POW takes no negative exponent for integers. It leaves a fraction, except of 1 and -1.
    const Value is_whole = logical_or(exponent >= 0, equal(abs(x), 1));
    return select(is_whole, pow(x, cast(abs(exponent), type)), 0);
  }

 private:
  /// A large integer is even as a float, which would lose the sign of an odd power.
  static Value of_floats(Value x, Value exponent) {
    const Value power = pow(x, cast(exponent, x.type()));
    if (is_float(exponent.type()) || largest_magnitude(exponent) <= kLargestWholeFloat)
      return power;
    const Value is_negative = x < 0;
    if (is_all(is_negative, 0)) return power;
    const Value is_odd = not_equal(floor_mod(exponent, 2), 0);
    return select(logical_and(is_negative, is_odd), -abs(power), power);
  }

  /// Beyond 64, only the sign and parity of an exponent tell powers that fit apart.
  static Value with_small_magnitude(Value exponent) {
    const Value parity = floor_mod(exponent, 2);
    const Value below = minimum(exponent, parity + 64);
    return is_signed(exponent.type()) ? maximum(below, parity - 64) : below;
  }

  static bool may_be_negative(Value x) {
    return is_signed(x.type()) && (!x.is_constant() || range_of_constant(x).low < 0);
  }
};

struct Equal : Comparison<equal> {
  static constexpr OpInfo info{"Equal", 1, "axis broadcast", "EQUAL"};
};
struct Less : Comparison<(operator<)> {
  static constexpr OpInfo info{"Less", 1, "axis broadcast", "LESS"};
};
struct Greater : Comparison<(operator>)> {
  static constexpr OpInfo info{"Greater", 1, "axis broadcast", "LESS"};
};
struct LessOrEqual : Comparison<(operator<=)> {
  static constexpr OpInfo info{"LessOrEqual", 12, "", "LESS_EQUAL"};
};
struct GreaterOrEqual : Comparison<(operator>=)> {
  static constexpr OpInfo info{"GreaterOrEqual", 12, "", "LESS_EQUAL"};
};
struct And : Binary<logical_and> {
  static constexpr OpInfo info{"And", 1, "axis broadcast", "LOGICAL_AND"};
};
struct Or : Binary<logical_or> {
  static constexpr OpInfo info{"Or", 1, "axis broadcast", "LOGICAL_OR"};
};
struct Xor : Binary<not_equal> {
  static constexpr OpInfo info{"Xor", 1, "axis broadcast", "NOT_EQUAL"};
};
struct Not : Unary<logical_not> {
  static constexpr OpInfo info{"Not", 1, "", "LOGICAL_NOT"};
};
struct IsNaN : Unary<is_nan> {
  static constexpr OpInfo info{"IsNaN", 9, "", "NOT_EQUAL"};
};

struct Where {
  static constexpr OpInfo info{"Where", 9, "", "SELECT_V2"};
  static Value build(Call& call) { return select(call.input(0), call.input(1), call.input(2)); }
};

struct IsInf {
  static constexpr OpInfo info{"IsInf", 10, "detect_negative detect_positive", "EQUAL"};
  static Value build(Call& call) {
    const Value x = with_true_infinities(call.input(0));
    const bool negative = call.flag("detect_negative", true);
    const bool positive = call.flag("detect_positive", true);
    if (negative != positive) return equal(x, negative ? -HUGE_VAL : HUGE_VAL);
    return negative ? is_infinite(x) : full(call.graph, Type::Bool, x.shape(), 0);
  }
};

struct Cast {
  static constexpr OpInfo info{"Cast", 6, "to saturate round_mode", "CAST",
                               "no strings, float8 or 4-bit types"};
  static void build(Call& call) {
    call.set_typed_output(0,
                          converted(call.input(0), element_type(call.graph, call.integer("to"))));
  }
};

struct CastLike {
  static constexpr OpInfo info{"CastLike", 15, "saturate round_mode", "CAST", "as Cast"};
  static void build(Call& call) {
    require_whole_bytes(call.graph, call.operand(1).bits);
    call.set_typed_output(0, converted(call.input(0), call.operand(1).declared));
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END
