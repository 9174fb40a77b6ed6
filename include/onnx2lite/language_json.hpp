// Reads a Chat from the files that Hugging Face keeps with a model. Needs nlohmann_json.
#pragma once

#include <functional>
#include <map>
#include <nlohmann/json.hpp>

#include "onnx2lite/language/chat.hpp"
#include "onnx2lite/language/chat_template.hpp"

namespace onnx2lite {

/// Gives the text of the file of that name, or nothing if there is none.
using FileReader = std::function<std::optional<std::string>(const std::string& name)>;

}  // namespace onnx2lite

ONNX2LITE_DETAIL_BEGIN

class ChatReader {
 public:
  ChatReader(const FileReader& read, std::string& cause) : read_(read), cause_(cause) {}

  std::optional<Chat> run() {
    cause_.clear();
    Json tokenizer = parsed("tokenizer.json");
    const Json settings = parsed("tokenizer_config.json");
    const Json special = parsed("special_tokens_map.json");
    const Json config = parsed("config.json");
    const Json builder = member(parsed("genai_config.json"), "model");
    if (tokenizer.is_null())
      fail(
          "tokenizer.json is missing; Transformers writes it with a tokenizer's save_pretrained()");
    const Json& vocabulary = member(member(tokenizer, "model"), "vocab");
    if (!vocabulary.is_structured()) fail("tokenizer.json has no vocabulary");
    if (!cause_.empty()) return {};
    learn_tokens(vocabulary, member(tokenizer, "added_tokens"));

    Chat chat;
    chat.vocabulary = static_cast<std::int32_t>(vocabulary.size());
    chat_template::SpecialTokens tokens{
        token_text("bos_token", settings, special), token_text("eos_token", settings, special), {}};
    add_stops(chat, member(parsed("generation_config.json"), "eos_token_id"),
              "generation_config.json");
    add_stops(chat, member(config, "eos_token_id"), "config.json");
    add_stops(chat, member(builder, "eos_token_id"), "genai_config.json");
    add_stops(chat, id_of(tokens.end), "tokenizer_config.json");
    if (chat.stop_tokens.empty())
      fail(
          "generation_config.json is missing or has no eos_token_id, and no other file names a "
          "stop token");
    for (const std::int32_t id : chat.stop_tokens) tokens.stops.push_back(texts_[id]);

    const std::optional<std::string> given = template_of(settings);
    chat.prompt_template =
        chat_template::adapted(given.value_or(chat_template::kPlainText), tokens);
    // The runtime skips the post-processor. A template spells the start token out.
    if (!given) chat.start_token = first_token(member(tokenizer, "post_processor"));
    chat.most_tokens = context_length(config, builder);
    // It does apply these two, to each piece of a conversation.
    tokenizer["truncation"] = tokenizer["padding"] = nullptr;
    chat.tokenizer = tokenizer.dump();
    return cause_.empty() ? std::optional(chat) : std::nullopt;
  }

 private:
  using Json = nlohmann::json;

  /// The first cause stands.
  void fail(const std::string& cause) {
    if (cause_.empty()) cause_ = cause;
  }

  /// Null if there is no such file.
  Json parsed(const std::string& name) {
    // Copying and printing recurse.
    constexpr int kDeepest = 64;
    const std::optional<std::string> text = read_(name);
    if (!text) return {};

    Json json = Json::parse(*text, nullptr, false);
    if (json.is_object() && depth_of(json, kDeepest) < kDeepest) return json;
    fail(name + " is no JSON object");
    return {};
  }

  static int depth_of(const Json& json, int most) {
    int depth = 0;
    if (!json.is_structured() || most == 0) return depth;
    for (const Json& part : json) depth = std::max(depth, 1 + depth_of(part, most - 1));
    return depth;
  }

  static const Json& member(const Json& object, const std::string& key) {
    static const Json kNothing;
    const auto found = object.find(key);
    return found == object.end() ? kNothing : *found;
  }

  static std::optional<std::int32_t> number_in(const Json& json) {
    if (!json.is_number_unsigned() || json.get<std::uint64_t>() > INT32_MAX) return {};
    return json.get<std::int32_t>();
  }

