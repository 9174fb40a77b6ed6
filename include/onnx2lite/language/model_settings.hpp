// What the settings beside a language model say of its positions and of generating text. Needs
// nlohmann_json.
#pragma once

#include <algorithm>
#include <cmath>

#include "onnx2lite/language/generation.hpp"
#include "onnx2lite/language/settings_folder.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace model_settings {

using Json = nlohmann::json;

inline const Json& member(const Json& object, const std::string& key) {
  static const Json kNothing;
  const auto found = object.find(key);
  return found == object.end() ? kNothing : *found;
}

inline std::optional<std::int32_t> number_in(const Json& json) {
  const double number = json.is_number() ? json.get<double>() : -1;
  if (number < 0 || number > INT32_MAX || number != std::floor(number)) return {};
  return static_cast<std::int32_t>(number);
}

/// How many positions the decoder has, if a file says so.
inline std::optional<std::int32_t> positions_in(SettingsFolder& folder) {
  constexpr std::int32_t kLongest = 1 << 24;
  const Json& config = folder.json("config.json");
  for (const Json* settings : {&member(config, "decoder"), &config, &member(config, "text_config"),
                               &member(folder.json("genai_config.json"), "model")}) {
    for (const char* key : {"max_target_positions", "max_position_embeddings", "n_positions",
                            "max_seq_len", "context_length"}) {
      const Json& given = member(*settings, key);
      if (const std::optional<std::int32_t> length = number_in(given))
        return std::min(*length, kLongest);
      if (given.is_string())
        folder.fail(std::string(key) + " is " + given.dump() + ", not a number");
    }
  }
  return {};
}

/// The same, unless that is fewer than `wanted` and only the length that the model was trained at.
inline std::optional<std::int64_t> positions_for(SettingsFolder& folder, std::int64_t wanted) {
  const std::optional<std::int32_t> stated = positions_in(folder);
  if (!stated || wanted <= *stated) return stated;
  const Json& config = folder.json("config.json");
  if (config.contains("relative_attention_num_buckets")) return {};  // As in T5.
  for (const Json* settings : {&config, &member(config, "text_config")}) {
    for (const char* key : {"rope_scaling", "rope_parameters"}) {
      const Json& scaling = member(*settings, key);
      const Json& type = member(scaling, scaling.contains("rope_type") ? "rope_type" : "type");
      const Json& factor = member(scaling, "factor");
      if ((type != "yarn" && type != "linear") || !factor.is_number()) continue;
      const double stretched =
          factor.get<double>() *
          number_in(member(scaling, "original_max_position_embeddings")).value_or(*stated);
      return static_cast<std::int64_t>(std::clamp<double>(stretched, *stated, INT32_MAX));
    }
  }
  return stated;
}

/// Each setting comes from the first file that has it.
class GenerationReader {
 public:
  GenerationReader(const FileReader& read, std::string& cause) : folder_(read, cause) {}

  Generation run() {
    Generation generation;
    generation.stop_tokens = tokens_of("eos_token_id");
    if (generation.stop_tokens.empty())
      folder_.fail(
          "generation_config.json is missing or has no eos_token_id, and neither "
          "config.json nor genai_config.json names a stop token");
    generation.suppressed_tokens = tokens_of("suppress_tokens");
    generation.suppressed_at_start = tokens_of("begin_suppress_tokens");
    for (const Json& word : setting("bad_words_ids")) add_bad_word(word, generation);
    for (const auto& [key, neutral] : kOtherWays) {
      const Json& given = setting(key);
      if (!given.is_null() && given != neutral) generation.ignored_settings.emplace_back(key);
    }
    return generation;
  }

 private:
  /// Settings that change which token Transformers takes without sampling, and their neutral value.
  static constexpr std::pair<const char*, int> kOtherWays[] = {
      {"num_beams", 1},
      {"repetition_penalty", 1},
      {"no_repeat_ngram_size", 0},
      {"min_length", 0},
      {"min_new_tokens", 0},
      {"forced_bos_token_id", -1},
      {"forced_eos_token_id", -1},
      {"encoder_repetition_penalty", 1},
      {"encoder_no_repeat_ngram_size", 0},
      {"penalty_alpha", 0},
      {"guidance_scale", 1},
      {"sequence_bias", -1},
      {"exponential_decay_length_penalty", -1}};

  const Json& setting(const std::string& key) {
    const Json& own = member(folder_.json("generation_config.json"), key);
    const bool is_complete =
        key != "eos_token_id" && !folder_.json("generation_config.json").is_null();
    if (!own.is_null() || is_complete) return own;
    const Json& config = folder_.json("config.json");
    const Json& built = folder_.json("genai_config.json");
    for (const Json* settings : {&config, &member(config, "text_config"),
                                 &member(config, "decoder"), &member(built, "search")}) {
      if (!member(*settings, key).is_null()) return member(*settings, key);
    }
    return member(member(built, "model"), key);
  }

  std::vector<std::int32_t> tokens_in(const Json& list, const std::string& key) {
    std::vector<std::int32_t> tokens;
    for (const Json& one : list) {
      const std::optional<std::int32_t> token = list.is_object() ? std::nullopt : number_in(one);
      if (!token) folder_.fail(key + " has " + one.dump() + ", which is no token's id");
      tokens.push_back(token.value_or(0));
    }
    return tokens;
  }

  std::vector<std::int32_t> tokens_of(const std::string& key) {
    return tokens_in(setting(key), key);
  }

  /// A word of one token is a suppressed token, unless it is a stop token.
  void add_bad_word(const Json& word, Generation& generation) {
    const std::vector<std::int32_t> tokens = tokens_in(word, "bad_words_ids");
    const std::vector<std::int32_t>& stops = generation.stop_tokens;
    if (tokens.size() != 1) {
      generation.ignored_settings.emplace_back("bad_words_ids of several tokens");
    } else if (std::count(stops.begin(), stops.end(), tokens[0]) == 0) {
      generation.suppressed_tokens.push_back(tokens[0]);
    }
  }

  SettingsFolder folder_;
};

}  // namespace model_settings
ONNX2LITE_DETAIL_END
