// Rounds a matrix of floats to 4 bits, with the scale of least error for each block of a row.
#pragma once

#include <numeric>

#include "onnx2lite/passes/quantize/lazy_rounding.hpp"
#include "onnx2lite/primitives/reduce.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace block_rounding {

/// Every block is a multiple of this: XNNPACK's operators/fully-connected-nhwc.c.
inline constexpr int kLeastBlock = 32;
inline constexpr int kLargestBlock = 128;

/// The largest block of up to `most` numbers that the kernels take and that divides `length`.
/// 0 if there is none.
inline int block_for(int64_t length, int most = kLargestBlock) {
  int block = most;
  while (block >= kLeastBlock && length % block != 0) block /= 2;
  return block >= kLeastBlock ? block : 0;
}

/// The search works in integers, so that every machine chooses alike. This many make one step.
inline constexpr int kStep = 1024;

/// How much the error in a column counts, from 1 on.
using Importance = std::int16_t;
inline constexpr int kMostImportance = 255;

struct Fit {
  int64_t products = 0;  ///< Of each weight and its level.
  int64_t squares = 0;   ///< Of the levels.

  /// The part of the weights' sum of squares that the best scale for these levels accounts for.
  double gain() const {
    return static_cast<double>(products) * static_cast<double>(products) /
           static_cast<double>(squares);
  }
};

/// Rounds the weights times `stretch` / 64 to levels. The loops of fixed length vectorize.
inline Fit fit_of(Span<const std::int16_t> weights, const Importance* importance, int stretch) {
  using Short = std::int16_t;
  const auto factor = static_cast<Short>(2 * stretch);
  Fit fit;
  for (int first = 0; first < weights.size(); first += kLeastBlock, importance += kLeastBlock) {
    const Short* run = &weights[first];
    int32_t products = 0;
    int32_t squares = 0;
    for (int i = 0; i < kLeastBlock; ++i) {
      const auto halves = static_cast<Short>(run[i] * factor >> 16);
      const auto nearest = static_cast<Short>(static_cast<Short>(halves + 1) >> 1);
      const Short level = std::min<Short>(std::max<Short>(nearest, -8), 7);
      const auto weighted_level = static_cast<Short>(level * importance[i]);
      products += run[i] * weighted_level;
      squares += level * weighted_level;
    }
    fit = {fit.products + products, fit.squares + squares};
  }
  return fit;
}

/// The scale of one block, as bfloat16. The kernels take positive scales only, and XNNPACK keeps 8
/// of their bits.
inline std::uint16_t best_scale(Span<const float> weights, const Importance* importance) {
  const LowAndHigh extremes(weights.data(), weights.size());
  const float widest = std::max({0x1p-100F, extremes.high / 7, extremes.low / -8});
  const float to_fixed_point = kStep / widest;
  std::int16_t fixed_point[kLargestBlock];
  for (int first = 0; first < weights.size(); first += kLeastBlock) {
    for (int i = 0; i < kLeastBlock; ++i)
      fixed_point[first + i] = static_cast<std::int16_t>(weights[first + i] * to_fixed_point);
  }
  Fit best{0, 1};
  for (const int stretch : {58, 61, 64, 67, 70, 73, 76, 80, 85, 91}) {
    const Fit fit = fit_of({fixed_point, weights.size()}, importance, stretch);
    if (fit.squares > 0 && fit.gain() > best.gain()) best = fit;
  }
  const float steps = static_cast<float>(best.products) / static_cast<float>(best.squares * kStep);
  return bfloat_from_float(widest * steps);
}

/// An input that has just been multiplied by a gain is larger in some columns than in others.
inline Span<const Importance> importance_of(Value weights, Value gain) {
  const Span<Importance> importance =
      weights.graph().arena.array<Importance>(weights.dim(1).number(), 1);
  const Range range = gain ? range_of_constant(gain) : Range();
  if (!range.is_finite() || range.magnitude() == 0) return importance;
  const Array gains = elements(gain);
  for (int i = 0; i < importance.size(); ++i) {
    const double share = gains.real(i) / range.magnitude();
    importance[i] = static_cast<Importance>(std::max(share * share * kMostImportance, 1.0));
  }
  return importance;
}

