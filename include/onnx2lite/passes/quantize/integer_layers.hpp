// The integer forms of the nodes with weights: convolutions, dense layers and the LSTM.
#pragma once

#include "onnx2lite/ir/versions.hpp"
#include "onnx2lite/passes/quantize/integer_limits.hpp"
#include "onnx2lite/passes/quantize/node_quantizer.hpp"
#include "onnx2lite/primitives/convolution.hpp"
#include "onnx2lite/primitives/lstm.hpp"

ONNX2LITE_DETAIL_BEGIN

inline constexpr Primitive kIntegerLstm = kSequenceLstm.with(
    &Primitive::intermediates, uint8_t{lstm::kOperandCount - lstm::kIntermediates});

inline Value rounded_with_one_scale(Value x) {
  const Value row = rounded_weights(reshape(x, {1, x.size()}), 0);
  return constant(x.graph(), shaped_like(row, x.shape()), *row->constant);
}

/// One scale for each matrix, and a cell of 16 bits. `x` is the node's input as integers.
inline Value integer_lstm(const Node& node, Value x, QParams qparams) {
  using namespace lstm;
  Graph& graph = x.graph();
  Value inputs[kOperandCount] = {x};
  for (int gate = 0; gate < kGates; ++gate) {
    for (const int first : {kInputWeights, kRecurrentWeights})
      inputs[first + gate] = rounded_with_one_scale(node.inputs[first + gate]);
    const float scale = scale_of(x) * scale_of(inputs[kInputWeights + gate]);
    inputs[kBiases + gate] =
        quantize(node.inputs[kBiases + gate], Type::Int32, per_tensor(graph.arena, scale, 0));
  }
  // The cell grows by at most 1 in a step. Beyond 16 its tanh has long levelled off.
  float most_cell = 1;
  while (most_cell < 16 && most_cell < static_cast<float>(x.dim(0).number())) most_cell *= 2;
  const Shape& state = node.inputs[kCell].shape();
  inputs[kHidden] = variable(graph, qparams.tensor(state));
  inputs[kCell] =
      variable(graph, {Type::Int16, state, per_tensor(graph.arena, most_cell / 32768, 0)});
  // LiteRT reads the last of these alone (kernels/unidirectional_sequence_lstm.cc).
  for (int i = kIntermediates; i < kOperandCount; ++i)
    inputs[i] = variable(graph, qparams.tensor({0}));
  Node& fresh = new_node(graph, kIntegerLstm, {inputs, kOperandCount},
                         {qparams.tensor(node.output().shape())}, node.options);
  set_option(fresh, option::kCellClip, most_cell);
  return emit(fresh)[0];
}

/// Null if an element does not fit.
inline Value integer_bias(Value bias, Value x, Value weights) {
  const Array reals = elements(bias);
  const Type type = x.type() == Type::Int16 ? Type::Int64 : Type::Int32;
  const auto scale_at = [&](int64_t i) { return scale_of(x) * channel_scale(weights, i); };
  const double limit = type == Type::Int32 ? 0x1p30 : 0x1p46;
  for (int64_t i = 0; i < reals.size(); ++i) {
    if (!(std::fabs(reals.real(i) / scale_at(i)) <= limit)) return {};
  }
  const Value integers = tabulate(x.graph(), type, bias.shape(), [&](int64_t i) {
    return truncate(std::nearbyint(reals.real(i) / scale_at(i)));
  });
  return weights->quantization->is_per_axis()
             ? with_scales(integers, 0, scale_at)
             : relabel(integers, per_tensor(x.graph().arena, scale_at(0), 0));
}

/// CONV_2D had a scale for each channel long before FULLY_CONNECTED.
inline Value dense_for_old_release(const Node& node, Span<const Value> inputs, QParams qparams) {
  const Value x = inputs[0];
  const Value weights = inputs[1];
  const Dim channels = weights.dim(0);
  const Value bias = inputs[2]
                         ? inputs[2]
                         : integer_bias(full(x.graph(), Type::Float32, {channels}, 0), x, weights);
  return dense_as_convolution(x, reshape(weights, {channels, 1, 1, weights.dim(1)}), bias,
                              qparams.tensor(node.output().shape()), node.activation());
}

/// Without a bias of int64, FULLY_CONNECTED sums int16 in int32 (kernels/fully_connected.cc, and
/// micro/kernels/fully_connected.cc), which holds 511 of the largest products.
inline bool needs_wide_bias(const Node& node, Value x) {
  return node.is(Builtin::FullyConnected) && !node.bias() && x.type() == Type::Int16 &&
         surely_less(511, node.weights().dim(1));
}

/// Two sets of symmetric int8 weights whose sum is the model's weights.
struct WeightParts {
  Value coarse;
  Value fine;
};

