// Rounds a matrix of floats to 4 bits, with the scale of least error for each block of a row.
#pragma once

#include <numeric>

#include "onnx2lite/passes/quantize/weights.hpp"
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

/// Writes the levels of one block, and returns its scale. The kernels take positive scales only,
/// and XNNPACK keeps 8 of their bits.
inline float round_block(Span<const float> weights, const Importance* importance, uint8_t* out) {
  float lowest = 0;
  float highest = 0;
  for (const float weight : weights) {
    lowest = std::min(lowest, weight);
    highest = std::max(highest, weight);
  }
  const float widest = std::max({highest / 7, lowest / -8, 0x1p-100F});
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
  const float scale = float_from_bfloat(bfloat_from_float(widest * steps));
  // A level has 24 bits after the point here.
  const auto factor = scale > 0 ? static_cast<int32_t>(widest / scale * (0x1p24F / kStep)) : 0;
  const auto level = [&](int i) {
    return std::clamp<int32_t>((fixed_point[i] * factor + (1 << 23)) >> 24, -8, 7) & 15;
  };
  for (int i = 0; i < weights.size(); i += 2)
    *out++ = static_cast<uint8_t>(level(i) | level(i + 1) << 4);
  return scale;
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

}  // namespace block_rounding

/// The size of each column of a matrix against that of all. Null if they are much alike. The input
/// is rounded too, so the two share the `gain` that it has, if there is one.
inline Value column_sizes(Value x, Value gain) {
  constexpr int64_t kLeastRows = 64;
  constexpr double kWidestRatio = 16;
  if (x.dim(0).number() < kLeastRows) return {};
  const Span<double> squares = x.graph().arena.array<double>(x.dim(1).number());
  for_each_weight(
      x, 1, [&](int64_t, int64_t column, double weight) { squares[column] += weight * weight; });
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

/// An encoded constant for `x` / `divisors`. The weights are finite, and `block` divides their
/// rows. Both lists have a number for each column, and may be null.
inline Value rounded_to_four_bits(Value x, int block, Value divisors, Value gain) {
  Graph& graph = x.graph();
  const int64_t size = x.size().number();
  const Span<const block_rounding::Importance> importance = block_rounding::importance_of(x, gain);
  const Span<float> factors = graph.arena.array<float>(importance.size(), 1);
  if (divisors) read(*(1 / divisors)->constant, 0, array_of(factors));
  const Span<float> scales = graph.arena.array<float>(size / block);
  uint8_t* const bytes = graph.arena.allocate_elements(static_cast<uint64_t>(size / 2));
  for_each_piece(x, block, [&](int64_t first, Span<const float> piece) {
    for (int at = 0; at < piece.size(); at += block) {
      const int64_t column = (first + at) % factors.size();
      float weights[block_rounding::kLargestBlock];
      for (int i = 0; i < block; ++i)
        weights[i] = std::clamp(piece[at + i] * factors[column + i], -FLT_MAX, FLT_MAX);
      scales[(first + at) / block] = block_rounding::round_block(
          {weights, block}, &importance[column], bytes + (first + at) / 2);
    }
  });
  const Value integers = constant(graph, {Type::Int8, {size / block, block}},
                                  *constant_of(graph.arena, {Type::Int8, size, bytes}, 4));
  return reshape(encoded(integers, scales, {}, {1, 0}), x.shape());
}

ONNX2LITE_DETAIL_END
