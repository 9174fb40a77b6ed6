// Chooses the order in memory of every tensor so that the fewest bytes are transposed.
// See docs/layout.md.
#pragma once

#include "onnx2lite/passes/layout/rebuild.hpp"
#include "onnx2lite/passes/layout/search.hpp"
#include "onnx2lite/passes/pass.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace passes {

struct ChooseLayout : Pass {
  static constexpr std::string_view name = "ChooseLayout";
  static constexpr Rule kSearch{
      "search_layouts", "Looks for the orders of axes with which the fewest bytes are transposed"};
  static constexpr Rules rules = kSearch;

  static void run(Graph& graph) {
    prune_if_changed(graph);
    const int before = count_transposes(graph);
    layout::Plan plan(graph);
    if (may_apply(graph, kSearch.name)) {
      layout::Search(plan).run();
      note_applied(graph, kSearch.name);
    }
    layout::Rebuilder(plan).run();
    graph.conversion.passes.back().matched = before;
    graph.conversion.passes.back().rewritten = std::max(before - count_transposes(graph), 0);
  }

 private:
  static int count_transposes(const Graph& graph) {
    int count = 0;
    for_each_node(graph.main,
                  [&](const Node& node) { count += node.is(Builtin::Transpose) ? 1 : 0; });
    return count;
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
