// Reads a large constant as floats in tiles, on all workers, and lets what was read leave memory.
#pragma once

#include <cfloat>

#include "onnx2lite/api/workers.hpp"
#include "onnx2lite/ir/values.hpp"

ONNX2LITE_DETAIL_BEGIN

struct TilePlace {
  int64_t row = 0;
  int64_t column = 0;
  int rows = 0;
  int columns = 0;
};

/// A part of a matrix that fits the first cache, or the stack of a microcontroller.
struct Tile : TilePlace {
  static constexpr int kRows = kStreamsWeights ? 32 : 1;
  static constexpr int kColumns = 128;
  /// A loop over so many numbers, which the compiler knows, becomes vector code. So each row is
  /// filled up to a multiple, with copies of its first number.
  static constexpr int kRun = 32;

  float numbers[kRows][kColumns];
};

/// A constant as a matrix with a row for each position of its first axis.
class TiledMatrix {
 public:
  /// One worker gets all tiles of a band of rows, so what it notes for a row or a band is its own.
  static constexpr int kBandRows = 64;

  /// `x` has elements.
  explicit TiledMatrix(Value x)
      : TiledMatrix(x.graph().conversion, *x->constant, x.rank() > 1 ? x.dim(0).number() : 1) {}
  TiledMatrix(const Conversion& conversion, const Constant& source, int64_t rows)
      : conversion_(&conversion), source_(source), rows_(rows), columns_(source.size() / rows) {}

  const Constant& constant() const { return source_; }
  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  int64_t bands() const { return (rows_ + kBandRows - 1) / kBandRows; }

  /// `visit` runs on any thread, so it neither allocates nor refuses.
  void for_each_tile(FunctionRef<void(const Tile&)> visit) const {
    visit_area({0, rows_}, {0, columns_}, visit);
  }

  /// The tiles hold exactly the elements from `first` up to `end`, in row-major order.
  void for_each_tile(int64_t first, int64_t end, FunctionRef<void(const Tile&)> visit) const {
    while (first < end) {
      const int64_t row = first / columns_;
      const int64_t column = first % columns_;
      const int64_t columns = std::min(end - first, columns_ - column);
      const int64_t rows = columns == columns_ ? (end - first) / columns_ : 1;
      visit_area({row, row + rows}, {column, column + columns}, visit);
      first += rows * columns;
    }
  }

  /// To the bit. Both have one shape.
  bool equals(const TiledMatrix& other, Arena& arena) const {
    if (other.is_transposed() && !is_transposed()) return other.equals(*this, arena);
    const Span<bool> differs = arena.array<bool>(bands());
    const auto compare = [&](const Tile& tile) {
      Tile twin;
      static_cast<TilePlace&>(twin) = tile;
      other.fill(twin);
      for (int row = 0; row < tile.rows; ++row) {
        const auto bytes = sizeof(float) * static_cast<std::size_t>(tile.columns);
        if (std::memcmp(twin.numbers[row], tile.numbers[row], bytes) !=
            0)  // NOLINT(*-memory-comparison)
          differs[tile.row / kBandRows] = true;
      }
    };
    visit_area({0, rows_}, {0, columns_}, compare, &other.source_);
    return !contains(differs, true);
  }

 private:
  /// Fewer elements are not worth a thread, nor a word to the operating system.
  static constexpr int64_t kFewElements = 1 << 18;

  struct Interval {
    int64_t size() const { return end - begin; }

    int64_t begin;
    int64_t end;
  };

  bool is_transposed() const {
    return source_.walk.size() == 2 && source_.walk[0].length == rows_ && source_.walk[0].step == 1;
  }

