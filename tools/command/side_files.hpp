// Reads the files of settings that lie beside a model.
#pragma once

#include "files.hpp"
#include "onnx2lite/language/settings_folder.hpp"

namespace onnx2lite::command {

inline Path folder_of_model(const Path& model) {
  return std::filesystem::absolute(model).lexically_normal().parent_path();
}

/// Adds each file that it reads to `paths`.
inline FileReader reader_of(const Path& folder, std::vector<Path>& paths) {
  return [folder, &paths](const std::string& name) -> std::optional<std::string> {
    if (!std::filesystem::exists(folder / name)) return {};
    return std::string(InputFile(paths.emplace_back(folder / name)).text());
  };
}

/// The model's own first. Hugging Face keeps a model's exports in the folder "onnx", and its
/// settings above that. Above any other folder they may be another model's.
inline std::vector<Path> folders_of_settings(const Path& model) {
  const Path folder = folder_of_model(model);
  if (folder.filename() != "onnx") return {folder};
  return {folder, folder.parent_path()};
}

/// Takes each file from the first of those folders that has it.
inline FileReader settings_beside(const Path& model, std::vector<Path>& paths) {
  if (model.empty() || model == "-") return [](const std::string&) { return std::nullopt; };
  return [folders = folders_of_settings(model), &paths](const std::string& name) {
    std::optional<std::string> text;
    for (const Path& folder : folders) {
      if (!text) text = reader_of(folder, paths)(name);
    }
    return text;
  };
}

}  // namespace onnx2lite::command
