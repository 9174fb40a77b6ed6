// Converts the model once more with some recipe, and measures the result against the float model.
#pragma once

#include "onnx2lite/calibration/kept_samples.hpp"
#include "onnx2lite/calibration/preparation.hpp"
#include "onnx2lite/driver/driver.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The energy of each output and of its error, over some samples.
class Errors {
 public:
  static constexpr double kExact = 200;

  explicit Errors(std::size_t outputs = 0) : sums_(outputs) {}

  void add(std::size_t output, Span<const float> expected, Span<const float> actual) {
    Sums& sums = sums_[output];
    sums.is_measured = true;
    const bool has_same_size = actual.size() == expected.size();
    if (!has_same_size) sums.noise = HUGE_VAL;
    for (int i = 0; has_same_size && i < actual.size(); ++i) {
      const double right = expected[i];
      // Masks and infinities that agree would drown out every error beside them.
      if (!(std::fabs(right) < 1e30) && (right == actual[i] || std::isnan(right))) continue;
      sums.signal += right * right;
      sums.noise += (actual[i] - right) * (actual[i] - right);
    }
  }

  void add(const Errors& other) {
    for (std::size_t i = 0; i < sums_.size(); ++i) {
      const Sums& more = other.sums_[i];
      sums_[i] = {sums_[i].signal + more.signal, sums_[i].noise + more.noise,
                  sums_[i].is_measured || more.is_measured};
    }
  }

  /// Nothing for an output after an operator that the interpreter lacks.
  std::optional<double> sqnr_db(std::size_t output) const {
    if (output >= sums_.size() || !sums_[output].is_measured) return {};
    return std::min(-10 * std::log10(sums_[output].share()), kExact);
  }

  /// The output that is furthest off.
  std::size_t worst() const {
    const auto is_better = [](const Sums& a, const Sums& b) { return a.share() < b.share(); };
    return static_cast<std::size_t>(std::max_element(sums_.begin(), sums_.end(), is_better) -
                                    sums_.begin());
  }

  double least_db() const { return sqnr_db(worst()).value_or(kExact); }

  /// Noise over signal, summed over the outputs. That of separate roundings adds up.
  double noise() const {
    double total = 0;
    for (const Sums& sums : sums_) total += sums.share();
    return total;
  }

 private:
  struct Sums {
    double signal = 0;
    double noise = 0;
    bool is_measured = false;

    double share() const { return noise == 0 ? 0 : noise / signal < 1e20 ? noise / signal : 1e20; }
  };

  std::vector<Sums> sums_;
};

/// Keeps the outputs of the first run of each sample, and holds later ones against those.
class OutputWatcher final : public Watcher {
 public:
  OutputWatcher(const KeptSamples::List& samples, std::vector<Errors>& errors)
      : samples_(&samples), errors_(&errors) {}

  void see_outputs(Arena& arena, Span<const Value> values) override {
    auto& expected = (*samples_)[sample]->outputs;
    const bool is_first = expected.empty();
    expected.resize(static_cast<std::size_t>(values.size()));
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const Value y = values.data()[i];
      if (!y) continue;
      const Span<const float> actual = floats_in(arena, *y->constant);
      if (is_first) expected[i].emplace(actual.begin(), actual.end());
      if (expected[i]) (*errors_)[sample].add(i, *expected[i], actual);
    }
  }

 private:
  const KeptSamples::List* samples_;
  std::vector<Errors>* errors_;
};

class Trials final : private Calibrator {
 public:
  Trials(Graph& graph, CalibrationData& data, Runner& runner, FirstFailure& failure)
      : graph_(graph), options_(graph.options()), data_(data), runner_(runner), failure_(failure) {
    options_.calibration = this;
    options_.allocator = &memory_;
    options_.progress = nullptr;
    options_.dump_ir = nullptr;
  }

  /// Runs the graph as it stands, for the outputs that are right.
  void learn_outputs(const KeptSamples::List& samples) { errors_of(graph_, samples); }

  /// The errors on each sample.
  std::vector<Errors> each(const Recipe& recipe, const KeptSamples::List& samples) {
    if (!failure_.attempt(graph_.arena,
                          [&] { report_progress(graph_, "measure", done_++, expected_); }))
      return std::vector<Errors>(samples.size(), none());
    data_.recipe = recipe;
    memory_.begin_run();
    Driver conversion(options_, nullptr);
    const Graph* quantized = conversion.preview(*graph_.conversion.source, Phase::Quantize);
    if (!quantized) failure_ = {conversion.failure().code, std::string(conversion.failure().cause)};
    return errors_of(quantized ? *quantized : graph_, samples);
  }

  Errors total(const Recipe& recipe, const KeptSamples::List& samples) {
    return sum_of(each(recipe, samples));
  }

  Errors sum_of(Span<const Errors> list) const {
    Errors sum = none();
    for (const Errors& errors : list) sum.add(errors);
    return sum;
  }

  /// For the progress: about so many more are to come.
  void expect(uint64_t count) { expected_ = done_ + count; }

 private:
  void prepare(Graph& graph, QuantizationPlan& plan) override {
    Preparation(graph, data_).run(plan);
  }

  Errors none() const { return Errors(static_cast<std::size_t>(graph_.main.outputs.size())); }

  std::vector<Errors> errors_of(const Graph& graph, const KeptSamples::List& samples) {
    std::vector<Errors> errors(samples.size(), none());
    std::vector<OutputWatcher> watchers(runner_.threads(), {samples, errors});
    runner_.run(graph, each_of(samples), watchers);
    return errors;
  }

  Graph& graph_;
  Options options_;
  CalibrationData& data_;
  Runner& runner_;
  FirstFailure& failure_;
  RecyclingAllocator memory_;
  uint64_t done_ = 0;
  uint64_t expected_ = 0;
};

ONNX2LITE_DETAIL_END
