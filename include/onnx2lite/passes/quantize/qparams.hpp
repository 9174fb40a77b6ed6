// The quantization parameters of an activation: an integer type, a scale and a zero point.
#pragma once

#include "onnx2lite/primitives/quantize.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Numbers from this size on stand for infinity, as the lowest float does in a mask.
inline constexpr float kAsGoodAsInfinite = 1e30F;

/// Null, as it is made, for a tensor that is not quantized.
struct QParams {
  Type type = Type::Undefined;
  const Quantization* quantization = nullptr;

  static QParams of(Value x) { return {x.type(), x->quantization}; }

  /// The range is stretched to include 0. int16 kernels take no zero point.
  static QParams covering(Arena& arena, Range range, Type type) {
    range = range.with(0);
    const bool is_int16 = type == Type::Int16;
    const double step = is_int16 ? range.magnitude() / 32767 : (range.high - range.low) / 255;
    const auto scale = static_cast<float>(std::max(step, 1e-12));
    const int64_t zero_point =
        is_int16 ? 0 : quantized_number(-range.low, scale, lowest_integer(type), type);
    return {type, per_tensor(arena, scale, static_cast<int32_t>(zero_point))};
  }

  explicit operator bool() const { return quantization != nullptr; }
  bool operator==(const QParams& other) const {
    return type == other.type && same_quantization(quantization, other.quantization);
  }

  double scale() const { return quantization->scales[0]; }
  int32_t zero_point() const { return quantization->zero_points[0]; }
  Range range() const {
    return {static_cast<double>(lowest_integer(type) - zero_point()) * scale(),
            static_cast<double>(highest_integer(type) - zero_point()) * scale()};
  }

  TensorInfo tensor(const Shape& shape) const { return {type, shape, quantization}; }

  /// The same reals as int8 or uint8.
  QParams as(Arena& arena, Type other) const {
    if (type == other || size_of(type) != 1) return *this;
    return {other, per_tensor(arena, quantization->scales[0],
                              zero_point() + (other == Type::Int8 ? -128 : 128))};
  }
};

/// The quantized tensor that `x` is a DEQUANTIZE of, or null.
inline Value before_dequantize(Value x) {
  const Node* node = x.made_by(Builtin::Dequantize);
  return node && is_quantized(node->data()) ? node->data() : Value();
}

ONNX2LITE_DETAIL_END
