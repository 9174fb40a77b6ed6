#include "chat_folder.hpp"

#include "failure.hpp"
#include "onnx2lite/language_json.hpp"

namespace onnx2lite::command {

ChatFolder::ChatFolder(const Path& model) {
  if (model.empty() || model == "-")
    throw Failure("a .litertlm file needs the model's path, to find tokenizer.json",
                  Failure::kWrongUsage);
  const Path folder = std::filesystem::absolute(model).lexically_normal().parent_path();
  const auto reader_of = [this](const Path& directory) -> FileReader {
    return [this, directory](const std::string& name) -> std::optional<std::string> {
      if (!std::filesystem::exists(directory / name)) return {};
      return std::string(InputFile(paths.emplace_back(directory / name)).text());
    };
  };
  std::string cause;
  std::optional<Chat> found =
      read_chat(std::vector{reader_of(folder), reader_of(folder.parent_path())}, cause);
  if (!found) throw Failure("in " + folder.u8string() + " and its parent: " + cause);
  chat = std::move(*found);
}

}  // namespace onnx2lite::command
