// Division of int64, for which TFLite has a remainder but no quotient.
#pragma once

#include "onnx2lite/primitives/logic.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Whether the quotient of integers is negative and not whole.
inline Value is_negative_fraction(Value a, Value b) {
  return logical_and(not_equal(floor_mod(a, b), 0), not_equal(a < 0, b < 0));
}

/// The remainder with the dividend's sign.
inline Value truncated_remainder(Value a, Value b) {
  return floor_mod(a, b) - select(is_negative_fraction(a, b), b, 0);
}

/// a / b for int64, rounded towards zero.
inline Value exact_truncated_div(Value a, Value b) {
  // What is left divides evenly. Each estimate in float gets 21 more bits of the quotient right.
  // XNNPACK would compute a DIV in half precision where that is allowed, but takes no FLOOR_DIV.
  constexpr int kEstimates = 3;
  const Value divisor = cast(b, Type::Float32);
  Value rest = a - truncated_remainder(a, b);
  Value quotient = scalar_like(a, 0);
  for (int i = 0; i < kEstimates; ++i) {
    const Value estimate = cast(floor_div(cast(rest, Type::Float32), divisor), Type::Int64);
    quotient = quotient + estimate;
    rest = rest - estimate * b;
  }
  // The last estimate may be one short.
  return quotient + cast(not_equal(rest, 0), Type::Int64);
}

/// a / b, rounded down, with all 64 bits.
inline Value exact_floor_div(Value a, Value b) {
  if (a.type() != Type::Int64) return floor_div(a, b);
  if (is_all(b, 1) && b.rank() <= a.rank() && b.size() == 1) return a;
  return exact_truncated_div(a, b) - cast(is_negative_fraction(a, b), Type::Int64);
}

/// Whether integers are known to be within int32, as sizes and positions are.
inline bool fits_int32(Value x, int steps = 6) {
  if (holds(Type::Int32, x.type())) return true;
  if (x.is_symbolic())
    return all_of(dims_in(x), [](Dim dim) {
      return dim.is_known() ? std::abs(dim.number()) <= INT32_MAX : as_atom(dim) != nullptr;
    });
  if (x.is_constant()) return range_of_constant(x).magnitude() <= INT32_MAX;
  const Node* node = steps > 0 ? x->producer : nullptr;
  if (!node || node->is(Builtin::Concatenation)) return false;
  if (node->is(Builtin::Where)) return true;
  const bool keeps_size =
      node->has(Trait::kView) || is_any_of(*node, {Builtin::Cast, Builtin::Gather, Builtin::Div});
  return keeps_size && !is_float(node->data().type()) && fits_int32(node->data(), steps - 1);
}

ONNX2LITE_DETAIL_END
