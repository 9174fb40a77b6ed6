// Runs a model on sample inputs: for the ranges that Quantize::Int8 and Int16x8 need, and to
// measure what any quantization costs. Optional: it uses threads and the standard allocator. See
// docs/calibration.md.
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
  unsigned threads = std::thread::hardware_concurrency();

  /// Keeps the cheapest layers wide that bring every output to this SQNR in dB, or refuses.
  std::optional<double> target_sqnr;

 private:
  friend struct detail::CalibrationAccess;

  void prepare(detail::Graph& graph, detail::QuantizationPlan& plan) override {
    using namespace detail;
    knowledge_.method = method;
    knowledge_.corrects_biases = corrects_biases;
    findings_ = Findings();
    const bool needs_ranges = needs_calibration(graph.options().quantize);
    if (source_ && knowledge_.statistics.empty()) {
      study(graph, states_of(graph));
    } else if (needs_ranges && knowledge_.weights_checksum &&
               *knowledge_.weights_checksum != weights_checksum(graph)) {
      refuse(graph.arena, ErrorCode::InvalidOption,
             {"the statistics come from another model, or from this one with other weights; "
              "calibrate again"});
    }
    if (findings_.trouble) {
      knowledge_.statistics.clear();
      refuse(graph.arena, findings_.trouble.code, {std::string_view(findings_.trouble.cause)});
    }
    if (findings_.is_one_flat_sample) return leave_float(graph);
    if (needs_ranges && knowledge_.statistics.empty())
      refuse(graph.arena, ErrorCode::InvalidOption, {"there are no samples to calibrate with"});
    if (target_sqnr && !(knowledge_.recipe.target_sqnr >= target_sqnr))
      refuse(
          graph.arena, ErrorCode::InvalidOption,
          {"reaching ", *target_sqnr,
           " dB takes samples; saved statistics hold only the choice that they were saved with"});
    Preparation(graph, knowledge_).run(plan);
    tell_findings(graph);
  }

  /// Without a range, only floats give the right results.
  void leave_float(detail::Graph& graph) const {
    using namespace detail;
    constexpr const char* kCause = "the only sample is all one value";
    constexpr const char* kAdvice = "; calibrate with inputs like those that the model will get";
    if (must_quantize_ || graph.options().integer_only ||
        !needs_calibration(graph.options().quantize))
      refuse(graph.arena, ErrorCode::InvalidOption, {kCause, kAdvice});
    warn(graph, WarningCode::OptionIgnored, {kCause, ", so the model stays float", kAdvice});
    for_each_node(graph.main, [](Node& node) { node.precision = Precision::Sensitive; });
  }

  void study(detail::Graph& graph, detail::Span<const detail::State> states) {
    detail::Study(graph, states, threads, knowledge_, findings_).run(source_, target_sqnr);
    if (!knowledge_.statistics.empty())
      knowledge_.weights_checksum = detail::weights_checksum(graph);
  }

  void tell_findings(detail::Graph& graph) const {
    using namespace detail;
    const Errors& errors = findings_.errors;
    for (int i = 0; i < graph.output_ports.size(); ++i) {
      const std::optional<double> sqnr = errors.sqnr_db(static_cast<std::size_t>(i));
      if (sqnr) graph.output_ports[i].sqnr_db = static_cast<float>(*sqnr);
      if (!sqnr && target_sqnr && findings_.samples > 0)
        refuse(graph.arena, ErrorCode::InvalidOption,
               {"the output ", Quoted{graph.output_ports[i].name},
                " lies behind an operator that calibration cannot run, so its SQNR is unknown; end "
                "the model before that with --outputs"});
    }
    if (findings_.culprits.empty()) return;
    constexpr std::size_t kNamed = 3;
    Text heads(graph.arena);
    Text nodes(graph.arena);
    for (std::size_t i = 0; i < std::min(findings_.culprits.size(), kNamed); ++i) {
      const Layer& layer = findings_.culprits[i];
      if (layer.harm < findings_.culprits[0].harm / 10) break;
      heads.add({i == 0 ? "" : ", ", Quoted{layer.names[0]}});
      for (const std::string& name : layer.names)
        nodes.add({nodes.empty() ? "" : ",", std::string_view(name)});
    }
    const bool may_keep = !graph.options().integer_only;
    warn(
        graph, WarningCode::LowAccuracy,
        {"on the samples, the output ",
         Quoted{graph.output_ports[static_cast<int>(errors.worst())].name}, " has an SQNR of only ",
         std::round(errors.least_db() * 10) / 10, " dB. Most harm comes from ", heads.view(), "; ",
         graph.options().quantize == Quantize::None ? "drop --integer-only"
                                                    : "add --target-sqnr 20",
         may_keep ? ", or --keep-float " : "", may_keep ? nodes.view() : ""});
  }

  SampleSource source_;
  bool must_quantize_ = false;
  // Members, because a refusal may jump over locals.
  detail::Knowledge knowledge_;
  detail::Findings findings_;
};

}  // namespace ONNX2LITE_MODE
}  // namespace onnx2lite

struct onnx2lite::detail::ONNX2LITE_MODE::CalibrationAccess {
  static Knowledge& knowledge(Calibration& calibration) { return calibration.knowledge_; }
  static const Knowledge& knowledge(const Calibration& calibration) {
    return calibration.knowledge_;
  }
  /// A script sees the exit status and no warning, so the command refuses a flat sample.
  static void insist(Calibration& calibration) { calibration.must_quantize_ = true; }
  static const Findings& findings(const Calibration& calibration) { return calibration.findings_; }
};
