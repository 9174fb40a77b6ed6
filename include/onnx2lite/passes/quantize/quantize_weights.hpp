// Narrow weights under float activations: float16, and int8 with hybrid kernels.
#pragma once

#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/passes/quantize/exact_values.hpp"
#include "onnx2lite/passes/quantize/hybrid_kernels.hpp"
#include "onnx2lite/passes/quantize/lazy_rounding.hpp"
#include "onnx2lite/passes/quantize/precision.hpp"
#include "onnx2lite/passes/quantize/table_rows.hpp"
#include "onnx2lite/primitives/convolution.hpp"

ONNX2LITE_DETAIL_BEGIN
/// Whether a constant is large and finite, and has more than 8 bits unless `even_if_encoded`.
inline bool is_worth_narrowing(Value x, bool even_if_encoded = false) {
  constexpr int64_t kLeastWeights = 256;
  return x && x.is_constant() && !x->packing && x.type() == Type::Float32 &&
         (even_if_encoded || !is_encoded(x)) && x.size().number() >= kLeastWeights &&
         range_of_weights(x).is_finite();
}

namespace passes {

struct QuantizeWeights : Pass {
  static constexpr std::string_view name = "QuantizeWeights";

  static void run(Graph& graph) {
    const Quantize mode = graph.options().quantize;
    const auto is_dynamic = [](const Origin* origin) { return origin && origin->is_dynamic; };
    const bool is_needed =
        keeps_float_activations(mode) || any_of(graph.conversion.origins, is_dynamic);
    if (!is_needed || !has_narrow_weights(graph)) return;
    keep_exact_values(graph);
    TensorMap<Value> rounded(graph);
    rewrite(graph, [&](Node& node) {
      if (is_kept_float(node)) return;
      if (mode == Quantize::Float16) return store_as_float16(node, rounded);
      if (rounds_inputs(mode) && looks_up_embeddings(node)) return shrink_table(node, rounded);
      const bool is_hybrid =
          (rounds_inputs(mode) || is_dynamic(node.origin)) && make_hybrid(node, rounded);
      const bool has_int8_weights = node.is(Builtin::FullyConnected) &&
                                    is_encoded(node.weights()) &&
                                    !node.weights()->constant->is_sub_byte();
      if (has_int8_weights && !is_hybrid && !rounds_inputs(mode))
        graph.conversion.advice =
            "some 8-bit weights are widened at run time, to be exact; --quantize dynamic is faster";
    });
  }

 private:
  /// Float16 keeps all its bits from 2^-14 to 65504. The largest number leaves some room below it.
  static bool suits_float16(Value x, bool is_bias) {
    const double largest = range_of_weights(x).magnitude();
    return largest <= 65504 && (is_bias || largest == 0 || largest >= 0x1p-10);
  }

  static void store_as_float16(Node& node, TensorMap<Value>& rounded) {
    constexpr double kLastExactInteger = 2048;
    if (looks_up_integers_above(node, kLastExactInteger)) return;
    const bool has_weights =
        weighted(node) || is_any_of(node, {Builtin::Gather, Builtin::BatchMatMul, Builtin::Add,
                                           Builtin::Mul, Builtin::Prelu});
    if (!has_weights) return;
    const bool needs_half_bias = needs_bias_like_weights(node) &&
                                 is_worth_narrowing(node.weights()) &&
                                 suits_float16(node.weights(), false);
    for (Value& x : node.inputs) {
      const bool is_half_bias = needs_half_bias && &x == &node.inputs.back() && x.is_constant() &&
                                x.type() == Type::Float32;
      if (!is_half_bias && !is_worth_narrowing(x)) continue;
      if (x->recipe || !suits_float16(x, is_half_bias)) continue;
      if (!rounded[x]) rounded[x] = rounded_to_halves(x);
      x = rounded[x];
      count_pattern(node.graph());
    }
  }

  /// To int8, however many nodes read it. Null if it is not worth it.
  static Value round_once(TensorMap<Value>& rounded, Value x, int axis) {
    if (rounded[x] && rounded[x]->quantization->axis == axis) return rounded[x];
    if (!is_worth_narrowing(x)) return {};
    return rounded[x] = axis == 0 && x.rank() > 1 ? rounded_rows(x) : rounded_weights(x, axis);
  }

  /// An embedding table gets a scale for each row.
  static void shrink_table(Node& node, TensorMap<Value>& rounded) {
    const Value table = round_once(rounded, node.data(), node.option(option::kAxis).integer());
    if (!table) return;
    replace(node, rows_times_scales(node, table));
    count_pattern(node.graph());
  }

  /// Without a mode that rounds weights, it takes only those whose values it can keep.
  static bool make_hybrid(Node& node, TensorMap<Value>& rounded) {
    const std::optional<Weighted> at = weighted(node);
    if (!at || node.output().type() != Type::Float32) return false;
    const Quantize mode = node.graph().options().quantize;
    const bool may_round =
        rounds_inputs(mode) || (mode == Quantize::Int8 && !is_encoded(node.inputs[at->weights]));
    Value& weights = node.inputs[at->weights];
    const int axis = at->channel_axis;
    const Value integers = is_encoded(weights) ? stored_integers(weights, axis)
                           : may_round         ? round_once(rounded, weights, axis)
                                               : Value();
    if (!integers) return false;
    const bool is_fast = hybrid::has_fast_kernel(node);
    const SymmetricWeights symmetric = is_fast && is_encoded(weights)
                                           ? symmetrized(integers, axis, hybrid::kLowestWeight)
                                           : SymmetricWeights{integers, {}};
    const bool may_overflow = is_fast && may_overflow_int32(symmetric.integers, axis);
    if (may_overflow) keep_float_because(node, "the sums of a hybrid kernel could overflow");
    if (!is_fast || may_overflow) {  // The weights are 8-bit in the file alone.
      if (is_encoded(weights)) return false;
      const auto steps = PerAxis<int64_t>::filled(weights.rank(), 0)
                             .with(axis, integers->quantization->is_per_axis() ? 1 : 0);
      weights = encoded(relabel(integers, nullptr), integers->quantization->scales, {}, steps);
      count_pattern(node.graph());
      return false;
    }
    if (!symmetric.clipped_channels.empty() && !hybrid::is_worth_fitting(node)) return false;
    if (symmetric.clipped_channels.empty()) {
      hybrid::set_weights(node, symmetric.integers);
    } else if (const Value y = hybrid::with_remainder(node, symmetric)) {
      replace(node, y);
    } else if (may_round) {
      hybrid::set_weights(node, rounded_weights(weights, axis));
    } else {
      return false;
    }
    count_pattern(node.graph());
    return true;
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
