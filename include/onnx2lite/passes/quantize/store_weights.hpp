// Keeps the file as small as the model: narrow weights stay narrow, and broadcasts stay operators.
#pragma once

#include "onnx2lite/ir/versions.hpp"
#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/passes/quantize/nibbles.hpp"
#include "onnx2lite/passes/quantize/weights.hpp"
#include "onnx2lite/primitives/convolution.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace store_weights {

/// Below this a DEQUANTIZE costs as many bytes as it saves.
inline constexpr int64_t kFewElements = 128;

inline bool is_worth_halves(Value x) {
  return x.is_constant() && x.type() == Type::Float32 && x->constant->stored == Type::Float16 &&
         !x->constant->scales && x.size().number() >= kFewElements;
}

inline Value from_halves(Value x) {
  return dequantize(constant(x.graph(), {Type::Float16, x.shape()}, *x->constant));
}

inline void match_bias_to_weights(Node& node) {
  Graph& graph = node.graph();
  const std::optional<Weighted> at = weighted(node);
  if (!at || node.output().type() != Type::Float32 || !has_narrow_weights(graph)) return;
  Value& weights = node.inputs[at->weights];
  Value& bias = node.inputs[at->bias];
  const auto is_half = [](Value x) {
    return x && x.is_constant() && x->constant->stored == Type::Float16 &&
           x.size().number() >= kFewElements;
  };
  if (is_half(weights) && !needs_bias_like_weights(node)) return;
  if (is_half(weights) && bias.is_constant() && fits_float16(bias)) {
    bias = dequantize(cast(bias, Type::Float16));
    return;
  }
  for (Value* x : {&weights, &bias}) {
    if (is_half(*x)) *x = constant(graph, **x, *constant_of(graph.arena, elements(*x)));
  }
}

/// Weights are stored as int8. A table of uint8 that is also such a matrix follows them, so that
/// the file holds both as one.
inline void make_tied_tables_signed(Graph& graph) {
  Vector<Shape> matrices(graph.arena);
  for_each_node(graph.main, [&](const Node& node) {
    const Value weights = node.is(Builtin::FullyConnected) ? node.weights() : Value();
    if (is_encoded(weights) && weights->constant->stored == Type::Uint8 &&
        !contains(matrices, weights.shape()))
      matrices.push_back(weights.shape());
  });
  if (matrices.empty() || graph.backend().is_short_of_ram) return;
  apply_lowering(graph, [&](Node& node) {
    const Value table = node.is(Builtin::Gather) ? node.data() : Value();
    if (!is_quantized(table) || !table.is_constant() || table.type() != Type::Uint8 ||
        !contains(matrices, table.shape()))
      return Value();
    const Quantization& quantization = *table->quantization;
    const Value integers = stored_integers(
        encoded(relabel(table, nullptr), quantization.scales, quantization.zero_points, {0, 0}), 0);
    if (!integers || quantization.is_per_axis()) return Value();
    return quantize(
        emit_like(node, {integers, node.indices()}, shaped_like(integers, node.output().shape())),
        Type::Uint8, &quantization);
  });
}

/// Looks up the rows of a float16 table first, and widens only those. GATHER takes no float16 in
/// 2.19, so it moves their bits as int16.
inline Value gather_halves(const Node& node) {
  constexpr int64_t kLeastElements = 1024;
  const Value table = node.is(Builtin::Gather) ? node.data() : Value();
  const bool is_half = table && table.is_constant() && table.type() == Type::Float32 &&
                       table->constant->stored == Type::Float16 && !table->constant->scales;
  if (!is_half || table->recipe || table.size().number() < kLeastElements ||
      surely_at_most(table.size(), node.output().size()))
    return {};
  Graph& graph = node.graph();
  if (!KernelLimits(node).takes(Type::Int16) || !has_bitcast(graph)) return {};
  Constant bits = *table->constant;
  bits.stored = Type::Int16;
  const Shape& shape = node.output().shape();
  const Value rows =
      emit_like(node, {constant(graph, {Type::Int16, table.shape()}, bits), node.indices()},
                {Type::Int16, shape});
  return cast(emit(kBitcast, {rows}, {Type::Float16, shape}), Type::Float32);
}

