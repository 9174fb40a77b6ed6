// Takes back, in the weights and biases, what quantization would get wrong on average.
#pragma once

#include "onnx2lite/calibration/equalization.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Rounding the weights shifts each channel's mean by the mean input times their errors. The bias
/// takes that back.
inline void correct_bias(Node& node, Value rounded, const TensorStatistics& statistics,
                         EqualizedForm form) {
  const Value weights = node.input(1);
  if (node.is(Builtin::TransposeConv) || statistics.rows == 0) return;
  Graph& graph = node.graph();
  const int axis = weighted(node)->channel_axis;
  const Array steps = elements(rounded);
  const Span<double> shifts = graph.arena.array<double>(weights.dim(axis).number());
  const int64_t inputs = node.data().dim(-1).number();
  const int64_t width = axis == 0 ? weights.dim(-1).number() : 1;
  if (static_cast<int64_t>(statistics.input_sums.size()) != inputs) return;
  const Span<float> means = graph.arena.array<float>(inputs);
  for (std::size_t c = 0; c < statistics.input_sums.size(); ++c) {
    const auto mean = static_cast<float>(statistics.input_sums[c] / statistics.rows);
    means.data()[c] = form.equalization ? form(mean, c) : mean;
  }
  const Span<int64_t> firsts = graph.arena.array<int64_t>(shifts.size());
  for (int channel = 0; channel < firsts.size(); ++channel)
    firsts[channel] = channel * inputs / shifts.size() / width * width;
  const Span<const float> scales = rounded->quantization->scales;
  int64_t column = 0;
  for_each_weight(weights, axis, [&](int64_t i, int64_t channel, float weight) {
    const auto error =
        static_cast<float>(weight - load<std::int8_t>(steps.bytes() + i) * double{scales[channel]});
    shifts[channel] += double{error} * means[firsts[channel] + column];
    column = column + 1 == width ? 0 : column + 1;
  });
  for (const double moved : node.origin ? shifts : Span<double>()) {
    float& most = node.origin->bias_correction;
    most = std::max(most, static_cast<float>(std::fabs(moved)));
  }
  const Value shift = constant_list(graph, Type::Float32, shifts);
  node.inputs[2] = node.bias() ? node.bias() + shift : shift;
}

/// The int8 LOGISTIC ends at 255/256, so x * sigmoid(x) comes out too small for every large x, and
/// that compounds from layer to layer. The node that makes x takes the gain that fits best.
inline void correct_swish_gain(Node& node, const Histogram& values) {
  const Value x = node.output();
  const Node* gate = regions::gate_of_swish(x);
  const Weighted at = *weighted(node);
  Value& weights = node.inputs[at.weights];
  if (!gate || stays_float(*gate) || !weights.is_constant() || is_encoded(weights)) return;
  // Beyond this the sigmoid is nearer to 1 than to 255/256.
  constexpr double kSaturated = 6.2;
  const Value gain = scalar_like(x, 1 + values.share_of_energy_beyond(kSaturated) / 255);
  const Value scaled = scaled_along(weights, at.channel_axis, gain);
  if (!scaled || (node.inputs[at.bias] && !node.inputs[at.bias].is_constant())) return;
  weights = scaled;
  if (Value& bias = node.inputs[at.bias]) bias = bias * gain;
}

ONNX2LITE_DETAIL_END
