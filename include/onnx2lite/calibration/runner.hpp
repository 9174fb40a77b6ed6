// Runs samples through a graph, side by side.
#pragma once

#include <map>
#include <memory>

#include "onnx2lite/analysis/layers.hpp"
#include "onnx2lite/calibration/progress_meter.hpp"
#include "onnx2lite/calibration/samples.hpp"
#include "onnx2lite/evaluate/interpreter.hpp"
#include "onnx2lite/support/threads.hpp"

ONNX2LITE_DETAIL_BEGIN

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
    taken_ += size;
    const auto found = stale_.find(size);
    if (found != stale_.end()) return stale_.extract(found).mapped();
    // A run that differs from the last must not hold the blocks of both.
    for (std::size_t freed = 0; freed < size && !stale_.empty();) {
      const auto smallest = stale_.extract(stale_.begin());
      freed += smallest.key();
      std::free(smallest.mapped());
    }
    return std::malloc(size);
  }

  void deallocate(void* block, std::size_t size) noexcept override { fresh_.emplace(size, block); }

  /// Frees what the last run did not use.
  void begin_run() {
    drop(stale_);
    stale_.swap(fresh_);
    taken_ = 0;
  }

  /// Since begin_run().
  uint64_t bytes_taken() const { return taken_; }

 private:
  using Blocks = std::multimap<std::size_t, void*>;

  static void drop(Blocks& blocks) {
    for (const auto& [size, block] : blocks) std::free(block);
    blocks.clear();
  }

  Blocks stale_;
  Blocks fresh_;
  uint64_t taken_ = 0;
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

  /// About how much it keeps from one run to the next.
  virtual uint64_t bytes_held() const { return 0; }

  std::size_t sample = 0;  ///< Which one is running.

 protected:
  ~Watcher() = default;
};

/// Writing an element takes about as long as so many multiply-accumulates in a fast kernel.
inline constexpr double kCostOfElement = 16;

/// The time that a node takes for each element of its result, in multiply-accumulates.
inline double cost_per_element(const Node& node) {
  const int64_t elements = std::max<int64_t>(known_size(node.output().shape()), 1);
  return kCostOfElement + to_double(multiply_accumulates(node)) / to_double(elements);
}

/// Foresees the memory of a run from that of earlier ones.
class MemoryForecast {
 public:
  void note(const Sample& sample, uint64_t bytes) {
    most_bytes_ = std::max(most_bytes_, static_cast<double>(bytes));
    largest_sample_ = std::max(largest_sample_, static_cast<double>(sample.size_in_bytes()));
  }

  /// Infinite before the first run. It may grow with the square of a length, as attention does.
  double bytes_for(const Sample& sample) const {
    if (most_bytes_ == 0) return HUGE_VAL;
    const double growth =
        std::max(static_cast<double>(sample.size_in_bytes()) / largest_sample_, 1.0);
    return most_bytes_ * growth * growth;
  }

 private:
  double most_bytes_ = 0;
  double largest_sample_ = 1;
};

class Runner {
 public:
  /// With states, the samples are one sequence.
  Runner(Span<const State> states, unsigned threads, ProgressMeter& progress, FirstFailure& failure)
      : states_(states),
        workers_(states.empty() ? std::clamp(threads, 1U, kMostThreads) : 1),
        progress_(progress),
        failure_(failure) {}

  std::size_t threads() const { return workers_.size(); }

  /// Of all runs so far, in multiply-accumulates.
  double mean_cost() const { return cost_ / std::max(runs_, 1.0); }

  /// `next(sample)` fills in each one, until it returns false. `watchers` has one for each thread.
  template <class Next, class SomeWatcher>
  void run(const Graph& graph, Next next, std::vector<SomeWatcher>& watchers) {
    program_memory_.begin_run();
    Arena arena(&program_memory_);
    failure_.attempt(arena, [&] { program_ = arena.make(interpreter::Program(graph, arena)); });
    workers_[0].carried = {};
    bool has_more = true;
    for (std::size_t done = 0, count = 0; has_more && !failure_; done += count) {
      double bytes = 0;
      for (count = 0; count < threads() && bytes < kSharedBytes; ++count) {
        has_more = next(workers_[count].sample);
        if (!has_more) break;
        watchers[count].sample = done + count;
        bytes += forecast_.bytes_for(workers_[count].sample);
      }
      if (failure_ || count == 0) return;
      Threads others;
      for (std::size_t i = 1; i < count; ++i)
        others.start([&, i] { work(workers_[i], watchers[i]); });
      work(workers_[0], watchers[0]);
      others.join();
      for (std::size_t i = 0; i < count; ++i) conclude(workers_[i], watchers[i]);
    }
  }

 private:
  /// No further run starts beside those that take so much.
  static constexpr double kSharedBytes = 512 << 20;
  /// About a tenth of a second.
  static constexpr double kCostBetweenReports = 2e9;

  struct Worker {
    Sample sample;
    Sample carried;  ///< The states that the last run left.
    RecyclingAllocator memory;
    FirstFailure failure;
    double cost = 0;  ///< Of its last run.
  };

  void work(Worker& worker, Watcher& watcher) const {
    worker.memory.begin_run();
    worker.cost = 0;
    Arena arena(&worker.memory);
    if (!worker.failure.attempt(arena, [&] { run_once(worker, watcher, arena); }))
      worker.failure = {ErrorCode::InvalidOption,
                        "sample " + std::to_string(watcher.sample) + ": " + worker.failure.cause};
    if (!states_.empty()) worker.carried = worker.sample;
  }

  void conclude(Worker& worker, Watcher& watcher) {
    if (!failure_) failure_ = std::exchange(worker.failure, {});
    watcher.conclude();
    forecast_.note(worker.sample, worker.memory.bytes_taken() + watcher.bytes_held());
    cost_ += worker.cost;
    ++runs_;
    progress_.advance(1);
  }

  /// The first worker is on the converting thread, and so reports during a long run.
  void add_cost(Worker& worker, double cost, Arena& arena) const {
    const double reports = std::floor(worker.cost / kCostBetweenReports);
    worker.cost += std::round(cost);
    const bool is_due = std::floor(worker.cost / kCostBetweenReports) > reports;
    if (is_due && &worker == workers_.data() && !progress_.advance())
      arena.fail({ErrorCode::Cancelled, "cancelled"});
  }

  void run_once(Worker& worker, Watcher& watcher, Arena& arena) const {
    const Block& main = program_->graph.main;
    const auto watch = [&](Arena& scratch, const Node* reader, Value tensor, Value value) {
      if (!reader && tensor->producer)
        add_cost(worker, cost_per_element(*tensor->producer) * to_double(value.size().number()),
                 arena);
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
  ProgressMeter& progress_;
  FirstFailure& failure_;
  MemoryForecast forecast_;
  double cost_ = 0;
  double runs_ = 0;
  RecyclingAllocator program_memory_;
  const interpreter::Program* program_ = nullptr;
};

ONNX2LITE_DETAIL_END
