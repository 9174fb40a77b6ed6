// The operators that ONNX Runtime's dynamic quantizer writes.
#pragma once

#include "onnx2lite/ops/dynamic_range.hpp"
#include "onnx2lite/ops/recurrent.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Input 0 as floats. If DynamicQuantizeLinear made it, those are the ones before the rounding, and
/// a hybrid kernel rounds them.
inline Value real_activations(const Call& call, const Scaling& scaling) {
  const Node* source = call.input(0).made_by(Builtin::IntegerProduct);
  if (!source || source->inputs[2] != scaling.scale || source->input(3) != scaling.zero_point)
    return dequantize_linear(call, call.input(0), scaling);
  allow_hybrid(call);
  return source->inputs[1];
}

namespace ops::microsoft {

struct DynamicQuantizeMatMul {
  static constexpr OpInfo info =
      microsoft_op("DynamicQuantizeMatMul", "", "FULLY_CONNECTED", "rounds its input more finely");
  static Value build(Call& call) {
    allow_hybrid(call);
    const Value y =
        matmul(call.input(0), dequantize_linear(call, call.input(1), scaling_at(call, 2, -1)));
    return call.optional_input(4) ? y + call.input(4) : y;
  }
};

struct MatMulIntegerToFloat {
  static constexpr OpInfo info =
      microsoft_op("MatMulIntegerToFloat", "", "FULLY_CONNECTED", "rounds its input more finely");
  static Value build(Call& call) {
    const Value x = real_activations(call, {call.input(2), call.optional_input(4), -2});
    const Value y = matmul(
        x, dequantize_linear(call, call.input(1), {call.input(3), call.optional_input(5), -1}));
    return call.optional_input(6) ? y + call.input(6) : y;
  }
};

struct DynamicQuantizeLSTM {
  static constexpr OpInfo info =
      microsoft_op("DynamicQuantizeLSTM", recurrent::kLstmAttributes, "FULLY_CONNECTED WHILE",
                   "rounds its input more finely");
  static void build(Call& call) {
    allow_hybrid(call);
    const auto weights = [&](int index, int first_parameter) {
      const Value integers = call.input(index, 3, 3);
      const auto parameter = [&](Value list) {
        return reshape(list, {integers.dim(0), 1, floor_div(list.size(), integers.dim(0))});
      };
      return transpose_matrices(dequantize_linear(
          call, integers,
          {parameter(call.input(first_parameter)), parameter(call.input(first_parameter + 1))}));
    };
    recurrent::build_lstm(call, weights(1, 8), weights(2, 10));
  }
};

}  // namespace ops::microsoft

ONNX2LITE_DETAIL_END
