// From a chat template of Hugging Face to one with which LiteRT-LM feeds the model the same text.
#pragma once

#include <map>

#include "onnx2lite/language/jinja/statements.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace chat_template {

/// For a model that has none: the texts, one after the other.
inline constexpr const char* kPlainText =
    "{% for message in messages %}{{ message.content }}{% endfor %}";

/// What Transformers passes where there are none.
inline constexpr const char* kNoTools =
    "{% set tools = tools or none %}{% set documents = documents or none %}";

/// The runtime gives each content as a list of parts, where the templates expect text. The
/// responses of tools are parts too, where the templates expect a message for each.
inline constexpr const char* kContentAsText =
    "{% set litert_plain = namespace(messages=[]) %}"
    "{% for one in messages %}"
    "{% set parts = [{'text': one.content}] if one.content is string "
    "else [one.content] if one.content is mapping else one.content or [] %}"
    "{% for part in parts if part.response is defined %}"
    "{% set text = part.response if part.response is string else part.response | tojson %}"
    "{% set litert_plain.messages = "
    "litert_plain.messages + [dict(one, name=part.name, content=text)] %}"
    "{% else %}"
    "{% set text = parts | map(attribute='text') | join %}"
    "{% set litert_plain.messages = litert_plain.messages + [dict(one, content=text)] %}"
    "{% endfor %}"
    // Sums of lists are lazy, and would nest as deep as the conversation is long.
    "{% set litert_plain.messages = litert_plain.messages | list %}"
    "{% endfor %}"
    "{% set messages = litert_plain.messages %}";

/// The templates of some models for images and text read only lists of parts. They get those if a
/// trial shows that they lose plain text.
inline std::string with_parts_if_needed(const std::string& body) {
  return "{% set litert_trial %}"
         "{% with messages = [{'role': 'user', 'content': 'litert_words'}] %}" +
         body +
         "{% endwith %}{% endset %}"
         "{% set litert_parts = namespace(messages=[]) %}"
         "{% for one in messages %}"
         "{% set litert_parts.messages = (litert_parts.messages + "
         "[dict(one, content=[{'type': 'text', 'text': one.content}])]) | list %}"
         "{% endfor %}"
         "{% set messages = messages if 'litert_words' in litert_trial "
         "else litert_parts.messages %}" +
         body;
}

/// The runtime feeds only what a turn adds to the rendering of those before, and the model has seen
/// a reply up to its stop token. So a history that ends with a reply is rendered as it will be once
/// another turn follows, and cut after that token.
inline std::string ending_at_stop_token(const std::string& body,
                                        const std::vector<std::string>& stop_texts) {
  std::string stops;
  for (const std::string& text : stop_texts) stops += jinja::string_literal(text).code + ",";
  return "{% set litert_is_history = messages and messages[-1].role not in ['user', 'system'] "
         "and not add_generation_prompt %}"
         "{% set litert_reply = messages | last %}{% set litert_next = '<the next turn>' %}"
         "{% set messages = messages + "
         "([{'role': 'user', 'content': litert_next}] if litert_is_history else []) %}"
         "{% set litert_all %}" +
         body +
         "{% endset %}"
         "{% if litert_is_history %}{% set stops = [" +
         stops +
         "] %}"
         "{% set past = (litert_all | split(litert_next) | list)[:-1] | join(litert_next) %}"
         // The token is the first after the reply's last words, or failing those the last of all.
         "{% set words = '' if litert_reply.tool_calls else (litert_reply.content | trim)[-32:] %}"
         "{% set rest = past | split(words) | last if words and words in past else '' %}"
         "{% set cut = namespace(first=[], last=[0]) %}"
         "{% for stop in stops if stop in past %}"
         "{% set cut.last = cut.last + [past | length - past | split(stop) | last | length] %}"
         "{% set length = past | length - rest | length + (rest | split(stop) | first ~ stop) | "
         "length %}"
         "{% set cut.first = cut.first + ([length] if stop in rest else []) %}"
         "{% endfor %}"
         "{{ past[:cut.first | min if cut.first else cut.last | max] }}"
         "{% else %}{{ litert_all }}{% endif %}";
}

/// The texts of the tokens that a template may use.
struct SpecialTokens {
  std::map<std::string, std::string> named;  ///< By their variables, such as bos_token.
  std::vector<std::string> stops;
};

/// Nothing if LiteRT-LM cannot render it. `cause` then has the line and the reason.
inline std::optional<std::string> adapted(const std::string& text, const SpecialTokens& tokens,
                                          std::string& cause) {
  jinja::Translator translator(text);
  const std::optional<std::string> body = translator.run();
  cause = translator.cause();
  if (!body) return {};
  const auto mentions = [&](const std::string& word) {
    return !word.empty() &&
           (text.find(word) != std::string::npos || body->find(word) != std::string::npos);
  };
  std::string prelude;
  bool has_stop_token = any_of(tokens.stops, mentions);
  for (const auto& [name, token] : tokens.named) {
    if (!mentions(name)) continue;
    prelude.append("{% set ").append(name).append(" = " + jinja::string_literal(token).code +
                                                  " %}");
    has_stop_token |=
        name != "bos_token" && std::count(tokens.stops.begin(), tokens.stops.end(), token) > 0;
  }
  const bool reads_parts = mentions("'text'") || mentions("\"text\"") || mentions(".text");
  const std::string whole = reads_parts ? with_parts_if_needed(*body) : *body;
  return prelude + kNoTools + kContentAsText +
         (has_stop_token ? ending_at_stop_token(whole, tokens.stops) : whole);
}

}  // namespace chat_template
ONNX2LITE_DETAIL_END
