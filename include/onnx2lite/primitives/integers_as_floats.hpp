// For operators that mix integers with fractions. They compute in float32, whose whole numbers have
// gaps from 2^24 on.
#pragma once

#include "onnx2lite/primitives/arithmetic.hpp"

ONNX2LITE_DETAIL_BEGIN

inline constexpr double kLargestWholeFloat = 0x1p24;

/// The integers of `x` are known to be no larger than this.
inline double largest_magnitude(Value x) {
  const Node* cast = before_rearrangements(x).made_by(Builtin::Cast);
  const Type source = cast ? cast->data().type() : x.type();
  const Type type = holds(x.type(), source) ? source : x.type();
  const double of_type = std::ldexp(1.0, 8 * size_of(type));
  if (!x.is_constant()) return of_type;
  return std::min(of_type, range_of_constant(x).magnitude());
}

/// Refuses integers that float32 may round.
inline Value as_floats(Value x) {
  if (is_float(x.type())) return x;
  if (largest_magnitude(x) > kLargestWholeFloat)
    require_narrowing(x.graph(), {"it mixes ", x.type(),
                                  " with fractions, and float32 rounds integers from 2^24 on"});
  return cast(x, Type::Float32);
}

ONNX2LITE_DETAIL_END
