// A transposed convolution as ordinary ones. With a stride of s, every s-th position of the result
// is made by the same taps of the kernel. Each of these s phases is a convolution with a stride of
// 1, whose results lie side by side in the channels until they are interleaved.
#pragma once

#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/primitives/convolution.hpp"
#include "onnx2lite/primitives/quantize.hpp"
#include "onnx2lite/primitives/resize.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace subpixel {

/// Neighbouring phases of one axis that read the same inputs, and so can share a convolution.
struct Phases {
  int64_t count;
  /// The window over the input. It has no cells where the stride is longer than the kernel.
  Slide slide;
  int64_t first_tap;  ///< Meets the window's first cell in the first phase.
  int64_t tap_step;   ///< From cell to cell. From phase to phase it is 1.

  int64_t tap(int64_t phase, int64_t cell) const { return first_tap + phase + cell * tap_step; }
};

/// How one axis of the result is made.
struct AxisPlan {
  PerAxis<Phases> groups;  ///< One or two. Filling the shorter with 0 would spread NaNs from inf.
  Dim positions;           ///< Of each phase.
  int64_t surplus;         ///< What is to be cut off in front, once they are interleaved.
};

/// For `count` positions from `first` on of the result without padding.
inline AxisPlan plan_axis(Dim length, int64_t kernel, int64_t stride, int64_t first, Dim count) {
  // Phase 0 lies as near to `first` as it can without a third group, or an input that is cropped.
  // So it is a position where the number of taps changes. With a kernel of 7 and a stride of 5,
  // they are 2 2 1 1 1 and change at 0 and 2. From 1 on they would be 2, 1 1 1, 2, which is three
  // groups, so that origin moves back to 0; 3 and 4 would move back to 2.
  const int64_t rest = kernel % stride;
  int64_t origin = std::min(first, std::max<int64_t>(kernel - stride, 0));
  origin -= origin % stride - (origin % stride >= rest ? rest : 0);
  const Dim overhang = count + (first - origin) - length * stride;
  const int64_t most = overhang.is_known() ? overhang.number() : kernel - 1 - origin;
  const int64_t extra = (std::max<int64_t>(most, 0) + stride - 1) / stride;

  AxisPlan plan{{}, length + extra, first - origin};
  for (int64_t position = origin; position < origin + stride;) {
    const int64_t phase = position % stride;
    const int64_t ahead = position / stride;
    const int64_t taps = kernel / stride + (phase < rest ? 1 : 0);
    const Slide slide{taps, 1, 1, taps - 1 - ahead, extra + ahead};
    plan.groups.push_back(
        {(phase < rest ? rest : stride) - phase, slide, phase + (taps - 1) * stride, -stride});
    position += plan.groups.back().count;
  }
  return plan;
}

/// A constant that goes through the output channels of `x` several times, with their scales.
inline Value with_repeated_channels(Value x, const Shape& shape, const Constant& elements) {
  const auto count = static_cast<int>(x.dim(0).number());
  return with_scales_of(x, 0, shape, elements, [&](int i) { return i % count; });
}

inline Value repeated_bias(Value bias, int64_t times) {
  if (!bias.is_constant()) return tile(bias, {times});
  ConstantView view(bias.graph().arena, *bias->constant, bias.shape());
  view.repeat(0, times);
  return with_repeated_channels(bias, {bias.dim(0) * times}, *view.finish());
}

