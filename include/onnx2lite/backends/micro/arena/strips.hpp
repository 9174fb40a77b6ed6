// Runs a stretch of nodes on a few rows of an image at a time, with the same results. The strips go
// from the last rows to the first, so that the image can give back its end; see
// strip_lifetimes.hpp.
#pragma once

#include "onnx2lite/analysis/layers.hpp"
#include "onnx2lite/backends/micro/arena/micro_kernels.hpp"
#include "onnx2lite/backends/micro/windows.hpp"
#include "onnx2lite/ir/kernel_limits.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace strips {

/// From `first` up to, but without, `last`.
struct Rows {
  int64_t first = INT64_MAX;
  int64_t last = INT64_MIN;

  int64_t count() const { return last > first ? last - first : 0; }
  Rows with(Rows other) const { return {std::min(first, other.first), std::max(last, other.last)}; }
  Rows within(int64_t height) const {
    return {std::max<int64_t>(first, 0), std::min(last, height)};
  }
};

inline bool has_window(const Node& node) { return node.has_option(option::kStrideH); }
inline bool is_pad(const Node& node) { return is_any_of(node, {Builtin::Pad, Builtin::PadV2}); }

/// Whether the target can cut a tensor of this type into strips, and join them.
inline bool has_strips(Value x) {
  return x->constant ||
         (KernelLimits(kSlice, x.graph()).takes(x) && KernelLimits(kConcat, x.graph()).takes(x));
}

/// Whether each row of the result needs only rows nearby.
inline bool is_local(const Node& node) {
  if (node.outputs.size() != 1 || node.output().rank() != 4) return false;
  if (node.output().size() == 0 || node.data().size() == 0) return false;
  if (!has_strips(node.output()) ||
      any_of(node.inputs, [](Value x) { return x && !has_strips(x); }))
    return false;
  if (is_pad(node)) return node.paddings().is_constant();
  if (node.is(Builtin::AveragePool2D)) return node.option(option::kPadding) == Padding::Valid;
  if (has_window(node)) return !node.is(Builtin::TransposeConv) && !node.data()->constant;
  if (node.primitive->axes == AxisRule::Join) return node.option(option::kAxis) != 1;
  return node.primitive->axes == AxisRule::Elementwise &&
         all_of(node.inputs, [](Value x) { return x.rank() != 3 || x.dim(0) == 1; });
}

/// Whether a strip of a local node needs only a strip of this operand.
inline bool is_cut(const Node& node, int operand) {
  const Value x = node.inputs[operand];
  return has_window(node) || is_pad(node) ? operand == 0
                                          : x.rank() == 4 && x.dim(1) == node.output().dim(1);
}

/// How a local node moves along the rows.
inline Slide row_slide_of(const Node& node) {
  if (is_pad(node)) return {1, 1, 1, widths_of(node).before[1], widths_of(node).after[1]};
  return has_window(node) ? slide_of(node, 1) : Slide();
}

/// The rows that those of a result read. They may reach into the padding.
inline Rows rows_read(const Slide& slide, Rows result) {
  return {result.first * slide.stride - slide.before.number(),
          (result.last - 1) * slide.stride + slide.extent() - slide.before.number()};
}

/// An operand or the result of a local node.
struct Image {
  Image() = default;
  explicit Image(Value x)
      : height(x.dim(1).number()),
        row_bytes(x->constant ? 0 : product(x.shape().without(1)).number() * size_of(x.type())) {}

  int64_t height = 0;  ///< 0 for an operand that is not cut.
  int64_t row_bytes = 0;
  int maker = -1;             ///< The position of its node in the block, if it has one.
  bool is_last_read = false;  ///< Nothing needs the operand after this.
  bool can_shrink = false;    ///< Its last rows are its last bytes.
};

/// What the search asks about a local node, worked out once.
struct Layer {
  const Node* node = nullptr;  ///< Null for one that is not local.
  Slide slide;                 ///< Along the rows.
  Span<Image> operands;
  Image result;
  int64_t padded_row_bytes = 0;  ///< Of the rows that its window slides over, if it has one.
  int64_t work_per_row = 0;
  int64_t records = 0;
};

/// About what the interpreter keeps for any operator and its result, and for a SLICE or a PAD.
inline constexpr int64_t kRecordBytes = 88;
inline constexpr int64_t kCopyRecordBytes = 152;

inline Layer layer_of(const Node& node) {
  Layer layer{&node, row_slide_of(node), node.graph().scratch.array<Image>(node.inputs.size()),
              Image(node.output())};
  for (int k = 0; k < node.inputs.size(); ++k) {
    if (!is_cut(node, k)) continue;
    const Value x = node.inputs[k];
    layer.operands[k] = Image(x);
    layer.operands[k].can_shrink = x.dim(0) == 1;
  }
  if (has_window(node)) {
    const Slide across = slide_of(node, 2);
    const int64_t width = node.data().dim(2).number();
    layer.padded_row_bytes =
        layer.operands[0].row_bytes / width * (across.before + width + across.after).number();
  }
  layer.work_per_row = multiply_accumulates(node) / layer.result.height;
  layer.records = kRecordBytes + micro_kernels::lasting_bytes(node, true);
  return layer;
}

