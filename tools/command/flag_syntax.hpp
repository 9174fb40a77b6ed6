// The kinds of values that flags take.
#pragma once

#include <cctype>
#include <functional>

#include "flag_values.hpp"
#include "onnx2lite/api/options.hpp"

namespace onnx2lite::command {

/// How a T is written on the command line and in Python, and how it is read.
template <class T>
struct Syntax {
  std::string form;         ///< As the help shows it.
  std::string python_type;  ///< With the aliases of _convert.py.
  std::function<T(const FlagValue&)> read;
  std::string choices = {};  ///< The words that it takes, if those are all.
};

namespace syntax {

inline Syntax<std::int64_t> size(const char* form = "N") { return {form, "int", &FlagValue::size}; }
inline Syntax<std::int64_t> size_or_open() { return {"N", "int", &FlagValue::size_or_open}; }
inline Syntax<double> number() { return {"NUMBER", "float", &FlagValue::number}; }
inline Syntax<std::string> text(const char* form) { return {form, "str", &FlagValue::text}; }

inline Syntax<std::vector<float>> numbers(const char* form) {
  return {form, "_Numbers", &FlagValue::numbers};
}

inline Syntax<std::vector<std::int64_t>> shape() {
  return {"1,3,224,224", "Iterable[int | None]", &FlagValue::shape};
}

inline Syntax<std::vector<std::string>> names() {
  return {"NAME,...", "_Names", &FlagValue::names};
}

template <class T>
Syntax<T> choice(const char* form, const std::vector<std::pair<const char*, T>>& choices) {
  std::string words;
  std::string literals;
  for (const auto& [word, value] : choices) {
    const std::string comma = words.empty() ? "" : ", ";
    const char* const quote = std::isdigit(*word) != 0 ? "" : "\"";
    words += comma + word;
    literals += comma + quote + word + quote;
  }
  const auto read = [choices, words](const FlagValue& given) {
    for (const auto& [word, value] : choices) {
      if (given.is_word(word)) return value;
    }
    given.fail("one of " + words);
  };
  return {form, "Literal[" + literals + "]", read, words};
}

/// A name before the value. `prefix` shows it in the help, and any of `separators` ends it.
template <class T>
Syntax<Named<T>> named(const char* prefix, const Syntax<T>& inner, const char* separators = ":=") {
  const std::string form = prefix + inner.form;
  const auto read = [inner, separators, form](const FlagValue& given) {
    const auto [name, rest] = given.split_name(separators);
    if (name.empty()) given.fail(form);
    return Named<T>{name, inner.read(rest)};
  };
  return {form, "_ByName[" + inner.python_type + "]", read, inner.choices};
}

/// The same, but with no name the value holds for all.
template <class T>
Syntax<Named<T>> named_or_for_all(const Syntax<T>& inner) {
  const auto read = [inner](const FlagValue& given) {
    const auto [name, rest] = given.split_name(":=");
    return Named<T>{name, inner.read(rest)};
  };
  return {"[NAME:]" + inner.form, "_ByNameOrForAll[" + inner.python_type + "]", read,
          inner.choices};
}

}  // namespace syntax
}  // namespace onnx2lite::command
