// Dense elements of any type, read and written as doubles, integers or Dims.
#pragma once

#include <cmath>

#include "onnx2lite/ir/dim.hpp"
#include "onnx2lite/ir/type.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Towards zero, and defined for every input: NaN gives 0 and the ends saturate.
inline int64_t truncate(double real) {
  if (std::isnan(real)) return 0;
  if (real >= 0x1p63) return INT64_MAX;
  return real <= -0x1p63 ? INT64_MIN : static_cast<int64_t>(real);
}

/// A known Dim saturates earlier than an int64, and later than an int32.
inline int64_t as_element(Dim known, Type type) {
  const Type widest = is_signed(type) ? type : Type::Int64;
  if (known == kHuge) return highest_integer(widest);
  if (known == -kHuge) return lowest_integer(widest);
  return std::clamp(known.number(), lowest_integer(widest), highest_integer(widest));
}

/// Folding computes in double and int64, which hold every type's values. That keeps the code
/// small, and + - * / and sqrt still round as they do in float. The bytes need no alignment.
class Array {
 public:
  Array() = default;
  Array(Type type, int64_t size, const uint8_t* bytes) : type_(type), size_(size), bytes_(bytes) {}

  ONNX2LITE_NOINLINE static Array allocate(Arena& arena, Type type, int64_t size) {
    const auto bytes = static_cast<uint64_t>(saturating_multiply(size, size_of(type)));
    return {type, size, arena.allocate_elements(bytes)};
  }

  Type type() const { return type_; }
  int64_t size() const { return size_; }
  const uint8_t* bytes() const { return bytes_; }
  /// Write only to an array that you have allocated.
  uint8_t* at(int64_t index) const {
    return const_cast<uint8_t*>(bytes_) + static_cast<std::ptrdiff_t>(index * size_of(type_));
  }

  double real(int64_t index) const {
    switch (type_) {
      case Type::Float32:
        return load<float>(at(index));
      case Type::Float64:
        return load<double>(at(index));
      case Type::Float16:
        return float_from_half(load<std::uint16_t>(at(index)));
      case Type::Bfloat16:
        return float_from_bfloat(load<std::uint16_t>(at(index)));
      case Type::Uint64:
        return to_double(load<uint64_t>(at(index)));
      default:
        return to_double(integer(index));
    }
  }

  int64_t integer(int64_t index) const {
    if (is_float(type_)) return truncate(real(index));
    const uint8_t* address = at(index);
    if (type_ == Type::Bool) return *address != 0 ? 1 : 0;
    const bool sign = is_signed(type_);
    switch (size_of(type_)) {
      case 1:
        return sign ? load<std::int8_t>(address) : *address;
      case 2:
        return sign ? load<std::int16_t>(address) : load<std::uint16_t>(address);
      case 4:
        return sign ? int64_t{load<int32_t>(address)} : int64_t{load<uint32_t>(address)};
      default:
        return load<int64_t>(address);
    }
  }

  Dim dim(int64_t index) const {
    return type_ == kSymbols ? load<Dim>(at(index)) : Dim(integer(index));
  }

  void set_real(int64_t index, double value) const {
    switch (type_) {
      case Type::Float32:
        return store(at(index), static_cast<float>(value));
      case Type::Float64:
        return store(at(index), value);
      case Type::Float16:
        return store(at(index), half_from_float(static_cast<float>(value)));
      case Type::Bfloat16:
        return store(at(index), bfloat_from_float(static_cast<float>(value)));
      case Type::Bool:
        return set_integer(index, value != 0 ? 1 : 0);
      default:
        const bool needs_top_bit = type_ == Type::Uint64 && value >= 0x1p63;
        set_integer(index, needs_top_bit ? truncate(value - 0x1p63) + INT64_MIN : truncate(value));
    }
  }

  /// Narrower integers wrap.
  void set_integer(int64_t index, int64_t value) const {
    if (is_float(type_)) return set_real(index, to_double(value));
    if (type_ == Type::Bool) value = value != 0 ? 1 : 0;
    if (type_ == kSymbols) value = saturate(value);
    std::memcpy(at(index), &value, static_cast<std::size_t>(size_of(type_)));
  }

  /// Only an array of kSymbols can hold a Dim that is not known.
  void set_dim(int64_t index, Dim value) const {
    if (type_ == kSymbols) return store(at(index), value);
    set_integer(index, value.number());
  }

  /// Converts as ONNX's Cast does.
  void set_from(int64_t index, const Array& source, int64_t source_index) const {
    if (source.type_ == kSymbols) return set_dim(index, source.dim(source_index));
    if (is_float(source.type_) || is_float(type_)) {
      set_real(index, source.real(source_index));
    } else {
      set_integer(index, source.integer(source_index));
    }
  }

  /// Copies elements of the same type.
  void copy_from(int64_t index, const Array& source, int64_t source_index, int64_t count) const {
    if (count == 0) return;
    std::memcpy(at(index), source.at(source_index),
                static_cast<std::size_t>(count * size_of(type_)));
  }

 private:
  Type type_ = Type::Undefined;
  int64_t size_ = 0;
  const uint8_t* bytes_ = nullptr;
};

ONNX2LITE_DETAIL_END
