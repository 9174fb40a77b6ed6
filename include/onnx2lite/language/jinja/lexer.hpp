// The tokens of a Jinja template, as Transformers reads it: with trim_blocks and lstrip_blocks.
#pragma once

#include <flatbuffers/util.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "onnx2lite/api/config.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace jinja {

struct Token {
  enum Kind {
    kText,    ///< What is printed as it stands, less the white space that the tags take.
    kString,  ///< Its value, without quotes and escapes.
    kName,
    kNumber,
    kSymbol,  ///< An operator, a bracket or one of {{, }}, {% and %}.
    kFault,   ///< What is wrong here. Nothing follows but the end.
    kEnd
  };

  Kind kind = kEnd;
  std::string text;
  int line = 0;
};

constexpr bool begins_with(std::string_view text, std::string_view start) {
  return text.substr(0, start.size()) == start;
}

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

constexpr bool is_in_name(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/// How many bytes of white space, by Python's measure, `text` begins with.
inline std::size_t leading_space(std::string_view text) {
  constexpr std::string_view kAscii = " \t\n\v\f\r\x1C\x1D\x1E\x1F";
  constexpr std::string_view kMultibyte[] = {"\xC2\x85",     "\xC2\xA0",     "\xE1\x9A\x80",
                                             "\xE2\x80\xA8", "\xE2\x80\xA9", "\xE2\x80\xAF",
                                             "\xE2\x81\x9F", "\xE3\x80\x80"};
  std::size_t length = 0;
  for (std::size_t step = 1; step > 0 && length < text.size(); length += step) {
    const std::string_view rest = text.substr(length, 3);
    step = kAscii.find(rest[0]) != std::string_view::npos ? 1 : 0;
    if (rest >= "\xE2\x80\x80" && rest <= "\xE2\x80\x8A" && rest.size() == 3) step = 3;
    for (const std::string_view space : kMultibyte)
      step = begins_with(rest, space) ? space.size() : step;
  }
  return length;
}

inline std::string_view without_trailing_space(std::string_view text) {
  std::size_t end = 0;
  for (std::size_t at = leading_space(text); at < text.size(); at += leading_space(text.substr(at)))
    end = ++at;
  return text.substr(0, end);
}

class Lexer {
 public:
  /// Jinja has one kind of line break, and drops one at the end.
  explicit Lexer(std::string_view source) {
    for (std::size_t at = 0; at < source.size(); ++at) {
      if (!begins_with(source.substr(at), "\r\n"))
        source_ += source[at] == '\r' ? '\n' : source[at];
    }
    if (!source_.empty() && source_.back() == '\n') source_.pop_back();
  }

  std::vector<Token> run() {
    while (!rest().empty()) {
      std::size_t tag = at_;
      while (tag < source_.size() && !opens_tag(tag)) ++tag;
      read_text(tag);
      if (rest().empty()) break;
      if (const std::size_t length = lone_word_tag(at_, "raw")) {
        read_raw(length);
      } else if (begins_with(rest(), "{#")) {
        skip_comment();
      } else {
        read_tag();
      }
    }
    add(Token::kEnd, "");
    return std::move(tokens_);
  }

 private:
  std::string_view from(std::size_t at) const {
    return std::string_view(source_).substr(std::min(at, source_.size()));
  }
  std::string_view rest() const { return from(at_); }
  char peek(std::size_t ahead = 0) const { return ahead < rest().size() ? rest()[ahead] : '\0'; }

  std::string_view take(std::size_t length) {
    const std::string_view taken = rest().substr(0, length);
    line_ += static_cast<int>(std::count(taken.begin(), taken.end(), '\n'));
    at_ += taken.size();
    return taken;
  }

  void add(Token::Kind kind, std::string_view text) {
    tokens_.push_back({kind, std::string(text), line_});
  }

  void fail(std::string_view cause) {
    add(Token::kFault, cause);
    at_ = source_.size();
  }

  bool opens_tag(std::size_t at) const {
    return begins_with(from(at), "{{") || begins_with(from(at), "{%") ||
           begins_with(from(at), "{#");
  }

  static bool is_sign(char c) { return c == '-' || c == '+'; }

  /// The length of a tag that holds only this word; 0 if there is none.
  std::size_t lone_word_tag(std::size_t first, std::string_view word) const {
    std::size_t at = first;
    const auto skip = [&](std::string_view part) {
      const bool is_there = begins_with(from(at), part);
      at += is_there ? part.size() : 0;
      return is_there;
    };
    if (!skip("{%")) return 0;
    if (!skip("-")) skip("+");
    at += leading_space(from(at));
    if (!skip(word)) return 0;
    at += leading_space(from(at));
    return skip("%}") || skip("-%}") || skip("+%}") ? at - first : 0;
  }

  /// Up to the tag at `end`, which may take white space from it.
  void read_text(std::size_t end) {
    const bool starts_line = at_ == 0 || source_[at_ - 1] == '\n';
    std::string_view text = take(end - at_);
    const std::size_t last_line = text.rfind('\n') + 1;
    const bool is_indent = (last_line > 0 || starts_line) &&
                           last_line + leading_space(text.substr(last_line)) == text.size();
    if (peek(2) == '-') {
      text = without_trailing_space(text);
    } else if (is_indent && (peek(1) == '%' || peek(1) == '#') && peek(2) != '+') {
      text = text.substr(0, last_line);
    }
    if (!text.empty()) add(Token::kText, text);
  }

  /// Takes the last `length` bytes of a tag, and the white space that it strips.
  void close_tag(std::size_t length, bool trims_line_break) {
    const std::string_view taken = take(length);
    const char sign = taken.size() > 2 ? taken[taken.size() - 3] : '\0';
    if (sign == '-') take(leading_space(rest()));
    if (!is_sign(sign) && trims_line_break && peek() == '\n') take(1);
  }

  void skip_comment() {
    take(is_sign(peek(2)) ? 3 : 2);
    const std::size_t end = rest().find("#}");
    if (end == std::string_view::npos) return fail("a comment has no end");
    close_tag(end + 2, true);
  }

  void read_raw(std::size_t tag_length) {
    close_tag(tag_length, false);
    std::size_t end = at_;
    while (end < source_.size() && lone_word_tag(end, "endraw") == 0) ++end;
    if (end == source_.size()) return fail("a raw block has no end");
    read_text(end);
    close_tag(lone_word_tag(at_, "endraw"), true);
  }

  void read_tag() {
    const bool is_statement = peek(1) == '%';
    const std::string_view closing = is_statement ? "%}" : "}}";
    add(Token::kSymbol, take(2));
    if (is_sign(peek())) take(1);
    take(leading_space(rest()));
    for (int open_braces = 0; !rest().empty(); take(leading_space(rest()))) {
      const std::size_t signs = peek() == '-' || (peek() == '+' && is_statement) ? 1 : 0;
      if (open_braces == 0 && begins_with(from(at_ + signs), closing)) {
        add(Token::kSymbol, closing);
        return close_tag(signs + 2, is_statement);
      }
      open_braces += peek() == '{' ? 1 : peek() == '}' ? -1 : 0;
      read_token();
    }
  }

  std::size_t end_of_word(std::size_t length) const {
    while (is_in_name(peek(length))) ++length;
    return length;
  }

  void read_token() {
    if (peek() == '"' || peek() == '\'') return read_string();
    if (is_digit(peek())) return read_number();
    if (is_in_name(peek())) return add(Token::kName, take(end_of_word(0)));
    for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="}) {
      if (begins_with(rest(), pair)) return add(Token::kSymbol, take(2));
    }
    if (std::string_view("+-*/%~()[]{}<>=.,:|").find(peek()) == std::string_view::npos)
      return fail("a tag has a character that Jinja does not take");
    add(Token::kSymbol, take(1));
  }

  void read_number() {
    const bool is_index = source_[at_ - 1] == '.';  // As in x.0.1
    std::size_t length = end_of_word(0);
    if (!is_index && peek(length) == '.' && is_digit(peek(length + 1)))
      length = end_of_word(length + 1);
    const bool is_in_exponent = peek(length - 1) == 'e' || peek(length - 1) == 'E';
    if (is_in_exponent && is_sign(peek(length))) length = end_of_word(length + 1);
    add(Token::kNumber, take(length));
  }

  void read_string() {
    const char quote = take(1)[0];
    std::string value;
    while (peek() != quote) {
      if (rest().empty()) return fail("a string has no end");
      if (peek() != '\\') {
        value += take(1);
      } else if (!read_escape(value)) {
        return fail("a string has an escape that stands for no character");
      }
    }
    take(1);
    add(Token::kString, value);
  }

  /// As in Python, where an unknown escape keeps its backslash.
  bool read_escape(std::string& value) {
    constexpr std::string_view kLetters = "abfnrtv\\'\"";
    constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\'\"";
    take(1);
    const char letter = peek();
    if (letter >= '0' && letter <= '7') return read_code(value, 8, 1, 3);
    if (const std::size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0) {
      take(1);
      return read_code(value, 16, digits, digits);
    }
    const std::size_t known = kLetters.find(letter);
    if (known != std::string_view::npos || letter == '\n') take(1);
    if (letter != '\n') value += known == std::string_view::npos ? '\\' : kMeanings[known];
    return letter != 'N';
  }

  bool read_code(std::string& value, std::uint32_t base, std::size_t least, std::size_t most) {
    std::uint32_t code = 0;
    std::size_t count = 0;
    for (; count < most; ++count, take(1)) {
      const std::size_t digit = std::min(std::string_view("0123456789abcdef").find(peek()),
                                         std::string_view("0123456789ABCDEF").find(peek()));
      if (digit >= base) break;
      code = code * base + static_cast<std::uint32_t>(digit);
    }
    const bool is_surrogate = code >= 0xD800 && code < 0xE000;
    if (count < least || is_surrogate || code > 0x10FFFF) return false;
    flatbuffers::ToUTF8(code, &value);
    return true;
  }

  std::string source_;
  std::size_t at_ = 0;
  int line_ = 1;
  std::vector<Token> tokens_;
};

