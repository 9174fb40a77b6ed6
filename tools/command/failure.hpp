#pragma once

#include <stdexcept>
#include <string>

namespace onnx2lite::command {

/// Ends the command with a message.
class Failure : public std::runtime_error {
 public:
  static constexpr int kRefused = 1;
  static constexpr int kWrongUsage = 2;

  explicit Failure(const std::string& message, int exit_status = kRefused)
      : std::runtime_error(message), status(exit_status) {}

  int status;
};

}  // namespace onnx2lite::command
