// Reads a Chat or a Generation from the files that Hugging Face keeps with a model. Needs
// nlohmann_json.
#pragma once

#include <set>

#include "onnx2lite/language/chat.hpp"
#include "onnx2lite/language/chat_template.hpp"
#include "onnx2lite/language/model_settings.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace model_settings {

/// Each setting comes from the first folder that has it, in whichever file.
class ChatReader {
 public:
  ChatReader(const std::vector<FileReader>& folders, std::string& cause) : cause_(cause) {
    cause.clear();
    for (const FileReader& read : folders) folders_.emplace_back(read, cause);
  }

  std::optional<Chat> run() {
    Json* tokenizer = find_tokenizer();
    if (!tokenizer)
      fail(
          "tokenizer.json is missing; Transformers writes it with a tokenizer's save_pretrained()");
    if (!cause_.empty()) return {};
    const Json& vocabulary = member(member(*tokenizer, "model"), "vocab");
    if (!vocabulary.is_structured()) fail("tokenizer.json has no vocabulary");
    if (!cause_.empty()) return {};
    learn_tokens(vocabulary, member(*tokenizer, "added_tokens"));

    Chat chat;
    chat.vocabulary = static_cast<std::int32_t>(vocabulary.size());
    chat.stop_tokens = stop_tokens();
    chat.most_tokens = context_length();
    const std::optional<Template> given = find_template();
    // The runtime skips the post-processor. A template spells the start token out.
    const std::optional<std::int32_t> start = first_token(member(*tokenizer, "post_processor"));
    if (!given) chat.start_token = start;
    chat.prompt_template =
        adapted(given.value_or(Template{"", chat_template::kPlainText}), chat.stop_tokens, start);
    // It does apply these two, to each piece of a conversation.
    (*tokenizer)["truncation"] = (*tokenizer)["padding"] = nullptr;
    chat.tokenizer = tokenizer->dump();
    return cause_.empty() ? std::optional(chat) : std::nullopt;
  }

 private:
  struct Template {
    std::string file;
    std::string text;
  };

  /// The first cause stands.
  void fail(const std::string& cause) {
    if (cause_.empty()) cause_ = cause;
  }

  /// Drops the folders from one with another tokenizer on. Their files are another model's.
  Json* find_tokenizer() {
    Json* found = nullptr;
    for (auto folder = folders_.begin(); folder != folders_.end(); ++folder) {
      if (found && folder->has_other("tokenizer.json", *found)) {
        folders_.erase(folder, folders_.end());
        break;
      }
      if (!found && !folder->json("tokenizer.json").is_null()) {
        found = &folder->json("tokenizer.json");
        tokenizer_folder_ = &*folder;
      }
    }
    return found;
  }

  /// A vocabulary maps texts to ids, or lists texts with their scores.
  void learn_tokens(const Json& vocabulary, const Json& added) {
    std::int32_t position = 0;
    for (auto entry = vocabulary.begin(); entry != vocabulary.end(); ++entry, ++position) {
      if (vocabulary.is_object()) {
        texts_[number_in(*entry).value_or(-1)] = entry.key();
      } else if (entry->is_array() && !entry->empty() && entry->front().is_string()) {
        texts_[position] = entry->front().get<std::string>();
      }
    }
    for (const Json& token : added) {
      if (member(token, "content").is_string())
        texts_[number_in(member(token, "id")).value_or(-1)] =
            member(token, "content").get<std::string>();
    }
  }

  Json id_of(const std::string& text) const {
    for (const auto& [id, known] : texts_) {
      if (known == text && id >= 0 && !text.empty()) return static_cast<std::uint32_t>(id);
    }
    return {};
  }

  /// Such as bos_token or pad_token, which Transformers passes to the template.
  static std::map<std::string, std::string> named_tokens(SettingsFolder& folder) {
    std::map<std::string, std::string> named;
    const Json& settings = folder.json("tokenizer_config.json");
    for (const Json* tokens : {&settings, &member(settings, "extra_special_tokens"),
                               &std::as_const(folder.json("special_tokens_map.json"))}) {
      for (const auto& [name, token] : tokens->items()) {
        const Json& text = token.is_object() ? member(token, "content") : token;
        const bool is_token = name.size() > 6 && name.substr(name.size() - 6) == "_token";
        if (is_token && text.is_string() && all_of(name, jinja::is_in_name))
          named.emplace(name, text.get<std::string>());
      }
    }
    return named;
  }

  /// All that the files name, as far up as the tokenizer, or further while there are none.
  std::vector<std::int32_t> stop_tokens() {
    std::vector<std::int32_t> stops;
    std::set<std::string> settled;
    const auto add = [&](const std::string& file, const Json& ids) {
      if (ids.empty() || !settled.insert(file).second) return;
      for (const Json& one : ids) {
        const std::optional<std::int32_t> id = number_in(one);
        if (!id || texts_.count(*id) == 0)
          return fail(file + " has the eos_token_id " + one.dump() +
                      ", which tokenizer.json lacks");
        if (std::count(stops.begin(), stops.end(), *id) == 0) stops.push_back(*id);
      }
    };
    for (SettingsFolder& folder : folders_) {
      for (const char* file : {"generation_config.json", "config.json"})
        add(file, member(folder.json(file), "eos_token_id"));
      add("genai_config.json",
          member(member(folder.json("genai_config.json"), "model"), "eos_token_id"));
      add("tokenizer_config.json", id_of(named_tokens(folder)["eos_token"]));
      if (!stops.empty() && &folder >= tokenizer_folder_) return stops;
    }
    fail(
        "generation_config.json is missing or has no eos_token_id, and no other file names a stop "
        "token");
    return stops;
  }

