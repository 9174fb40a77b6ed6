// What the passes of a task have found out, and how they refuse a model.
#pragma once

#include "onnx2lite/import/model.hpp"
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

}  // namespace task
ONNX2LITE_DETAIL_END
