// The passes that every converter has.
#pragma once

#include "onnx2lite/backends/litert/open_sizes.hpp"
#include "onnx2lite/driver/check_options.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace passes {

struct CorePass : Pass {
  static constexpr bool is_core = true;
};

struct ImportModel : CorePass {
  static constexpr std::string_view name = "import";

  static void run(Graph& graph) {
    if (graph.main.outputs.empty()) import_model(graph);  // Unless an earlier pass has.
    if (!graph.conversion.errors.empty()) return;
    prune(graph);
    for (const auto work : graph.builder.deferred) work(graph);
  }
};

struct CheckPortNames : CorePass {
  static constexpr std::string_view name = "ports";

  static void run(Graph& graph) { validate_port_names(graph); }
};

struct Finish : CorePass {
  static constexpr std::string_view name = "finish";

  static void run(Graph& graph) {
    finish(graph);
    finish_open_sizes(graph);
  }
};

struct LastCheck : CorePass {
  static constexpr std::string_view name = "check";

  static void run(Graph& graph) {
    check_against_target(graph);
    graph.conversion.checked_tensors = graph.tensor_count;
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END
