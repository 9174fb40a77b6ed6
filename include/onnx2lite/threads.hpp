// ThreadWorkers, which quantize large weights on all cores. See docs/cpp.md.
#pragma once

#include <algorithm>
#include <atomic>

#include "onnx2lite/api/workers.hpp"
#include "onnx2lite/support/threads.hpp"

namespace onnx2lite {
inline namespace ONNX2LITE_MODE {

/// For Options::workers. The calling thread is one of them, and the others live for one run().
class ThreadWorkers final : public Workers {
 public:
  /// 0 stands for the cores that the process may use.
  explicit ThreadWorkers(unsigned threads = 0)
      : threads_(std::min(threads > 0 ? threads : detail::usable_cores(), detail::kMostThreads)) {}

  void run(int count, Task task, const void* context) override {
    std::atomic<int> next{0};
    const auto work = [&] {
      for (int index = next++; index < count; index = next++) task(context, index);
    };
    detail::Threads others;
    for (int i = 1; i < std::min(count, static_cast<int>(threads_)); ++i) others.start(work);
    work();
    others.join();
  }

 private:
  unsigned threads_;
};

}  // namespace ONNX2LITE_MODE
}  // namespace onnx2lite
