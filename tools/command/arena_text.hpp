// The size of TFLite Micro's arena, as the summary and the firmware's header give it.
#pragma once

#include <ostream>

#include "onnx2lite/api/result.hpp"
#include "source_text.hpp"

namespace onnx2lite::command {

/// The summary's line, if the model has a plan.
void print_arena(std::ostream& out, const Model& model);

/// Defines kLeastArenaSize, and kArenaSize if the model has a plan.
void declare_arena(const Constants& constants, const Model& model);

}  // namespace onnx2lite::command
