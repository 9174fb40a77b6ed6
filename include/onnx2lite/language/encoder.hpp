// Builds the encoder of an encoder-decoder into a graph, with its inputs as the graph's.
#pragma once

#include "onnx2lite/language/decoder.hpp"

ONNX2LITE_DETAIL_BEGIN

class Encoder {
 public:
  explicit Encoder(Graph& graph) : model(open_companion(graph, graph.options().kv_cache->encoder)) {
    for (const onnx::ValueInfo& input : model.graph.inputs) {
      if (input.shape.empty() || input.shape[0].size >= 0) continue;
      input.shape[0] = {1, ""};  // The batch.
    }
  }

  /// Nothing if a node was refused.
  std::optional<Encoding> run(Graph& graph, Decoder& decoder) {
    InputShapes shapes(graph);
    shapes.learn_from(model.graph.inputs);
    Encoding encoding;
    const auto add_input = [&](const onnx::ValueInfo& input) {
      const Value x = shapes.add(input, element_type(graph, input.element_type));
      graph.input_ports.push_back({input.name});
      set_label(x, input.name);
      return x;
    };
    Vector<std::string_view> names = output_names(graph, decoder.ports);
    const int count = names.size();
    if (has_mask()) names.push_back(kMask);
    const Span<Value> outputs = import_part(graph, model, add_input, names);
    if (outputs.empty()) return {};
    if (has_mask()) encoding.mask = outputs.back();
    encoding.hidden_states = outputs[0];
    if (outputs[0].rank() != 3 || outputs[0].dim(0) != 1)
      unsupported(graph, {"the encoder's output ", Quoted{names[0]}, " is ", outputs[0].shape(),
                          ", not [1, length, width]"});
    encoding.keys_and_values = outputs.first(count).from(1);
    if (count > decoder.ports.encoded.size()) return encoding;
    encoding.keys_and_values = decoder.project(graph, encoding);
    if (encoding.keys_and_values.empty()) return {};
    return encoding;
  }

  onnx::Model model;

 private:
  static constexpr std::string_view kMask = "attention_mask";

  /// It is an input, unless a front end makes it.
  bool has_mask() const {
    return any_of(model.graph.inputs, [](const auto& input) { return input.name == kMask; }) ||
           any_of(model.graph.nodes,
                  [](const auto& node) { return contains(node.outputs, kMask); });
  }

  /// The hidden states. After them the keys and values, which ONNX Runtime's builder has the
  /// encoder give, and Optimum the decoder.
  Vector<std::string_view> output_names(Graph& graph, const DecoderPorts& ports) const {
    require(graph, !model.graph.outputs.empty(), {"the encoder has no outputs"});
    Vector<std::string_view> names(graph.arena);
    names.push_back(model.graph.outputs[0].name);
    for (const onnx::ValueInfo& output : model.graph.outputs) {
      if (has_word("last_hidden_state hidden_states encoder_hidden_states", output.name))
        names[0] = output.name;
    }
    for (const Past& past : ports.encoded)
      names.push_back(DecoderPorts::present_in(model.graph, past.input->name));
    if (contains(names, std::string_view())) names.resize(1);
    return names;
  }
};

ONNX2LITE_DETAIL_END
