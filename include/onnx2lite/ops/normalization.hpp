// Normalizations by stored or measured statistics.
#pragma once

#include "onnx2lite/import/call.hpp"
#include "onnx2lite/primitives/functions.hpp"
#include "onnx2lite/primitives/pad.hpp"
#include "onnx2lite/primitives/reduce.hpp"

ONNX2LITE_DETAIL_BEGIN

struct Moments {
  Value mean;
  Value centered;
  Value inverse_deviation;
};

inline Moments moments(Value x, const Axes& axes, double epsilon) {
  const Value mean = reduce_mean(x, axes);
  const Value centered = x - mean;
  return {mean, centered, rsqrt(reduce_mean(square(centered), axes) + epsilon)};
}

/// Either may be null.
inline Value scale_and_shift(Value x, Value scale, Value bias) {
  if (scale) x = x * cast(scale, x.type());
  return bias ? x + cast(bias, x.type()) : x;
}

inline Value rms_normalized(Value x, const Axes& axes, double epsilon) {
  return x * rsqrt(reduce_mean(square(x), axes) + epsilon);
}

/// Input `index` as one number for each channel of `x`.
inline Value per_channel(const Call& call, int index, Value x) {
  const Value list = cast(call.input(index), x.type());
  return reshape(list, list.shape() + ones(x.rank() - 1 - list.rank()));
}

/// The scale and the bias are inputs 1 and 2.
inline Value group_normalized(const Call& call, Value x, int64_t groups) {
  const Value grouped =
      reshape(x, {x.dim(0), groups, floor_div(x.dim(1), groups), product(x.shape().from(2))});
  const Moments m = moments(grouped, {2, 3}, call.real("epsilon", 1e-5F));
  // One number for each group in opset 18, and for each channel from 21 on.
  const auto parameter = [&](int index) {
    return reshape(call.input(index), {groups, floor_div(call.input(index).size(), groups), 1});
  };
  return reshape(m.centered * (m.inverse_deviation * parameter(1)) + parameter(2), x.shape());
}

