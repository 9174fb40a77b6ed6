#include "task_folder.hpp"

#include "archive.hpp"
#include "failure.hpp"
#include "listings.hpp"
#include "onnx2lite/task_json.hpp"
#include "side_files.hpp"

namespace onnx2lite::command {

TaskFolder::TaskFolder(const Path& model, Bytes bytes, Settings& settings) {
  TaskSettings given{settings.task, {}, {}};
  if (given.options.task != Task::None) std::swap(given.normalization, settings.normalization);
  if (!settings.labels.empty()) given.options.labels = labels_in(settings.labels);
  given.options.archive = [this](View<AttachedFile> files, std::uint64_t offset) {
    archive_ = stored_archive(files, offset);
    return archive_.empty() ? std::nullopt : std::optional<Bytes>(archive_);
  };
  std::string cause;
  std::optional<TaskSettings> complete =
      complete_task(std::move(given), bytes, settings_beside(model, paths_), cause);
  if (!complete) throw Failure(printable(cause));
  task_ = std::make_unique<TaskSettings>(std::move(*complete));
  task_->apply_to(settings.options);
}

TaskFolder::~TaskFolder() = default;

std::string TaskFolder::announcement() const {
  std::string line;
  for (const std::string& source : task_->sources)
    line += (line.empty() ? "  found   " : ", ") + printable(source);
  return line.empty() ? line : line + "\n";
}

std::vector<std::string> TaskFolder::labels_in(const std::string& path) {
  const InputFile file(paths_.emplace_back(std::filesystem::u8path(path)));
  std::string cause;
  const auto labels =
      read_labels([&](const std::string&) { return std::string(file.text()); }, path, cause);
  if (!labels) throw Failure(cause);
  return *labels;
}

}  // namespace onnx2lite::command
