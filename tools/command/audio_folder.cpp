#include "audio_folder.hpp"

#include "failure.hpp"
#include "onnx2lite/audio_json.hpp"
#include "side_files.hpp"

namespace onnx2lite::command {

AudioFolder::AudioFolder(const Path& model) {
  if (model.empty() || model == "-")
    throw Failure("--audio needs the model's path, to find preprocessor_config.json",
                  Failure::kWrongUsage);
  const Path folder = folder_of_model(model);
  std::string cause;
  std::optional<AudioOptions> found = read_audio_options(reader_of(folder, paths), cause);
  const auto is_missing = [&] { return cause == detail::AudioReader::kNoSettings; };
  if (is_missing()) found = read_audio_options(reader_of(folder.parent_path(), paths), cause);
  if (is_missing()) throw Failure("in " + folder.u8string() + " and its parent: " + cause);
  if (!found) throw Failure("in " + paths.back().parent_path().u8string() + ": " + cause);
  options = *found;
}

}  // namespace onnx2lite::command
