// Rounds a layer's weights so that their errors cancel on its inputs, as GPTQ (Babai's nearest
// plane) does: each error goes to the weights not yet rounded, by the Gram matrix of the inputs.
#pragma once

#include "onnx2lite/calibration/equalization.hpp"

ONNX2LITE_DETAIL_BEGIN

/// A node's weights as a matrix with a row for each channel of its result.
struct WeightMatrix {
  /// Inputs further apart than this are taken to be unrelated, which bounds the time and memory.
  static constexpr int64_t kLongestBlock = 384;

  explicit WeightMatrix(const Node& node)
      : is_depthwise(node.is(Builtin::DepthwiseConv2D)),
        rows(node.weights().dim(is_depthwise ? 3 : 0).number()),
        depth(node.weights().size().number() / rows),
        width(is_depthwise ? 1 : node.weights().dim(-1).number()),
        groups(node.data().dim(-1).number() / width),
        blocks((depth + kLongestBlock - 1) / kLongestBlock),
        block((depth + blocks - 1) / blocks) {}

  static bool exists(const Node& node) {
    return regions::owns_weights(node) && !node.is(Builtin::TransposeConv) &&
           node.weights().size() != 0 && node.data().dim(-1).is_known() &&
           node.output().type() == Type::Float32;
  }

  int64_t position(int64_t row, int64_t column) const {
    return is_depthwise ? column * rows + row : row * depth + column;
  }
  int64_t channel(int64_t group, int64_t column) const { return group * width + column % width; }
  int64_t length(int64_t index) const { return std::min(block, depth - index * block); }
  int64_t start_of_gram(int64_t group, int64_t index) const {
    return (group * blocks + index) * block * block;
  }

  bool is_depthwise;
  int64_t rows;
  int64_t depth;
  int64_t width;  ///< The channels that one cell of the window reads.
  int64_t groups;
  int64_t blocks;
  int64_t block;
};

/// For each group and block, the Gram matrix of the inputs. Only the lower triangles are filled.
struct GramMatrices {
  std::vector<float> sums;
  double rows = 0;

  void take(GramMatrices& other) {
    sums.resize(other.sums.size());
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += std::exchange(other.sums[i], 0);
    rows += std::exchange(other.rows, 0);
  }
};

/// How many positions of each run count. Few samples give more each, since a matrix needs many
/// times as many rows as it has columns.
inline int64_t positions_per_run(std::size_t runs) {
  constexpr int64_t kRowsInAll = 8192;
  constexpr int64_t kFewestPositions = 256;
  return std::max(kRowsInAll / static_cast<int64_t>(runs), kFewestPositions);
}

/// Adds some positions of one run.
inline void add_to_grams(Arena& arena, const Node& node, Value input, int64_t most_positions,
                         GramMatrices& grams) {
  using namespace interpreter;
  constexpr int64_t kStripe = 64;
  const WeightMatrix matrix(node);
  const float* x = floats_in(arena, *input->constant).data();
  const int64_t channels = input.dim(-1).number();
  std::optional<SlidingWindow> window;
  if (node.has_option(option::kPadding)) window.emplace(node, input.shape());
  const int64_t positions = window ? window->pixels() : input.size().number() / channels;
  const int64_t count = std::min(positions, most_positions);
  const int64_t taps = matrix.depth / matrix.width;
  const Span<int64_t> sources = arena.array<int64_t>(taps * count);
  for (int64_t i = 0; i < count; ++i) {
    constexpr int64_t kPrime = 1'000'003;  // Scatters the positions over rows and columns.
    const int64_t position = i * kPrime % positions;
    const auto note = [&](int64_t tap, int64_t source) { sources[tap * count + i] = source; };
    window ? window->for_each_tap(position, note) : note(0, position);
  }
  grams.sums.resize(static_cast<std::size_t>(matrix.start_of_gram(matrix.groups, 0)));
  grams.rows += static_cast<double>(count);
  float* const columns = new_floats(arena, matrix.block * count).data();
  float* const stripe = new_floats(arena, kStripe * matrix.block).data();
  for (int64_t k = 0; k < matrix.groups * matrix.blocks; ++k) {
    const int64_t group = k / matrix.blocks;
    const int64_t index = k % matrix.blocks;
    const int64_t length = matrix.length(index);
    for (int64_t j = 0; j < length; ++j) {
      const int64_t column = index * matrix.block + j;
      const int64_t* source = sources.data() + column / matrix.width * count;
      const float* channel = x + matrix.channel(group, column);
      for (int64_t i = 0; i < count; ++i)
        columns[j * count + i] = source[i] < 0 ? 0 : channel[source[i] * channels];
    }
    Panels panels = pack(arena, columns, length, count, count, 1);
    float* const sums = grams.sums.data() + matrix.start_of_gram(group, index);
    for (int64_t first = 0; first < length; first += kStripe) {
      panels.columns = std::min(first + kStripe, length);
      multiply(columns + first * count, panels.columns - first, panels, stripe, length);
      for (int64_t j = first; j < panels.columns; ++j) {
        for (int64_t i = 0; i <= j; ++i) sums[j * length + i] += stripe[(j - first) * length + i];
      }
    }
  }
}

namespace adaptive_rounding {

/// Replaces the lower triangle of H by its Cholesky factor. False if it has none.
ONNX2LITE_UNFUSED_FUNCTION inline bool factorize(double* h, int64_t n) {
  ONNX2LITE_UNFUSED_BLOCK
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j <= i; ++j) {
      double rest = h[i * n + j];
      for (int64_t k = 0; k < j; ++k) rest -= h[i * n + k] * h[j * n + k];
      if (i == j && !(rest > 0 && rest < HUGE_VAL)) return false;
      h[i * n + j] = i == j ? std::sqrt(rest) : rest / h[j * n + j];
    }
  }
  return true;
}

