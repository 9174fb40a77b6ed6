// What a conversion with a cache reads beside the decoder: its other files, and the settings.
#pragma once

#include <list>

#include "chat_folder.hpp"
#include "model_files.hpp"
#include "onnx2lite/language/cache_description.hpp"
#include "onnx2lite/language/generation.hpp"

namespace onnx2lite::command {

class LanguageFolder {
 public:
  /// Completes the options of the cache, which then point into this.
  LanguageFolder(const ModelFiles& files, Settings& settings);
  LanguageFolder(const LanguageFolder&) = delete;
  LanguageFolder& operator=(const LanguageFolder&) = delete;

  std::optional<ChatFolder> chat;   ///< For a .litertlm file.
  CacheDescriptions caches;         ///< For the same. The conversion fills them in.
  std::list<InputFile> companions;  ///< The encoder, and the decoder without a past.
  std::vector<Path> paths;          ///< Of all that was read.

 private:
  Generation generation_;
};

}  // namespace onnx2lite::command
