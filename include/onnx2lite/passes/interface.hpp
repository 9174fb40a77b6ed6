// What the options ask of the inputs and outputs.
#pragma once

#include "onnx2lite/passes/fuse_quantized.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace passes {

/// Options::normalizations and Options::split_outputs, which speak of ONNX's layout.
struct EditInterface {
  static constexpr std::string_view name = "EditInterface";

  static void run(Graph& graph) {
    if (!graph.options.normalizations.empty()) normalize_inputs(graph);
    if (graph.options.split_outputs) prune(graph), split_outputs(graph), prune(graph);
    prune_if_changed(graph);
  }

 private:
  static bool is_state(const Graph& graph, std::string_view input) {
    return any_of(graph.options.states, [&](const auto& tie) { return tie.name == input; });
  }

  /// It has rows, columns, and 1, 3 or 4 channels before or behind them.
  static bool is_image(Value x) {
    const auto are_colors = [](Dim size) { return size == 1 || size == 3 || size == 4; };
    return x.rank() == 4 && (are_colors(x.dim(1)) || are_colors(x.dim(3)));
  }

  /// Null if the input is to stay as it is.
  static const Normalization* normalization_for(Graph& graph, int input) {
    const std::string_view name = graph.input_ports[input].name;
    const Value x = graph.main.inputs[input];
    const auto& settings = graph.options.normalizations;
    const bool is_named = any_of(settings, [&](const auto& given) { return given.name == name; });
    if (is_named && is_state(graph, name))
      refuse(graph.arena, ErrorCode::InvalidOption,
             {"the state ", Quoted{name}, " takes no normalization"});
    const bool is_alone =
        graph.main.inputs.size() - static_cast<int>(graph.options.states.size()) == 1;
    const bool is_meant = is_named || (!is_state(graph, name) && (is_alone || is_image(x)));
    return is_meant && x.type() == Type::Float32 ? setting_for(settings, name) : nullptr;
  }

  static void normalize_inputs(Graph& graph) {
    for (const auto& setting : graph.options.normalizations)
      require_known(graph, "input", setting.name, port_names(graph, graph.input_ports));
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
    if (absent == 1 && any_of(numbers, [](float number) { return number == 0; }))
      refuse(graph.arena, ErrorCode::InvalidOption, {"a deviation is 0"});
    if (count <= 1) return scalar_like(x, count == 0 ? absent : numbers[0]);
    const int axis = x.rank() > 1 && x.dim(1) == count ? 1 : x.rank() - 1;
    if (axis < 0 || x.dim(axis) != count)
      refuse(graph.arena, ErrorCode::InvalidOption,
             {"the input ", x.shape(), " does not have ", count, " channels"});
    return along_axis(
        tabulate(graph, x.type(), {count}, [&](int64_t i) { return numbers.data()[i]; }), axis,
        x.rank());
  }

  /// The parts of a join, seen through the transpose behind it.
  static Span<Value> parts_of(Value y) {
    const Node* view = y.made_by(Builtin::Transpose);
    const Node* join = (view ? view->inputs[0] : y).made_by(Builtin::Concatenation);
    const Span<Value> parts =
        join && y.type() == Type::Float32 ? y.graph().arena.copy(join->inputs) : Span<Value>();
    for (Value& part : parts) part = view ? transpose(part, axes_in(view->inputs[1])) : part;
    return parts;
  }

  static void split_outputs(Graph& graph) {
    const Vector<Value> outputs = std::exchange(graph.main.outputs, Vector<Value>(graph.arena));
    const Vector<Port> ports = std::exchange(graph.output_ports, Vector<Port>(graph.arena));
    for (int i = 0; i < outputs.size(); ++i) {
      const bool is_state =
          any_of(graph.options.states, [&](const auto& tie) { return tie.value == ports[i].name; });
      const Span<Value> parts = is_state ? Span<Value>() : parts_of(outputs[i]);
      if (parts.empty())
        graph.main.outputs.push_back(outputs[i]), graph.output_ports.push_back(ports[i]);
      if (!parts.empty())
        warn(graph, WarningCode::InterfaceChanged,
             {"the output ", Quoted{ports[i].name}, " is split into ", parts.size(), " outputs"});
      graph.main.outputs.append(parts);
      for (int k = 0; k < parts.size(); ++k)
        graph.output_ports.push_back({format(graph.arena, {ports[i].name, "_", k})});
    }
  }
};

/// Options::input_types and the like, and the quantization of integer inputs and outputs.
struct ConvertInterface {
  static constexpr std::string_view name = "ConvertInterface";

  static void run(Graph& graph) {
    const Options& options = graph.options;
    for (const auto& setting : options.input_types)
      require_known(graph, "input", setting.name, port_names(graph, graph.input_ports));
    for (const auto& setting : options.input_scales)
      require_known(graph, "input", setting.name, port_names(graph, graph.input_ports));
    for (const auto& setting : options.output_types)
      require_known(graph, "output", setting.name, port_names(graph, graph.output_ports));
    const Span<State> states = states_of(graph);
    if (options.input_types.empty() && options.output_types.empty() && states.empty() &&
        !options.integer_only && !quantizing::has_rounding(graph))
      return;
    for (int i = 0; i < graph.main.inputs.size(); ++i) convert_input(graph, i);
    prune(graph);
    if (Targets targets(graph, Type::Undefined); !options.input_types.empty())
      use_integer_kernels(graph, targets);
    for (int i = 0; i < graph.main.outputs.size(); ++i) convert_output(graph, i);
    prune(graph);
    apply_rules(graph, {converting::shorten});
    for (int i = 0; i < graph.main.inputs.size(); ++i) absorb_label(graph, i);
    for (const State& state : states) tie(graph, state);
    prune(graph);
    apply_rules(graph, {converting::shorten});
    if (options.integer_only) refuse_floats(graph);
  }

