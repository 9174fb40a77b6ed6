// Functions of floats: roots, exponentials and activations.
#pragma once

#include <cmath>

#include "onnx2lite/analysis/ranges.hpp"
#include "onnx2lite/primitives/logic.hpp"

ONNX2LITE_DETAIL_BEGIN

inline constexpr double kPi = 3.14159265358979323846;
inline constexpr double kRootOfHalf = 0.70710678118654752440;

namespace pointwise {

inline constexpr ElementRule kSqrtRule{[](double x, double) { return std::sqrt(x); }};
inline constexpr ElementRule kRsqrtRule{[](double x, double) { return 1 / std::sqrt(x); }};
inline constexpr ElementRule kExpRule{[](double x, double) { return std::exp(x); }};
inline constexpr ElementRule kLogRule{[](double x, double) { return std::log(x); }};
inline constexpr ElementRule kSinRule{[](double x, double) { return std::sin(x); }};
inline constexpr ElementRule kCosRule{[](double x, double) { return std::cos(x); }};
inline constexpr ElementRule kAtan2Rule{[](double y, double x) { return std::atan2(y, x); }};
inline constexpr ElementRule kErfRule{[](double x, double) { return std::erf(x); }};
inline constexpr ElementRule kTanhRule{[](double x, double) { return std::tanh(x); }};
inline constexpr ElementRule kLogisticRule{[](double x, double) { return 1 / (1 + std::exp(-x)); }};
inline constexpr ElementRule kReluRule{
    [](double x, double) { return x < 0 ? 0 : x; }, nullptr,
    if_sizes_open([](Dim x, Dim) { return Symbol(maximum(x, 0)); })};
inline constexpr ElementRule kRelu6Rule{
    [](double x, double) { return std::clamp(x, 0.0, 6.0); }, nullptr,
    if_sizes_open([](Dim x, Dim) { return Symbol(clamp(x, 0, 6)); })};
inline constexpr ElementRule kReluN1To1Rule{
    [](double x, double) { return std::clamp(x, -1.0, 1.0); }, nullptr,
    if_sizes_open([](Dim x, Dim) { return Symbol(clamp(x, -1, 1)); })};
inline constexpr ElementRule kSlopeRule{
    [](double x, double slope) { return x < 0 ? x * slope : x; }};
inline constexpr ElementRule kEluRule{[](double x, double) { return x < 0 ? std::expm1(x) : x; }};
inline constexpr ElementRule kSoftplusRule{
    [](double x, double) { return std::max(x, 0.0) + std::log1p(std::exp(-std::fabs(x))); }};
inline constexpr ElementRule kHardSwishRule{
    [](double x, double) { return x * std::clamp(x + 3, 0.0, 6.0) / 6; }};
inline constexpr ElementRule kGeluRule{
    [](double x, double) { return x * std::erfc(-x * kRootOfHalf) / 2; }};
inline constexpr ElementRule kTanhGeluRule{[](double x, double) {
  return x * (1 + std::tanh(std::sqrt(2 / kPi) * (x + 0.044715 * x * x * x))) / 2;
}};

constexpr Primitive activation(Builtin builtin, const ElementRule& rule, Activation fused) {
  return monotone(builtin, rule).with(&Primitive::as_activation, fused);
}

inline constexpr RangeRule kLogisticRanges{Range{0, 1}, Range{-6.25, 6.25}};
inline constexpr RangeRule kTanhRanges{kAllValues, Range{-3.125, 3.125}};
inline constexpr RangeRule kGeluRanges{kAllValues, Range{-3.5, HUGE_VAL}, false, -0.752F};
inline constexpr RangeRule kHardSwishRanges{kAllValues, Range{-3, HUGE_VAL},
                                            /*is_exactly_level=*/true, -1.5F};
inline constexpr RangeRule kWaveRanges{Range{-1, 1}};

ONNX2LITE_NOINLINE inline Value of_floats(const Primitive& primitive, Value x,
                                          OptionList options = {}) {
  require_float(x);
  return unary(primitive, x, options);
}

}  // namespace pointwise

