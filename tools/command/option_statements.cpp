// The flags as C++.
#include <cmath>
#include <iomanip>
#include <sstream>

#include "library_index.hpp"
#include "selection.hpp"
#include "source_text.hpp"

namespace onnx2lite::command {
namespace {

std::string enumerator(std::string_view type, int value) {
  const auto* found = std::find_if(
      kLibrary.enumerators.begin(), kLibrary.enumerators.end(),
      [&](const LibraryIndex::Enumerator& one) { return one.type == type && one.value == value; });
  return std::string("onnx2lite::").append(type).append("::").append(found->name);
}

/// Writes values as expressions. It is a class so that its members know each other in any order.
struct Spelling {
  static std::string of(bool value) { return value ? "true" : "false"; }
  static std::string of(const std::string& text) { return string_literal(text); }
  static std::string of(Cpu x) { return enumerator("Cpu", static_cast<int>(x)); }
  static std::string of(ElementType x) { return enumerator("ElementType", static_cast<int>(x)); }
  static std::string of(Layout x) { return enumerator("Layout", static_cast<int>(x)); }
  static std::string of(Quantize x) { return enumerator("Quantize", static_cast<int>(x)); }
  static std::string of(RangeMethod x) { return enumerator("RangeMethod", static_cast<int>(x)); }
  static std::string of(Target x) { return enumerator("Target", static_cast<int>(x)); }
  static std::string of(const Normalization& x) { return braces(x.mean, x.deviation); }
  static std::string of(const ScaleAndZeroPoint& x) { return braces(x.scale, x.zero_point); }

  static std::string of(float number) {
    if (std::isfinite(number)) return float_literal(number);
    const std::string limits = "std::numeric_limits<float>::";
    return std::isnan(number) ? limits + "quiet_NaN()"
                              : (number > 0 ? "" : "-") + limits + "infinity()";
  }

  static std::string of(double number) {
    if (!std::isfinite(number)) return of(static_cast<float>(number));
    std::ostringstream out;
    out << std::showpoint << std::setprecision(std::numeric_limits<double>::max_digits10) << number;
    return out.str();
  }

  static std::string of(const CacheOptions& x) {
    return "onnx2lite::CacheOptions" +
           braces(x.places, x.prefill_length, x.is_for_litert_lm, x.context_length);
  }

  static std::string of(const AudioOptions& x) {
    return "onnx2lite::AudioOptions" +
           braces(x.extractor, x.sampling_rate, x.bands, x.frame_length, x.hop_length, x.max_length,
                  x.padding_value, x.normalizes_mean, x.normalizes_variance, x.mean, x.deviation);
  }

  static std::string of(FeatureExtractor x) {
    return enumerator("FeatureExtractor", static_cast<int>(x));
  }

  template <class T, class = std::enable_if_t<std::is_integral_v<T>>>
  static std::string of(T number) {
    return std::to_string(number);
  }

  template <class T>
  static std::string of(const Named<T>& setting) {
    return braces(setting.name, setting.value);
  }

  template <class T>
  static std::string of(const std::optional<T>& value) {
    return value ? of(*value) : "std::nullopt";
  }

  template <class T>
  static std::string of(const std::vector<T>& list) {
    std::string text;
    for (const T& element : list) text.append(text.empty() ? "" : ", ").append(of(element));
    return "{" + text + "}";
  }

  template <class First, class... Rest>
  static std::string braces(const First& first, const Rest&... rest) {
    return "{" + (of(first) + ... + (", " + of(rest))) + "}";
  }
};

}  // namespace

std::vector<std::string> option_statements(const Settings& settings) {
  const Settings defaults;
  std::vector<std::string> lines;
  const auto assign = [&](const std::string& field, const auto& value, const auto& usual) {
    if (Spelling::of(value) != Spelling::of(usual))
      lines.push_back(field + " = " + Spelling::of(value) + ";");
  };
#define ONNX2LITE_ASSIGN(field) assign(#field, settings.field, defaults.field)
  ONNX2LITE_ASSIGN(options.shapes);
  ONNX2LITE_ASSIGN(options.dims);
  ONNX2LITE_ASSIGN(options.batch);
  ONNX2LITE_ASSIGN(options.signatures);
  ONNX2LITE_ASSIGN(options.values);
  ONNX2LITE_ASSIGN(options.inputs);
  ONNX2LITE_ASSIGN(options.outputs);
  ONNX2LITE_ASSIGN(options.io_layout);
  ONNX2LITE_ASSIGN(options.layouts);
  ONNX2LITE_ASSIGN(options.input_types);
  ONNX2LITE_ASSIGN(options.output_types);
  ONNX2LITE_ASSIGN(options.states);
  ONNX2LITE_ASSIGN(options.fixed_nms);
  ONNX2LITE_ASSIGN(options.allow_empty_batch);
  ONNX2LITE_ASSIGN(options.target);
  ONNX2LITE_ASSIGN(options.runtime_version);
  ONNX2LITE_ASSIGN(options.group_conv);
  ONNX2LITE_ASSIGN(options.allow_float16);
  ONNX2LITE_ASSIGN(options.winograd);
  ONNX2LITE_ASSIGN(options.allow_custom);
  ONNX2LITE_ASSIGN(options.allow_narrowing);
  ONNX2LITE_ASSIGN(options.allow_newer_opset);
  ONNX2LITE_ASSIGN(options.cpu);
  ONNX2LITE_ASSIGN(options.max_arena);
  ONNX2LITE_ASSIGN(options.strip);
  ONNX2LITE_ASSIGN(options.fused_lstm);
  ONNX2LITE_ASSIGN(options.quantize);
  ONNX2LITE_ASSIGN(options.block_size);
  ONNX2LITE_ASSIGN(options.integer_only);
  ONNX2LITE_ASSIGN(options.keep_float);
  ONNX2LITE_ASSIGN(options.split_outputs);
  ONNX2LITE_ASSIGN(options.normalizations);
  ONNX2LITE_ASSIGN(options.input_scales);
  ONNX2LITE_ASSIGN(options.kv_cache);
  ONNX2LITE_ASSIGN(options.audio);
  ONNX2LITE_ASSIGN(options.limits.nesting);
  ONNX2LITE_ASSIGN(options.limits.rank);
  ONNX2LITE_ASSIGN(options.limits.nodes);
  ONNX2LITE_ASSIGN(options.limits.folded_bytes);
  ONNX2LITE_ASSIGN(options.debugging.disabled_rules);
  ONNX2LITE_ASSIGN(options.debugging.stop_after);
#undef ONNX2LITE_ASSIGN
  if (settings.options.kv_cache && !settings.options.kv_cache->encoder.empty())
    lines.emplace_back(
        "// The program sets options.kv_cache->encoder, and decoder_without_past unless it is "
        "merged.");
  if (settings.new_tokens)
    lines.emplace_back(
        "// The program sets options.kv_cache->generation, as read_generation() gives it.");
  if (settings.has_metadata())
    lines.emplace_back(
        "// The program sets options.task to TaskOptions that can write an archive.");
  if (settings.samples.empty()) return lines;
  lines.emplace_back("// The program sets options.calibration to a Calibration with its samples.");
  assign("// calibration.method", settings.range_method, defaults.range_method);
  assign("// calibration.corrects_biases", settings.corrects_biases, defaults.corrects_biases);
  assign("// calibration.target_sqnr", settings.target_sqnr, defaults.target_sqnr);
  return lines;
}

}  // namespace onnx2lite::command
