// Layers that ONNX Runtime's optimizer fuses with a bias or an activation.
#pragma once

#include "onnx2lite/ops/activation.hpp"
#include "onnx2lite/ops/convolution.hpp"
#include "onnx2lite/ops/matrix.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The attribute "activation", whose parameters are `alpha` and `beta`.
inline Value named_activation(const Call& call, Value x, std::optional<float> alpha,
                              std::optional<float> beta) {
  const std::string_view name = call.choice(
      "activation",
      "None Relu Tanh Sigmoid LeakyRelu Clip HardSigmoid HardSwish Elu Softplus Softsign");
  if (name == "Relu") return relu(x);
  if (name == "Tanh") return tanh(x);
  if (name == "Sigmoid") return sigmoid(x);
  if (name == "LeakyRelu") return leaky_relu(x, alpha.value_or(0.01F));
  if (name == "Clip") return clip(x, alpha.value_or(-HUGE_VALF), beta.value_or(HUGE_VALF));
  if (name == "HardSigmoid") return hard_sigmoid(x, alpha.value_or(0.2F), beta.value_or(0.5F));
  if (name == "HardSwish") return hard_swish(x);
  if (name == "Elu") return scaled_elu(x, alpha.value_or(1));
  if (name == "Softplus") return softplus(x);
  return name == "Softsign" ? softsign(x) : x;
}

namespace ops::microsoft {

struct FusedConv {
  static constexpr OpInfo info = microsoft_op(
      "FusedConv",
      "auto_pad dilations group kernel_shape pads strides activation activation_params",
      "CONV_2D DEPTHWISE_CONV_2D");
  static Value build(Call& call) {
    const Span<const float> given = call.reals("activation_params");
    const auto parameter = [&](int i) {
      return i < given.size() ? std::optional<float>(given[i]) : std::nullopt;
    };
    const Value y = plus_optional(Conv::build(call), call.optional_input(3));
    return named_activation(call, y, parameter(0), parameter(1));
  }
};

struct FusedGemm {
  static constexpr OpInfo info = microsoft_op(
      "FusedGemm", "alpha beta transA transB activation activation_alpha activation_beta",
      "FULLY_CONNECTED");
  static Value build(Call& call) {
    const auto parameter = [&](const char* name) {
      return call.has(name) ? std::optional<float>(call.real(name, 0)) : std::nullopt;
    };
    return named_activation(call, Gemm::build(call), parameter("activation_alpha"),
                            parameter("activation_beta"));
  }
};

struct FusedMatMul {
  static constexpr OpInfo info = microsoft_op(
      "FusedMatMul", "alpha transA transB transBatchA transBatchB", "FULLY_CONNECTED BATCH_MATMUL");
  static Value build(Call& call) {
    const auto operand = [&](int index, const char* matrices, const char* batch) {
      Value x = call.input(index);
      if (call.flag(batch) && x.rank() > 2) x = move_axis(x, 0, x.rank() - 2);
      return call.flag(matrices) && x.rank() > 1 ? transpose_matrices(x) : x;
    };
    return matmul(operand(0, "transA", "transBatchA"), operand(1, "transB", "transBatchB")) *
           call.real("alpha", 1);
  }
};

struct Gelu : Unary<gelu> {
  static constexpr OpInfo info = microsoft_op("Gelu", "", "GELU");
};

struct BiasGelu {
  static constexpr OpInfo info = microsoft_op("BiasGelu", "", "ADD GELU");
  static Value build(Call& call) { return gelu(call.input(0) + call.input(1)); }
};

struct FastGelu {
  static constexpr OpInfo info = microsoft_op("FastGelu", "", "ADD GELU");
  static Value build(Call& call) {
    return tanh_gelu(plus_optional(call.input(0), call.optional_input(1)));
  }
};

struct QuickGelu {
  static constexpr OpInfo info = microsoft_op("QuickGelu", "alpha", "LOGISTIC MUL");
  static Value build(Call& call) {
    return call.input(0) * sigmoid(call.input(0) * call.real("alpha", 1.702F));
  }
};

struct BiasSplitGelu {
  static constexpr OpInfo info = microsoft_op("BiasSplitGelu", "", "ADD GELU MUL");
  static Value build(Call& call) {
    const Value x = call.input(0, 3, 3) + call.input(1);
    return equal_part(x, 2, 0, 2) * gelu(equal_part(x, 2, 1, 2));
  }
};

struct NhwcConv {
  static constexpr OpInfo info =
      microsoft_op("NhwcConv", kConvAttributes, "CONV_2D DEPTHWISE_CONV_2D");
  static Value build(Call& call) {
    return channels_last(convolve(call, channels_first(call.input(0, 3)),
                                  channels_first(call.input(1, 3)), call.optional_input(2)));
  }
};

}  // namespace ops::microsoft
ONNX2LITE_DETAIL_END