/// The taps of these phases, as [row phase * column phase * output, height, width, input].
inline Value weights_of(Value weights, const Phases& rows, const Phases& columns) {
  Graph& graph = weights.graph();
  const int64_t height = rows.slide.kernel;
  const int64_t width = columns.slide.kernel;
  const int64_t count = rows.count * columns.count;
  const Shape shape{weights.dim(0) * count, height, width, weights.dim(3)};
  if (!weights.is_constant()) {
    const Value taps = tabulate(graph, Type::Int32, {count, height * width}, [&](int64_t i) {
      const int64_t phase = i / (height * width);
      return rows.tap(phase / columns.count, i / width % height) * weights.dim(2).number() +
             columns.tap(phase % columns.count, i % width);
    });
    const Shape flat{weights.dim(0), weights.dim(1) * weights.dim(2), weights.dim(3)};
    return reshape(move_axis(gather(reshape(weights, flat), taps, 1), 1, 0), shape);
  }
  // A view keeps narrow weights narrow, which a GATHER would not.
  ConstantView view(graph.arena, *weights->constant, weights.shape(), {1, 2});
  Vector<Stride> walk(graph.arena);
  for (const int axis : {1, 2}) {
    const Phases& phases = axis == 1 ? rows : columns;
    for (const Stride& loop : view.loops(axis))
      walk.push_back({phases.count, loop.step, loop.scale_step});
    view.slice(axis, phases.first_tap, phases.slide.kernel, phases.tap_step);
  }
  Constant elements = *view.finish();
  walk.append(elements.walk);
  elements.walk = shortened(graph.arena, walk);
  return with_repeated_channels(weights, shape, elements);
}

/// Joins the channels, a few tensors at a time.
inline Value side_by_side(Span<const Value> parts) {
  constexpr int kMostParts = 4;  // Of XNNPACK's CONCATENATION in LiteRT 2.19.
  if (parts.size() <= kMostParts) return concat(parts, 3);
  const int size = (parts.size() + kMostParts - 1) / kMostParts;
  PerAxis<Value> joined;
  for (int i = 0; i < parts.size(); i += size)
    joined.push_back(side_by_side(parts.from(i).first(std::min(size, parts.size() - i))));
  return concat(joined, 3);
}

class Lowering {
 public:
  /// For the box of the node's result that begins at `first`, a list of numbers.
  Lowering(const Node& node, const Shape& first, const Shape& shape)
      : node_(node),
        x_(node.inputs[weighted(node)->data]),
        weights_(node.weights()),
        strides_{node.option(option::kStrideH).integer(), node.option(option::kStrideW).integer()},
        first_(first),
        shape_(shape) {
    for (int i = 0; i < 2; ++i) {
      const int64_t kernel = weights_.dim(1 + i).number();
      const int64_t padding =
          node.option(option::kPadding) == Padding::Same ? (kernel - strides_[i]) / 2 : 0;
      plans_[i] = plan_axis(x_.dim(1 + i), kernel, strides_[i], padding + first[1 + i].number(),
                            shape[1 + i]);
      first_[1 + i] = plans_[i].surplus;
      assume_positive(node.graph(), plans_[i].positions);
    }
  }

  Value result() const {
    Vector<Value> parts(node_.graph().arena);
    for (const Phases& rows : plans_[0].groups) {
      if (rows.slide.kernel == 0) {
        parts.push_back(bias_alone(rows.count * strides_[1]));
        continue;
      }
      // Two groups of columns alternate in the channels, so each row takes its own convolutions.
      const int64_t together = plans_[1].groups.size() == 1 ? rows.count : 1;
      for (int64_t row = 0; row < rows.count; row += together) {
        for (const Phases& columns : plans_[1].groups)
          parts.push_back(part({together, rows.slide, rows.tap(row, 0), rows.tap_step}, columns));
      }
    }
    return slice(interleaved(side_by_side(parts)), first_, shape_);
  }

 private:
  Value part(const Phases& rows, const Phases& columns) const {
    if (columns.slide.kernel == 0) return bias_alone(rows.count * columns.count);
    return convolved(x_, weights_of(weights_, rows, columns), {rows.slide, columns.slide});
  }

  /// Phases that no tap reaches. A convolution of zeros rounds and activates as the others do.
  Value bias_alone(int64_t count) const {
    // A long stride would fill the file with copies of the bias. TILE takes no int16.
    constexpr int64_t kMostCopies = 16;
    if (count > kMostCopies) {
      const Value quarter = bias_alone(count / 4);
      const Value most = concat({quarter, quarter, quarter, quarter}, 3);
      return count % 4 == 0 ? most : concat({most, bias_alone(count % 4)}, 3);
    }
    const Value channel = slice_axis(x_, 3, 0, 1);
    const Value nothing = slice_axis(pad_axis(channel, 3, 0, 1), 3, 1, 1);
    Graph& graph = node_.graph();
    const Shape shape{weights_.dim(0) * count, 1, 1, 1};
    const Value ones = tabulate(graph, weights_.type(), shape, [](int64_t) { return 1; });
    Window window;
    for (int i = 0; i < 2; ++i) window.push_back({1, 1, 1, 0, plans_[i].positions - x_.dim(1 + i)});
    return convolved(nothing, with_repeated_channels(weights_, shape, *ones->constant), window);
  }

