// Saves and loads what a Calibration has measured. Optional: it needs nlohmann/json.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "onnx2lite/calibration.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace saved_statistics {

using Json = nlohmann::json;

/// Two steps of a Rounding share a printable character.
inline constexpr int kStepCount = 2 * Rounding::kFurthest + 1;
inline constexpr char kFirstCharacter = '(';

inline constexpr std::pair<const char*, bool Recipe::*> kMethods[] = {
    {"widens_islands", &Recipe::grows_float_islands},
    {"widens_attention", &Recipe::keeps_attention_float},
    {"equalizes", &Recipe::equalizes},
    {"rounds_adaptively", &Recipe::rounds_adaptively},
    {"hybrid_layers", &Recipe::uses_hybrid_layers}};

inline Json json_of(const Histogram& histogram) {
  if (!histogram.range.is_finite()) return Json::object();
  return {{"min", histogram.range.low},
          {"max", histogram.range.high},
          {"exponent", histogram.exponent},
          {"counts", histogram.counts}};
}

inline Json json_of(const Rounding& rounding) {
  std::string text((rounding.steps.size() + 1) / 2, kFirstCharacter);
  for (std::size_t i = 0; i < rounding.steps.size(); ++i)
    text[i / 2] = static_cast<char>(text[i / 2] + (rounding.steps[i] + Rounding::kFurthest) *
                                                      (i % 2 == 0 ? 1 : kStepCount));
  return {{"count", rounding.steps.size()}, {"checksum", rounding.checksum}, {"steps", text}};
}

inline Json json_of(const TensorStatistics& tensor) {
  Json entry = json_of(tensor.histogram);
  if (tensor.terms > 0) entry["terms"] = tensor.terms;
  if (tensor.lineage != 0) entry["lineage"] = tensor.lineage;
  if (tensor.rows > 0) entry.update({{"input_sums", tensor.input_sums}, {"rows", tensor.rows}});
  if (tensor.equalized.range.is_finite()) entry["equalized"] = json_of(tensor.equalized);
  if (!tensor.equalization.scales.empty())
    entry.update({{"scales", tensor.equalization.scales}, {"shifts", tensor.equalization.shifts}});
  if (!tensor.rounding.steps.empty()) entry["rounding"] = json_of(tensor.rounding);
  return entry;
}

inline Json json_of(const Recipe& recipe) {
  Json json{{"wide", Json::object()}};
  for (const auto& [name, method] : kMethods) json[name] = recipe.*method;
  for (const auto& [name, precision] : recipe.raised)
    json["wide"][name] = kHigherPrecisionNames[static_cast<int>(precision)];
  if (recipe.target_sqnr) json["target_sqnr"] = *recipe.target_sqnr;
  return json;
}

inline Json json_of(const Conditions& conditions) {
  Json json = Json::object();
  for (const auto& [setting, numbers] : conditions) json[setting.first][setting.second] = numbers;
  return json;
}

inline const Json& field(const Json& object, const char* name) {
  static const Json kNothing;
  return object.is_object() && object.contains(name) ? object[name] : kNothing;
}

/// Reads on past a fault, which `is_valid` then tells.
struct Reader {
  bool is_valid = true;

  double number(const Json& value) {
    is_valid &= value.is_number() && std::fabs(value.get<double>()) < 1e30;
    return is_valid ? value.get<double>() : 0;
  }

  template <class Number>
  void read(const Json& list, std::vector<Number>& numbers) {
    for (const Json& value : list) numbers.push_back(static_cast<Number>(number(value)));
  }

  void read(const Json& entry, Histogram& histogram) {
    if (!entry.contains("min") && !entry.contains("max")) return;
    histogram.range = {number(field(entry, "min")), number(field(entry, "max"))};
    for (const Json& count : field(entry, "counts"))
      histogram.counts.push_back(static_cast<uint64_t>(std::clamp(number(count), 0.0, 1e15)));
    if (!histogram.counts.empty())
      histogram.exponent =
          static_cast<int>(std::clamp(number(field(entry, "exponent")), -100.0, 101.0));
    is_valid &= histogram.range.is_finite() &&
                (histogram.counts.empty() || histogram.counts.size() == Histogram::kBins);
  }

  void read(const Json& entry, Rounding& rounding) {
    if (entry.is_null()) return;
    const Json& steps = field(entry, "steps");
    for (const char c : steps.is_string() ? steps.get<std::string>() : "") {
      const int code = c - kFirstCharacter;
      is_valid &= code >= 0 && code < kStepCount * kStepCount;
      for (const int step : {code % kStepCount, code / kStepCount})
        rounding.steps.push_back(static_cast<std::int8_t>(step - Rounding::kFurthest));
    }
    if (std::fmod(number(field(entry, "count")), 2) != 0 && !rounding.steps.empty())
      rounding.steps.pop_back();
    rounding.checksum = static_cast<uint32_t>(truncate(number(field(entry, "checksum"))));
  }

