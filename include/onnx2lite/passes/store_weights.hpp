// Keeps the file as small as the model: narrow weights stay narrow, and broadcasts stay operators.
#pragma once

#include "onnx2lite/primitives/convolution.hpp"
#include "onnx2lite/primitives/quantize.hpp"
#include "onnx2lite/tflite/finish.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The integers of an encoded constant, if its scales vary along `axis` at most. uint8 is shifted
/// to int8 unless `keeps_type`.
inline Value stored_integers(Value x, int axis, bool keeps_type = false) {
  Graph& graph = x.graph();
  const ConstantView view(graph.arena, *x->constant, x.shape());
  const Constant& cut = *view.finish();
  if (!is_encoded(x) || !cut.scales || !view.scales_only_along(axis)) return {};
  const bool is_shifted = cut.stored == Type::Uint8 && !keeps_type;
  const int64_t count = view.scales_only_along(-1) ? 1 : x.dim(axis).number();
  const Span<float> scales = graph.arena.array<float>(count);
  const Span<int32_t> zero_points = graph.arena.array<int32_t>(count);
  for (int i = 0; i < count; ++i) {
    scales[i] = view.scale_at(axis, i);
    zero_points[i] = view.zero_point_at(axis, i) - (is_shifted ? 128 : 0);
    if (!(scales[i] > 0) || !std::isnormal(scales[i])) return {};
  }
  Constant raw = cut.raw();
  if (is_shifted) {
    const Array bytes = Array::allocate(graph.arena, Type::Uint8, raw.size());
    read(raw, 0, bytes);
    for (uint8_t *byte = bytes.at(0), *end = bytes.at(bytes.size()); byte != end; ++byte) *byte ^= 0x80;
    raw = *constant_of(graph.arena, {Type::Int8, bytes.size(), bytes.bytes()});
  }
  return constant(graph, {raw.stored, x.shape(), graph.arena.make(Quantization{scales, zero_points, std::max(axis, 0)})}, raw);
}

inline bool is_symmetric(Value integers) {
  return all_of(integers->quantization->zero_points, [](int32_t zero) { return zero == 0; });
}

namespace storing {

/// Below this a DEQUANTIZE costs as many bytes as it saves.
inline constexpr int64_t kFewElements = 128;

class Storer {
 public:
  explicit Storer(Graph& graph) : graph_(graph), stored_(graph.arena), budget_(static_cast<int64_t>(graph.model_bytes / 32) + (16 << 10)) {}

  Value stored(Value x) {
    if (!x || !x.is_constant() || x.size().number() < kFewElements) return x;
    if (stored_.size() <= x->id) stored_.resize(x->id + 1);
    Value known = stored_[x->id];
    if (known && (!known->producer || known->producer->block->is_open)) return known;
    known = is_inflated(x) ? computed(x) : decoded(x);
    return stored_[x->id] = known ? known : x;
  }

 private:
  /// Constants are faster than operators, so they may inflate the file a little.
  bool is_inflated(Value x) {
    const int64_t excess = x.size().number() * size_of(x->constant->stored) - x->least_bytes;
    if (!x->recipe || is_micro(graph_) || !KernelLimits(*x->recipe).exists() || x->recipe->primitive->lower) return false;
    if (excess > budget_) return true;
    budget_ -= excess;
    return false;
  }

  Value computed(Value x) {
    constexpr int kLongestRecipe = 64;
    if (depth_ == kLongestRecipe) return {};
    const Span<Value> inputs = graph_.arena.copy(x->recipe->inputs);
    ++depth_;
    for (Value& input : inputs) input = stored(input);
    --depth_;
    return emit_kept(copy_of(*x->recipe, inputs, *x));
  }

  Value decoded(Value x) {
    // On a microcontroller flash is cheaper than the RAM that the floats would take.
    if (x.type() != Type::Float32 || is_micro(graph_) || x.rank() > 5) return {};
    if (x->constant->stored == Type::Float16 && !x->constant->scales) return dequantize(constant(graph_, {Type::Float16, x.shape()}, *x->constant));
    for (int axis = 0; is_encoded(x) && axis < x.rank(); ++axis) {
      const Value integers = stored_integers(x, axis);
      if (!integers) continue;
      if (!integers->quantization->is_per_axis() || is_symmetric(integers)) return dequantize(integers);
    }
    return {};
  }

  Graph& graph_;
  Vector<Value> stored_;  ///< By tensor id.
  int64_t budget_;
  int depth_ = 0;
};

}  // namespace storing

namespace passes {

struct StoreWeights {
  static constexpr std::string_view name = "StoreWeights";

  static void run(Graph& graph) {
    storing::Storer storer(graph);
    substitute_operands(graph, [&](Value x) { return storer.stored(x); });
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
