// Runs samples through a graph, side by side.
#pragma once

#include <map>
#include <memory>
#include <thread>

#include "onnx2lite/calibration/samples.hpp"
#include "onnx2lite/evaluate/interpreter.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The first refusal, caught so that code with ordinary containers can hand it on.
struct FirstFailure {
  ErrorCode code = ErrorCode::InvalidOption;
  std::string cause;

  explicit operator bool() const { return !cause.empty(); }

  /// Runs `work` unless there has been a failure. False if there is one afterwards.
  template <class Work>
  bool attempt(Arena& arena, const Work& work) {
    if (!*this && !arena.attempt(work))
      *this = {arena.failure().code, std::string(arena.failure().cause)};
    return !*this;
  }
};

/// Each run wants the same blocks again, and fresh pages would take longer than its arithmetic.
class RecyclingAllocator final : public Allocator {
 public:
  RecyclingAllocator() = default;
  RecyclingAllocator(const RecyclingAllocator&) = delete;
  RecyclingAllocator& operator=(const RecyclingAllocator&) = delete;
  ~RecyclingAllocator() {
    drop(stale_);
    drop(fresh_);
  }

  void* allocate(std::size_t size) noexcept override {
    const auto found = stale_.find(size);
    return found == stale_.end() ? std::malloc(size) : stale_.extract(found).mapped();
  }

  void deallocate(void* block, std::size_t size) noexcept override { fresh_.emplace(size, block); }

  /// Frees what the last run did not use.
  void begin_run() {
    drop(stale_);
    stale_.swap(fresh_);
  }

 private:
  using Blocks = std::multimap<std::size_t, void*>;

  static void drop(Blocks& blocks) {
    for (const auto& [size, block] : blocks) std::free(block);
    blocks.clear();
  }

  Blocks stale_;
  Blocks fresh_;
};

/// Sees one run at a time. Each thread has one of its own.
class Watcher {
 public:
  /// On that thread: each tensor as it is made, the input of each node with weights, the outputs.
  virtual void see_tensor(Arena& /*arena*/, Value /*tensor*/, Value /*value*/) {}
  virtual void see_input(Arena& /*arena*/, const Node& /*reader*/, Value /*value*/) {}
  virtual void see_outputs(Arena& /*arena*/, Span<const Value> /*values*/) {}

  /// On the converting thread, in the order of the samples, so that the number of threads does
  /// not change any rounding.
  virtual void conclude() {}

  std::size_t sample = 0;  ///< Which one is running.

 protected:
  ~Watcher() = default;
};

class Runner {
 public:
  /// With states, the samples are one sequence.
  Runner(Span<const State> states, unsigned threads, FirstFailure& failure)
      : states_(states), workers_(states.empty() ? std::max(threads, 1U) : 1), failure_(failure) {}

  std::size_t threads() const { return workers_.size(); }

  /// `next(sample)` fills in each one, until it returns false. `watchers` has one for each thread.
  template <class Next, class SomeWatcher>
  void run(const Graph& graph, Next next, std::vector<SomeWatcher>& watchers) {
    program_memory_.begin_run();
    Arena arena(&program_memory_);
    failure_.attempt(arena, [&] { program_ = arena.make(interpreter::Program(graph, arena)); });
    workers_[0].carried = {};
    for (std::size_t done = 0, count = threads(); !failure_ && count == threads(); done += count) {
      for (count = 0; count < threads() && next(workers_[count].sample);) {
        watchers[count].sample = done + count;
        ++count;
      }
      if (failure_) return;
      std::vector<std::thread> others;
      for (std::size_t i = 1; i < count; ++i)
        others.emplace_back([&, i] { work(workers_[i], watchers[i]); });
      if (count > 0) work(workers_[0], watchers[0]);
      for (std::thread& thread : others) thread.join();
      for (std::size_t i = 0; i < count; ++i) {
        if (!failure_) failure_ = std::exchange(workers_[i].failure, {});
        watchers[i].conclude();
      }
    }
  }

 private:
  struct Worker {
    Sample sample;
    Sample carried;  ///< The states that the last run left.
    RecyclingAllocator memory;
    FirstFailure failure;
  };

  void work(Worker& worker, Watcher& watcher) const {
    worker.memory.begin_run();
    Arena arena(&worker.memory);
    if (!worker.failure.attempt(arena, [&] { run_once(worker, watcher, arena); }))
      worker.failure = {ErrorCode::InvalidOption,
                        "sample " + std::to_string(watcher.sample) + ": " + worker.failure.cause};
    if (!states_.empty()) worker.carried = worker.sample;
  }

  void run_once(Worker& worker, Watcher& watcher, Arena& arena) const {
    const Block& main = program_->graph.main;
    const auto watch = [&](Arena& scratch, const Node* reader, Value tensor, Value value) {
      if (tensor.type() != Type::Float32) return;
      reader ? watcher.see_input(scratch, *reader, value)
             : watcher.see_tensor(scratch, tensor, value);
    };
    const Span<Value> inputs = arena.copy(main.inputs);
    for (int i = 0; i < inputs.size(); ++i) {
      const bool is_carried = !worker.carried.bytes.empty() &&
                              any_of(states_, [&](State state) { return state.input == i; });
      const Sample& sample = is_carried ? worker.carried : worker.sample;
      const Shape& shape = sample.shapes.data()[i];
      const Array array(inputs[i].type(), product(shape).number(), sample.bytes.data()[i].data());
      inputs[i] = interpreter::held_as(arena, inputs[i], shape, constant_of(arena, array));
    }
    const Span<Value> outputs = interpreter::Interpreter(*program_, arena, watch).run(inputs);
    watcher.see_outputs(arena, outputs);
    for (const State& state : states_) {
      const Value y = outputs[state.output];
      if (!y)
        refuse(arena, ErrorCode::Unsupported,
               {"a state passes through an operator that calibration cannot run"});
      const Array array = dense(arena, *y->constant, inputs[state.input].type());
      worker.sample.bytes.data()[state.input] =
          std::vector<uint8_t>(array.at(0), array.at(array.size()));
      worker.sample.shapes.data()[state.input] = y.shape();
    }
  }

  Span<const State> states_;
  std::vector<Worker> workers_;
  FirstFailure& failure_;
  RecyclingAllocator program_memory_;
  const interpreter::Program* program_ = nullptr;
};

ONNX2LITE_DETAIL_END
