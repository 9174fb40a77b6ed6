// CompiledModel makes an output's buffer before the call. Where LiteRT has no shape for it by then,
// the conversion says so, and the file declares the most that the output can be.
#pragma once

#include "onnx2lite/backends/litert/late_nodes.hpp"
#include "onnx2lite/primitives/reshape.hpp"

ONNX2LITE_DETAIL_BEGIN

class LateOutputs {
 public:
  /// For a finished graph.
  explicit LateOutputs(Graph& graph) : graph_(graph) {}

  void run() {
    const Node* first_late = trace();
    if (!first_late) return;
    graph_.builder.shared_nodes.clear();  // Some have been pruned.
    const Span<Value> outputs = graph_.main.outputs;
    Vector<Group> groups(graph_.arena);
    for (int i = 0; i < outputs.size(); ++i) {
      const Node* late = facts_[outputs[i]->id].late_node;
      // An output that follows from no late node waits for one all the same.
      if (!all_known(outputs[i].shape()))
        group_of(groups, late ? *late : *first_late).add(graph_.output_ports[i].name);
      if (late || !all_known(outputs[i].shape())) outputs[i] = with_own_buffer(outputs[i]);
    }
    for (const Group& group : groups) warn_of(group);
    graph_.builder.work_for_no_node();
  }

 private:
  static constexpr int kShapesAlone = -1;
  static constexpr int kData = -2;

  struct Facts {
    const Node* late_node = nullptr;  ///< The first that it follows from.
    int decided_by = kShapesAlone;    ///< Or kData, or the position of a scalar input.
  };

  /// The outputs that are late because of one ONNX node.
  struct Group {
    const Node* cause;
    Text names;
    int count = 0;

    void add(std::string_view name) { names.add({count++ == 0 ? "" : ", ", Quoted{name}}); }
  };

  Group& group_of(Vector<Group>& groups, const Node& cause) const {
    // Beyond a few, more warnings would tell nothing new.
    constexpr int kMostGroups = 16;
    for (Group& group : groups) {
      if (group.cause->origin == cause.origin) return group;
    }
    if (groups.size() < kMostGroups) groups.push_back({&cause, Text(graph_.arena)});
    return groups.back();
  }

  static int combined(int a, int b) { return a == kData || b == kData ? kData : std::max(a, b); }

  /// Gives the first late node, if there is one.
  const Node* trace() {
    for (int i = 0; i < graph_.main.inputs.size(); ++i) {
      const Value x = graph_.main.inputs[i];
      facts_[x->id].decided_by = x.size() == 1 ? i : kData;
    }
    const Node* first = nullptr;
    for (const Node* node : graph_.main.nodes) {
      Facts facts;
      for (const Value x : node->inputs) {
        if (!x) continue;
        if (!facts.late_node) facts.late_node = facts_[x->id].late_node;
        facts.decided_by = combined(facts.decided_by, facts_[x->id].decided_by);
      }
      if (node->is(Builtin::Shape) && !facts.late_node) facts.decided_by = kShapesAlone;
      if (!facts.late_node && late_nodes_.is_late(*node)) facts.late_node = node;
      if (!first) first = facts.late_node;
      for (const Value y : node->outputs) facts_[y->id] = facts;
    }
    return first;
  }

  /// What the elements are that a late node waits for.
  int decider_of(const Node& node) const {
    if (node.is(Builtin::If)) return facts_[node.condition()->id].decided_by;
    // A scatter's result has the same shape whatever its positions are.
    if (node.kernel().has(Quirk::kSizesLate)) return kShapesAlone;
    const bool waits_for_operands = node.kernel().sizing_operands != 0;
    int decider = kShapesAlone;
    for (int i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] && (sizes_result(node, i) || !waits_for_operands))
        decider = combined(decider, facts_[node.inputs[i]->id].decided_by);
    }
    return decider;
  }

  std::string_view remedy_for(const Node& cause) const {
    const bool selects_boxes = cause.origin && cause.origin->op_type == "NonMaxSuppression";
    if (selects_boxes && !graph_.options().fixed_nms) return "--fixed-nms N gives it N rows";
    const int decider = decider_of(cause);
    if (decider == kData) return "--outputs can end the model before this node";
    if (decider == kShapesAlone)
      return "pin the inputs with --shape or --dim, or end before this node with --outputs";
    return format(graph_.arena,
                  {"--value ", graph_.input_ports[decider].name, ":N makes that input a constant"});
  }

  void warn_of(const Group& group) const {
    graph_.builder.work_for(*group.cause);
    warn(graph_, WarningCode::SizedByData,
         {"LiteRT learns the size of the output", group.count > 1 ? "s " : " ", group.names.view(),
          " only during the call, so use the interpreter and not CompiledModel; ",
          remedy_for(*group.cause)});
  }

  /// A kernel that sizes its result late also allocates it, and leaves the caller's buffer
  /// unwritten. A copy fills that, and may declare another size than its operand.
  Value with_own_buffer(Value y) const {
    const auto allocates_late = [&](const Node& maker) {
      return late_nodes_.is_late(maker) || maker.kernel().has(Quirk::kSizesLate);
    };
    if (all_known(y.shape()) ? !allocates_late(*y->producer)
                             : graph_.backend().shapes != Shapes::Computed)
      return y;
    if (y->producer) graph_.builder.work_for(*y->producer);
    const Value copy = redeclared(y);
    copy->declares_bounds = true;
    return copy;
  }

  Graph& graph_;
  LateNodes late_nodes_{graph_};
  Span<Facts> facts_ = graph_.arena.array<Facts>(graph_.tensor_count);  ///< By tensor id.
};

ONNX2LITE_DETAIL_END
