// The samples that stay in memory, to choose by and to measure on.
#pragma once

#include "onnx2lite/calibration/output_errors.hpp"
#include "onnx2lite/calibration/samples.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Keeps a bounded number. They are spread evenly over samples that come sorted, or in turns.
class KeptSamples {
 public:
  struct Entry {
    Sample sample;
    uint32_t rank = 0;  ///< Those of the highest are dropped first.
    /// Of the float model, as far as it runs.
    std::vector<std::optional<ExpectedOutput>> outputs = {};
  };
  using List = std::vector<Entry*>;

  /// Of a sequence, it keeps the start.
  explicit KeptSamples(bool is_sequence) : is_sequence_(is_sequence) {}

  void add(const Sample& sample) {
    constexpr uint32_t kGoldenRatio = 0x9E3779B9;
    const auto number = static_cast<uint32_t>(seen_++);
    entries_.push_back({sample, is_sequence_ ? number : number * kGoldenRatio});
    bytes_ += sample.size_in_bytes();
    while (is_overfull()) {
      const auto last =
          std::max_element(entries_.begin(), entries_.end(),
                           [](const Entry& a, const Entry& b) { return a.rank < b.rank; });
      bytes_ -= last->sample.size_in_bytes();
      entries_.erase(last);
    }
  }

  uint64_t seen() const { return seen_; }

  List all() { return part(0, entries_.size()); }

  /// Those that the rounding of weights is fitted to, and those that it has not seen.
  List fitted() { return is_split() ? part(entries_.size() / 2, entries_.size()) : all(); }
  List held_out() { return is_split() ? part(0, entries_.size() / 2) : all(); }

  /// One in `share` of them, for a comparison, and fewer if each run has a high `cost` in
  /// multiply-accumulates. Those that are held out come first.
  List few(std::size_t share, double cost) {
    constexpr double kCostOfComparison = 50e9;  // About two seconds.
    const std::size_t wanted = std::max<std::size_t>(entries_.size() / share, 4);
    const double affordable = std::max(kCostOfComparison / std::max(cost, 1.0), 1.0);
    return part(0, static_cast<std::size_t>(std::min(
                       static_cast<double>(std::min(wanted, entries_.size())), affordable)));
  }

  /// Copies of two, which outlive the others.
  std::vector<Sample> examples() {
    std::vector<Sample> copies;
    for (const Entry* entry : part(0, std::min<std::size_t>(entries_.size(), 2)))
      copies.push_back(entry->sample);
    return copies;
  }

 private:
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