/// The sum is exact for 8-bit weights with any zero point, and for 16-bit ones within a step.
inline WeightParts split_weights(Value weights, int axis) {
  Graph& graph = weights.graph();
  const ConstantView view(graph.arena, *weights->constant, weights.shape());
  const Span<float> steps = graph.arena.array<float>(weights.dim(axis).number());
  const Span<float> multiples = graph.arena.array<float>(steps.size());
  for (int i = 0; i < steps.size(); ++i)
    steps[i] = view.scales_only_along(axis) ? std::fabs(view.scale_at(axis, i)) : 0;
  for_each_weight(weights, axis, [&](int64_t, int64_t channel, float weight) {
    const float step = steps[channel];
    const float least = step > 0 ? std::ceil(std::fabs(weight) / step / 127.25F) * step : 0;
    multiples[channel] = std::max(multiples[channel], least);
  });
  const Value coarse = rounded_weights(weights, axis, multiples);
  const Array integers = elements(coarse);
  const Array rest = Array::allocate(graph.arena, Type::Float32, integers.size());
  for_each_weight(weights, axis, [&](int64_t i, int64_t channel, float weight) {
    rest.set_real(i, weight - integers.real(i) * channel_scale(coarse, channel));
  });
  return {coarse,
          rounded_weights(constant(graph, Type::Float32, weights.shape(), rest), axis, steps)};
}

class IntegerLayers {
 public:
  explicit IntegerLayers(Graph& graph) : stored_(graph), rounded_(graph) {}

  /// `node` is the quantizer's own, or stands in for that.
  Value convert(const NodeQuantizer& quantizer, const Node& node, QParams qparams) {
    const Weighted at = *weighted(node);
    const Value reals = node.inputs[at.weights];
    const Value bias = node.inputs[at.bias];
    if (!reals.is_constant() || (bias && !bias.is_constant()))
      return quantizer.stay_float("its weights are computed at run time");
    const Value x = quantizer.operand(node.inputs[at.data]);
    if (!x) return {};
    if (x.type() != qparams.type)
      return quantizer.stay_float("its input and result are of different widths");
    Value weights = exact_weights(node, x);
    const bool keeps_model_weights = node.graph().options().quantize == Quantize::None &&
                                     quantizer.plan.may_choose() && reals->constant->scales;
    if (!weights && keeps_model_weights && x.type() == Type::Int16)
      return in_two_parts(quantizer, node, x, qparams);
    if (!weights || (bias && !integer_bias(bias, x, weights)))
      weights = coarser_weights(quantizer, node, x, weights, qparams);
    return weights ? layer(quantizer, node, x, weights, qparams) : Value();
  }

 private:
  /// The node on these integers.
  static Value layer(const NodeQuantizer& quantizer, const Node& node, Value x, Value weights,
                     QParams qparams) {
    Graph& graph = node.graph();
    const Weighted at = *weighted(node);
    // Sums of int64 are shifted left by at most 7 bits (internal/common.cc).
    const double largest_ratio = x.type() == Type::Int16 ? 128 : 256;
    const auto is_workable = [&](float scale) {
      return scale * scale_of(x) / qparams.scale() < largest_ratio;
    };
    if (!all_of(weights->quantization->scales, is_workable))
      return quantizer.stay_float("its scales are too far apart for the integer kernel");
    if (weights.type() == Type::Uint8) {
      x = quantize_to(x, QParams::of(x).as(graph.arena, Type::Uint8));
      qparams = qparams.as(graph.arena, Type::Uint8);
    }
    const Span<Value> inputs = graph.arena.copy(node.inputs);
    inputs[at.data] = x;
    inputs[at.weights] = weights;
    const Value bias = needs_wide_bias(node, x) ? full(graph, Type::Float32, {weights.dim(0)}, 0)
                                                : inputs[at.bias];
    if (bias) inputs[at.bias] = integer_bias(bias, x, weights);
    if (bias && !inputs[at.bias]) return quantizer.stay_float("its bias is not finite");
    if (x.type() != Type::Int16 && may_overflow_int32(weights, at.channel_axis, inputs[at.bias]))
      return quantizer.stay_float(kSumsBeyondInt32);
    const bool is_too_new = weights->quantization->is_per_axis() &&
                            !runtime_has(graph, *node.primitive, When::WeightsPerChannel);
    return is_too_new ? dense_for_old_release(node, inputs, qparams)
                      : emit_quantized(node, inputs, qparams);
  }

