// The values of flags, as people type them.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace onnx2lite::command {

/// Each throws a Failure that names the flag.
class FlagValue {
 public:
  FlagValue(std::string flag, const std::string& text);

  const std::string& text() const { return text_; }

  /// The name before the last of `separators`, empty if there is none, and the rest.
  std::pair<std::string, FlagValue> split_name(const char* separators) const;
  /// The name before the first of `separators`, all if there is none, and the rest.
  std::pair<std::string, FlagValue> split_first(const char* separators) const;
  /// As in a=1,b=1x3,c=1,3: a value reaches to the comma before the next name.
  std::vector<std::pair<std::string, FlagValue>> assignments() const;

  double number() const;
  /// From 0 to the largest int32.
  std::int64_t size() const;
  std::int64_t size_or_open() const;  ///< -1 for "-1" and "?".
  std::vector<float> numbers() const;
  /// As in 1,3,224,224 or 1x3x224x224 or [1, 3, 224, 224]. -1 or ? leaves a size as it is.
  std::vector<std::int64_t> shape() const;
  /// Separated by commas.
  std::vector<std::string> names() const;

  /// Case does not matter, nor _ against -.
  bool is_word(const char* word) const;

  [[noreturn]] void fail(const std::string& expected) const;

 private:
  std::vector<FlagValue> items(const char* separators) const;

  std::string flag_;
  std::string text_;
};

}  // namespace onnx2lite::command
