// How far the outputs of a quantized model lie from those of the float one.
#pragma once

#include <numeric>

#include "onnx2lite/calibration/output_parts.hpp"

ONNX2LITE_DETAIL_BEGIN

/// What the float model gave at one output for one sample.
struct ExpectedOutput {
  /// Of more than `most` elements, it keeps about so many. Their distance shares no factor with any
  /// axis, so they come from all rows and channels.
  ExpectedOutput(Span<const float> all, const OutputParts& joined, int64_t most)
      : size(all.size()) {
    step = std::max<int64_t>((size + most - 1) / most, 1);
    while (std::gcd(step, size) > 1) ++step;
    values.reserve(static_cast<std::size_t>(size / step + 1));
    for (int64_t i = 0; i < size; i += step) {
      values.push_back(all[i]);
      if (joined.has_several()) parts.push_back(joined.part_at(i));
    }
  }

  int64_t size;
  int64_t step = 1;
  std::vector<float> values;
  std::vector<uint8_t> parts;  ///< Of each value. Empty if the output is one part.
};

/// The energy of each part of each output and of its error, over some samples.
class Errors {
 public:
  static constexpr double kExact = 200;

  /// The part that is furthest off.
  struct Worst {
    int output = 0;
    std::optional<int> part;  ///< Only if the output has several.
    double sqnr_db = kExact;
  };

  explicit Errors(std::size_t outputs = 0) : outputs_(outputs) {}

  void add(std::size_t output, const ExpectedOutput& expected, Span<const float> actual) {
    std::vector<Energy>& parts = outputs_[output];
    const std::size_t last = expected.parts.empty()
                                 ? 0
                                 : *std::max_element(expected.parts.begin(), expected.parts.end());
    parts.resize(std::max(parts.size(), last + 1));
    if (actual.size() != expected.size) {
      parts[0].noise = HUGE_VAL;
      return;
    }
    const float* found = actual.data();
    for (std::size_t i = 0; i < expected.values.size(); ++i) {
      parts[expected.parts.empty() ? 0 : expected.parts[i]].add(
          expected.values[i], found[static_cast<int64_t>(i) * expected.step]);
    }
  }

  void add(const Errors& other) {
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      const std::vector<Energy>& more = other.outputs_[i];
      outputs_[i].resize(std::max(outputs_[i].size(), more.size()));
      for (std::size_t k = 0; k < more.size(); ++k) outputs_[i][k].add(more[k]);
    }
  }

  /// Of a whole output. Nothing if it comes after an operator that the interpreter lacks.
  std::optional<double> sqnr_db(std::size_t output) const {
    if (output >= outputs_.size() || outputs_[output].empty()) return {};
    Energy whole;
    for (const Energy& part : outputs_[output]) whole.add(part);
    return whole.sqnr_db();
  }

  Worst worst() const {
    Worst worst;
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      const std::vector<Energy>& parts = outputs_[i];
      for (std::size_t k = 0; k < parts.size(); ++k) {
        if (parts[k].sqnr_db() >= worst.sqnr_db) continue;
        worst = {static_cast<int>(i), std::nullopt, parts[k].sqnr_db()};
        if (parts.size() > 1) worst.part = static_cast<int>(k);
      }
    }
    return worst;
  }

  double least_db() const { return worst().sqnr_db; }

  /// Noise over signal, averaged over the parts and summed over the outputs. That of separate
  /// roundings adds up.
  double noise() const {
    double total = 0;
    for (const std::vector<Energy>& parts : outputs_) {
      for (const Energy& part : parts) total += part.share() / static_cast<double>(parts.size());
    }
    return total;
  }

 private:
  struct Energy {
    double signal = 0;
    double noise = 0;

    void add(double right, double found) {
      // Masks and infinities that agree would drown out every error beside them.
      if (!(std::fabs(right) < 1e30) && (right == found || std::isnan(right))) return;
      signal += right * right;
      noise += (found - right) * (found - right);
    }

    void add(const Energy& other) {
      signal += other.signal;
      noise += other.noise;
    }

    double share() const { return noise == 0 ? 0 : noise / signal < 1e20 ? noise / signal : 1e20; }
    double sqnr_db() const { return std::min(-10 * std::log10(share()), kExact); }
  };

  std::vector<std::vector<Energy>> outputs_;  ///< One that was not measured has no parts.
};

/// As in "the output 'y'", or "part 2 of the concatenated output 'y'".
inline std::string_view name_of(const Errors::Worst& worst, const Graph& graph) {
  const Quoted output{graph.output_ports[worst.output].name};
  return worst.part ? format(graph.arena,
                             {"part ", *worst.part + 1, " of the concatenated output ", output})
                    : format(graph.arena, {"the output ", output});
}

ONNX2LITE_DETAIL_END
