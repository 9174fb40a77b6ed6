// Says what the target's accelerator leaves to the CPU, and where to cut the model to avoid that.
#pragma once

#include "onnx2lite/driver/backends.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace fallbacks {

/// Gathers the operators of each ONNX node into one warning.
class Warnings {
 public:
  explicit Warnings(Graph& graph) : graph_(graph), list_(graph.arena), known_(graph.arena) {}

  void add(const Node& node, const char* objection, bool is_only_older) {
    const uint32_t hash = Hasher().add(reinterpret_cast<std::uintptr_t>(node.origin)).finish();
    Entry* entry =
        known_.find(hash, [&](const Entry& other) { return other.node->origin == node.origin; });
    if (!entry)
      list_.push_back(
          entry = known_.insert(hash, graph_.arena.make(Entry{&node, objection, is_only_older})));
    if (entry->is_only_older && !is_only_older) *entry = {&node, objection, false};
    // A reshape is the least telling of a node's operators.
    const bool tells_more = entry->node->is(Builtin::Reshape) && !node.is(Builtin::Reshape);
    if (tells_more && entry->is_only_older == is_only_older)
      *entry = {&node, objection, is_only_older, true};
    entry->has_others |= entry->node != &node && entry->is_only_older == is_only_older;
  }

  void warn_of_all(const char* older) const {
    for (const Entry* entry : list_) {
      graph_.builder.work_for(*entry->node);
      warn(graph_, WarningCode::RunsOnCpu,
           {in_signature(graph_), entry->node->name(),
            entry->has_others ? ", with more of its operators," : "", " runs on the CPU",
            entry->is_only_older ? format(graph_.arena, {" under ", older, " only: "}) : ": ",
            entry->objection});
    }
    graph_.builder.work_for_no_node();
  }

 private:
  struct Entry {
    const Node* node;
    const char* objection;
    bool is_only_older;
    bool has_others = false;
  };

  Graph& graph_;
  Vector<Entry*> list_;
  HashSet<Entry> known_;
};

/// The last named tensors that need nothing of the CPU.
inline std::string_view cut_before_cpu(Graph& graph, const TensorMap<bool>& needs_cpu) {
  TensorMap<bool> is_wanted(graph);
  is_wanted.set(graph.main.outputs, true);
  NameMap<bool> is_listed(graph.arena);
  Text cut(graph.arena);
  for (int i = graph.main.nodes.size(); i-- > 0;) {
    const Node& node = *graph.main.nodes[i];
    for (const Value y : node.outputs) {
      if (!is_wanted[y]) continue;
      const bool ends_here = !needs_cpu.get(y) && y->label && y->label->shape.size() <= 4;
      if (ends_here && !std::exchange(is_listed[y->label->name], true))
        cut.add({cut.empty() ? "" : ",", y->label->name});
      if (!ends_here) is_wanted.set(node.inputs, true);
    }
  }
  return cut.view();
}

}  // namespace fallbacks

namespace passes {

struct WarnOfFallbacks : Pass {
  static constexpr std::string_view name = "WarnOfFallbacks";

  static void run(Graph& graph) {
    const Accelerator* device = Backends::accelerator_of(graph.backend());
    if (!device) return;
    fallbacks::Warnings warnings(graph);
    TensorMap<bool> needs_cpu(graph);
    const auto waits_for_cpu = [&](Value x) { return needs_cpu.get(x); };
    for_each_node(graph.main, [&](const Node& node) {
      const char* objection = device->objection_to(node);
      const char* older = device->older ? device->older->objection_to(node) : nullptr;
      if (objection || older) warnings.add(node, objection ? objection : older, !objection);
      needs_cpu.set(node.outputs, objection || any_of(node.inputs, waits_for_cpu));
    });
    warnings.warn_of_all(device->older ? device->older->name : "");
    // A cache settles the outputs.
    if (graph.conversion.has_own_cache || !any_of(graph.main.outputs, waits_for_cpu)) return;
    const std::string_view cut = fallbacks::cut_before_cpu(graph, needs_cpu);
    if (!cut.empty())
      warn(graph, WarningCode::RunsOnCpu,
           {in_signature(graph), "--outputs ", cut,
            " ends the model before all that needs the CPU"});
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END
