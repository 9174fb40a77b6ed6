// XNNPACK's convolutions are slow on an image of few channels, such as a network's input.
#pragma once

#include "onnx2lite/backends/litert/subpixel.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace column_folding {

struct Form {
  int64_t pixels = 0;       ///< Of the result, in one folded column.
  bool joins_taps = false;  ///< Whether the taps of a row of the window become one.
};

/// Takes `pixels` neighbouring columns of the result, and those of the input that lie under them,
/// for the channels of one column each. That is a reshape on both sides.
class ColumnFolding {
 public:
  explicit ColumnFolding(const Node& node) : node_(node), weights_(node.weights()) {
    const auto [x, window] = image_and_window(node, only_from(node.data(), Builtin::Pad));
    x_ = x;
    down_ = window[0];
    across_ = window[1];
  }

  /// It has no pixels if no folding is worth its copy of the input.
  Form best_form() const {
    // Floats may be infinite, so they take no taps of 0.
    const bool fills_taps = across_.stride > 1 && across_.kernel % across_.stride == 0;
    if (!is_quantized(x_)) return {fills_taps && x_.dim(3).number() <= 4 ? 1 : 0, false};
    Form best;
    int64_t limit = kernel_cost(across_.kernel, 1, 1) * 3 / 4;
    for (const bool joins_taps : {false, true}) {
      for (const int64_t pixels : {1, 2, 4}) {
        const Form form{pixels, joins_taps};
        if (!is_possible(form) || cost(form) >= limit) continue;
        best = form;
        limit = cost(form) * 9 / 10;  // Later forms have more weights or more copies.
      }
    }
    return best;
  }

  Value emit_folded(Form form) const {
    const Value y = node_.output();
    const int64_t pixels = form.pixels;
    const Shape shape{y.dim(0), y.dim(1), floor_div(y.dim(2), pixels), y.dim(3) * pixels};
    const Value image = form.joins_taps ? windows(pixels, shape[2])
                                        : columns_of(padded_rows(pixels, shape[2]), depth(pixels));
    const Value weights = folded_weights(pixels, image.dim(3));
    const Value bias = pixels == 1 ? node_.bias() : subpixel::repeated_bias(node_.bias(), pixels);
    const Value folded = emit_like(node_, {image, weights, bias}, shaped_like(y, shape),
                                   {{option::kPadding, Padding::Valid}, {option::kStrideW, 1}});
    return reshape(folded, y.shape());
  }

 private:
  static constexpr int kMostJoinedTaps = 16;

  int64_t taps(int64_t pixels) const {
    const int64_t columns = pixels * across_.stride;
    return (across_.kernel + (pixels - 1) * across_.stride + columns - 1) / columns;
  }

  /// The channels of a folded column.
  Dim depth(int64_t pixels) const { return x_.dim(3) * pixels * across_.stride; }

  bool is_possible(Form form) const {
    return node_.output().dim(2).number() % form.pixels == 0 &&
           (!form.joins_taps || taps(form.pixels) <= kMostJoinedTaps);
  }

  /// For four pixels of the result, in about a fifth of a nanosecond on AVX2. A kernel reads 8
  /// channels of a tap at once, and makes 8 or 16 of the result, depending on the processor. To
  /// begin a tap and to round the sums take time too (qs8-qc8w-igemm/gen/*-3x8c8-*-avx2.c).
  int64_t kernel_cost(int64_t tap_count, int64_t columns, int64_t pixels) const {
    constexpr int64_t kPerRead = 3;
    constexpr int64_t kPerTap = 2;
    constexpr int64_t kPerRounding = 9;
    const Dim outputs = weights_.dim(0) * pixels;
    const int64_t tiles = (ceil_div(outputs, 8) + ceil_div(outputs, 16) * 2).number();
    const int64_t tap = kPerTap + kPerRead * ceil_div(x_.dim(3) * columns, 8).number();
    return tiles * (kPerRounding + down_.kernel * tap_count * tap) * 4 / pixels;
  }

