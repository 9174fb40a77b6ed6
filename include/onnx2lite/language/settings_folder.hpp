// The files of settings beside a model, as Python would read them. Needs nlohmann_json.
#pragma once

#include <flatbuffers/util.h>

#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <sstream>
#include <string>

#include "onnx2lite/api/config.hpp"

namespace onnx2lite {

/// Gives the text of the file of that name, or nothing if there is none.
using FileReader = std::function<std::optional<std::string>(const std::string& name)>;

}  // namespace onnx2lite

ONNX2LITE_DETAIL_BEGIN

class SettingsFolder {
 public:
  using Json = nlohmann::json;

  /// The first fault that is met goes into `cause`.
  SettingsFolder(FileReader read, std::string& cause) : read_(std::move(read)), cause_(&cause) {}

  /// Null if there is no such file. None is read before it is needed, so none fails in vain.
  Json& json(const std::string& name) {
    const auto [entry, is_new] = parsed_.try_emplace(name);
    if (is_new) entry->second = parse(name);
    return entry->second;
  }

  /// Whether the file is there and holds something else, or no JSON at all.
  bool has_other(const std::string& name, const Json& json) const {
    const std::optional<std::string> text = read_(name);
    return text && !(Json::parse(*text, nullptr, false) == json);
  }

  /// Without a byte order mark.
  std::optional<std::string> text(const std::string& name) {
    std::optional<std::string> text = read_(name);
    if (!text) return {};
    if (text->rfind("\xEF\xBB\xBF", 0) == 0) text->erase(0, 3);
    std::string escaped;
    const bool is_utf8 = flatbuffers::EscapeString(text->c_str(), text->size(), &escaped,
                                                   /*allow_non_utf8=*/false, /*natural_utf8=*/true);
    // UTF-16 without a byte order mark is valid UTF-8, but full of NULs.
    if (!is_utf8 || text->find('\0') != std::string::npos) fail(name + " is not UTF-8");
    return text;
  }

  void fail(const std::string& cause) {
    if (cause_->empty()) *cause_ = cause;
  }

 private:
  Json parse(const std::string& name) {
    // Copying and printing recurse.
    constexpr int kDeepest = 64;
    std::optional<std::string> text = read_(name);
    if (!text) return {};
    // The tokenizer is passed on, to a reader that takes strict JSON alone.
    if (name != "tokenizer.json") text = as_strict_json(*text);
    Json json = Json::parse(*text, nullptr, false);
    const bool is_list = name == "modules.json";
    if ((is_list ? json.is_array() : json.is_object()) && depth_of(json, kDeepest) < kDeepest)
      return json;
    fail(name + " is no JSON " + (is_list ? "list" : "object") + line_of_fault(*text));
    return {};
  }

  static std::string line_of_fault(const std::string& text) {
    std::istringstream stream(text);
    if (Json::accept(stream)) return "";
    const std::string read = text.substr(0, static_cast<std::size_t>(stream.tellg()));
    return ": line " + std::to_string(1 + std::count(read.begin(), read.end(), '\n')) + " is wrong";
  }

  /// Python writes Infinity and NaN, which JSON lacks. They become null.
  static std::string as_strict_json(std::string_view text) {
    std::string strict;
    bool is_in_string = false;
    while (!text.empty()) {
      std::string_view part = text.substr(0, is_in_string && text[0] == '\\' ? 2 : 1);
      is_in_string ^= part == "\"";
      for (const std::string_view word : {"-Infinity", "Infinity", "NaN"}) {
        if (!is_in_string && text.substr(0, word.size()) == word) part = word;
      }
      strict += part.size() > 2 ? "null" : part;
      text.remove_prefix(part.size());
    }
    return strict;
  }

  static int depth_of(const Json& json, int most) {
    int depth = 0;
    if (!json.is_structured() || most == 0) return depth;
    for (const Json& part : json) depth = std::max(depth, 1 + depth_of(part, most - 1));
    return depth;
  }

  FileReader read_;
  std::string* cause_;
  std::map<std::string, Json> parsed_;
};

ONNX2LITE_DETAIL_END
