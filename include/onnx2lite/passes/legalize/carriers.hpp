// A carrier is the type in which a node runs because its kernel lacks the node's own.
#pragma once

#include "onnx2lite/ir/kernel_limits.hpp"
#include "onnx2lite/primitives/elementwise.hpp"

ONNX2LITE_DETAIL_BEGIN

inline constexpr Type kCarriers[] = {Type::Int32, Type::Int64, Type::Float32};

inline bool lacks_kernel_for_type(const Node& node) {
  const KernelLimits kernel(node);
  const Value x = data_of(node);
  return kernel.exists() && !kernel.takes(x) && !is_quantized(x);
}

/// Operators that give the right bits whether or not the integers are taken as signed.
inline bool ignores_sign(const Node& node) {
  return node.has(Trait::kMovesData) || node.has(Trait::kIgnoresSign);
}

/// A carrier that gives the right result for all values of the node's type.
inline std::optional<Type> exact_carrier(const Node& node) {
  const Type type = data_of(node).type();
  for (const Type carrier : kCarriers) {
    const bool has_same_bits = is_integer(type) && is_integer(carrier) &&
                               size_of(carrier) == size_of(type) && ignores_sign(node);
    if (KernelLimits(node).takes(carrier) && (holds(carrier, type) || has_same_bits))
      return carrier;
  }
  return {};
}

/// Whether a result has the type of the node's data, rather than being a position or a condition.
inline bool gives_data(const Node& node, int output) {
  return node.outputs[output].type() == data_of(node).type() && !node.has(Trait::kGivesPositions) &&
         (output == 0 || node.has(Trait::kMovesData));
}

/// The results of the node on other data, which has one type.
inline Span<Value> on_other_data(const Node& node, FunctionRef<Value(int operand)> data) {
  Graph& graph = node.graph();
  const Span<Value> inputs = graph.arena.copy(node.inputs);
  Type carrier = Type::Undefined;
  for (int i = 0; i < inputs.size(); ++i) {
    if (!carries_data(node, i)) continue;
    inputs[i] = data(i);
    carrier = inputs[i].type();
  }
  const Span<TensorInfo> infos = graph.arena.array<TensorInfo>(node.outputs.size());
  for (int i = 0; i < infos.size(); ++i) {
    infos[i] = *node.outputs[i];
    if (gives_data(node, i)) infos[i].type = carrier;
  }
  return graph.arena.copy(emit(new_node(graph, *node.primitive, inputs, infos, node.options)));
}

/// The results of the node, computed in the carrier and converted back.
inline Span<Value> in_carrier(const Node& node, FunctionRef<Value(Value)> to_carrier,
                              FunctionRef<Value(Value)> from_carrier) {
  const Span<Value> results =
      on_other_data(node, [&](int i) { return to_carrier(node.inputs[i]); });
  for (int i = 0; i < results.size(); ++i) {
    if (gives_data(node, i)) results[i] = from_carrier(results[i]);
  }
  return results;
}

inline Span<Value> in_carrier(const Node& node, Type carrier) {
  const Type type = data_of(node).type();
  return in_carrier(
      node, [&](Value x) { return cast(x, carrier); }, [&](Value y) { return cast(y, type); });
}

/// Refuses a constant that `carrier` does not hold.
inline void require_to_fit(Value x, Type carrier) {
  if (!x.is_constant()) return;
  const Array array = elements(x);
  double limit = is_float(carrier) ? 0x1p24 : static_cast<double>(highest_integer(carrier));
  if (is_float(x.type())) limit = FLT_MAX;
  for (int64_t i = 0; i < array.size(); ++i) {
    const double number = array.real(i);
    if (!std::isfinite(number) || (number <= limit && number >= -limit - 1)) continue;
    unsupported(x.graph(), {"the constant ", number, " does not fit into ", carrier,
                            ", in which this is computed"});
  }
}

ONNX2LITE_DETAIL_END