  /// Works in rounds, after each of which the source leaves memory, as does one that `visit` reads.
  /// Touching one byte may bring in the 2 MB around it, so a round is narrow where columns lie far
  /// apart.
  void visit_area(Interval rows, Interval columns, FunctionRef<void(const Tile&)> visit,
                  const Constant* also_read = nullptr) const {
    const auto how_many = [](int64_t elements, int64_t each, int64_t unit) {
      return std::max<int64_t>(elements / std::max<int64_t>(each, 1) / unit, 1) * unit;
    };
    const int64_t height = how_many(kElementsInMemory, columns_, kBandRows);
    const int64_t width = is_transposed() ? how_many(4 * kElementsInMemory,
                                                     std::abs(source_.walk[1].step), Tile::kColumns)
                                          : columns_;
    for (int64_t top = rows.begin; top < rows.end; top += height) {
      for (int64_t left = columns.begin; left < columns.end; left += width) {
        const Interval down{top, std::min(top + height, rows.end)};
        const Interval across{left, std::min(left + width, columns.end)};
        const auto visit_band = [&](int band) {
          const int64_t first = top + int64_t{band} * kBandRows;
          visit_part({first, std::min(first + kBandRows, down.end)}, across, visit);
        };
        const bool is_large = down.size() * across.size() >= kFewElements;
        run(is_large ? conversion_->options.workers : nullptr,
            static_cast<int>((down.size() + kBandRows - 1) / kBandRows), visit_band);
        if (!is_large && columns.size() <= width) continue;
        let_go(*conversion_, source_);
        if (also_read) let_go(*conversion_, *also_read);
      }
    }
  }

  static void run(Workers* workers, int count, FunctionRef<void(int)> task) {
    const auto call = [](const void* context, int index) {
      (*static_cast<const FunctionRef<void(int)>*>(context))(index);
    };
    if (workers) return workers->run(count, call, &task);
    for (int i = 0; i < count; ++i) task(i);
  }

  void visit_part(Interval rows, Interval columns, FunctionRef<void(const Tile&)> visit) const {
    Tile tile;
    for (tile.column = columns.begin; tile.column < columns.end; tile.column += Tile::kColumns) {
      tile.columns = static_cast<int>(std::min<int64_t>(Tile::kColumns, columns.end - tile.column));
      for (tile.row = rows.begin; tile.row < rows.end; tile.row += Tile::kRows) {
        tile.rows = static_cast<int>(std::min<int64_t>(Tile::kRows, rows.end - tile.row));
        fill(tile);
        visit(tile);
      }
    }
  }

  void fill(Tile& tile) const {
    const bool is_by_columns = tile.rows > 1 && is_transposed();
    if (is_by_columns) fill_by_columns(tile);
    for (int row = 0; row < tile.rows; ++row) {
      float* const numbers = tile.numbers[row];
      if (!is_by_columns)
        read_run((tile.row + row) * columns_ + tile.column, tile.columns, numbers);
      for (int i = tile.columns; i % Tile::kRun != 0; ++i) numbers[i] = numbers[0];
    }
  }

  void read_run(int64_t first, int count, float* out) const {
    const Span<const Stride> walk = source_.walk;
    const bool is_in_one_loop = walk.size() == 1 || (walk.size() == 2 && walk[0].length == rows_);
    if (!is_in_one_loop) return read(source_, first, floats_at(out, count));
    const Stride loop = walk.back();
    const int64_t outer = first / loop.length;
    const int64_t inner = first % loop.length;
    read_floats({outer * walk[0].step + inner * loop.step,
                 outer * walk[0].scale_step + inner * loop.scale_step,
                 {},
                 {count, loop.step, loop.scale_step}},
                out);
  }

  /// As reading::read_patch(), which widens halves one by one.
  void read_floats(const reading::Patch& patch, float* out) const {
    const auto count = static_cast<int>(patch.rows.length * patch.columns.length);
    if (source_.stored != Type::Float16 || source_.is_made)
      return reading::read_patch(source_, patch, floats_at(out, count));
    std::uint16_t halves[Tile::kRows * Tile::kColumns];
    reading::copy_patch<std::uint16_t>(source_.bytes, patch, reinterpret_cast<uint8_t*>(halves));
    int first = 0;
    for (; first + Tile::kRun <= count; first += Tile::kRun) {
      const std::uint16_t* const from = halves + first;
      float* const to = out + first;
      for (int i = 0; i < Tile::kRun; ++i) to[i] = float_from_half(from[i]);
    }
    for (; first < count; ++first) out[first] = float_from_half(halves[first]);
    if (source_.scales)
      reading::scale_patch(source_.scales, patch, reinterpret_cast<uint8_t*>(out));
  }

