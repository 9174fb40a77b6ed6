// Whether two values of one size differ by more than their roundings explain.
#pragma once

#include <bitset>

#include "onnx2lite/self_check/jitter.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace self_check {

class Comparison {
 public:
  /// `step` is the scale that `actual` has been rounded to, or 0.
  Comparison(Arena& arena, Value expected, Value actual, float step)
      : arena_(arena),
        are_integers_(!is_float(expected.type()) && !is_float(actual.type())),
        expected_(expected),
        actual_(actual),
        right_(floats_in(arena, *expected->constant)),
        given_(floats_in(arena, *actual->constant)),
        floor_(are_integers_ ? 0 : kClose * typical_size(right_) + kNegligible),
        step_(step) {}

  bool expects_nothing() const {
    return !right_.empty() && all_of(right_, [](float x) { return std::isnan(x); });
  }

  /// Whether they agree as most float32 results do, with no need to know more.
  bool is_close() const {
    if (are_integers_) return first_unequal_integer() < 0;
    if (step_ > 0) return is_close_in_steps();
    // The first loop vectorizes. Only the second knows of NaN and infinities.
    bool are_all_close = true;
    for (int i = 0; i < right_.size(); ++i)
      are_all_close &= std::fabs(given_[i] - right_[i]) <= kClose * std::fabs(right_[i]) + floor_;
    for (int i = 0; !are_all_close && i < right_.size(); ++i) {
      if (excess(i) != 0) return false;
    }
    return true;
  }

  /// Takes note of how far a replica has moved the value of either graph, from `plain` to `other`.
  void add_replica(Replica replica, Value plain, Value other) {
    if (spread_.empty()) spread_ = arena_.array<float>(right_.size());
    const Span<const float> from = floats_in(arena_, *plain->constant);
    const Span<const float> to = floats_in(arena_, *other->constant);
    for (int i = 0; i < spread_.size(); ++i) {
      const bool is_same = from[i] == to[i] || (std::isnan(from[i]) && std::isnan(to[i]));
      const float moved = is_same ? 0 : std::fabs(to[i] - from[i]) / replica.strength();
      spread_[i] = std::max(spread_[i], std::isnan(moved) ? HUGE_VALF : moved);
    }
  }

  /// The element that is furthest off, if the replicas do not explain the difference. Else -1.
  int worst_element() const {
    Energies sums;
    std::bitset<1024> distinct_spreads;
    int worst = -1;
    for (int i = 0; i < right_.size(); ++i) {
      const double spread = spread_.empty() ? 0 : spread_[i];
      // A position that a tie decides may be any other.
      if (std::isinf(spread) || (spread > 0 && are_positions())) continue;
      const double error = excess(i);
      sums.add(error, spread);
      distinct_spreads.set(interpreter::seeded_bits({}, bits_as<uint64_t>(spread)) % 1024);
      if (error > 0 && (worst < 0 || error > excess(worst))) worst = i;
    }
    if (are_integers_ && sums.error == 0 && sums.noise == 0 && !has_spread())
      return first_unequal_integer();
    // Equal numbers are shaken alike, so many elements may be only a few draws.
    const bool has_many_draws = distinct_spreads.count() >= 64 && sums.is_even();
    const bool is_noisier = has_many_draws && sums.error > kBulkFactor * kBulkFactor * sums.noise;
    return sums.unexplained > sums.noise || is_noisier ? worst : -1;
  }

  double expected_at(int index) const { return right_[index]; }
  double actual_at(int index) const { return given_[index]; }

 private:
  static constexpr float kClose = 2e-5F;
  static constexpr float kNegligible = 1e-30F;
  /// A few replicas tell the spread of one element only roughly, but that of many well.
  static constexpr double kElementFactor = 8;
  static constexpr double kBulkFactor = 4;

  struct Energies {
    double error = 0;
    double unexplained = 0;  ///< Of the elements that are far outside their own spread.
    double noise = 0;
    double squared_noise = 0;

    void add(double excess, double spread) {
      error += excess * excess;
      if (excess > kElementFactor * spread) unexplained += excess * excess;
      noise += spread * spread;
      squared_noise += spread * spread * spread * spread;
    }

    /// Whether the noise is not that of a few elements.
    bool is_even() const { return noise * noise >= 32 * squared_noise; }
  };

  /// The mean magnitude, of some elements. Masks and infinities would drown out the others.
  static float typical_size(Span<const float> numbers) {
    constexpr float kMask = 9999;
    double sum = 0;
    int count = 0;
    for (int64_t i = 0; i < numbers.size(); i += numbers.size() / 1021 + 1) {
      if (!(std::fabs(numbers[i]) < kMask)) continue;
      sum += std::fabs(numbers[i]);
      ++count;
    }
    return count == 0 ? 0 : static_cast<float>(sum / count);
  }

  /// A sum in another order moves a few elements to the next step.
  bool is_close_in_steps() const {
    int moved = 0;
    bool is_far = false;
    for (int i = 0; i < right_.size(); ++i) {
      const float error = std::fabs(given_[i] - right_[i]);
      moved += error > step_ / 2 ? 1 : 0;
      is_far |= !(error < step_ * 1.5F);
    }
    return !is_far && moved <= right_.size() / 2 + 1;
  }

  bool are_positions() const { return are_integers_ && size_of(expected_.type()) >= 4; }
  bool has_spread() const {
    return any_of(spread_, [](float spread) { return spread > 0; });
  }

  /// Floats do not hold every integer.
  int first_unequal_integer() const {
    const Array a = dense(arena_, *expected_->constant, expected_.type());
    const Array b = dense(arena_, *actual_->constant, actual_.type());
    for (int i = 0; i < a.size(); ++i) {
      if (a.integer(i) != b.integer(i)) return i;
    }
    return -1;
  }

  /// How far an element is from close. The model leaves open what becomes of NaN, and a huge number
  /// may stand for an infinity.
  double excess(int i) const {
    const double right = right_[i];
    const double given = given_[i];
    if (right == given || std::isnan(right)) return 0;
    const bool is_huge = std::min(std::fabs(right), std::fabs(given)) >= 0x1p126;
    if (is_huge && right * given > 0) return 0;
    const double error = std::fabs(given - right);
    if (!(error < FLT_MAX)) return FLT_MAX;
    return are_integers_ ? error : std::max(error - kClose * std::fabs(right) - floor_, 0.0);
  }

  Arena& arena_;
  bool are_integers_;
  Value expected_;
  Value actual_;
  Span<const float> right_;
  Span<const float> given_;
  float floor_;
  float step_;
  Span<float> spread_;  ///< The furthest that a replica has moved each element.
};

}  // namespace self_check
ONNX2LITE_DETAIL_END