/// Of each column, in the same order for any number of workers. Rows are whole blocks.
inline void add_squares(Value x, Span<double> squares) {
  require_few_repeats(x);
  const TiledMatrix matrix(x);
  const Span<double> of_bands = x.graph().arena.array<double>(matrix.bands() * squares.size());
  matrix.for_each_tile([&](const Tile& tile) {
    double* const sums =
        &of_bands[tile.row / TiledMatrix::kBandRows * squares.size() + tile.column];
    for (int row = 0; row < tile.rows; ++row) {
      for (int first = 0; first < tile.columns; first += Tile::kRun) {
        for (int i = 0; i < Tile::kRun; ++i) {
          const double weight = tile.numbers[row][first + i];
          sums[first + i] += weight * weight;
        }
      }
    }
  });
  for (int i = 0; i < of_bands.size(); ++i) squares[i % squares.size()] += of_bands[i];
  x.graph().arena.give_back(of_bands);
}

/// The best scale of each block of `x` times the factors of its columns, as bfloat16.
inline Span<std::uint16_t> best_scales(Value x, int block, Span<const float> factors, Value gain) {
  require_few_repeats(x);
  const Span<const Importance> importance = importance_of(x, gain);
  const TiledMatrix matrix(x);
  const int64_t blocks = matrix.columns() / block;
  const Span<std::uint16_t> scales = x.graph().arena.array<std::uint16_t>(matrix.rows() * blocks);
  matrix.for_each_tile([&](const Tile& tile) {
    for (int row = 0; row < tile.rows; ++row) {
      float weights[Tile::kColumns];
      for (int first = 0; first < tile.columns; first += Tile::kRun) {
        const float* const given = &tile.numbers[row][first];
        const float* const factor = &factors[tile.column + first];
        float* const run = weights + first;
        for (int i = 0; i < Tile::kRun; ++i) run[i] = given[i] * factor[i];
        for (int i = 0; i < Tile::kRun; ++i) run[i] = run[i] < FLT_MAX ? run[i] : FLT_MAX;
        for (int i = 0; i < Tile::kRun; ++i) run[i] = run[i] > -FLT_MAX ? run[i] : -FLT_MAX;
      }
      std::uint16_t* scale = &scales[(tile.row + row) * blocks + tile.column / block];
      for (int at = 0; at < tile.columns; at += block)
        *scale++ = best_scale({weights + at, block}, &importance[tile.column + at]);
    }
  });
  return scales;
}

}  // namespace block_rounding

/// The size of each column of a matrix against that of all. Null if they are much alike. The input
/// is rounded too, so the two share the `gain` that it has, if there is one.
inline Value column_sizes(Value x, Value gain) {
  constexpr int64_t kLeastRows = 64;
  constexpr double kWidestRatio = 16;
  if (x.dim(0).number() < kLeastRows) return {};
  const Span<double> squares = x.graph().arena.array<double>(x.dim(1).number());
  block_rounding::add_squares(x, squares);
  if (gain && range_of_constant(gain).is_finite()) {
    const Array gains = elements(abs(gain));
    const double least =
        std::max(elements(reduce_mean(flatten(abs(gain)), {0})).real(0) / 4, double{FLT_MIN});
    for (int i = 0; i < squares.size(); ++i) squares[i] /= std::max(gains.real(i), least);
  }
  const double mean = std::accumulate(squares.begin(), squares.end(), 0.0) / squares.size();
  if (all_of(squares, [&](double sum) { return sum >= mean / 2 && sum <= mean * 2; })) return {};
  return tabulate(x.graph(), Type::Float32, {x.dim(1)}, [&](int64_t i) {
    return std::clamp(std::sqrt(squares[i] / mean), 1 / kWidestRatio, kWidestRatio);
  });
}

ONNX2LITE_DETAIL_END
