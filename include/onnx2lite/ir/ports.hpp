// The inputs and outputs of the main block: replacing them, and the options that name them.
#pragma once

#include "onnx2lite/ir/sweep.hpp"
#include "onnx2lite/support/spelling.hpp"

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
  graph.builder.shared_nodes.clear();
  emit_at_start(graph, graph.main, [&] { redirect(old, restore(fresh)); });
}

/// The last setting for this name, else the last one for all, whose name is empty.
template <class T>
const T* setting_for(const std::vector<Named<T>>& settings, std::string_view name,
                     bool (*is_left_out)(const Named<T>&) = nullptr) {
  const T* named = nullptr;
  const T* general = nullptr;
  for (const Named<T>& setting : settings) {
    if (is_left_out && is_left_out(setting)) continue;
    if (setting.name == name) named = &setting.value;
    if (setting.name.empty()) general = &setting.value;
  }
  return named ? named : general;
}

/// Whether an entry of Options::input_types is for int64 inputs. The others are for quantization.
inline bool narrows_input(const Named<Type>& setting) { return setting.value == Type::Int32; }

/// Whether the options add or drop a conversion between floats and quantized integers.
inline bool converts_ports(const Options& options) {
  return !options.output_types.empty() || !all_of(options.input_types, narrows_input);
}

/// The type that such a conversion is to give a port, or null.
inline const Type* converted_type(const std::vector<Named<Type>>& settings, std::string_view name) {
  return setting_for(settings, name, narrows_input);
}

/// Refuses a name that is not among `known`, and suggests the nearest ones.
inline void require_known(Graph& graph, const char* kind, std::string_view name,
                          Span<const std::string_view> known) {
  if (name.empty() || contains(known, name)) return;
  if (!kExplains) refuse(graph.arena, ErrorCode::InvalidOption, {name});
  refuse(graph.arena, ErrorCode::InvalidOption,
         {"the model has no ", kind, " ", Quoted{name},
          known.empty() ? "" : "; the nearest: ", nearest_names(graph.arena, name, known)});
}

inline Span<std::string_view> port_names(Graph& graph, Span<const Port> ports) {
  return graph.arena.map(ports, [](const Port& port) { return port.name; });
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
    require_option(graph, state.input >= 0 && state.output >= 0 && !is_taken,
                   {"each state needs an input and an output of its own"});
    const Value x = graph.main.inputs[state.input];
    const Value y = graph.main.outputs[state.output];
    require_option(graph, x.shape() == y.shape(),
                   {"the state ", Quoted{tie.name}, " is ", x.shape(), " but ", Quoted{tie.value},
                    " is ", y.shape()});
    states.push_back(state);
  }
  return states;
}

ONNX2LITE_DETAIL_END
