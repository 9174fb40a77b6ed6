// passes::SelfCheck, which runs the graph that is to be written beside the one that was imported,
// and refuses it if they differ. See docs/self-check.md.
#pragma once

#include "onnx2lite/convert.hpp"
#include "onnx2lite/ir/graph_copier.hpp"
#include "onnx2lite/self_check/blame.hpp"
#include "onnx2lite/self_check/checker.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace passes {

struct KeepImportedGraph : Pass {
  static constexpr std::string_view name = "KeepImportedGraph";

  static void run(Graph& graph) {
    if (!graph.options().self_check) return;
    prune_if_changed(graph);
    graph.conversion.imported = &GraphCopier(graph).copy(graph.main);
  }
};

struct SelfCheck : Pass {
  static constexpr std::string_view name = "SelfCheck";
  using Needs = Passes<KeepImportedGraph>;

  static void run(Graph& graph) {
    Conversion& conversion = graph.conversion;
    if (!conversion.imported) return;
    self_check::Checker checker(*conversion.imported, graph);
    const self_check::Difference* difference = self_check::overwritten_tensor(graph);
    if (!difference) difference = checker.find_difference();
    conversion.self_check = graph.arena.make(checker.result());
    if (!difference) return;
    graph.builder.origin = difference->origin;
    if (difference->is_beyond_half)
      unsupported(graph, {difference->what,
                          ", since the values there are too large for half "
                          "precision; scale them down in the model, or convert it for the CPU"});
    const std::string_view remedy = self_check::remedy(graph);
    refuse(graph.arena, ErrorCode::SelfCheckFailed,
           {"the self-check failed: ", difference->what, ".", remedy,
            " This is a fault of the converter; please report it"});
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END

namespace onnx2lite {

using SelfCheckedPasses = Join<AllPasses, Passes<passes::SelfCheck>>;

}  // namespace onnx2lite
