// The flags of onnx2tf, for those who come from it.
#pragma once

#include <string>
#include <vector>

namespace onnx2lite::command {

/// Replaces each by ours, and repeats that before each of the values that follow it. Throws a
/// Failure with advice for one that has no equivalent.
std::vector<std::string> translate_onnx2tf_flags(const std::vector<std::string>& arguments);

}  // namespace onnx2lite::command
