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

/// Texts to look for in a rendering. No change of case and no escaping alters digits.
inline constexpr const char* kMarks =
    "{% set litert_content_mark = '7305918264473019' %}"
    "{% set litert_reply_mark = '5820463917285546' %}"
    "{% set litert_next_mark = '9147250386691732' %}";

/// Gives each message, which is `one`, the value of an expression as its content.
inline std::string contents_replaced_by(const std::string& expression) {
  return "{% set litert_replaced = namespace(messages=[]) %}"
         "{% for one in messages %}"
         "{% set litert_replaced.messages = "
         "(litert_replaced.messages + [dict(one, content=(" +
         expression +
         "))]) | list %}"
         "{% endfor %}"
         "{% set messages = litert_replaced.messages %}";
}

/// The templates of some models for images and text read only lists of parts. This trial shows the
/// roles whose plain text reaches the rendering. Nothing can catch its failure, so its body is the
/// lenient translation.
inline std::string trial_with_text(const std::string& lenient_body) {
  return "{% set litert_trial | lower %}{% with %}"
         "{% macro raise_exception(message) %}{% endmacro %}" +
         contents_replaced_by("litert_content_mark ~ one.role") + lenient_body +
         "{% endwith %}{% endset %}";
}

/// A template that takes the user's text and not that of another role just leaves that role out.
inline constexpr const char* kTextOrParts =
    "one.content if litert_content_mark ~ 'user' in litert_trial "
    "or (litert_content_mark ~ one.role) | lower in litert_trial "
    "else [{'type': 'text', 'text': one.content}]";

/// Of a rendering with a marked reply, what the model has not written itself: all after the stop
/// token that closes the reply, or after the reply if there is none. `probe` is such a rendering
/// with the next turn marked too, as a stop token beyond that mark closes another turn.
inline constexpr const char* kAfterReply =
    "{% macro litert_after_reply(text, probe) %}"
    "{% set gap = probe | split(litert_reply_mark) | last | split(litert_next_mark) | first %}"
    "{% set found = namespace(ends=[]) %}"
    "{% for stop in litert_stops if stop and stop in gap %}"
    "{% set found.ends = found.ends + [(gap | split(stop) | first ~ stop) | length] %}"
    "{% endfor %}"
    "{{ (text | split(litert_reply_mark) | last)[found.ends | min if found.ends else 0:] }}"
    "{% endmacro %}";

/// The runtime renders the history alone and then with the new turn, demands that the second begin
/// with the first, and feeds the rest (runtime/conversation/conversation.cc). So a history is
/// rendered as it will be once the user's turn follows, and cut where the model stopped. Another
/// turn may change the history, as a tool's response keeps Qwen 3's thoughts. It is then joined to
/// that same text. A reply with tool_calls is the program's own, and may not have been fed yet.
inline constexpr const char* kTurns =
    "{% set last = namespace(end=0) %}"
    "{% for one in messages %}"
    "{% set is_reply = one.role == 'assistant' if not loop.last "
    "else not add_generation_prompt and one.role not in ['user', 'system'] %}"
    "{% if is_reply %}{% set last.end = loop.index %}{% endif %}"
    "{% endfor %}"
    "{% set history = messages[:last.end] | list %}{% set new = messages[last.end:] | list %}"
    "{% set may_change_history = history and new and add_generation_prompt "
    "and not history[-1].tool_calls "
    "and (new[0].role != 'user' or new[0].content is startingwith('<tool_response>')) %}"
    "{% set needs_cut = history and (not new or may_change_history) %}"
    "{% set user = [{'role': 'user', 'content': litert_next_mark}] %}"
    "{% set marked = history[:-1] | list + [dict(history[-1], content=litert_reply_mark)] "
    "if needs_cut %}"
    "{% set probe = litert_render(marked + user, true) if needs_cut else '' %}"
    "{% if litert_reply_mark not in probe %}{{ litert_render(messages, add_generation_prompt) }}"
    "{% else %}"
    "{% set with_user = litert_render(history + user, true) %}"
    "{% set seen = with_user[:with_user | length - litert_after_reply(probe, probe) | length] %}"
    "{% set whole = litert_render(messages, true) if new else seen %}"
    "{% if whole is startingwith(seen) %}{{ whole }}{% else %}"
    "{% set probe = litert_render(marked + [dict(new[0], content=litert_next_mark)], true) %}"
    "{{ seen }}{{ litert_after_reply(litert_render(marked + new, true), probe) }}"
    "{% endif %}"
    "{% endif %}";

/// The texts of the tokens that a template may use.
struct SpecialTokens {
  std::map<std::string, std::string> named;  ///< By their variables, such as bos_token.
  std::vector<std::string> stops;
};

/// Nothing if LiteRT-LM cannot render it. `cause` then has the line and the reason.
inline std::optional<std::string> adapted(const std::string& text, const SpecialTokens& tokens,
                                          std::string& cause) {
  const auto mentions = [&](const std::string& word) {
    return text.find(word) != std::string::npos;
  };
  const auto translated = [&](jinja::Strictness strictness) {
    jinja::Translator translator(text, strictness);
    std::optional<std::string> body = translator.run();
    cause = translator.cause();
    return body;
  };
  std::string variables = kNoTools;
  for (const auto& [name, token] : tokens.named) {
    if (mentions(name))
      variables.append("{% set ").append(name).append(" = " + jinja::string_literal(token).code +
                                                      " %}");
  }
  std::optional<std::string> body = translated(jinja::Strictness::AsJinja);
  if (!body) return {};

  std::string all = std::string(kContentAsText) + kMarks + "{% set litert_stops = [";
  for (const std::string& stop : tokens.stops) all += jinja::string_literal(stop).code + ",";
  all += "] %}";
  if (mentions("'text'") || mentions("\"text\"") || mentions(".text")) {
    const std::optional<std::string> lenient = translated(jinja::Strictness::Lenient);
    if (!lenient) return {};
    all += trial_with_text(variables + *lenient);
    body->insert(0, contents_replaced_by(kTextOrParts));
  }
  // The variables are set within the macro, which may not see an outer name that it sets itself.
  return all + "{% macro litert_render(messages, add_generation_prompt) %}" + variables + *body +
         "{% endmacro %}" + kAfterReply + "{% with %}" + kTurns + "{% endwith %}";
}

}  // namespace chat_template
ONNX2LITE_DETAIL_END
