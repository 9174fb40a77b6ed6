// Refuses the options, and the finished graphs, that MediaPipe would reject or misread.
#pragma once

#include "onnx2lite/task/plan.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace task {

inline bool wants_integer_outputs(const Options& options) {
  return options.integer_only || any_of(options.output_types, [](const Named<Type>& type) {
           return is_integer(type.value);
         });
}

inline void check_options(Graph& graph) {
  const Options& options = graph.options();
  const TaskOptions& own = plan_of(graph).options;
  const auto exclude = [&](bool is_given, const char* flag) {
    if (is_given) refuse_model(graph, {"does not go with ", flag});
  };
  exclude(!options.signatures.empty(), "--signature");
  exclude(options.kv_cache.has_value(), "a language model's cache");
  exclude(options.audio.has_value(), "--audio");
  exclude(!options.inputs.empty(), "--inputs");
  exclude(!options.states.empty(), "--state");
  exclude(options.split_outputs, "--split-outputs");
  exclude(options.fused_lstm, "--fused-lstm, whose state would carry over");
  exclude(options.batch.value_or(1) != 1, "a batch other than 1");
  exclude(graph.backend().is_short_of_ram, "a microcontroller as the target");
  exclude(takes_text(own.task) && !options.normalizations.empty(), "--mean and --std");
  exclude(own.task == Task::ObjectDetector && wants_integer_outputs(options),
          "--output-type or --integer-only: its boxes and classes are floats");
  if (!options.layouts.empty())
    warn(graph, WarningCode::OptionIgnored, {"--task chooses the layouts, and not --io-layout"});
}

/// MediaPipe puts raw pixels into a uint8 input, whatever its scale (image_preprocessing_graph.cc).
inline void check_image_input(Graph& graph) {
  const Value x = graph.main.inputs[0];
  const Quoted name{graph.input_ports[0].name};
  if (x.type() != Type::Float32 && x.type() != Type::Uint8)
    refuse_model(graph, {"gives float32 or uint8, but ", name, " is ", x.type()});
  if (plan_of(graph).takes_bytes) {
    if (x.type() != Type::Uint8)
      refuse_model(graph, {"gives raw pixels, so ", name, " stays uint8"});
    return;
  }
  const Quantization* quantization = x->quantization;
  if (quantization && (quantization->scales[0] != 1 || quantization->zero_points[0] != 0))
    refuse_model(graph,
                 {"gives raw pixels, which need a scale of 1 and a zero point of 0, but ", name,
                  " has ", quantization->scales[0], " and ", quantization->zero_points[0]});
}

inline void check_file(Graph& graph) {
  for (const Node* node : graph.main.nodes) {
    if (node->bodies.empty() && !node->is(Builtin::Custom)) continue;
    // Each task's graph counts the subgraphs, as in classification_postprocessing_graph.cc.
    graph.builder.work_for(*node);
    refuse_model(
        graph,
        {"runs no ", node->name(), ", since MediaPipe takes one subgraph of builtin operators",
         graph.symbols.count > 0 ? "; pinning the sizes with --shape may avoid it" : ""});
  }
  if (takes_images(plan_of(graph).options.task)) check_image_input(graph);
  for (int i = 0; i < graph.main.outputs.size(); ++i) {
    const Type type = graph.main.outputs[i].type();
    if (type != Type::Float32 && type != Type::Uint8)
      refuse_model(graph, {"takes float32 or uint8, but ", Quoted{graph.output_ports[i].name},
                           " is ", type});
  }
}

}  // namespace task
ONNX2LITE_DETAIL_END