inline constexpr OptionsTable kLeakyReluOptions = options_table(UnionTag{75}, option::kAlpha);
inline constexpr OptionsTable kGeluOptions = options_table(UnionTag{116}, option::kApproximate);

inline constexpr Primitive kSqrt = pointwise::monotone(Builtin::Sqrt, pointwise::kSqrtRule);
inline constexpr Primitive kRsqrt = pointwise::monotone(Builtin::Rsqrt, pointwise::kRsqrtRule);
inline constexpr Primitive kExp = pointwise::monotone(Builtin::Exp, pointwise::kExpRule);
inline constexpr Primitive kLog = pointwise::monotone(Builtin::Log, pointwise::kLogRule);
inline void lower_wave(Node& node);
/// The kernels alone, for an angle that they can reduce.
inline constexpr Primitive kBareSin =
    pointwise::primitive(Builtin::Sin, pointwise::kSinRule).with_ranges(pointwise::kWaveRanges);
inline constexpr Primitive kBareCos =
    pointwise::primitive(Builtin::Cos, pointwise::kCosRule).with_ranges(pointwise::kWaveRanges);
inline constexpr Primitive kSin = kBareSin.with_lowering(lower_wave);
inline constexpr Primitive kCos = kBareCos.with_lowering(lower_wave);
inline constexpr Primitive kAtan2 =
    pointwise::primitive(Builtin::Atan2, pointwise::kAtan2Rule).without_traits(Trait::kBroadcasts);
inline constexpr Primitive kTanh =
    pointwise::monotone(Builtin::Tanh, pointwise::kTanhRule).with_ranges(pointwise::kTanhRanges);
inline constexpr Primitive kLogistic =
    pointwise::monotone(Builtin::Logistic, pointwise::kLogisticRule)
        .with_ranges(pointwise::kLogisticRanges);
inline constexpr Primitive kRelu =
    pointwise::activation(Builtin::Relu, pointwise::kReluRule, Activation::Relu);
inline constexpr Primitive kRelu6 =
    pointwise::activation(Builtin::Relu6, pointwise::kRelu6Rule, Activation::Relu6);
inline constexpr Primitive kReluN1To1 =
    pointwise::activation(Builtin::ReluN1To1, pointwise::kReluN1To1Rule, Activation::ReluN1To1);
inline constexpr Primitive kLeakyRelu =
    pointwise::monotone(Builtin::LeakyRelu, pointwise::kSlopeRule).with_options(kLeakyReluOptions);
inline constexpr Primitive kPrelu = pointwise::monotone(Builtin::Prelu, pointwise::kSlopeRule);
inline constexpr Primitive kElu = pointwise::monotone(Builtin::Elu, pointwise::kEluRule);
inline constexpr Primitive kHardSwish =
    pointwise::monotone(Builtin::HardSwish, pointwise::kHardSwishRule)
        .with_ranges(pointwise::kHardSwishRanges);
inline constexpr Primitive kGelu = pointwise::monotone(Builtin::Gelu, pointwise::kGeluRule)
                                       .with_ranges(pointwise::kGeluRanges)
                                       .with_options(kGeluOptions);
inline constexpr Primitive kTanhGelu = kGelu.with(&Primitive::element, &pointwise::kTanhGeluRule);

