// Threads, where the standard library has them. Without any, their work is done in turn.
#pragma once

#include <vector>

#include "onnx2lite/api/config.hpp"

// <vector> has brought the library's own macros. Emscripten's threads need -pthread.
#ifndef ONNX2LITE_THREADS
#if !__has_include(<thread>) || (defined(__GLIBCXX__) && !defined(_GLIBCXX_HAS_GTHREADS)) || \
    defined(_LIBCPP_HAS_NO_THREADS) || (defined(_LIBCPP_HAS_THREADS) && !_LIBCPP_HAS_THREADS) || \
    (defined(__EMSCRIPTEN__) && !defined(__EMSCRIPTEN_PTHREADS__))
#define ONNX2LITE_THREADS 0
#else
#define ONNX2LITE_THREADS 1
#endif
#endif

#if ONNX2LITE_THREADS
#include <system_error>
#include <thread>
#ifdef __linux__
#include <sched.h>
#endif
#endif

ONNX2LITE_DETAIL_BEGIN

#if ONNX2LITE_THREADS

inline constexpr unsigned kMostThreads = 256;

/// The cores that this process may run on.
inline unsigned usable_cores() {
#if defined(__linux__) && defined(CPU_COUNT)
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0)
    return static_cast<unsigned>(CPU_COUNT(&cores));
#endif
  return std::thread::hardware_concurrency();
}

/// They are joined too if the caller's progress callback throws.
class Threads {
 public:
  ~Threads() { join(); }

  /// If the system has no thread to spare, the caller does the work.
  template <class Work>
  void start(Work work) {
#if ONNX2LITE_EXCEPTIONS
    try {
      list_.emplace_back(work);
    } catch (const std::system_error&) {
      work();
    }
#else
    list_.emplace_back(work);
#endif
  }

  void join() {
    for (; !list_.empty(); list_.pop_back()) list_.back().join();
  }

 private:
  std::vector<std::thread> list_;
};

#else

inline constexpr unsigned kMostThreads = 1;

inline unsigned usable_cores() { return 1; }

struct Threads {
  template <class Work>
  void start(Work work) {
    work();
  }

  void join() {}
};

#endif

ONNX2LITE_DETAIL_END
