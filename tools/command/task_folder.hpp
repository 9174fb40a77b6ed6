// What --task and --labels read: the file of labels, and the settings beside the model.
#pragma once

#include "files.hpp"
#include "settings.hpp"

namespace onnx2lite {
struct TaskSettings;
}

namespace onnx2lite::command {

class TaskFolder {
 public:
  /// Completes the options, which then point into this. With neither flag, they can still take the
  /// labels that a model has itself.
  TaskFolder(const Path& model, Bytes bytes, Settings& settings);
  TaskFolder(const TaskFolder&) = delete;
  TaskFolder& operator=(const TaskFolder&) = delete;
  ~TaskFolder();

  /// Of all that was read.
  const std::vector<Path>& paths() const { return paths_; }
  /// A line on what was found where, or nothing.
  std::string announcement() const;

 private:
  std::vector<std::string> labels_in(const std::string& path);

  std::unique_ptr<TaskSettings> task_;
  std::vector<Path> paths_;
  std::vector<std::uint8_t> archive_;
};

}  // namespace onnx2lite::command