class StoredForms {
 public:
  explicit StoredForms(Graph& graph)
      : graph_(graph),
        stored_(graph),
        budget_(static_cast<int64_t>(graph.conversion.model_bytes / 32) +
                (computes_constants(graph) ? 16 << 10 : 16 << 20)) {}

  Value stored(Value x) {
    if (!x || !x.is_constant() || x->packing || x.size().number() < kFewElements) return x;
    Value known = stored_[x];
    if (known && (!known->producer || known->producer->block->is_open)) return known;
    known = is_inflated(x) ? computed(x) : decoded(x);
    return stored_[x] = known ? known : x;
  }

 private:
  /// Constants are faster than operators, so they may inflate the file a little.
  bool is_inflated(Value x) {
    const int64_t excess = x.size().number() * size_of(x->constant->stored) - x->least_bytes;
    if (!x->recipe || graph_.backend().is_short_of_ram || !KernelLimits(*x->recipe).exists())
      return false;
    // Its lowering would fold it again.
    if (x->recipe->primitive->lower && x->recipe->primitive->axes != AxisRule::Elementwise)
      return false;
    if (excess > budget_) return true;
    budget_ -= excess;
    return false;
  }

  Value computed(Value x) {
    constexpr int kLongestRecipe = 64;
    if (depth_ == kLongestRecipe) return {};
    const Value core = unrepeated(x);
    const Node& recipe =
        core == x ? *x->recipe
                  : new_node(graph_, kBroadcastTo, {core, dim_list(graph_, x.shape())}, {*x});
    const Span<Value> inputs = graph_.arena.copy(recipe.inputs);
    ++depth_;
    for (Value& input : inputs) input = stored(input);
    --depth_;
    return emit_kept(copy_of(recipe, inputs, *x));
  }

  Value decoded(Value x) {
    if (x.type() != Type::Float32 || graph_.backend().is_short_of_ram || x.rank() > 5) return {};
    if (is_worth_halves(x)) return from_halves(x);
    if (!computes_constants(graph_)) return {};
    for (int axis = 0; is_encoded(x) && axis < x.rank(); ++axis) {
      if (const Value integers = stored_integers(x, axis)) return dequantize(integers);
    }
    return is_encoded(x) ? decoded_in_blocks(x) : Value();
  }

  /// DEQUANTIZE takes neither blocks nor negative scales. Arithmetic is as exact, but it runs in
  /// every call, which a few scales along one axis are not worth.
  Value decoded_in_blocks(Value x) {
    constexpr int kHighestRank = 5;
    const Constant& source = *x->constant;
    const ConstantView view(graph_.arena, source, x.shape());
    const bool has_few_scales =
        any_of(all_axes(x.rank()), [&](int axis) { return view.scales_only_along(axis); });
    if ((has_few_scales && !source.is_sub_byte()) || source.walk.size() > kHighestRank) return {};
    const Decoding parts =
        decoding_of(x, source, source.is_sub_byte() && runtime_has(graph_, kCast, When::FourBits));
    const Value floats = emit_kept(new_node(graph_, kCast, {parts.integers},
                                            {TensorInfo{Type::Float32, parts.integers.shape()}}));
    const Value steps = is_all(parts.zero_points, 0) ? floats : floats - stored(parts.zero_points);
    return reshape(steps * stored(parts.scales), x.shape());
  }

  Graph& graph_;
  TensorMap<Value> stored_;
  int64_t budget_;
  int depth_ = 0;
};

}  // namespace store_weights

namespace passes {

struct StoreWeights : Pass {
  static constexpr std::string_view name = "StoreWeights";

  static void run(Graph& graph) {
    rewrite(graph, [](Node& node) {
      store_weights::match_bias_to_weights(node);
      if (const Value rows = store_weights::gather_halves(node)) replace(node, rows);
    });
    store_weights::make_tied_tables_signed(graph);
    store_weights::StoredForms forms(graph);
    substitute_operands(graph, [&](Value x) { return forms.stored(x); });
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
