// Messages, without iostream or printf: both are large or incomplete in embedded C libraries.
#pragma once

#include <cmath>
#include <initializer_list>
#include <string_view>
#include <type_traits>

#include "onnx2lite/support/vector.hpp"

ONNX2LITE_DETAIL_BEGIN

class Text;

/// One part of a message: text, a number, or anything with a `print(Text&, const T&)`.
class Piece {
 public:
  /// Most pieces are these, and a null pointer takes less code to pass than a function.
  Piece(const char* text) : object_(text), print_(nullptr) {}

  template <class T>
  Piece(const T& object) : object_(&object), print_(print_object<T>) {}

  void print_to(Text& text) const { (print_ ? print_ : print_literal)(text, object_); }

 private:
  static void print_literal(Text& text, const void* object);
  template <class T>
  static void print_object(Text& text, const void* object);

  const void* object_;
  void (*print_)(Text&, const void*);
};

/// For arguments only, as in `{"axis ", axis, " is out of range"}`.
using Message = std::initializer_list<Piece>;

/// Replaces the Message of an error or warning in a terse converter, so its text is not linked.
struct OmittedMessage {
  template <class... Pieces>
  OmittedMessage(const Pieces&... /*pieces*/) : is_empty(sizeof...(Pieces) == 0) {}

  bool is_empty;
};
using Cause = std::conditional_t<kExplains, Message, OmittedMessage>;

class Text {
 public:
  explicit Text(Arena& arena) : characters_(arena) {}

  void put(char character) { characters_.push_back(character); }

  Text& add(Message message) {
    for (const Piece& piece : message) piece.print_to(*this);
    return *this;
  }

  /// Lives as long as the arena.
  std::string_view view() const {
    return {characters_.data(), static_cast<std::size_t>(characters_.size())};
  }
  bool empty() const { return characters_.empty(); }

 private:
  Vector<char> characters_;
};

inline void print(Text& text, std::string_view characters) {
  for (const char character : characters) text.put(character);
}

inline void print_integer(Text& text, int64_t number) {
  if (number < 0) text.put('-');
  uint64_t rest = number < 0 ? 0 - static_cast<uint64_t>(number) : static_cast<uint64_t>(number);
  char digits[20];
  int count = 0;
  do {
    digits[count++] = static_cast<char>('0' + rest % 10);
    rest /= 10;
  } while (rest != 0);
  while (count > 0) text.put(digits[--count]);
}

/// Six significant digits, like %g.
inline void print_real(Text& text, double number) {
  if (std::isnan(number)) return print(text, "nan");
  if (number < 0) text.put('-');
  number = std::fabs(number);
  if (number == 0 || std::isinf(number)) return print(text, number == 0 ? "0" : "inf");
  int exponent = 5;
  for (; number >= 999999.5; ++exponent) number /= 10;
  for (; number < 99999.95; --exponent) number *= 10;
  auto digits = static_cast<int32_t>(number + 0.5);  // NOLINT(bugprone-incorrect-roundings)
  const bool scientific = exponent < -4 || exponent > 5;
  const int leading = scientific ? 0 : exponent;
  int32_t unit = 100000;
  for (int power = std::max(leading, 0); power >= 0 || digits != 0; --power) {
    if (power == -1) text.put('.');
    const bool significant = power <= leading;
    text.put(static_cast<char>('0' + (significant ? digits / unit : 0)));
    if (significant) {
      digits %= unit;
      unit /= 10;
    }
  }
  if (scientific) text.add({"e", exponent});
}

template <class T>
void print(Text& text, const Span<T>& list) {
  text.put('[');
  for (int i = 0; i < list.size(); ++i) text.add({i > 0 ? "," : "", list[i]});
  text.put(']');
}

template <class T>
void print(Text& text, const PerAxis<T>& list) {
  print(text, Span<const T>(list));
}

/// A name from the model, in quotes, with control characters made harmless for a terminal.
struct Quoted {
  std::string_view name;
};

inline void print(Text& text, const Quoted& quoted) {
  text.put('\'');
  for (const char character : quoted.name) {
    const auto byte = static_cast<unsigned char>(character);
    text.put(byte < 0x20 || byte == 0x7F ? '?' : character);
  }
  text.put('\'');
}

inline void Piece::print_literal(Text& text, const void* object) {
  print(text, std::string_view(static_cast<const char*>(object)));
}

template <class T>
void Piece::print_object(Text& text, const void* object) {
  const T& value = *static_cast<const T*>(object);
  if constexpr (std::is_integral_v<T>) {
    print_integer(text, static_cast<int64_t>(value));
  } else if constexpr (std::is_floating_point_v<T>) {
    print_real(text, value);
  } else if constexpr (std::is_enum_v<T>) {
    print(text, std::string_view(name_of(value)));
  } else {
    print(text, value);
  }
}

inline std::string_view format(Arena& arena, Message message) {
  return Text(arena).add(message).view();
}

template <class Code>
std::string_view explain(Arena& arena, Code /*code*/, Message cause) {
  return format(arena, cause);
}

template <class Code>
std::string_view explain(Arena& /*arena*/, Code code, OmittedMessage cause) {
  return cause.is_empty ? "" : name_of(code);
}

/// Leaves for the nearest Arena::attempt(), whose caller adds the node's name.
[[noreturn]] inline void refuse(Arena& arena, ErrorCode code, Cause cause) {
  arena.fail({code, explain(arena, code, cause)});
}

/// A line ends with LF, CRLF or CR, and the last one may lack that.
template <class Visit>
void for_each_line(std::string_view text, const Visit& visit) {
  while (!text.empty()) {
    const std::size_t length = std::min(text.find_first_of("\r\n"), text.size());
    visit(std::string_view(text.data(), length));
    text.remove_prefix(length);
    const bool is_crlf = text.size() > 1 && text[0] == '\r' && text[1] == '\n';
    text.remove_prefix(std::min<std::size_t>(is_crlf ? 2 : 1, text.size()));
  }
}

/// Whether a list of words, separated by spaces, has this one.
constexpr bool has_word(std::string_view words, std::string_view word) {
  while (!words.empty()) {
    const std::size_t length = std::min(words.find(' '), words.size());
    if (std::string_view(words.data(), length) == word) return true;
    words.remove_prefix(std::min(length + 1, words.size()));
  }
  return false;
}

ONNX2LITE_DETAIL_END
