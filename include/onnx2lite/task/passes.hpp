// The passes that carry out Options::task. A converter names TaskMetadata, which needs the others.
#pragma once

#include "onnx2lite/passes/interface/edit_interface.hpp"
#include "onnx2lite/passes/layout/choose_layout.hpp"
#include "onnx2lite/task/checks.hpp"
#include "onnx2lite/task/embedding.hpp"
#include "onnx2lite/task/image_input.hpp"
#include "onnx2lite/task/metadata.hpp"
#include "onnx2lite/task/outputs.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace passes {

/// Has the model imported at the sizes and types that MediaPipe gives.
struct TaskInputs : Pass {
  static constexpr std::string_view name = "TaskInputs";

  static void run(Graph& graph) {
    const TaskOptions* options = graph.options().task;
    if (!options) return;
    require_option(graph, options->labels.empty() || !graph.options().strip,
                   {"--strip would leave out the labels"});
    if (options->task == Task::None) return;
    graph.conversion.task = graph.arena.make(TaskPlan{*options});
    task::check_options(graph);
    graph.conversion.adapt_input =
        takes_text(options->task) ? task::text::add_input : task::image::add_input;
  }
};

/// Adds what TaskOutputs has left for after the quantization.
struct TaskHead : Pass {
  static constexpr std::string_view name = "TaskHead";

  static void run(Graph& graph) {
    TaskPlan* plan = graph.conversion.task;
    if (!plan || !plan->add_head) return;
    // The self-check is to compare like with like.
    for (Graph* one : {&graph, graph.conversion.imported}) {
      if (!one) continue;
      task::drop_unread_nodes(*one);
      plan->add_head(*one);
      task::drop_unread_nodes(*one);
    }
    plan->add_head = nullptr;
    std::optional<float> least_sqnr;
    for (const Port& port : graph.output_ports) {
      if (!least_sqnr || port.sqnr_db < least_sqnr) least_sqnr = port.sqnr_db;
    }
    graph.output_ports.resize(0);
    for (const std::string_view port : plan->output_names) {
      graph.output_ports.push_back({port});
      graph.output_ports.back().sqnr_db = least_sqnr;
    }
  }
};

/// Completes the inputs, and chooses the outputs and what is to follow them.
struct TaskOutputs : Pass {
  static constexpr std::string_view name = "TaskOutputs";

  static void run(Graph& graph) {
    if (!graph.conversion.task) return;
    const Task kind = task::plan_of(graph).options.task;
    if (takes_text(kind)) {
      task::text::complete_inputs(graph);
      task::expect_labels(graph);
    } else {
      task::image::check_input(graph);
    }
    if (!graph.conversion.errors.empty()) return;
    task::dequantize_outputs(graph);
    prepare_outputs(graph, kind);
    task::drop_unread_nodes(graph);
    if (takes_text(kind)) task::text::check_padding(graph);
    // An integer output needs the head to be quantized with the model.
    if (task::wants_integer_outputs(graph.options())) TaskHead::run(graph);
    for (Port& port : graph.input_ports) port.has_settled_layout = true;
    for (Port& port : graph.output_ports) port.has_settled_layout = true;
  }

 private:
  static void prepare_outputs(Graph& graph, Task kind) {
    if (gives_embeddings(kind)) return task::prepare_embedder(graph);
    if (kind == Task::ImageSegmenter) return task::prepare_segmenter(graph);
    if (kind == Task::ObjectDetector) return task::detector::prepare(graph);
    task::prepare_classifier(graph);
  }
};

struct TaskMetadata : Pass {
  static constexpr std::string_view name = "TaskMetadata";
  using Needs = Passes<TaskInputs, TaskOutputs, TaskHead, EditInterface, ChooseLayout>;

  static void run(Graph& graph) {
    if (!graph.options().task) return;
    if (graph.conversion.task) task::check_file(graph);
    const task::Labels labels = task::labels_of(graph);
    if (!graph.conversion.task && labels.names.empty()) return;
    task::add_metadata(graph, labels);
    task::attach_files(graph, labels);
    if (!labels.names.empty()) note_addition(graph, {labels.names.size(), " labels"});
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
