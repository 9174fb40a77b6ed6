// Arithmetic with broadcasting. Integers wrap. A number or a size beside a Value takes its type.
#pragma once

#include <cmath>

#include "onnx2lite/primitives/elementwise.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace pointwise {

inline constexpr ElementRule kAddRule{
    [](double a, double b) { return a + b; },
    [](int64_t a, int64_t b) { return wrapped(bits(a) + bits(b)); },
    [](Dim a, Dim b) { return Symbol(a + b); }};
inline constexpr ElementRule kSubRule{
    [](double a, double b) { return a - b; },
    [](int64_t a, int64_t b) { return wrapped(bits(a) - bits(b)); },
    [](Dim a, Dim b) { return Symbol(a - b); }};
inline constexpr ElementRule kMulRule{
    [](double a, double b) { return a * b; },
    [](int64_t a, int64_t b) { return wrapped(bits(a) * bits(b)); },
    [](Dim a, Dim b) { return Symbol(a * b); }};

inline Symbol truncated_quotient(Dim a, Dim b) {
  if (b == 0 || bounds_of(b).low < 0) return {};
  return floor_div(maximum(a, 0), b) - floor_div(maximum(-a, 0), b);
}

inline constexpr ElementRule kDivRule{
    [](double a, double b) { return a / b; },
    [](int64_t a, int64_t b) { return can_divide(a, b) ? Integer(a / b) : Integer(); },
    truncated_quotient};
inline constexpr ElementRule kFloorDivRule{
    [](double a, double b) { return std::floor(a / b); },
    [](int64_t a, int64_t b) {
      return can_divide(a, b) ? Integer(floor_quotient(a, b)) : Integer();
    },
    [](Dim a, Dim b) { return b == 0 ? Symbol() : Symbol(floor_div(a, b)); }};

template <class T>
T with_sign_of_divisor(T remainder, T divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

inline constexpr ElementRule kFloorModRule{
    [](double a, double b) { return with_sign_of_divisor(std::fmod(a, b), b); },
    [](int64_t a, int64_t b) {
      return can_divide(a, b) ? Integer(with_sign_of_divisor(a % b, b)) : Integer();
    },
    [](Dim a, Dim b) { return b == 0 ? Symbol() : Symbol(floor_mod(a, b)); }};

inline Integer integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0) return {};
  uint64_t result = 1;
  for (uint64_t square = bits(base); exponent > 0; exponent /= 2, square *= square) {
    if (exponent % 2 != 0) result *= square;
  }
  return wrapped(result);
}

inline constexpr ElementRule kPowRule{[](double a, double b) { return std::pow(a, b); },
                                      integer_power};
inline constexpr ElementRule kMaximumRule{
    [](double a, double b) { return a > b || std::isnan(a) ? a : b; },
    [](int64_t a, int64_t b) { return Integer(std::max(a, b)); },
    [](Dim a, Dim b) { return Symbol(maximum(a, b)); }};
inline constexpr ElementRule kMinimumRule{
    [](double a, double b) { return a < b || std::isnan(a) ? a : b; },
    [](int64_t a, int64_t b) { return Integer(std::min(a, b)); },
    [](Dim a, Dim b) { return Symbol(minimum(a, b)); }};
inline constexpr ElementRule kNegRule{[](double x, double) { return -x; },
                                      [](int64_t x, int64_t) { return wrapped(0 - bits(x)); },
                                      [](Dim x, Dim) { return Symbol(-x); }};
inline constexpr ElementRule kAbsRule{
    [](double x, double) { return std::fabs(x); },
    [](int64_t x, int64_t) { return wrapped(x < 0 ? 0 - bits(x) : bits(x)); },
    [](Dim x, Dim) { return Symbol(maximum(x, -x)); }};
inline constexpr ElementRule kSignRule{
    [](double x, double) { return x == 0 || std::isnan(x) ? x : std::copysign(1.0, x); }, nullptr,
    if_sizes_open([](Dim x, Dim) { return Symbol(clamp(x, -1, 1)); })};
