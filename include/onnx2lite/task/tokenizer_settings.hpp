// The vocabulary of a model, if MediaPipe's tokenizer gives its ids. That is BERT's: it lowers the
// case, splits at spaces, punctuation and Chinese characters, and takes the longest pieces
// (bert_tokenizer.h). Needs nlohmann_json.
#pragma once

#include "onnx2lite/task/settings.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace task {

class TokenizerReader {
 public:
  TokenizerReader(SettingsFolder& folder, TaskSettings& settings)
      : folder_(folder), settings_(settings) {}

  void run() {
    read_most_tokens();
    if (!vocabulary_.empty()) return;
    if (const Json& tokenizer = folder_.json("tokenizer.json"); tokenizer.is_object()) {
      read_pipeline(tokenizer);
    } else if (const std::optional<std::string> lines = folder_.text("vocab.txt")) {
      read_lines(*lines);
    } else if (config_.is_object()) {
      return mismatch("it has neither tokenizer.json nor vocab.txt");
    } else {
      return;
    }
    check_config();
    check_case();
    check_size();
    rename(first_, "[CLS]");
    rename(last_, "[SEP]");
    rename(unknown_, "[UNK]");
  }

 private:
  static constexpr int kLongestWord = 100;

  void mismatch(const std::string& cause) {
    folder_.fail(
        "MediaPipe has only BERT's uncased tokenizer, which would not match the model's: " + cause);
  }

  void expect(const Json& settings, const char* key, const Json& wanted) {
    const Json& given = member(settings, key);
    if (!given.is_null() && given != wanted)
      mismatch(std::string("its ") + key + " is " + shown(given));
  }

  void expect_part(const Json& tokenizer, const char* part, const char* type) {
    const Json& given = member(member(tokenizer, part), "type");
    if (given != type) mismatch(std::string("its ") + part + " is " + shown(given));
  }

  static std::string content_of(const Json& token) {
    return text_of(token.is_object() ? member(token, "content") : token);
  }

  const Json& special_token(const char* key) const {
    return member(config_.contains(key) ? config_ : special_tokens_, key);
  }

  /// MediaPipe would split an added token up. Those that every such tokenizer has are in no text.
  void expect_no_added(const Json& added_tokens) {
    const std::string own[] = {first_, last_, unknown_, content_of(special_token("pad_token")),
                               content_of(special_token("mask_token"))};
    for (const Json& token : added_tokens) {
      const std::string content = content_of(token);
      if (!has_word("[CLS] [SEP] [PAD] [UNK] [MASK] <s> </s> <pad> <unk> <mask>", content) &&
          std::count(std::begin(own), std::end(own), content) == 0)
        mismatch("it has the added token " + shown(content));
    }
  }

  /// Some count their positions from after the id of the padding.
  std::int64_t positions() {
    const Json& model = folder_.json("config.json");
    const std::int64_t rows = number_in(member(model, "max_position_embeddings")).value_or(0);
    const bool is_shifted =
        is_among(member(model, "model_type"), "camembert longformer mpnet roberta xlm-roberta");
    // MPNet takes that for 1, whatever its settings say.
    const std::int64_t padding = std::max(number_in(member(model, "pad_token_id")).value_or(1), 1);
    return is_shifted ? rows - 1 - padding : rows;
  }

  void read_most_tokens() {
    std::int64_t& most = settings_.options.most_tokens;
    if (most > 0) return;
    const auto limit_to = [&](std::int64_t count) {
      if (count > 0) most = most > 0 ? std::min(most, count) : count;
    };
    limit_to(number_in(member(sentence_config_, "max_seq_length")).value_or(0));
    limit_to(number_in(member(config_, "model_max_length")).value_or(0));
    limit_to(positions());
    // This is only that of the last call before it was saved.
    const Json& truncation = member(folder_.json("tokenizer.json"), "truncation");
    if (most == 0) limit_to(number_in(member(truncation, "max_length")).value_or(0));
    expect(config_, "truncation_side", "right");
    if (!config_.contains("truncation_side")) expect(truncation, "direction", "Right");
  }

  void read_pipeline(const Json& tokenizer) {
    const Json& model = member(tokenizer, "model");
    // Older files do not name the type.
    if (model.contains("type") || !model.contains("max_input_chars_per_word"))
      expect_part(tokenizer, "model", "WordPiece");
    expect(model, "continuing_subword_prefix", "##");
    expect(model, "max_input_chars_per_word", kLongestWord);
    expect_part(tokenizer, "normalizer", "BertNormalizer");
    expect(member(tokenizer, "normalizer"), "handle_chinese_chars", true);
    expect_part(tokenizer, "pre_tokenizer", "BertPreTokenizer");
    lowers_case_ = member(member(tokenizer, "normalizer"), "lowercase");
    unknown_ = text_of(member(model, "unk_token"));
    read_ends(member(tokenizer, "post_processor"));
    expect_no_added(member(tokenizer, "added_tokens"));
    const auto add = [&](const std::string& token, const Json& id) {
      const auto place = static_cast<std::size_t>(number_in(id).value_or(kMostIds));
      if (!put_at(vocabulary_, place, token))
        folder_.fail("tokenizer.json has the id " + shown(id));
    };
    if (const Json& pieces = member(model, "vocab"); pieces.is_object()) {
      for (const auto& piece : pieces.items()) add(piece.key(), piece.value());
    }
    for (const Json& token : member(tokenizer, "added_tokens"))
      add(text_of(member(token, "content")), member(token, "id"));
    settings_.sources.emplace_back("vocabulary from tokenizer.json");
  }

