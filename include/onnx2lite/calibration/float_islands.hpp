// Cheap arithmetic that stays float beside what is float anyway, since rounding would only lose.
#pragma once

#include "onnx2lite/driver/backends.hpp"
#include "onnx2lite/passes/fuse/affine.hpp"
#include "onnx2lite/passes/quantize/precision.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The range of each tensor over all samples, before any clipping.
using Extremes = TensorMap<Range>;

/// Whether float operators are allowed, and stay on the target's accelerator.
inline bool may_keep_floats(const Graph& graph) {
  const Accelerator* device = Backends::accelerator_of(graph.backend());
  return !graph.options().integer_only && (!device || device->has_layers_for(type_set::kFloat));
}

inline void mark_sensitive(Node& node) {
  if (!is_kept_float(node)) node.precision = Precision::Sensitive;
}

inline bool will_be_float(const Node& node) {
  return data_of(node).type() == Type::Float32 && node.bodies.empty() &&
         (stays_float(node) || !KernelLimits(node).takes_quantized(Type::Int8));
}

/// Whether a float node computes `x`, or what `x` is rearranged from.
inline bool is_made_as_floats(Value x) {
  const Node* node = before_rearrangements(x)->producer;
  return node && will_be_float(*node);
}

/// Whether `x` is an input that arrives as floats, which the file may work on before it rounds.
inline bool is_float_input(Value x) {
  const Graph& graph = x.graph();
  const int index = index_of(graph.main.inputs, x);
  if (index < 0 || !may_keep_floats(graph)) return false;
  const std::string_view name = graph.input_ports[index].name;
  const Type* type = converted_type(graph.options().input_types, name);
  return (!type || *type == Type::Float32) && !setting_for(graph.options().input_scales, name) &&
         !setting_for(graph.options().states, name);
}

inline void for_each_node_backwards(const Block& block, FunctionRef<void(Node&)> visit) {
  for (int i = block.nodes.size(); i-- > 0;) {
    visit(*block.nodes[i]);
    for (const Block* body : block.nodes[i]->bodies) for_each_node_backwards(*body, visit);
  }
}

/// Offsets and factors on an input come before its rounding, if its own scale would be too coarse
/// for what they leave.
inline void keep_offsets_float(Graph& graph, const Extremes& extremes) {
  constexpr double kHarmfulRatio = 4;
  const auto span_of = [&](Value x) {
    return extremes.get(x).with(0).high - extremes.get(x).with(0).low;
  };
  for (const Value input : graph.main.inputs) {
    if (!is_float_input(input)) continue;
    double coarsest = span_of(input);  // The widest span so far, in the units of `x`.
    Value last;
    for (Value x = input; x->uses == 1 && x->reader; x = x->reader->output()) {
      const std::optional<affine::Step> step = affine::step_of(x->reader);
      if (!step && !is_rearrangement(*x->reader)) break;
      if (step && step->factor) coarsest *= range_of_constant(step->factor).magnitude();
      const Value y = x->reader->output();
      if (step && coarsest > kHarmfulRatio * span_of(y)) last = y;
      coarsest = std::max(coarsest, span_of(y));
    }
    for (; last && last != input; last = last->producer->data()) mark_sensitive(*last->producer);
  }
}

/// The integer SOFTMAX gives 256ths, which is too coarse for attention over many tokens, and the
/// scores before it are hardly better off.
inline bool is_attention(const Node& node) {
  return node.is(Builtin::BatchMatMul) ? !node.lhs()->constant && !node.rhs()->constant
                                       : node.is(Builtin::Softmax) && node.output()->reader;
}

/// A factor and an addend for each channel, as Fuse writes those of a normalization.
inline bool is_channel_gain(const Node& node) {
  return node.is(Builtin::DepthwiseConv2D) && affine::has_constant_weights(node) &&
         node.weights().size() == node.data().dim(-1);
}

/// Keeps the activation float between a layer that reads floats and the next layer. There a few
/// channels of a transformer grow hundreds of times as large as the rest, and only floats on both
/// sides of the activation let each channel have a scale of its own. A rectifier passes such
/// scales.
/// A GELU stays float after any layer, since XNNPACK has no int8 kernel for it.
inline void keep_hidden_activations_float(Graph& graph) {
  const auto is_layer = [](const Node& node) { return weighted(node) && !is_channel_gain(node); };
  const auto is_elementwise = [](const Node& node) {
    return node.primitive->axes == AxisRule::Elementwise && node.output().type() == Type::Float32;
  };
  TensorMap<bool> feeds_layer(graph);
  for_each_node_backwards(graph.main, [&](const Node& node) {
    const bool hands_on = is_elementwise(node) || node.has(Trait::kMovesData);
    if (is_layer(node) || (hands_on && feeds_layer[node.output()]))
      feeds_layer.set(node.inputs, true);
  });
  TensorMap<bool> is_hidden(graph);
  for_each_node(graph.main, [&](Node& node) {
    if (is_layer(node)) {
      const Value x = node.inputs[weighted(node)->data];
      is_hidden[node.output()] = is_made_as_floats(x) && !is_hidden[x];
      return;
    }
    if (node.is(Builtin::Gelu) && feeds_layer[node.output()]) mark_sensitive(node);
    const bool reads_hidden =
        all_of(node.inputs, [&](Value x) { return !x || x->constant || is_hidden[x]; });
    if (!reads_hidden || (!is_elementwise(node) && !node.has(Trait::kMovesData))) return;
    is_hidden.set(node.outputs, true);
    const bool is_rectifier = is_any_of(node, {Builtin::Relu, Builtin::LeakyRelu, Builtin::Prelu});
    if (is_elementwise(node) && !is_rectifier && feeds_layer[node.output()]) mark_sensitive(node);
  });
}

/// A transformer's residual stream, between its normalizations, is the usual case.
inline void grow_float_islands(Graph& graph) {
  TensorMap<bool> is_read_as_float(graph);
  for_each_node_backwards(graph.main, [&](Node& node) {
    const bool has_float_reader = is_read_as_float[node.output()];
    const bool is_cheap = is_arithmetic(node) || node.has(Trait::kReduces) ||
                          is_any_of(node, {Builtin::Mean, Builtin::Gelu}) ||
                          node.primitive->axes == AxisRule::Join;
    if (has_float_reader && is_cheap) mark_sensitive(node);
    if (will_be_float(node) || (has_float_reader && is_rearrangement(node)))
      is_read_as_float.set(node.inputs, true);
  });
  // As the product that ends an RMS normalization, whose operands have the widest ranges of all.
  const auto is_at_hand = [&](Value x) {
    return !x || x->constant || is_read_as_float[x] || is_made_as_floats(x);
  };
  for_each_node(graph.main, [&](Node& node) {
    const bool is_cheap = is_arithmetic(node) || is_channel_gain(node);
    if (is_cheap && any_of(node.inputs, [](Value x) { return x && is_made_as_floats(x); }) &&
        all_of(node.inputs, is_at_hand))
      mark_sensitive(node);
  });
  keep_hidden_activations_float(graph);
}

ONNX2LITE_DETAIL_END
