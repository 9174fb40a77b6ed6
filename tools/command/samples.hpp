// Calibration data as users have it.
#pragma once

#include "files.hpp"
#include "onnx2lite/calibration/samples.hpp"

namespace onnx2lite::command {

struct SampleTally {
  std::uint64_t expected = 0;  ///< For the progress. Known once the source has been called.
  std::uint64_t left_out = 0;  ///< Files and arrays that hold no samples.
};

/// Reads one sample at a time, so memory does not grow with their number.
struct SampleFiles {
  SampleSource source;
  std::vector<Path> paths;  ///< That it reads.
  std::shared_ptr<SampleTally> tally = std::make_shared<SampleTally>();
};

/// By NumPy's name. Undefined for a type that no sample may have.
ElementType element_type_named(std::string_view name);

/// .npy files, and .npz archives of arrays that are named after the inputs or come in their order.
SampleFiles read_arrays(const std::vector<Path>& paths);

/// Those that the decoder reads, scaled to the input, in RGB or grey. Pixels go up to 255, or to
/// 65,535 if they have 16 bits.
SampleFiles read_images(const std::vector<Path>& paths, const Normalization& normalization);

}  // namespace onnx2lite::command
