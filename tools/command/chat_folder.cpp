#include "chat_folder.hpp"

#include "failure.hpp"
#include "onnx2lite/language_json.hpp"

namespace onnx2lite::command {

ChatFolder::ChatFolder(const Path& model) {
  if (model.empty() || model == "-")
    throw Failure("a .litertlm file needs the model's path, to find tokenizer.json",
                  Failure::kWrongUsage);
  const Path folder = std::filesystem::absolute(model).lexically_normal().parent_path();
  const auto reader_of = [this](const Path& place) -> FileReader {
    return [this, place](const std::string& name) -> std::optional<std::string> {
      if (!std::filesystem::exists(place / name)) return {};
      const InputFile file(paths.emplace_back(place / name));
      return std::string(file.bytes().begin(), file.bytes().end());
    };
  };
  std::string cause;
  std::optional<Chat> found =
      read_chat(std::vector{reader_of(folder), reader_of(folder.parent_path())}, cause);
  if (!found) throw Failure("in " + folder.u8string() + " and its parent: " + cause);
  chat = std::move(*found);
}

}  // namespace onnx2lite::command
