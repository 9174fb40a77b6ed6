// Logarithms, circular and hyperbolic functions, in forms that stay accurate near 0 and do not
// overflow early.
#pragma once

#include "onnx2lite/ops/arithmetic.hpp"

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

namespace trigonometry {

inline constexpr double kLogOfTwo = 0.69314718055994530942;

inline Value tan(Value x) { return sin(x) / cos(x); }
inline Value root_of_one_minus_square(Value x) { return sqrt((1 - x) * (x + 1)); }
inline Value asin(Value x) { return atan2(x, root_of_one_minus_square(x)); }
inline Value acos(Value x) { return atan2(root_of_one_minus_square(x), x); }
inline Value atan(Value x) { return atan2(x, full(x.graph(), x.type(), x.shape(), 1)); }

inline Value cosh(Value x) {
  const Value root = exp(abs(x) * 0.5);
  return root * (root * 0.5) + exp(-abs(x)) * 0.5;
}

inline Value sinh(Value x) { return tanh(x) * cosh(x); }

/// log(x + root) from `small`, which is x + root - 1, until the square in the root would overflow.
inline Value log_of_sum(Value x, Value small) {
  const Value is_huge = x > 1e9;
  const Value rest = select(is_huge, x, small);
  const Value y = log1p(rest, rest + 1);
  return select(is_huge, y + kLogOfTwo, y);
}

inline Value asinh(Value x) {
  const Value a = abs(x);
  return log_of_sum(a, a + square(a) / (sqrt(square(a) + 1) + 1)) * sign(x);
}

inline Value acosh(Value x) { return log_of_sum(x, (x - 1) + sqrt(x - 1) * sqrt(x + 1)); }
/// Each term is halved alone, since the builtin SUB would clamp an infinity before that.
inline Value atanh(Value x) { return log1p(x, x + 1) * 0.5 - log1p(-x, 1 - x) * 0.5; }

}  // namespace trigonometry

namespace ops {

struct Log1p : Unary<log_of_one_plus> {
  static constexpr OpInfo info = delicate({"Log1p", 29, "", "LOG DIV SELECT_V2"});
};
struct Expm1 : Unary<exp_minus_one> {
  static constexpr OpInfo info = delicate({"Expm1", 29, "", "EXP SELECT_V2"});
};
struct Sin : Unary<sin> {
  static constexpr OpInfo info{"Sin", 7, "", "SIN"};
};
struct Cos : Unary<cos> {
  static constexpr OpInfo info{"Cos", 7, "", "COS"};
};
struct Tan : Unary<trigonometry::tan> {
  static constexpr OpInfo info{"Tan", 7, "", "SIN COS DIV"};
};
struct Asin : Unary<trigonometry::asin> {
  static constexpr OpInfo info{"Asin", 7, "", "ATAN2"};
};
struct Acos : Unary<trigonometry::acos> {
  static constexpr OpInfo info{"Acos", 7, "", "ATAN2"};
};
struct Atan : Unary<trigonometry::atan> {
  static constexpr OpInfo info{"Atan", 7, "", "ATAN2"};
};
struct Sinh : Unary<trigonometry::sinh> {
  static constexpr OpInfo info{"Sinh", 9, "", "EXP TANH"};
};
struct Cosh : Unary<trigonometry::cosh> {
  static constexpr OpInfo info{"Cosh", 9, "", "EXP"};
};
struct Asinh : Unary<trigonometry::asinh> {
  static constexpr OpInfo info{"Asinh", 9, "", "LOG SQRT"};
};
struct Acosh : Unary<trigonometry::acosh> {
  static constexpr OpInfo info{"Acosh", 9, "", "LOG SQRT"};
};
struct Atanh : Unary<trigonometry::atanh> {
  static constexpr OpInfo info{"Atanh", 9, "", "LOG"};
};

}  // namespace ops
ONNX2LITE_DETAIL_END
