// Estimates the time of a convolution in each of its forms, in multiply-accumulates.
#pragma once

#include "onnx2lite/analysis/layers.hpp"
#include "onnx2lite/backends/xnnpack/costs.hpp"
#include "onnx2lite/backends/xnnpack/winograd/convolution.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace winograd {

using xnnpack::kCostOfOperator;
using xnnpack::kCostOfWeight;
using xnnpack::kCostOfWriting;

/// A smaller gain is within the error of the estimate, and not worth a larger file.
inline constexpr double kLeastGain = 1.15;

/// Of a tile. With more, an output errs by over 1e-5 of the typical one.
inline constexpr int kMostProducts = 36;

struct Form {
  Tilings tilings = Tilings::filled(2, {});
  double cost = 0;
  int64_t weights = 0;

  bool is_direct() const { return tilings[0].is_direct() && tilings[1].is_direct(); }
};

/// `result` is the shape of the layer's result, with a typical number for each open size.
inline Form form_of(const Layer& layer, const Shape& result, const Tilings& tilings) {
  const double inputs = to_double(layer.image.dim(3).number());
  const double outputs = to_double(result[3].number());
  Form form{tilings, 0, layer.weights.size().number()};
  double pixels = to_double(known_size(result.first(3)));  // Of each part.
  double parts = 1;
  for (const int axis : {1, 2}) {
    const Tiling tiling = tilings[axis - 1];
    const Slide& slide = layer.window[axis - 1];
    if (tiling.is_direct()) continue;
    const Dim tiles = tiling.tiles(slide, result[axis]);
    pixels = pixels / to_double(result[axis].number()) * to_double(tiles.number());
    const int copies =
        (slide.dilation > 1 ? 1 : 0) + (tiles * tiling.outputs != result[axis] ? 1 : 0);
    const int transforms = tiling.points() + copies * tiling.outputs;
    // The inner products are joined, two outputs take a sum, and all are made and interleaved.
    const int sums = tiling.points() + (2 + copies) * tiling.outputs;
    form.cost += parts * (pixels * (transforms * inputs + sums * outputs) * kCostOfWriting +
                          (transforms + sums) * kCostOfOperator);
    form.weights = form.weights / slide.kernel * tiling.pieces(slide) * tiling.points();
    parts *= tiling.points();
  }
  form.cost += to_double(form.weights) * (pixels + kCostOfWeight);
  return form;
}

/// Those that fit a window and take at most so many points, after the direct one.
inline PerAxis<Tiling> tilings_for(const Slide& slide, int most_points) {
  constexpr int kMostOutputs = 4;
  PerAxis<Tiling> tilings{Tiling{}};
  for (int outputs = 2; outputs <= kMostOutputs && slide.kernel > 1; ++outputs) {
    if (outputs + slide.kernel - 1 <= most_points)
      tilings.push_back({outputs, static_cast<int>(slide.kernel)});
    if (outputs < slide.kernel && 2 * outputs - 1 <= most_points)
      tilings.push_back({outputs, outputs});
  }
  return tilings;
}

inline Form direct_form(const Layer& layer, const Shape& result) {
  return form_of(layer, result, Form().tilings);
}

inline Form fastest_form(const Layer& layer, const Shape& result, int most_points) {
  Form best = direct_form(layer, result);
  double least = best.cost / kLeastGain;
  for (const Tiling down : tilings_for(layer.window[0], most_points)) {
    for (const Tiling across : tilings_for(layer.window[1], most_points)) {
      const Form form = form_of(layer, result, {down, across});
      if (form.cost >= least || down.points() * across.points() > kMostProducts) continue;
      best = form;
      least = form.cost;
    }
  }
  return best;
}

}  // namespace winograd

ONNX2LITE_DETAIL_END
