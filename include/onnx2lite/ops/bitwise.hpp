// Operators on bits. TFLite has only XOR and a right shift, on 32 bits at most.
#pragma once

#include "onnx2lite/import/call.hpp"
#include "onnx2lite/primitives/gather.hpp"
#include "onnx2lite/primitives/wide_division.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace bitwise {

/// From (a + b) / 2 = (a & b) + (a ^ b) / 2, halved first so that nothing overflows.
inline Value bitwise_and(Value a, Value b) {
  const auto half = [](Value x) { return right_shift(x, scalar_like(x, 1)); };
  return half(a) + half(b) + minimum(a - half(a) * 2, b - half(b) * 2) - half(bitwise_xor(a, b));
}

inline Value bitwise_or(Value a, Value b) {
  return bitwise_xor(bitwise_xor(a, b), bitwise_and(a, b));
}

/// Works on int32: on the two halves of a 64-bit type, and on the others widened.
template <Value (*Function)(Value, Value)>
struct OnWords {
  static Value build(Call& call) {
    const Value a = call.input(0);
    const Value b = call.input(1);
    pointwise::require_same_type(a, b);
    call.require(is_integer(a.type()), {"the inputs must be integers, not ", a.type()});
    const bool is_wide = size_of(a.type()) == 8;
    const bool lacks_int64 =
        !call.graph.backend().computes_in_int64 && !(a->constant && b->constant);
    if (is_wide && lacks_int64) {
      // NarrowIntegers then sees whether the values fit.
      const auto fits = [](Value x) { return !x.is_constant() || fits_int32(x); };
      if (a.type() == Type::Int64 && fits(a) && fits(b)) return Function(a, b);
      require_narrowing(call.graph, {"this target has no 64-bit integers"});
    }
    if (!is_wide || lacks_int64)
      return cast(Function(cast(a, Type::Int32), cast(b, Type::Int32)), a.type());
    const auto halves = [](Value x) {
      return emit(kBitcast, {x}, {Type::Int32, x.shape() + Shape{2}});
    };
    const Value y = Function(halves(a), halves(b));
    return emit(kBitcast, {y}, {a.type(), y.shape().first(y.rank() - 1)});
  }
};

/// 2^count for counts from 0 to 64, wrapped into `type`.
inline Value power_of_two(Value count, Type type) {
  const Value powers =
      tabulate(count.graph(), type, {65}, [](int64_t i) { return i < 64 ? uint64_t{1} << i : 0; });
  return gather(powers, count, 0);
}

/// As int32. Any count outside the type's width shifts everything out, as 64 does.
inline Value shift_count(Value given) {
  const Value count = cast(given, holds(Type::Int32, given.type()) ? Type::Int32 : Type::Int64);
  const Value is_within = logical_and(count >= 0, count < size_of(given.type()) * 8);
  return cast(select(is_within, count, 64), Type::Int32);
}

/// For the types that RIGHT_SHIFT lacks.
inline Value wide_right_shift(Value x, Value count) {
  const Value wide = cast(x, Type::Int64);
  const Value is_negative = cast(wide < 0, Type::Int64);
  const Value quotient = exact_floor_div(wide, power_of_two(minimum(count, 62), Type::Int64));
  const Value shifted = select(count > 62, -is_negative, quotient);
  if (x.type() != Type::Uint64) return cast(shifted, x.type());
  return cast(shifted + is_negative * power_of_two(64 - count, Type::Int64), x.type());
}

/// The first step clears the bit that int32 takes for a sign.
inline Value unsigned_right_shift(Value x, Value count) {
  const Value word = cast(x, Type::Int32);
  const Value top_bit = cast(word < 0, Type::Int32) * INT32_MIN;
  const Value half = right_shift(word, scalar_like(word, 1)) - top_bit;
  const Value shifted = right_shift(half, minimum(maximum(count - 1, 0), 31));
  return cast(select(count > 0, shifted, word), x.type());
}

}  // namespace bitwise

namespace ops {

struct BitwiseAnd : bitwise::OnWords<bitwise::bitwise_and> {
  static constexpr OpInfo info{"BitwiseAnd", 18, "", "BITWISE_XOR RIGHT_SHIFT"};
};
struct BitwiseOr : bitwise::OnWords<bitwise::bitwise_or> {
  static constexpr OpInfo info{"BitwiseOr", 18, "", "BITWISE_XOR RIGHT_SHIFT"};
};
struct BitwiseXor : bitwise::OnWords<bitwise_xor> {
  static constexpr OpInfo info{"BitwiseXor", 18, "", "BITWISE_XOR"};
};

struct BitwiseNot {
  static constexpr OpInfo info{"BitwiseNot", 18, "", "SUB"};
  static Value build(Call& call) {
    return integer_scalar(call.graph, call.input(0).type(), -1) - call.input(0);
  }
};

struct BitShift {
  static constexpr OpInfo info{"BitShift", 11, "direction", "MUL RIGHT_SHIFT"};
  static Value build(Call& call) {
    const Value x = call.input(0);
    call.require(is_integer(x.type()), {"the inputs must be integers, not ", x.type()});
    pointwise::require_same_type(x, call.input(1));
    const Value count = bitwise::shift_count(call.input(1));
    if (call.choice("direction", "LEFT RIGHT") == "LEFT")
      return x * bitwise::power_of_two(count, x.type());
    if (!holds(Type::Int32, x.type()) && call.graph.backend().computes_in_int64)
      return bitwise::wide_right_shift(x, count);
    if (x.type() == Type::Uint32) return bitwise::unsigned_right_shift(x, count);
    return right_shift(x, cast(minimum(count, 31), x.type()));
  }
};

struct BitCast {
  static constexpr OpInfo info{"BitCast", 26, "to", "BITCAST"};
  static void build(Call& call) {
    require_whole_bytes(call.graph, call.operand(0).bits);
    const Value x = cast(call.input(0), call.operand(0).declared);
    const Type type = element_type(call.graph, call.integer("to"));
    call.require(size_of(type) == size_of(x.type()), {x.type(), " and ", type, " differ in width"});
    if (size_of(type) == 8 && type != x.type() && !call.graph.backend().computes_in_int64)
      call.unsupported({"this target has no 64-bit integers"});
    call.set_typed_output(0, bitcast(x, type));
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END
