// Runs the samples, side by side, and gathers what quantization needs to know.
#pragma once

#include <map>
#include <memory>
#include <thread>

#include "onnx2lite/calibration/histogram.hpp"
#include "onnx2lite/calibration/samples.hpp"

ONNX2LITE_DETAIL_BEGIN

struct TensorStatistics {
  Histogram histogram;
  /// For the result of a node with weights: the sum of each channel of its input, over `rows`.
  std::vector<double> input_sums;
  double rows = 0;
};

/// By a name that stays the same from one conversion of a model to the next.
using Statistics = std::map<std::string, TensorStatistics>;

/// Names each float tensor after its ONNX value, else after its node.
inline std::map<int, std::string> statistics_keys(const Graph& graph) {
  std::map<int, std::string> keys;
  std::map<std::string, int> repeats;
  const auto add = [&](Value x, std::string key) {
    if (x.type() != Type::Float32) return;
    const int repeat = repeats[key]++;
    keys[x->id] = repeat == 0 ? key : key.append("#").append(std::to_string(repeat));
  };
  for (int i = 0; i < graph.main.inputs.size(); ++i)
    add(graph.main.inputs[i], std::string(graph.input_ports[i].name));
  for_each_node(graph.main, [&](const Node& node) {
    const std::string maker =
        std::string(node.origin ? node.origin->name : "").append("/").append(node.name());
    for (const Value y : node.outputs) add(y, y->label ? std::string(y->label->name) : maker);
    for (const Block* body : node.bodies) {
      for (const Value x : body->inputs) add(x, maker);
    }
  });
  return keys;
}

/// Nothing in here leaves by the graph's arena, so it may hold ordinary containers.
class Measurement {
 public:
  Measurement(const interpreter::Program& program, const SampleSource& source,
              Span<const State> states, unsigned threads)
      : program_(program),
        states_(states),
        reader_(program.graph, source, states),
        workers_(states.empty() ? std::max(threads, 1U) : 1) {}

  /// Returns the number of samples. Sets `error` if one does not fit.
  uint64_t run(Statistics& statistics, ErrorCode& code, std::string& error) {
    uint64_t done = 0;
    for (bool has_more = true; has_more && error.empty();) {
      std::size_t count = 0;
      Arena arena(nullptr);
      const bool is_read = arena.attempt([&] {
        while (count < workers_.size() && (has_more = reader_.next(arena, workers_[count].sample)))
          ++count;
      });
      if (!is_read) {
        error = arena.failure().cause;
        return done;
      }
      std::vector<std::thread> threads;
      for (std::size_t i = 1; i < count; ++i)
        threads.emplace_back([this, i] { work(workers_[i]); });
      if (count > 0) work(workers_[0]);
      for (std::thread& thread : threads) thread.join();
      for (std::size_t i = 0; i < count; ++i, ++done) {
        if (error.empty() && !workers_[i].error.empty())
          error = "sample " + std::to_string(done) + ": " + workers_[i].error;
        collect_sums(workers_[i]);
      }
      const auto& progress = program_.graph.options.progress;
      if (progress && !progress({"calibrate", done, 0})) {
        code = ErrorCode::Cancelled;
        error = "the conversion was cancelled";
      }
    }
    for (const auto& [id, key] : statistics_keys(program_.graph)) {
      TensorStatistics& tensor = statistics[key] = sums_[id];
      for (Worker& worker : workers_) tensor.histogram.add(std::move(worker.seen[id].histogram));
    }
    return done;
  }

 private:
  struct Worker {
    Sample sample;
    Sample carried;  ///< The states that the last run left.
    std::map<int, TensorStatistics> seen;
    std::string error;
  };

  static void watch(Worker& worker, Arena& arena, const Node* reader, Value tensor, Value value) {
    if (tensor.type() != Type::Float32) return;
    const Array values = dense(arena, *value->constant, Type::Float32);
    if (!reader) return worker.seen[tensor->id].histogram.add(values);
    TensorStatistics& seen = worker.seen[reader->output()->id];
    seen.input_sums.resize(static_cast<std::size_t>(value.dim(-1).number()));
    for (const uint8_t *at = values.at(0), *end = values.at(values.size()); at != end;
         ++seen.rows) {
      for (double& sum : seen.input_sums) sum += load<float>(std::exchange(at, at + sizeof(float)));
    }
  }

  void work(Worker& worker) const {
    const Block& main = program_.graph.main;
    Arena arena(nullptr);
    const auto watcher = [&](const Node* reader, Value tensor, Value value) {
      watch(worker, arena, reader, tensor, value);
    };
    const bool has_run = arena.attempt([&] {
      interpreter::Interpreter interpreter(program_, arena, watcher);
      const Span<Value> inputs = arena.copy(main.inputs);
      for (int i = 0; i < inputs.size(); ++i) {
        const bool is_carried = !worker.carried.bytes.empty() &&
                                any_of(states_, [&](State state) { return state.input == i; });
        const Sample& sample = is_carried ? worker.carried : worker.sample;
        const Shape& shape = sample.shapes.data()[i];
        inputs[i] = interpreter.make(inputs[i], shape,
                                     constant_of(arena, {inputs[i].type(), product(shape).number(),
                                                         sample.bytes.data()[i].data()}));
      }
      const Span<Value> outputs = interpreter.run(main, inputs);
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
    });
    if (!states_.empty()) worker.carried = worker.sample;
    if (!has_run) worker.error = arena.failure().cause;
  }

  /// In the order of the samples, so that the number of threads does not change the rounding.
  void collect_sums(Worker& worker) {
    for (auto& [id, seen] : worker.seen) {
      TensorStatistics& total = sums_[id];
      total.input_sums.resize(seen.input_sums.size());
      total.rows += std::exchange(seen.rows, 0);
      for (std::size_t c = 0; c < seen.input_sums.size(); ++c)
        total.input_sums[c] += std::exchange(seen.input_sums[c], 0);
    }
  }

  const interpreter::Program& program_;
  Span<const State> states_;
  SampleReader reader_;
  std::vector<Worker> workers_;
  std::map<int, TensorStatistics> sums_;
};

ONNX2LITE_DETAIL_END
