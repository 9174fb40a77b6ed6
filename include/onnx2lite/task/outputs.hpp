// Chooses among the model's outputs those that a task needs.
#pragma once

#include "onnx2lite/primitives/quantize.hpp"
#include "onnx2lite/task/plan.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace task {

/// Later nodes are then not merged with twins that are gone.
inline void drop_unread_nodes(Graph& graph) {
  prune(graph);
  graph.builder.shared_nodes.clear();
}

inline std::string_view described_outputs(Graph& graph) {
  Text list(graph.arena);
  for (int i = 0; i < graph.main.outputs.size(); ++i) {
    const Value y = graph.main.outputs[i];
    list.add({i > 0 ? ", " : "", Quoted{graph.output_ports[i].name}, " ", y.type(), y.shape()});
  }
  return list.view();
}

template <class Fits>
bool has_output(const Graph& graph, const Fits& fits) {
  return any_of(graph.main.outputs, [&](Value y) { return is_float(y.type()) && fits(y); });
}

/// The position of the float output that fits. Among several, one of the `usual_names` decides.
template <class Fits>
int choose_output(Graph& graph, std::string_view usual_names, const Fits& fits, Message wanted) {
  Vector<int> fitting(graph.arena);
  Vector<int> usual(graph.arena);
  for (int i = 0; i < graph.main.outputs.size(); ++i) {
    if (!is_float(graph.main.outputs[i].type()) || !fits(graph.main.outputs[i])) continue;
    fitting.push_back(i);
    if (has_word(usual_names, graph.output_ports[i].name)) usual.push_back(i);
  }
  if (fitting.size() == 1) return fitting[0];
  if (usual.size() == 1) return usual[0];
  refuse_model(graph,
               {"needs one float output ", format(graph.arena, wanted), ", but the model gives ",
                described_outputs(graph), fitting.empty() ? "" : "; choose with --outputs"});
}

/// Drops all others, and makes these float32.
inline void keep_outputs(Graph& graph, Span<const int> positions) {
  Text dropped(graph.arena);
  for (int i = 0; i < graph.output_ports.size(); ++i) {
    if (!contains(positions, i))
      dropped.add({dropped.empty() ? "" : ", ", Quoted{graph.output_ports[i].name}});
  }
  if (!dropped.empty()) note_addition(graph, {"no output for ", dropped.view()});
  const Vector<Value> outputs = std::exchange(graph.main.outputs, Vector<Value>(graph.arena));
  const Vector<Port> ports = std::exchange(graph.output_ports, Vector<Port>(graph.arena));
  for (const int i : positions) {
    graph.main.outputs.push_back(cast(outputs[i], Type::Float32));
    graph.output_ports.push_back(ports[i]);
  }
}

/// The integers of a quantized model stand for floats.
inline void dequantize_outputs(Graph& graph) {
  drop_unread_nodes(graph);
  for (Value& y : graph.main.outputs) {
    const Node* relabel = y.made_by(Builtin::Relabel);
    if (relabel && is_quantized(relabel->data())) y = dequantize(relabel->data());
  }
}

/// What the elements of `x` are copies of, perhaps in another type. A join counts as its first
/// part.
inline Value before_copies(Value x) {
  while (x->producer && (x.made_by(Builtin::Cast) || only_copies(*x->producer)))
    x = data_of(*x->producer);
  return x;
}

inline void set_outputs(Graph& graph, Span<const Value> outputs) {
  graph.main.outputs.resize(0);
  graph.main.outputs.append(outputs);
}

}  // namespace task
ONNX2LITE_DETAIL_END
