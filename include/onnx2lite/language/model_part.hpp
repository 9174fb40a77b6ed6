// Builds one of the ONNX files of a language model into a graph, on tensors that the caller has.
#pragma once

#include "onnx2lite/import/model.hpp"

ONNX2LITE_DETAIL_BEGIN

/// A file beside the one that is converted, whose metadata is the result's.
inline onnx::Model open_companion(Graph& graph, Bytes bytes) {
  Vector<Property>& metadata = graph.conversion.module.metadata;
  const int count = metadata.size();
  graph.arena.element_budget += 4 * uint64_t{bytes.size()};
  const onnx::Model model = open_model(graph, bytes);
  metadata.resize(count);
  return model;
}

/// An input that has sizes of its own where `shape` has -1.
inline Value new_open_input(Graph& graph, Type type, const Shape& shape) {
  Shape bounded = shape;
  for (Dim& dim : bounded) dim = dim == -1 ? 1 : dim;
  const Value x = new_input(graph, graph.main, {type, bounded});
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == -1) open_axis(x, axis);
  }
  return x;
}

/// The outputs of these names, or none if a node was refused. `feed` gives each input.
inline Span<Value> import_part(Graph& graph, onnx::Model& model,
                               FunctionRef<Value(const onnx::ValueInfo&)> feed,
                               Span<const std::string_view> outputs) {
  Importer importer(graph, model, graph.conversion.source->ops);
  Scope scope(graph, model.graph, nullptr);
  for (const onnx::ValueInfo& input : model.graph.inputs) {
    const double* number = setting_for(graph.options().values, input.name);
    const Binding* stored = scope.find(input.name);
    if (stored && stored->initializer && !number) continue;
    const Value x = number ? pinned_value(graph, input, *number) : feed(input);
    scope.define(input.name) = {widened({x, element_type(graph, input.element_type)})};
  }
  importer.import_nodes(scope, outputs);
  const auto is_lost = [&](std::string_view name) {
    return scope.find(name) && scope.find(name)->is_lost;
  };
  if (!graph.conversion.errors.empty() || any_of(outputs, is_lost)) return {};
  return graph.arena.map(outputs, [&](std::string_view name) {
    const Value y = importer.look_up(scope, name).value;
    if (!y || y.type() == Type::Undefined)
      unsupported(graph, {"the output ", Quoted{name}, " is no tensor"});
    return y;
  });
}

ONNX2LITE_DETAIL_END
