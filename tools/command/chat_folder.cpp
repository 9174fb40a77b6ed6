#include "chat_folder.hpp"

#include "failure.hpp"
#include "onnx2lite/language_json.hpp"

namespace onnx2lite::command {

ChatFolder::ChatFolder(const Path& model) {
  if (model.empty() || model == "-")
    throw Failure("a .litertlm file needs the model's path, to find tokenizer.json",
                  Failure::kWrongUsage);
  const Path folder = std::filesystem::absolute(model).lexically_normal().parent_path();
  const auto read = [&](const std::string& name) -> std::optional<std::string> {
    const Path path =
        std::filesystem::exists(folder / name) ? folder / name : folder.parent_path() / name;
    if (!std::filesystem::exists(path)) return {};
    const InputFile file(paths.emplace_back(path));
    return std::string(file.bytes().begin(), file.bytes().end());
  };
  std::string cause;
  std::optional<Chat> found = read_chat(read, cause);
  if (!found) throw Failure("in " + folder.u8string() + " and its parent: " + cause);
  chat = std::move(*found);
}

}  // namespace onnx2lite::command
