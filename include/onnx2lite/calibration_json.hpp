// Saves and loads what a Calibration has measured. Optional: it needs nlohmann/json.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "onnx2lite/calibration.hpp"

namespace onnx2lite {
inline namespace ONNX2LITE_MODE {

inline std::string calibration_to_json(const Calibration& calibration) {
  nlohmann::json tensors = nlohmann::json::object();
  for (const auto& [key, tensor] : detail::CalibrationAccess::statistics(calibration)) {
    const detail::Histogram& histogram = tensor.histogram;
    nlohmann::json& entry = tensors[key] = nlohmann::json::object();
    if (histogram.range.is_known())
      entry = {{"min", histogram.range.low},
               {"max", histogram.range.high},
               {"exponent", histogram.exponent},
               {"counts", histogram.counts}};
    if (tensor.rows > 0) entry.update({{"input_sums", tensor.input_sums}, {"rows", tensor.rows}});
  }
  return nlohmann::json{{"schema_version", 1}, {"tensors", tensors}}.dump(
             -1, ' ', false, nlohmann::json::error_handler_t::replace) +
         "\n";
}

/// Nothing, and the reason in `cause`, if the text is not what calibration_to_json() writes. An
/// entry may have only "min" and "max".
inline std::optional<Calibration> calibration_from_json(std::string_view text, std::string& cause) {
  using Json = nlohmann::json;
  constexpr int kDeepest = 8;
  const Json json = Json::parse(
      text, [](int depth, Json::parse_event_t, Json&) { return depth < kDeepest; }, false, true);
  const auto field = [](const Json& object, const char* name) {
    return object.is_object() && object.contains(name) ? object[name] : Json();
  };
  const Json tensors = field(json, "tensors");
  const auto reject = [&](const char* reason) {
    cause = reason;
    return std::nullopt;
  };
  if (json.is_discarded()) return reject("it is not valid JSON in UTF-8");
  if (field(json, "schema_version") != 1) return reject("its schema_version is not the number 1");
  if (!tensors.is_object()) return reject("it has no object \"tensors\"");
  Calibration calibration;
  bool is_sound = true;
  const auto number = [&](const Json& value) {
    is_sound &= value.is_number() && std::fabs(value.get<double>()) < 1e30;
    return is_sound ? value.get<double>() : 0;
  };
  for (const auto& [key, entry] : tensors.items()) {
    if (!is_sound) break;
    cause = "the entry \"" + key + "\" needs finite numbers, with \"min\" at most \"max\"";
    detail::TensorStatistics& tensor = detail::CalibrationAccess::statistics(calibration)[key];
    detail::Histogram& histogram = tensor.histogram;
    is_sound &= entry.is_object();
    for (const Json& sum : field(entry, "input_sums")) tensor.input_sums.push_back(number(sum));
    if (!tensor.input_sums.empty()) tensor.rows = number(field(entry, "rows"));
    if (!entry.contains("min") && !entry.contains("max")) continue;
    histogram.range = {number(field(entry, "min")), number(field(entry, "max"))};
    for (const Json& count : field(entry, "counts"))
      histogram.counts.push_back(static_cast<std::uint64_t>(std::clamp(number(count), 0.0, 1e15)));
    if (!histogram.counts.empty())
      histogram.exponent =
          static_cast<int>(std::clamp(number(field(entry, "exponent")), -100.0, 101.0));
    is_sound &= histogram.range.is_known() &&
                (histogram.counts.empty() || histogram.counts.size() == detail::Histogram::kBins);
  }
  if (is_sound) cause.clear();
  return is_sound ? std::optional<Calibration>(std::move(calibration)) : std::nullopt;
}

}  // namespace ONNX2LITE_MODE
}  // namespace onnx2lite