  /// A vocabulary maps texts to ids, or lists texts with their scores.
  void learn_tokens(const Json& vocabulary, const Json& added) {
    std::int32_t place = 0;
    for (auto entry = vocabulary.begin(); entry != vocabulary.end(); ++entry, ++place) {
      if (vocabulary.is_object()) {
        texts_[number_in(*entry).value_or(-1)] = entry.key();
      } else if (entry->is_array() && !entry->empty() && entry->front().is_string()) {
        texts_[place] = entry->front().get<std::string>();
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

  static std::string token_text(const char* key, const Json& settings, const Json& special) {
    for (const Json* file : {&settings, &special}) {
      const Json& token = member(*file, key);
      const Json& text = token.is_object() ? member(token, "content") : token;
      if (text.is_string()) return text.get<std::string>();
    }
    return {};
  }

  /// `ids` is null, one number or a list.
  void add_stops(Chat& chat, const Json& ids, const std::string& file) {
    for (const Json& one : ids) {
      const std::optional<std::int32_t> id = number_in(one);
      if (!id || texts_.count(*id) == 0)
        return fail(file + " has the eos_token_id " + one.dump() + ", which tokenizer.json lacks");
      if (std::count(chat.stop_tokens.begin(), chat.stop_tokens.end(), *id) == 0)
        chat.stop_tokens.push_back(*id);
    }
  }

  std::optional<std::string> template_of(const Json& settings) {
    if (const std::optional<std::string> file = read_("chat_template.jinja"))
      return as_jinja_reads(*file);
    const Json legacy = parsed("chat_template.json");
    const Json& given = member(legacy.is_null() ? settings : legacy, "chat_template");
    if (given.is_null()) return {};
    for (const Json& one : given) {
      const Json& text = member(one, "name") == "default" ? member(one, "template") : one;
      if (text.is_string()) return text.get<std::string>();
    }
    fail(std::string(legacy.is_null() ? "tokenizer_config.json" : "chat_template.json") +
         " has no chat_template that is text or is named default");
    return {};
  }

  /// Without a byte order mark, and with plain line breaks.
  std::string as_jinja_reads(std::string text) {
    if (text.rfind("\xEF\xBB\xBF", 0) == 0) text.erase(0, 3);
    for (std::size_t at = text.find('\r'); at != std::string::npos; at = text.find('\r', at))
      text.replace(at, text.compare(at, 2, "\r\n") == 0 ? 2 : 1, "\n");
    const auto dumped = [&](Json::error_handler_t on_error) {
      return Json(text).dump(-1, ' ', false, on_error);
    };
    if (text.find('\0') != std::string::npos ||
        dumped(Json::error_handler_t::replace) != dumped(Json::error_handler_t::ignore))
      fail("chat_template.jinja is not UTF-8");
    if (text.find("messages") == std::string::npos)
      fail("chat_template.jinja is no chat template: it does not use the messages");
    return text;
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

  static std::int32_t context_length(const Json& config, const Json& builder) {
    constexpr std::int32_t kUsualLength = 4096;
    constexpr std::int32_t kLongest = 1 << 24;
    for (const Json* file : {&config, &member(config, "text_config"), &builder}) {
      for (const char* key :
           {"max_position_embeddings", "n_positions", "max_seq_len", "context_length"}) {
        if (const std::optional<std::int32_t> length = number_in(member(*file, key)))
          return std::min(*length, kLongest);
      }
    }
    return kUsualLength;
  }

  const FileReader& read_;
  std::string& cause_;
  std::map<std::int32_t, std::string> texts_;  ///< Of the tokens, by id.
};

ONNX2LITE_DETAIL_END

namespace onnx2lite {
inline namespace ONNX2LITE_MODE {

/// Nothing if a file is missing or unsuitable. `cause` then names it.
inline std::optional<Chat> read_chat(const FileReader& read, std::string& cause) {
  return detail::ChatReader(read, cause).run();
}

}  // namespace ONNX2LITE_MODE
}  // namespace onnx2lite
