// Options::input_types and the like, and the quantization of integer inputs and outputs.
#pragma once

#include "onnx2lite/passes/quantize/fuse_quantized.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace passes {

struct ConvertInterface : Pass {
  static constexpr std::string_view name = "ConvertInterface";
  static constexpr Rules rules = chains::kShorten;

  static void run(Graph& graph) {
    const Options& options = graph.options();
    const Span<State> states = states_of(graph);
    const bool is_asked_for = converts_ports(options) || !states.empty() || options.integer_only;
    if (!is_asked_for && !fuse_quantized::has_rounding(graph)) return;
    for (int i = 0; i < graph.main.inputs.size(); ++i) convert_input(graph, i);
    prune(graph);
    if (QuantizationPlan plan(graph, Type::Undefined); !all_of(options.input_types, narrows_input))
      use_integer_kernels(graph, plan);
    for (int i = 0; i < graph.main.outputs.size(); ++i) convert_output(graph, i);
    prune(graph);
    apply_rules(graph, chains::kShorten);
    for (int i = 0; i < graph.main.inputs.size(); ++i) absorb_relabel(graph, i);
    for (const State& state : states) tie(graph, state);
    prune(graph);
    apply_rules(graph, chains::kShorten);
    if (options.integer_only) refuse_floats(graph);
  }

 private:
  /// The type asked for, or null if it is that of `x`. A setting for all skips what has no scale.
  static const Type* wanted_type(const std::vector<Named<Type>>& settings, std::string_view port,
                                 Value x, QParams qparams, const Node* neighbour) {
    const Type* type = converted_type(settings, port);
    if (!type || *type == x.type()) return nullptr;
    const bool is_named =
        any_of(settings, [&](const Named<Type>& setting) { return setting.name == port; });
    const bool is_possible = *type == Type::Float32 || (is_integer(*type) && size_of(*type) == 1) ||
                             *type == Type::Int16;
    if (!qparams && !is_named && x.type() != Type::Float32) return nullptr;
    if (qparams && is_possible) return type;
    Graph& graph = x.graph();
    Text cause(graph.arena);
    if (!qparams && neighbour && stays_float(*neighbour)) {
      graph.builder.work_for(*neighbour);
      cause.add({", because its ", neighbour->name(), " stays float: ", why_float(*neighbour)});
    } else if (!qparams) {
      cause.add({": ", why_unscaled(x)});
    }
    refuse(graph.arena, ErrorCode::InvalidOption,
           {Quoted{port}, " cannot become ", *type, cause.view()});
  }

  static const char* why_unscaled(Value x) {
    if (!needs_calibration(x.graph().options().quantize))
      return "it has no scale, or several. Quantize the model, or pin an input's with "
             "--input-scale";
    if (x.type() != Type::Float32) return "it holds plain integers";
    if (x->producer || x->constant) return "no integer kernel makes it";
    return "its readers round it to different scales, or not at all; pin one with --input-scale";
  }

  static const Node* first_to_compute(Value x) {
    const Node* node = x->reader;
    while (node && only_selects(*node) && !stays_float(*node)) node = node->output()->reader;
    return node;
  }

  static const Node* last_to_compute(Value y) {
    const Node* node = y->producer;
    while (node && only_selects(*node) && !is_kept_float(*node)) node = data_of(*node)->producer;
    return node;
  }

  static QParams in_type(Arena& arena, QParams qparams, Type type) {
    if (type == Type::Float32) return {type, nullptr};
    if (size_of(type) == size_of(qparams.type)) return qparams.as(arena, type);
    return type == Type::Int16
               ? QParams{type, per_tensor(arena, qparams.quantization->scales[0], 0)}
               : QParams::covering(arena, qparams.range(), type);
  }

  /// What a reader rounds an input to or takes it for, also after nodes that move data.
  static QParams qparams_of_input(Graph& graph, Value x) {
    QParams found;
    for (const Node* node : graph.main.nodes) {
      if (!node->has(Trait::kSetsScale) || !is_quantized(node->output())) continue;
      Value source = node->data().current();
      while (source->producer && only_selects(*source->producer))
        source = source->producer->data().current();
      const QParams qparams = QParams::of(node->output());
      if (source != x || (found && found.as(graph.arena, qparams.type) == qparams)) continue;
      if (found) return {};  // No one scale is the input's.
      found = qparams;
    }
    return found;
  }

  static void convert_input(Graph& graph, int index) {
    const Value x = graph.main.inputs[index];
    if (!converted_type(graph.options().input_types, graph.input_ports[index].name)) return;
    const QParams pinned = fuse_quantized::pinned_qparams(graph, index, Type::Int8);
    const QParams qparams = pinned ? pinned : qparams_of_input(graph, x);
    const Type* type = wanted_type(graph.options().input_types, graph.input_ports[index].name, x,
                                   qparams, first_to_compute(x));
    if (!type) return;
    const QParams fresh = in_type(graph.arena, qparams, *type);
    replace_input(graph, index, fresh.tensor({}), [&](Value input) {
      return x.type() == Type::Float32 ? dequantize(input)
                                       : relabel(quantize_to(input, qparams), nullptr);
    });
    count_pattern(graph);
  }

  /// The quantized tensor that an output is made of, or null.
  static Value integers_of(Value y) {
    const bool is_wrapped = y.made_by(Builtin::Dequantize) || y.made_by(Builtin::Relabel);
    if (is_quantized(y)) return y;
    return is_wrapped && is_quantized(y->producer->data()) ? y->producer->data() : Value();
  }

  static void convert_output(Graph& graph, int index) {
    Value& y = graph.main.outputs[index];
    const Value integers = integers_of(y);
    const Type* type =
        wanted_type(graph.options().output_types, graph.output_ports[index].name, y,
                    integers ? QParams::of(integers) : QParams(), last_to_compute(y));
    if (type) count_pattern(graph);
    if (type && *type != Type::Float32)
      y = quantize_to(integers, in_type(graph.arena, QParams::of(integers), *type));
    if (type && *type == Type::Float32) y = dequantize(integers);
    if (y.made_by(Builtin::Relabel) && integers) y = integers;
  }

  static void absorb_relabel(Graph& graph, int index) {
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
      y = quantize_to(y, QParams::of(x));
    if (x.type() == Type::Float32 && is_quantized(y)) y = dequantize(y);
    if (x.type() != y.type())
      refuse(graph.arena, ErrorCode::InvalidOption,
             {"the state ", Quoted{graph.input_ports[state.input].name}, " is ", x.type(),
              " but its output is ", y.type()});
    const std::string_view port = graph.output_ports[state.output].name;
    for (const Named<Type>& setting : graph.options().output_types) {
      if (setting.name == port && setting.value != y.type())
        warn(graph, WarningCode::OptionIgnored,
             {"the output ", Quoted{port}, " has the type of its state, which --input-type sets"});
    }
  }

  static void refuse_floats(Graph& graph) {
    for_each_node(graph.main, [&](const Node& node) {
      const bool is_edge = node.is(Builtin::Dequantize) || node.is(Builtin::Quantize);
      if (is_edge ||
          (node.output().type() != Type::Float32 && data_of(node).type() != Type::Float32))
        return;
      graph.builder.work_for(node);
      add_error(graph,
                {ErrorCode::Unsupported,
                 format(graph.arena,
                        {node.name(), " stays float, against --integer-only: ", why_float(node)})});
    });
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
