// The operators and the passes are compiled apart, which halves the time of a build.
#pragma once

#include "onnx2lite/driver/driver.hpp"

namespace onnx2lite::command {

detail::OpTable all_ops();
detail::Span<const detail::PassEntry> all_passes();

/// As a program spells it, such as "ops::ml::Scaler".
std::string type_name(const detail::OpInfo& info);

}  // namespace onnx2lite::command
