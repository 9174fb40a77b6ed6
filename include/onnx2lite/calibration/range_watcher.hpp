// Gathers the ranges of a graph's tensors as samples run.
#pragma once

#include "onnx2lite/calibration/masks.hpp"
#include "onnx2lite/calibration/runner.hpp"
#include "onnx2lite/calibration/statistics.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The least and the largest value of each channel of a tensor.
struct ChannelRanges {
  static constexpr int64_t kMostChannels = 1 << 16;

  std::vector<float> low;
  std::vector<float> high;
  /// Over the even samples and over the odd ones, which tells how far the extremes can be trusted.
  std::vector<ChannelRanges> halves;

  void add(const float* lows, const float* highs, std::size_t channels) {
    low.resize(channels, FLT_MAX);
    high.resize(channels, -FLT_MAX);
    const auto count = static_cast<int64_t>(channels);
    simd::transform(low.data(), lows, count, low.data(),
                    [](auto a, auto b) { return simd::min(a, b); });
    simd::transform(high.data(), highs, count, high.data(),
                    [](auto a, auto b) { return simd::max(a, b); });
  }

  void add(const ChannelRanges& other) {
    if (!other.low.empty()) add(other.low.data(), other.high.data(), other.low.size());
  }
};

/// 0 unless the last axis has a known and moderate length.
inline std::size_t channel_count(Value x) {
  const Dim channels = x.rank() > 0 ? x.dim(-1) : 0;
  const bool is_moderate = channels.is_known() && channels.number() <= ChannelRanges::kMostChannels;
  return is_moderate ? static_cast<std::size_t>(channels.number()) : 0;
}

/// Raises the scores that lie so far below the best of their lane that they get no weight.
inline Span<const float> scores_that_count(Arena& arena, Span<const float> scores, int64_t length) {
  const Span<float> result = new_floats(arena, scores.size());
  for (int64_t first = 0; first < scores.size(); first += length) {
    const float floor = simd::extremes_of(&scores[first], length).high - kWeightless;
    simd::transform(&scores[first], length, &result[first],
                    [floor](simd::Float4 score) { return simd::max(score, simd::splat(floor)); });
  }
  return result;
}

class RangeWatcher final : public Watcher {
 public:
  /// The sums of inputs go to `totals`, by tensor id, after each run.
  explicit RangeWatcher(std::map<int, TensorStatistics>& totals) : totals_(&totals) {}

  void see_tensor(Arena& arena, Value tensor, Value value) override {
    const Span<const float> values = floats_in(arena, *value->constant);
    const bool has_scores =
        tensor->uses == 1 && tensor->reader && tensor->reader->is(Builtin::Softmax);
    seen_[tensor->id].histogram.add(
        has_scores ? scores_that_count(arena, values, value.dim(-1).number()) : values);
    const std::size_t channels = channel_count(tensor);
    ChannelRanges& ranges = channels_[sample % 2][tensor->id];
    for (const float* row = values.begin(); channels > 0 && row != values.end(); row += channels)
      ranges.add(row, row, channels);
  }

  void see_input(Arena& arena, const Node& reader, Value value) override {
    TensorStatistics& seen = seen_[reader.output()->id];
    seen.input_sums.resize(static_cast<std::size_t>(value.dim(-1).number()));
    const Span<const float> values = floats_in(arena, *value->constant);
    for (const float* x = values.begin(); x != values.end(); ++seen.rows) {
      for (double& sum : seen.input_sums) sum += *x++;
    }
  }

  void conclude() override {
    for (auto& [id, seen] : seen_) {
      TensorStatistics& total = (*totals_)[id];
      total.input_sums.resize(seen.input_sums.size());
      total.rows += std::exchange(seen.rows, 0);
      for (std::size_t c = 0; c < seen.input_sums.size(); ++c)
        total.input_sums[c] += std::exchange(seen.input_sums[c], 0);
    }
  }

  uint64_t bytes_held() const override { return seen_.size() * Histogram::kBytes; }

  /// At the end, hands over what does not depend on the order of the samples.
  void add_ranges(std::map<int, ChannelRanges>& channels) {
    for (auto& [id, seen] : seen_) (*totals_)[id].histogram.add(std::move(seen.histogram));
    for (const std::size_t half : {0U, 1U}) {
      for (const auto& [id, ranges] : channels_[half]) {
        channels[id].add(ranges);
        channels[id].halves.resize(2);
        channels[id].halves[half].add(ranges);
      }
    }
  }

 private:
  std::map<int, TensorStatistics>* totals_;
  std::map<int, TensorStatistics> seen_;
  std::map<int, ChannelRanges> channels_[2];  ///< See ChannelRanges::halves.
};

ONNX2LITE_DETAIL_END
