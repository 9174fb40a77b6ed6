// Arithmetic on four floats at a time. Each step rounds as IEEE 754 says, and no multiply is fused
// with an add, so every machine gets the same bits.
#pragma once

#include <algorithm>
#include <cstring>
#include <limits>

#include "onnx2lite/support/span.hpp"

ONNX2LITE_DETAIL_BEGIN

#if defined(__clang__)
#define ONNX2LITE_UNFUSED_FUNCTION
#define ONNX2LITE_UNFUSED_BLOCK _Pragma("clang fp contract(off)")
#elif defined(__GNUC__)
#define ONNX2LITE_UNFUSED_FUNCTION __attribute__((optimize("fp-contract=off")))
#define ONNX2LITE_UNFUSED_BLOCK
#endif

namespace simd {

using Float4 = float __attribute__((vector_size(16)));
using Bits4 = uint32_t __attribute__((vector_size(16)));
inline constexpr int kWidth = 4;
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

inline Float4 splat(float x) { return Float4{x, x, x, x}; }

inline Float4 load4(const float* at) {
  Float4 x;
  std::memcpy(&x, at, sizeof(x));
  return x;
}

inline void store4(float* at, Float4 x) { std::memcpy(at, &x, sizeof(x)); }

/// As std::min and std::max, these give `a` if either is NaN.
inline Float4 min(Float4 a, Float4 b) { return b < a ? b : a; }
inline Float4 max(Float4 a, Float4 b) { return a < b ? b : a; }
inline Float4 clamp(Float4 x, float low, float high) {
  return min(max(x, splat(low)), splat(high));
}
inline Float4 abs(Float4 x) {
  return reinterpret_cast<Float4>(reinterpret_cast<Bits4>(x) & 0x7FFFFFFFU);
}

/// out[i] = function(x[i]), where `out` may be `x`.
template <class Function>
ONNX2LITE_UNFUSED_FUNCTION void transform(const float* x, int64_t count, float* out,
                                          Function function) {
  int64_t i = 0;
  for (; i + kWidth <= count; i += kWidth) store4(out + i, function(load4(x + i)));
  for (; i < count; ++i) out[i] = function(splat(x[i]))[0];
}

/// out[i] = function(a[i], b[i]), where `out` may be either.
template <class Function>
ONNX2LITE_UNFUSED_FUNCTION void transform(const float* a, const float* b, int64_t count, float* out,
                                          Function function) {
  int64_t i = 0;
  for (; i + kWidth <= count; i += kWidth) store4(out + i, function(load4(a + i), load4(b + i)));
  for (; i < count; ++i) out[i] = function(splat(a[i]), splat(b[i]))[0];
}

/// sums[i] += a[i] * b[i]
ONNX2LITE_UNFUSED_FUNCTION inline void add_products(const float* a, const float* b, int64_t count,
                                                    float* sums) {
  ONNX2LITE_UNFUSED_BLOCK
  int64_t i = 0;
  for (; i + kWidth <= count; i += kWidth)
    store4(sums + i, load4(sums + i) + load4(a + i) * load4(b + i));
  for (; i < count; ++i) sums[i] += a[i] * b[i];
}

/// sums[i] += a[i] * factor
ONNX2LITE_UNFUSED_FUNCTION inline void add_multiple(const float* a, float factor, int64_t count,
                                                    float* sums) {
  ONNX2LITE_UNFUSED_BLOCK
  int64_t i = 0;
  for (; i + kWidth <= count; i += kWidth)
    store4(sums + i, load4(sums + i) + load4(a + i) * factor);
  for (; i < count; ++i) sums[i] += a[i] * factor;
}

struct Extremes {
  float low = kInfinity;
  float high = -kInfinity;
  bool has_nan = false;  ///< The other two leave those out.
};

inline Extremes extremes_of(const float* x, int64_t count) {
  Float4 low = splat(kInfinity);
  Float4 high = -low;
  auto is_number = low > high;
  const auto add = [&](Float4 values) {
    low = min(low, values);
    high = max(high, values);
    is_number &= values <= splat(kInfinity);
  };
  int64_t i = 0;
  for (; i + kWidth <= count; i += kWidth) add(load4(x + i));
  for (; i < count; ++i) add(splat(x[i]));
  Extremes all;
  for (int k = 0; k < kWidth; ++k) {
    all = {std::min(all.low, float{low[k]}), std::max(all.high, float{high[k]}),
           all.has_nan || is_number[k] == 0};
  }
  return all;
}

/// In doubles, so that a long sum loses nothing. The four parts do not wait for each other.
inline double sum_of(const float* x, int64_t count) {
  double parts[kWidth] = {};
  int64_t i = 0;
  for (; i + kWidth <= count; i += kWidth) {
#pragma GCC unroll 4
    for (int k = 0; k < kWidth; ++k) parts[k] += x[i + k];
  }
  double sum = (parts[0] + parts[1]) + (parts[2] + parts[3]);
  for (; i < count; ++i) sum += x[i];
  return sum;
}

/// Horner's scheme, with the highest coefficient first.
template <class... Rest>
ONNX2LITE_UNFUSED_FUNCTION Float4 polynomial(Float4 x, float highest, Rest... rest) {
  ONNX2LITE_UNFUSED_BLOCK
  Float4 sum = splat(highest);
  ((sum = sum * x + rest), ...);
  return sum;
}

/// e^x within 3e-7 of itself, for x up to 87. It is 0 below -87, and so never a slow subnormal.
ONNX2LITE_UNFUSED_FUNCTION inline Float4 exp(Float4 x) {
  ONNX2LITE_UNFUSED_BLOCK
  constexpr float kShift = 0x1.8p23F + 127;  // Leaves the biased exponent in the lowest bits.
  const Float4 clamped = clamp(x, -87, 87);
  const Float4 shifted = clamped * 1.44269504F + kShift;
  const Float4 twos = shifted - kShift;
  const Float4 rest = clamped - twos * 0.693359375F + twos * 2.12194440e-4F;
  const Float4 series =
      polynomial(rest, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.F, 1.F);
  const Float4 power = series * reinterpret_cast<Float4>(reinterpret_cast<Bits4>(shifted) << 23);
  return x < clamped ? splat(0) : power;
}

ONNX2LITE_UNFUSED_FUNCTION inline Float4 logistic(Float4 x) {
  const Float4 small = exp(-abs(x));
  return (x < 0.0F ? small : splat(1)) / (1.0F + small);
}

/// Near 0, where the quotient would cancel, the series is that of Cephes.
ONNX2LITE_UNFUSED_FUNCTION inline Float4 tanh(Float4 x) {
  ONNX2LITE_UNFUSED_BLOCK
  const Float4 square = x * x;
  const Float4 series = polynomial(square, -5.70498872745e-3F, 2.06390887954e-2F,
                                   -5.37397155531e-2F, 1.33314422036e-1F, -3.33332819422e-1F);
  const Float4 small = exp(-2.0F * abs(x));
  const Float4 quotient = (1.0F - small) / (1.0F + small);
  return abs(x) < 0.625F ? series * square * x + x : x < 0.0F ? -quotient : quotient;
}

/// With the Chebyshev fit of erfc in Numerical Recipes, which keeps its precision in the tail.
ONNX2LITE_UNFUSED_FUNCTION inline Float4 gelu(Float4 x) {
  ONNX2LITE_UNFUSED_BLOCK
  const Float4 t = 1.0F / (1.0F + 0.353553391F * abs(x));
  const Float4 fit =
      polynomial(t, 0.17087277F, -0.82215223F, 1.48851587F, -1.13520398F, 0.27886807F, -0.18628806F,
                 0.09678418F, 0.37409196F, 1.00002368F, -1.26551223F);
  const Float4 tail = 0.5F * t * exp(fit - 0.5F * x * x);
  return x * (x < 0.0F ? tail : 1.0F - tail);
}

ONNX2LITE_UNFUSED_FUNCTION inline Float4 tanh_gelu(Float4 x) {
  ONNX2LITE_UNFUSED_BLOCK
  constexpr float kTwiceRootOfTwoOverPi = 1.59576912F;
  return x * logistic(kTwiceRootOfTwoOverPi * (x + 0.044715F * x * x * x));
}

}  // namespace simd
ONNX2LITE_DETAIL_END
