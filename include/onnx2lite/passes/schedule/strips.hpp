// Runs a stretch of nodes on a few rows of an image at a time, with the same results. The back ends
// choose the stretches and the strips: to fit an arena, or to stay in a cache.
#pragma once

#include "onnx2lite/analysis/layers.hpp"
#include "onnx2lite/ir/kernel_limits.hpp"
#include "onnx2lite/primitives/window.hpp"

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

/// What a search asks about a local node, worked out once.
struct Layer {
  const Node* node = nullptr;  ///< Null for one that is not local.
  Slide slide;                 ///< Along the rows.
  Span<Image> operands;
  Image result;
  int64_t padded_row_bytes = 0;  ///< Of the rows that its window slides over, if it has one.
  int64_t work_per_row = 0;
  int64_t records = 0;  ///< Bytes that the runtime keeps for each copy of the node.
};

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
  return layer;
}

/// Local nodes in running order, of which only the last has a result that others read.
class Stretch {
 public:
  static constexpr int kLongest = kMaxRank;  ///< What a PerAxis holds.

  /// `start` is the position of the first in its block.
  Stretch(Span<const Layer> layers, int start) : layers_(layers), start_(start) {}

  Span<const Layer> layers() const { return layers_; }
  Value result() const { return layers_.back().node->output(); }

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

  /// `place` emits the copy of a node for this strip.
  Value emit_strip(const PerAxis<Rows>& made, FunctionRef<Value(Node&)> place) const {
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
      results.push_back(place(strip));
    }
    return results.back();
  }

 private:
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

  Span<const Layer> layers_;
  int start_;
};

}  // namespace strips

ONNX2LITE_DETAIL_END
