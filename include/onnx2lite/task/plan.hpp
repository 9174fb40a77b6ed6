// What the passes of a task have found out, and what they share to choose the outputs.
#pragma once

#include "onnx2lite/import/model.hpp"
#include "onnx2lite/primitives/quantize.hpp"
#include "onnx2lite/task/options.hpp"

ONNX2LITE_DETAIL_BEGIN

struct TaskPlan {
  /// In the order of kTextInputNames.
  enum TextInput : uint8_t { kIds, kMask, kSegments };

  const TaskOptions& options;
  int text_inputs[3] = {-1, -1, -1};  ///< Their positions.
  bool has_own_length = false;        ///< The model itself fixes the number of tokens.
  int64_t height = 0;
  int64_t width = 0;
  bool has_channels_last = false;  ///< In the model already.
  bool takes_bytes = false;        ///< The model itself has its image as uint8.
  Scores scores = Scores::Raw;     ///< What is yet to be applied.
  DetectorHead head{};
  /// Makes the file's outputs of the model's. It runs after quantization, so that it stays float
  /// and the samples measure the model alone.
  void (*add_head)(Graph&) = nullptr;
  Span<const std::string_view> output_names = {};  ///< Of what it makes.
};

namespace task {

/// MediaPipe finds the inputs by these names in the metadata (bert_preprocessor_calculator.cc).
inline constexpr std::string_view kTextInputNames[] = {"ids", "mask", "segment_ids"};

inline TaskPlan& plan_of(const Graph& graph) { return *graph.conversion.task; }

inline int64_t label_count(const Graph& graph) {
  return static_cast<int64_t>(plan_of(graph).options.labels.size());
}

/// Refuses a model that is not what the task takes.
[[noreturn]] inline void refuse_model(Graph& graph, Message cause) {
  refuse(graph.arena, ErrorCode::InvalidOption,
         {"--task ", name_of(plan_of(graph).options.task), " ", format(graph.arena, cause)});
}

/// Like refuse_model(), but it goes on, so that the user learns of all missing flags at once.
inline void ask_for_flag(Graph& graph, Message cause) {
  collect_errors(graph, [&] { refuse_model(graph, cause); });
}

inline void expect_labels(Graph& graph) {
  if (label_count(graph) > 0 || gives_embeddings(plan_of(graph).options.task)) return;
  ask_for_flag(graph, {"needs the names of the classes, which neither the model nor the files "
                       "beside it have; give --labels FILE, with one on each line"});
}

/// What the options or the model make of an axis of an input. -1 if it stays open.
inline int64_t pinned_size(const Graph& graph, const onnx::ValueInfo& input, int axis) {
  const auto* shape = setting_for(graph.options().shapes, input.name);
  if (shape && axis < static_cast<int>(shape->size()) && shape->data()[axis] >= 0)
    return shape->data()[axis];
  if (axis >= input.shape.size()) return -1;
  const int64_t* size = pinned_dim(graph.options(), input.shape[axis].name);
  return std::max<int64_t>(size ? *size : input.shape[axis].size, -1);
}

/// Adds the input with these sizes after its batch, which is 1.
inline Value add_single_input(Graph& graph, InputShapes& shapes, onnx::ValueInfo input, Type type,
                              Span<const onnx::Dimension> sizes) {
  const int64_t batch = pinned_size(graph, input, 0);
  Vector<onnx::Dimension> shape(graph.arena);
  shape.push_back({batch < 0 ? 1 : batch, {}});
  shape.append(sizes);
  input.has_shape = true;
  input.shape = shape;
  const Value x = add_port(graph, shapes, input, type);
  if (x.dim(0) != 1)
    refuse_model(graph, {"takes a batch of 1, but ", Quoted{input.name}, " is ", x.shape(),
                         "; give --batch 1"});
  return x;
}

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
