// A convolution by Winograd's method, one axis after the other, in operators that XNNPACK has.
// Strided depthwise layers transform the input, a smaller convolution multiplies at each point, and
// depthwise layers over the joined products give the outputs.
#pragma once

#include "onnx2lite/backends/xnnpack/sliding_layer.hpp"
#include "onnx2lite/backends/xnnpack/winograd/tiling.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace winograd {
using Layer = xnnpack::SlidingLayer;

/// Depthwise weights that have the same taps along one axis for every channel.
inline Value same_taps(Value x, int axis, int count, FunctionRef<double(int)> tap) {
  const int64_t channels = x.dim(3).number();
  return tabulate(x.graph(), x.type(), Shape{1, 1, 1, channels}.with(axis, count),
                  [&](int64_t i) { return tap(static_cast<int>(i / channels)); });
}

/// One layer, cut into tiles along axis 1 or 2.
class TiledAxis {
 public:
  TiledAxis(const Layer& layer, int axis, Tiling tiling)
      : layer_(layer),
        axis_(axis),
        tiling_(tiling),
        slide_(layer.window[axis - 1]),
        weights_(elements(layer.weights)) {}

  /// `multiply` computes the layer of one point. The result may be longer than the layer's own.
  Value emit_with(FunctionRef<Value(const Layer&)> multiply) const {
    Window window = layer_.window;
    window[axis_ - 1] = {tiling_.pieces(slide_), 1, slide_.dilation};
    PerAxis<Value> products;
    for (int point = 0; point < tiling_.points(); ++point)
      products.push_back(multiply({input_at(point), weights_at(point), window}));
    return interleaved(outputs_of(products), products[0].shape());
  }

 private:
  Value input_at(int point) const {
    const Value x = layer_.image;
    const int64_t dilation = slide_.dilation;
    if (dilation == 1) return transformed(x, axis_, slide_, point);
    // With the phases of a dilation side by side, the taps are neighbours.
    const Dim lead = slide_.before.number() % dilation;
    const Dim rows = ceil_div(lead + x.dim(axis_), dilation);
    const Value whole = pad_axis(x, axis_, lead, rows * dilation - lead - x.dim(axis_));
    const Dim across = axis_ == 1 ? x.dim(2) : 1;
    const Value phases =
        reshape(whole, {product(x.shape().first(axis_)), rows, across * dilation, x.dim(3)});
    const Slide plain{slide_.kernel, 1, 1, floor_div(slide_.before, dilation),
                      ceil_div(slide_.after, dilation)};
    const Value tiles = transformed(phases, 1, plain, point);
    return reshape(tiles, x.shape().with(axis_, tiles.dim(1) * dilation));
  }

  /// The kernels for 3 and 4 taps are the fastest, so factors of 0 are left out where they can be.
  /// A tile of F(4, 3) with a padding of 1 has the rows -1 to 4. The point 0 reads -1, 1 and 3 of
  /// them, the inner points read 0 to 3, and infinity reads 0, 2 and 4.
  Value transformed(Value x, int axis, const Slide& slide, int point) const {
    const PerAxis<double> factors = tiling_.input_factors(point);
    const int first = factors[0] == 0 && slide.before != 0 ? 1 : 0;
    const int last = point == tiling_.infinity() ? point : tiling_.infinity() - 1;
    int step = 2;
    for (int i = first + 1; i <= last; i += 2) step = factors[i] == 0 ? step : 1;
    Slide taps{(last - first) / step + 1, tiling_.outputs, step, slide.before - first};
    // This much gives the same tiles at every length. A known length may need less.
    taps.after = slide.after + last + 1 + tiling_.taps * (tiling_.pieces(slide) - 1) - slide.kernel;
    const Dim unread = x.dim(axis) + taps.before + taps.after - taps.extent() -
                       (taps.positions(x.dim(axis)) - 1) * taps.stride;
    if (unread.is_known()) taps.after = maximum(taps.after - unread, 0);
    const Value weights = same_taps(x, axis, static_cast<int>(taps.kernel),
                                    [&](int i) { return factors[first + i * step]; });
    return Layer{x, weights, Window::filled(2, {}).with(axis - 1, taps)}.emit_as(kDepthwiseConv2D);
  }

