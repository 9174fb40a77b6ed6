// The tensors that hold the same value in both graphs. They cut the graphs into stretches.
#pragma once

#include "onnx2lite/evaluate/dataflow.hpp"
#include "onnx2lite/ir/kinds.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace self_check {

struct Anchor {
  Value imported;
  Value written;
  const Label* label = nullptr;  ///< How the written one is laid out. Null for a port.
  const Port* port = nullptr;    ///< Of the written graph.
};

/// The quantized tensor, where the imported graph has its plain integers and the file has not.
inline Value counterpart(Value imported, Value written) {
  const Node* relabel = imported.made_by(Builtin::Relabel);
  const bool holds_reals = is_quantized(written) || is_float(written.type());
  return relabel && holds_reals && is_quantized(relabel->data()) ? relabel->data() : imported;
}

/// In the order in which the file computes them, with the outputs last.
inline Span<const Anchor> anchors_of(const Graph& imported, const Graph& written, Arena& arena) {
  const Span<Value> by_label = arena.array<Value>(written.tensor_count);
  for (const Node* node : imported.main.nodes) {
    for (const Value y : node->outputs) {
      if (y->label) by_label[y->label->id] = y;
    }
  }
  const Span<bool> is_output = arena.array<bool>(written.tensor_count);
  for (const Value y : written.main.outputs) is_output[y->id] = true;
  Vector<Anchor> anchors(arena);
  for (const Node* node : written.main.nodes) {
    for (const Value y : node->outputs) {
      const Value x = y->label ? by_label[y->label->id] : Value();
      const bool has_numbers = is_float(y.type()) || is_integer(y.type()) || y.type() == Type::Bool;
      if (x && has_numbers && (!is_output[y->id] || y->reader))
        anchors.push_back({counterpart(x, y), y, y->label});
    }
  }
  for (int i = 0; i < written.main.outputs.size(); ++i) {
    const Value y = written.main.outputs[i];
    anchors.push_back(
        {counterpart(imported.main.outputs[i], y), y, nullptr, &written.output_ports[i]});
  }
  return anchors;
}

/// For each anchor, the tensors of one graph that no later anchor needs. A stretch may be run again
/// in other replicas until the anchor that ends it has been compared, so its operands stay till
/// then.
inline Span<Vector<Value>> last_uses(const interpreter::Dataflow& flow, Span<const Value> anchors,
                                     Arena& arena) {
  const Block& main = flow.graph.main;
  const Span<int> cut_at = arena.array(flow.graph.tensor_count, INT_MAX);
  const Span<int> last = arena.array(flow.graph.tensor_count, -1);
  for (int i = 0; i < anchors.size(); ++i) {
    cut_at[anchors[i]->id] = std::min(cut_at[anchors[i]->id], i);
    last[anchors[i]->id] = i;
  }
  const Span<Vector<Value>> lists = arena.array(anchors.size(), Vector<Value>(arena));
  for (int i = main.nodes.size(); i-- > 0;) {
    const Node& node = *main.nodes[i];
    int needed_until = -1;
    for (const Value y : node.outputs)
      needed_until = std::max(needed_until, std::min(last[y->id], cut_at[y->id]));
    for (const Value x : flow.reads_of(node)) last[x->id] = std::max(last[x->id], needed_until);
    for (const Value y : node.outputs) {
      if (needed_until >= 0) lists[std::max(last[y->id], needed_until)].push_back(y);
    }
  }
  return lists;
}

}  // namespace self_check
ONNX2LITE_DETAIL_END
