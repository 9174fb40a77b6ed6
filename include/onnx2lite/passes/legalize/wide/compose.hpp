// Builds what a kernel lacks for a wide type from other kernels, with every bit. A form may itself
// need another: a quotient of uint64 becomes one of int64, and that a few remainders and products.
#pragma once

#include "onnx2lite/passes/legalize/wide/signed.hpp"
#include "onnx2lite/passes/legalize/wide/unsigned.hpp"
#include "onnx2lite/passes/pass.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace wide {

inline bool needs_composing(const Node& node) {
  return casts_between_uint64_and_float(node) ||
         (!node.is(Builtin::Cast) && lacks_kernel_for_type(node) && !exact_carrier(node));
}

/// A carrier that holds all the integers which this node can meet.
inline std::optional<Type> sufficient_carrier(const Node& node, GraphRanges<ProvedRange>& bounds) {
  Range range = gives_data(node, 0) ? bounds.of(node.output()) : Range();
  for_each_data(node, [&](Value x) { range = range.with(bounds.of(x)); });
  const bool fits_float =
      range.magnitude() <= std::ldexp(1.0, exact_bits(node.graph())) && !node.is(Builtin::Mean);
  for (const Type carrier : kCarriers) {
    const bool fits = is_float(carrier)
                          ? fits_float
                          : range.lies_within(range_of_type(carrier)) && range.high < 0x1p63;
    if (fits && KernelLimits(node).takes(carrier)) return carrier;
  }
  return {};
}

/// Whether a float64 is known to be a float32.
inline bool is_widened(Value x) {
  if (const Node* widening = x.made_by(Builtin::Cast))
    return holds(Type::Float32, widening->data().type());
  return x.is_constant() && is_all(equal(cast(cast(x, Type::Float32), x.type()), x), 1);
}

/// The operators that give one of their operands' values, or a whole number near it.
inline bool stays_in_float32(const Node& node) {
  const bool makes_no_new_bits = only_copies(node) || only_orders(node) || only_selects(node) ||
                                 is_activation(node) || is_rounding(node) ||
                                 is_any_of(node, {Builtin::Neg, Builtin::Abs});
  // In half precision a float32 is no safe place.
  if (!makes_no_new_bits || may_compute_in_half(node.graph())) return false;
  for (int i = 0; i < node.inputs.size(); ++i) {
    if (carries_data(node, i) && !is_widened(node.inputs[i])) return false;
  }
  return true;
}

/// Null if there is no exact form.
inline Value of_float64(const Node& node) {
  const Value x = node.data();
  if (node.is(Builtin::Relu)) return maximum(x, 0);
  if (!is_any_of(node, {Builtin::Neg, Builtin::Abs})) return {};
  const Value bits = bitcast(x, Type::Int64);
  const Value flipped = bits + sign_bit(node.graph());
  return bitcast(node.is(Builtin::Neg) ? flipped : select(bits < 0, flipped, bits), x.type());
}

/// Empty if there is no exact form.
inline Span<Value> composed(const Node& node, GraphRanges<ProvedRange>& bounds) {
  Graph& graph = node.graph();
  const auto one = [&](Value y) { return y ? graph.arena.array(1, y) : Span<Value>(); };
  const Type type = data_of(node).type();
  if (node.is(Builtin::Cast)) return one(unsigned_cast(node.data(), node.output().type()));
  if (type == Type::Float64 && stays_in_float32(node)) return in_carrier(node, Type::Float32);
  if (const auto carrier = is_integer(type) ? sufficient_carrier(node, bounds) : std::nullopt)
    return in_carrier(node, *carrier);
  if (is_signed(type)) return one(of_signed(node, bounds));
  // A division of int64 rests on floats, which a GPU would round.
  if (type == Type::Uint32 && is_any_of(node, {Builtin::Div, Builtin::FloorDiv}) &&
      has_bitcast(graph))
    return one(unsigned_quotient(node.lhs(), node.rhs()));
  if (type == Type::Uint32) return in_carrier(node, ignores_sign(node) ? Type::Int32 : Type::Int64);
  if (size_of(type) != 8 || !has_bitcast(graph)) return {};
  if (only_copies(node) || (type == Type::Uint64 && ignores_sign(node))) return on_bits(node);
  if (only_orders(node)) return on_keys(node);
  return one(type == Type::Uint64 ? of_uint64(node) : of_float64(node));
}

}  // namespace wide

namespace passes {

/// LegalizeTypes refuses what is left.
struct ComposeWideTypes : Pass {
  static constexpr std::string_view name = "ComposeWideTypes";

  static void run(Graph& graph) {
    for (bool has_changed = true; has_changed;) {
      prune_if_changed(graph);
      has_changed = has_node(graph, &wide::needs_composing) && sweep(graph);
    }
  }

 private:
  static bool sweep(Graph& graph) {
    GraphRanges bounds(graph, kAnyInputs);
    bool has_changed = false;
    rewrite(graph, [&](Node& node) {
      if (!wide::needs_composing(node)) return;
      const Span<Value> results = wide::composed(node, bounds);
      if (results.empty()) return;
      bounds.inherit(results[0], node.output());
      replace(node, results);
      count_pattern(graph);
      has_changed = true;
    });
    return has_changed;
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