/// Works on one block of columns at a time.
class Rounder {
 public:
  Rounder(Arena& arena, const WeightMatrix& matrix)
      : arena_(arena),
        order_(arena.array<int>(matrix.block)),
        factor_(arena.array<double>(matrix.block * matrix.block)),
        shares_(arena.array<float>(matrix.block * matrix.block)),
        carried_(arena.array<float>(matrix.block)) {}

  /// `product(i, j)` is that of two inputs, summed over so many rows.
  template <class Product>
  bool prepare(int length, double rows, Product product) {
    length_ = length;
    std::iota(order_.begin(), order_.end(), 0);
    // The largest inputs are rounded first, while most others can still make up for them.
    stable_sort(arena_, order_.first(length),
                [&](int a, int b) { return product(a, a) < product(b, b); });
    // Few rows show relations that are not there.
    const double damping = 0.002 + 0.25 * length / rows;
    const double typical = product(order_[length / 2], order_[length / 2]);
    const double floor = typical * 0.001 + product(order_[length - 1], order_[length - 1]) * 1e-6;
    for (int i = 0; i < length; ++i) {
      for (int j = 0; j <= i; ++j) factor_[i * length + j] = product(order_[i], order_[j]);
      factor_[i * length + i] = factor_[i * length + i] * (1 + damping) + floor;
    }
    if (!factorize(factor_.data(), length)) return false;
    for (int i = 0; i < length; ++i) {
      for (int j = 0; j < i; ++j)
        shares_[i * length + j] =
            static_cast<float>(factor_[i * length + j] / factor_[j * length + j]);
    }
    return true;
  }

  /// `round(column, carried)` rounds one weight plus what is carried to it, and gives its error.
  template <class Round>
  void round_row(Round round) const {
    std::fill(carried_.begin(), carried_.end(), 0.0F);
    for (int i = length_; i-- > 0;)
      simd::add_multiple(&shares_[int64_t{i} * length_], round(order_[i], carried_[i]), i,
                         carried_.data());
  }

 private:
  Arena& arena_;
  int length_ = 0;
  Span<int> order_;
  Span<double> factor_;
  Span<float> shares_;
  Span<float> carried_;
};

inline uint32_t checksum_of(const Array& integers) {
  uint32_t sum = 0;
  std::for_each(integers.at(0), integers.at(integers.size()),
                [&](uint8_t byte) { sum = sum * 31 + byte; });
  return sum;
}

}  // namespace adaptive_rounding

/// `nearest` are the node's weights, each rounded by itself. The matrices are those of its input
/// before `form`; a shift only changes their mean, which the bias makes up for.
inline void fit_rounding(const Node& node, Value nearest, const GramMatrices& grams,
                         EqualizedForm form, Rounding& rounding) {
  Arena& arena = node.graph().arena;
  const WeightMatrix matrix(node);
  const Span<const float> weights = floats_in(arena, *node.weights()->constant);
  const Array integers = elements(nearest);
  rounding.checksum = adaptive_rounding::checksum_of(integers);
  rounding.steps.assign(static_cast<std::size_t>(integers.size()), 0);
  adaptive_rounding::Rounder rounder(arena, matrix);
  const Span<double> gains = arena.array(matrix.block, 1.0);
  for (int64_t k = 0; k < matrix.groups * matrix.blocks; ++k) {
    const int64_t group = k / matrix.blocks;
    const int64_t first = k % matrix.blocks * matrix.block;
    const auto length = static_cast<int>(matrix.length(k % matrix.blocks));
    const float* sums = grams.sums.data() + matrix.start_of_gram(group, k % matrix.blocks);
    for (int j = 0; form.equalization && j < length; ++j)
      gains[j] = 1.0 / form.equalization->scales.data()[matrix.channel(group, first + j)];
    const auto product = [&](int i, int j) {
      return sums[std::max(i, j) * length + std::min(i, j)] * gains[i] * gains[j];
    };
    if (length < 2 || !rounder.prepare(length, grams.rows, product)) continue;
    const int64_t rows = matrix.rows / matrix.groups;
    for (int64_t row = group * rows; row < (group + 1) * rows; ++row) {
      const float scale = channel_scale(nearest, row);
      rounder.round_row([&](int column, float carried) {
        const int64_t at = matrix.position(row, first + column);
        const float exact = weights[at] / scale;
        const auto plain = static_cast<int>(integers.integer(at));
        const auto wanted = static_cast<int>(std::clamp(exact + carried, -127.0F, 127.0F) +
                                             kRoundingAddend - kRoundingAddend);
        const int step = std::clamp(wanted - plain, -Rounding::kFurthest, Rounding::kFurthest);
        rounding.steps.data()[at] = static_cast<std::int8_t>(step);
        return exact - static_cast<float>(plain + step);
      });
    }
  }
}

/// The weights moved by a Rounding, if it is theirs.
inline Value with_rounding(Value nearest, const Rounding& rounding) {
  Graph& graph = nearest.graph();
  const Array integers = elements(nearest);
  if (static_cast<int64_t>(rounding.steps.size()) != integers.size() ||
      rounding.checksum != adaptive_rounding::checksum_of(integers))
    return nearest;
  const Array moved = Array::allocate(graph.arena, Type::Int8, integers.size());
  std::transform(
      integers.at(0), integers.at(integers.size()), rounding.steps.begin(), moved.at(0),
      [](uint8_t byte, int step) {
        return static_cast<uint8_t>(std::clamp(bits_as<std::int8_t>(byte) + step, -127, 127));
      });
  return constant(graph, *nearest, *constant_of(graph.arena, moved));
}

ONNX2LITE_DETAIL_END
