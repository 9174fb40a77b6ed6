// Division and casts of unsigned integers, from those of signed ones. The upper half of the numbers
// look negative there, so they are halved first.
#pragma once

#include "onnx2lite/ir/node_axes.hpp"
#include "onnx2lite/passes/legalize/wide/keys.hpp"
#include "onnx2lite/primitives/reduce.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace wide {

/// Half of the unsigned number whose bits are given.
inline Value unsigned_half(Value bits) {
  const Value half = floor_div(bits, scalar_like(bits, 2));
  return select(bits < 0,
                half + integer_scalar(bits.graph(), bits.type(), lowest_integer(bits.type())),
                half);
}

/// Twice the quotient of the half is right, or one too small.
inline Value unsigned_quotient(Value dividend, Value divisor) {
  const Type type = dividend.type();
  const Type signed_type = type == Type::Uint32 ? Type::Int32 : Type::Int64;
  const Value a = bitcast(dividend, signed_type);
  const Value b = bitcast(divisor, signed_type);
  const Value even = select(b < 0, 0, floor_div(unsigned_half(a), select(b < 0, 1, b)) * 2);
  const Value rest = bitcast(a - even * b, type);
  return bitcast(even + cast(rest >= divisor, signed_type), type);
}

/// Twice or half a normal number. A float64 has no arithmetic, so its exponent is counted on.
inline Value times_power_of_two(Value x, int exponent) {
  if (x.type() != Type::Float64) return x * std::ldexp(1.0, exponent);
  return bitcast(bitcast(x, Type::Int64) + std::ldexp(exponent, 52), x.type());
}

inline bool casts_between_uint64_and_float(const Node& node) {
  if (!node.is(Builtin::Cast)) return false;
  const Type from = node.data().type();
  const Type to = node.output().type();
  return (from == Type::Uint64 && is_float(to)) || (is_float(from) && to == Type::Uint64);
}

inline Value unsigned_cast(Value x, Type type) {
  const Type given = is_float(type) ? type : x.type();
  const Type real = given == Type::Float64 ? given : Type::Float32;
  if (is_float(type)) {
    const Value bits = bitcast(x, Type::Int64);
    // The last bit still decides a tie.
    const Value is_lost = equal(floor_mod(bits, scalar_like(bits, 4)), 1);
    const Value half = unsigned_half(bits) + cast(is_lost, Type::Int64);
    const Value large = times_power_of_two(cast(half, real), 1);
    return cast(select(bits < 0, large, cast(bits, real)), type);
  }
  x = cast(x, real);
  const Value large = cast(times_power_of_two(x, -1), Type::Int64) * 2;
  return bitcast(select(x >= 0x1p63, large, cast(x, Type::Int64)), type);
}

/// Null if there is no exact form.
inline Value of_uint64(const Node& node) {
  const Value a = node.input(0);
  const Value b = node.input(1);
  if (is_any_of(node, {Builtin::Div, Builtin::FloorDiv})) return unsigned_quotient(a, b);
  if (node.is(Builtin::FloorMod)) return a - unsigned_quotient(a, b) * b;
  if (!node.is(Builtin::Mean)) return {};
  return reduce_sum(a, axes_in(b)) / cast(dim_scalar(a.graph(), count_of_terms(node)), a.type());
}

}  // namespace wide
ONNX2LITE_DETAIL_END
