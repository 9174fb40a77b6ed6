// Tells the inputs that may be one value in all samples from those whose range is then lost.
#pragma once

#include "onnx2lite/ir/layers.hpp"
#include "onnx2lite/ir/ports.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Whether learned weights read the input before it has met another one. They read an image or a
/// signal so, but no mask or factor.
inline bool feeds_weights_alone(Arena& arena, const Graph& graph, Value input) {
  enum Ancestor : uint8_t { kThisInput = 1, kOthers = 2 };
  const Span<uint8_t> sources = arena.array<uint8_t>(graph.tensor_count);
  for (const Value x : graph.main.inputs) sources[x->id] = x == input ? kThisInput : kOthers;
  for (const Node* node : graph.main.nodes) {
    int source = 0;
    for (const Value x : node->inputs) source |= x ? sources[x->id] : 0;
    if (source == kThisInput && is_learned_layer(*node)) return true;
    for (const Value y : node->outputs) sources[y->id] = static_cast<uint8_t>(source);
  }
  return false;
}

/// Whether `value` is a usual thing for an input to be throughout, beside inputs that vary. So it
/// is for ids, masks and factors, and for the zeros that a recurrent layer starts from.
inline bool may_be_constant(Arena& arena, const Graph& graph, Value input, double value) {
  const bool is_first_state =
      value == 0 && any_of(graph.main.outputs, [&](Value y) { return y.shape() == input.shape(); });
  return !is_float(input.type()) || is_first_state || !feeds_weights_alone(arena, graph, input);
}

ONNX2LITE_DETAIL_END