inline constexpr ElementRule kSquareRule{[](double x, double) { return x * x; }};

inline Symbol unchanged(Dim x, Dim /*unused*/) { return x; }

inline constexpr ElementRule kFloorRule{[](double x, double) { return std::floor(x); }, nullptr,
                                        unchanged};
inline constexpr ElementRule kCeilRule{[](double x, double) { return std::ceil(x); }, nullptr,
                                       unchanged};
inline constexpr ElementRule kRoundRule{[](double x, double) { return std::nearbyint(x); }, nullptr,
                                        unchanged};

/// MAXIMUM and MINIMUM give their second operand if either is NaN (kernels/maximum_minimum.cc), so
/// a clamp keeps NaN if its bound comes first. The GPU's parser wants the constant last.
inline void put_bound_first(Node& node) {
  const bool is_clamp = node.rhs().is_constant() && node.output().type() == Type::Float32;
  if (is_clamp && !node.graph().backend().has(Flaw::IgnoresNan, Builtin::Maximum))
    std::swap(node.lhs(), node.rhs());
}

constexpr Primitive extreme(Builtin builtin, const ElementRule& rule) {
  return monotone(builtin, rule).with_traits(Trait::kSelects).with_lowering(put_bound_first);
}

}  // namespace pointwise

inline constexpr OptionsTable kAddOptions =
    options_table(UnionTag{11}, option::kActivation, option::kPotScaleInt16);
inline constexpr OptionsTable kSubOptions =
    options_table(UnionTag{28}, option::kActivation, option::kPotScaleInt16);
inline constexpr OptionsTable kMulOptions = options_table(UnionTag{21}, option::kActivation);
inline constexpr OptionsTable kDivOptions = options_table(UnionTag{29}, option::kActivation);

inline constexpr Primitive kAdd = pointwise::monotone(Builtin::Add, pointwise::kAddRule)
                                      .with_traits(Trait::kAdds | Trait::kIgnoresSign)
                                      .with_options(kAddOptions);
inline constexpr Primitive kSub = pointwise::monotone(Builtin::Sub, pointwise::kSubRule)
                                      .with_traits(Trait::kAdds | Trait::kIgnoresSign)
                                      .with_options(kSubOptions);
inline constexpr Primitive kMul = pointwise::monotone(Builtin::Mul, pointwise::kMulRule)
                                      .with_traits(Trait::kScales | Trait::kIgnoresSign)
                                      .with_options(kMulOptions);
inline constexpr Primitive kDiv = pointwise::monotone(Builtin::Div, pointwise::kDivRule)
                                      .with_traits(Trait::kScales)
                                      .with_options(kDivOptions);
inline constexpr Primitive kFloorDiv =
    pointwise::monotone(Builtin::FloorDiv, pointwise::kFloorDivRule);
inline constexpr Primitive kFloorMod =
    pointwise::primitive(Builtin::FloorMod, pointwise::kFloorModRule)
        .with_values(ValueRule::Remainder);
inline constexpr Primitive kPow = pointwise::monotone(Builtin::Pow, pointwise::kPowRule);
inline constexpr Primitive kMaximum = pointwise::extreme(Builtin::Maximum, pointwise::kMaximumRule);
inline constexpr Primitive kMinimum = pointwise::extreme(Builtin::Minimum, pointwise::kMinimumRule);
inline constexpr Primitive kNeg =
    pointwise::monotone(Builtin::Neg, pointwise::kNegRule).with_traits(Trait::kIgnoresSign);
inline constexpr Primitive kAbs = pointwise::monotone(Builtin::Abs, pointwise::kAbsRule);
inline constexpr Primitive kSign = pointwise::monotone(Builtin::Sign, pointwise::kSignRule);
inline constexpr Primitive kSquare = pointwise::monotone(Builtin::Square, pointwise::kSquareRule);
inline constexpr Primitive kFloor = pointwise::monotone(Builtin::Floor, pointwise::kFloorRule);
inline constexpr Primitive kCeil = pointwise::monotone(Builtin::Ceil, pointwise::kCeilRule);
inline constexpr Primitive kRound = pointwise::monotone(Builtin::Round, pointwise::kRoundRule);

