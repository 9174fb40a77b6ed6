// Activations, and the softmax family.
#pragma once

#include "onnx2lite/ops/arithmetic.hpp"
#include "onnx2lite/primitives/softmax.hpp"

ONNX2LITE_DETAIL_BEGIN

inline Value hard_sigmoid(Value x, double alpha, double beta) {
  return clamp(x * (6 * alpha) + 6 * beta, 0, 6) * (1.0 / 6);
}

/// x where it is positive, else alpha * (exp(x) - 1).
inline Value scaled_elu(Value x, double alpha) {
  return leaky_relu(elu(x), static_cast<float>(alpha));
}

inline Value softsign(Value x) { return x / (abs(x) + 1); }
inline Value mish(Value x) { return x * tanh_of_softplus(x); }

/// Before opset 13 these work on all axes from "axis" on, as one.
inline Value along_axis_of_opset(Value (*function)(Value, int), Value x, int axis, int64_t opset) {
  if (opset >= 13) return function(x, axis);
  return reshape(function(merge_axes(x, axis, x.rank()), axis), x.shape());
}

template <Value (*Function)(Value, int)>
struct AlongAxis {
  static Value build(Call& call) {
    const Value x = call.input(0, 1);
    const int axis = call.axis_of(x, call.opset < 13 ? std::min(1, x.rank() - 1) : -1);
    return along_axis_of_opset(Function, x, axis, call.opset);
  }
};

inline Value hardmax(Value x, int axis) {
  return cast(equal(arg_max(x, axis), positions_along(x.graph(), x.shape(), axis)), x.type());
}

