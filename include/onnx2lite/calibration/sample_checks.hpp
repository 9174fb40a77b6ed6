// Tells samples that are of no use: those that do not vary, and those that are not the raw pixels
// that a folded normalization takes.
#pragma once

#include <vector>

#include "onnx2lite/ir/ports.hpp"

ONNX2LITE_DETAIL_BEGIN

inline constexpr const char* kUseRealSamples =
    "; calibrate with inputs like those that the model will get";

/// How the samples of one input vary.
class Variation {
 public:
  void add(const Array& values, const Shape& shape) {
    if (!range_.is_finite()) find_channel_axes(shape);
    for (int64_t i = 0; i < values.size(); ++i) range_ = range_.with(values.real(i));
    for (Channels& channels : axes_) channels.add(values, shape);
  }

  /// Unknown before the first sample.
  Range range() const { return range_; }

  bool is_one_value() const { return range_.is_finite() && range_.low == range_.high; }
  bool has_several_values() const { return range_.is_finite() && range_.low != range_.high; }

  /// The number of channels if each is one value, as in a black image once it is normalized.
  /// Else 0.
  int64_t flat_channels() const {
    for (const Channels& channels : axes_) {
      if (channels.are_flat && has_several_values()) return channels.count;
    }
    return 0;
  }

 private:
  /// One axis, taken for that of the channels.
  struct Channels {
    int axis = 0;
    int64_t count = 0;
    std::vector<double> first_values;
    bool are_flat = true;

    void add(const Array& values, const Shape& shape) {
      are_flat &= shape[axis] == count;
      const int64_t stride = product(shape.from(axis + 1)).number();
      for (int64_t i = 0; are_flat && i < values.size(); ++i) {
        const auto channel = static_cast<std::size_t>(i / stride % count);
        if (channel == first_values.size()) first_values.push_back(values.real(i));
        are_flat = values.real(i) == first_values[channel];
      }
    }
  };

  /// A few equal numbers in a row may be chance.
  void find_channel_axes(const Shape& shape) {
    constexpr int64_t kLeastPositions = 16;
    for (int axis = 0; shape.size() > 2 && axis < shape.size(); ++axis) {
      const int64_t count = shape[axis].number();
      if (count > 1 && product(shape).number() / count >= kLeastPositions)
        axes_.push_back({axis, count, {}, true});
    }
  }

  Range range_;
  std::vector<Channels> axes_;
};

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
  const auto* pinned = setting_for(graph.options().input_scales, port.name);
  if (!port.is_normalized || !pinned) return;
  const Normalization& normalization = *setting_for(graph.options().normalizations, port.name);
  if (normalization.mean.size() > 1 || normalization.deviation.size() != 1) return;
  Range seen;
  for (int64_t i = 0; i < sample.size(); ++i) seen = seen.with(sample.real(i));
  const double deviation = normalization.deviation[0];
  const double steps = (seen.high - seen.low) * deviation / pinned->scale;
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
