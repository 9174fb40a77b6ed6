// Operators that quantize their input at run time, and the integer products that follow them.
#pragma once

#include "onnx2lite/ops/convolution.hpp"
#include "onnx2lite/ops/quantize.hpp"
#include "onnx2lite/primitives/logic.hpp"
#include "onnx2lite/primitives/matmul.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Lets the operators of this node become hybrid kernels.
inline void allow_hybrid(const Call& call) { call.graph.origin->is_dynamic = true; }

/// `linear` of 8-bit input 0 and weights 1, less their zero points, exactly. `terms` products go
/// into each sum. The floats that compute it hold whole numbers up to 2^24, so a long sum takes
/// the input a few bits at a time.
inline Value integer_product(const Call& call, Dim terms, int64_t input_axis, int64_t weight_axis,
                             FunctionRef<Value(Value, Value)> linear) {
  Graph& graph = call.graph;
  const Value one = scalar(graph, Type::Float32, 1);
  const Value x = call.input(0);
  const Value weights =
      dequantize_linear(call, call.input(1), {one, call.optional_input(3), weight_axis});
  Value rest = cast(x, Type::Float32) -
               Scaling{one, {}, input_axis}.spread_over(call, call.optional_input(2), x);
  int base = 256;
  while (base > 2 && !surely_at_most(terms * base * 255, 1 << 24))
    base = base == 256 ? 16 : base / 2;
  if (surely_less(1 << 24, terms * base * 255))
    warn(graph, WarningCode::PrecisionLost, {"sums of ", terms, " products may be rounded"});
  Value total = dim_scalar(graph, 0);
  for (int unit = 1; unit < 256; unit *= base) {
    const Value higher = unit * base < 256 ? floor(rest * (1.0 / base)) : Value();
    total = total + cast(linear(higher ? rest - higher * base : rest, weights), Type::Int32) * unit;
    rest = higher;
  }
  const Node* source = x.made_by(Builtin::IntegerProduct);
  if (!source || source->input(3) != call.optional_input(2) || !is_encoded(weights)) return total;
  allow_hybrid(call);
  return emit(kIntegerProduct, {total, linear(source->inputs[1], weights), source->inputs[2]},
              *total);
}

namespace ops {

struct DynamicQuantizeLinear {
  static constexpr OpInfo info{"DynamicQuantizeLinear", 11, "", "REDUCE_MAX REDUCE_MIN ROUND"};
  static void build(Call& call) {
    const Value x = call.input(0);
    const Value low = minimum(reshape(reduce_min(x, all_axes(x.rank())), {}), 0);
    const Value range = maximum(reshape(reduce_max(x, all_axes(x.rank())), {}), 0) - low;
    const Value scale = select(equal(range, 0), 1, range / 255);
    const Value zero_point = cast(clamp(round(-low / scale), 0, 255), Type::Uint8);
    const Value y = quantize_linear(call, x, {scale, zero_point}, Type::Uint8);
    call.set_output(0, y->constant ? y : emit(kIntegerProduct, {y, x, scale, zero_point}, *y));
    call.set_output(1, scale);
    call.set_output(2, zero_point);
  }
};

struct MatMulInteger {
  static constexpr OpInfo info{"MatMulInteger", 10, "", "FULLY_CONNECTED BATCH_MATMUL"};
  static Value build(Call& call) {
    return integer_product(call, call.input(0, 1).dim(-1), -2, -1,
                           [](Value x, Value weights) { return matmul(x, weights); });
  }
};

struct ConvInteger {
  static constexpr OpInfo info{"ConvInteger", 10, kConvAttributes, "CONV_2D DEPTHWISE_CONV_2D"};
  static Value build(Call& call) {
    return integer_product(call, product(call.input(1).shape().from(1)), 1, 0,
                           [&](Value x, Value weights) { return convolve(call, x, weights, {}); });
  }
};

}  // namespace ops

ONNX2LITE_DETAIL_END
