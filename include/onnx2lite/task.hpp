// The passes that make a file for a task of MediaPipe, or give it labels. See docs/mediapipe.md.
#pragma once

#include "onnx2lite/convert.hpp"
#include "onnx2lite/task/passes.hpp"

namespace onnx2lite {

using TaskPasses = Join<AllPasses, Passes<passes::TaskMetadata>>;

}  // namespace onnx2lite
