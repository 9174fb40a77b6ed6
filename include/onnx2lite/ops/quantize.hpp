// QuantizeLinear and DequantizeLinear. What the builtins do not take is plain arithmetic.
#pragma once

#include "onnx2lite/import/call.hpp"
#include "onnx2lite/ops/quantize_asymmetric.hpp"
#include "onnx2lite/primitives/pad.hpp"
#include "onnx2lite/primitives/quantize.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The parameters of one quantized tensor.
struct Scaling {
  Value scale;
  Value zero_point;  ///< Null stands for 0.
  int64_t axis = 1;  ///< Matters only if there are several of either.
  int64_t block = 0;

  bool is_constant() const {
    return scale.is_constant() && (!zero_point || zero_point.is_constant());
  }
  bool is_single() const { return scale.size() == 1 && (!zero_point || zero_point.size() == 1); }

  /// For QUANTIZE and DEQUANTIZE, which take int16 with a zero point of 0 only. Else null.
  const Quantization* as_builtin(Type type) const {
    if (!is_constant() || !is_single() || (size_of(type) != 1 && type != Type::Int16))
      return nullptr;
    const auto step = static_cast<float>(elements(scale).real(0));
    const auto zero = static_cast<int32_t>(zero_point ? elements(zero_point).integer(0) : 0);
    return step > 0 && std::isnormal(step) && (zero == 0 || type != Type::Int16)
               ? per_tensor(scale.graph().arena, step, zero)
               : nullptr;
  }

  /// For the other 16-bit tensors, where floats are ruled out.
  std::optional<SymmetricInt16> as_symmetric(Value x, Type type) const {
    const bool is_forced = x.graph().options().integer_only && !x->constant;
    if (!is_forced || size_of(type) != 2 || !is_constant() || !is_single()) return {};
    if (zero_point && !is_integer(zero_point.type())) return {};
    const auto step = static_cast<float>(elements(scale).real(0));
    if (step <= 0 || !std::isnormal(2 * step)) return {};
    return SymmetricInt16(type, step,
                          static_cast<int32_t>(zero_point ? elements(zero_point).integer(0) : 0));
  }

  /// A parameter as float32, ready to broadcast against `x`.
  Value spread_over(const Call& call, Value parameter, Value x) const {
    if (!parameter) return scalar(call.graph, Type::Float32, 0);
    const Value real = cast(parameter, Type::Float32);
    if (real.size() == 1) return reshape(real, {});
    if (block == 0 && real.rank() > 1) return real;
    const int at = call.axis(axis, x.rank());
    if (block > 0) return gather(real, floor_div(iota(call.graph, x.dim(at)), Dim(block)), at);
    call.require(
        !surely_differ(real.size(), x.dim(at)),
        {"there are ", real.size(), " scales or zero points for axis ", at, " of ", x.shape()});
    return along_axis(real, at, x.rank());
  }
};

/// From the inputs at `index` and after it.
inline Scaling scaling_at(const Call& call, int index, int64_t axis = 1) {
  return {call.input(index), call.optional_input(index + 1), axis};
}

/// Weights as a float constant that keeps their integers, or null.
inline Value encoded_weights(const Call& call, Value x, const Scaling& scaling) {
  if (!x.is_constant() || !scaling.is_constant() || x.size() == 0) return {};
  Shape shape = x.shape();
  Value scale = scaling.scale;
  if (scaling.block > 0 && !scaling.is_single()) {
    const int axis = call.axis(scaling.axis, x.rank());
    if (scale.rank() != x.rank() ||
        scale.shape().with(axis, scale.dim(axis) * scaling.block) != shape)
      return {};
    shape = scale.shape().inserted(axis + 1, scaling.block);
    scale = unsqueeze(scale, axis + 1);
  } else {
    scale = scaling.spread_over(call, scale, x);
    const Shape zero_shape = scaling.spread_over(call, scaling.zero_point, x).shape();
    const Shape both = broadcast_shape(call.graph, scale.shape(), zero_shape);
    scale = broadcast_to(scale, padded_to(both, x.rank()));
    if (broadcast_shape(call.graph, scale.shape(), shape) != shape) return {};
  }
  const Array scale_list = elements(scale);
  const Array zero_list = scaling.zero_point ? elements(scaling.zero_point) : Array();
  if (zero_list.size() > 1 && zero_list.size() != scale_list.size()) return {};
  const Span<float> scales = call.graph.arena.array<float>(scale_list.size());
  const Span<int32_t> zero_points = call.graph.arena.array<int32_t>(scales.size());
  for (int i = 0; i < scales.size(); ++i) {
    scales[i] = static_cast<float>(scale_list.real(i));
    if (zero_list.size() > 0)
      zero_points[i] = static_cast<int32_t>(zero_list.integer(i % zero_list.size()));
  }
  PerAxis<int64_t> steps;
  for (int axis = 0; axis < scale.rank(); ++axis)
    steps.push_back(scale.dim(axis) == 1 ? 0 : product(scale.shape().from(axis + 1)).number());
  return reshape(encoded(reshape(x, shape), scales, zero_points, steps), x.shape());
}