inline Value sqrt(Value x) { return pointwise::of_floats(kSqrt, x); }
inline Value rsqrt(Value x) { return pointwise::of_floats(kRsqrt, x); }
inline Value exp(Value x) { return pointwise::of_floats(kExp, x); }
inline Value log(Value x) { return pointwise::of_floats(kLog, x); }
inline Value sin(Value x) { return pointwise::of_floats(kSin, x); }
inline Value cos(Value x) { return pointwise::of_floats(kCos, x); }
inline Value tanh(Value x) { return pointwise::of_floats(kTanh, x); }
inline Value sigmoid(Value x) { return pointwise::of_floats(kLogistic, x); }
inline Value elu(Value x) { return pointwise::of_floats(kElu, x); }
inline Value hard_swish(Value x) { return pointwise::of_floats(kHardSwish, x); }
inline Value gelu(Value x) { return pointwise::of_floats(kGelu, x); }
inline Value tanh_gelu(Value x) {
  return pointwise::of_floats(kTanhGelu, x, {{option::kApproximate, true}});
}
inline Value relu(Value x) {
  return is_float(x.type()) ? pointwise::unary(kRelu, x) : maximum(x, 0);
}

/// The operands have one shape: the kernel does not broadcast.
inline Value atan2(Value y, Value x) { return pointwise::binary(kAtan2, y, x); }

inline Value leaky_relu(Value x, float slope) {
  return slope == 0 ? relu(x) : pointwise::of_floats(kLeakyRelu, x, {{option::kAlpha, slope}});
}

/// An infinite bound stands for none.
inline Value clamp(Value x, double low, double high) {
  const bool is_real = is_float(x.type());
  if (is_real && low == 0 && high == 6) return pointwise::unary(kRelu6, x);
  if (is_real && low == -1 && high == 1) return pointwise::unary(kReluN1To1, x);
  if (low > -HUGE_VAL) x = low == 0 ? relu(x) : maximum(x, low);
  return high < HUGE_VAL ? minimum(x, high) : x;
}

/// As clamp(), for bounds from a model. Exporters write the largest float for none, but it does
/// hold back an infinity.
inline Value clip(Value x, double low, double high) {
  if (low == -FLT_MAX && proved_range(x).low >= low) low = -HUGE_VAL;
  if (high == FLT_MAX && proved_range(x).high <= high) high = HUGE_VAL;
  return clamp(x, low, high);
}

/// The same angle below 2^20. FLOOR_MOD is exact, so all that is left to take off is what a float32
/// lacks of a whole turn, once for each turn.
inline Value reduced_angle(Value x) {
  constexpr double kTurn = static_cast<float>(2 * kPi);
  const Value turn = scalar_like(x, kTurn);
  const Value rest = floor_mod(x, turn) + floor_mod(x * (1 - 2 * kPi / kTurn), turn);
  return select(abs(x) < 0x1p20, x, rest);
}

/// Whether `x` is an input, perhaps moved, cast, or scaled and shifted by operands that `counts`
/// accepts.
inline bool is_scaled_input(Value x, FunctionRef<bool(Value)> counts) {
  constexpr int kMostSteps = 16;
  for (int step = 0; step < kMostSteps && x->producer; ++step) {
    const Node& node = *x->producer;
    const bool scales = is_arithmetic(node) && counts(node.rhs());
    if (!scales && !only_copies(node) && !node.is(Builtin::Cast)) return false;
    x = data_of(node);
  }
  return !x->producer && !x->constant;
}

/// XNNPACK's SIN and COS lose digits from 2^20 on, and leave [-1, 1] from 2^27 on. An input, such
/// as a timestamp, is reduced, which is slow. Any other angle of that size is rounded by more than
/// a turn, so a clamp will do.
inline void lower_wave(Node& node) {
  const Value y = node.output();
  if (!node.graph().backend().has(Flaw::Overflows, Builtin::Sin) || y.type() != Type::Float32 ||
      node.is_kept)
    return;
  const bool is_input =
      is_scaled_input(node.data(), [](Value c) { return uniform_number(c).has_value(); });
  if (!proved_range(node.data()).may_exceed(is_input ? 0x1p20 : 0x1p26)) return;
  constexpr int kMostBroadcastAxes = 4;
  const Value x = y.rank() > kMostBroadcastAxes ? flatten(node.data()) : node.data();
  const Value angle = is_input
                          ? reduced_angle(x)
                          : minimum(scalar_like(x, 0x1p26), maximum(scalar_like(x, -0x1p26), x));
  const Primitive& bare = node.is(Builtin::Sin) ? kBareSin : kBareCos;
  replace(node, reshape(pointwise::unary(bare, angle), y.shape()));
}

