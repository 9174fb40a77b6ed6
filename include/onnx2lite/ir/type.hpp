// What the IR needs to know of element types.
#pragma once

#include <cfloat>

#include "onnx2lite/api/element_type.hpp"
#include "onnx2lite/support/span.hpp"

ONNX2LITE_DETAIL_BEGIN

using Type = ElementType;

/// The stored type of a constant whose elements are Dims. No tensor has this type.
inline constexpr auto kSymbols = static_cast<Type>(64);

constexpr bool is_float(Type type) {
  return type == Type::Float32 || type == Type::Float64 || type == Type::Float16 ||
         type == Type::Bfloat16;
}

constexpr bool is_signed(Type type) {
  return type == Type::Int8 || type == Type::Int16 || type == Type::Int32 || type == Type::Int64;
}

constexpr bool is_unsigned(Type type) {
  return type == Type::Uint8 || type == Type::Uint16 || type == Type::Uint32 ||
         type == Type::Uint64;
}

constexpr bool is_integer(Type type) { return is_signed(type) || is_unsigned(type); }

/// Bytes per element; 0 for strings.
constexpr int size_of(Type type) {
  constexpr uint8_t kSizes[] = {0, 4, 1, 1, 2, 2, 4, 8, 0, 1, 2, 8, 4, 8, 8, 16, 2};
  const auto number = static_cast<std::size_t>(type);  // ONNX's, so it never changes.
  return number < sizeof(kSizes) ? kSizes[number] : 8;
}

/// Whether it is int32 or int64, in which models compute sizes and positions.
constexpr bool is_size_type(Type type) { return type == Type::Int32 || type == Type::Int64; }

/// Of an integer type or bool. That of uint64 stops at the largest int64.
constexpr int64_t highest_integer(Type type) {
  if (type == Type::Bool) return 1;
  const int bits = size_of(type) * 8 - (is_signed(type) ? 1 : 0);
  return bits >= 63 ? INT64_MAX : (int64_t{1} << bits) - 1;
}

constexpr int64_t lowest_integer(Type type) {
  return is_signed(type) ? -highest_integer(type) - 1 : 0;
}

ONNX2LITE_DETAIL_END
