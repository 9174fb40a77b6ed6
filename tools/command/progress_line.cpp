#include "progress_line.hpp"

#include <algorithm>
#include <cstdio>

namespace onnx2lite::command {
namespace {

/// A pass reports under its own name, as does any stage that is not listed.
std::string label_of(const std::string& stage) {
  constexpr std::pair<const char*, const char*> kLabels[] = {
      {"read", "reading"},      {"import", "importing"},    {"calibrate", "calibrating"},
      {"measure", "measuring"}, {"self-check", "checking"}, {"write", "writing"}};
  for (const auto& [name, label] : kLabels) {
    if (stage == name) return label;
  }
  return stage;
}

/// Large totals are bytes or the like, of which a share says more.
std::string bar_of(std::uint64_t done, std::uint64_t total) {
  constexpr std::size_t kWidth = 24;
  constexpr std::uint64_t kLargestCount = 9999;
  if (total == 0) return done == 0 ? "" : " " + std::to_string(done);
  done = std::min(done, total);
  const auto filled = static_cast<std::size_t>(done * kWidth / total);
  return " [" + std::string(filled, '#') + std::string(kWidth - filled, ' ') + "] " +
         (total > kLargestCount ? std::to_string(done * 100 / total) + "%"
                                : std::to_string(done) + "/" + std::to_string(total));
}

}  // namespace

ProgressLine::ProgressLine(bool is_shown) {
  if (is_shown) thread_ = std::thread([this] { draw_until_ended(); });
}

ProgressLine::~ProgressLine() {
  erase();
  {
    const std::lock_guard lock(mutex_);
    has_ended_ = true;
  }
  ending_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void ProgressLine::show(const Progress& progress) {
  const std::lock_guard lock(mutex_);
  stage_ = progress.stage;
  done_ = progress.done;
  total_ = progress.total;
}

void ProgressLine::erase() {
  const std::lock_guard lock(mutex_);
  stage_.clear();
  draw("");
}

void ProgressLine::draw_until_ended() {
  constexpr std::chrono::milliseconds kInterval(200);
  std::unique_lock lock(mutex_);
  while (!ending_.wait_for(lock, kInterval, [this] { return has_ended_; })) {
    const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(Clock::now() - start_);
    if (!stage_.empty())
      draw(label_of(stage_) + bar_of(done_, total_) + ", " + std::to_string(seconds.count()) +
           " s");
  }
}

/// With spaces and carriage returns, which every terminal takes.
void ProgressLine::draw(const std::string& line) {
  if (line == drawn_) return;
  const std::string blank =
      line.size() < drawn_.size() ? std::string(drawn_.size(), ' ') + "\r" : "";
  std::fputs(("\r" + blank + line).c_str(), stderr);
  std::fflush(stderr);
  drawn_ = line;
}

}  // namespace onnx2lite::command
