// Options::normalizations and Options::split_outputs, which speak of ONNX's layout, and int32 in
// Options::input_types.
#pragma once

#include "onnx2lite/ir/ports.hpp"
#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/primitives/arithmetic.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace passes {

struct EditInterface : Pass {
  static constexpr std::string_view name = "EditInterface";

  static void run(Graph& graph) {
    if (!graph.options().normalizations.empty()) normalize_inputs(graph);
    if (any_of(graph.options().input_types, narrows_input)) narrow_inputs(graph);
    if (graph.options().split_outputs) {
      prune(graph);
      split_outputs(graph);
      prune(graph);
    }
    prune_if_changed(graph);
  }

 private:
  static bool is_state(const Graph& graph, std::string_view input) {
    return any_of(graph.options().states, [&](const auto& tie) { return tie.name == input; });
  }

  /// The model still computes in int64, so it is exact for all that the inputs can hold. A state
  /// keeps the type of its output.
  static void narrow_inputs(Graph& graph) {
    const auto is_asked_for = [&](std::string_view name) {
      return any_of(graph.options().input_types, [&](const Named<Type>& setting) {
        return narrows_input(setting) && setting.name == name;
      });
    };
    for (int i = 0; i < graph.main.inputs.size(); ++i) {
      const std::string_view port = graph.input_ports[i].name;
      const Type type = graph.main.inputs[i].type();
      require_option(graph, !is_asked_for(port) || type == Type::Int64 || type == Type::Int32,
                     {Quoted{port}, " cannot become int32: it is ", type, ", not int64"});
      const bool is_meant = is_asked_for(port) || (is_asked_for("") && !is_state(graph, port));
      if (!is_meant || type != Type::Int64) continue;
      replace_input(graph, i, {Type::Int32, {}}, [](Value x) { return cast(x, Type::Int64); });
      count_pattern(graph);
    }
    if (!any_of(graph.main.inputs, [](Value x) { return x.type() == Type::Int32; }))
      warn(graph, WarningCode::OptionIgnored, {"no input is int64, so none becomes int32"});
  }

  /// It has rows, columns, and 1, 3 or 4 channels before or after them.
  static bool is_image(Value x) {
    const auto are_colors = [](Dim size) { return size == 1 || size == 3 || size == 4; };
    return x.rank() == 4 && (are_colors(x.dim(1)) || are_colors(x.dim(3)));
  }

  /// Null if the input is to stay as it is.
  static const Normalization* normalization_for(Graph& graph, int input) {
    const std::string_view port = graph.input_ports[input].name;
    const Value x = graph.main.inputs[input];
    const auto& settings = graph.options().normalizations;
    const bool is_named = any_of(settings, [&](const auto& given) { return given.name == port; });
    if (is_named && is_state(graph, port))
      refuse(graph.arena, ErrorCode::InvalidOption,
             {"the state ", Quoted{port}, " takes no normalization"});
    const bool is_alone =
        graph.main.inputs.size() - static_cast<int>(graph.options().states.size()) == 1;
    const bool is_meant = is_named || (!is_state(graph, port) && (is_alone || is_image(x)));
    return is_meant && x.type() == Type::Float32 ? setting_for(settings, port) : nullptr;
  }

  static void normalize_inputs(Graph& graph) {
    for (int i = 0; i < graph.main.inputs.size(); ++i) {
      const Normalization* normalization = normalization_for(graph, i);
      if (!normalization) continue;
      const Value x = graph.main.inputs[i];
      x->label = nullptr;
      replace_input(graph, i, *x, [&](Value pixels) {
        return (pixels - per_channel(x, normalization->mean, 0)) /
               per_channel(x, normalization->deviation, 1);
      });
      graph.input_ports[i].is_normalized = true;
      count_pattern(graph);
    }
    if (!any_of(graph.input_ports, [](const Port& port) { return port.is_normalized; }))
      warn(graph, WarningCode::OptionIgnored,
           {"no input is a float32 image, so none is normalized"});
  }

  static Value per_channel(Value x, const std::vector<float>& numbers, double absent) {
    Graph& graph = x.graph();
    const auto count = static_cast<int64_t>(numbers.size());
    if (count <= 1) return scalar_like(x, count == 0 ? absent : numbers[0]);
    const int axis = x.rank() > 1 && x.dim(1) == count ? 1 : x.rank() - 1;
    if (axis < 0 || x.dim(axis) != count)
      refuse(graph.arena, ErrorCode::InvalidOption,
             {"the input ", x.shape(), " does not have ", count, " channels"});
    return along_axis(constant_list(graph, x.type(), Span<const float>(numbers)), axis, x.rank());
  }

  /// The parts of a join, seen through the transpose after it.
  static Span<Value> parts_of(Value y) {
    const Node* view = y.made_by(Builtin::Transpose);
    const Node* join = (view ? view->data() : y).made_by(Builtin::Concatenation);
    const Span<Value> parts =
        join && y.type() == Type::Float32 ? y.graph().arena.copy(join->inputs) : Span<Value>();
    for (Value& part : parts) part = view ? transpose(part, axes_in(view->permutation())) : part;
    return parts;
  }

  static void split_outputs(Graph& graph) {
    const Vector<Value> outputs = std::exchange(graph.main.outputs, Vector<Value>(graph.arena));
    const Vector<Port> ports = std::exchange(graph.output_ports, Vector<Port>(graph.arena));
    for (int i = 0; i < outputs.size(); ++i) {
      const bool is_tied = any_of(graph.options().states,
                                  [&](const auto& tie) { return tie.value == ports[i].name; });
      const Span<Value> parts = is_tied ? Span<Value>() : parts_of(outputs[i]);
      if (parts.empty()) {
        graph.main.outputs.push_back(outputs[i]);
        graph.output_ports.push_back(ports[i]);
        continue;
      }
      warn(graph, WarningCode::InterfaceChanged,
           {"the output ", Quoted{ports[i].name}, " is split into ", parts.size(), " outputs"});
      graph.main.outputs.append(parts);
      for (int k = 0; k < parts.size(); ++k)
        graph.output_ports.push_back({format(graph.arena, {ports[i].name, "_", k})});
    }
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END