  void read(const Json& entry, TensorStatistics& tensor) {
    is_valid &= entry.is_object();
    read(entry, tensor.histogram);
    if (entry.contains("terms")) tensor.terms = number(entry["terms"]);
    if (entry.contains("lineage"))
      tensor.lineage = static_cast<uint32_t>(truncate(number(entry["lineage"])));
    read(field(entry, "input_sums"), tensor.input_sums);
    if (!tensor.input_sums.empty()) tensor.rows = number(field(entry, "rows"));
    read(field(entry, "equalized"), tensor.equalized);
    read(field(entry, "scales"), tensor.equalization.scales);
    read(field(entry, "shifts"), tensor.equalization.shifts);
    is_valid &= all_of(tensor.equalization.scales, [](float scale) { return scale > 1e-30F; });
    read(field(entry, "rounding"), tensor.rounding);
  }

  void read(const Json& json, Conditions& conditions) {
    is_valid &= json.is_object();
    for (const auto& [flag, inputs] : json.items()) {
      is_valid &= inputs.is_object();
      for (const auto& [input, list] : inputs.items()) {
        std::vector<double>& numbers = conditions[{flag, input}];
        for (const Json& value : list) {
          is_valid &= value.is_number();
          if (is_valid) numbers.push_back(value.get<double>());
        }
      }
    }
  }

  void read(const Json& json, Recipe& recipe) {
    for (const auto& [name, method] : kMethods) recipe.*method = field(json, name) == true;
    if (json.contains("target_sqnr")) recipe.target_sqnr = number(json["target_sqnr"]);
    for (const auto& [name, word] : field(json, "wide").items()) {
      const auto* found =
          std::find(std::begin(kHigherPrecisionNames), std::end(kHigherPrecisionNames), word);
      is_valid &= found != std::end(kHigherPrecisionNames);
      if (is_valid)
        recipe.raised[name] = static_cast<HigherPrecision>(found - kHigherPrecisionNames);
    }
  }
};

}  // namespace saved_statistics
ONNX2LITE_DETAIL_END

namespace onnx2lite {
inline namespace ONNX2LITE_MODE {

inline std::string calibration_to_json(const Calibration& calibration) {
  using namespace detail::saved_statistics;
  const detail::CalibrationData& data = detail::CalibrationAccess::data(calibration);
  Json json{{"schema_version", 1}, {"recipe", json_of(data.recipe)}, {"tensors", Json::object()}};
  if (data.made_under) json["made_under"] = json_of(*data.made_under);
  if (data.weights_checksum) json["weights_checksum"] = *data.weights_checksum;
  for (const auto& [key, tensor] : data.statistics) json["tensors"][key] = json_of(tensor);
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

/// Nothing, and the reason in `cause`, if the text is not what calibration_to_json() writes. An
/// entry may have only "min" and "max".
inline std::optional<Calibration> calibration_from_json(std::string_view text, std::string& cause) {
  using namespace detail::saved_statistics;
  constexpr int kDeepest = 8;
  const Json json = Json::parse(
      text, [](int depth, Json::parse_event_t, Json&) { return depth < kDeepest; }, false, true);
  const auto reject = [&](const std::string& reason) {
    cause = reason;
    return std::nullopt;
  };
  if (json.is_discarded()) return reject("it is not valid JSON in UTF-8");
  if (field(json, "schema_version") != 1) return reject("its schema_version is not the number 1");
  if (!field(json, "tensors").is_object()) return reject("it has no object \"tensors\"");

  Calibration calibration;
  detail::CalibrationData& data = detail::CalibrationAccess::data(calibration);
  Reader reader;
  for (const auto& [key, entry] : field(json, "tensors").items()) {
    reader.read(entry, data.statistics[key]);
    if (!reader.is_valid)
      return reject("the entry \"" + key + "\" needs finite numbers, with \"min\" at most \"max\"");
  }
  reader.read(field(json, "recipe"), data.recipe);
  if (!reader.is_valid)
    return reject("its \"recipe\" has an unknown width, or a target that is no number");
  if (json.contains("made_under")) reader.read(json["made_under"], data.made_under.emplace());
  if (!reader.is_valid) return reject("its \"made_under\" needs numbers by flag and by input");
  if (json.contains("weights_checksum"))
    data.weights_checksum =
        static_cast<std::uint32_t>(detail::truncate(reader.number(json["weights_checksum"])));
  if (!reader.is_valid) return reject("its \"weights_checksum\" is no number");
  cause.clear();
  return calibration;
}

}  // namespace ONNX2LITE_MODE
}  // namespace onnx2lite
