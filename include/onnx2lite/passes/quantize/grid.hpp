// The grid of integers that covers a range.
#pragma once

#include "onnx2lite/passes/quantize/weights.hpp"
#include "onnx2lite/support/range.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Numbers from this size on stand for infinity, as the lowest float does in a mask.
inline constexpr float kAsGoodAsInfinite = 1e30F;

/// The reals that a quantized type stands for.
struct Grid {
  Type type = Type::Undefined;
  const Quantization* quantization = nullptr;

  static Grid of(Value x) { return {x.type(), x->quantization}; }

  /// It includes 0. int16 kernels take no zero point.
  static Grid covering(Arena& arena, Range range, Type type) {
    range = range.with(0);
    if (type == Type::Int16)
      return {type,
              per_tensor(arena, static_cast<float>(std::max(range.magnitude() / 32767, 1e-12)), 0)};
    const auto scale = static_cast<float>(std::max((range.high - range.low) / 255, 1e-12));
    return {type, per_tensor(arena, scale,
                             static_cast<int32_t>(
                                 quantized_number(-range.low, scale, lowest_integer(type), type)))};
  }

  explicit operator bool() const { return quantization != nullptr; }
  bool operator==(const Grid& other) const {
    return type == other.type && same_quantization(quantization, other.quantization);
  }

  double scale() const { return quantization->scales[0]; }
  int32_t zero_point() const { return quantization->zero_points[0]; }
  Range range() const {
    return {static_cast<double>(lowest_integer(type) - zero_point()) * scale(),
            static_cast<double>(highest_integer(type) - zero_point()) * scale()};
  }

  /// The same reals as int8 or uint8.
  Grid as(Arena& arena, Type other) const {
    if (type == other || size_of(type) != 1) return *this;
    return {other, per_tensor(arena, quantization->scales[0],
                              zero_point() + (other == Type::Int8 ? -128 : 128))};
  }
};

ONNX2LITE_DETAIL_END