  /// Reads in the order in which a transposed matrix is stored.
  void fill_by_columns(Tile& tile) const {
    Stride rows = source_.walk[0];
    Stride columns = source_.walk[1];
    rows.length = tile.rows;
    columns.length = tile.columns;
    const reading::Patch patch{tile.row + tile.column * columns.step,
                               tile.row * rows.scale_step + tile.column * columns.scale_step,
                               columns, rows};
    // Each column lies on a page of its own, so the processor is told to fetch them side by side.
    const int64_t width = source_.is_sub_byte() || source_.is_made ? 0 : size_of(source_.stored);
    for (int i = 0; i < tile.columns; ++i)
      __builtin_prefetch(source_.bytes + (patch.offset + i * columns.step + tile.rows - 1) * width);
    float stored[Tile::kColumns * Tile::kRows];
    read_floats(patch, stored);
    for (int row = 0; row < tile.rows; ++row) {
      for (int i = 0; i < tile.columns; ++i) tile.numbers[row][i] = stored[i * tile.rows + row];
    }
  }

  static Array floats_at(const float* numbers, int count) {
    return {Type::Float32, count, reinterpret_cast<const uint8_t*>(numbers)};
  }

  const Conversion* conversion_;
  Constant source_;
  int64_t rows_;
  int64_t columns_;
};

/// The least and the largest of some runs of numbers. NaN is left aside.
struct LowAndHigh {
  LowAndHigh(const float* numbers, int count) {
    constexpr int kLanes = 4;
    float lows[kLanes] = {HUGE_VALF, HUGE_VALF, HUGE_VALF, HUGE_VALF};
    float highs[kLanes] = {-HUGE_VALF, -HUGE_VALF, -HUGE_VALF, -HUGE_VALF};
    for (int first = 0; first < count; first += kLanes) {
      for (int i = 0; i < kLanes; ++i) {
        const float number = numbers[first + i];
        lows[i] = number < lows[i] ? number : lows[i];
        highs[i] = number > highs[i] ? number : highs[i];
      }
    }
    low = std::min({lows[0], lows[1], lows[2], lows[3]});
    high = std::max({highs[0], highs[1], highs[2], highs[3]});
  }

  float low;
  float high;
};

/// Among whole runs of numbers.
inline bool has_nan(const float* numbers, int count) {
  int found = 0;
  for (int first = 0; first < count; first += Tile::kRun) {
    for (int i = 0; i < Tile::kRun; ++i) found |= std::isnan(numbers[first + i]) ? 1 : 0;
  }
  return found != 0;
}

/// As range_of_constant(), but faster for a large one of float32. A NaN, which no integer stands
/// for, leaves it without bounds.
inline Range range_of_weights(Value x) {
  constexpr Range kUnbounded{-HUGE_VAL, HUGE_VAL};
  constexpr int64_t kLeastElements = 1 << 12;
  const bool has_repeats =
      any_of(x->constant->walk, [](const Stride& loop) { return loop.step == 0; });
  if (x.type() != Type::Float32 || x.size().number() < kLeastElements || has_repeats) {
    const bool are_numbers = all_elements(x, [](double weight) { return !std::isnan(weight); });
    return are_numbers ? range_of_constant(x) : kUnbounded;
  }
  // The order does not matter, so a transposed matrix is read as it is stored.
  Constant source = *x->constant;
  const Stride swapped[] = {source.walk.back(), source.walk[0]};
  const bool is_transposed = source.walk.size() == 2 && source.walk[0].step == 1;
  if (is_transposed) source.walk = {swapped, 2};
  const TiledMatrix matrix =
      is_transposed ? TiledMatrix(x.graph().conversion, source, swapped[0].length) : TiledMatrix(x);
  const Span<Range> ranges = x.graph().arena.array<Range>(matrix.bands());
  matrix.for_each_tile([&](const Tile& tile) {
    Range range;
    for (int row = 0; row < tile.rows; ++row) {
      const LowAndHigh extremes(tile.numbers[row], tile.columns);
      range = range.with(Range{extremes.low, extremes.high});
      if (has_nan(tile.numbers[row], tile.columns)) range = kUnbounded;
    }
    Range& of_band = ranges[tile.row / TiledMatrix::kBandRows];
    of_band = of_band.with(range);
  });
  Range whole;
  for (const Range& range : ranges) whole = whole.with(range);
  x.graph().arena.give_back(ranges);
  return whole;
}

ONNX2LITE_DETAIL_END
