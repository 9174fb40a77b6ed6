// The files of a language model that lie beside it.
#pragma once

#include "files.hpp"
#include "onnx2lite/language/chat.hpp"

namespace onnx2lite::command {

struct ChatFolder {
  /// Looks in the model's folder, and for the settings that it lacks in its parent.
  explicit ChatFolder(const Path& model);

  Chat chat;
  std::vector<Path> paths;  ///< That were read.
};

}  // namespace onnx2lite::command
