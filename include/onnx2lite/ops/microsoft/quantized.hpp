// The operators that ONNX Runtime's static and dynamic quantizers write.
#pragma once

#include "onnx2lite/ops/dynamic_range.hpp"
#include "onnx2lite/ops/matrix.hpp"
#include "onnx2lite/ops/pooling.hpp"
#include "onnx2lite/ops/qlinear.hpp"
#include "onnx2lite/ops/recurrent.hpp"

ONNX2LITE_DETAIL_BEGIN

/// A QLinear operator of one input, which ONNX Runtime may have laid out with the channels last.
inline Value qlinear_unary(const Call& call, FunctionRef<Value(Value)> function) {
  const Value x = real_input(call, 0);
  const bool is_moved = call.flag("channels_last") && x.rank() > 2;
  return quantized_output(call, is_moved ? channels_last(function(channels_first(x))) : function(x),
                          3, call.input(0));
}

template <Value (*Function)(Value, Value)>
struct QLinearBinary {
  static Value build(Call& call) {
    const Value a = real_input(call, 0);
    return quantized_output(call, Function(a, real_input(call, 3)), 6, call.input(0));
  }
};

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

struct QuantizeLinear : ops::QuantizeLinear {
  static constexpr OpInfo info = microsoft_op("QuantizeLinear", "axis", "QUANTIZE");
};
struct DequantizeLinear : ops::DequantizeLinear {
  static constexpr OpInfo info = microsoft_op("DequantizeLinear", "axis", "DEQUANTIZE");
};
struct QLinearAdd : QLinearBinary<(operator+)> {
  static constexpr OpInfo info = microsoft_op("QLinearAdd", "", "ADD");
};
struct QLinearMul : QLinearBinary<(operator*)> {
  static constexpr OpInfo info = microsoft_op("QLinearMul", "", "MUL");
};

struct QGemm {
  static constexpr OpInfo info = microsoft_op("QGemm", "alpha transA transB", "FULLY_CONNECTED");
  static Value build(Call& call) {
    const Value bias = real_bias(call, 6, call.input(1), call.input(4));
    const Value y =
        gemm(call, real_input(call, 0), real_input(call, 3, call.flag("transB") ? 0 : 1),
             bias ? bias * call.real("alpha", 1) : bias);
    return call.optional_input(7) ? quantized_output(call, y, 7, call.input(0)) : y;
  }
};

struct QLinearConcat {
  static constexpr OpInfo info = microsoft_op("QLinearConcat", "axis", "CONCATENATION");
  static Value build(Call& call) {
    const int axis = call.axis_of(call.input(2), 0);
    Vector<Value> parts(call.graph.arena);
    for (int i = 2; i < call.input_count(); i += 3) parts.push_back(real_input(call, i));
    return quantized_output(call, concat(parts, axis), 0, call.input(2));
  }
};

struct QLinearSigmoid {
  static constexpr OpInfo info = microsoft_op("QLinearSigmoid", "", "LOGISTIC");
  static Value build(Call& call) { return qlinear_unary(call, &sigmoid); }
};

struct QLinearLeakyRelu {
  static constexpr OpInfo info = microsoft_op("QLinearLeakyRelu", "alpha", "LEAKY_RELU");
  static Value build(Call& call) {
    return qlinear_unary(call, [&](Value x) { return leaky_relu(x, call.real("alpha", 0.01F)); });
  }
};

struct QLinearSoftmax {
  static constexpr OpInfo info = microsoft_op("QLinearSoftmax", "axis opset", "SOFTMAX");
  static Value build(Call& call) {
    return qlinear_unary(call, [&](Value x) {
      return along_axis_of_opset(softmax, x, call.axis_of(x, -1), call.integer("opset", 13));
    });
  }
};

struct QLinearAveragePool {
  static constexpr OpInfo info =
      microsoft_op("QLinearAveragePool",
                   "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides",
                   "AVERAGE_POOL_2D");
  static Value build(Call& call) {
    return qlinear_unary(call, [&](Value x) { return average_pool_of(call, x); });
  }
};

struct QLinearGlobalAveragePool {
  static constexpr OpInfo info = microsoft_op("QLinearGlobalAveragePool", "channels_last", "MEAN");
  static Value build(Call& call) {
    return qlinear_unary(call, [](Value x) { return reduce_mean(x, axes_between(2, x.rank())); });
  }
};

struct QLinearReduceMean {
  static constexpr OpInfo info = microsoft_op("QLinearReduceMean", "axes keepdims", "MEAN");
  static Value build(Call& call) {
    return qlinear_unary(call, [&](Value x) {
      const Axes axes =
          call.has("axes") ? call.axes(call.list("axes", 5), x.rank()) : all_axes(x.rank());
      return squeeze(reduce_mean(x, axes), call.flag("keepdims", true) ? Axes() : axes);
    });
  }
};

struct QLinearWhere {
  static constexpr OpInfo info = microsoft_op("QLinearWhere", "", "SELECT_V2");
  static Value build(Call& call) {
    return quantized_output(call, select(call.input(0), real_input(call, 1), real_input(call, 4)),
                            7, call.input(1));
  }
};

struct QLinearConvTranspose : QLinearConvolution<convolve_transposed, 1> {
  static constexpr OpInfo info =
      microsoft_op("QLinearConvTranspose", kConvTransposeAttributes, "TRANSPOSE_CONV");
};

struct DynamicQuantizeMatMul {
  static constexpr OpInfo info =
      microsoft_op("DynamicQuantizeMatMul", "", "FULLY_CONNECTED", "rounds its input more finely");
  static Value build(Call& call) {
    allow_hybrid(call);
    const Value y =
        matmul(call.input(0), dequantize_linear(call, call.input(1), scaling_at(call, 2, -1)));
    return plus_optional(y, call.optional_input(4));
  }
};

struct MatMulIntegerToFloat {
  static constexpr OpInfo info =
      microsoft_op("MatMulIntegerToFloat", "", "FULLY_CONNECTED", "rounds its input more finely");
  static Value build(Call& call) {
    const Value x = real_activations(call, {call.input(2), call.optional_input(4), -2});
    const Value y = matmul(
        x, dequantize_linear(call, call.input(1), {call.input(3), call.optional_input(5), -1}));
    return plus_optional(y, call.optional_input(6));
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
