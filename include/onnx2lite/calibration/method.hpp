#pragma once

namespace onnx2lite {

/// How calibration chooses a tensor's range from the values that it has seen.
enum class RangeMethod {
  LeastError,  ///< Clips where that lowers the squared error.
  Percentile,  ///< Clips the outermost 0.001% at each end.
  MinMax,
};

}  // namespace onnx2lite
