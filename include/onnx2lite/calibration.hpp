// Runs a model on sample inputs: for the ranges that Quantize::Int8 and Int16x8 need, and to
// measure what any quantization costs. Optional: it uses the standard allocator, and threads if
// there are any. See docs/calibration.md.
#pragma once

#include "onnx2lite/calibration/study.hpp"
#include "onnx2lite/driver/weights_checksum.hpp"

ONNX2LITE_DETAIL_BEGIN

struct CalibrationAccess;

ONNX2LITE_DETAIL_END

namespace onnx2lite {
inline namespace ONNX2LITE_MODE {

/// Set Options::calibration to its address. The first conversion runs the samples; later ones of
/// the same model use what it measured.
class Calibration final : public detail::Calibrator {
 public:
  explicit Calibration(SampleSource source = {}) : source_(std::move(source)) {}

  RangeMethod method = RangeMethod::LeastError;
  bool corrects_biases = true;
  /// The most samples that run at once. Fewer do where their memory would add up.
  unsigned threads = detail::usable_cores();

  /// The SQNR in dB that every output is to have. The cheapest layers that reach it get a higher
  /// precision, or the conversion is refused. Int8 and Int16x8 aim at 15 unless it is set, and 0
  /// takes whatever comes.
  std::optional<double> target_sqnr;

 private:
  friend struct detail::CalibrationAccess;

  /// A loop reads its input in 8 bits, which may miss a target. Ranges of unrolled steps are of no
  /// use to it.
  bool wants_unrolled(std::string_view node) const override {
    return data_.statistics.empty() ? target_sqnr > 0.0 : !has_loop(node);
  }

  bool has_loop(std::string_view node) const override {
    return data_.statistics.count(detail::key_of_loop(node)) != 0;
  }

  bool has_samples_for(detail::Graph& graph) override {
    if (!source_ || !data_.statistics.empty()) return true;
    const SampleSource first_arrays = [this](View<TensorDescription> inputs) {
      if (!peeked_) peeked_ = source_(inputs);
      return *peeked_;
    };
    detail::SampleReader reader(graph, first_arrays, false);
    detail::Sample sample;
    return graph.arena.attempt([&] {
      reader.describe_inputs();
      reader.next(graph.arena, sample);
    });
  }

  void prepare(detail::Graph& graph, detail::QuantizationPlan& plan) override {
    using namespace detail;
    data_.method = method;
    data_.corrects_biases = corrects_biases;
    const bool is_measured = !follows_a_signature(graph);
    if (is_measured) results_ = StudyResults();
    const bool needs_ranges = needs_calibration(graph.options().quantize);
    if (is_measured && source_ && data_.statistics.empty()) {
      study(graph, states_of(graph));
    } else if (needs_ranges && data_.weights_checksum &&
               *data_.weights_checksum != weights_checksum(graph)) {
      refuse(graph.arena, ErrorCode::InvalidOption,
             {"the statistics come from another model, or from this one with other weights; "
              "calibrate again"});
    }
    if (results_.failure) {
      data_.statistics.clear();
      refuse(graph.arena, results_.failure.code, {std::string_view(results_.failure.cause)});
    }
    if (results_.is_one_flat_sample) return leave_float(graph);
    if (needs_ranges && data_.statistics.empty())
      refuse(graph.arena, ErrorCode::InvalidOption, {"there are no samples to calibrate with"});
    if (target_sqnr > 0.0 && !(data_.recipe.target_sqnr >= target_sqnr))
      refuse(
          graph.arena, ErrorCode::InvalidOption,
          {"reaching ", *target_sqnr,
           " dB takes samples; saved statistics hold only the choice that they were saved with"});
    apply_calibration(graph, data_, plan);
    if (needs_ranges) share_ranges_of_states(graph, plan);
    if (is_measured) report_results(graph);
    if (graph.conversion.imported) graph.conversion.samples = values_of(graph, data_.examples);
  }

  /// An app hands a state from one signature to another, where other tensors may stand for it.
  void share_ranges_of_states(detail::Graph& graph, detail::QuantizationPlan& plan) {
    using namespace detail;
    const Span<const State> states = states_of(graph);
    state_ranges_.resize(static_cast<std::size_t>(states.size()));
    for (int i = 0; i < states.size(); ++i) {
      const Value x = graph.main.inputs[states[i].input];
      const Value y = graph.main.outputs[states[i].output];
      Range& range = state_ranges_[static_cast<std::size_t>(i)];
      if (follows_a_signature(graph)) {
        for (const Value end : {x, y}) plan.set_range(end, range);
      } else {
        range = plan.range_of(x).with(plan.range_of(y));
      }
    }
  }

  /// Without a range, only floats give the right results.
  void leave_float(detail::Graph& graph) const {
    using namespace detail;
    constexpr const char* kCause = "the only sample is all one value";
    if (must_quantize_ || graph.options().integer_only ||
        !needs_calibration(graph.options().quantize))
      refuse(graph.arena, ErrorCode::InvalidOption, {kCause, kUseRealSamples});
    warn(graph, WarningCode::OptionIgnored,
         {kCause, ", so the model stays float", kUseRealSamples});
    for_each_node(graph.main, [](Node& node) { node.precision = Precision::Sensitive; });
  }

  void study(detail::Graph& graph, detail::Span<const detail::State> states) {
    const SampleSource all_arrays = [this](View<TensorDescription> inputs) {
      return peeked_ ? *std::exchange(peeked_, std::nullopt) : source_(inputs);
    };
    detail::Study(graph, states, threads, data_, results_).run(all_arrays, target_sqnr);
    if (!data_.statistics.empty()) data_.weights_checksum = detail::weights_checksum(graph);
  }

  void report_results(detail::Graph& graph) const {
    using namespace detail;
    const Errors& errors = results_.errors;
    for (int i = 0; i < graph.output_ports.size(); ++i) {
      const std::optional<double> sqnr = errors.sqnr_db(static_cast<std::size_t>(i));
      if (sqnr) graph.output_ports[i].sqnr_db = static_cast<float>(*sqnr);
      if (!sqnr && target_sqnr > 0.0 && results_.samples > 0)
        refuse(graph.arena, ErrorCode::InvalidOption,
               {"the output ", Quoted{graph.output_ports[i].name},
                " comes after an operator that calibration cannot run, so its SQNR is unknown; end "
                "the model before that with --outputs"});
    }
    if (results_.sensitive_layers.empty()) return;
    constexpr std::size_t kNamed = 3;
    Text layers(graph.arena);
    Text nodes(graph.arena);
    for (std::size_t i = 0; i < std::min(results_.sensitive_layers.size(), kNamed); ++i) {
      const Layer& layer = results_.sensitive_layers[i];
      if (layer.noise < results_.sensitive_layers[0].noise / 10) break;
      layers.add({i == 0 ? "" : ", ", Quoted{layer.names[0]}});
      for (const std::string& name : layer.names)
        nodes.add({nodes.empty() ? "" : ",", std::string_view(name)});
    }
    const bool may_keep = !graph.options().integer_only;
    warn(
        graph, WarningCode::LowAccuracy,
        {"on the samples, ", name_of(errors.worst(), graph), " has an SQNR of only ",
         std::round(errors.least_db() * 10) / 10, " dB. Most harm comes from ", layers.view(), "; ",
         graph.options().quantize == Quantize::None ? "drop --integer-only"
                                                    : "give --target-sqnr 20",
         may_keep ? ", or --keep-float " : "", may_keep ? nodes.view() : ""});
  }

  SampleSource source_;
  std::optional<std::vector<SampleArray>> peeked_;  ///< The source's first, until they have run.
  bool must_quantize_ = false;
  // Members, because a refusal may jump over locals.
  detail::CalibrationData data_;
  detail::StudyResults results_;
  std::vector<detail::Range> state_ranges_;  ///< In the signature that was converted first.
};

}  // namespace ONNX2LITE_MODE
}  // namespace onnx2lite

struct onnx2lite::detail::ONNX2LITE_MODE::CalibrationAccess {
  static CalibrationData& data(Calibration& calibration) { return calibration.data_; }
  static const CalibrationData& data(const Calibration& calibration) { return calibration.data_; }
  /// A script sees the exit status and no warning, so the command refuses a flat sample.
  static void require_quantization(Calibration& calibration) { calibration.must_quantize_ = true; }
  static const StudyResults& results(const Calibration& calibration) {
    return calibration.results_;
  }
};
