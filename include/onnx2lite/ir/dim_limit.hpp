// A limit on the inputs' sizes, for formulas that are what floats give only up to some size.
// SizeChecks makes a call beyond it fail.
#pragma once

#include "onnx2lite/ir/dim_bounds.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Float32 holds every whole number up to this one.
inline constexpr int64_t kLargestFloatSize = int64_t{1} << 24;

/// The greatest number that divides every term.
inline int64_t common_factor(Dim dim) {
  if (dim.is_known()) return std::abs(dim.number());
  int64_t factor = 0;
  for (const Term& term : dim.formula().terms) factor = std::gcd(factor, term.coefficient);
  return factor;
}

/// Gathers the conditions of one formula. Each either lowers the pending limit until it is met, or
/// returns false and changes nothing. No input is limited before impose().
class SizeLimit {
 public:
  /// What a branch or a loop computes may never run, so there the limit is only trimmed.
  explicit SizeLimit(Arena& arena, bool always_runs = true)
      : arena_(arena), ceilings_(arena), always_runs_(always_runs) {}

  /// Brings |size| within `largest`, which must stand for 2^24 in a number that the model has in
  /// float32. False if that would rule out inputs of an ordinary length, as for a product of sizes.
  bool lower_to_fit(Dim size, int64_t largest) {
    constexpr int64_t kLongestOrdinary = int64_t{1} << 20;
    if (!always_runs_) return trim_to_fit(size, largest);
    return lower(size, largest, [&](int64_t most) { return std::min(most, kLongestOrdinary); });
  }

  /// Makes float32 hold `size`. A factor that is a power of two costs it no digit.
  bool lower_to_keep_digits(Dim size) {
    const int64_t factor = std::max<int64_t>(common_factor(size), 1);
    return lower_to_fit(floor_div(size, factor & -factor), kLargestFloatSize);
  }

  /// Brings |dim| within `largest`, but lowers the limit only to where float32 holds the inputs'
  /// sizes, give or take a pad or a stride.
  bool trim_to_fit(Dim dim, int64_t largest) {
    return lower(dim, largest, [](int64_t most) {
      const int64_t held = std::min(most, kLargestFloatSize);
      return held - held / 256;
    });
  }

  void impose() const {
    for (const Ceiling& ceiling : ceilings_)
      accept_up_to(*ceiling.leaf,
                   std::min<int64_t>(ceiling.most, ceiling.leaf->acceptance.most_if_limited));
  }

  /// Whole floats fold as integers do, so a formula does not show the sums that led to it. This
  /// notes them, for a limit that is imposed before or afterwards.
  static void note_float(Arena& arena, Dim size) {
    SizeLimit limit(arena);
    if (!limit.trim_to_fit(size, kLargestFloatSize)) return;
    for (const auto& [leaf, most] : limit.ceilings_) {
      leaf->acceptance.most_if_limited =
          static_cast<int>(std::min<int64_t>(leaf->acceptance.most_if_limited, most));
      if (leaf->acceptance.most < INT32_MAX) accept_up_to(*leaf, most);
    }
  }

 private:
  struct Ceiling {
    Atom* leaf;
    int64_t most;
  };

  static void accept_up_to(Atom& leaf, int64_t most) {
    leaf.acceptance.most = static_cast<int>(std::min<int64_t>(leaf.acceptance.most, most));
    leaf.bounds.high = std::min(leaf.bounds.high, most);
  }

  int64_t pending(const Atom& leaf) const {
    int64_t most = INT32_MAX;
    for (const Ceiling& ceiling : ceilings_) {
      if (ceiling.leaf == &leaf) most = std::min(most, ceiling.most);
    }
    return most;
  }

  /// Finds the highest common ceiling for the inputs' sizes in `dim` that keeps it within
  /// `largest`. `lowest` says how far a size's pending limit may fall.
  bool lower(Dim dim, int64_t largest, FunctionRef<int64_t(int64_t)> lowest) {
    if (dim.is_known()) return std::abs(dim.number()) <= largest;
    Vector<const Atom*> spared(arena_);
    const auto most_of = [&](const Atom& leaf, int64_t common) {
      if (contains(spared, &leaf)) return pending(leaf);
      return std::clamp(common, lowest(pending(leaf)), pending(leaf));
    };
    const auto fits = [&](int64_t common) {
      const auto limited = [&](Dim part, Bounds bounds) {
        const Atom* atom = as_atom(part);
        if (!atom || !atom->is_input_size()) return bounds;
        return Bounds{bounds.low, std::min(bounds.high, most_of(*atom, common))};
      };
      const Bounds bounds = AssumedBounds(arena_, limited).of(dim);
      return bounds.low >= -largest && bounds.high <= largest;
    };
    int64_t high = INT32_MAX;
    int64_t low = fits(high) ? high : 0;
    if (low == 0 && !fits(low)) return false;
    while (low < high) {
      const int64_t middle = high - (high - low) / 2;
      if (fits(middle)) {
        low = middle;
      } else {
        high = middle - 1;
      }
    }
    LeafWalk(*dim.formula().symbols).for_each_leaf(dim, [&](Atom& leaf) {
      if (!leaf.is_input_size()) return;
      // A size that does not make `dim` large, as a divisor, keeps its limit.
      spared.push_back(&leaf);
      if (!fits(low)) spared.resize(spared.size() - 1);
      ceilings_.push_back({&leaf, most_of(leaf, low)});
    });
    return true;
  }

  Arena& arena_;
  Vector<Ceiling> ceilings_;
  bool always_runs_;
};

ONNX2LITE_DETAIL_END
