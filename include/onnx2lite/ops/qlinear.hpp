// Operators on quantized tensors. Each is its float form between a dequantize and a quantize; the
// pass FuseQuantized then finds the integer kernel.
#pragma once

#include "onnx2lite/ops/convolution.hpp"
#include "onnx2lite/ops/quantize.hpp"
#include "onnx2lite/primitives/matmul.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The input at `index`, whose scale and zero point follow it.
inline Value real_input(const Call& call, int index, int64_t axis = 1) {
  return dequantize_linear(call, call.input(index), scaling_at(call, index + 1, axis));
}

/// `y` by the scale at `index` and the zero point after it, or else in the type of `like`.
inline Value quantized_output(const Call& call, Value y, int index, Value like) {
  const Scaling scaling = scaling_at(call, index);
  return quantize_linear(call, y, scaling, (scaling.zero_point ? scaling.zero_point : like).type());
}

/// An int32 bias has the scale of the products that it is added to.
inline Value real_bias(const Call& call, int index, Value input_scale, Value weight_scale) {
  const Value bias = call.optional_input(index);
  return bias ? cast(bias, Type::Float32) * (flatten(input_scale) * flatten(weight_scale))
              : Value();
}

/// The weights have their output channels on `kChannelAxis`.
template <Value (*Convolve)(const Call&, Value, Value, Value), int kChannelAxis>
struct QLinearConvolution {
  static Value build(Call& call) {
    const Value x = real_input(call, 0);
    const Value weights = real_input(call, 3, kChannelAxis);
    const Value bias = real_bias(call, 8, call.input(1), call.input(4));
    return quantized_output(call, Convolve(call, x, weights, bias), 6, call.input(0));
  }
};

namespace ops {

struct QLinearConv : QLinearConvolution<convolve, 0> {
  static constexpr OpInfo info{"QLinearConv", 10, kConvAttributes, "CONV_2D DEPTHWISE_CONV_2D"};
};

struct QLinearMatMul {
  static constexpr OpInfo info{"QLinearMatMul", 10, "", "FULLY_CONNECTED BATCH_MATMUL"};
  static Value build(Call& call) {
    return quantized_output(call, matmul(real_input(call, 0, -2), real_input(call, 3, -1)), 6,
                            call.input(0));
  }
};

}  // namespace ops

ONNX2LITE_DETAIL_END
