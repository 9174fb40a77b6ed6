// Between reals and the integers that stand for them.
#pragma once

#include <cmath>

#include "onnx2lite/ir/kernel_limits.hpp"
#include "onnx2lite/primitives/functions.hpp"
#include "onnx2lite/primitives/half.hpp"

ONNX2LITE_DETAIL_BEGIN

inline const Quantization* per_tensor(Arena& arena, float scale, int32_t zero_point) {
  return arena.make(Quantization{arena.array(1, scale), arena.array(1, zero_point)});
}

inline float scale_of(Value x) { return x->quantization->scales[0]; }
inline int32_t zero_point_of(Value x) { return x->quantization->zero_points[0]; }

/// As QuantizeLinear rounds and saturates.
inline int64_t quantized_number(double real, float scale, int64_t zero_point, Type type) {
  const int64_t steps = saturate(truncate(std::nearbyint(static_cast<float>(real) / scale)));
  return std::clamp(steps + zero_point, lowest_integer(type), highest_integer(type));
}

inline const Constant* evaluate_quantize(const Evaluation& e) {
  const Array x = e.input(0);
  const Array result = e.allocate();
  const Value y = e.node.output();
  for (int64_t i = 0; i < x.size(); ++i) {
    result.set_integer(i, quantized_number(x.real(i), scale_of(y), zero_point_of(y), y.type()));
  }
  return e.finish(result);
}

inline constexpr Primitive kBareQuantize = describe(Builtin::Quantize)
                                               .with_axes(AxisRule::Elementwise)
                                               .with_traits(Trait::kSetsScale)
                                               .with_evaluator(evaluate_quantize);

/// XNNPACK takes no int16, so LiteRT's builtin kernel quantizes such an input.
inline bool is_int16_input(const Node& node) {
  return node.graph().backend().has(Flaw::Overflows, Builtin::Quantize, When::GivesInt16) &&
         node.output().type() == Type::Int16 && !before_rearrangements(node.data())->producer;
}

/// Guards on the side of the integers, so that the model gets no float operator. With a zero point
/// of 0 only positive numbers go wrong: x86 converts what is too large to the lowest int32.
inline Value saturated_int16(Value x, Value y, double limit) {
  const Value integers = emit(kBareQuantize, {x}, shaped_like(y, x.shape()));
  const Value plain = emit_kept(new_node(x.graph(), kCast, {integers}, {{y.type(), x.shape()}}));
  const Value saturated = select(x > limit, INT16_MAX, plain);
  return reshape(emit_kept(new_node(x.graph(), kCast, {saturated}, {*integers})), y.shape());
}

/// The clamp that keeps the floats before a QUANTIZE within `limit`; an end that they do not pass
/// is infinite. XNNPACK and the GPU saturate by themselves, so for them it is a mere precaution,
/// which a guess may leave out. So may it before an Edge TPU, whose compiler leaves to the CPU all
/// that follows a float operator.
inline Range clamp_before_quantizing(const Node& node, double limit) {
  const Graph& graph = node.graph();
  const Value x = node.data();
  const auto clamp_for = [&](const auto& range) {
    return Range{range.may_be_below(-limit) ? -limit : -HUGE_VAL,
                 range.may_be_above(limit) ? limit : HUGE_VAL};
  };
  const bool may_fall_back =
      graph.backend().has(Flaw::Overflows, Builtin::Quantize, When::GivesInt16);
  const bool falls_back = node.output().type() == Type::Int16 || is_for_old_release(graph);
  const bool runs_builtin =
      graph.backend().has(Flaw::Overflows, Builtin::Quantize) || (may_fall_back && falls_back);
  if (runs_builtin) return clamp_for(proved_range(x));
  // An input that has been combined with others may be a mask of -inf.
  const bool is_computed = !is_scaled_input(x, [](Value c) { return c.is_constant(); });
  const bool may_be_mask = may_fall_back && is_computed;
  return clamp_for(range_of(x, may_be_mask ? kOrdinaryLayers : kOrdinaryInputs));
}

/// The builtin kernel and TFLite Micro's convert to int32 before they saturate, which wraps from
/// 2^31 steps on (reference/quantize.h). Floats that can get there are clamped first.
inline void saturate_before_quantizing(Node& node) {
  constexpr double kSafeSteps = 0x1p30;
  constexpr int kHighestRank = 4;  // Of MAXIMUM and MINIMUM in every runtime.
  const Value x = node.data();
  const Value y = node.output();
  if (x.type() != Type::Float32) return;
  const double limit = std::min<double>(kSafeSteps * scale_of(y), FLT_MAX);
  Range bounds = clamp_before_quantizing(node, limit);
  if (kAllValues.lies_within(bounds)) return;
  const Value list = x.rank() > kHighestRank ? reshape(x, {x.size()}) : x;
  if (is_int16_input(node)) return replace(node, saturated_int16(list, y, limit));
  // RELU is cheaper than MAXIMUM, and RELU6 guards both ends at once.
  if (zero_point_of(y) == lowest_integer(y.type()) && std::isfinite(bounds.low)) {
    const auto steps = static_cast<double>(highest_integer(y.type()) - zero_point_of(y));
    bounds = {0, steps * scale_of(y) <= 6 ? 6 : bounds.high};
  }
  node.graph().builder.is_saturating = true;
  const Value clamped = clamp(list, bounds.low, bounds.high);
  node.graph().builder.is_saturating = false;
  replace(node, emit_like(node, {reshape(clamped, x.shape())}, *y));
}

