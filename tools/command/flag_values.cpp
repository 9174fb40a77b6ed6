#include "flag_values.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <locale>
#include <sstream>

#include "failure.hpp"

namespace onnx2lite::command {
namespace {

std::string trimmed(const std::string& text) {
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  return first == std::string::npos
             ? ""
             : text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

}  // namespace

FlagValue::FlagValue(std::string flag, const std::string& text)
    : flag_(std::move(flag)), text_(trimmed(text)) {}

void FlagValue::fail(const std::string& expected) const {
  throw Failure(flag_ + " takes " + expected + ", not '" + text_ + "'", Failure::kWrongUsage);
}

std::pair<std::string, FlagValue> FlagValue::split_name(const char* separators) const {
  const std::size_t at = text_.find_last_of(separators);
  if (at == std::string::npos) return {"", *this};
  return {trimmed(text_.substr(0, at)), FlagValue(flag_, text_.substr(at + 1))};
}

std::pair<std::string, FlagValue> FlagValue::split_first(const char* separators) const {
  const std::size_t at = text_.find_first_of(separators);
  if (at == std::string::npos) return {text_, FlagValue(flag_, "")};
  return {trimmed(text_.substr(0, at)), FlagValue(flag_, text_.substr(at + 1))};
}

std::vector<std::pair<std::string, FlagValue>> FlagValue::assignments() const {
  std::vector<std::pair<std::string, FlagValue>> list;
  for (std::size_t first = 0, end = 0; end < text_.size(); first = end + 1) {
    const std::size_t sign = text_.find('=', first);
    const std::string name = trimmed(text_.substr(first, sign - first));
    const std::size_t next = sign == std::string::npos ? sign : text_.find('=', sign + 1);
    end = next == std::string::npos ? text_.size() : text_.rfind(',', next);
    if (sign == std::string::npos || name.empty() || end == std::string::npos || end < sign)
      fail("sizes with their names, as in short:batch=1,length=32 or small:image=1x3x224x224");
    list.emplace_back(name, FlagValue(flag_, text_.substr(sign + 1, end - sign - 1)));
  }
  return list;
}

bool FlagValue::is_word(const char* word) const {
  std::string plain = text_;
  for (char& c : plain)
    c = c == '_' ? '-' : static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return plain == word;
}

double FlagValue::number() const {
  if (is_word("true")) return 1;
  if (is_word("false")) return 0;
  std::istringstream stream(text_);
  stream.imbue(std::locale::classic());
  double number = 0;
  if (!(stream >> number) || !stream.eof()) fail("a number");
  return number;
}

std::int64_t FlagValue::size() const {
  const double size = number();
  if (size < 0 || size > INT32_MAX || size != std::floor(size)) fail("whole numbers from 0 up");
  return static_cast<std::int64_t>(size);
}

std::int64_t FlagValue::size_or_open() const { return text_ == "-1" || text_ == "?" ? -1 : size(); }

std::vector<FlagValue> FlagValue::items(const char* separators) const {
  std::string text = text_;
  if (text.size() >= 2 &&
      ((text[0] == '[' && text.back() == ']') || (text[0] == '(' && text.back() == ')')))
    text = trimmed(text.substr(1, text.size() - 2));
  for (std::size_t at = 0; (at = text.find("\xC3\x97")) != std::string::npos;)
    text.erase(at, 1)[at] = 'x';  // The multiplication sign.
  if (text.find_first_of(separators) == std::string::npos) separators = " \t";
  std::vector<FlagValue> items;
  for (std::size_t first = 0; first < text.size();) {
    const std::size_t end = std::min(text.find_first_of(separators, first), text.size());
    if (end > first || separators[0] != ' ')
      items.emplace_back(flag_, text.substr(first, end - first));
    first = end + 1;
  }
  return items;
}

std::vector<float> FlagValue::numbers() const {
  std::vector<float> numbers;
  for (const FlagValue& item : items(",")) numbers.push_back(static_cast<float>(item.number()));
  if (numbers.empty()) fail("numbers");
  return numbers;
}

std::vector<std::int64_t> FlagValue::shape() const {
  std::vector<std::int64_t> sizes;
  for (const FlagValue& item : items(",xX*")) sizes.push_back(item.size_or_open());
  return sizes;
}

std::vector<std::string> FlagValue::names() const {
  std::vector<std::string> names;
  std::istringstream stream(text_);
  for (std::string name; std::getline(stream, name, ',');) {
    if (!trimmed(name).empty()) names.push_back(trimmed(name));
  }
  if (names.empty()) fail("names");
  return names;
}

}  // namespace onnx2lite::command
