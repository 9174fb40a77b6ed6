// What TFLite Micro's elementwise int8 kernels give, to the bit. They compute in fixed point, so
// now and then they round the other way than real numbers would.
#pragma once

#include "onnx2lite/primitives/quantize.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace fixed_point {

// Numbers have 31 bits after the point, unless a comment says otherwise.
inline constexpr int64_t kUnit = int64_t{1} << 31;
inline constexpr int64_t kAlmostOne = kUnit - 1;

inline int64_t from_real(double x) { return std::llround(x * 0x1p31); }

/// Halves round upwards.
inline int64_t times(int64_t a, int64_t b) {
  return (a * b + (a * b >= 0 ? kUnit / 2 : 1 - kUnit / 2)) / kUnit;
}

/// Halves round away from zero.
inline int64_t shifted_right(int64_t x, int bits) {
  const int64_t divisor = int64_t{1} << bits;
  return (x + (x < 0 ? -divisor : divisor) / 2) / divisor;
}

/// Rounds twice, as MultiplyByQuantizedMultiplier does (internal/common.cc).
inline int64_t scaled(int64_t x, double factor) {
  int exponent = 0;
  int64_t mantissa = from_real(std::frexp(factor, &exponent));
  if (mantissa == kUnit) {
    mantissa /= 2;
    ++exponent;
  }
  if (exponent < -31) return 0;
  if (exponent <= 0) return shifted_right(times(x, mantissa), -exponent);
  const int64_t raised = x * (int64_t{1} << std::min(exponent, 31));
  return times(std::clamp(raised, -kAlmostOne, kAlmostOne), mantissa);
}

/// exp(-x) for a positive x with `bits` bits after the point. A series around -1/8 gives the last
/// quarter, and each higher bit a factor (gemmlowp's fixedpoint.h).
inline int64_t exp_of_minus(int64_t x, int bits) {
  const int64_t quarter = int64_t{1} << (bits - 2);
  const int64_t quarters = (x - 1) / quarter;
  const int64_t d = kUnit / 8 - (x - quarters * quarter) * (kUnit >> bits);
  const int64_t d2 = times(d, d);
  const int64_t highest = shifted_right(times(d2, d2), 2) + times(d2, d);
  const int64_t series = d + shifted_right(times(highest, from_real(1.0 / 3)) + d2, 1);
  const int64_t centre = from_real(std::exp(-0.125));
  int64_t result = centre + times(centre, series);
  for (int bit = 0; quarters >> bit != 0; ++bit) {
    if ((quarters >> bit) % 2 != 0)
      result = times(result, from_real(std::exp(-std::ldexp(0.25, bit))));
  }
  return result;
}

/// 2 / (1 + x) with 29 bits after the point, by three of Newton's steps.
inline int64_t two_over_one_plus(int64_t x) {
  const int64_t half = (x + kUnit) / 2;
  int64_t y = from_real(12.0 / 17) + times(half, from_real(-8.0 / 17));
  for (int step = 0; step < 3; ++step) y += 4 * times(y, kUnit / 4 - times(half, y));
  return y;
}

/// These take 27 bits after the point.
inline int64_t logistic(int64_t x) {
  if (x == 0) return kUnit / 2;
  const int64_t y = std::min(2 * two_over_one_plus(exp_of_minus(std::abs(x), 27)), kAlmostOne);
  return x > 0 ? y : kAlmostOne - y;
}

inline int64_t tanh(int64_t x) {
  if (x == 0) return 0;
  const int64_t y =
      std::min(4 * two_over_one_plus(exp_of_minus(std::abs(x), 26)) - kUnit, kAlmostOne);
  return x > 0 ? y : -y;
}

}  // namespace fixed_point

namespace micro {

inline bool is_int8(Value x) { return is_quantized(x) && x.type() == Type::Int8; }

inline bool is_int8_sigmoid(const Node& node) {
  return is_any_of(node, {Builtin::Logistic, Builtin::Tanh}) && is_int8(node.data());
}

/// Whether int8_result() knows the node.
inline bool has_int8_formula(const Node& node) {
  // Outside these scales, the kernel's own shifts are undefined.
  if (is_int8_sigmoid(node)) return scale_of(node.data()) >= 0x1p-27F && scale_of(node.data()) < 4;
  return is_any_of(node, {Builtin::Add, Builtin::Mul, Builtin::Quantize}) &&
         is_int8(node.output()) && all_of(node.inputs, is_int8);
}

/// In steps from the result's zero point, before it saturates (reference/integer_ops/).
inline int64_t steps_of_result(const Node& node, int64_t a, int64_t b) {
  using namespace fixed_point;
  const double first = scale_of(node.lhs());
  const double result = scale_of(node.output());
  if (node.is(Builtin::Quantize)) return scaled(a, first / result);
  if (is_int8_sigmoid(node)) {
    const double radius = std::floor(std::ldexp(7.5, -std::ilogb(first)));
    if (static_cast<double>(std::abs(a)) >= radius) return a * 256;
    const int64_t x = scaled(a, first * 0x1p27);
    return node.is(Builtin::Tanh) ? shifted_right(tanh(x), 24) : shifted_right(logistic(x), 23);
  }
  const double second = scale_of(node.rhs());
  if (node.is(Builtin::Mul)) return scaled(a * b, first * second / result);
  constexpr int64_t kHeadroom = 1 << 20;
  const double common = 2 * std::max(first, second);
  return scaled(scaled(a * kHeadroom, first / common) + scaled(b * kHeadroom, second / common),
                common / (kHeadroom * result));
}

/// The node's result for one element of each operand. `integer_of` gives those.
inline int64_t int8_result(const Node& node, FunctionRef<int64_t(Value)> integer_of) {
  const auto steps = [&](Value x) { return x ? integer_of(x) - zero_point_of(x) : 0; };
  const Value y = node.output();
  const auto integer_at = [&](double bound) {
    const float integer =
        std::round(static_cast<float>(bound) / scale_of(y)) + static_cast<float>(zero_point_of(y));
    return static_cast<int64_t>(std::clamp<float>(integer, INT8_MIN, INT8_MAX));
  };
  const Range bounds = bounds_of(node.activation());
  return std::clamp(
      steps_of_result(node, steps(node.lhs()), steps(node.input(1))) + zero_point_of(y),
      integer_at(bounds.low), integer_at(bounds.high));
}

}  // namespace micro
ONNX2LITE_DETAIL_END
