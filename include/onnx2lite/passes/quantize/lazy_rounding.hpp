// Rounded weights that take no memory: they are made from their source whenever they are read.
#pragma once

#include "onnx2lite/ir/tiles.hpp"
#include "onnx2lite/passes/quantize/weights.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace lazy_rounding {

/// For Maker::read. A `Rounding` writes any run of its stored elements with make().
template <class Rounding>
void read_made(const Constant& constant, const reading::Patch& patch, const Array& out) {
  const Maker& maker = constant.maker();
  const int64_t count = patch.rows.length * patch.columns.length;
  const int width = size_of(constant.stored);
  const bool is_one_run = patch.columns.step == 1 && size_of(out.type()) >= width &&
                          (patch.rows.length == 1 || patch.rows.step == patch.columns.length);
  if (is_one_run || count == 1) {
    // They are made at the end of `out`, and widened from the front.
    uint8_t single[sizeof(float)];
    uint8_t* const room = count == 1 ? single : out.at(count) - count * width;
    static_cast<const Rounding*>(maker.recipe)->make(patch.offset, count, room);
    if (count > 1 && out.type() == constant.stored && !constant.scales) return;
    Constant made = constant;
    made.is_made = false;
    made.bytes = room;
    return reading::convert_patch(made, {0, patch.scale_offset, patch.rows, patch.columns}, out);
  }
  reading::Patch part = patch;
  Stride& cut = patch.rows.length > 1 ? part.rows : part.columns;
  const int64_t parts = std::exchange(cut.length, 1);
  for (int64_t i = 0; i < parts; ++i) {
    read_made<Rounding>(constant, part, Array(out.type(), 0, out.at(i * (count / parts))));
    part.offset += cut.step;
    part.scale_offset += cut.scale_step;
  }
}

/// Whether rounded weights of this size are better made anew than kept. Calibration would read them
/// for each sample, and from several threads.
inline bool stays_lazy(Value x) {
  constexpr int64_t kLeastElements = 1 << 16;
  return x.size().number() >= kLeastElements && !x.graph().options().calibration;
}

/// The elements that `rounding` makes, one for each of its source.
template <class Rounding>
const Constant* made_by(Arena& arena, const Rounding& rounding, Type type) {
  const Rounding* recipe = arena.make(rounding);
  const Constant& source = recipe->source.constant();
  const Maker* maker = arena.make(Maker{read_made<Rounding>, recipe, &source});
  Constant made =
      *constant_of(arena, {type, source.size(), reinterpret_cast<const uint8_t*>(maker)});
  made.is_made = true;
  return arena.make(made);
}

struct ToHalves {
  void make(int64_t first, int64_t count, uint8_t* out) const {
    source.for_each_tile(first, first + count, [&](const Tile& tile) {
      for (int row = 0; row < tile.rows; ++row) {
        uint8_t* const to = out + 2 * ((tile.row + row) * source.columns() + tile.column - first);
        for (int64_t i = 0; i < tile.columns; ++i)
          store(to + 2 * i, half_from_float(tile.numbers[row][i]));
      }
    });
  }

  TiledMatrix source;
};

/// To the integers nearest to weight * factor of its column / (scale of its row * of its block).
struct ToIntegers {
  void make(int64_t first, int64_t count, uint8_t* out) const {
    for_each_row(first, count, [&](int64_t index, Span<const uint8_t> integers) {
      std::copy(integers.begin(), integers.end(), out + index);
    });
  }

  /// What the integers stand for, as float32.
  void make_reals(int64_t first, int64_t count, uint8_t* out) const {
    for_each_row(first, count, [&](int64_t index, Span<const uint8_t> integers) {
      const int64_t row = (first + index) / source.columns();
      const int64_t column = (first + index) % source.columns();
      for (int i = 0; i < integers.size(); ++i)
        store(out + 4 * (index + i),
              static_cast<float>(load<std::int8_t>(&integers[i])) * scale_at(row, column + i));
    });
  }

  /// Two to a byte. `first`, `count` and the length of a row are even.
  void make_nibbles(int64_t first, int64_t count, uint8_t* out) const {
    for_each_row(first, count, [&](int64_t index, Span<const uint8_t> integers) {
      uint8_t* to = out + index / 2;
      for (int i = 0; i < integers.size(); i += 2)
        *to++ = static_cast<uint8_t>((integers[i] & 15) | integers[i + 1] << 4);
    });
  }

