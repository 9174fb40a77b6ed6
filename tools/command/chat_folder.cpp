#include "chat_folder.hpp"

#include "failure.hpp"
#include "onnx2lite/language_json.hpp"
#include "side_files.hpp"

namespace onnx2lite::command {

ChatFolder::ChatFolder(const Path& model) {
  if (model.empty() || model == "-")
    throw Failure("a .litertlm file needs the model's path, to find tokenizer.json",
                  Failure::kWrongUsage);
  const Path folder = folder_of_model(model);
  std::string cause;
  std::optional<Chat> found = read_chat(
      std::vector{reader_of(folder, paths), reader_of(folder.parent_path(), paths)}, cause);
  if (!found) throw Failure("in " + folder.u8string() + " and its parent: " + cause);
  chat = std::move(*found);
}

}  // namespace onnx2lite::command