namespace ops {

struct Relu : Unary<relu> {
  static constexpr OpInfo info{"Relu", 1, "", "RELU"};
};
struct Sigmoid : Unary<sigmoid> {
  static constexpr OpInfo info{"Sigmoid", 1, "", "LOGISTIC"};
};
struct Tanh : Unary<tanh> {
  static constexpr OpInfo info{"Tanh", 1, "", "TANH"};
};
struct HardSwish : Unary<hard_swish> {
  static constexpr OpInfo info{"HardSwish", 14, "", "HARD_SWISH"};
};
struct Softplus : Unary<softplus> {
  static constexpr OpInfo info = delicate({"Softplus", 1, "", "EXP DIV MUL"});
};
struct Mish : Unary<mish> {
  static constexpr OpInfo info = delicate({"Mish", 18, "", "EXP DIV MUL"});
};
struct Softsign : Unary<softsign> {
  static constexpr OpInfo info{"Softsign", 1, "", "ABS DIV"};
};
struct Softmax : AlongAxis<softmax> {
  static constexpr OpInfo info{"Softmax", 1, "axis", "SOFTMAX"};
};
struct LogSoftmax : AlongAxis<log_softmax> {
  static constexpr OpInfo info{"LogSoftmax", 1, "axis", "LOG_SOFTMAX"};
};
struct Hardmax : AlongAxis<hardmax> {
  static constexpr OpInfo info{"Hardmax", 1, "axis", "ARG_MAX EQUAL"};
};

struct LeakyRelu {
  static constexpr OpInfo info{"LeakyRelu", 1, "alpha", "LEAKY_RELU"};
  static Value build(Call& call) { return leaky_relu(call.input(0), call.real("alpha", 0.01F)); }
};

struct PRelu {
  static constexpr OpInfo info{"PRelu", 1, "", "PRELU"};
  static Value build(Call& call) {
    const Value x = call.input(0);
    Value slope = call.input(1);
    if (call.opset < 7 && slope.rank() == 1 && x.rank() > 2) slope = along_axis(slope, 1, x.rank());
    if (!is_float(x.type())) return maximum(x, 0) + minimum(x, 0) * slope;
    return pointwise::binary(
        kPrelu, broadcast_to(x, broadcast_shape(call.graph, x.shape(), slope.shape())), slope);
  }
};

struct Elu {
  static constexpr OpInfo info{"Elu", 1, "alpha", "ELU"};
  static Value build(Call& call) {
    const float alpha = call.real("alpha", 1);
    return alpha == 1 ? elu(call.input(0)) : scaled_elu(call.input(0), alpha);
  }
};

struct Selu {
  static constexpr OpInfo info{"Selu", 1, "alpha gamma", "ELU MUL"};
  static Value build(Call& call) {
    return scaled_elu(call.input(0), call.real("alpha", 1.67326319F)) *
           call.real("gamma", 1.05070102F);
  }
};

struct Celu {
  static constexpr OpInfo info{"Celu", 12, "alpha", "ELU MUL"};
  static Value build(Call& call) {
    const Value x = call.input(0);
    const float alpha = call.real("alpha", 1);
    return alpha > 0 ? elu(x / alpha) * alpha : relu(x) + minimum((exp(x / alpha) - 1) * alpha, 0);
  }
};

struct HardSigmoid {
  static constexpr OpInfo info{"HardSigmoid", 1, "alpha beta", "MUL ADD"};
  static Value build(Call& call) {
    return hard_sigmoid(call.input(0), call.real("alpha", 0.2F), call.real("beta", 0.5F));
  }
};

struct ThresholdedRelu {
  static constexpr OpInfo info{"ThresholdedRelu", 10, "alpha", "LESS SELECT_V2"};
  static Value build(Call& call) {
    return select(before_jump(call.input(0)) > call.real("alpha", 1), call.input(0), 0);
  }
};

struct Shrink {
  static constexpr OpInfo info{"Shrink", 9, "bias lambd", "LESS SELECT_V2"};
  static Value build(Call& call) {
    const Type type = call.input(0).type();
    const float bias = call.real("bias", 0);
    const float bound = call.real("lambd", 0.5F);
    // The test may round an integer that is far beyond the bound, but the sum must not.
    const bool stays_whole = is_integer(type) && size_of(type) >= 4 && bias == std::floor(bias) &&
                             std::fabs(bound) < kLargestWholeFloat;
    const Value real =
        before_jump(stays_whole ? cast(call.input(0), Type::Float32) : as_floats(call.input(0)));
    const Value x = stays_whole ? call.input(0) : real;
    return cast(select(real < -bound, x + bias, select(real > bound, x - bias, 0)), type);
  }
};

struct Gelu {
  static constexpr OpInfo info{"Gelu", 20, "approximate", "GELU"};
  static Value build(Call& call) {
    return call.choice("approximate", "none tanh") == "tanh" ? tanh_gelu(call.input(0))
                                                             : gelu(call.input(0));
  }
};

struct Swish {
  static constexpr OpInfo info{"Swish", 24, "alpha", "LOGISTIC MUL"};
  static Value build(Call& call) {
    return call.input(0) * sigmoid(call.input(0) * call.real("alpha", 1));
  }
};

struct Clip {
  static constexpr OpInfo info{"Clip", 1, "min max", "MAXIMUM MINIMUM"};
  static Value build(Call& call) {
    Value x = call.input(0);
    const Value low = call.optional_input(1);
    const Value high = call.optional_input(2);
    const std::optional<double> least = low ? uniform_number(low) : call.real("min", -HUGE_VALF);
    const std::optional<double> most = high ? uniform_number(high) : call.real("max", HUGE_VALF);
    if (x.type() == Type::Float32 && least && most) return clip(x, *least, *most);
    if (low || call.has("min")) x = maximum(x, low ? reshape(low, {}) : scalar_like(x, *least));
    if (high || call.has("max")) x = minimum(x, high ? reshape(high, {}) : scalar_like(x, *most));
    return x;
  }
};

struct GeGLU {
  static constexpr OpInfo info{"GeGLU", 29, "approximate", "GELU MUL"};
  static Value build(Call& call) { return Gelu::build(call) * call.input(1); }
};

struct SwiGLU {
  static constexpr OpInfo info{"SwiGLU", 28, "alpha", "LOGISTIC MUL"};
  static Value build(Call& call) { return Swish::build(call) * call.input(1); }
};

}  // namespace ops
ONNX2LITE_DETAIL_END
