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

  bool is_known() const { return low <= high && std::isfinite(high - low); }
  bool includes(double x) const { return low <= x && x <= high; }
  double magnitude() const { return std::max(-low, high); }
  Range with(double x) const { return {std::min(low, x), std::max(high, x)}; }
  Range with(const Range& other) const {
    return {std::min(low, other.low), std::max(high, other.high)};
  }
};

inline constexpr Range kAllValues{-HUGE_VAL, HUGE_VAL};

ONNX2LITE_DETAIL_END
