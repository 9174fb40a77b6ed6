// The integer forms of the nodes with weights: convolutions, dense layers and the LSTM.
#pragma once

#include "onnx2lite/ir/versions.hpp"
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

class IntegerLayers {
 public:
  explicit IntegerLayers(Graph& graph) : stored_(graph), rounded_(graph) {}

  /// `node` is the quantizer's own, or stands in for that.
  Value convert(const NodeQuantizer& quantizer, const Node& node, QParams qparams) {
    Arena& arena = node.graph().arena;
    const Weighted at = *weighted(node);
    const Span<Value> inputs = arena.copy(node.inputs);
    const Value bias = inputs[at.bias];
    Value& x = inputs[at.data];
    Value& weights = inputs[at.weights];
    if (!weights.is_constant() || (bias && !bias.is_constant()))
      return quantizer.stay_float("its weights are computed at run time");
    x = quantizer.operand(x);
    if (!x) return {};
    if (x.type() != qparams.type)
      return quantizer.stay_float("its input and result are of different widths");
    weights = exact_weights(node, x);
    if (!weights || (bias && !integer_bias(bias, x, weights)))
      weights = coarser_weights(quantizer, node, x, weights, qparams);
    if (!weights) return {};
    const auto is_workable = [&](float scale) {
      return scale * scale_of(x) / qparams.scale() < 256;
    };
    if (!all_of(weights->quantization->scales, is_workable))
      return quantizer.stay_float("its scales are too far apart for the integer kernel");
    if (weights.type() == Type::Uint8) {
      x = quantize_to(x, QParams::of(x).as(arena, Type::Uint8));
      qparams = qparams.as(arena, Type::Uint8);
    }
    if (bias) inputs[at.bias] = integer_bias(bias, x, weights);
    if (bias && !inputs[at.bias]) return quantizer.stay_float("its bias is not finite");
    const bool is_too_new = weights->quantization->is_per_axis() &&
                            !runtime_has(node.graph(), *node.primitive, When::WeightsPerChannel);
    return is_too_new ? dense_for_old_release(node, inputs, qparams)
                      : emit_quantized(node, inputs, qparams);
  }

 private:
  /// The steps of an unrolled loop read one tensor of weights.
  static Value shared(TensorMap<Value>& made, const Node& node, FunctionRef<Value()> make) {
    if (!node.is(Builtin::FullyConnected)) return make();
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
