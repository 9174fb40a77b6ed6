// Keeps the file as small as the model: narrow weights stay narrow, and broadcasts stay operators.
#pragma once

#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/passes/quantize/weights.hpp"
#include "onnx2lite/primitives/convolution.hpp"
#include "onnx2lite/targets/limits.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace store_weights {

/// Below this a DEQUANTIZE costs as many bytes as it saves.
inline constexpr int64_t kFewElements = 128;

inline void match_bias_to_weights(Node& node) {
  if (!needs_bias_like_weights(node) || node.output().type() != Type::Float32 ||
      !node.graph().profile.has_narrow_weights)
    return;
  const std::optional<Weighted> at = weighted(node);
  Graph& graph = node.graph();
  Value& weights = node.inputs[at->weights];
  Value& bias = node.inputs[at->bias];
  const auto is_half = [](Value x) {
    return x.is_constant() && x->constant->stored == Type::Float16 &&
           x.size().number() >= kFewElements;
  };
  if (is_half(weights) && bias.is_constant() && fits_float16(bias)) {
    bias = dequantize(cast(bias, Type::Float16));
    return;
  }
  for (Value* x : {&weights, &bias}) {
    if (is_half(*x)) *x = constant(graph, **x, *constant_of(graph.arena, elements(*x)));
  }
}

class Storer {
 public:
  explicit Storer(Graph& graph)
      : graph_(graph),
        stored_(graph.arena),
        budget_(static_cast<int64_t>(graph.model_bytes / 32) + (16 << 10)) {}

  Value stored(Value x) {
    if (!x || !x.is_constant() || x.size().number() < kFewElements) return x;
    if (stored_.size() <= x->id) stored_.resize(x->id + 1);
    Value known = stored_[x->id];
    if (known && (!known->producer || known->producer->block->is_open)) return known;
    known = is_inflated(x) ? computed(x) : decoded(x);
    stored_[x->id] = known ? known : x;
    return stored_[x->id];
  }

 private:
  /// Constants are faster than operators, so they may inflate the file a little.
  bool is_inflated(Value x) {
    const int64_t excess = x.size().number() * size_of(x->constant->stored) - x->least_bytes;
    if (!x->recipe || graph_.profile.is_short_of_ram || !KernelLimits(*x->recipe).exists() ||
        x->recipe->primitive->lower)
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
    if (x.type() != Type::Float32 || graph_.profile.is_short_of_ram || x.rank() > 5) return {};
    if (x->constant->stored == Type::Float16 && !x->constant->scales)
      return dequantize(constant(graph_, {Type::Float16, x.shape()}, *x->constant));
    for (int axis = 0; is_encoded(x) && axis < x.rank(); ++axis) {
      if (const Value integers = stored_integers(x, axis)) return dequantize(integers);
    }
    if (!is_encoded(x) || x->constant->walk.size() != 2 || x->constant->walk[0].length == x.dim(0))
      return {};
    const Value blocks =
        decoded(reshape(x, {x->constant->walk[0].length, x->constant->walk[1].length}));
    return blocks ? reshape(blocks, x.shape()) : blocks;
  }

  Graph& graph_;
  Vector<Value> stored_;  ///< By tensor id.
  int64_t budget_;
  int depth_ = 0;
};

}  // namespace store_weights

namespace passes {

struct StoreWeights : Pass {
  static constexpr std::string_view name = "StoreWeights";
  static constexpr Stage stage = Stage::Storage;

  static void run(Graph& graph) {
    rewrite(graph, [](Node& node) { store_weights::match_bias_to_weights(node); });
    store_weights::Storer storer(graph);
    substitute_operands(graph, [&](Value x) { return storer.stored(x); });
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
