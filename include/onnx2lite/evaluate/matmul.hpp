// A fast matrix multiplication. It adds in one fixed order and never fuses a multiply with an add,
// so every machine gets the same bits.
#pragma once

#include <algorithm>

#include "onnx2lite/support/arena.hpp"

ONNX2LITE_DETAIL_BEGIN

#if defined(__clang__)
#define ONNX2LITE_UNFUSED_FUNCTION
#define ONNX2LITE_UNFUSED_BLOCK _Pragma("clang fp contract(off)")
#elif defined(__GNUC__)
#define ONNX2LITE_UNFUSED_FUNCTION __attribute__((optimize("fp-contract=off")))
#define ONNX2LITE_UNFUSED_BLOCK
#endif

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

using Tile = float[kTileRows][kTileColumns];

ONNX2LITE_UNFUSED_FUNCTION __attribute__((always_inline)) inline void sum_tile(
    const float* const* rows, const float* panel, int64_t depth, Tile& tile) {
  ONNX2LITE_UNFUSED_BLOCK
  using Lanes = float __attribute__((vector_size(32)));
  Lanes sums[kTileRows][2] = {};
  for (int64_t k = 0; k < depth; ++k, panel += kTileColumns) {
    Lanes left, right;
    std::memcpy(&left, panel, sizeof(Lanes));
    std::memcpy(&right, panel + 8, sizeof(Lanes));
#pragma GCC unroll 4
    for (int r = 0; r < kTileRows; ++r) {
      sums[r][0] += left * rows[r][k];
      sums[r][1] += right * rows[r][k];
    }
  }
  std::memcpy(&tile, &sums, sizeof(Tile));
}

#ifdef __x86_64__
ONNX2LITE_UNFUSED_FUNCTION __attribute__((target("avx"))) inline void sum_tile_with_avx(
    const float* const* rows, const float* panel, int64_t depth, Tile& tile) {
  sum_tile(rows, panel, depth, tile);
}
#endif

ONNX2LITE_UNFUSED_FUNCTION inline void sum_tile_fast(const float* const* rows, const float* panel,
                                                     int64_t depth, Tile& tile) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx")) return sum_tile_with_avx(rows, panel, depth, tile);
#endif
  sum_tile(rows, panel, depth, tile);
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
        Tile tile;
        sum_tile_fast(rows, weights.data + column * weights.depth, weights.depth, tile);
        for (int r = 0; r < kTileRows && row + r < count; ++r) {
          std::copy_n(tile[r], std::min<int64_t>(kTileColumns, weights.columns - column),
                      out + (row + r) * out_step + column);
        }
      }
    }
  }
}

/// sums[i] += a[i] * b[i]
ONNX2LITE_UNFUSED_FUNCTION inline void add_products(const float* a, const float* b, int64_t count,
                                                    float* sums) {
  ONNX2LITE_UNFUSED_BLOCK
  for (int64_t i = 0; i < count; ++i) sums[i] += a[i] * b[i];
}

}  // namespace interpreter
ONNX2LITE_DETAIL_END