/// XNNPACK's RSQRT refines an estimate, which makes NaN of 0. Of infinity its kernels for Arm and
/// AVX-512 make 0, as they should, so to keep that from the others is a precaution.
inline Value inverse_root(Value x) {
  const bool is_positive = proved_range(x).low >= FLT_MIN;
  return is_positive && !guessed_range(x).may_exceed(FLT_MAX) ? rsqrt(x) : 1 / sqrt(x);
}

inline Value pow(Value x, Value exponent) {
  const auto number = uniform_number(exponent);
  if (number && broadcast_shape(x.graph(), x.shape(), exponent.shape()) == x.shape()) {
    if (*number == 1) return x;
    if (*number == 2) return square(x);
    if (*number == 3) return square(x) * x;
    if (*number == 4) return square(square(x));
    if (is_float(x.type()) && *number == 0.5) return sqrt(x);
    if (is_float(x.type()) && *number == -0.5) return inverse_root(x);
    if (is_float(x.type()) && *number == -1) return 1 / x;
  }
  return pointwise::binary(kPow, x, exponent);
}

/// coefficients[0] + coefficients[1] * x + ...
inline Value polynomial(Value x, Span<const double> coefficients) {
  Value sum = scalar_like(x, coefficients.back());
  for (int i = coefficients.size() - 1; i-- > 0;) sum = x * sum + coefficients[i];
  return sum;
}

/// atanh(erf(x)) / x is nearly a polynomial in x². This fit errs by less than float's rounding,
/// and beyond 4 the function is 1 in float.
inline Value erf_by_tanh(Value x) {
  x = clamp(x, -4, 4);
  return tanh(x *
              polynomial(square(x), {1.128379274, 1.027690549e-1, -1.918270934e-4, -6.197894307e-4,
                                     8.763981638e-5, -5.669019807e-6, 1.418932642e-7}));
}

inline constexpr Primitive kErf =
    pointwise::monotone(Builtin::Erf, pointwise::kErfRule).with_lowering([](Node& node) {
      replace(node, erf_by_tanh(node.data()));
    });

inline Value erf(Value x) { return pointwise::of_floats(kErf, x); }

/// log(1 + e) for e from -0.5 to 1, as 2 atanh(e / (e + 2)). The sum would round a small e away,
/// and XNNPACK's LOG errs near 1. This fit errs by less than float's rounding.
inline Value log1p_of_fraction(Value e) {
  const Value s = e / (e + 2);
  return s *
         polynomial(square(s), {2.00000001, 0.666663166, 0.400248395, 0.279614938, 0.281747409});
}

inline void lower_softplus(Node& node) {
  const Value x = node.data();
  const Value e = exp(-abs(x));
  // There is no integer DIV, and a grid of integers has no place for the small results anyway.
  const bool is_on_integers = node.graph().options().integer_only;
  replace(node, relu(x) + (is_on_integers ? log(e + 1) : log1p_of_fraction(e)));
}

inline constexpr Primitive kSoftplus =
    pointwise::monotone(Builtin::Softplus, pointwise::kSoftplusRule).with_lowering(lower_softplus);

inline Value softplus(Value x) { return pointwise::of_floats(kSoftplus, x); }

/// tanh(log(1 + e)) = n / (n + 2) with n = e (e + 2). From 20 on that is 1 in float.
inline Value tanh_of_softplus(Value x) {
  const Value e = exp(minimum(x, 20));
  const Value n = e * (e + 2);
  return n / (n + 2);
}

ONNX2LITE_DETAIL_END
