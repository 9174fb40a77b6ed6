// Without samples, Options::integer_only takes the scales that a model lacks from interval
// arithmetic. Those can be so coarse that nothing is left of the usual values, which this foresees.
#pragma once

#include "onnx2lite/passes/quantize/plan.hpp"

ONNX2LITE_DETAIL_BEGIN

/// What the model's own roundings leave of the DEQUANTIZE `x`. A clamp before them narrows it.
inline Range range_of_rounded(Value x) {
  const Value integers = before_dequantize(x);
  const Range range = QParams::of(integers).range();
  const Node* rounding = integers.made_by(Builtin::Quantize);
  if (!rounding) return range;
  const Range before = proved_range(rounding->data());
  if (before.is_empty()) return range;
  const auto rounded = [step = scale_of(integers)](double y) {
    return std::nearbyint(y / step) * step;
  };
  const double low = is_never_negative(rounding->data()) ? std::max(before.low, 0.0) : before.low;
  return Range{rounded(low), rounded(before.high)}.clamped(range);
}

/// Follows some likely elements of each tensor, with and without the roundings that the converter
/// adds. They are drawn anew from the model's range wherever the model rounds.
class NoiseForecast {
 public:
  explicit NoiseForecast(Graph& graph) : graph_(graph), steps_(graph.arena), draws_(graph) {}

  /// Notes the float nodes, before integer ones take their places.
  void note_nodes(QuantizationPlan& plan) {
    for_each_node(graph_.main, [&](const Node& node) {
      if (data_of(node).type() != Type::Float32 || !node.bodies.empty()) return;
      for_each_data(node, [&](Value x) {
        if (x->constant || !draws_[x].exact.empty()) return;
        draws_[x] = drawn(before_dequantize(x) ? range_of_rounded(x) : plan.range_of(x));
      });
      steps_.push_back(node);
      steps_.back().inputs = graph_.arena.copy(node.inputs);
      steps_.back().outputs = graph_.arena.copy(node.outputs);
    });
    outputs_ = graph_.arena.copy(graph_.main.outputs);
  }

  /// Once the nodes run on integers.
  void refuse_if_ruined() {
    for (const Node& node : steps_) {
      if (node.is(Builtin::Quantize)) {
        judge(node.data(), QParams::of(node.output()).range());
      } else if (is_any_of(node, {Builtin::Softmax, Builtin::LogSoftmax})) {
        follow_softmax(node);
      } else if (can_follow(node)) {
        follow(node);
      } else {
        for_each_data(node, [&](Value x) { judge(x, kAllValues); });
      }
    }
    for (const Value y : outputs_) judge(y, kAllValues);
  }

 private:
  static constexpr int kCount = 256;
  static constexpr double kLeastRatio = 31.6;  // 15 dB.
  using Numbers = Span<double>;

  struct Draws {
    Numbers exact;  ///< Empty if nothing is known of the tensor.
    Numbers rounded;
    const Node* producer = nullptr;  ///< Null for those that were drawn.
    bool is_weighed = false;    ///< By a softmax, whose few large results are those that count.
    bool is_statistic = false;  ///< A function of reductions alone, as a variance is.
  };

  /// Which of `count` elements or channels a draw stands for.
  static int64_t place_of(int draw, int64_t count) { return draw * count / kCount; }

  /// For a result that may meet its own operand again, as in a difference.
  static int another(int draw) { return (draw * 5 + 3) % kCount; }

  /// About normal, with 0 in the middle and the ends of the range three deviations from it.
  Draws drawn(Range range) {
    if (!range.is_finite()) return {};
    const double middle = std::clamp(0.0, range.low, range.high);
    const Numbers numbers = graph_.arena.array<double>(kCount);
    for (double& x : numbers) {
      double z = -1;
      for (int i = 0; i < 3; ++i) {
        random_ = random_ * 1664525 + 1013904223;
        z += random_ * 0x1p-31 / 3;
      }
      x = middle + z * (z < 0 ? middle - range.low : range.high - middle);
    }
    numbers[kCount - 1] = range.high;  // As the winner among a classifier's scores.
    return {numbers, numbers};
  }

  bool can_follow(const Node& node) const {
    bool has_draws = node.output().type() == Type::Float32;
    bool has_variable = false;
    for_each_data(node, [&](Value x) {
      has_draws &= x.is_constant() ? x.size() != 0 : !draws_.get(x).exact.empty();
      has_variable |= !x->constant;
    });
    if (!has_draws || !has_variable) return false;
    if (weighted(node)) return has_constant_parameters(node);
    const ElementRule* rule = node.primitive->element;
    return (rule && rule->real) || only_selects(node) || node.has(Trait::kAverages) ||
           is_any_of(node, {Builtin::Sum, Builtin::BatchMatMul});
  }

