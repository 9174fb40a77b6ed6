// XNNPACK's convolutions are slow on an image of few channels, such as a network's input.
#pragma once

#include "onnx2lite/backends/litert/subpixel.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace column_folding {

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

  /// 0 if no folding is worth its copy of the input.
  int64_t best_pixels() const {
    // Floats may be infinite, so they take no taps of 0.
    const bool fills_taps = across_.stride > 1 && across_.kernel % across_.stride == 0;
    if (!is_quantized(x_)) return fills_taps && x_.dim(3).number() <= 4 ? 1 : 0;
    int64_t best = 0;
    double least = 0.75 * cost(across_.kernel, 1, 1);
    for (const int64_t pixels : {1, 2, 4}) {
      if (node_.output().dim(2).number() % pixels != 0) continue;
      const double folded = cost(taps(pixels), pixels * across_.stride, pixels);
      if (folded >= least) continue;
      best = pixels;
      least = folded;
    }
    return best;
  }

  Value emit_folded(int64_t pixels) const {
    const Value y = node_.output();
    const int64_t columns = pixels * across_.stride;
    const Dim channels = x_.dim(3);
    const Dim width = floor_div(y.dim(2), pixels) + taps(pixels) - 1;
    // Whole rows are padded faster than pixels of a few channels.
    const Value rows =
        pad_or_crop(reshape(x_, {x_.dim(0), x_.dim(1), x_.dim(2) * channels}),
                    {0, down_.before, across_.before * channels},
                    {0, down_.after, (width * columns - across_.before - x_.dim(2)) * channels});
    const Value image = reshape(rows, {x_.dim(0), rows.dim(1), width, channels * columns});
    const Value weights = folded_weights(pixels);
    const Value bias = pixels == 1 ? node_.bias() : subpixel::repeated_bias(node_.bias(), pixels);
    const Shape shape{y.dim(0), y.dim(1), floor_div(y.dim(2), pixels), y.dim(3) * pixels};
    const Value folded = emit_like(node_, {image, weights, bias}, shaped_like(y, shape),
                                   {{option::kPadding, Padding::Valid}, {option::kStrideW, 1}});
    return reshape(folded, y.shape());
  }

 private:
  int64_t taps(int64_t pixels) const {
    const int64_t columns = pixels * across_.stride;
    return (across_.kernel + (pixels - 1) * across_.stride + columns - 1) / columns;
  }

  /// The integer kernels read 8 channels of a tap at once, and make 16 of the result.
  double cost(int64_t tap_count, int64_t columns, int64_t pixels) const {
    const Dim lanes = ceil_div(x_.dim(3) * columns, 8) * ceil_div(weights_.dim(0) * pixels, 16);
    return static_cast<double>(tap_count * lanes.number()) / static_cast<double>(pixels);
  }

  Value folded_weights(int64_t pixels) const {
    const int64_t outputs = weights_.dim(0).number();
    const int64_t channels = weights_.dim(3).number();
    const Shape shape{outputs * pixels, down_.kernel, taps(pixels),
                      channels * pixels * across_.stride};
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
  const int64_t pixels = folding.best_pixels();
  return pixels > 0 ? folding.emit_folded(pixels) : Value();
}

}  // namespace column_folding

ONNX2LITE_DETAIL_END
