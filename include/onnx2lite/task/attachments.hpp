// The files of labels and of the vocabulary, and the outputs that the labels belong to.
#pragma once

#include "onnx2lite/task/detector.hpp"
#include "onnx2lite/task/outputs.hpp"
#include "onnx2lite/task/schema.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace task {

inline constexpr std::string_view kLabelFile = "labels.txt";
inline constexpr std::string_view kVocabularyFile = "vocab.txt";

using LabelType = schema::AssociatedFileType::Member;

struct Labels {
  Span<const std::string_view> names;
  /// By output. If none has them, they are the model's as a whole.
  Span<LabelType> types;

  bool have_output() const {
    return any_of(types, [](LabelType type) { return type != LabelType::kUnknown; });
  }
};

inline bool has_line_break(std::string_view text) {
  return text.find_first_of("\r\n") != std::string_view::npos;
}

/// MediaPipe drops an empty last line (label_map_util.cc).
inline std::string_view label_file(Graph& graph, Span<const std::string_view> labels) {
  Text lines(graph.arena);
  for (const std::string_view label : labels) {
    require_option(graph, !has_line_break(label),
                   {"the label ", Quoted{label}, " has a line break; give others with --labels"});
    lines.add({label}).put('\n');
  }
  if (labels.back().empty()) lines.put('\n');
  return lines.view();
}

/// MediaPipe skips an empty line, which would shift all later ids (vocab_utils.cc). Its tokenizer
/// splits a text at spaces and brackets, so it finds neither such a token nor the one in its place.
inline std::string_view vocabulary_file(Graph& graph, const std::vector<std::string>& tokens) {
  Text lines(graph.arena);
  for (const std::string_view token : tokens)
    lines.add({token.empty() || has_line_break(token) ? "[unused]" : token}).put('\n');
  return lines.view();
}

/// What keep_text_labels() has left in the metadata, if it is one list that a file can hold.
inline Span<const std::string_view> own_labels(Graph& graph) {
  std::string_view list;
  for (const Property& entry : graph.conversion.module.metadata) {
    if (entry.key.rfind(kTextLabelsKey, 0) != 0) continue;
    if ((!list.empty() && entry.value != list) || has_line_break(entry.value)) return {};
    list = entry.value;
  }
  Vector<std::string_view> labels(graph.arena);
  for (std::size_t end = 0; (end = list.find('\0')) < list.size(); list.remove_prefix(end + 1))
    labels.push_back({list.data(), end});
  return labels;
}

inline bool holds_integers(Value x) { return is_integer(x.type()) && !is_quantized(x); }

/// How many classes the best are picked from, if `y` holds those or their scores.
inline std::optional<Dim> classes_behind(Value y) {
  const Value best = before_copies(y);
  if (const Node* node = best.made_by(Builtin::ArgMax))
    return node->data().dim(axes_in(node->axes())[0]);
  if (const Node* node = best.made_by(Builtin::TopK)) return node->data().dim(-1);
  return {};
}

/// How so many labels go with an output of a model that is made for no task.
inline LabelType label_type_of(Value y, int64_t count) {
  if (const std::optional<Dim> classes = classes_behind(y)) {
    const bool has_values = *classes == count && holds_integers(before_copies(y));
    return has_values ? LabelType::kTensorValueLabels : LabelType::kUnknown;
  }
  const bool has_axis = y.rank() > 0 && (y.dim(-1) == count || (y.rank() > 2 && y.dim(1) == count));
  return has_axis && !holds_integers(y) ? LabelType::kTensorAxisLabels : LabelType::kUnknown;
}

/// Whether the classes may be among the values of an integer output. Beside one table of scores
/// they are not, or that table would have as many.
inline bool may_be_in_integers(const Graph& graph) {
  const Span<const Value> outputs = graph.main.outputs;
  const auto others =
      outputs.size() - std::count_if(outputs.begin(), outputs.end(), holds_integers);
  const auto shows_count = [&](Value y) {
    return holds_integers(y) ? classes_behind(y).has_value() : others == 1 && y.rank() == 2;
  };
  return any_of(outputs, holds_integers) && !any_of(outputs, shows_count);
}

