// Takes each type that a kernel lacks through one that it has.
#pragma once

#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/primitives/logic.hpp"
#include "onnx2lite/primitives/quantize.hpp"
#include "onnx2lite/targets/limits.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace legalize_types {

/// Operators that give the right bits whether or not the integers are taken as signed.
inline bool ignores_sign(const Node& node) {
  return node.has(Trait::kMovesData) || node.has(Trait::kIgnoresSign);
}

inline bool is_exact_in(const Node& node, Type type, Type carrier) {
  return holds(carrier, type) || (is_integer(type) && is_integer(carrier) &&
                                  size_of(carrier) == size_of(type) && ignores_sign(node));
}

inline Type carrier_for(const Node& node, const KernelLimits& kernel, Type type) {
  for (const Type carrier : {Type::Int32, Type::Int64, Type::Float32}) {
    if (kernel.takes(carrier) && is_exact_in(node, type, carrier)) return carrier;
  }
  if (type == Type::Uint64 && kernel.takes(Type::Int64)) return Type::Int64;
  return is_integer(type) && kernel.takes(Type::Int32) ? Type::Int32 : Type::Float32;
}

/// Whether a value is known to be one that `carrier` holds. Refuses a constant that is not.
inline bool is_narrow(Value x, Type carrier) {
  if (const Node* widening = x.made_by(Builtin::Cast))
    return holds(carrier, widening->inputs[0].type());
  if (!x.is_constant()) return x.is_symbolic();
  const Array array = elements(x);
  double limit = is_float(carrier) ? 0x1p24 : static_cast<double>(highest_integer(carrier));
  if (is_float(x.type())) limit = FLT_MAX;
  for (int64_t i = 0; i < array.size(); ++i) {
    const double number = array.real(i);
    if (!std::isfinite(number) || (number <= limit && number >= -limit - 1)) continue;
    unsupported(x.graph(), {"the constant ", number, " does not fit into ", carrier,
                            ", in which this is computed"});
  }
  return true;
}

/// Integers within the range of a shorter type, as a cast that wraps would leave them.
inline Value wrapped_for(Value x, Type type) {
  const bool wraps_by_itself = x.graph().profile.has_short_integers || size_of(type) > 2;
  if (wraps_by_itself || !is_integer(x.type()) || !is_integer(type) || holds(type, x.type()))
    return x;
  x = cast(x, Type::Int32);
  const auto lowest = static_cast<double>(lowest_integer(type));
  const Value count = scalar_like(x, static_cast<double>(highest_integer(type)) + 1 - lowest);
  return lowest == 0 ? floor_mod(x, count)
                     : floor_mod(floor_mod(x, count) - lowest, count) + lowest;
}

/// CAST takes no uint64 (kernels/cast.cc), and TFLite Micro's gives no bool.
inline Value legal_cast(Value x, Type type) {
  Graph& graph = x.graph();
  if (x.type() == type || x.is_constant()) return cast(x, type);
  if (x.type() == Type::Uint64)
    return legal_cast(emit(kBitcast, {x}, {Type::Int64, x.shape()}), type);
  if (type == Type::Uint64) return emit(kBitcast, {legal_cast(x, Type::Int64)}, {type, x.shape()});
  return type == Type::Bool && !graph.profile.casts_to_bool ? not_equal(cast(x, Type::Float32), 0)
                                                            : cast(x, type);
}

/// TFLite Micro turns uint8 only from and into int8 (micro/kernels/quantize_common.cc).
inline void requantize_through_int8(Node& node) {
  const Value x = node.inputs[0];
  const Value y = node.output();
  const Value unsigned_end = y.type() == Type::Uint8 ? y : x;
  if (unsigned_end.type() != Type::Uint8 || x.type() == Type::Int8 || y.type() == Type::Int8)
    return;
  const Value between = quantize(
      x, Type::Int8,
      per_tensor(node.graph().arena, scale_of(unsigned_end), zero_point_of(unsigned_end) - 128));
  replace(node, quantize(between, y.type(), y->quantization));
}

inline void legalize(Node& node) {
  Graph& graph = node.graph();
  const KernelLimits kernel(node);
  const Value x = data_of(node);
  const Type type = x.type();
  if (node.is(Builtin::Cast) && !is_quantized(x) && !is_quantized(node.output()) && !node.is_kept) {
    if (type == Type::Uint64 && is_float(node.output().type()))
      warn(graph, WarningCode::PrecisionLost, {"uint64 values from 2^63 on are read as negative"});
    return replace(node, legal_cast(wrapped_for(x, node.output().type()), node.output().type()));
  }
  if (node.is(Builtin::Quantize) && !graph.profile.quantizes_to_uint8)
    return requantize_through_int8(node);
  if (!kernel.exists() || kernel.takes(x) || is_quantized(x)) return;
  const Type carrier = carrier_for(node, kernel, type);
  if (!kernel.takes(carrier)) return;
  const Span<Value> inputs = graph.arena.copy(node.inputs);
  const bool is_exact = is_exact_in(node, type, carrier);
  bool are_narrow = true;
  for (int i = 0; i < inputs.size(); ++i) {
    if (!carries_data(node, i)) continue;
    are_narrow &= is_exact || is_narrow(inputs[i], carrier);
    inputs[i] = legal_cast(inputs[i], carrier);
  }
  const bool may_grow = is_float(type) || node.is(Builtin::Pow) || is_float(carrier);
  if (!is_exact && (!are_narrow || may_grow)) {
    warn(graph, WarningCode::PrecisionLost,
         {"there is no ", node.name(), " for ", type, ", so it is computed in ", carrier});
  }

  const bool gives_data = node.output().type() == type && !node.has(Trait::kGivesPositions);
  const Span<TensorInfo> infos = graph.arena.array<TensorInfo>(node.outputs.size());
  for (int i = 0; i < infos.size(); ++i) infos[i] = *node.outputs[i];
  if (gives_data) infos[0].type = carrier;
  const Span<Value> results =
      graph.arena.copy(emit(new_node(graph, *node.primitive, inputs, infos, node.options)));
  if (gives_data)
    results[0] = legal_cast(only_selects(node) ? results[0] : wrapped_for(results[0], type), type);
  replace(node, results);
  count_pattern(graph);
}

}  // namespace legalize_types

namespace passes {

struct LegalizeTypes : Pass {
  static constexpr std::string_view name = "LegalizeTypes";
  static constexpr Stage stage = Stage::Types;

  static void run(Graph& graph) {
    rewrite(graph, [](Node& node) { legalize_types::legalize(node); });
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
