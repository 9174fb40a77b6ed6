// The table that --layers prints.
#pragma once

#include <string>

#include "onnx2lite/ir/graph.hpp"

namespace onnx2lite::command {

/// For a graph that has been written.
std::string layer_table(detail::Graph& graph);

}  // namespace onnx2lite::command
