// What the readers of a task's settings fill in, and what they share. Needs nlohmann_json.
#pragma once

#include <charconv>

#include "onnx2lite/api/options.hpp"
#include "onnx2lite/language/model_settings.hpp"
#include "onnx2lite/support/text.hpp"
#include "onnx2lite/task/options.hpp"

namespace onnx2lite {

/// All that a conversion for a task needs to be told.
struct TaskSettings {
  TaskOptions options;
  Normalization normalization;       ///< For pixels from 0 to 255.
  std::vector<std::string> sources;  ///< Where something was found, as "labels from config.json".

  /// These settings must outlive the conversion.
  void apply_to(Options& all) const {
    all.task = &options;
    const bool has_normalization = !normalization.mean.empty() || !normalization.deviation.empty();
    if (has_normalization) all.normalizations.push_back({"", normalization});
    // MediaPipe puts raw pixels into a uint8 input.
    for (const auto& [name, type] : all.input_types) {
      if (takes_images(options.task) && type == ElementType::Uint8 && all.input_scales.empty())
        all.input_scales.push_back({name, {1, 0}});
    }
  }
};

}  // namespace onnx2lite

ONNX2LITE_DETAIL_BEGIN
namespace task {

using model_settings::Json;
using model_settings::member;
using model_settings::number_in;

inline std::string text_of(const Json& json) {
  return json.is_string() ? json.get<std::string>() : "";
}

/// For a message: as JSON, in ASCII.
inline std::string shown(const Json& json) { return json.dump(-1, ' ', true); }

inline bool is_among(const Json& json, std::string_view words) {
  return json.is_string() && has_word(words, json.get_ref<const std::string&>());
}

/// The most classes or tokens that a list may have by its ids.
inline constexpr std::size_t kMostIds = 1 << 22;

/// Puts a name at its id, and leaves those that are skipped empty. False for an id past the limit.
inline bool put_at(std::vector<std::string>& names, std::size_t id, std::string name) {
  if (id >= kMostIds) return false;
  if (id >= names.size()) names.resize(id + 1);
  names[id] = std::move(name);
  return true;
}

/// kMostIds for a text that is no number.
inline std::size_t id_in(const std::string& text) {
  std::size_t id = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), id);
  return error == std::errc() && end == text.data() + text.size() ? id : kMostIds;
}

/// From a list of texts, or an object that has them by id. Nothing for any other value.
inline std::optional<std::vector<std::string>> labels_in(const Json& json) {
  if (!json.is_structured()) return {};
  std::vector<std::string> labels;
  for (const auto& item : json.items()) {
    const Json& label = item.value();
    if (!label.is_string() && !label.is_number()) return {};
    if (!put_at(labels, id_in(item.key()), label.is_string() ? text_of(label) : label.dump()))
      return {};
  }
  return labels;
}

/// What the caller has set stays.
inline void offer_labels(TaskSettings& settings, const std::vector<std::string>& labels,
                         const std::string& source) {
  if (!settings.options.labels.empty() || labels.empty()) return;
  settings.options.labels = labels;
  settings.sources.push_back("labels from " + source);
}

inline void offer_normalization(TaskSettings& settings, const Normalization& found,
                                const std::string& source) {
  Normalization& own = settings.normalization;
  if (!own.mean.empty() && !own.deviation.empty()) return;
  if (own.mean.empty()) own.mean = found.mean;
  if (own.deviation.empty()) own.deviation = found.deviation;
  settings.sources.push_back("normalization from " + source);
}

inline void offer_size(TaskSettings& settings, const Json& height, const Json& width) {
  if (settings.options.height > 0 || !number_in(height) || !number_in(width)) return;
  settings.options.height = number_in(height).value_or(0);
  settings.options.width = number_in(width).value_or(0);
}

}  // namespace task
ONNX2LITE_DETAIL_END