 private:
  /// The type asked for, or null if it is that of `x`. One for all passes over what has no scale.
  static const Type* wanted_type(const std::vector<Named<Type>>& settings, std::string_view name,
                                 Value x, Grid grid) {
    const Type* type = setting_for(settings, name);
    if (!type || *type == x.type()) return nullptr;
    const bool is_named =
        any_of(settings, [&](const Named<Type>& setting) { return setting.name == name; });
    const bool is_possible = *type == Type::Float32 || (is_integer(*type) && size_of(*type) == 1) ||
                             *type == Type::Int16;
    if (!grid && !is_named && x.type() != Type::Float32) return nullptr;
    if (grid && is_possible) return type;
    refuse(x.graph().arena, ErrorCode::InvalidOption,
           {Quoted{name}, " cannot become ", *type,
            grid ? ""
                 : ": it has no scale, or several. Quantize the model, or pin an input's with "
                   "--input-scale"});
  }

  static Grid in_type(Arena& arena, Grid grid, Type type) {
    if (type == Type::Float32) return {type, nullptr};
    if (size_of(type) == size_of(grid.type)) return grid.as(arena, type);
    return type == Type::Int16 ? Grid{type, per_tensor(arena, grid.quantization->scales[0], 0)}
                               : Grid::covering(arena, grid.range(), type);
  }

  /// The grid that a reader rounds an input to or takes it for, also behind moves.
  static Grid grid_of_input(Graph& graph, Value x) {
    Grid found;
    for (const Node* node : graph.main.nodes) {
      if (!is_any_of(*node, {Builtin::Quantize, Builtin::Relabel}) || !is_quantized(node->output()))
        continue;
      Value source = node->inputs[0].current();
      while (source->producer && converting::only_selects(*source->producer))
        source = source->producer->inputs[0].current();
      const Grid grid = Grid::of(node->output());
      if (source != x || (found && found.as(graph.arena, grid.type) == grid)) continue;
      if (found) return {};  // No one scale is the input's.
      found = grid;
    }
    return found;
  }

  static void convert_input(Graph& graph, int index) {
    const Value x = graph.main.inputs[index];
    if (!setting_for(graph.options.input_types, graph.input_ports[index].name)) return;
    const Grid pinned = quantizing::pinned_grid(graph, index, Type::Int8);
    const Grid grid = pinned ? pinned : grid_of_input(graph, x);
    const Type* type =
        wanted_type(graph.options.input_types, graph.input_ports[index].name, x, grid);
    if (!type) return;
    const Grid fresh = in_type(graph.arena, grid, *type);
    replace_input(graph, index, {fresh.type, {}, fresh.quantization}, [&](Value input) {
      return x.type() == Type::Float32 ? dequantize(input)
                                       : relabel(converting::onto(input, grid), nullptr);
    });
    count_pattern(graph);
  }

  /// The quantized tensor behind an output, or null.
  static Value integers_of(Value y) {
    const bool is_wrapped = y.made_by(Builtin::Dequantize) || y.made_by(Builtin::Relabel);
    return is_quantized(y)                                      ? y
           : is_wrapped && is_quantized(y->producer->inputs[0]) ? y->producer->inputs[0]
                                                                : Value();
  }

  static void convert_output(Graph& graph, int index) {
    Value& y = graph.main.outputs[index];
    const Value integers = integers_of(y);
    const Type* type = wanted_type(graph.options.output_types, graph.output_ports[index].name, y,
                                   integers ? Grid::of(integers) : Grid());
    if (type) count_pattern(graph);
    if (type && *type != Type::Float32)
      y = converting::onto(integers, in_type(graph.arena, Grid::of(integers), *type));
    if (type && *type == Type::Float32) y = dequantize(integers);
    if (y.made_by(Builtin::Relabel) && integers) y = integers;
  }

  static void absorb_label(Graph& graph, int index) {
    const Value x = graph.main.inputs[index];
    const Node* reader = x->reader;
    if (!reader || !reader->is(Builtin::Relabel) || is_quantized(x)) return;
    replace_input(graph, index, *reader->output(),
                  [](Value input) { return relabel(input, nullptr); });
  }

  static void tie(Graph& graph, State state) {
    const Value x = graph.main.inputs[state.input];
    Value& y = graph.main.outputs[state.output];
    y = y.current();
    if (is_quantized(x) && (is_quantized(y) || y.type() == Type::Float32))
      y = converting::onto(y, Grid::of(x));
    if (x.type() == Type::Float32 && is_quantized(y)) y = dequantize(y);
    if (x.type() != y.type())
      refuse(graph.arena, ErrorCode::InvalidOption,
             {"the state ", Quoted{graph.input_ports[state.input].name}, " is ", x.type(),
              " but its output is ", y.type()});
  }

  static void refuse_floats(Graph& graph) {
    for_each_node(graph.main, [&](const Node& node) {
      const bool is_edge = node.is(Builtin::Dequantize) || node.is(Builtin::Quantize);
      if (is_edge ||
          (node.output().type() != Type::Float32 && data_of(node).type() != Type::Float32))
        return;
      graph.origin = node.origin;
      add_error(graph, {ErrorCode::Unsupported,
                        format(graph.arena,
                               {node.builtin(), " stays float, against --integer-only: ",
                                node.note.empty() ? "its input is not quantized" : node.note})});
    });
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