  /// A sum of two layers, for weights that int8 does not hold. Rounding them anew would cost an
  /// int16 result hundreds of steps.
  static Value in_two_parts(const NodeQuantizer& quantizer, const Node& node, Value x,
                            QParams qparams) {
    Graph& graph = node.graph();
    const Weighted at = *weighted(node);
    const WeightParts parts = split_weights(node.inputs[at.weights], at.channel_axis);
    const Span<double> sums = graph.arena.array<double>(parts.fine.dim(at.channel_axis).number());
    const Value integers = cast(relabel(parts.fine, nullptr), Type::Float32);
    for_each_weight(integers, at.channel_axis, [&](int64_t, int64_t channel, float weight) {
      sums[channel] += std::fabs(weight) * channel_scale(parts.fine, channel);
    });
    const double reach =
        *std::max_element(sums.begin(), sums.end()) * QParams::of(x).range().magnitude();
    if (reach == 0) return layer(quantizer, node, x, parts.coarse, qparams);
    quantizer.may_lose("its weights do not fit int8, so it is a sum of two layers");
    const auto part = [&](Value weights, Value bias, double largest) {
      Node& half = copy_of(node, node.inputs, *node.output());
      half.inputs[at.bias] = bias;
      set_option(half, option::kActivation, Activation::None);
      return layer(quantizer, half, x, weights,
                   QParams::covering(graph.arena, around_zero(largest), Type::Int16));
    };
    const Value bias = node.inputs[at.bias];
    // The coarse part must not saturate where the sum does not.
    const Value coarse = part(parts.coarse, bias, qparams.range().magnitude() + reach);
    const Value fine =
        part(parts.fine, bias ? full(graph, Type::Float32, bias.shape(), 0) : Value(), reach);
    if (!coarse || !fine) return {};
    if (scale_of(coarse) >= kLargestScaleOfAddend * qparams.scale())
      return quantizer.stay_float("its scales are too far apart for the integer kernel");
    return emit(kAdd, {coarse, fine}, qparams.tensor(node.output().shape()),
                {{option::kActivation, node.activation()}});
  }

  /// The steps of an unrolled loop read one tensor of weights.
  static Value shared(TensorMap<Value>& made, const Node& node, FunctionRef<Value()> make) {
    if (weighted(node)->channel_axis != 0) return make();
    if (!made[node.weights()]) made[node.weights()] = make();
    return made[node.weights()];
  }

  /// The model's own integers as a kernel takes them. Null unless they all keep their values.
  Value exact_weights(const Node& node, Value x) {
    const int axis = weighted(node)->channel_axis;
    const Value weights =
        shared(stored_, node, [&] { return stored_integers(node.weights(), axis); });
    if (!weights) return {};
    // Only the uint8 kernels take a zero point for the weights, and only one. After one of those,
    // another saves shifting back and forth.
    const bool has_uint8_kernel = !weights->quantization->is_per_axis() && x.type() == Type::Int8 &&
                                  KernelLimits(node).takes_quantized(Type::Uint8);
    const Value source = before_sign_shift(x);
    const bool follows_uint8_layer =
        source.type() == Type::Uint8 && source->producer && weighted(*source->producer);
    if (has_uint8_kernel && (follows_uint8_layer || !is_symmetric(weights)))
      return stored_integers(node.weights(), -1, Type::Uint8);
    if (is_symmetric(weights)) return weights;
    const SymmetricWeights symmetric = symmetrized(weights, axis, INT8_MIN);
    return symmetric.clipped_channels.empty() ? symmetric.integers : Value();
  }

  /// Rounds the weights anew, with scales under which the bias fits. `exact` may be null.
  Value coarser_weights(const NodeQuantizer& quantizer, const Node& node, Value x, Value exact,
                        QParams qparams) {
    const Weighted at = *weighted(node);
    const Value reals = node.weights();
    const Value bias = node.inputs[at.bias];
    const Span<float> least = node.graph().arena.array<float>(bias ? bias.size().number() : 0);
    if (bias)
      for_each_weight(bias, 0, [&](int64_t i, int64_t, float number) {
        least[i] =
            std::fabs(number) / scale_of(x) / (qparams.type == Type::Int8 ? 0x1p29F : 0x1p45F);
      });
    // Beside so large a bias the weights hardly count, so coarser ones mostly change nothing.
    const auto terms =
        static_cast<double>(product(reals.shape().without(at.channel_axis)).number());
    const auto is_harmless = [&](float scale) {
      return terms * 255 * scale_of(x) * scale <= qparams.scale() ||
             all_of(exact->quantization->scales, [&](float old) { return scale <= old; });
    };
    const bool is_int8 = exact && exact.type() == Type::Int8 && qparams.type == Type::Int8;
    const char* loss = exact ? "its bias is too large for its scales"
                             : "its weights are not symmetric 8-bit integers";
    if (!(is_int8 && all_of(least, is_harmless)) && !quantizer.may_lose(loss)) return {};
    const auto round = [&] { return rounded_weights(reals, at.channel_axis, least, INT8_MIN); };
    return bias ? round() : shared(rounded_, node, round);
  }

  // For each matrix of reals: the model's own integers, and those that replace them.
  TensorMap<Value> stored_;
  TensorMap<Value> rounded_;
};

ONNX2LITE_DETAIL_END