/// Whether the outputs are those of a detector for so many classes.
inline bool is_detector_of(Graph& graph, int64_t count) {
  const bool is_detr = contains(port_names(graph, graph.output_ports), "pred_boxes");
  return any_of(graph.main.outputs, [&](Value y) {
    if (y.rank() != 3) return false;
    const auto has_axis = [&](int64_t size) { return y.dim(1) == size || y.dim(2) == size; };
    if (is_detr) return has_axis(count + 1);
    return has_axis(detector::kCoordinates + count) ||
           has_axis(detector::kCoordinates + 1 + count) ||
           (has_axis(detector::kEndToEndColumns) && detector::selects_boxes(graph));
  });
}

/// Other nodes may have put a classifier's classes into another order.
inline bool is_from_classifier(Value y) {
  while (y->producer && (y.made_by(Builtin::Cast) || y->producer->has(Trait::kSetsScale)))
    y = y->producer->data();
  return y->producer && y->producer->origin && y->producer->origin->domain == "ai.onnx.ml";
}

inline Labels labels_of(Graph& graph) {
  const TaskOptions& options = *graph.options().task;
  Labels labels{graph.arena.map(options.labels, [](std::string_view label) { return label; }),
                graph.arena.array(graph.main.outputs.size(), LabelType::kUnknown)};
  if (gives_embeddings(options.task)) return {{}, labels.types};
  if (options.task == Task::ObjectDetector) {
    // The other type is silently ignored (detection_postprocessing_graph.cc).
    labels.types[1] = detector::gives_candidates(plan_of(graph).head)
                          ? LabelType::kTensorAxisLabels
                          : LabelType::kTensorValueLabels;
    return labels;
  }
  // A microcontroller has no use for an archive.
  if (labels.names.empty() && options.archive && !graph.backend().is_short_of_ram)
    labels.names = own_labels(graph);
  if (labels.names.empty()) return labels;
  const int64_t count = labels.names.size();
  const bool are_own = options.labels.empty();
  for (int i = 0; i < labels.types.size(); ++i) {
    const Value y = graph.main.outputs[i];
    if (!are_own || is_from_classifier(y)) labels.types[i] = label_type_of(y, count);
  }
  const bool suit =
      are_own || labels.have_output() || may_be_in_integers(graph) || is_detector_of(graph, count);
  require_option(
      graph, suit,
      {"there are ", count, " labels, but no output has as many classes: the model gives ",
       described_outputs(graph)});
  return labels;
}

inline Bytes archive_at(Graph& graph, uint64_t offset) {
  const Span<const AttachedFile> files = graph.conversion.module.attachments;
  const std::optional<Bytes> archive =
      graph.options().task->archive({files.data(), static_cast<std::size_t>(files.size())}, offset);
  if (!archive) refuse(graph.arena, ErrorCode::WriteFailed, {"the archive could not be written"});
  return *archive;
}

inline void attach_files(Graph& graph, const Labels& labels) {
  const TaskOptions& options = *graph.options().task;
  Vector<AttachedFile> files(graph.arena);
  if (!labels.names.empty()) files.push_back({kLabelFile, label_file(graph, labels.names)});
  if (takes_text(options.task))
    files.push_back({kVocabularyFile, vocabulary_file(graph, options.vocabulary)});
  if (files.empty()) return;
  require_option(graph, options.archive != nullptr,
                 {"labels and vocabularies go into a ZIP archive; set TaskOptions::archive"});
  graph.conversion.module.attachments = files;
  graph.conversion.module.archive = archive_at;
}

}  // namespace task
ONNX2LITE_DETAIL_END