/// What running in strips takes.
struct Cost {
  int64_t work = 0;     ///< Multiply-accumulates, and bytes that are copied.
  int64_t records = 0;  ///< Bytes that the interpreter keeps for the operators.

  int64_t weighed(int64_t work_per_byte) const { return work + work_per_byte * records; }
  friend Cost operator+(Cost a, Cost b) { return {a.work + b.work, a.records + b.records}; }
};

/// Local nodes in running order, of which only the last has a result that others read.
class Stretch {
 public:
  /// `start` is the position of the first in its block.
  Stretch(Span<const Layer> layers, int start) : layers_(layers), start_(start) {}

  Value result() const { return layers_.back().node->output(); }

  /// Cuts the result into strips, each as tall as `room` allows: the bytes beyond those that are
  /// alive before the stretch. Returns the cost beyond that of the whole, or nothing if no strip
  /// fits, or once `take` returns false for a strip and the cost so far.
  std::optional<Cost> cut(int64_t room, FunctionRef<bool(Rows, Cost)> take) const {
    Cost cost;
    for (const Layer& layer : layers_)
      cost = cost + Cost{-layer.work_per_row * layer.result.height, -layer.records};
    const Image& image = layers_.back().result;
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
      parts.push_back(emit_strip(*trace(rows)));
      return true;
    });
    std::reverse(parts.begin(), parts.end());
    const int most = graph.backend().most_joined_tensors;
    Span<Value> left = parts;
    for (; left.size() > most; left = left.from(most - 1))
      left[most - 1] = concat(left.first(most), 1);
    return *concat(left, 1)->producer;
  }

  static constexpr int kLongest = kMaxRank;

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

  /// Negative for a tensor from outside.
  int maker_of(const Image& operand) const { return operand.maker - start_; }

  /// The rows that each node has to make for these of the result. Nothing if they cannot be cut
  /// out, as where they lie wholly in the padding.
  std::optional<PerAxis<Rows>> trace(Rows wanted) const {
    PerAxis<Rows> made;
    for (int i = 0; i < layers_.size(); ++i)
      made.push_back(i + 1 < layers_.size() ? Rows() : wanted);
    for (int i = layers_.size(); i-- > 0;) {
      for (const Image& x : layers_[i].operands) {
        if (x.height == 0 && maker_of(x) >= 0) return {};
        if (x.height == 0) continue;
        const Rows read = rows_read(layers_[i].slide, made[i]).within(x.height);
        if (read.count() == 0) return {};
        if (maker_of(x) >= 0) made[maker_of(x)] = made[maker_of(x)].with(read);
      }
    }
    return made;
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
    for (int i = 0; i < layers_.size(); ++i) {
      const Layer& layer = layers_[i];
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

  /// slice() would look through a crop that made `x`, and keep the whole image alive instead.
  static Value rows_of(Value x, int64_t first, int64_t count) {
    if (x.dim(1) == count) return x;
    const Shape shape = x.shape().with(1, count);
    return emit(kSlice, {x, dim_list(x.graph(), Shape{0, first, 0, 0}), dim_list(x.graph(), shape)},
                shaped_like(x, shape));
  }

  static Value padded(const Node& node, Value x, Dim above, Dim below) {
    if (is_pad(node))
      return pad(x, widths_of(node).before.with(1, above), widths_of(node).after.with(1, below),
                 node.bias());
    const Slide across = slide_of(node, 2);
    Value filler;
    if (node.is(Builtin::MaxPool2D)) {
      const Value lowest = scalar_like(
          x, is_float(x.type()) ? -HUGE_VAL : static_cast<double>(lowest_integer(x.type())));
      filler = constant(x.graph(), shaped_like(x, {}), *lowest->constant);
    }
    return pad(x, {0, above, across.before, 0}, {0, below, across.after, 0}, filler);
  }

  Value emit_strip(const PerAxis<Rows>& made) const {
    PerAxis<Value> results;
    for (int i = 0; i < layers_.size(); ++i) {
      const Node& node = *layers_[i].node;
      node.graph().builder.work_for(node);
      const Span<Value> inputs = node.graph().arena.copy(node.inputs);
      const Rows wanted = rows_read(layers_[i].slide, made[i]);
      for (int k = 0; k < inputs.size(); ++k) {
        if (!is_cut(node, k)) continue;
        const Rows read = wanted.within(layers_[i].operands[k].height);
        const int maker = maker_of(layers_[i].operands[k]);
        inputs[k] = maker < 0
                        ? rows_of(inputs[k], read.first, read.count())
                        : rows_of(results[maker], read.first - made[maker].first, read.count());
        if (has_window(node) || is_pad(node))
          inputs[k] = padded(node, inputs[k], read.first - wanted.first, wanted.last - read.last);
      }
      if (is_pad(node)) {
        results.push_back(inputs[0]);
        continue;
      }
      Node& strip = copy_of(
          node, inputs, shaped_like(node.output(), node.output().shape().with(1, made[i].count())));
      if (has_window(node)) set_option(strip, option::kPadding, Padding::Valid);
      // A strip of one row takes another path through CMSIS-NN than the whole image.
      results.push_back(micro::misplaces_last_windows(strip) ? micro::on_one_column(strip)
                                                             : emit(strip)[0]);
    }
    return results.back();
  }

  Span<const Layer> layers_;
  int start_;
};

}  // namespace strips

ONNX2LITE_DETAIL_END
