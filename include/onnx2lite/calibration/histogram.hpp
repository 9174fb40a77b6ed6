// The values of one tensor over all samples, and the range that suits them.
#pragma once

#include <vector>

#include "onnx2lite/calibration/method.hpp"
#include "onnx2lite/evaluate/simd.hpp"
#include "onnx2lite/passes/quantize/qparams.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Its bins span [-2^exponent, 2^exponent) and merge in pairs when that grows, so the order of the
/// samples does not matter. Zeros are exact at every scale, and are left out.
struct Histogram {
  static constexpr int kBins = 4096;
  static constexpr uint64_t kBytes = kBins * sizeof(uint64_t);

  Range range;
  int exponent = -100;
  std::vector<uint64_t> counts;

  void add(Span<const float> values) {
    const auto [low, high, has_nan] = simd::extremes_of(values.data(), values.size());
    const bool is_finite = !has_nan && std::max(-low, high) < kAsGoodAsInfinite;
    if (!values.empty()) range = range.with(is_finite ? Range{low, high} : kAllValues);
    if (!range.is_finite()) return;
    grow_to(range.magnitude() == 0 ? exponent : std::ilogb(range.magnitude()) + 1);
    count_in_bins(values);
  }

  void add(Histogram other) {
    range = range.with(other.range);
    grow_to(other.exponent);
    other.grow_to(exponent);
    for (std::size_t i = 0; i < counts.size(); ++i) counts[i] += other.counts[i];
  }

  Range choose(RangeMethod method, int steps) const {
    if (!range.is_finite() || counts.empty() || method == RangeMethod::MinMax) return range;
    Range chosen = range.with(0);
    if (method == RangeMethod::Percentile)
      return {std::max(chosen.low, std::min(tail_edge(0, 1), 0.0)),
              std::min(chosen.high, std::max(tail_edge(kBins - 1, -1), 0.0))};
    const double all = total();
    for (int round = 0; round < 2; ++round) {
      chosen.high = best_edge(range.with(0).high, -chosen.low, 1, steps, all);
      chosen.low = -best_edge(-range.with(0).low, chosen.high, -1, steps, all);
    }
    return chosen;
  }

  /// Among the positive values.
  double share_of_energy_beyond(double edge) const {
    double all = 0;
    double beyond = 0;
    for (int i = 0; !counts.empty() && i < kBins / 2; ++i) {
      const double energy = count(kBins / 2 + i) * i * i;
      all += energy;
      beyond += i * width() > edge ? energy : 0;
    }
    return all > 0 ? beyond / all : 0;
  }

 private:
  void count_in_bins(Span<const float> values) {
    using Int4 = decltype(simd::Float4{} < simd::Float4{});
    // A power of two, so that the products are exact.
    const auto scale = static_cast<float>(std::ldexp(kBins, -1 - exponent));
    const auto bins_of = [scale](simd::Float4 x) {
      const simd::Float4 position = simd::clamp(x * scale, -0.5F * kBins, 0.5F * kBins - 1);
      const Int4 whole = __builtin_convertvector(position, Int4);
      // A comparison gives -1 where it holds.
      return whole + (position < __builtin_convertvector(whole, simd::Float4)) + kBins / 2;
    };
    // Most values of some tensors lie in one bin, and each count of it would wait for the last. So
    // those of the bin above 0 are counted apart.
    uint64_t* const bins = counts.data();
    Int4 above_zero = {};
    int i = 0;
    for (; i + simd::kWidth <= values.size(); i += simd::kWidth) {
      const simd::Float4 x = simd::load4(&values[i]);
      const Int4 found = bins_of(x);
      const Int4 is_elsewhere = found != kBins / 2;
      above_zero -= ~is_elsewhere & (x != 0.0F);
      if ((is_elsewhere[0] | is_elsewhere[1] | is_elsewhere[2] | is_elsewhere[3]) == 0) continue;
#pragma GCC unroll 4
      for (int k = 0; k < simd::kWidth; ++k) bins[found[k]] += is_elsewhere[k] != 0 ? 1 : 0;
    }
    for (int k = 0; k < simd::kWidth; ++k) bins[kBins / 2] += static_cast<uint64_t>(above_zero[k]);
    for (const float x : values.from(i)) bins[bins_of(simd::splat(x))[0]] += x != 0 ? 1 : 0;
  }

  void grow_to(int wanted) {
    counts.resize(kBins);
    if (wanted <= exponent) return;
    std::vector<uint64_t> merged(kBins);
    const int64_t factor = int64_t{1} << std::min(wanted - exponent, 20);
    for (int i = 0; i < kBins; ++i)
      merged.data()[floor_quotient(i - kBins / 2, factor) + kBins / 2] += counts.data()[i];
    counts.swap(merged);
    exponent = wanted;
  }

  double width() const { return std::ldexp(2.0 / kBins, exponent); }
  double count(int bin) const { return static_cast<double>(counts.data()[bin]); }
  double total() const {
    return static_cast<double>(std::accumulate(counts.begin(), counts.end(), uint64_t{0}));
  }

  double tail_edge(int bin, int direction) const {
    constexpr double kTail = 1e-5;
    for (double left = total() * kTail;
         (left -= count(bin)) > 0 && bin + direction >= 0 && bin + direction < kBins;)
      bin += direction;
    return (bin - kBins * 0.5 + (direction < 0 ? 1 : 0)) * width();
  }

  /// How far from 0 one side is best clipped, while the other reaches `opposite`.
  double best_edge(double outermost, double opposite, int side, int steps, double all) const {
    // A clipped value does more harm than its squared error says: it is one of the few that matter,
    // and its error does not average out.
    constexpr double kClippingWeight = 4;
    const double bin = width();
    const auto rounding = [&](double edge) {
      return all * (edge + opposite) * (edge + opposite) / (12.0 * steps * steps);
    };
    double best = outermost;
    double least = rounding(best);
    double clipped = 0, distance = 0, squares = 0;
    for (int i = static_cast<int>(std::min(outermost / bin, kBins * 0.5 - 1)); i > 0; --i) {
      const double added = count(side > 0 ? kBins / 2 + i : kBins / 2 - 1 - i);
      squares += 2 * distance + clipped + added / 4;
      distance += clipped + added / 2;
      clipped += added;
      const double clipping = kClippingWeight * squares * bin * bin;
      if (clipping >= least) break;  // It only grows.
      const double error = rounding(i * bin) + clipping;
      if (error < least) {
        least = error;
        best = i * bin;
      }
    }
    return best;
  }
};

ONNX2LITE_DETAIL_END
