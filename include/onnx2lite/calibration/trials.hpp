// Converts the model once more with some recipe, and measures the result against the float model.
#pragma once

#include "onnx2lite/calibration/interface_layers.hpp"
#include "onnx2lite/calibration/kept_samples.hpp"
#include "onnx2lite/driver/driver.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Keeps the outputs of the float model.
class ExpectationWatcher final : public Watcher {
 public:
  ExpectationWatcher(Span<const JoinPath> outputs, const KeptSamples::List& samples)
      : outputs_(outputs), samples_(&samples) {}

  void see_tensor(Arena& /*arena*/, Value tensor, Value value) override {
    shapes_[tensor->id] = value.shape();
  }

  void see_outputs(Arena& arena, Span<const Value> values) override {
    for (int i = 0; i < values.size(); ++i) {
      auto& expected = (*samples_)[sample]->outputs.emplace_back();
      if (values[i]) keep(outputs_[i], floats_in(arena, *values[i]->constant), expected);
    }
  }

 private:
  void keep(const JoinPath& output, Span<const float> values,
            std::optional<ExpectedOutput>& kept) const {
    constexpr int64_t kElementsInAll = 1 << 25;
    constexpr int64_t kFewestElements = 1 << 14;
    const int64_t share = kElementsInAll / static_cast<int64_t>(samples_->size()) / outputs_.size();
    kept.emplace(values, OutputParts(output, shapes_), std::max(share, kFewestElements));
  }

  Span<const JoinPath> outputs_;
  const KeptSamples::List* samples_;
  ActualShapes shapes_;
};

/// Holds the outputs of each sample against those that were kept.
class ErrorWatcher final : public Watcher {
 public:
  ErrorWatcher(const KeptSamples::List& samples, std::vector<Errors>& errors)
      : samples_(&samples), errors_(&errors) {}

  void see_outputs(Arena& arena, Span<const Value> values) override {
    const auto& expected = (*samples_)[sample]->outputs;
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const Value y = values.data()[i];
      if (y && expected[i]) (*errors_)[sample].add(i, *expected[i], floats_in(arena, *y->constant));
    }
  }

 private:
  const KeptSamples::List* samples_;
  std::vector<Errors>* errors_;
};

class Trials final : private Calibrator {
 public:
  Trials(Graph& graph, CalibrationData& data, Runner& runner, ProgressMeter& progress,
         FirstFailure& failure)
      : graph_(graph),
        options_(graph.options()),
        data_(data),
        runner_(runner),
        progress_(progress),
        failure_(failure) {
    options_.calibration = this;
    options_.allocator = &memory_;
    options_.progress = [this](const Progress&) { return progress_.advance(); };
    options_.dump_ir = nullptr;
    options_.self_check = false;
    options_.signatures.clear();
    for (const Named<Sizes>& signature : graph.options().signatures) {
      if (signature.name == graph.conversion.signature) options_.signatures.push_back(signature);
    }
  }

  /// Runs the graph as it stands, for the outputs that are right.
  void learn_outputs(const KeptSamples::List& samples) {
    Span<const JoinPath> outputs;
    failure_.attempt(graph_.arena,
                     [&] { outputs = graph_.arena.map(graph_.main.outputs, JoinPath::from); });
    std::vector<ExpectationWatcher> watchers(runner_.threads(), {outputs, samples});
    runner_.run(graph_, each_of(samples), watchers);
    cost_of_run_ = runner_.mean_cost();
  }

  /// Of the float model, in multiply-accumulates.
  double cost_of_run() const { return cost_of_run_; }

  /// The errors on each sample.
  std::vector<Errors> each(const Recipe& recipe, const KeptSamples::List& samples) {
    std::vector<Errors> errors(samples.size(), none());
    if (failure_) return errors;
    data_.recipe = recipe;
    memory_.begin_run();
    Driver conversion(options_, nullptr);
    const Graph* quantized = conversion.preview(*graph_.conversion.source, Phase::Quantize);
    if (!quantized && !failure_)
      failure_ = {conversion.failure().code, std::string(conversion.failure().cause)};
    std::vector<ErrorWatcher> watchers(runner_.threads(), {samples, errors});
    if (quantized) runner_.run(*quantized, each_of(samples), watchers);
    return errors;
  }

  Errors total(const Recipe& recipe, const KeptSamples::List& samples) {
    return sum_of(each(recipe, samples));
  }

  Errors sum_of(Span<const Errors> list) const {
    Errors sum = none();
    for (const Errors& errors : list) sum.add(errors);
    return sum;
  }

  /// For the progress: about so many more runs are to come.
  void expect(uint64_t runs) { progress_.expect(runs); }

 private:
  bool wants_unrolled(std::string_view node) const override {
    return graph_.options().calibration->wants_unrolled(node);
  }

  void prepare(Graph& graph, QuantizationPlan& plan) override {
    apply_calibration(graph, data_, plan);
  }

  Errors none() const { return Errors(static_cast<std::size_t>(graph_.main.outputs.size())); }

  Graph& graph_;
  Options options_;
  CalibrationData& data_;
  Runner& runner_;
  ProgressMeter& progress_;
  FirstFailure& failure_;
  RecyclingAllocator memory_;
  double cost_of_run_ = 0;
};

ONNX2LITE_DETAIL_END