  /// Copies count double, since kernels with dot products make them weigh more.
  int64_t cost(Form form) const {
    constexpr int64_t kPerWindow = 48;
    const int64_t pixels = form.pixels;
    const int64_t columns = pixels * across_.stride;
    if (!form.joins_taps) return kernel_cost(taps(pixels), columns, pixels);
    const int64_t copy = kPerWindow + taps(pixels) * depth(pixels).number();
    return kernel_cost(1, taps(pixels) * columns, pixels) + down_.stride * copy * 4 / pixels;
  }

  /// The input under so many folded columns of the result. Whole rows are padded faster than pixels
  /// of a few channels.
  Value padded_rows(int64_t pixels, Dim count) const {
    const Dim length = x_.dim(2) * x_.dim(3);
    const Dim before = across_.before * x_.dim(3);
    const Dim after = (count + taps(pixels) - 1) * depth(pixels) - before - length;
    return pad_or_crop(reshape(x_, {x_.dim(0), x_.dim(1), length}), {0, down_.before, before},
                       {0, down_.after, after});
  }

  static Value columns_of(Value rows, Dim channels) {
    return reshape(rows, {rows.dim(0), rows.dim(1), floor_div(rows.dim(2), channels), channels});
  }

  /// Each column holds all its taps. With n taps, every nth window begins where the last one ends,
  /// so n slices of whole rows hold them all, and each window is copied in one piece.
  Value windows(int64_t pixels, Dim count) const {
    const int64_t tap_count = taps(pixels);
    const Dim length = depth(pixels) * tap_count;
    const Dim per_slice = ceil_div(count, tap_count);
    const Value rows = padded_rows(pixels, per_slice * tap_count);
    const Span<Value> slices = x_.graph().arena.array<Value>(tap_count);
    for (int i = 0; i < tap_count; ++i)
      slices[i] = columns_of(slice_axis(rows, 2, depth(pixels) * i, per_slice * length), length);
    const Value all = reshape(subpixel::side_by_side(slices),
                              {rows.dim(0), rows.dim(1), per_slice * tap_count, length});
    return slice_axis(all, 2, 0, count);
  }

  Value folded_weights(int64_t pixels, Dim tap_depth) const {
    const int64_t outputs = weights_.dim(0).number();
    const int64_t channels = weights_.dim(3).number();
    const Shape shape{outputs * pixels, down_.kernel,
                      floor_div(depth(pixels) * taps(pixels), tap_depth), tap_depth};
    if (!is_quantized(weights_)) return reshape(weights_, shape);
    const Array old = elements(weights_);
    const int64_t row_length = (shape[2] * shape[3]).number();
    const auto element = [&](int64_t i) -> int64_t {
      const int64_t row = i / row_length;
      const int64_t pixel = row / down_.kernel / outputs;
      const int64_t position = i % row_length - pixel * across_.stride * channels;
      if (position < 0 || position >= across_.kernel * channels) return zero_point_of(weights_);
      return old.integer(row % (outputs * down_.kernel) * across_.kernel * channels + position);
    };
    const Value folded = tabulate(weights_.graph(), weights_.type(), shape, element);
    return subpixel::with_repeated_channels(weights_, shape, *folded->constant);
  }

  const Node& node_;
  Value x_;
  Value weights_;
  Slide down_;
  Slide across_;
};

inline Value fold_columns(Node& node) {
  // Below this, the copy and the larger weights cost more than is gained.
  constexpr int64_t kLeastPixels = 1024;
  const Value x = node.data();
  const Value weights = node.weights();
  const bool is_plain = weights.dim(3) == x.dim(3) && node.option(option::kDilationW) == 1 &&
                        is_quantized(weights) == is_quantized(x) && x.type() != Type::Int16;
  if (!is_plain || !all_known(x.shape()) || weights.dim(2) == 1) return {};
  if (x.dim(3).number() >= 8 || (x.dim(1) * x.dim(2)).number() < kLeastPixels) return {};
  const ColumnFolding folding(node);
  const Form form = folding.best_form();
  return form.pixels > 0 ? folding.emit_folded(form) : Value();
}

}  // namespace column_folding

ONNX2LITE_DETAIL_END
