// Measures a float model on sample inputs, for Quantize::Int8 and Int16x8. Optional: it uses
// threads and the standard allocator. See docs/quantization.md.
#pragma once

#include "onnx2lite/calibration/measure.hpp"

ONNX2LITE_DETAIL_BEGIN

struct CalibrationAccess;

/// Rounding the weights shifts each channel's mean by the mean input times their errors. The bias
/// takes that back.
inline void correct_bias(Node& node, const TensorStatistics& statistics) {
  const Value weights = node.input(1);
  if (node.is(Builtin::TransposeConv) || statistics.rows == 0 || !weights.is_constant() ||
      is_encoded(weights) || !node.note.empty())
    return;
  if (node.inputs[2] && !node.inputs[2].is_constant()) return;
  Graph& graph = node.graph();
  const int axis = weighted(node)->channel_axis;
  const Value rounded = rounded_weights(weights, axis);
  const Array steps = elements(rounded);
  const Span<double> shifts = graph.arena.array<double>(weights.dim(axis).number());
  const int64_t inputs = node.inputs[0].dim(-1).number();
  const int64_t width = axis == 0 ? weights.dim(-1).number() : 1;
  if (static_cast<int64_t>(statistics.input_sums.size()) != inputs) return;
  for_each_weight(weights, axis, [&](int64_t i, int64_t channel, float weight) {
    const int64_t input = channel * inputs / shifts.size() / width * width + i % width;
    const auto error = static_cast<float>(weight - steps.real(i) * channel_scale(rounded, channel));
    shifts[channel] +=
        double{error} * static_cast<float>(statistics.input_sums.data()[input] / statistics.rows);
  });
  const Value shift =
      tabulate(graph, Type::Float32, {shifts.size()}, [&](int64_t i) { return shifts[i]; });
  node.inputs[2] = node.inputs[2] ? node.inputs[2] + shift : shift;
}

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
      const evaluating::Program program(graph);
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
    for (const auto& [id, key] : keys_) {
      const auto found = statistics_.find(key);
      if (found == statistics_.end()) {
        refuse(graph.arena, ErrorCode::InvalidOption,
               {"the statistics have nothing on ", Quoted{key},
                "; they come from another model or other flags"});
      }
      // What the application reads is not clipped. With 16 bits there is room to spare for the
      // unseen.
      const bool is_output = any_of(graph.main.outputs, [&, id = id](Value y) {
        return source_of(y)->id == id || y->id == id;
      });
      const Range range = found->second.histogram.choose(
          is_output || steps > 255 ? RangeMethod::MinMax : method, steps);
      ranges[id] = steps > 255 ? Range{range.low * 2, range.high * 2} : range;
    }
    for_each_node(graph.main, [&](Node& node) {
      if (corrects_biases && weighted(node) && node.output().type() == Type::Float32)
        correct_bias(node, statistics_[keys_[node.output()->id]]);
    });
  }

  static detail::Value source_of(detail::Value y) {
    while (y.made_by(detail::Builtin::Reshape) || y.made_by(detail::Builtin::Transpose))
      y = y->producer->inputs[0];
    return y;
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
