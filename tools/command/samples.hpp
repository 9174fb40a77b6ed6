// Calibration data as users have it.
#pragma once

#include "files.hpp"
#include "onnx2lite/calibration/samples.hpp"

namespace onnx2lite::command {

/// Reads one sample at a time, so memory does not grow with their number.
struct SampleFiles {
  SampleSource source;
  std::shared_ptr<std::uint64_t> count =
      std::make_shared<std::uint64_t>();  ///< Known once the source has been called.
};

/// A .npy file, or a .npz archive of arrays named after the inputs.
SampleFiles read_arrays(const Path& path);

/// The images of a folder and those below it, scaled to the input, in RGB or grey.
SampleFiles read_images(const Path& folder, const Normalization& normalization);

}  // namespace onnx2lite::command