/// A size as a scalar of the type of `x`.
inline Value dim_like(Value x, Dim dim) { return dim_scalar(x.graph(), dim, x.type()); }

/// A number or a size as an operand.
class Scalar {
 public:
  template <class T, class = std::enable_if_t<std::is_convertible_v<T, double>>>
  Scalar(T number) : number_(static_cast<double>(number)) {}
  Scalar(Dim size) : size_(size) {}

  Value like(Value x) const { return size_ ? dim_like(x, *size_) : scalar_like(x, number_); }

 private:
  double number_ = 0;
  std::optional<Dim> size_;
};

// A constant goes second in + and *, so that rules look for it in one place.

inline Value operator+(Value a, Value b) {
  if (a->constant && !b->constant) std::swap(a, b);
  return pointwise::is_neutral(b, 0, a) ? a : pointwise::binary(kAdd, a, b);
}

inline Value operator*(Value a, Value b) {
  if (a->constant && !b->constant) std::swap(a, b);
  return pointwise::is_neutral(b, 1, a) ? a : pointwise::binary(kMul, a, b);
}

inline Value operator-(Value a, Value b) {
  return pointwise::is_neutral(b, 0, a) ? a : pointwise::binary(kSub, a, b);
}
/// The quotient of integers is truncated.
inline Value operator/(Value a, Value b) {
  return pointwise::is_neutral(b, 1, a) ? a : pointwise::binary(kDiv, a, b);
}
inline Value operator-(Value x) { return pointwise::unary(kNeg, x); }

inline Value operator+(Value a, Scalar b) { return a + b.like(a); }
inline Value operator-(Value a, Scalar b) { return a - b.like(a); }
inline Value operator*(Value a, Scalar b) { return a * b.like(a); }
inline Value operator/(Value a, Scalar b) { return a / b.like(a); }
inline Value operator-(Scalar a, Value b) { return a.like(b) - b; }
inline Value operator/(Scalar a, Value b) { return a.like(b) / b; }

inline Value floor_div(Value a, Value b) { return pointwise::binary(kFloorDiv, a, b); }
/// The remainder with the divisor's sign.
inline Value floor_mod(Value a, Value b) { return pointwise::binary(kFloorMod, a, b); }
inline Value maximum(Value a, Value b) { return pointwise::binary(kMaximum, a, b); }
inline Value minimum(Value a, Value b) { return pointwise::binary(kMinimum, a, b); }
inline Value floor_div(Value a, Scalar b) { return floor_div(a, b.like(a)); }
inline Value floor_mod(Value a, Scalar b) { return floor_mod(a, b.like(a)); }
inline Value maximum(Value a, Scalar b) { return maximum(a, b.like(a)); }
inline Value minimum(Value a, Scalar b) { return minimum(a, b.like(a)); }

/// The addend may be null.
inline Value plus_optional(Value x, Value addend) { return addend ? x + addend : x; }

inline Value square(Value x) { return is_float(x.type()) ? pointwise::unary(kSquare, x) : x * x; }
inline Value floor(Value x) { return is_float(x.type()) ? pointwise::unary(kFloor, x) : x; }
inline Value ceil(Value x) { return is_float(x.type()) ? pointwise::unary(kCeil, x) : x; }
/// Ties go to the even neighbour.
inline Value round(Value x) { return is_float(x.type()) ? pointwise::unary(kRound, x) : x; }

inline Value abs(Value x) {
  if (is_unsigned(x.type())) return x;
  return is_float(x.type()) ? pointwise::unary(kAbs, x) : maximum(x, -x);
}

inline Value sign(Value x) {
  if (is_float(x.type())) return pointwise::unary(kSign, x);
  return minimum(is_unsigned(x.type()) ? x : maximum(x, -1), 1);
}

ONNX2LITE_DETAIL_END
