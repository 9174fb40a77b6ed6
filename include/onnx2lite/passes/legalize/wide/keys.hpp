// No kernel orders uint32, uint64 or float64. Each has a key in int64 with the same order.
#pragma once

#include "onnx2lite/passes/legalize/carriers.hpp"
#include "onnx2lite/primitives/logic.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace wide {

/// Adding it flips the highest bit.
inline Value sign_bit(Graph& graph) { return integer_scalar(graph, Type::Int64, INT64_MIN); }

/// Between sign and magnitude, as floats have them, and two's complement. It is its own inverse.
inline Value resigned(Value bits) { return select(bits < 0, sign_bit(bits.graph()) - bits, bits); }

/// NaN goes to one end of the order.
inline Value key_of_float(Value bits, bool is_nan_largest) {
  Graph& graph = bits.graph();
  constexpr int64_t kInfinity = 0x7FF0000000000000;
  constexpr int64_t kNan = 0x7FF8000000000000;
  const Value key = resigned(bits);
  return select(abs(key) <= integer_scalar(graph, Type::Int64, kInfinity), key,
                integer_scalar(graph, Type::Int64, is_nan_largest ? kNan : -kNan));
}

inline Value key_of(Value x, bool is_nan_largest) {
  if (x.type() == Type::Uint32) return cast(x, Type::Int64);
  const Value bits = bitcast(x, Type::Int64);
  if (x.type() == Type::Uint64) return bits + sign_bit(x.graph());
  // A forest looks up two lists at each level, and their keys need be made only once.
  const Node* lookup = bits.made_by(Builtin::Gather);
  if (!lookup || lookup->data().rank() != 1) return key_of_float(bits, is_nan_largest);
  const Value keys = key_of_float(lookup->data().current(), is_nan_largest);
  return emit_like(*lookup, {keys, lookup->indices().current()}, *bits);
}

inline Value from_key(Value key, Type type) {
  if (type == Type::Uint32) return cast(key, type);
  return bitcast(type == Type::Uint64 ? key + sign_bit(key.graph()) : resigned(key), type);
}

inline Span<Value> on_bits(const Node& node) {
  const Type type = data_of(node).type();
  return in_carrier(
      node, [](Value x) { return bitcast(x, Type::Int64); },
      [&](Value y) { return bitcast(y, type); });
}

/// Whether the node asks nothing of its data but their order.
inline bool only_orders(const Node& node) {
  return is_comparison(node) ||
         is_any_of(node, {Builtin::Maximum, Builtin::Minimum, Builtin::ReduceMax,
                          Builtin::ReduceMin, Builtin::ArgMax, Builtin::ArgMin, Builtin::TopK,
                          Builtin::UnsortedSegmentMax, Builtin::UnsortedSegmentMin});
}

/// NaN wins every search, and fails every comparison since the operands have it at opposite ends.
inline Span<Value> on_keys(const Node& node) {
  const bool seeks_least = is_any_of(
      node, {Builtin::Minimum, Builtin::ReduceMin, Builtin::ArgMin, Builtin::UnsortedSegmentMin});
  const Span<Value> results = on_other_data(node, [&](int i) {
    return key_of(node.inputs[i], is_comparison(node) ? i == 0 : !seeks_least);
  });
  if (gives_data(node, 0)) results[0] = from_key(results[0], node.output().type());
  return results;
}

}  // namespace wide
ONNX2LITE_DETAIL_END
