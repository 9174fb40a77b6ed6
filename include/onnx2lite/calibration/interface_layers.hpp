// Layers in higher precision next to the inputs and outputs.
#pragma once

#include "onnx2lite/calibration/preparation.hpp"
#include "onnx2lite/passes/quantize/fuse_quantized.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace interface_layers {

inline bool is_raised(const Node* node, const Recipe& recipe) {
  return node && node->origin && recipe.raised.count(node->origin->name) > 0;
}

/// Whether the samples have put the node in higher precision, or a result of one of its bodies.
inline bool is_wide(const Node& node, const Recipe& recipe) {
  const auto is_made_wide = [&](Value y) {
    const Node* maker = before_rearrangements(y)->producer;
    return maker && is_wide(*maker, recipe);
  };
  return is_raised(&node, recipe) ||
         (node.precision == Precision::Sensitive && stays_float(node)) ||
         any_of(node.bodies,
                [&](const Block* body) { return any_of(body->outputs, is_made_wide); });
}

/// The nodes that --fold-normalization adds have no name to be chosen by, so they join their
/// reader.
inline void adopt_unnamed_nodes(Graph& graph, const Recipe& recipe) {
  for_each_node_backwards(graph.main, [&](Node& node) {
    const Node* reader = node.output()->reader;
    if (!node.origin && is_raised(reader, recipe)) node.origin = reader->origin;
  });
}

/// The scale that a float tensor needs for the integer type that `types` gives its port, if any.
inline QParams asked_qparams(const std::vector<Named<Type>>& types, const Port& port, Value x,
                             QuantizationPlan& plan) {
  const Type* type = converted_type(types, port.name);
  if (!type || !is_integer(*type) || x.type() != Type::Float32) return {};
  return plan.covering(x, *type == Type::Int16 ? Type::Int16 : Type::Int8);
}

inline Value rounded(Value x, QParams qparams, Value like, QuantizationPlan& plan) {
  const Value y = dequantize(quantize_to(x, qparams));
  plan.inherit_ranges(y, like);
  return y;
}

/// A float layer gives an integer port no scale, and a 16-bit one too fine a scale. So the port
/// gets a rounding of its own, whose error the trials then measure too.
inline void round_integer_ports(Graph& graph, const Recipe& recipe, QuantizationPlan& plan) {
  TensorMap<bool> has_raised_reader(graph);
  for_each_node_backwards(graph.main, [&](const Node& node) {
    if (is_wide(node, recipe) || (only_selects(node) && has_raised_reader[node.output()]))
      has_raised_reader.set(node.inputs, true);
  });
  TensorMap<bool> has_raised_producer(graph);
  for_each_node(graph.main, [&](const Node& node) {
    const bool hands_on = only_selects(node) &&
                          any_of(node.inputs, [&](Value x) { return has_raised_producer.get(x); });
    has_raised_producer.set(node.outputs, is_wide(node, recipe) || hands_on);
  });
  graph.builder.work_for_no_node();
  bool has_changed = false;
  for (int i = 0; i < graph.main.outputs.size(); ++i) {
    Value& y = graph.main.outputs[i];
    const QParams qparams =
        asked_qparams(graph.options().output_types, graph.output_ports[i], y, plan);
    if (!qparams || !has_raised_producer[y]) continue;
    y = rounded(y, qparams, y, plan);
    has_changed = true;
  }
  for (int i = 0; i < graph.main.inputs.size(); ++i) {
    const Value x = graph.main.inputs[i];
    QParams qparams = asked_qparams(graph.options().input_types, graph.input_ports[i], x, plan);
    if (!qparams || !has_raised_reader[x]) continue;
    if (const QParams pinned = fuse_quantized::pinned_qparams(graph, i, Type::Int8))
      qparams = pinned.as(graph.arena, qparams.type);
    replace_input(graph, i, *x, [&](Value fresh) {
      plan.inherit_ranges(fresh, x);
      return rounded(fresh, qparams, x, plan);
    });
    has_changed = true;
  }
  if (has_changed) prune(graph);
}

}  // namespace interface_layers

/// Makes a graph ready to be quantized by the statistics and the recipe.
inline void apply_calibration(Graph& graph, CalibrationData& data, QuantizationPlan& plan) {
  Preparation preparation(graph, data);  // It names the tensors, by the origins as they were.
  interface_layers::adopt_unnamed_nodes(graph, data.recipe);
  preparation.run(plan);
  if (needs_calibration(graph.options().quantize))
    interface_layers::round_integer_ports(graph, data.recipe, plan);
}

ONNX2LITE_DETAIL_END
