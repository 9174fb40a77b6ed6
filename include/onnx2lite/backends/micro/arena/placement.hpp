// Gives each lifetime an offset, so that those that meet do not overlap and the last ends early.
#pragma once

#include "onnx2lite/backends/micro/arena/lifetimes.hpp"

ONNX2LITE_DETAIL_BEGIN

class Placement {
 public:
  Placement(Arena& arena, const Lifetimes& lifetimes)
      : arena_(arena), all_(lifetimes.all), bound_(lifetimes.peak()) {}

  /// Tries several orders, and leaves the best. Returns where the last lifetime ends.
  int64_t run() {
    // The orders by size, the largest first, compare each lifetime with all others.
    constexpr int kMostSorted = 4096;
    attempt(all_, Strategy::FromBothEnds);
    attempt(all_, Strategy::InTime);
    if (all_.size() <= kMostSorted) {
      attempt_by([](const Lifetime& one) { return -one.bytes; });
      attempt_by([](const Lifetime& one) { return -one.bytes * (one.last - one.first + 1); });
    }
    for (int i = 0; i < all_.size(); ++i) all_[i]->offset = best_[i];
    return least_;
  }

 private:
  enum class Strategy { FromBothEnds, InTime, Sorted };

  void attempt_by(int64_t (*key)(const Lifetime&)) {
    const Span<Lifetime*> order = arena_.copy(all_);
    Lifetimes::sort_by(arena_, order, key);
    attempt(order, Strategy::Sorted);
  }

  void attempt(Span<Lifetime* const> order, Strategy strategy) {
    if (least_ == bound_) return;
    placed_.clear();
    const Lifetime* previous = nullptr;
    for (Lifetime* next : order) {
      if (next->is_scratch) continue;
      // Along a chain, each result goes to the end that its operand does not lie at.
      const bool goes_high = strategy == Strategy::FromBothEnds && previous &&
                             previous->offset + previous->end() < bound_;
      if (strategy != Strategy::Sorted) forget_before(next->first);
      place(*next, goes_high);
      previous = next;
    }
    const int64_t end = place_scratch();
    if (end >= least_) return;
    least_ = end;
    for (int i = 0; i < all_.size(); ++i) best_[i] = all_[i]->offset;
  }

  /// TFLite Micro places these itself, each as low as it fits. Returns the end of all.
  int64_t place_scratch() {
    int64_t end = 0;
    placed_.clear();
    for (Lifetime* next : all_) {
      forget_before(next->first);
      next->is_scratch ? place(*next, false) : remember(*next);
      end = std::max(end, next->end());
    }
    return end;
  }

  /// Keeps `placed_` in the order of the offsets.
  void remember(Lifetime& next) {
    placed_.push_back(&next);
    for (int i = placed_.size() - 1; i > 0 && placed_[i - 1]->offset > next.offset; --i)
      std::swap(placed_[i - 1], placed_[i]);
  }

  /// In the order of time, what has ended meets nothing later.
  void forget_before(int time) {
    int kept = 0;
    for (Lifetime* one : placed_) {
      if (one->last >= time) placed_[kept++] = one;
    }
    placed_.resize(kept);
  }

  void place(Lifetime& next, bool goes_high) {
    int64_t free_from = 0;
    next.offset = -1;
    const auto consider = [&](int64_t free_to) {
      if (free_to - free_from >= next.bytes && (goes_high || next.offset < 0))
        next.offset = goes_high ? free_to - next.bytes : free_from;
    };
    for (const Lifetime* other : placed_) {
      if (!other->meets(next)) continue;
      consider(other->offset);
      free_from = std::max(free_from, other->end());
    }
    consider(bound_);
    if (next.offset < 0) next.offset = free_from;
    remember(next);
  }

  Arena& arena_;
  Span<Lifetime* const> all_;
  int64_t bound_;  ///< No placement ends before this.
  Vector<Lifetime*> placed_{arena_};
  Span<int64_t> best_ = arena_.array<int64_t>(all_.size());
  int64_t least_ = INT64_MAX;
};

ONNX2LITE_DETAIL_END
