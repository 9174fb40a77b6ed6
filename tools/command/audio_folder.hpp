// The settings of an audio model's front end, which lie beside it.
#pragma once

#include "files.hpp"
#include "onnx2lite/api/options.hpp"

namespace onnx2lite::command {

struct AudioFolder {
  /// Looks in the model's folder, and else in its parent.
  explicit AudioFolder(const Path& model);

  AudioOptions options;
  std::vector<Path> paths;  ///< That were read.
};

}  // namespace onnx2lite::command
