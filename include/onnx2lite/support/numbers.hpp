// Arithmetic that cannot overflow, unaligned loads, and the 16-bit float formats.
#pragma once

#include <algorithm>
#include <cstring>

#include "onnx2lite/support/span.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Sizes stop growing here, far beyond any real one, so that checking the end result is enough.
inline constexpr int64_t kHuge = int64_t{1} << 61;

constexpr int64_t saturate(int64_t n) { return std::clamp(n, -kHuge, kHuge); }

constexpr int64_t saturating_add(int64_t a, int64_t b) {
  return saturate(saturate(a) + saturate(b));
}

ONNX2LITE_NOINLINE constexpr int64_t multiply_large(int64_t a, int64_t b) {
  a = saturate(a);
  b = saturate(b);
  const int64_t magnitude_a = a < 0 ? -a : a;
  const int64_t magnitude_b = b < 0 ? -b : b;
  if (magnitude_b == 0 || magnitude_a <= kHuge / magnitude_b) return a * b;
  return (a < 0) == (b < 0) ? kHuge : -kHuge;
}

constexpr int64_t saturating_multiply(int64_t a, int64_t b) {
  return static_cast<uint64_t>(a | b) >> 30 == 0 ? a * b : multiply_large(a, b);
}

/// Rounds down. The divisor is not 0.
constexpr int64_t floor_quotient(int64_t a, int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

/// The nearest double. On 32-bit Arm a plain cast would link the software routines for doubles.
template <class Integer>
constexpr double to_double(Integer n) {
  if constexpr (sizeof(void*) == 8) return static_cast<double>(n);
  using Half = std::conditional_t<std::is_signed_v<Integer>, int32_t, uint32_t>;
  return static_cast<Half>(n >> 32) * 0x1p32 + static_cast<uint32_t>(n);
}

template <class T>
T load(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof(T));
  return value;
}

template <class T>
void store(void* address, T value) {
  std::memcpy(address, &value, sizeof(T));
}

template <class To, class From>
To bits_as(From value) {
  static_assert(sizeof(To) == sizeof(From));
  return load<To>(&value);
}

inline float float_from_half(std::uint16_t half) {
  const uint32_t sign = uint32_t{half & 0x8000U} << 16;
  const uint32_t rest = half & 0x7FFFU;
  // Masks and no branches, so that a loop over this becomes vector code.
  const uint32_t is_subnormal = 0U - (rest < 0x0400);
  const uint32_t normal = (rest << 13) + 0x38000000 + (0x38000000 & (0U - (rest >= 0x7C00)));
  const auto small = bits_as<uint32_t>(static_cast<float>(static_cast<int32_t>(rest)) * 0x1p-24F);
  return bits_as<float>(sign | (small & is_subnormal) | (normal & ~is_subnormal));
}

/// Drops the lowest `count` bits, rounding to the nearest, ties to even.
constexpr uint32_t round_bits(uint32_t bits, uint32_t count) {
  return (bits + (uint32_t{1} << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

inline std::uint16_t half_from_float(float value) {
  const auto bits = bits_as<uint32_t>(value);
  const uint32_t rest = bits & 0x7FFFFFFF;
  uint32_t half = 0;
  if (rest >= 0x47800000) {
    half = rest > 0x7F800000 ? 0x7E00 : 0x7C00;
  } else if (rest >= 0x38800000) {
    half = round_bits(rest - 0x38000000, 13);
  } else if (rest >= 0x33000000) {
    half = round_bits((rest & 0x7FFFFF) | 0x800000, 126 - (rest >> 23));
  }
  return static_cast<std::uint16_t>((bits >> 16 & 0x8000) | half);
}

inline float float_from_bfloat(std::uint16_t half) { return bits_as<float>(uint32_t{half} << 16); }

inline std::uint16_t bfloat_from_float(float value) {
  const auto bits = bits_as<uint32_t>(value);
  const bool is_nan = (bits & 0x7FFFFFFF) > 0x7F800000;
  return static_cast<std::uint16_t>(is_nan ? 0x7FC0 : round_bits(bits, 16));
}

ONNX2LITE_DETAIL_END