  TiledMatrix source;
  Range integer_range;
  const float* row_scales;
  const float* column_factors = nullptr;        ///< Null, or with a spare Tile::kRun at the end.
  const std::uint16_t* block_scales = nullptr;  ///< Null, or float16.
  int block = 0;

 private:
  template <class Visit>
  void for_each_row(int64_t first, int64_t count, Visit visit) const {
    source.for_each_tile(first, first + count, [&](const Tile& tile) {
      for (int row = 0; row < tile.rows; ++row) {
        uint8_t integers[Tile::kColumns];
        for (int at = 0; at < tile.columns; at += Tile::kRun)
          round_run(&tile.numbers[row][at], tile.row + row, tile.column + at, integers + at);
        visit((tile.row + row) * source.columns() + tile.column - first, {integers, tile.columns});
      }
    });
  }

  void round_run(const float* weights, int64_t row, int64_t column, uint8_t* out) const {
    float numbers[Tile::kRun];
    std::memcpy(numbers, weights, sizeof(numbers));
    if (column_factors) {
      for (int i = 0; i < Tile::kRun; ++i) numbers[i] *= column_factors[column + i];
    }
    if (block_scales && column % Tile::kRun != 0) {
      const int64_t count = std::min<int64_t>(Tile::kRun, source.columns() - column);
      for (int i = 0; i < count; ++i) numbers[i] /= scale_at(row, column + i);
    } else {
      const float scale = scale_at(row, column);
      for (float& number : numbers) number /= scale;
    }
    const auto low = static_cast<float>(integer_range.low);
    const auto high = static_cast<float>(integer_range.high);
    for (float& number : numbers) number = number < low ? low : number;
    for (float& number : numbers) number = number > high ? high : number;
    uint8_t integers[Tile::kRun];
    for (int i = 0; i < Tile::kRun; ++i)
      integers[i] = static_cast<uint8_t>(bits_as<uint32_t>(numbers[i] + kRoundingAddend));
    std::memcpy(out, integers, sizeof(integers));
  }

  float scale_at(int64_t row, int64_t column) const {
    if (!block_scales) return row_scales[row];
    // A tensor has fewer than 2^31 elements, and a narrow division is faster.
    const auto index = static_cast<int32_t>(row * source.columns() + column);
    return row_scales[row] * float_from_half(block_scales[index / block]);
  }
};

struct ToRoundedReals : ToIntegers {
  void make(int64_t first, int64_t count, uint8_t* out) const { make_reals(first, count, out); }
};

}  // namespace lazy_rounding

/// A float32 constant with the nearest numbers that float16 has.
inline Value rounded_to_halves(Value x) {
  using namespace lazy_rounding;
  const bool is_half = x->constant->stored == Type::Float16 && !x->constant->scales;
  if (is_half || !stays_lazy(x)) return cast(cast(x, Type::Float16), Type::Float32);
  require_few_repeats(x);
  const Constant* halves = made_by(x.graph().arena, ToHalves{TiledMatrix(x)}, Type::Float16);
  return constant(x.graph(), {Type::Float32, x.shape()}, *halves);
}

/// What rounded_weights() gives for finite floats and the first of several axes.
inline Value rounded_rows(Value x) {
  using namespace lazy_rounding;
  require_few_repeats(x);
  const TiledMatrix matrix(x);
  const Span<float> scales = x.graph().arena.array<float>(matrix.rows());
  matrix.for_each_tile([&](const Tile& tile) {
    for (int row = 0; row < tile.rows; ++row) {
      const LowAndHigh extremes(tile.numbers[row], tile.columns);
      float& largest = scales[tile.row + row];
      largest = std::max({largest, -extremes.low, extremes.high});
    }
  });
  for (float& scale : scales) scale = std::max(scale / 127, kLeastWeightScale);
  Arena& arena = x.graph().arena;
  const Constant* integers =
      made_by(arena, ToIntegers{matrix, {-127, 127}, scales.data()}, Type::Int8);
  if (!stays_lazy(x)) integers = constant_of(arena, dense(arena, *integers, Type::Int8));
  return with_scales(constant(x.graph(), {Type::Int8, x.shape()}, *integers), 0,
                     [&](int i) { return scales[i]; });
}

ONNX2LITE_DETAIL_END
