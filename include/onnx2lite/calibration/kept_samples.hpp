// The samples that stay in memory, to choose by and to measure on.
#pragma once

#include "onnx2lite/calibration/samples.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Keeps a bounded number. They are spread evenly over samples that come sorted, or in turns.
class KeptSamples {
 public:
  struct Entry {
    Sample sample;
    uint32_t rank = 0;  ///< Those of the highest are dropped first.
    /// Of the float model, as far as it runs.
    std::vector<std::optional<std::vector<float>>> outputs = {};
  };
  using List = std::vector<Entry*>;

  /// Of a sequence, it keeps the start.
  explicit KeptSamples(bool is_sequence) : is_sequence_(is_sequence) {}

  void add(const Sample& sample) {
    constexpr uint32_t kGoldenRatio = 0x9E3779B9;
    const auto number = static_cast<uint32_t>(seen_++);
    entries_.push_back({sample, is_sequence_ ? number : number * kGoldenRatio});
    bytes_ += size_of(sample);
    while (is_overfull()) {
      const auto last =
          std::max_element(entries_.begin(), entries_.end(),
                           [](const Entry& a, const Entry& b) { return a.rank < b.rank; });
      bytes_ -= size_of(last->sample);
      entries_.erase(last);
    }
  }

  uint64_t seen() const { return seen_; }

  List all() { return part(0, entries_.size()); }

  /// Those that the rounding of weights is fitted to, and those that it has not seen.
  List fitted() { return is_split() ? part(entries_.size() / 2, entries_.size()) : all(); }
  List held_out() { return is_split() ? part(0, entries_.size() / 2) : all(); }

  /// One in `share` of them, for a quick comparison. They are among those held out.
  List few(std::size_t share) {
    return part(0, std::max(entries_.size() / share, std::min<std::size_t>(entries_.size(), 4)));
  }

 private:
  static uint64_t size_of(const Sample& sample) {
    uint64_t bytes = 0;
    for (const std::vector<uint8_t>& input : sample.bytes) bytes += input.size();
    return bytes;
  }

  /// Small samples tell little each, and are quick to run.
  bool is_overfull() const {
    const std::size_t count = entries_.size();
    return count > 512 || (count > 64 && bytes_ > (1 << 20)) || (count > 8 && bytes_ > (256 << 20));
  }

  bool is_split() const { return !is_sequence_ && entries_.size() >= 16; }

  List part(std::size_t first, std::size_t last) {
    List list;
    for (Entry& entry : entries_) list.push_back(&entry);
    std::sort(list.begin(), list.end(),
              [](const Entry* a, const Entry* b) { return a->rank < b->rank; });
    return {list.data() + first, list.data() + last};
  }

  bool is_sequence_;
  std::vector<Entry> entries_;
  uint64_t seen_ = 0;
  uint64_t bytes_ = 0;
};

/// Hands a list to a Runner.
inline auto each_of(const KeptSamples::List& list) {
  return [&list, next = std::size_t{0}](Sample& sample) mutable {
    if (next == list.size()) return false;
    sample = list[next++]->sample;
    return true;
  };
}

ONNX2LITE_DETAIL_END
