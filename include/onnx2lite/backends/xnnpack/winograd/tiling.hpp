// Winograd's F(m, r) makes m outputs of a filter of r taps from m + r - 1 products, one for each
// point at which two polynomials are evaluated (Lavin and Gray, arXiv:1509.09308).
#pragma once

#include "onnx2lite/primitives/window.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace winograd {

/// XNNPACK joins at most five tensors, and the first and last points need no joining.
inline constexpr int kMostPoints = 7;

/// The points between 0 and infinity, by the number of all points. These amplify rounding least
/// among short binary fractions, whose powers float32 holds exactly. Pairs of opposite sign make
/// every other factor of the first and last point 0.
inline constexpr double kInnerPoints[kMostPoints + 1][kMostPoints - 2] = {
    {}, {}, {}, {1}, {1, -1}, {0.75, -0.75, 2}, {0.625, -0.625, 1.5, -1.5}, {0.5, -0.5, 1, -1, 3}};

/// The method along one axis. A longer filter is cut into pieces of `taps`, which must then equal
/// `outputs`, so that each piece sees the next tile.
struct Tiling {
  int outputs = 1;
  int taps = 1;

  bool is_direct() const { return outputs == 1; }
  int points() const { return outputs + taps - 1; }
  int infinity() const { return points() - 1; }
  int64_t pieces(const Slide& slide) const { return (slide.kernel + taps - 1) / taps; }

  /// Of the result, along an axis that has `length` positions.
  Dim tiles(const Slide& slide, Dim length) const {
    return ceil_div(length, slide.dilation * outputs) * slide.dilation;
  }

  /// Term `i` of a polynomial of `terms` terms at a point. At infinity only the highest counts.
  double power(int point, int i, int terms) const {
    if (point == infinity()) return i == terms - 1 ? 1 : 0;
    double result = 1;
    while (i-- > 0) result *= at(point);
    return result;
  }

  /// The factors of a tile's inputs: the terms of the polynomial that is 0 at the other points.
  PerAxis<double> input_factors(int point) const {
    auto terms = PerAxis<double>::filled(points(), 0);
    terms[0] = 1;
    for (int other = 0; other < infinity(); ++other) {
      for (int i = points(); other != point && i-- > 0;)
        terms[i] = (i > 0 ? terms[i - 1] : 0) - at(other) * terms[i];
    }
    return terms;
  }

  /// That polynomial at the point itself, by which the weights are divided.
  double divisor(int point) const {
    double result = 1;
    for (int other = 0; point != infinity() && other < infinity(); ++other)
      result *= other == point ? 1 : at(point) - at(other);
    return result;
  }

 private:
  double at(int point) const { return point == 0 ? 0 : kInnerPoints[points()][point - 1]; }
};

/// Along the height, and along the width.
using Tilings = PerAxis<Tiling>;

}  // namespace winograd

ONNX2LITE_DETAIL_END
