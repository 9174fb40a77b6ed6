// A fault is a form of a node that a runtime takes but gets wrong. A back end lists its faults
// once, each with its cure. Its pass applies the cures, and the last check looks for the forms, so
// a converter without that pass links no cure and writes no wrong file.
#pragma once

#include "onnx2lite/ir/kinds.hpp"
#include "onnx2lite/rewrite/rules.hpp"

ONNX2LITE_DETAIL_BEGIN

class Cures;

struct Fault {
  enum Kind : uint8_t {
    kWrong,    ///< The cure leaves no such form.
    kGuarded,  ///< Only the cure can tell, so the back end's check asks whether that has run.
    kSlow,     ///< It only leaves the accelerator.
  };

  const char* name;
  const char* summary;
  Kind kind;
  bool (*is_in)(const Node&);
  /// Gives what is to take the node's place, or null. It may instead call replace() itself, or set
  /// the node's operands.
  Value (*cure)(Node&) = nullptr;
  /// In its place, for a cure that follows tensors through the graph.
  void (*cure_graph)(Graph&, const Cures&, const Fault&) = nullptr;
};

template <Builtin... kKinds>
bool is_a(const Node& node) {
  return (node.is(kKinds) || ...);
}

inline bool any_node(const Node& /*node*/) { return true; }

/// Whether the node has a wrong form of this list. It links none of the cures.
template <const auto& kFaults, std::size_t kIndex = 0>
bool has_wrong_form(const Node& node) {
  if constexpr (kIndex == std::size(kFaults)) {
    return false;
  } else {
    constexpr auto kIsIn = kFaults[kIndex].is_in;
    if constexpr (kFaults[kIndex].kind == Fault::kWrong) {
      if (kIsIn(node)) return true;
    }
    return has_wrong_form<kFaults, kIndex + 1>(node);
  }
}

[[noreturn]] inline void refuse_form(const Node& node, Piece remedy) {
  unsupported(node.graph(), {node.graph().backend().runtime, " can get this form of ", node.name(),
                             " wrong; ", remedy});
}

inline void require_at_most(const Node& node, int64_t count, int64_t most, const char* what) {
  if (count <= most) return;
  unsupported(node.graph(), {node.graph().backend().runtime, "'s ", node.name(), " takes at most ",
                             most, what, ", not ", count});
}

/// Cures go by the debugging options as rules do, but a fault that is left is refused.
class Cures {
 public:
  /// If the rewrites stopped before this pass, all cures apply, so that the file can be tried.
  explicit Cures(Graph& graph) : graph_(graph), ignores_stop_(has_stopped(graph)) {}

  /// Counts a cure that the node needs.
  void note(const Node& node, const Fault& fault) const {
    if (is_off(fault))
      refuse_form(node, format(graph_.arena, {"its cure ", fault.name, " is off"}));
    note_applied(graph_, fault.name);
  }

  /// Whether it changed the node.
  bool apply(Node& node, const Fault& fault, FunctionRef<Value(Node&)> cure) const {
    if (!fault.is_in(node) || (fault.kind == Fault::kSlow && is_off(fault))) return false;
    const int tensor_count = graph_.tensor_count;
    if (const Value result = cure(node)) replace(node, result);
    const auto is_new = [&](Value x) { return x && x->id >= tensor_count; };
    if (!node.is_replaced && !any_of(node.inputs, is_new)) return false;
    note(node, fault);
    return true;
  }

  /// Cures every node, but not those that the cure emits.
  void sweep(const Fault& fault, FunctionRef<Value(Node&)> cure) const {
    if (!has_node(graph_, fault.is_in)) return;
    rewrite(graph_, [&](Node& node) {
      if (apply(node, fault, cure)) count_pattern(graph_);
    });
  }

 private:
  bool is_off(const Fault& fault) const {
    return is_disabled(graph_, fault.name) || (has_stopped(graph_) && !ignores_stop_);
  }

  Graph& graph_;
  bool ignores_stop_;
};

ONNX2LITE_DETAIL_END