  Value weights_at(int point) const {
    const Shape& shape = layer_.weights.shape();
    const int64_t pieces = tiling_.pieces(slide_);
    const int64_t run = product(shape.from(axis_ + 1)).number();
    const double divisor = tiling_.divisor(point);
    PerAxis<double> powers;
    for (int i = 0; i < tiling_.taps; ++i) powers.push_back(tiling_.power(point, i, tiling_.taps));
    const auto element = [&](int64_t index) {
      const int64_t first_tap = index / run % pieces * tiling_.taps;
      const int64_t start = (index / run / pieces * slide_.kernel + first_tap) * run + index % run;
      double sum = 0;
      // The products are exact in double, so contracting to FMA changes nothing.
      for (int i = 0; i < tiling_.taps && first_tap + i < slide_.kernel; ++i)
        sum += powers[i] * weights_.real(start + i * run);
      return sum / divisor;
    };
    return tabulate(layer_.image.graph(), Type::Float32, shape.with(axis_, pieces), element);
  }

  /// Each output of all tiles, as one row of pixels. The point 0 has a part only in the first, and
  /// infinity only in the last.
  PerAxis<Value> outputs_of(PerAxis<Value> products) const {
    const Shape& shape = products[0].shape();
    // One open size needs no computed shape, but only the batch of a layer may be empty.
    const Shape row = try_exclude_empty(layer_.image.graph(), shape[0])
                          ? Shape{1, 1, product(shape.first(3)), shape[3]}
                          : Shape{shape[0], 1, shape[1] * shape[2], shape[3]};
    for (Value& x : products) x = reshape(x, row);
    const int count = tiling_.points() - 2;
    const Value inner = concat(products.from(1).first(count), 1);
    PerAxis<Value> outputs;
    for (int i = 0; i < tiling_.outputs; ++i) {
      const Value weights = same_taps(
          inner, 1, count, [&](int k) { return tiling_.power(k + 1, i, tiling_.outputs); });
      const Value end = i == 0 ? products[0] : i + 1 == tiling_.outputs ? products.back() : Value();
      const Value sum = Layer{inner,
                              weights,
                              {Slide{count}, Slide{}},
                              layer_.bias,
                              end ? Activation::None : layer_.activation}
                            .emit_as(kDepthwiseConv2D);
      outputs.push_back(end ? xnnpack::activated_sum({sum, end}, layer_.activation) : sum);
    }
    return outputs;
  }

  /// `tiles` is the shape that each output stands for.
  Value interleaved(PerAxis<Value> outputs, const Shape& tiles) const {
    const Dim rows = product(tiles.first(axis_)) * floor_div(tiles[axis_], slide_.dilation);
    const Dim run = product(tiles.from(axis_ + 1)) * slide_.dilation;
    for (Value& y : outputs) y = reshape(y, {rows, run});
    return reshape(concat(outputs, 1), tiles.with(axis_, tiles[axis_] * tiling_.outputs));
  }

  const Layer& layer_;
  int axis_;
  Tiling tiling_;
  Slide slide_;
  Array weights_;
};

/// The layer's result, and more rows and columns up to whole tiles.
inline Value emit_tiled(const Layer& layer, const Tilings& tilings, int axis = 1) {
  if (axis > 2) return layer.emit_as(kConv2D);
  const auto rest = [&](const Layer& part) { return emit_tiled(part, tilings, axis + 1); };
  const Tiling tiling = tilings[axis - 1];
  return tiling.is_direct() ? rest(layer) : TiledAxis(layer, axis, tiling).emit_with(rest);
}

}  // namespace winograd

ONNX2LITE_DETAIL_END
