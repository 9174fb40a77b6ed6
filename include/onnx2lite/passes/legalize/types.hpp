// Takes each type that a kernel lacks through one that it has.
#pragma once

#include "onnx2lite/passes/legalize/wide/compose.hpp"
#include "onnx2lite/primitives/quantize.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace legalize_types {

/// For a type that no carrier holds.
inline Type narrower_carrier(const KernelLimits& kernel, Type type) {
  if (type == Type::Uint64 && kernel.takes(Type::Int64)) return Type::Int64;
  return is_integer(type) && kernel.takes(Type::Int32) ? Type::Int32 : Type::Float32;
}

/// Integers within the range of a shorter type, as a cast that wraps would leave them.
inline Value wrapped_for(Value x, Type type) {
  const bool wraps_by_itself =
      !x.graph().backend().has(Flaw::Saturates, Builtin::Cast, When::GivesShortIntegers) ||
      size_of(type) > 2;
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
  if (x.type() == Type::Uint64) return legal_cast(bitcast(x, Type::Int64), type);
  if (type == Type::Uint64) return bitcast(legal_cast(x, Type::Int64), type);
  return type == Type::Bool && !runtime_has(graph, kCast, When::GivesBool)
             ? not_equal(cast(x, Type::Float32), 0)
             : cast(x, type);
}

/// TFLite Micro turns uint8 only from and into int8 (micro/kernels/quantize_common.cc).
inline void requantize_through_int8(Node& node) {
  const Value x = node.data();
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
  if (node.is(Builtin::Cast) && !is_quantized(x) && !is_quantized(node.output()) && !node.is_kept)
    return replace(node, legal_cast(wrapped_for(x, node.output().type()), node.output().type()));
  if (node.is(Builtin::Quantize) && !runtime_has(graph, *node.primitive, When::Uint8WithoutInt8))
    return requantize_through_int8(node);
  if (!lacks_kernel_for_type(node)) return;
  // The guards against empty tensors come after ComposeWideTypes.
  if (type == Type::Float64 && only_copies(node) && has_bitcast(graph))
    return replace(node, wide::on_bits(node));
  const std::optional<Type> exact = exact_carrier(node);
  const Type carrier = exact.value_or(narrower_carrier(kernel, type));
  if (!kernel.takes(carrier)) return;
  if (!exact)
    require_narrowing(graph, {graph.backend().runtime, " has no ", node.name(), " for ", type});
  const auto to_carrier = [&](Value operand) {
    if (!exact) require_to_fit(operand, carrier);
    return legal_cast(operand, carrier);
  };
  const auto from_carrier = [&](Value y) {
    return legal_cast(only_selects(node) ? y : wrapped_for(y, type), type);
  };
  replace(node, in_carrier(node, to_carrier, from_carrier));
  count_pattern(graph);
}

}  // namespace legalize_types

namespace passes {

struct LegalizeTypes : Pass {
  static constexpr std::string_view name = "LegalizeTypes";
  using Needs = Passes<ComposeWideTypes>;

  static void run(Graph& graph) {
    rewrite(graph,
            [&](Node& node) { collect_errors(graph, [&] { legalize_types::legalize(node); }); });
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