/// Steps through the tokens. After the first fault it stays at the end, so that all loops finish.
class TokenStream {
 public:
  explicit TokenStream(std::string_view source) : tokens_(Lexer(source).run()) {}

  const Token& peek(std::size_t ahead = 0) const {
    return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
  }

  bool is_at_end() const { return peek().kind == Token::kEnd; }

  /// Whether a token is this name or symbol.
  bool is_at(std::string_view word, std::size_t ahead = 0) const {
    const Token& token = peek(ahead);
    return (token.kind == Token::kName || token.kind == Token::kSymbol) && token.text == word;
  }

  /// Whether the statement's tag has had this in a name or a string so far.
  bool tag_mentions(std::string_view part) const {
    for (std::size_t at = at_; at > 0 && !is_at_end() && tokens_[--at].text != "{%";) {
      if (tokens_[at].text.find(part) != std::string::npos) return true;
    }
    return false;
  }

  const std::string& take() {
    const Token& token = peek();
    at_ += is_at_end() ? 0 : 1;
    return token.text;
  }

  bool skip(std::string_view word) {
    const bool is_there = is_at(word);
    if (is_there) take();
    return is_there;
  }

  void expect(std::string_view word) {
    if (!skip(word)) fail_to_find("'" + std::string(word) + "'");
  }

  const std::string& take_name() {
    if (peek().kind != Token::kName) fail_to_find("a name");
    return take();
  }

  void fail_to_find(const std::string& wanted) {
    fail(peek().kind == Token::kFault ? peek().text
                                      : "this is no Jinja: " + wanted + " is missing");
  }

  void fail_to_translate(const std::string& construct) {
    fail("LiteRT-LM cannot render " + construct +
         "; put a template without it in chat_template.jinja, beside the model");
  }

  const std::string& cause() const { return cause_; }

 private:
  void fail(const std::string& cause) {
    if (cause_.empty()) cause_ = "line " + std::to_string(peek().line) + ": " + cause;
    at_ = tokens_.size() - 1;
  }

  std::vector<Token> tokens_;
  std::size_t at_ = 0;
  std::string cause_;
};

}  // namespace jinja
ONNX2LITE_DETAIL_END
