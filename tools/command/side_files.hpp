// Reads the files of settings that lie beside a model.
#pragma once

#include "files.hpp"
#include "onnx2lite/language/chat_files.hpp"

namespace onnx2lite::command {

/// `model` is a file, or the folder itself.
inline Path folder_of_model(const Path& model) {
  const Path path = std::filesystem::is_directory(model) ? model / "" : model;
  return std::filesystem::absolute(path).lexically_normal().parent_path();
}

/// Adds each file that it reads to `paths`.
inline FileReader reader_of(const Path& folder, std::vector<Path>& paths) {
  return [folder, &paths](const std::string& name) -> std::optional<std::string> {
    if (!std::filesystem::exists(folder / name)) return {};
    return std::string(InputFile(paths.emplace_back(folder / name)).text());
  };
}

}  // namespace onnx2lite::command
