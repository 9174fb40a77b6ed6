#pragma once

#include <string>
#include <vector>

namespace onnx2lite::command {

/// Does what the arguments say, and returns the exit status. They are UTF-8, without the program.
int run(const std::vector<std::string>& arguments);

}  // namespace onnx2lite::command
