// Gives each lifetime an offset, so that those that meet do not overlap and the arena is small.
#pragma once

#include "onnx2lite/backends/micro/arena/lifetimes.hpp"

ONNX2LITE_DETAIL_BEGIN

/// What the interpreter needs beside the tensors and their scratch.
struct Overhead {
  int64_t lasting = 0;    ///< At the arena's end.
  int64_t temporary = 0;  ///< Where the tensors will lie, until they do.
};

class Placement {
 public:
  /// `overheads` are by kernels. The placement is chosen for those of `cpu`.
  Placement(Arena& arena, const Lifetimes& lifetimes, const Overhead* overheads, Cpu cpu)
      : arena_(arena), lifetimes_(lifetimes), overheads_(overheads) {
    least_.cpu = cpu;
  }

  /// Tries several orders, and leaves the best.
  ArenaSize run() {
    // The orders by size, the largest first, compare each lifetime with all others.
    constexpr int kMostSorted = 4096;
    // Scratch first takes what gaps there are. Then room is left for it.
    for (const bool leaves_room : {false, true}) {
      leaves_room_ = leaves_room;
      bound_ = leaves_room ? lifetimes_.peak() : lifetimes_.peak_of_tensors;
      attempt(all_, Strategy::FromBothEnds);
      attempt(all_, Strategy::InTime);
      if (all_.size() > kMostSorted) continue;
      attempt_by([](const Lifetime& one) { return -one.bytes; });
      attempt_by([](const Lifetime& one) { return -one.bytes * (one.last - one.first + 1); });
      bound_ = std::max(bound_, lifetimes_.advised_top);
      if (!lifetimes_.advised_order.empty()) attempt(lifetimes_.advised_order, Strategy::Advised);
    }
    for (int i = 0; i < all_.size(); ++i) all_[i]->offset = best_[i];
    return least_;
  }

 private:
  enum class Strategy { FromBothEnds, InTime, Sorted, Advised };

  void attempt_by(int64_t (*key)(const Lifetime&)) {
    if (is_perfect_) return;
    const Span<Lifetime*> order = arena_.copy(all_);
    Lifetimes::sort_by(arena_, order, key);
    attempt(order, Strategy::Sorted);
  }

  void attempt(Span<Lifetime* const> order, Strategy strategy) {
    if (is_perfect_) return;
    placed_.clear();
    const Lifetime* previous = nullptr;
    for (Lifetime* next : order) {
      if (next->scratch && !leaves_room_) continue;
      // Along a chain, each result goes to the end that its operand does not lie at.
      const bool goes_high = strategy == Strategy::FromBothEnds && !next->scratch && previous &&
                             previous->offset + previous->end() < bound_;
      if (strategy < Strategy::Sorted) forget_before(next->first);
      place(*next, strategy == Strategy::Advised ? next->prefers_top : goes_high);
      if (!next->scratch) previous = next;
    }
    keep_if_better();
  }

  /// The worst case decides, and then the sum of all.
  void keep_if_better() {
    ArenaSize size = least_;
    int64_t sum = 0;
    int64_t last_end = 0;
    for (int i = 0; i < kKernelSets; ++i) {
      const int64_t end = end_with(i);
      size.by_kernels[i] = static_cast<uint64_t>(
          micro_kernels::aligned(overheads_[i].lasting + std::max(end, overheads_[i].temporary)));
      if (i >= kernel_sets_of(size.cpu)) continue;
      sum += end;
      last_end = std::max(last_end, end);
    }
    const bool is_first = least_sum_ < 0;
    if (!is_first && std::pair(size.needed(), sum) >= std::pair(least_.needed(), least_sum_))
      return;
    least_ = size;
    least_sum_ = sum;
    is_perfect_ = last_end == lifetimes_.peak() && end_with(0) == lifetimes_.peak_of_tensors;
    for (int i = 0; i < all_.size(); ++i) best_[i] = all_[i]->offset;
  }

  /// TFLite Micro places scratch itself: the largest first, and each as low as it fits
  /// (greedy_memory_planner.cc). Returns where the last buffer ends.
  int64_t end_with(int kernels) {
    int64_t end = 0;
    Lifetime buffers[micro_kernels::Scratch::kMost];
    placed_.clear();
    for (Lifetime* next : all_) {
      forget_before(next->first);
      if (!next->scratch) {
        remember(*next);
        end = std::max(end, next->end());
        continue;
      }
      const micro_kernels::Scratch& scratch = next->scratch[kernels];
      for (int i = 0; i < scratch.count; ++i) {
        buffers[i] = {*next, scratch.bytes(i), &scratch};
        place(buffers[i], false);
        end = std::max(end, buffers[i].end());
      }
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
      // TFLite Micro, which places the scratch, takes every tensor to stay whole.
      free_from = std::max(free_from, next.scratch ? other->end() : other->end_at(next.first));
    }
    consider(bound_);
    if (next.offset < 0) next.offset = free_from;
    remember(next);
  }

  Arena& arena_;
  const Lifetimes& lifetimes_;
  const Overhead* overheads_;
  Span<Lifetime* const> all_ = lifetimes_.all;
  bool leaves_room_ = false;
  int64_t bound_ = 0;  ///< No placement ends before this.
  Vector<Lifetime*> placed_{arena_};
  Span<int64_t> best_ = arena_.array<int64_t>(all_.size());
  ArenaSize least_;
  int64_t least_sum_ = -1;
  bool is_perfect_ = false;  ///< Neither the worst case nor the reference kernels can do with less.
};

ONNX2LITE_DETAIL_END