  Value convolved(Value x, Value weights, const Window& window) const {
    const std::optional<Padding> mode = convolution_padding(x.shape(), window);
    const Shape shape{x.dim(0), plans_[0].positions, plans_[1].positions, weights.dim(0)};
    const Value bias = repeated_bias(node_.inputs[weighted(node_)->bias],
                                     weights.dim(0).number() / weights_.dim(0).number());
    Node& convolution =
        new_convolution(kConv2D, {mode ? x : padded_for(x, window), weights, bias},
                        shaped_like(node_.output(), shape), window, mode.value_or(Padding::Valid));
    set_option(convolution, option::kActivation, node_.activation());
    convolution.reason = node_.reason;
    return emit(convolution)[0];
  }

  Value interleaved(Value phases) const {
    const Dim channels = weights_.dim(0);
    const Shape shape{phases.dim(0), phases.dim(1) * strides_[0], phases.dim(2) * strides_[1],
                      channels};
    const bool is_square = strides_[0] > 1 && strides_[0] == strides_[1];
    if (is_square && KernelLimits(kDepthToSpace, node_.graph()).takes(phases)) {
      return emit(kDepthToSpace, {phases}, shaped_like(phases, shape),
                  {{option::kBlockSize, strides_[0]}});
    }
    const Shape rows{phases.dim(0) * phases.dim(1), phases.dim(2), strides_[0],
                     channels * strides_[1]};
    const Value moved = move_axis(reshape(phases, rows), 2, 1);
    if (Node* transposition = moved.made_by(Builtin::Transpose))
      transposition->reason = "it interleaves the rows of a transposed convolution";
    return reshape(moved, shape);
  }

  const Node& node_;
  Value x_;
  Value weights_;
  int64_t strides_[2];
  AxisPlan plans_[2] = {};
  Shape first_;  ///< Of the box, among the interleaved phases.
  Shape shape_;
};

/// Such a weight would make NaN of the zeros that the convolutions pad with.
inline bool has_infinity_or_nan(Value weights) {
  if (!weights.is_constant() || !is_float(weights.type())) return false;
  return !all_elements(weights, [](double number) { return std::isfinite(number); });
}

/// TRANSPOSE_CONV sizes its result before the call only from a true constant
/// (kernels/transpose_conv.cc), and XNNPACK takes no other.
inline bool needs_lowering(const Node& node) {
  return node.is(Builtin::TransposeConv) && !node.output_shape().is_constant() &&
         !has_infinity_or_nan(node.weights());
}

inline bool is_fixed_crop(const Node* node) {
  return node && node->is(Builtin::Slice) && node->starts().is_constant();
}

/// Null for other nodes. The SLICE that cuts the padding off is lowered with its convolution, which
/// then has less to compute and often nothing to cut.
inline Value lowered(Node& node) {
  const Value y = node.output();
  if (needs_lowering(node)) {
    const bool waits_for_crop =
        y->uses == 1 && is_fixed_crop(y->reader) && y->reader->block == node.block;
    return waits_for_crop ? Value() : Lowering(node, zeros(4), y.shape()).result();
  }
  const Node* source = is_fixed_crop(&node) ? node.data()->producer : nullptr;
  if (!source || !needs_lowering(*source)) return {};
  node.graph().builder.work_for(*source);
  return Lowering(*source, Shape(dims_in(node.starts())), y.shape()).result();
}

}  // namespace subpixel

namespace passes {

/// It comes after quantization, so that the scales are those of the pinned file.
struct SubpixelConvolutions : Pass {
  static constexpr std::string_view name = "SubpixelConvolutions";

  static void run(Graph& graph) {
    if (kHasOpenSizes && is_resizable(graph)) apply_lowering(graph, &subpixel::lowered);
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
