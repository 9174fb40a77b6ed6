// From a chat template of Hugging Face to one that LiteRT-LM's MiniJinja renders alike.
#pragma once

#include <algorithm>
#include <cctype>
#include <string>
#include <string_view>
#include <vector>

#include "onnx2lite/support/config.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace chat_template {

/// For a model that has none: the texts, one after the other.
inline constexpr const char* kPlainText =
    "{% for message in messages %}{{ message.content }}{% endfor %}";

inline std::string literal(std::string_view text) {
  std::string quoted = "'";
  for (const char character : text) {
    if (character == '\\' || character == '\'' || character == '\n') quoted += '\\';
    quoted += character == '\n' ? 'n' : character;
  }
  return quoted + "'";
}

inline bool is_in_name(char character) {
  return std::isalnum(static_cast<unsigned char>(character)) != 0 || character == '_' ||
         character == '.';
}

/// How a character changes the depth of brackets.
inline int nesting_of(char character) {
  if (std::string_view("([{").find(character) != std::string_view::npos) return 1;
  return std::string_view(")]}").find(character) != std::string_view::npos ? -1 : 0;
}

/// Where the chain of names and brackets begins that ends before `end`.
inline std::size_t start_of_operand(const std::string& text, std::size_t end) {
  for (int depth = 0; end > 0; --end) {
    const char character = text[end - 1];

    const int step = nesting_of(character);
    if (depth == 0 && !is_in_name(character) && step >= 0) break;
    depth -= step;
  }
  return end;
}

/// The comma or bracket behind the argument that begins at `first`.
inline std::size_t end_of_argument(const std::string& text, std::size_t first) {
  for (int depth = 0; first < text.size(); ++first) {
    const char character = text[first];
    if (character == '\'' || character == '"')
      first = std::min(text.find(character, first + 1), text.size() - 1);
    depth += nesting_of(character);
    if (depth < 0 || (depth == 0 && character == ',')) break;
  }
  return first;
}

/// Maps have no get() there, so `m.get(key, other)` becomes a choice.
inline std::string without_get(std::string text) {
  // Each step of a chain doubles the text before it.
  constexpr std::size_t kLongestOperand = 1024;
  constexpr std::string_view kCall = ".get(";
  for (std::size_t at = text.find(kCall); at != std::string::npos; at = text.find(kCall, at + 1)) {
    const std::size_t start = start_of_operand(text, at);
    const std::size_t key_end = end_of_argument(text, at + kCall.size());
    const std::size_t end = text[key_end] == ',' ? end_of_argument(text, key_end + 1) : key_end;
    if (end == text.size()) break;
    if (end - start > kLongestOperand) continue;
    std::string item = text.substr(start, at - start);
    item.append("[").append(text, at + kCall.size(), key_end - at - kCall.size()).append("]");
    std::string choice = "(" + item;
    choice.append(" if ").append(item).append(" is defined else ");
    choice.append(end == key_end ? "none" : text.substr(key_end + 1, end - key_end - 1));
    text.replace(start, end - start, choice);
    at = start;
  }
  return text;
}

/// Words of a template's code that the runtime takes otherwise than Jinja, and what it needs.
inline constexpr std::pair<std::string_view, std::string_view> kSpellings[] = {
    // Its test for none asks whether a value is undefined.
    {"is not none", "!= none"},
    {"is none", "== none"},
    // These blocks only mark the replies for training.
    {"generation", "if true"},
    {"endgeneration", "endif"}};

