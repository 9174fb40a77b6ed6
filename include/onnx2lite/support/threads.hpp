// Threads, where the standard library has them. Without any, their work is done in turn.
#pragma once

#include <vector>

#include "onnx2lite/api/config.hpp"

// <vector> has brought the library's own macros. Emscripten's threads need -pthread.
#ifndef ONNX2LITE_THREADS
#if !__has_include(<thread>) || (defined(__GLIBCXX__) && !defined(_GLIBCXX_HAS_GTHREADS)) || \
    defined(_LIBCPP_HAS_NO_THREADS) || (defined(_LIBCPP_HAS_THREADS) && !_LIBCPP_HAS_THREADS) || \
    (defined(__EMSCRIPTEN__) && !defined(__EMSCRIPTEN_PTHREADS__)) || \
    (!ONNX2LITE_EXCEPTIONS && !__has_include(<pthread.h>))
#define ONNX2LITE_THREADS 0
#else
#define ONNX2LITE_THREADS 1
#endif
#endif

#if ONNX2LITE_THREADS
#include <functional>
#include <list>
#include <system_error>
#include <thread>
#if !ONNX2LITE_EXCEPTIONS
#include <pthread.h>
#endif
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

/// If the system has no thread to spare, the caller does the work. Without exceptions, std::thread
/// would end the program then.
class Thread {
 public:
  explicit Thread(std::function<void()> work) : work_(std::move(work)) {
    is_running_ = try_start();
    if (!is_running_) work_();
  }
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;
  ~Thread() {
    if (is_running_) join();
  }

 private:
#if ONNX2LITE_EXCEPTIONS
  bool try_start() {
    try {
      thread_ = std::thread(std::ref(work_));
      return true;
    } catch (const std::system_error&) {
      return false;
    }
  }
  void join() { thread_.join(); }

  std::thread thread_;
#else
  bool try_start() {
    const auto run = [](void* self) -> void* {
      static_cast<Thread*>(self)->work_();
      return nullptr;
    };
    return pthread_create(&thread_, nullptr, run, this) == 0;
  }
  void join() const { pthread_join(thread_, nullptr); }

  pthread_t thread_{};
#endif
  std::function<void()> work_;
  bool is_running_ = false;
};

/// They are joined too if the caller's progress callback throws.
class Threads {
 public:
  template <class Work>
  void start(Work work) {
    list_.emplace_back(work);
  }

  void join() { list_.clear(); }

 private:
  std::list<Thread> list_;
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
