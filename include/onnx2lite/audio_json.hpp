// Reads AudioOptions from the settings that Transformers saves. Needs nlohmann_json.
#pragma once

#include <cfloat>
#include <cmath>

#include "onnx2lite/api/options.hpp"
#include "onnx2lite/language/settings_folder.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Reads the keys that Transformers reads, with its defaults. The others, such as Whisper's
/// n_samples, mel_filters and do_normalize, have no effect there either.
class AudioReader {
 public:
  static constexpr const char* kNoSettings =
      "preprocessor_config.json is missing, and no processor_config.json has a feature_extractor";

  AudioReader(const FileReader& read, std::string& cause) : cause_(cause), files_(read, cause) {
    cause.clear();
  }

  std::optional<AudioOptions> run() {
    find_settings();
    const Json type = extractor_type();
    if (setting("auto_map").contains("AutoFeatureExtractor"))
      fail("has an auto_map, so its front end is code of its own");
    options_.sampling_rate = count("sampling_rate", 16000);
    if (type == "WhisperFeatureExtractor") {
      read_whisper();
    } else if (type == "ASTFeatureExtractor") {
      read_ast();
    } else if (type == "Speech2TextFeatureExtractor") {
      read_speech2text();
    } else if (type == "SeamlessM4TFeatureExtractor") {
      read_seamless();
    } else if (type == "Wav2Vec2FeatureExtractor") {
      read_wav2vec2();
    } else {
      fail((type.is_null() ? "has no feature_extractor_type" : "names " + text_of(type)) +
           "; the known front ends are WhisperFeatureExtractor, ASTFeatureExtractor, "
           "Speech2TextFeatureExtractor, SeamlessM4TFeatureExtractor and Wav2Vec2FeatureExtractor");
    }
    return cause_.empty() ? std::optional(options_) : std::nullopt;
  }

 private:
  using Json = nlohmann::json;

  /// Transformers 5 saves a processor's parts in one file, and prefers that.
  void find_settings() {
    const Json& parts = files_.json(file_);
    for (const char* key : {"feature_extractor", "audio_processor"}) {
      if (!parts.contains(key) || !parts[key].is_object()) continue;
      settings_ = parts[key];
      return;
    }
    file_ = "preprocessor_config.json";
    settings_ = files_.json(file_);
    if (settings_.is_null()) files_.fail(kNoSettings);
  }

  /// Older settings name none, and then it goes by the type of the model.
  Json extractor_type() {
    if (Json named = setting("feature_extractor_type"); !named.is_null()) return named;
    const Json& config = files_.json("config.json");
    const Json model = config.contains("model_type") ? config["model_type"] : Json();
    if (model == "speech_to_text") return "Speech2TextFeatureExtractor";
    if (model == "whisper") return "WhisperFeatureExtractor";
    for (const char* name : {"data2vec-audio", "hubert", "sew", "sew-d", "unispeech",
                             "unispeech-sat", "wav2vec2", "wav2vec2-conformer", "wavlm"}) {
      if (model == name) return "Wav2Vec2FeatureExtractor";
    }
    return {};
  }

  void read_whisper() {
    options_.extractor = FeatureExtractor::Whisper;
    options_.bands = count("feature_size", 80);
    options_.frame_length = count("n_fft", 400);
    options_.hop_length = count("hop_length", 160);
    options_.max_length = std::int64_t{count("chunk_length", 30)} * options_.sampling_rate;
    read_padding();
    accept_only("dither", 0);
  }

  void read_ast() {
    read_kaldi(FeatureExtractor::Ast, 128);
    options_.max_length = count("max_length", 1024);
    if (!flag("do_normalize")) return;
    options_.mean = real("mean", -4.2677393F);
    options_.deviation = 2 * real("std", 4.5689974F);
  }

  void read_speech2text() {
    read_kaldi(FeatureExtractor::Speech2Text, 80);
    accept_only("dither", 0);
    if (!flag("do_ceptral_normalize")) return;
    options_.normalizes_mean = flag("normalize_means");
    options_.normalizes_variance = flag("normalize_vars");
  }

  void read_seamless() {
    read_kaldi(FeatureExtractor::SeamlessM4T, 80);
    read_padding();
    accept_only("stride", 2);
    options_.normalizes_mean = options_.normalizes_variance = true;
  }

  void read_wav2vec2() {
    options_.extractor = FeatureExtractor::Wav2Vec2;
    accept_only("feature_size", 1);
    options_.normalizes_mean = options_.normalizes_variance = flag("do_normalize");
  }

  void read_kaldi(FeatureExtractor extractor, int usual_bands) {
    options_.extractor = extractor;
    options_.bands = count("num_mel_bins", usual_bands);
    // At another rate, the length of their frames depends on whether torchaudio is installed.
    if (extractor != FeatureExtractor::SeamlessM4T) accept_only("sampling_rate", 16000);
  }

  void read_padding() {
    options_.padding_value = real("padding_value", 0);
    accept_only("padding_side", "right");
  }

  Json setting(const char* key, const Json& absent = {}) const {
    return settings_.contains(key) ? settings_[key] : absent;
  }

  int count(const char* key, int absent) {
    const Json given = setting(key, absent);
    const double number = given.is_number() ? given.get<double>() : 0;
    if (number >= 1 && number <= INT32_MAX && number == std::floor(number))
      return static_cast<int>(number);
    reject(key, "a positive whole number");
    return absent;
  }

  float real(const char* key, float absent) {
    const Json given = setting(key, absent);
    if (given.is_number() && std::abs(given.get<double>()) < double{FLT_MAX} / 2)
      return given.get<float>();
    reject(key, "a finite number");
    return absent;
  }

  /// All are on by default.
  bool flag(const char* key) {
    const Json given = setting(key, true);
    if (!given.is_boolean()) reject(key, "true or false");
    return given == true;
  }

  void accept_only(const char* key, const Json& value) {
    if (setting(key, value) != value) reject(key, text_of(value));
  }

  static std::string text_of(const Json& value) { return value.dump(-1, ' ', true); }

  void reject(const char* key, const std::string& wanted) {
    fail(std::string("has the ") + key + " " + text_of(setting(key)) + ", but only " + wanted +
         " is supported");
  }

  void fail(const std::string& cause) { files_.fail(file_ + " " + cause); }

  std::string& cause_;
  SettingsFolder files_;
  std::string file_ = "processor_config.json";  ///< That has the settings.
  Json settings_;
  AudioOptions options_;
};

ONNX2LITE_DETAIL_END

namespace onnx2lite {
inline namespace ONNX2LITE_MODE {

/// Nothing if the file is missing, or describes what the library cannot do. `cause` then says so.
inline std::optional<AudioOptions> read_audio_options(const FileReader& read, std::string& cause) {
  return detail::AudioReader(read, cause).run();
}

}  // namespace ONNX2LITE_MODE
}  // namespace onnx2lite