/// Leaves the text between the tags, and that in quotes, as it is.
inline std::string respelt(std::string text) {
  const auto is_at = [&](std::size_t at, std::string_view part) {
    return text.compare(at, part.size(), part) == 0;
  };
  char closing = '\0';  // Of the tag or the comment that is open, before its brace.
  char quote = '\0';
  for (std::size_t at = 0; at + 1 < text.size(); ++at) {
    if (closing == '\0') {
      if (is_at(at, "{%") || is_at(at, "{#") || is_at(at, "{{"))
        closing = text[++at] == '{' ? '}' : text[at];
    } else if (quote != '\0') {
      if (text[at] == quote) quote = '\0';
      if (text[at] == '\\') ++at;
    } else if (text[at] == closing && text[at + 1] == '}') {
      closing = '\0';
    } else if (closing != '#') {
      if (text[at] == '\'' || text[at] == '"') quote = text[at];
      for (const auto& [words, others] : kSpellings) {
        if (is_at(at, words) && !is_in_name(text[at - 1]) && !is_in_name(text[at + words.size()]))
          text.replace(at, words.size(), others);
      }
    }
  }
  return text;
}

/// The runtime gives each content as a list of parts, where the templates expect text.
inline constexpr const char* kContentAsText =
    "{%- set plain = namespace(messages=[]) -%}"
    "{%- for one in messages -%}"
    "{%- set text = one.content if one.content is string else one.content | default([], true) | "
    "map(attribute='text') | join -%}"
    "{%- set plain.messages = plain.messages + [dict(one, content=text)] -%}"
    "{%- endfor -%}"
    "{%- set messages = plain.messages -%}";

/// The runtime feeds only what a turn adds to the rendering of those before, and the model has seen
/// a reply up to its stop token. So a history that ends with a reply is rendered as it will be once
/// another turn follows, and cut behind that token.
inline std::string ending_at_stop_token(const std::string& body,
                                        const std::vector<std::string>& stop_texts) {
  std::string stops;
  for (const std::string& text : stop_texts) stops += literal(text) + ",";
  return "{%- set is_history = messages and messages[-1].role != 'user' and messages[-1].role != "
         "'system' and not add_generation_prompt -%}"
         "{%- set next_turn = '<the next turn>' -%}"
         "{%- set messages = messages + ([{'role': 'user', 'content': next_turn}] if is_history "
         "else []) -%}"
         "{%- set rendering %}" +
         body +
         "{% endset -%}"
         "{%- set shown = namespace(text=('' if is_history else rendering)) -%}"
         "{%- for stop in [" +
         stops +
         "] if is_history and stop in rendering -%}"
         "{%- set past = (rendering | split(next_turn) | list)[:-1] | join(next_turn) -%}"
         "{%- set head = (past | split(stop) | list)[:-1] -%}"
         "{%- set text = (head + ['']) | join(stop) -%}"
         "{%- if text | length > shown.text | length -%}{%- set shown.text = text -%}{%- endif -%}"
         "{%- endfor -%}"
         "{{- shown.text -}}";
}

/// The texts of the tokens that a template may use.
struct SpecialTokens {
  std::string start;
  std::string end;
  std::vector<std::string> stops;
};

inline std::string adapted(std::string text, const SpecialTokens& tokens) {
  // Jinja drops one line break at the end of a template.
  if (!text.empty() && text.back() == '\n') text.pop_back();
  const auto mentions = [&](const std::string& word) {
    return !word.empty() && text.find(word) != std::string::npos;
  };
  const bool has_stop_token =
      std::any_of(tokens.stops.begin(), tokens.stops.end(), [&](const std::string& stop) {
        return mentions(stop) || (stop == tokens.end && mentions("eos_token"));
      });
  const std::string body = without_get(respelt(text));
  // Transformers passes none for no tools. Here that would count as iterable.
  const char* no_tools =
      mentions("tools is iterable") ? "" : "{%- set tools = tools if tools else none -%}";
  return "{%- set bos_token = " + literal(tokens.start) +
         " -%}{%- set eos_token = " + literal(tokens.end) + " -%}" + no_tools + kContentAsText +
         (has_stop_token ? ending_at_stop_token(body, tokens.stops) : "{{- '' }}" + body);
}

}  // namespace chat_template
ONNX2LITE_DETAIL_END
