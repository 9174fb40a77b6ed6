// How an image is prepared, by the files of Transformers and of timm. Needs nlohmann_json.
#pragma once

#include "onnx2lite/task/settings.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace task {

class ImageSettingsReader {
 public:
  ImageSettingsReader(SettingsFolder& folder, TaskSettings& settings)
      : folder_(folder), settings_(settings) {}

  void run() {
    const Json& config = folder_.json("config.json");
    // Optimum writes timm's settings at the top.
    const Json& timm = config.contains("pretrained_cfg") ? config["pretrained_cfg"] : config;
    find_processor();
    const std::optional<Normalization> of_processor = processor_normalization();
    const std::optional<Normalization> of_timm = timm_normalization(timm);
    const Normalization& given = settings_.normalization;
    const bool is_needed = given.mean.empty() || given.deviation.empty();
    if (is_needed && of_processor && of_timm && !agree(*of_processor, *of_timm))
      folder_.fail(file_ + " and config.json differ on the normalization; give --mean and --std");
    if (of_processor) offer_normalization(settings_, *of_processor, file_);
    if (of_timm) offer_normalization(settings_, *of_timm, "config.json");
    read_processor_size();
    const Json& size = member(timm, "input_size");
    if (size.is_array() && size.size() == 3) offer_size(settings_, size[1], size[2]);
    settings_.options.takes_bgr |=
        flag("do_flip_channel_order", flag("do_flip_channels", is_of("MobileViT")));
  }

 private:
  /// Transformers 5 saves a processor's parts in one file, and prefers that.
  void find_processor() {
    processor_ = member(folder_.json(file_), "image_processor");
    if (processor_.is_object()) return;
    file_ = "preprocessor_config.json";
    processor_ = folder_.json(file_);
  }

  const Json& setting(const char* key) const { return member(processor_, key); }

  bool flag(const char* key, bool absent) {
    const Json& given = setting(key);
    if (!given.is_null() && !given.is_boolean())
      folder_.fail(file_ + " has the " + key + " " + given.dump() + ", not true or false");
    return given.is_boolean() ? given.get<bool>() : absent;
  }

  /// Some classes have other defaults. MobileViT's has no normalization, and gives BGR.
  bool is_of(const char* model) const {
    const std::string type =
        text_of(setting("image_processor_type")) + text_of(setting("feature_extractor_type"));
    return type.rfind(model, 0) == 0;
  }

  /// For each colour. Empty unless it is one number, or a list of one or three.
  static std::vector<double> numbers_in(const Json& json) {
    std::vector<double> numbers;
    for (const Json& one : json) {
      if (!one.is_number() || json.is_object()) return {};
      numbers.push_back(one.get<double>());
    }
    if (numbers.size() == 1) numbers.resize(3, double{numbers[0]});
    return numbers.size() == 3 ? numbers : std::vector<double>();
  }

  /// Of (pixel * factor - mean) / deviation.
  static std::optional<Normalization> for_raw_pixels(double factor, const std::vector<double>& mean,
                                                     const std::vector<double>& deviation) {
    Normalization raw;
    for (const double number : mean) raw.mean.push_back(static_cast<float>(number / factor));
    for (const double number : deviation)
      raw.deviation.push_back(static_cast<float>(number / factor));
    const auto is_finite = [](float number) { return std::isfinite(number); };
    const bool is_whole = !mean.empty() && !deviation.empty() && all_of(raw.mean, is_finite) &&
                          all_of(raw.deviation, is_finite);
    return is_whole ? std::optional(raw) : std::nullopt;
  }

  /// Nothing where it leaves the numbers to its class, or has code of its own.
  std::optional<Normalization> processor_normalization() {
    const Json& own_code = setting("auto_map");
    if (!processor_.is_object() || own_code.contains("AutoImageProcessor") ||
        own_code.contains("AutoFeatureExtractor"))
      return {};
    const Json& given_factor = setting("rescale_factor");
    if (!given_factor.is_null() && !given_factor.is_number()) return {};
    double factor = given_factor.is_number() ? given_factor.get<double>() : 1.0 / 255;
    const bool rescales = flag("do_rescale", true);
    if (!rescales) factor = 1;
    const bool normalizes = flag("do_normalize", !is_of("MobileViT") && !is_of("RTDetr"));
    std::vector<double> mean = numbers_in(normalizes ? setting("image_mean") : Json(0));
    std::vector<double> deviation = numbers_in(normalizes ? setting("image_std") : Json(1));
    // EfficientNet's processor may subtract 1 after rescaling, and divide once more at the end.
    if (rescales && flag("rescale_offset", false)) {
      for (double& number : mean) number += 1;
    }
    if (flag("include_top", is_of("EfficientNet"))) {
      const std::vector<double> again = numbers_in(setting("image_std"));
      if (again.empty()) return {};
      for (std::size_t i = 0; i < deviation.size(); ++i) deviation[i] *= again[i];
    }
    return for_raw_pixels(factor, mean, deviation);
  }

  static std::optional<Normalization> timm_normalization(const Json& timm) {
    return for_raw_pixels(1.0 / 255, numbers_in(member(timm, "mean")),
                          numbers_in(member(timm, "std")));
  }

  static bool agree(const Normalization& a, const Normalization& b) {
    const auto is_near = [](float x, float y) { return std::abs(x - y) < 0.01F; };
    return std::equal(a.mean.begin(), a.mean.end(), b.mean.begin(), is_near) &&
           std::equal(a.deviation.begin(), a.deviation.end(), b.deviation.begin(), is_near);
  }

  /// A shortest edge alone leaves the other open, unless a square is then cut out.
  void read_processor_size() {
    const bool crops = flag("do_center_crop", processor_.contains("crop_size"));
    if (!crops && !flag("do_resize", true)) return;
    const Json& size = setting(crops ? "crop_size" : "size");
    offer_size(settings_, member(size, "height"), member(size, "width"));
    if (size.is_number() && (crops || !processor_.contains("max_size")))
      offer_size(settings_, size, size);
    if (processor_.contains("crop_pct"))
      offer_size(settings_, member(size, "shortest_edge"), member(size, "shortest_edge"));
  }

  SettingsFolder& folder_;
  TaskSettings& settings_;
  std::string file_ = "processor_config.json";  ///< That has the processor.
  Json processor_;
};

}  // namespace task
ONNX2LITE_DETAIL_END
