// One conversion with its files, as the command and the Python package run it.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "files.hpp"
#include "flags.hpp"
#include "onnx2lite/result.hpp"

namespace onnx2lite::command {

/// Runs every operator and pass. With no sink the file goes into the result.
Result<Model> convert_with_all(Bytes model, Sink* sink, const Options& options);

/// Does what the arguments say, and returns the exit status.
int run_command(const std::vector<std::string>& arguments);

}  // namespace onnx2lite::command
