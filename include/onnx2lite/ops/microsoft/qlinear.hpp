// The operators that ONNX Runtime's static quantizer writes.
#pragma once

#include "onnx2lite/ops/activation.hpp"
#include "onnx2lite/ops/pooling.hpp"
#include "onnx2lite/ops/qlinear.hpp"

ONNX2LITE_DETAIL_BEGIN

/// A QLinear operator of one input, which ONNX Runtime may have laid out with the channels last.
inline Value qlinear_unary(const Call& call, FunctionRef<Value(Value)> function) {
  const Value x = real_input(call, 0);
  const bool is_moved = call.flag("channels_last") && x.rank() > 2;
  return quantized_output(call, is_moved ? channels_last(function(channels_first(x))) : function(x),
                          3, call.input(0));
}

namespace ops::microsoft {

struct QuantizeLinear : ops::QuantizeLinear {
  static constexpr OpInfo info = microsoft_op("QuantizeLinear", "axis", "QUANTIZE");
};
struct DequantizeLinear : ops::DequantizeLinear {
  static constexpr OpInfo info = microsoft_op("DequantizeLinear", "axis", "DEQUANTIZE");
};

struct QLinearAdd {
  static constexpr OpInfo info = microsoft_op("QLinearAdd", "", "ADD");
  static Value build(Call& call) {
    return quantized_output(call, real_input(call, 0) + real_input(call, 3), 6, call.input(0));
  }
};

struct QLinearMul {
  static constexpr OpInfo info = microsoft_op("QLinearMul", "", "MUL");
  static Value build(Call& call) {
    return quantized_output(call, real_input(call, 0) * real_input(call, 3), 6, call.input(0));
  }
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
  static Value build(Call& call) {
    return qlinear_unary(call, [](Value x) { return sigmoid(x); });
  }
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
      return along_old_or_new_axis(softmax, x, call.axis_of(x, -1), call.integer("opset", 13));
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

struct QLinearConvTranspose {
  static constexpr OpInfo info =
      microsoft_op("QLinearConvTranspose", kConvTransposeAttributes, "TRANSPOSE_CONV");
  static Value build(Call& call) {
    return quantized_output(call,
                            convolve_transposed(call, real_input(call, 0), real_input(call, 3, 1),
                                                real_bias(call, 8, call.input(1), call.input(4))),
                            6, call.input(0));
  }
};

}  // namespace ops::microsoft

ONNX2LITE_DETAIL_END