namespace ops {

struct BatchNormalization {
  static constexpr OpInfo info{"BatchNormalization", 1,
                               "epsilon momentum spatial is_test training_mode", "MUL ADD",
                               "inference only"};
  static Value build(Call& call) {
    if (call.flag("training_mode") || call.wants_output(1))
      call.unsupported({"it is in training mode; export the model in evaluation mode"});
    const Value x = call.input(0, 1);
    const Value factor =
        per_channel(call, 1, x) / sqrt(per_channel(call, 4, x) + call.real("epsilon", 1e-5F));
    return x * factor + (per_channel(call, 2, x) - per_channel(call, 3, x) * factor);
  }
};

struct InstanceNormalization {
  static constexpr OpInfo info =
      delicate({"InstanceNormalization", 1, "epsilon", "MEAN RSQRT MUL"});
  static Value build(Call& call) {
    const Value x = call.input(0, 2);
    const Moments m = moments(x, axes_between(2, x.rank()), call.real("epsilon", 1e-5F));
    return m.centered * (m.inverse_deviation * per_channel(call, 1, x)) + per_channel(call, 2, x);
  }
};

struct GroupNormalization {
  static constexpr OpInfo info =
      delicate({"GroupNormalization", 18, "epsilon num_groups stash_type", "MEAN RSQRT MUL"});
  static Value build(Call& call) {
    return group_normalized(call, call.input(0, 2), call.count("num_groups"));
  }
};

struct LayerNormalization {
  static constexpr OpInfo info =
      delicate({"LayerNormalization", 17, "axis epsilon stash_type", "MEAN RSQRT MUL"});
  static void build(Call& call) {
    const Value x = call.input(0, 1);
    const Moments m =
        moments(x, axes_between(call.axis_of(x, -1), x.rank()), call.real("epsilon", 1e-5F));
    call.set_output(0, scale_and_shift(m.centered * m.inverse_deviation, call.input(1),
                                       call.optional_input(2)));
    call.set_typed_output(1, cast(m.mean, Type::Float32));
    call.set_typed_output(2, cast(m.inverse_deviation, Type::Float32));
  }
};

struct RMSNormalization {
  static constexpr OpInfo info =
      delicate({"RMSNormalization", 23, "axis epsilon stash_type", "MEAN RSQRT MUL"});
  static Value build(Call& call) {
    const Value x = call.input(0, 1);
    return scale_and_shift(
        rms_normalized(x, axes_between(call.axis_of(x, -1), x.rank()), call.real("epsilon", 1e-5F)),
        call.input(1), {});
  }
};

/// ONNX Runtime's older name for it.
struct SimplifiedLayerNormalization : RMSNormalization {
  static constexpr OpInfo info =
      delicate({"SimplifiedLayerNormalization", 1, "axis epsilon stash_type", "MEAN RSQRT MUL"});
};

struct MeanVarianceNormalization {
  static constexpr OpInfo info =
      delicate({"MeanVarianceNormalization", 9, "axes epsilon", "MEAN SQRT DIV"});
  static Value build(Call& call) {
    const Value x = call.input(0);
    Axes axes = call.has("axes") ? call.axes(call.list("axes", 1), x.rank()) : Axes{0, 2, 3};
    if (axes.empty()) axes = all_axes(x.rank());
    const Value centered = x - reduce_mean(x, axes);
    return centered / (sqrt(reduce_mean(square(centered), axes)) + call.real("epsilon", 1e-9F));
  }
};

struct LpNormalization {
  static constexpr OpInfo info = delicate({"LpNormalization", 1, "axis p", "REDUCE_MAX SUM DIV"});
  static Value build(Call& call) {
    const Value x = call.input(0, 1);
    const int64_t p = call.integer("p", 2);
    call.require(p == 1 || p == 2, {"p must be 1 or 2, not ", p});
    const Axes axes{call.axis_of(x, -1)};
    // With the largest element at 1 no power overflows or vanishes, and only zeros have no norm.
    const Value scaled = x / maximum(reduce_max(abs(x), axes), FLT_MIN);
    const Value norm =
        p == 1 ? reduce_sum(abs(scaled), axes) : sqrt(reduce_sum(square(scaled), axes));
    return scaled / maximum(norm, FLT_MIN);
  }
};

struct LRN {
  static constexpr OpInfo info =
      delicate({"LRN", 1, "alpha beta bias size", "SQUARE SLICE ADD RSQRT"});
  static Value build(Call& call) {
    const Value x = call.input(0, 2);
    const int64_t size = call.count("size");
    const auto within_reach = [&](int64_t width) {
      return std::min(width, bounds_of(x.dim(1)).high);
    };
    const Value squares =
        pad_axis(square(x), 1, within_reach((size - 1) / 2), within_reach(size / 2));
    Value sum = slice_axis(squares, 1, 0, x.dim(1));
    for (int64_t i = 1; i <= within_reach((size - 1) / 2) + within_reach(size / 2); ++i)
      sum = sum + slice_axis(squares, 1, i, x.dim(1));
    const Value base =
        sum * (call.real("alpha", 1e-4F) / static_cast<double>(size)) + call.real("bias", 1);
    const float beta = call.real("beta", 0.75F);
    return x * (beta == 0.75F ? rsqrt(base) * sqrt(rsqrt(base)) : pow(base, scalar_like(x, -beta)));
  }
};

/// ONNX has withdrawn it, but conversions from Core ML still carry it.
struct ImageScaler {
  static constexpr OpInfo info{"ImageScaler", 1, "bias scale", "MUL ADD"};
  static Value build(Call& call) {
    const Value y = call.input(0, 4, 4) * call.real("scale", 1);
    const Span<const float> bias = call.reals("bias");
    if (bias.empty()) return y;
    return y + along_axis(constant_list(call.graph, y.type(), bias), 0, 3);
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END
