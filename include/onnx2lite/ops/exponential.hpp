// Logarithms and exponentials that stay accurate near 0.
#pragma once

#include "onnx2lite/import/call.hpp"
#include "onnx2lite/ops/arithmetic.hpp"
#include "onnx2lite/primitives/functions.hpp"
#include "onnx2lite/primitives/logic.hpp"

ONNX2LITE_DETAIL_BEGIN

/// A float64 near -1 would be rounded before the sum. From -1 to -0.5 its bits count steps of
/// 2^-53.
inline Value one_plus(Value x) {
  if (x.type() != Type::Float64 || !x.graph().backend().computes_in_int64) return x + 1;
  const Value steps = bitcast(scalar_like(x, -1), Type::Int64) - bitcast(x, Type::Int64);
  return select(x < -0.5, cast(steps, x.type()) * 0x1p-53, x + 1);
}

/// log(1 + x), given that `sum`, which has rounded a small x away. Infinity and NaN go round LOG:
/// XNNPACK's kernel for AVX2 gives about 88 for both.
inline Value log1p(Value x, Value sum) {
  return select(abs(x) < 0.5, log1p_of_fraction(x), select(x < HUGE_VAL, log(sum), x));
}

inline Value log_of_one_plus(Value x) { return log1p(x, one_plus(x)); }

inline Value exp_minus_one(Value x) {
  const Value power = exp(x);
  const Value series = x * polynomial(x, {1, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720,
                                          1.0 / 5040, 1.0 / 40320});
  return select(abs(x) >= 0.5, select(x < 20, power - 1, power), series);
}

namespace ops {

struct Log1p : Unary<log_of_one_plus> {
  static constexpr OpInfo info = delicate({"Log1p", 29, "", "LOG DIV SELECT_V2"});
};
struct Expm1 : Unary<exp_minus_one> {
  static constexpr OpInfo info = delicate({"Expm1", 29, "", "EXP SELECT_V2"});
};

}  // namespace ops

ONNX2LITE_DETAIL_END
