// Layers between floats. A hybrid kernel still multiplies in int8, but it finds a scale for each
// row or image as it runs, clips nothing and leaves its result unrounded.
#pragma once

#include "onnx2lite/calibration/float_islands.hpp"
#include "onnx2lite/passes/quantize/hybrid_kernels.hpp"
#include "onnx2lite/passes/quantize/integer_kernels.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace hybrid_layers {

inline bool target_has_them(const Graph& graph) {
  return graph.options().quantize == Quantize::Int8 && !graph.options().integer_only &&
         has_narrow_weights(graph) && !Backends::accelerator_of(graph.backend());
}

/// Whether it hands on integers or floats, as they come.
inline bool only_moves(const Node& node) {
  const bool pads_or_slices = node.primitive->axes == AxisRule::Tables && only_selects(node);
  return is_rearrangement(node) || (pads_or_slices && !will_be_float(node));
}

inline Value before_moves(Value x) {
  while (x->producer && only_moves(*x->producer)) x = x->producer->data();
  return x;
}

/// The int8 layers that have floats on both sides, with a float operator on at least one.
inline Span<Node*> find(Graph& graph) {
  Vector<Node*> layers(graph.arena);
  if (!target_has_them(graph)) return layers;
  TensorMap<bool> meets_integers(graph);
  TensorMap<bool> meets_float_operator(graph);
  for (int i = 0; i < graph.main.outputs.size(); ++i) {
    const Type* type = setting_for(graph.options().output_types, graph.output_ports[i].name);
    if (type && is_integer(*type)) meets_integers[graph.main.outputs[i]] = true;
  }
  for (const State state : states_of(graph)) {
    if (arrives_as_integers(graph.main.inputs[state.input]))
      meets_integers[graph.main.outputs[state.output]] = true;
  }
  for_each_node_backwards(graph.main, [&](Node& node) {
    const Value y = node.output();
    const bool hands_on = only_moves(node);
    if (hands_on ? meets_integers[y] : !will_be_float(node)) meets_integers.set(node.inputs, true);
    if (hands_on ? meets_float_operator[y] : will_be_float(node))
      meets_float_operator.set(node.inputs, true);
    for (const Block* body : node.bodies) meets_integers.set(body->outputs, true);
    if (!affine::has_constant_weights(node) || !hybrid::has_fast_kernel(node) ||
        will_be_float(node) || y.type() != Type::Float32 || meets_integers[y])
      return;
    const Value x = before_moves(node.data());
    if (node.origin && (is_made_as_floats(x) || (is_float_input(x) && meets_float_operator[y])))
      layers.push_back(&node);
  });
  return layers;
}

/// QuantizeWeights then gives the layer its kernel, with the weights as they were rounded.
inline void mark(Node& layer) {
  keep_float_because(layer,
                     "a hybrid kernel multiplies in int8, with scales that it finds as it runs");
  layer.origin->is_dynamic = true;
}

}  // namespace hybrid_layers
ONNX2LITE_DETAIL_END
