// An interval of reals.
#pragma once

#include <algorithm>
#include <cmath>

#include "onnx2lite/api/config.hpp"

ONNX2LITE_DETAIL_BEGIN

/// It starts out empty.
struct Range {
  double low = HUGE_VAL;
  double high = -HUGE_VAL;

  bool is_empty() const { return !(low <= high); }
  bool is_finite() const { return low <= high && std::isfinite(high - low); }
  bool includes(double x) const { return low <= x && x <= high; }
  bool lies_within(const Range& outer) const { return low >= outer.low && high <= outer.high; }
  bool may_be_below(double x) const { return low < x; }
  bool may_be_above(double x) const { return high > x; }
  bool may_exceed(double size) const { return magnitude() > size; }
  double magnitude() const { return std::max(-low, high); }
  Range with(double x) const { return {std::min(low, x), std::max(high, x)}; }
  Range with(const Range& other) const {
    return {std::min(low, other.low), std::max(high, other.high)};
  }
  Range clamped(const Range& to) const {
    return {std::clamp(low, to.low, to.high), std::clamp(high, to.low, to.high)};
  }
};

constexpr Range around_zero(double magnitude) { return {-magnitude, magnitude}; }

inline constexpr Range kAllValues{-HUGE_VAL, HUGE_VAL};

ONNX2LITE_DETAIL_END
