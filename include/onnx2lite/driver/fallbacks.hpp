// Says what the target's accelerator leaves to the CPU, and where to cut the model to avoid that.
#pragma once

#include "onnx2lite/driver/backends.hpp"
#include "onnx2lite/passes/pass.hpp"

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
           {entry->node->name(), entry->has_others ? ", with more of its operators," : "",
            " runs on the CPU",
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

/// The last named tensors that need nothing of the CPU. `needs_cpu` goes by tensor id.
inline std::string_view cut_before_cpu(Graph& graph, Span<const bool> needs_cpu) {
  const Span<bool> is_wanted = graph.arena.array<bool>(graph.tensor_count);

  for (const Value y : graph.main.outputs) is_wanted[y->id] = true;
  NameMap<bool> is_listed(graph.arena);
  Text cut(graph.arena);
  for (int i = graph.main.nodes.size(); i-- > 0;) {
    const Node& node = *graph.main.nodes[i];
    for (const Value y : node.outputs) {
      const bool ends_here =
          is_wanted[y->id] && !needs_cpu[y->id] && y->label && y->label->shape.size() <= 4;
      if (ends_here && !std::exchange(is_listed[y->label->name], true))
        cut.add({cut.empty() ? "" : ",", y->label->name});
      for (const Value x : node.inputs) {
        if (x && is_wanted[y->id] && !ends_here) is_wanted[x->id] = true;
      }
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
    const Span<bool> needs_cpu = graph.arena.array<bool>(graph.tensor_count);
    for_each_node(graph.main, [&](const Node& node) {
      const char* objection = device->objection_to(node);
      const char* older = device->older ? device->older->objection_to(node) : nullptr;
      if (objection || older) warnings.add(node, objection ? objection : older, !objection);
      for (const Value y : node.outputs)
        needs_cpu[y->id] =
            objection || any_of(node.inputs, [&](Value x) { return x && needs_cpu[x->id]; });
    });
    warnings.warn_of_all(device->older ? device->older->name : "");
    if (!any_of(graph.main.outputs, [&](Value y) { return needs_cpu[y->id]; })) return;
    const std::string_view cut = fallbacks::cut_before_cpu(graph, needs_cpu);
    if (!cut.empty())
      warn(graph, WarningCode::RunsOnCpu,
           {"--outputs ", cut, " ends the model before all that needs the CPU"});
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END