  /// MediaPipe puts one token before the text and one after it, all in segment 0.
  void read_ends(const Json& processor) {
    const Json& first = member(processor, "cls");
    const Json& last = member(processor, "sep");
    if (first.is_array() && last.is_array() && !first.empty() && !last.empty()) {
      first_ = text_of(first[0]);
      last_ = text_of(last[0]);
      return;
    }
    const Json& parts = member(processor, "single");
    if (!parts.is_array() || parts.size() != 3 || !parts[1].contains("Sequence"))
      return mismatch("it does not put one token before the text and one after it");
    for (const Json& part : parts) {
      for (const Json& piece : part) expect(piece, "type_id", 0);
    }
    first_ = text_of(member(member(parts[0], "SpecialToken"), "id"));
    last_ = text_of(member(member(parts[2], "SpecialToken"), "id"));
  }

  /// Other tokenizers have such a file too.
  void read_lines(const std::string& lines) {
    const Json& model = folder_.json("config.json");
    std::string type = text_of(member(config_, "tokenizer_class"));
    if (type.empty()) type = text_of(member(model, "tokenizer_class"));
    type = type.empty() ? text_of(member(model, "model_type"))
                        : type.substr(0, type.find("Tokenizer"));
    std::transform(type.begin(), type.end(), type.begin(), flatbuffers::CharToLower);
    if (!type.empty() &&
        !has_word("bert convbert distilbert electra ernie mobilebert mpnet squeezebert", type))
      mismatch("it is that of " + type);
    if (type == "mpnet") std::tie(first_, last_) = std::pair("<s>", "</s>");
    for (const auto& [key, token] :
         {std::pair("cls_token", &first_), std::pair("sep_token", &last_),
          std::pair("unk_token", &unknown_)}) {
      if (!special_token(key).is_null()) *token = content_of(special_token(key));
    }
    for_each_line(lines, [&](std::string_view token) { vocabulary_.emplace_back(token); });
    while (!vocabulary_.empty() && vocabulary_.back().find_first_not_of(" \t") == std::string::npos)
      vocabulary_.pop_back();
    const Json& added = folder_.json("added_tokens.json");
    for (const auto& token : added.items()) {
      if (number_in(token.value()).value_or(0) >= static_cast<std::int64_t>(vocabulary_.size()))
        mismatch("added_tokens.json has " + shown(token.key()));
    }
    settings_.sources.emplace_back("vocabulary from vocab.txt");
  }

  void check_config() {
    expect(config_, "do_basic_tokenize", true);
    expect(config_, "tokenize_chinese_chars", true);
    expect(config_, "never_split", Json::array());
    expect_no_added(member(config_, "added_tokens_decoder"));
    expect_no_added(member(config_, "additional_special_tokens"));
    expect_no_added(member(special_tokens_, "additional_special_tokens"));
    if (member(config_, "auto_map").contains("AutoTokenizer")) mismatch("it is code of its own");
  }

  /// Where no file says, the vocabulary shows it. Special tokens are in brackets.
  void check_case() {
    if (member(sentence_config_, "do_lower_case") == true) return;
    const Json& stated =
        config_.contains("do_lower_case") ? config_["do_lower_case"] : lowers_case_;
    const auto is_cased = [](const std::string& token) {
      return token[0] != '[' && token[0] != '<' &&
             any_of(token, [](char letter) { return letter >= 'A' && letter <= 'Z'; });
    };
    if (stated.is_null() ? any_of(vocabulary_, is_cased) : stated != true || lowers_case_ == false)
      mismatch("it is cased");
  }

  void check_size() {
    const std::optional<std::int32_t> rows =
        number_in(member(folder_.json("config.json"), "vocab_size"));
    if (rows && vocabulary_.size() > static_cast<std::size_t>(*rows))
      folder_.fail("the vocabulary has " + std::to_string(vocabulary_.size()) +
                   " tokens, but by config.json the model has only " + std::to_string(*rows));
  }

  /// MediaPipe looks these up by BERT's names. A text never gives one, as it is split at brackets.
  void rename(const std::string& own, const std::string& usual) {
    if (own == usual) return;
    const auto found = std::find(vocabulary_.begin(), vocabulary_.end(), own);
    const bool is_bracketed = !own.empty() && (own[0] == '[' || own[0] == '<');
    if (found == vocabulary_.end() || !is_bracketed)
      return mismatch("it has " + shown(own) + " for " + usual);
    std::replace(vocabulary_.begin(), vocabulary_.end(), usual, std::string());
    *found = usual;
  }

  SettingsFolder& folder_;
  TaskSettings& settings_;
  std::vector<std::string>& vocabulary_ = settings_.options.vocabulary;
  const Json& config_ = folder_.json("tokenizer_config.json");
  const Json& sentence_config_ = folder_.json("sentence_bert_config.json");
  const Json& special_tokens_ = folder_.json("special_tokens_map.json");
  Json lowers_case_;  ///< By tokenizer.json.
  std::string first_ = "[CLS]";
  std::string last_ = "[SEP]";
  std::string unknown_ = "[UNK]";
};

}  // namespace task
ONNX2LITE_DETAIL_END
