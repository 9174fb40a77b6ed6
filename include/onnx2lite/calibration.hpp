// Measures a float model on sample inputs, for Quantize::Int8 and Int16x8. Optional: it uses
// threads and the standard allocator. See docs/quantization.md.
#pragma once

#include "onnx2lite/calibration/corrections.hpp"
#include "onnx2lite/ir/ports.hpp"
#include "onnx2lite/passes/quantize/ranges.hpp"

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

 private:
  friend struct detail::CalibrationAccess;

  void measure(detail::Graph& graph, detail::Span<detail::Range> ranges, int steps) override {
    using namespace detail;
    if (statistics_.empty()) {
      const interpreter::Program program(graph);
      ErrorCode code = ErrorCode::InvalidOption;
      const Span<State> states = states_of(graph);
      error_.clear();
      const uint64_t count =
          source_ ? Measurement(program, source_, states, threads).run(statistics_, code, error_)
                  : 0;
      if (count == 0 || !error_.empty()) statistics_.clear();
      if (!error_.empty()) refuse(graph.arena, code, {std::string_view(error_)});
      if (count == 0) refuse(graph.arena, code, {"there are no samples to calibrate with"});
    }
    keys_ = statistics_keys(graph);
    // Another release or other flags make a few other tensors, which interval arithmetic bounds.
    const auto missing = std::count_if(keys_.begin(), keys_.end(), [&](const auto& key) {
      return statistics_.count(key.second) == 0;
    });
    if (2 * static_cast<std::size_t>(missing) > keys_.size()) {
      refuse(graph.arena, ErrorCode::InvalidOption,
             {"the statistics have nothing on ", missing, " of ", keys_.size(),
              " tensors; they come from another model"});
    }
    if (missing > 0)
      warn(graph, WarningCode::PrecisionLost,
           {"the statistics have nothing on ", missing, " of ", keys_.size(),
            " tensors, whose ranges are estimated; calibrate again"});
    for (const auto& [id, key] : keys_) {
      const auto found = statistics_.find(key);
      if (found == statistics_.end()) continue;
      // What the application reads is not clipped. With 16 bits there is room to spare for the
      // unseen.
      const bool is_output = any_of(graph.main.outputs, [&, id = id](Value y) {
        return before_rearrangements(y)->id == id || y->id == id;
      });
      const Range range = found->second.histogram.choose(
          is_output || steps > 255 ? RangeMethod::MinMax : method, steps);
      ranges[id] = steps > 255 ? Range{range.low * 2, range.high * 2} : range;
    }
    for_each_node(graph.main, [&](Node& node) {
      const auto found = corrects_biases && weighted(node)
                             ? statistics_.find(keys_[node.output()->id])
                             : statistics_.end();
      if (found == statistics_.end()) return;
      if (steps == 255) correct_swish_gain(node, found->second.histogram);
      correct_bias(node, found->second);
    });
  }

  SampleSource source_;
  detail::Statistics statistics_;
  // Members, because a refusal may jump over locals.
  std::map<int, std::string> keys_;
  std::string error_;
};

}  // namespace ONNX2LITE_MODE
}  // namespace onnx2lite

struct onnx2lite::detail::ONNX2LITE_MODE::CalibrationAccess {
  static Statistics& statistics(Calibration& calibration) { return calibration.statistics_; }
  static const Statistics& statistics(const Calibration& calibration) {
    return calibration.statistics_;
  }
};