  std::optional<Template> find_template() {
    for (SettingsFolder& folder : folders_) {
      if (const std::optional<std::string> text = folder.text("chat_template.jinja")) {
        if (text->find("messages") == std::string::npos)
          fail("chat_template.jinja is no chat template: it does not use the messages");
        return Template{"chat_template.jinja", *text};
      }
      for (const std::string file : {"chat_template.json", "tokenizer_config.json"}) {
        const Json& given = member(folder.json(file), "chat_template");
        for (const Json& one : given) {
          const Json& text = member(one, "name") == "default" ? member(one, "template") : one;
          if (text.is_string()) return Template{file, text.get<std::string>()};
        }
        if (!given.is_null()) fail(file + " has no chat_template that is text or is named default");
      }
    }
    return {};
  }

  /// The id that the model's settings give for a token such as bos_token, if they give just one.
  std::optional<std::int32_t> configured_id(const std::string& name) {
    for (SettingsFolder& folder : folders_) {
      const Json& config = folder.json("config.json");
      for (const Json* settings :
           {&std::as_const(folder.json("generation_config.json")), &config,
            &member(config, "text_config"), &member(folder.json("genai_config.json"), "model")}) {
        const Json& ids = member(*settings, name + "_id");
        if (ids.size() == 1) return number_in(*ids.begin());
      }
    }
    return {};
  }

  /// For a model whose files name no token. `start` is the one that its tokenizer adds.
  std::map<std::string, std::string> tokens_by_ids(const Template& given,
                                                   std::optional<std::int32_t> start) {
    std::map<std::string, std::string> named;
    for (const std::string name : {"bos_token", "eos_token", "pad_token"}) {
      if (given.text.find(name) == std::string::npos) continue;
      const std::optional<std::int32_t> id =
          name == "bos_token" && start ? start : configured_id(name);
      if (id && texts_.count(*id) > 0) {
        named[name] = texts_[*id];
      } else {
        fail("the template in " + given.file + " uses " + name +
             ", which no file names; add the model's tokenizer_config.json");
      }
    }
    return named;
  }

  std::string adapted(const Template& given, const std::vector<std::int32_t>& stops,
                      std::optional<std::int32_t> start) {
    chat_template::SpecialTokens tokens;
    for (const std::int32_t id : stops) tokens.stops.push_back(texts_[id]);
    for (SettingsFolder& folder : folders_) {
      tokens.named.merge(named_tokens(folder));
      if (!tokens.named.empty() && &folder >= tokenizer_folder_) break;
    }
    if (tokens.named.empty()) tokens.named = tokens_by_ids(given, start);
    // Templates add these to texts, which fails if they are undefined.
    tokens.named.insert({{"bos_token", ""}, {"eos_token", ""}});
    std::string cause;
    const std::optional<std::string> text = chat_template::adapted(given.text, tokens, cause);
    if (!text) fail("the template in " + given.file + ", " + cause);
    return text.value_or("");
  }

  /// What a post-processor puts before a text.
  static std::optional<std::int32_t> first_token(const Json& processor) {
    for (const Json& step : member(processor, "processors")) {
      if (const std::optional<std::int32_t> id = first_token(step)) return id;
    }
    const Json& pieces = member(processor, "single");
    const Json& name =
        member(member(pieces.empty() ? pieces : *pieces.begin(), "SpecialToken"), "id");
    if (!name.is_string()) return {};
    const Json& ids =
        member(member(member(processor, "special_tokens"), name.get<std::string>()), "ids");
    return ids.empty() ? std::nullopt : number_in(*ids.begin());
  }

  std::int32_t context_length() {
    constexpr std::int32_t kUsualLength = 4096;
    for (SettingsFolder& folder : folders_) {
      if (const std::optional<std::int32_t> length = positions_in(folder)) return *length;
    }
    return kUsualLength;
  }

  std::string& cause_;
  std::vector<SettingsFolder> folders_;
  const SettingsFolder* tokenizer_folder_ = nullptr;
  std::map<std::int32_t, std::string> texts_;  ///< Of the tokens, by id.
};

}  // namespace model_settings
ONNX2LITE_DETAIL_END

namespace onnx2lite {
inline namespace ONNX2LITE_MODE {

/// Nothing if a file is missing or unsuitable. `cause` then names it.
inline std::optional<Chat> read_chat(const FileReader& read, std::string& cause) {
  return detail::model_settings::ChatReader({read}, cause).run();
}

/// The same from several folders, the model's own first. A later one gives only what those before
/// lack, and nothing if it has another tokenizer.
inline std::optional<Chat> read_chat(const std::vector<FileReader>& folders, std::string& cause) {
  return detail::model_settings::ChatReader(folders, cause).run();
}

/// The stop tokens and the suppressed ones. Nothing if a file is unsuitable, which `cause` then
/// names.
inline std::optional<Generation> read_generation(const FileReader& read, std::string& cause) {
  cause.clear();
  const Generation generation = detail::model_settings::GenerationReader(read, cause).run();
  return cause.empty() ? std::optional(generation) : std::nullopt;
}

}  // namespace ONNX2LITE_MODE
}  // namespace onnx2lite
