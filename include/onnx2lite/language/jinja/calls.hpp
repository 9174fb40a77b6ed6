// MiniJinja's code for a text, and for a method, filter or test with its arguments.
#pragma once

#include <optional>

#include "onnx2lite/language/jinja/builtins.hpp"
#include "onnx2lite/language/jinja/lexer.hpp"
#include "onnx2lite/support/text.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace jinja {

/// Its code is in brackets wherever an operator beside it could bind a part of it.
struct Expression {
  std::string code;
  Kind kind = Kind::Unknown;
  std::optional<std::string> literal = {};  ///< The value, if it is a string in quotes.
};

struct Argument {
  std::string keyword;  ///< Empty if it goes by its position.
  Expression value;
};
using Arguments = std::vector<Argument>;

inline Expression grouped(const std::string& code, Kind kind = Kind::Unknown) {
  return {"(" + code + ")", kind};
}

inline Expression string_literal(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string code = "'";
  for (std::size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    const bool is_searched_for = any_of(
        kSearchedFor, [&](std::string_view word) { return begins_with(text.substr(at), word); });
    if (is_searched_for || byte == '\\' || byte == '\'' || (byte < ' ' && byte != '\n')) {
      code.append("\\x").append({kDigits[byte / 16], kDigits[byte % 16]});
    } else {
      code += text[at];
    }
  }
  return {code + "'", Kind::Text, std::string(text)};
}

/// MiniJinja prints booleans, none, lists and maps otherwise than Python.
inline std::string as_text(const Expression& value) {
  const bool is_text = value.kind == Kind::Text || value.kind == Kind::Markup;
  return is_text ? value.code : "python_str(" + value.code + ")";
}

inline std::string code_of(const Arguments& arguments) {
  std::string code;
  for (const auto& [keyword, value] : arguments)
    code.append(code.empty() ? "" : ", ")
        .append(keyword)
        .append(keyword.empty() ? "" : "=")
        .append(value.code);
  return "(" + code + ")";
}

inline std::string filled(std::string_view pattern, const std::vector<Expression>& operands) {
  std::string code;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    const char c = pattern[at];
    if (c == '$' || c == '@') {
      const Expression& operand = operands[static_cast<std::size_t>(pattern[++at] - '0')];
      code += c == '$' ? operand.code : as_text(operand);
    } else {
      code += c;
    }
  }
  return code;
}

/// Nothing if the form does not take these arguments.
inline std::optional<Expression> applied(const Form& form, const Expression& subject,
                                         const Arguments& arguments) {
  std::vector<Expression> operands{subject};
  std::size_t bound = 0;
  for (std::string_view rest = form.parameters; !rest.empty();) {
    const std::string_view parameter = rest.substr(0, rest.find(' '));
    rest.remove_prefix(std::min(parameter.size() + 1, rest.size()));
    const std::string_view name = parameter.substr(0, parameter.find('='));
    const std::string usual(parameter.substr(std::min(name.size() + 1, parameter.size())));
    const std::size_t position = operands.size() - 1;
    const auto given = std::find_if(arguments.begin(), arguments.end(), [&](const Argument& one) {
      return one.keyword.empty() ? position < arguments.size() && &one == &arguments[position]
                                 : one.keyword == name;
    });
    const std::string digit = std::to_string(operands.size());
    const bool is_used = form.pattern.find("$" + digit) != std::string_view::npos ||
                         form.pattern.find("@" + digit) != std::string_view::npos;
    const bool is_given = given != arguments.end();
    if (is_given ? !is_used && given->value.code != usual : usual.empty()) return {};
    operands.push_back(is_given ? given->value : Expression{usual});
    bound += is_given ? 1 : 0;
  }
  if (bound != arguments.size()) return {};
  return grouped(filled(form.pattern, operands), form.result);
}

/// Python's str.format(), for fields without a conversion or a format.
inline std::optional<Expression> with_fields(std::string_view text, const Arguments& arguments) {
  std::string code;
  std::string plain;
  std::size_t next_position = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool is_doubled = text.substr(at, 2) == "{{" || text.substr(at, 2) == "}}";
    if (text[at] != '{' || is_doubled) {
      plain += text[is_doubled ? ++at : at];
      continue;
    }
    const std::size_t end = text.find('}', at);
    if (end == std::string_view::npos) return {};
    const std::string field =
        end == at + 1 ? std::to_string(next_position++) : std::string(text, at + 1, end - at - 1);
    std::size_t position = 0;
    const auto given = std::find_if(arguments.begin(), arguments.end(), [&](const Argument& one) {
      return field == (one.keyword.empty() ? std::to_string(position++) : one.keyword);
    });
    if (given == arguments.end()) return {};
    code += string_literal(std::exchange(plain, {})).code + " ~ " + as_text(given->value) + " ~ ";
    at = end;
  }
  return grouped(code + string_literal(plain).code, Kind::Text);
}

/// Python's % with a text on its left.
inline Expression with_percents(const Expression& text, Arguments arguments) {
  for (Argument& one : arguments)
    one.value = grouped(filled("$0 if $0 is number else @0", {one.value}));
  return grouped(text.code + " | format" + code_of(arguments), Kind::Text);
}

/// The filters that take the name of a test or of another filter.
inline std::optional<Expression> for_each_item(const std::string& name, const Expression& subject,
                                               Arguments arguments) {
  const std::size_t position = has_word("selectattr rejectattr", name) ? 1 : 0;
  if (position < arguments.size() && arguments[position].keyword.empty()) {
    const std::string inner = arguments[position].value.literal.value_or("?");
    if (inner == "none") {
      arguments[position].value = string_literal("eq");
      arguments.push_back({"", {"none"}});
    } else if (!has_word(name == "map" ? kMappedFilters : kCommonTests, inner)) {
      return {};
    }
  }
  return grouped(subject.code + " | " + name + code_of(arguments));
}

/// Nothing if MiniJinja cannot be made to do the same.
inline std::optional<Expression> translated_call(Role role, const std::string& name,
                                                 const Expression& subject,
                                                 const Arguments& arguments) {
  for (const Form& form : kForms) {
    if (form.role != role || !has_word(form.names, name)) continue;
    if (std::optional<Expression> result = applied(form, subject, arguments)) return result;
  }
  if (role == Role::Test && has_word(kCommonTests, name))
    return grouped(subject.code + " is " + name + code_of(arguments));
  if (role == Role::Filter && has_word("map select reject selectattr rejectattr", name))
    return for_each_item(name, subject, arguments);
  if (role == Role::Filter && name == "format") return with_percents(subject, arguments);
  if (role == Role::Method && name == "format" && subject.literal)
    return with_fields(*subject.literal, arguments);
  if (role == Role::Method && subject.code == "loop" && has_word("cycle changed", name))
    return Expression{"loop." + name + code_of(arguments)};
  return {};
}

}  // namespace jinja
ONNX2LITE_DETAIL_END
