// Says what the target's accelerator leaves to the CPU.
#pragma once

#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/targets/accelerators.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace passes {

struct CheckTarget : Pass {
  static constexpr std::string_view name = "CheckTarget";
  static constexpr Stage stage = Stage::Inspect;

  static void run(Graph& graph) {
    if (!graph.profile.accelerator) return;
    for_each_node(graph.main, [&](const Node& node) {
      graph.work_for(node);
      if (const char* objection = objection_of(*graph.profile.accelerator, node))
        warn(graph, WarningCode::RunsOnCpu, {node.name(), " runs on the CPU: ", objection});
    });
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END