inline constexpr Primitive kQuantize = kBareQuantize.with_lowering(saturate_before_quantizing);
inline constexpr Primitive kDequantize =
    describe(Builtin::Dequantize).with_axes(AxisRule::Elementwise).with_values(ValueRule::Picks);

/// The same integers with another quantization, or none. CAST ignores it and is never delegated.
inline constexpr Primitive kRelabel =
    describe(Builtin::Relabel)
        .with_axes(AxisRule::Elementwise)
        .with_traits(Trait::kView | Trait::kSetsScale)
        .with_evaluator(evaluate_reshape)
        .with_lowering([](Node& node) { replace(node, emit(kCast, node.inputs, *node.output())); });

/// From floats, or from other integers. The quantization is per tensor.
inline Value quantize(Value x, Type type, const Quantization* quantization) {
  if (x.type() == type && same_quantization(x->quantization, quantization)) return x;
  return emit(kQuantize, {x}, {type, x.shape(), quantization});
}

inline Value dequantize(Value x) { return emit(kDequantize, {x}, {Type::Float32, x.shape()}); }

inline Value relabel(Value x, const Quantization* quantization) {
  if (const Node* inner = x.made_by(Builtin::Relabel)) x = inner->data().current();
  if (same_quantization(x->quantization, quantization)) return x;
  return emit(kRelabel, {x}, {x.type(), x.shape(), quantization});
}

/// Whether a constant is stored as 8-bit integers with scales.
inline bool is_encoded(Value x) {
  return x && x.is_constant() && x->constant->scales && size_of(x->constant->stored) == 1;
}

inline bool fits_float16(Value x) {
  const Array numbers = elements(x);
  for (int64_t i = 0; i < numbers.size(); ++i) {
    if (float_from_half(half_from_float(static_cast<float>(numbers.real(i)))) != numbers.real(i))
      return false;
  }
  return true;
}

/// A float constant that keeps its integers. `steps` says how far each axis of `integers` moves
/// through the scales and zero points.
inline Value encoded(Value integers, Span<const float> scales, Span<const int32_t> zero_points,
                     Span<const int64_t> steps) {
  Graph& graph = integers.graph();
  if (integers.size() == 0) return cast(integers, Type::Float32);
  ConstantView view(graph.arena, *integers->constant, integers.shape());
  view.decode(scales.data(), zero_points.data(), steps);
  return constant(graph, {Type::Float32, integers.shape()}, *view.finish());
}

/// A constant times a list of factors along one axis. The weights are not touched.
inline Value scaled_along(Value x, int axis, Value factors) {
  Graph& graph = x.graph();
  const Array list = elements(factors);
  ConstantView view(graph.arena, *x->constant, x.shape());
  if (!view.scales_only_along(axis)) return {};
  const Span<float> scales = graph.arena.array<float>(x.dim(axis).number());
  const Span<int32_t> zero_points =
      graph.arena.array<int32_t>(x->constant->zero_points ? scales.size() : 0);
  for (int i = 0; i < scales.size(); ++i) {
    scales[i] = view.scale_at(axis, i) * static_cast<float>(list.real(i % list.size()));
    if (!zero_points.empty()) zero_points[i] = view.zero_point_at(axis, i);
  }
  view.decode(scales.data(), zero_points.empty() ? nullptr : zero_points.data(),
              PerAxis<int64_t>::filled(x.rank(), 0).with(axis, 1));
  return constant(graph, *x, *view.finish());
}

inline void require_sums_in_float32(Graph& graph) {
  if (may_compute_in_half(graph))
    require_narrowing(
        graph,
        {"half precision cannot hold its sums of integers, so the runtime must be set to float32"});
}

/// Operand 0, which equals operand 1 divided by operand 2 but for the rounding of a dynamically
/// quantized input. See ops/dynamic_range.hpp.
inline constexpr Primitive kIntegerProduct =
    describe(Builtin::IntegerProduct).with_lowering([](Node& node) {
      if (node.output().type() == Type::Int32) require_sums_in_float32(node.graph());
      replace(node, node.data());
    });

/// A constant like `model` with other elements. Position i of an axis has the scale of `source(i)`.
inline Value with_scales_of(Value model, int axis, const Shape& shape, const Constant& numbers,
                            FunctionRef<int(int)> source) {
  Arena& arena = model.graph().arena;
  TensorInfo info = shaped_like(model, shape);
  if (const Quantization* old = info.quantization; old && old->is_per_axis() && old->axis == axis) {
    const Span<float> scales = arena.array<float>(shape[axis].number());
    const Span<int32_t> zero_points = arena.array<int32_t>(scales.size());
    for (int i = 0; i < scales.size(); ++i) {
      scales[i] = old->scales[source(i)];
      zero_points[i] = old->zero_points[source(i)];
    }
    info.quantization = arena.make(Quantization{scales, zero_points, axis});
  }
  return constant(model.graph(), info, numbers);
}

ONNX2LITE_DETAIL_END