  static bool has_constant_parameters(const Node& layer) {
    const Weighted at = *weighted(layer);
    const Value bias = layer.input(at.bias);
    const Value weights = layer.inputs[at.weights];
    return weights.is_constant() && weights.size() != 0 && (!bias || bias.is_constant()) &&
           !layer.is(Builtin::SequenceLstm);
  }

  void follow(const Node& node) {
    Draws result{computed(node, &Draws::exact), computed(node, &Draws::rounded), &node};
    result.is_statistic = true;
    for_each_data(node, [&](Value x) {
      if (x->constant) return;
      const Draws operand = draws_.get(x);
      result.is_weighed |= operand.is_weighed;
      result.is_statistic &= operand.is_statistic || node.has(Trait::kReduces);
      judge_if_it_normalizes(operand, node);
    });
    store(node, result);
  }

  /// A normalization is ruined at once where its variance or its factor runs out of steps, and the
  /// real values may well be half or twice the size of the draws.
  void judge_if_it_normalizes(const Draws& operand, const Node& reader) const {
    if (operand.is_statistic && is_any_of(reader, {Builtin::Sqrt, Builtin::Rsqrt}))
      judge(operand, kAllValues, 4);
    if (operand.producer && operand.producer->is(Builtin::Rsqrt) && reader.is(Builtin::Mul))
      judge(operand, kAllValues, 2);
  }

  void store(const Node& node, Draws result) {
    if (const Value integers = before_dequantize(node.output().current())) {
      const double step = scale_of(integers);
      const Range range = QParams::of(integers).range();
      // The reciprocal of what was rounded to 0 saturates, and so stays in the reckoning.
      for (double& y : result.rounded)
        y = std::isnan(y) ? 0 : std::clamp(std::nearbyint(y / step) * step, range.low, range.high);
    }
    draws_.set(node.outputs, result);
  }

  /// Small errors in its scores count, however large some of them are, as those of a mask.
  void follow_softmax(const Node& node) {
    const Draws scores = draws_.get(node.data());
    if (scores.exact.empty()) return;
    const Draws result{shares(node, scores.exact), shares(node, scores.rounded), &node, true};
    judge(result, kAllValues);
    if (node.is(Builtin::Softmax)) store(node, result);
  }

  /// The draws are dealt out to lanes. In a long lane, each but the best stands for several scores.
  Numbers shares(const Node& softmax, Numbers scores) const {
    const double length = std::max(usual(softmax.data().dim(-1)), 1.0);
    const int lanes = static_cast<int>(std::ceil(kCount / length));
    const Numbers y = graph_.arena.array<double>(kCount);
    for (int lane = 0; lane < lanes; ++lane) {
      double best = -HUGE_VAL;
      double sum = 0;
      for (int i = lane; i < kCount; i += lanes) best = std::max(best, scores[i]);
      for (int i = lane; i < kCount; i += lanes) sum += y[i] = std::exp(scores[i] - best);
      sum = 1 + (sum - 1) * std::max(length / kCount, 1.0);
      for (int i = lane; i < kCount; i += lanes) y[i] /= sum;
    }
    return y;
  }

  static double usual(Dim length) { return length.is_known() ? to_double(length.number()) : 64; }

  Numbers numbers_of(Value x, Numbers Draws::*kind) const {
    if (!x->constant) return draws_.get(x).*kind;
    const Array all = elements(x);
    const Numbers numbers = graph_.arena.array<double>(kCount);
    for (int i = 0; i < kCount; ++i) numbers[i] = all.real(place_of(i, all.size()));
    return numbers;
  }

  Numbers computed(const Node& node, Numbers Draws::*kind) const {
    Vector<Numbers> operands(graph_.arena);
    for_each_data(node, [&](Value x) {
      if (!weighted(node) || x == data_of(node)) operands.push_back(numbers_of(x, kind));
    });
    const Numbers x = operands[0];
    const Numbers y = graph_.arena.array<double>(kCount);
    const ElementRule* rule = node.primitive->element;
    if (rule && rule->real) {
      const double alpha = node.option(option::kAlpha).real();
      for (int i = 0; i < kCount; ++i)
        y[i] = rule->real(x[i], operands.size() > 1 ? operands[1][i] : alpha);
    } else if (is_any_of(node, {Builtin::ReduceMax, Builtin::MaxPool2D})) {
      for (int i = 0; i < kCount; ++i) y[i] = std::max(x[i], x[another(i)]);
    } else if (node.is(Builtin::ReduceMin)) {
      for (int i = 0; i < kCount; ++i) y[i] = std::min(x[i], x[another(i)]);
    } else if (only_selects(node)) {
      const int parts = node.primitive->axes == AxisRule::Join ? operands.size() : 1;
      for (int i = 0; i < kCount; ++i) y[i] = operands[i % parts][i];
    } else {
      const bool is_product = node.is(Builtin::BatchMatMul);
      const Numbers terms = graph_.arena.copy(x);
      for (int i = 0; is_product && i < kCount; ++i) terms[i] *= operands[1][(i + 1) % kCount];
      add_up(terms, sums_of(node), y);
    }
    const Range bounds = bounds_of(node.activation());
    for (double& number : y) number = std::clamp(number, bounds.low, bounds.high);
    return y;
  }

