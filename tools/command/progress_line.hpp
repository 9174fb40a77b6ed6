// What the command is doing, on one line of a terminal.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "onnx2lite/api/options.hpp"

namespace onnx2lite::command {

/// A thread of its own draws the line, so that a stage that reports nothing while it works still
/// shows its seconds, and a quick conversion shows nothing.
class ProgressLine {
 public:
  /// Unless it is shown, it does nothing.
  explicit ProgressLine(bool is_shown);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void show(const Progress& progress);
  /// Frees the terminal for other text, until the next show().
  void erase();

 private:
  using Clock = std::chrono::steady_clock;

  void draw_until_ended();
  void draw(const std::string& line);

  std::mutex mutex_;
  std::condition_variable ending_;
  bool has_ended_ = false;
  std::string stage_;  ///< Empty while the line is erased.
  std::uint64_t done_ = 0;
  std::uint64_t total_ = 0;
  Clock::time_point start_ = Clock::now();
  std::string drawn_;
  std::thread thread_;
};

}  // namespace onnx2lite::command
