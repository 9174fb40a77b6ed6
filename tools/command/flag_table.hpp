// A row of the table of flags. The parser, the help and Python's keywords all follow from it.
#pragma once

#include <variant>

#include "flag_syntax.hpp"
#include "settings.hpp"

namespace onnx2lite::command {

class Flag {
 public:
  using Reader = std::function<void(const FlagValue&)>;

  /// A switch. It sets `field`, or clears it if its name begins with --no-.
  Flag(const char* all_names, bool& field, const char* description)
      : names(all_names), help(description), python_type("bool"), destination(&field) {}

  /// A path or other text, which is taken as it is and only once.
  Flag(const char* all_names, const char* text_form, std::string& field, const char* description,
       const char* type = "_Path")
      : names(all_names),
        form(text_form),
        help(description),
        python_type(type),
        destination(&field) {}

  /// A value, which may be repeated. A list collects all; any other field keeps the last.
  template <class T, class Field>
  Flag(const char* all_names, const Syntax<T>& syntax, Field& field, const char* description)
      : Flag(
            all_names, syntax, [&field](const T& value) { store(field, value); }, description) {}

  /// The same for a value that has no field of its own.
  template <class T, class Take>
  Flag(const char* all_names, const Syntax<T>& syntax, const Take& take, const char* description)
      : names(all_names),
        form(syntax.form),
        help(description + (syntax.choices.empty() ? "" : ": " + syntax.choices)),
        python_type(syntax.python_type),
        destination([read = syntax.read, take](const FlagValue& value) { take(read(value)); }) {}

  /// Once all flags are read, this one is wrong usage unless `condition` holds. The message is its
  /// name and `otherwise`.
  Flag& only_if(std::function<bool()> condition, const char* otherwise) {
    is_allowed = std::move(condition);
    complaint = otherwise;
    return *this;
  }

  Flag& or_environment(const char* name) {
    environment_variable = name;
    return *this;
  }

  Flag& not_in_python() {
    python_type.clear();
    return *this;
  }

  std::string long_name() const { return names.substr(names.rfind("--")); }
  bool is_switch() const { return std::holds_alternative<bool*>(destination); }
  bool is_negation() const { return long_name().rfind("--no-", 0) == 0; }

  std::string names;  ///< Such as "-b,--batch".
  std::string form;
  std::string help;
  std::string python_type;
  std::variant<bool*, std::string*, Reader> destination;
  std::function<bool()> is_allowed;
  std::string complaint;
  std::string environment_variable;

 private:
  template <class Field, class T>
  static void store(Field& field, const T& value) {
    field = value;
  }
  template <class T>
  static void store(std::vector<Named<T>>& list, const Named<T>& value) {
    list.push_back(value);
  }
  static void store(std::vector<std::string>& list, const std::vector<std::string>& more) {
    list.insert(list.end(), more.begin(), more.end());
  }
};

struct FlagGroup {
  const char* title;  ///< The help leaves out a group without one.
  std::vector<Flag> flags;
};

/// The flags write into `settings`, which must outlive them.
std::vector<FlagGroup> flag_table(Settings& settings);

}  // namespace onnx2lite::command
