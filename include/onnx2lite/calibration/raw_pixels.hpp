// Tells whether samples are the raw pixels that a folded normalization takes.
#pragma once

#include "onnx2lite/ir/named_settings.hpp"
#include "onnx2lite/ir/values.hpp"
#include "onnx2lite/support/range.hpp"

ONNX2LITE_DETAIL_BEGIN

inline constexpr const char* kUnitPixels =
    "--mean and --std look meant for pixels from 0 to 1; for pixels from 0 to 255, multiply both "
    "by 255";

inline bool is_meant_for_unit_pixels(const Normalization& normalization) {
  const auto is_fraction = [](float number) { return number > 0 && number < 1; };
  return any_of(normalization.mean, is_fraction) &&
         all_of(normalization.mean, [](float mean) { return mean < 1; }) &&
         all_of(normalization.deviation, is_fraction);
}

/// Whether samples within `seen` have been through the normalization already.
inline bool look_normalized(Range seen, const Normalization& normalization, const Shape& shape) {
  constexpr double kLargestNormalized = 8;
  constexpr double kLeastPixelDeviation = 32;
  const auto least = [](const std::vector<float>& numbers, double absent) -> double {
    return numbers.empty() ? absent : *std::min_element(numbers.begin(), numbers.end());
  };
  const double mean = least(normalization.mean, 0);
  const double deviation = least(normalization.deviation, 1);
  // Quiet sound and dim images of 16 bits fill as small a share, but with larger numbers.
  const bool is_sliver = deviation >= kLeastPixelDeviation &&
                         seen.high - seen.low < deviation / 4 &&
                         seen.magnitude() <= kLargestNormalized;
  // Resizing may undershoot black, but by less.
  const bool has_colours = shape.size() == 4 && (shape[1] == 3 || shape[3] == 3);
  const bool is_below_black = has_colours && mean >= deviation && seen.low < -0.75 * mean;
  return is_sliver || is_below_black;
}

/// Turns a normalized sample back into pixels, where the input's scale shows that this is meant:
/// they then fill most of its 256 steps. `shape` is the sample's.
inline void restore_pixels(const Graph& graph, int input, const Array& sample, const Shape& shape) {
  const Port& port = graph.input_ports[input];
  const auto* qparams = setting_for(graph.options().input_scales, port.name);
  if (!port.is_normalized || !qparams) return;
  const Normalization& normalization = *setting_for(graph.options().normalizations, port.name);
  if (normalization.mean.size() > 1 || normalization.deviation.size() != 1) return;
  Range seen;
  for (int64_t i = 0; i < sample.size(); ++i) seen = seen.with(sample.real(i));
  const double deviation = normalization.deviation[0];
  const double steps = (seen.high - seen.low) * deviation / qparams->scale;
  if (!look_normalized(seen, normalization, shape) || steps < 128 || steps > 256) return;
  const double mean = normalization.mean.empty() ? 0 : normalization.mean[0];
  for (int64_t i = 0; i < sample.size(); ++i) sample.set_real(i, sample.real(i) * deviation + mean);
}

/// `seen` is the range of the samples of an input that is normalized.
inline void require_raw_pixels(Arena& arena, const Graph& graph, int input, Range seen) {
  constexpr double kFarAboveOne = 32;
  const Quoted name{graph.input_ports[input].name};
  const Normalization& normalization = *setting_for(graph.options().normalizations, name.name);
  if (is_meant_for_unit_pixels(normalization) && seen.low >= 0 && seen.high > kFarAboveOne)
    refuse(arena, ErrorCode::InvalidOption,
           {"the samples for ", name, " reach ", seen.high, ", but ", kUnitPixels});
  if (look_normalized(seen, normalization, graph.main.inputs[input].shape()))
    refuse(arena, ErrorCode::InvalidOption,
           {"the samples for ", name, " lie from ", seen.low, " to ", seen.high,
            " and look normalized already; with --fold-normalization, give raw pixels"});
}

ONNX2LITE_DETAIL_END
