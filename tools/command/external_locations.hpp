// The files that a model names for its external data.
#pragma once

#include <set>
#include <string_view>

#include "onnx2lite/api/view.hpp"

namespace onnx2lite::command {

/// Of every tensor, also those that no conversion reads. Of a damaged model, as many as can be
/// read.
std::set<std::string_view> external_locations(Bytes model);

}  // namespace onnx2lite::command
