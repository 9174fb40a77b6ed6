// Arithmetic, comparisons and logic.
#pragma once

#include "onnx2lite/import/call.hpp"
#include "onnx2lite/primitives/functions.hpp"
#include "onnx2lite/primitives/logic.hpp"
#include "onnx2lite/primitives/slice.hpp"

ONNX2LITE_DETAIL_BEGIN

template <Value (*Function)(Value)>
struct Unary {
  static Value build(Call& call) { return Function(call.input(0)); }
};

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
struct Div : Binary<(operator/)> {
  static constexpr OpInfo info{"Div", 1, "axis broadcast", "DIV", "int64 is divided in 32 bits"};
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
struct Sign : Unary<sign> {
  static constexpr OpInfo info{"Sign", 9, "", "SIGN"};
};
struct Floor : Unary<floor> {
  static constexpr OpInfo info{"Floor", 1, "", "FLOOR"};
};
struct Ceil : Unary<ceil> {
  static constexpr OpInfo info{"Ceil", 1, "", "CEIL"};
};
struct Round : Unary<round> {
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
  static constexpr OpInfo info{"Erf", 9, "", "TANH MUL ADD"};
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
    const Value a = call.input(0);
    const Value b = call.input(1);
    if (!call.flag("fmod") || is_unsigned(a.type())) return floor_mod(a, b);
    return floor_mod(abs(a), abs(b)) * sign(a);
  }
};

struct Pow {
  static constexpr OpInfo info{"Pow", 1, "axis broadcast", "POW", "int64 is raised in 32 bits"};
  static Value build(Call& call) {
    const Value x = call.input(0);
    const Value exponent = second_operand(call);
    const Type type = is_float(x.type()) || !is_float(exponent.type()) ? x.type() : exponent.type();
    return cast(pow(cast(x, type), cast(exponent, type)), x.type());
  }
};

struct Equal : Binary<equal> {
  static constexpr OpInfo info{"Equal", 1, "axis broadcast", "EQUAL"};
};
struct Less : Binary<(operator<)> {
  static constexpr OpInfo info{"Less", 1, "axis broadcast", "LESS"};
};
struct Greater : Binary<(operator>)> {
  static constexpr OpInfo info{"Greater", 1, "axis broadcast", "LESS"};
};
struct LessOrEqual : Binary<(operator<=)> {
  static constexpr OpInfo info{"LessOrEqual", 12, "", "LESS_EQUAL"};
};
struct GreaterOrEqual : Binary<(operator>=)> {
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

struct Where {
  static constexpr OpInfo info{"Where", 9, "", "SELECT_V2"};
  static Value build(Call& call) { return select(call.input(0), call.input(1), call.input(2)); }
};

struct IsNaN {
  static constexpr OpInfo info{"IsNaN", 9, "", "NOT_EQUAL"};
  static Value build(Call& call) { return not_equal(call.input(0), call.input(0)); }
};

struct IsInf {
  static constexpr OpInfo info{"IsInf", 10, "detect_negative detect_positive", "EQUAL"};
  static Value build(Call& call) {
    const Value x = call.input(0);
    const bool negative = call.flag("detect_negative", true);
    const bool positive = call.flag("detect_positive", true);
    if (negative != positive) return equal(x, negative ? -HUGE_VAL : HUGE_VAL);
    return negative ? equal(abs(x), HUGE_VAL) : full(call.graph, Type::Bool, x.shape(), 0);
  }
};

struct Cast {
  static constexpr OpInfo info{"Cast", 6, "to saturate round_mode", "CAST",
                               "no strings, float8 or 4-bit types"};
  static void build(Call& call) {
    call.set_typed_output(0, cast(call.input(0), element_type(call.graph, call.integer("to"))));
  }
};

struct CastLike {
  static constexpr OpInfo info{"CastLike", 15, "saturate round_mode", "CAST", "as Cast"};
  static void build(Call& call) {
    if (call.operand(1).bits % 8 != 0)
      call.unsupported({"integers of less than 8 bits are supported as weights only"});
    call.set_typed_output(0, cast(call.input(0), call.operand(1).declared));
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END
