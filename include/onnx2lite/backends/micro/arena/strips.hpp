// Cuts a stretch into the tallest strips that fit. They go from the last rows to the first, so that
// the image can give back its end; see strip_lifetimes.hpp.
#pragma once

#include "onnx2lite/backends/micro/windows.hpp"
#include "onnx2lite/passes/schedule/strips.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace strips {

/// About what the interpreter keeps for any operator and its result, and for a SLICE or a PAD.
inline constexpr int64_t kRecordBytes = 88;
inline constexpr int64_t kCopyRecordBytes = 152;

/// What running in strips takes.
struct Cost {
  int64_t work = 0;     ///< Multiply-accumulates, and bytes that are copied.
  int64_t records = 0;  ///< Bytes that the interpreter keeps for the operators.

  int64_t weighed(int64_t work_per_byte) const { return work + work_per_byte * records; }
  friend Cost operator+(Cost a, Cost b) { return {a.work + b.work, a.records + b.records}; }
};

class FittedStretch : public Stretch {
 public:
  using Stretch::Stretch;

  /// Cuts the result into strips, each as tall as `room` allows: the bytes beyond those that are
  /// alive before the stretch. Returns the cost beyond that of the whole, or nothing if no strip
  /// fits, or once `take` returns false for a strip and the cost so far.
  std::optional<Cost> cut(int64_t room, FunctionRef<bool(Rows, Cost)> take) const {
    Cost cost;
    for (const Layer& layer : layers())
      cost = cost + Cost{-layer.work_per_row * layer.result.height, -layer.records};
    const Image& image = layers().back().result;
    int64_t guess = 1;
    for (int64_t last = image.height; last > 0; last -= guess) {
      const int64_t left = room - (image.height - last) * image.row_bytes;
      guess = tallest(guess, std::min(last, image.height - 1), [&](int64_t height) {
        const std::optional<Estimate> strip = estimate({last - height, last});
        return !strip || strip->bytes <= left;
      });
      const Rows rows{last - guess, last};
      const std::optional<Estimate> strip = guess > 0 ? estimate(rows) : std::nullopt;
      if (!strip || !take(rows, cost = cost + strip->cost)) return {};
    }
    return cost;
  }

  /// Emits the strips that cut() finds, and gives the node that joins them.
  Node& emit_strips(int64_t room) const {
    Graph& graph = result().graph();
    Vector<Value> parts(graph.scratch);
    cut(room, [&](Rows rows, Cost) {
      parts.push_back(emit_strip(*trace(rows), [](Node& strip) {
        // A strip of one row takes another path through CMSIS-NN than the whole image.
        return micro::misplaces_last_windows(strip) ? micro::on_one_column(strip) : emit(strip)[0];
      }));
      return true;
    });
    std::reverse(parts.begin(), parts.end());
    const int most = graph.backend().most_joined_tensors;
    Span<Value> left = parts;
    for (; left.size() > most; left = left.from(most - 1))
      left[most - 1] = concat(left.first(most), 1);
    return *concat(left, 1)->producer;
  }

 private:
  struct Estimate {
    int64_t bytes = 0;  ///< The most by which a strip raises the memory in use.
    Cost cost;
  };

  /// The greatest height up to `most` that fits, or 0. It is mostly near `guess`.
  static int64_t tallest(int64_t guess, int64_t most, FunctionRef<bool(int64_t)> fits) {
    int64_t low = 0;
    int64_t next = std::min(guess, most);
    for (int64_t step = 1; low < most; step *= 2) {
      const bool is_fitting = fits(next);
      (is_fitting ? low : most) = is_fitting ? next : next - 1;
      step = std::min(step, (most - low + 1) / 2);
      next = is_fitting ? low + step : most + 1 - step;
    }
    return low;
  }

  /// Plays emit_strip() through.
  std::optional<Estimate> estimate(Rows rows) const {
    const std::optional<PerAxis<Rows>> made = trace(rows);
    if (!made) return {};
    const std::optional<PerAxis<Rows>> next =
        rows.first > 0 ? trace({0, rows.first}) : std::nullopt;
    Cost cost;
    int64_t alive = 0;
    int64_t peak = INT64_MIN;
    int64_t given_back = 0;  // By the strips before this one.
    // The rows that a slice frees may lie beneath it, and then serve only once it has gone.
    int64_t freed_late = 0;
    const auto allocate = [&](int64_t bytes, int64_t freed) {
      peak = std::max(peak, alive + bytes);
      alive += bytes - freed - std::exchange(freed_late, 0);
    };
    for (int i = 0; i < layers().size(); ++i) {
      const Layer& layer = layers()[i];
      const Rows wanted = rows_read(layer.slide, (*made)[i]);
      int64_t dying = 0;
      for (const Image& x : layer.operands) {
        if (x.height == 0) continue;
        const Rows read = wanted.within(x.height);
        const bool is_inner = maker_of(x) >= 0;
        const int64_t at_hand = is_inner ? (*made)[maker_of(x)].count() : x.height;
        int64_t own = is_inner && x.is_last_read ? at_hand * x.row_bytes : 0;
        int64_t spent = 0;
        if (!is_inner && x.is_last_read && x.can_shrink) {
          const int64_t kept = next ? rows_read(layer.slide, (*next)[i]).within(x.height).last : 0;
          given_back += (x.height - read.last) * x.row_bytes;
          spent = (read.last - kept) * x.row_bytes;
        }
        const auto copy = [&](int64_t bytes) {
          allocate(bytes, std::exchange(own, bytes));
          cost = cost + Cost{bytes, kCopyRecordBytes};
        };
        if (read.count() < at_hand) copy(read.count() * x.row_bytes);
        freed_late += spent;
        if (wanted.count() * layer.padded_row_bytes > read.count() * x.row_bytes)
          copy(wanted.count() * layer.padded_row_bytes);
        dying += own;
      }
      const int64_t bytes = (*made)[i].count() * layer.result.row_bytes;
      const bool is_in_place =
          layer.node->primitive->axes == AxisRule::Elementwise && dying >= bytes;
      is_in_place ? allocate(0, dying - bytes) : allocate(bytes, dying);
      cost = cost + Cost{(*made)[i].count() * layer.work_per_row, layer.records};
    }
    return Estimate{peak - given_back, cost};
  }
};

}  // namespace strips

ONNX2LITE_DETAIL_END
