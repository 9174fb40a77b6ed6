// A fast matrix multiplication. It adds in one fixed order and never fuses a multiply with an add,
// so every machine gets the same bits.
#pragma once

#include <algorithm>

#include "onnx2lite/evaluate/simd.hpp"
#include "onnx2lite/support/arena.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Not initialized.
inline Span<float> new_floats(Arena& arena, int64_t count) {
  return {static_cast<float*>(arena.allocate_list(count, sizeof(float))), static_cast<int>(count)};
}

namespace interpreter {

inline constexpr int kTileRows = 4;
inline constexpr int kTileColumns = 16;

/// Weights as panels of [depth][kTileColumns], the last filled up with zeros.
struct Panels {
  const float* data = nullptr;
  int64_t columns = 0;
  int64_t depth = 0;
};

/// Element (k, column) of the weights is at `k * depth_step + column * column_step`.
inline Panels pack(Arena& arena, const float* weights, int64_t columns, int64_t depth,
                   int64_t column_step, int64_t depth_step) {
  float* const data = new_floats(arena, (columns + kTileColumns) * depth).data();
  float* next = data;
  for (int64_t first = 0; first < columns; first += kTileColumns) {
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t c = first; c < first + kTileColumns; ++c)
        *next++ = c < columns ? weights[k * depth_step + c * column_step] : 0;
    }
  }
  return {data, columns, depth};
}

/// Writes kTileRows rows of kTileColumns sums, `out_step` apart. The vectors are of a width that
/// the machine has, since compilers make slow code of wider ones.
template <class Floats>
ONNX2LITE_UNFUSED_FUNCTION __attribute__((always_inline)) inline void sum_tile(
    const float* const* rows, const float* panel, int64_t depth, float* out, int64_t out_step) {
  ONNX2LITE_UNFUSED_BLOCK
  constexpr int kWidth = sizeof(Floats) / sizeof(float);
  for (int column = 0; column < kTileColumns; column += 2 * kWidth) {
    Floats sums[kTileRows][2] = {};
    for (int64_t k = 0; k < depth; ++k) {
      Floats left, right;
      std::memcpy(&left, panel + k * kTileColumns + column, sizeof(Floats));
      std::memcpy(&right, panel + k * kTileColumns + column + kWidth, sizeof(Floats));
#pragma GCC unroll 4
      for (int r = 0; r < kTileRows; ++r) {
        sums[r][0] += left * rows[r][k];
        sums[r][1] += right * rows[r][k];
      }
    }
#pragma GCC unroll 4
    for (int r = 0; r < kTileRows; ++r) {
      const Floats left = sums[r][0];
      const Floats right = sums[r][1];
      std::memcpy(out + r * out_step + column, &left, sizeof(Floats));
      std::memcpy(out + r * out_step + column + kWidth, &right, sizeof(Floats));
    }
  }
}

#ifdef __x86_64__
ONNX2LITE_UNFUSED_FUNCTION __attribute__((target("avx"))) inline void sum_tile_with_avx(
    const float* const* rows, const float* panel, int64_t depth, float* out, int64_t out_step) {
  using Float8 = float __attribute__((vector_size(32)));
  sum_tile<Float8>(rows, panel, depth, out, out_step);
}
#endif

ONNX2LITE_UNFUSED_FUNCTION inline void sum_tile_fast(const float* const* rows, const float* panel,
                                                     int64_t depth, float* out, int64_t out_step) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx")) return sum_tile_with_avx(rows, panel, depth, out, out_step);
#endif
  sum_tile<simd::Float4>(rows, panel, depth, out, out_step);
}

/// out[r * out_step + c] = the sum over k of a[r * depth + k] * weights(k, c)
inline void multiply(const float* a, int64_t count, const Panels& weights, float* out,
                     int64_t out_step) {
  constexpr int64_t kCachedRows = 64;
  for (int64_t block = 0; block < count; block += kCachedRows) {
    for (int64_t column = 0; column < weights.columns; column += kTileColumns) {
      for (int64_t row = block; row < std::min(count, block + kCachedRows); row += kTileRows) {
        const float* rows[kTileRows];
        for (int r = 0; r < kTileRows; ++r)
          rows[r] = a + std::min(row + r, count - 1) * weights.depth;
        const float* panel = weights.data + column * weights.depth;
        float* const corner = out + row * out_step + column;
        const int64_t width = std::min<int64_t>(kTileColumns, weights.columns - column);
        if (width == kTileColumns && row + kTileRows <= count) {
          sum_tile_fast(rows, panel, weights.depth, corner, out_step);
          continue;
        }
        float tile[kTileRows * kTileColumns];
        sum_tile_fast(rows, panel, weights.depth, tile, kTileColumns);
        for (int64_t r = 0; r < kTileRows && row + r < count; ++r)
          std::copy_n(tile + r * kTileColumns, width, corner + r * out_step);
      }
    }
  }
}

}  // namespace interpreter
ONNX2LITE_DETAIL_END