  /// Of one channel.
  struct WeightedSum {
    double weights = 0;
    double squares = 0;  ///< Of the weights.
    double bias = 0;
  };

  Span<WeightedSum> sums_of(const Node& node) const {
    // Neighbours are alike, so a mean is taken to keep half of their spread.
    if (node.has(Trait::kAverages)) return graph_.arena.array(1, WeightedSum{1, 0.25});
    const std::optional<Weighted> at = weighted(node);
    if (!at) {
      const double count = usual(node.is(Builtin::Sum) ? count_of_terms(node) : node.lhs().dim(-1));
      return graph_.arena.array(1, WeightedSum{count, count});
    }
    const Value weights = node.inputs[at->weights];
    const auto sums = graph_.arena.array<WeightedSum>(weights.dim(at->channel_axis).number());
    for_each_weight(weights, at->channel_axis, [&](int64_t, int64_t channel, float weight) {
      sums[channel].weights += weight;
      sums[channel].squares += static_cast<double>(weight) * weight;
    });
    if (const Value bias = node.input(at->bias))
      for_each_weight(bias, 0, [&](int64_t, int64_t channel, float b) { sums[channel].bias = b; });
    return sums;
  }

  /// Of independent terms, the mean grows with the weights and the spread with their norm.
  static void add_up(Numbers terms, Span<WeightedSum> sums, Numbers y) {
    double mean = 0;
    for (const double x : terms) mean += std::isfinite(x) ? x / kCount : 0;
    for (int i = 0; i < kCount; ++i) {
      const WeightedSum& sum = sums[place_of(i, sums.size())];
      const double deviation = terms[another(i)] - mean;
      y[i] = sum.bias + sum.weights * mean + std::sqrt(sum.squares) * deviation;
    }
  }

  /// The model saturates `x` at `limit`.
  void judge(Value x, Range limit) const { judge(draws_.get(x), limit); }

  /// They must also bear errors that are `margin` times as large.
  void judge(const Draws& draws, Range limit, double margin = 1) const {
    if (!draws.producer) return;
    const auto limited = [&](double y) { return std::clamp(y, limit.low, limit.high); };
    // A long tail, as of an exponential, would hide what becomes of most values.
    const double tail = draws.is_weighed ? HUGE_VAL : start_of_tail(draws.exact);
    double signal = 0;
    double noise = 0;
    for (int i = 0; i < kCount; ++i) {
      const double exact = limited(draws.exact[i]);
      const double error = limited(draws.rounded[i]) - exact;
      if (!std::isfinite(error) || std::fabs(exact) > tail) continue;
      signal += exact * exact;
      noise += error * error;
    }
    // The model's range was measured, and may show that the draws are too small.
    const double least = limit.is_finite() ? limit.magnitude() / 16 : 0;
    signal = std::max(signal, least * least * kCount);
    if (!(noise * margin * margin * kLeastRatio > signal)) return;
    graph_.builder.work_for(*draws.producer);
    refuse(graph_.arena, ErrorCode::Unsupported,
           {"with --integer-only its result would be mostly rounding noise, since the scales that "
            "the model lacks here must cover the worst case. To measure them, give --calibration "
            "with --quantize ",
            draws.producer->precision == Precision::Int16 ? "int16x8" : "int8"});
  }

  /// A tenth of the numbers that are not 0 are larger.
  double start_of_tail(Numbers numbers) const {
    Vector<double> sizes(graph_.arena);
    for (const double x : numbers) {
      if (std::fabs(x) > 0) sizes.push_back(std::fabs(x));
    }
    std::sort(sizes.begin(), sizes.end());
    return sizes.empty() ? 0 : sizes[sizes.size() * 9 / 10];
  }

  Graph& graph_;
  Vector<Node> steps_;
  Span<Value> outputs_;
  TensorMap<Draws> draws_;
  uint32_t random_ = 0;
};

ONNX2LITE_DETAIL_END
