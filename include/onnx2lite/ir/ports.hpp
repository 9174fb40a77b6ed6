// The inputs and outputs of the main block: replacing them, and finding them by name.
#pragma once

#include "onnx2lite/ir/named_settings.hpp"
#include "onnx2lite/ir/sweep.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Puts a new input with the same sizes in the place of an old one, whose readers are left to the
/// caller. Axis i of the new one is axis `axes[i]` of the old.
inline Value renew_input(Graph& graph, int index, TensorInfo info, const Axes& axes) {
  const Value old = graph.main.inputs[index];
  info.shape = pick(old.shape(), axes);
  const Value fresh = graph.main.inputs[index] = new_tensor(graph, info);
  for (int axis = 0; axis < fresh.rank(); ++axis) {
    Atom* size = as_atom(fresh.dim(axis));
    if (size && size->source == &*old) {
      size->source = &*fresh;
      size->index = axis;
    }
  }
  return fresh;
}

/// `restore` emits the old input from the new one, at the start of the model.
inline void replace_input(Graph& graph, int index, const TensorInfo& info,
                          FunctionRef<Value(Value)> restore) {
  const Value old = graph.main.inputs[index];
  const Value fresh = renew_input(graph, index, info, all_axes(old.rank()));
  const Vector<Node*> rest = std::exchange(graph.main.nodes, Vector<Node*>(graph.arena));
  graph.builder.shared_nodes.clear();
  redirect(old, restore(fresh));
  graph.main.nodes.append(rest);
}

inline Span<std::string_view> port_names(Graph& graph, Span<const Port> ports) {
  const auto names = graph.arena.array<std::string_view>(ports.size());
  for (int i = 0; i < names.size(); ++i) names[i] = ports[i].name;
  return names;
}

/// The positions of an input and of the output that is fed back into it.
struct State {
  int input;
  int output;
};

inline Span<State> states_of(Graph& graph) {
  const Span<std::string_view> inputs = port_names(graph, graph.input_ports);
  const Span<std::string_view> outputs = port_names(graph, graph.output_ports);
  Vector<State> states(graph.arena);
  for (const Named<std::string>& tie : graph.options().states) {
    const State state{index_of(inputs, tie.name), index_of(outputs, tie.value)};
    const bool is_taken = any_of(states, [&](State other) {
      return other.input == state.input || other.output == state.output;
    });
    if (state.input < 0 || state.output < 0 || is_taken)
      refuse(graph.arena, ErrorCode::InvalidOption,
             {"each state needs an input and an output of its own"});
    const Value x = graph.main.inputs[state.input];
    const Value y = graph.main.outputs[state.output];
    if (x.shape() != y.shape()) {
      refuse(graph.arena, ErrorCode::InvalidOption,
             {"the state ", Quoted{tie.name}, " is ", x.shape(), " but ", Quoted{tie.value}, " is ",
              y.shape()});
    }
    states.push_back(state);
  }
  return states;
}

ONNX2LITE_DETAIL_END
