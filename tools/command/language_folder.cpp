#include "language_folder.hpp"

#include "failure.hpp"
#include "onnx2lite/language_json.hpp"
#include "side_files.hpp"

namespace onnx2lite::command {

LanguageFolder::LanguageFolder(const ModelFiles& files, Settings& settings) {
  CacheOptions& cache = *settings.options.kv_cache;
  const auto bytes_of = [this](const Path& path) {
    if (path.empty()) return Bytes();
    const Bytes bytes = companions.emplace_back(paths.emplace_back(path)).bytes();
    if (bytes.empty()) throw Failure(path.u8string() + " is empty");
    return bytes;
  };
  cache.encoder = bytes_of(files.encoder);
  cache.decoder_without_past = bytes_of(files.decoder_without_past);

  const FileReader read = settings_beside(files.model, paths);
  std::string cause;
  detail::SettingsFolder folder(read, cause);
  const std::optional<std::int64_t> positions =
      detail::model_settings::positions_for(folder, settings.new_tokens.value_or(cache.places));
  if (cache.is_for_litert_lm) {
    std::int32_t& most_tokens = chat.emplace(files.model).chat.most_tokens;
    cache.descriptions = &caches;
    paths.insert(paths.end(), chat->paths.begin(), chat->paths.end());
    // Where no file gives the positions, the cache may be longer than the usual conversation.
    cache.context_length = positions.value_or(std::max<std::int64_t>(most_tokens, cache.places));
    if (cache.places > 0) most_tokens = static_cast<std::int32_t>(cache.places);
    return;
  }
  cache.context_length = positions.value_or(0);
  if (settings.new_tokens && cause.empty()) {
    generation_ = read_generation(read, cause).value_or(Generation());
    generation_.new_tokens = *settings.new_tokens;
    cache.generation = &generation_;
  }
  if (cause.empty()) return;
  if (files.model.empty() || files.model == "-")
    throw Failure("the stop tokens are read from files beside the model, so give its path");
  throw Failure("beside " + files.model.u8string() + ": " + cause);
}

}  // namespace onnx2lite::command
