// Reads TaskOptions from a model's own metadata, and from the files that Hugging Face and timm keep
// beside it. Needs nlohmann_json.
#pragma once

#include "onnx2lite/onnx/model.hpp"
#include "onnx2lite/task/image_settings.hpp"
#include "onnx2lite/task/output_settings.hpp"
#include "onnx2lite/task/tokenizer_settings.hpp"
#include "onnx2lite/task/ultralytics.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace task {

struct ModelFacts {
  explicit ModelFacts(Bytes bytes) {
    Arena arena(nullptr);
    onnx::Model model;
    // The conversion reports the damage.
    if (!arena.attempt([&] { model = onnx::read_model(arena, bytes); })) return;
    for (const onnx::Entry& entry : model.metadata) metadata[std::string(entry.key)] = entry.value;
    pools = any_of(model.graph.outputs, [](const onnx::ValueInfo& output) {
      return output.name == "sentence_embedding";
    });
  }

  ultralytics::Metadata metadata;
  bool pools = false;
};

inline void read_settings(Bytes bytes, SettingsFolder& folder, TaskSettings& settings) {
  const Task task = settings.options.task;
  const ModelFacts model(bytes);
  // Files beside such a model would be another's.
  if (takes_images(task) && ultralytics::is_author_of(model.metadata))
    return ultralytics::read(model.metadata, folder, settings);
  if (takes_images(task)) ImageSettingsReader(folder, settings).run();
  if (takes_text(task)) TokenizerReader(folder, settings).run();
  if (!gives_embeddings(task)) read_classes(folder, settings);
  const bool is_to_pool = settings.options.pooling || !model.pools;
  if (task == Task::TextEmbedder && is_to_pool) read_pooling(folder, settings);
}

}  // namespace task
ONNX2LITE_DETAIL_END

namespace onnx2lite {
inline namespace ONNX2LITE_MODE {

/// Fills in what `given` leaves empty, as far as the model and its files tell. Nothing if they
/// describe what MediaPipe cannot do. `cause` then says so.
inline std::optional<TaskSettings> complete_task(TaskSettings given, Bytes model,
                                                 const FileReader& read, std::string& cause) {
  cause.clear();
  detail::SettingsFolder folder(read, cause);
  if (given.options.task != Task::None) detail::task::read_settings(model, folder, given);
  return cause.empty() ? std::optional(std::move(given)) : std::nullopt;
}

/// One from each line of the file of that name. An empty line is a class without a name, unless no
/// other follows.
inline std::optional<std::vector<std::string>> read_labels(const FileReader& read,
                                                           const std::string& name,
                                                           std::string& cause) {
  cause.clear();
  detail::SettingsFolder folder(read, cause);
  const std::string text = folder.text(name).value_or("");
  std::vector<std::string> labels;
  detail::for_each_line(text, [&](std::string_view line) {
    labels.emplace_back(line.substr(0, line.find_last_not_of(" \t") + 1));
  });
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  if (labels.empty()) folder.fail(name + " has no labels");
  return cause.empty() ? std::optional(std::move(labels)) : std::nullopt;
}

}  // namespace ONNX2LITE_MODE
}  // namespace onnx2lite
