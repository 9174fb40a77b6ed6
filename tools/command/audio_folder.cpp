#include "audio_folder.hpp"

#include "failure.hpp"
#include "onnx2lite/audio_json.hpp"
#include "side_files.hpp"

namespace onnx2lite::command {

AudioFolder::AudioFolder(const Path& model) {
  if (model.empty() || model == "-")
    throw Failure("--audio needs the model's path, to find preprocessor_config.json",
                  Failure::kWrongUsage);
  std::string cause;
  std::optional<AudioOptions> found;
  for (const Path& folder : folders_of_settings(model)) {
    found = read_audio_options(reader_of(folder, paths), cause);
    if (cause != detail::AudioReader::kNoSettings) break;
  }
  if (!found) throw Failure("beside " + model.u8string() + ": " + cause);
  options = *found;
}

}  // namespace onnx2lite::command