/// A runtime does not load a tensor whose zero point its type cannot hold.
inline void require_zero_points_in(const Call& call, Value zero_point, Type type) {
  if (!zero_point || zero_point.type() == type || !is_integer(zero_point.type()) ||
      !zero_point.is_constant())
    return;
  const Array zeros = elements(zero_point);
  for (int64_t i = 0; i < zeros.size(); ++i) {
    const int64_t zero = zeros.integer(i);
    call.require(zero >= lowest_integer(type) && zero <= highest_integer(type),
                 {"the zero point ", zero, " is no ", type});
  }
}

inline void warn_of_coarser_step(Graph& graph) {
  warn(graph, WarningCode::PrecisionLost,
       {"int16 kernels take no zero point, so this tensor gets a step of up to twice its own"});
}

inline Value dequantize_linear(const Call& call, Value x, const Scaling& scaling) {
  call.require(is_integer(x.type()),
               {"a quantized tensor must have an integer type, not ", x.type()});
  require_zero_points_in(call, scaling.zero_point, x.type());
  if (const Value weights = encoded_weights(call, x, scaling)) return weights;
  if (const Quantization* quantization = scaling.as_builtin(x.type()))
    return dequantize(relabel(x, quantization));
  if (const std::optional<SymmetricInt16> symmetric = scaling.as_symmetric(x, x.type())) {
    if (symmetric->is_coarser() && !symmetric->symmetric_source(x))
      warn_of_coarser_step(call.graph);
    return symmetric->dequantized(x);
  }
  return (cast(x, Type::Float32) - scaling.spread_over(call, scaling.zero_point, x)) *
         scaling.spread_over(call, scaling.scale, x);
}

/// With `bits` below 8 the result saturates earlier than its type would.
inline Value quantize_linear(const Call& call, Value x, const Scaling& scaling, Type type,
                             int bits = 0) {
  call.require(is_integer(type), {"a quantized tensor must have an integer type, not ", type});
  x = cast(x, Type::Float32);
  const int unused = bits > 0 && bits < 8 ? 8 - bits : 0;
  if (const Quantization* quantization = unused == 0 ? scaling.as_builtin(type) : nullptr)
    return relabel(quantize(x, type, quantization), nullptr);
  if (const std::optional<SymmetricInt16> symmetric = scaling.as_symmetric(x, type)) {
    if (symmetric->is_coarser()) warn_of_coarser_step(call.graph);
    return symmetric->quantized(x);
  }
  const Value steps = round(x / scaling.spread_over(call, scaling.scale, x)) +
                      scaling.spread_over(call, scaling.zero_point, x);
  return cast(minimum(maximum(steps, static_cast<double>(lowest_integer(type) >> unused)),
                      static_cast<double>(highest_integer(type) >> unused)),
              type);
}

namespace ops {

struct QuantizeLinear {
  static constexpr OpInfo info{"QuantizeLinear", 10,
                               "axis block_size output_dtype precision saturate", "QUANTIZE",
                               "no float8 or float4"};
  static void build(Call& call) {
    const Value zero_point = call.optional_input(2);
    const StoredType stored =
        zero_point
            ? StoredType{zero_point.type(), call.operand(2).bits}
            : stored_type(call.graph, call.flag("output_dtype") ? call.integer("output_dtype") : 2);
    const Scaling scaling{call.input(1), zero_point, call.integer("axis", 1),
                          call.integer("block_size", 0)};
    call.set_typed_output(
        0, quantize_linear(call, call.input(0), scaling, stored.type, stored.bits), stored.bits);
  }
};

struct DequantizeLinear {
  static constexpr OpInfo info{"DequantizeLinear", 10, "axis block_size output_dtype", "DEQUANTIZE",
                               "no float8 or float4"};
  static Value build(Call& call) {
    return dequantize_linear(call, call.input(0),
                             {call.input(1), call.optional_input(2), call.integer("axis", 1),
                              call.integer("block_size", 0)});
  }
};

}  // namespace ops

ONNX2LITE_DETAIL_END
