// Mixtures of experts, as contrib_ops/cpu/moe computes them.
#pragma once

#include <numeric>

#include "onnx2lite/ops/microsoft/blocked_weights.hpp"
#include "onnx2lite/ops/microsoft/expert_dispatch.hpp"
#include "onnx2lite/primitives/functions.hpp"
#include "onnx2lite/primitives/softmax.hpp"

ONNX2LITE_DETAIL_BEGIN

/// What MoE and QMoE share. Each expert is two dense layers with an activation between them.
class ExpertLayers {
 public:
  /// Of all experts: weights of [experts, outputs, inputs], and [experts, outputs] or null.
  struct Layer {
    Value weights;
    Value bias;
  };

  explicit ExpertLayers(const Call& call)
      : call_(call),
        x_(call.input(0, 2, 3)),
        activation_(call.choice("activation_type", "relu gelu silu swiglu geglu identity")),
        experts_(fixed(call.input(1, 2, 2).dim(1))) {
    // On the CPU, ONNX Runtime ignores the first and refuses the second.
    call.accept_only("use_sparse_mixer", 0);
    call.accept_only("swiglu_limit_after_activation", 0);
    if (is_gated() && call.integer("swiglu_fusion", 0) != 1)
      call.unsupported({activation_, " needs swiglu_fusion 1, as in ONNX Runtime on the CPU"});
    call.require(experts_ >= 1 && experts_ < INT32_MAX && features() != 0,
                 {"there are no experts or no features"});
    call.require(!surely_differ(call.input(1).dim(0), tokens()),
                 {"the router gives ", call.input(1).dim(0), " rows for ", tokens(), " tokens"});
  }

  Dim features() const { return x_.dim(-1); }

  /// The first layer's outputs for each input of the second.
  int64_t fusion() const { return is_gated() ? 2 : 1; }

  Value logits() const { return reshape(call_.input(1), {tokens(), experts_}); }

  /// Of equal scores, the later expert wins.
  Ranking best_of(Value scores) const {
    const Ranking best = top_k(reverse(scores, 1), call_.count("k", 1));
    return {best.values, experts_ - 1 - best.positions};
  }

  /// With the sum 1, if the node asks for that. Weights that add up to 0 all become 0.
  Value normalized(Value weights) const {
    if (!call_.flag("normalize_routing_weights")) return weights;
    const Value sum = reduce_sum(weights, {1});
    return weights / select(equal(sum, 0), HUGE_VAL, sum);
  }

  Value mixture(const Layer& first, const Layer& second, const Ranking& choices,
                double least_weight) const {
    const Dim inner = second.weights.dim(2);
    require_shape(first, inner * fusion(), features());
    require_shape(second, features(), inner);
    if (tokens() == 0) return x_;
    // Samples seldom reach every expert, so their layers find their scales as they run.
    const Options& options = call_.graph.options();
    if (options.quantize == Quantize::Int8 && !options.integer_only)
      call_.graph.builder.origin->is_dynamic = true;
    const auto expert = [&](int index, Value rows) {
      return dense(second, index, activated(first, index, rows));
    };
    const ExpertDispatch dispatch(reshape(x_, {tokens(), features()}), choices, least_weight,
                                  static_cast<int>(experts_), expert);
    return reshape(dispatch.mixture(), x_.shape());
  }

 private:
  bool is_gated() const { return has_word("swiglu geglu", activation_); }
  Dim tokens() const { return product(x_.shape().first(x_.rank() - 1)); }

  void require_shape(const Layer& layer, Dim outputs, Dim inputs) const {
    const auto require_one = [&](Value x, const Shape& shape) {
      bool fits = x.rank() == shape.size();
      for (int axis = 0; fits && axis < x.rank(); ++axis)
        fits = !surely_differ(x.dim(axis), shape[axis]);
      call_.require(fits, {"the experts have ", x.shape(), " where ", shape, " is needed"});
    };
    require_one(layer.weights, {experts_, outputs, inputs});
    if (layer.bias) require_one(layer.bias, {experts_, outputs});
  }

  /// One expert's layer, or of its outputs every `step`th from `first` on.
  static Value dense(const Layer& layer, int index, Value rows, int first = 0, int step = 1) {
    const auto part = [&](Value all) {
      return slice_axis(part_at(all, 0, index), 0, first, floor_div(all.dim(1), step), step);
    };
    return plus_optional(matmul(rows, transpose_matrices(part(layer.weights))),
                         layer.bias ? part(layer.bias) : Value());
  }

  Value activated(const Layer& layer, int index, Value rows) const {
    // Gates and values alternate. It is the weights that are parted, which costs nothing later.
    if (activation_ == "geglu")
      return tanh_gelu(dense(layer, index, rows, 0, 2)) * dense(layer, index, rows, 1, 2);
    if (activation_ == "swiglu") {
      const double limit = call_.real("swiglu_limit", HUGE_VALF);
      const Value gate = clip(dense(layer, index, rows, 0, 2), -HUGE_VAL, limit);
      const Value value = clip(dense(layer, index, rows, 1, 2), -limit, limit);
      return gate * sigmoid(gate * call_.real("activation_alpha", 1)) *
             (value + call_.real("activation_beta", 0));
    }
    const Value y = dense(layer, index, rows);
    if (activation_ == "relu") return relu(y);
    if (activation_ == "gelu") return tanh_gelu(y);
    return activation_ == "silu" ? y * sigmoid(y) : y;
  }

  const Call& call_;
  Value x_;
  std::string_view activation_;
  int64_t experts_;
};

namespace ops::microsoft {

struct MoE {
  static constexpr OpInfo info = delicate(microsoft_op(
      "MoE",
      "activation_alpha activation_beta activation_type k normalize_routing_weights swiglu_fusion "
      "swiglu_limit swiglu_limit_after_activation use_sparse_mixer",
      "TOPK_V2 WHILE IF FULLY_CONNECTED",
      "no third layer, sparse mixer or relu2; gates are interleaved"));
  static Value build(Call& call) {
    call.refuse_inputs_from(6);
    const ExpertLayers layers(call);
    Value first = call.input(2, 3, 3);
    Value second = call.input(4, 3, 3);
    // Older models declare [experts, inputs, outputs] for the same bytes.
    const bool is_square = second.dim(1) == second.dim(2);
    if (is_square ? first.dim(1) != second.dim(2) * layers.fusion()
                  : surely_differ(second.dim(1), layers.features())) {
      first = reshape(first, {first.dim(0), first.dim(2), first.dim(1)});
      second = reshape(second, {second.dim(0), second.dim(2), second.dim(1)});
    }
    const Ranking best = layers.best_of(softmax(layers.logits(), 1));
    return layers.mixture({first, call.optional_input(3)}, {second, call.optional_input(5)},
                          {layers.normalized(best.values), best.positions}, 0);
  }
};

struct QMoE {
  static constexpr OpInfo info = delicate(microsoft_op(
      "QMoE",
      "accuracy_level activation_alpha activation_beta activation_type block_size "
      "expert_weight_bits fc1_expert_weight_bits fc2_expert_weight_bits fc3_expert_weight_bits k "
      "normalize_routing_weights quant_type swiglu_fusion swiglu_limit "
      "swiglu_limit_after_activation use_sparse_mixer weights_prepacked",
      "TOPK_V2 WHILE IF FULLY_CONNECTED",
      "as MoE; constant integers of 2, 3, 4 or 8 bits in both layers, not prepacked; 2 and 3 are "
      "stored in 4"));
  static Value build(Call& call) {
    call.choice("quant_type", "int");
    if (call.integer("weights_prepacked", -1) > 0)
      call.unsupported({"prepacked weights have a layout that only their provider knows"});
    call.refuse_inputs_from(kThirdLayer, kFirstZeros - 1);
    call.refuse_inputs_from(kThirdZeros, kThirdZeros);
    call.refuse_inputs_from(kRouterWeights + 1);
    if (call.integer("accuracy_level", 0) == 4) call.graph.builder.origin->may_round_input = true;
    const int64_t usual_bits = call.count("expert_weight_bits", 4);
    const int64_t bits = call.count("fc1_expert_weight_bits", usual_bits);
    call.require(bits > 1, {"the weights must have 2, 3, 4 or 8 bits"});
    if (call.count("fc2_expert_weight_bits", usual_bits) != bits)
      call.unsupported({"both layers must have the same bits, as in ONNX Runtime on the CPU"});
    // Only CUDA runs geglu, and there the weights add up to 1 only on request.
    if (call.text("activation_type") == "geglu" && !call.flag("normalize_routing_weights"))
      call.unsupported({"geglu needs normalize_routing_weights"});
    const ExpertLayers layers(call);
    const ExpertLayers::Layer first = layer(call, kFirstLayer, kFirstZeros, bits);
    const ExpertLayers::Layer second = layer(call, kSecondLayer, kSecondZeros, bits);
    if (bits == 3) return layers.mixture(first, second, choices_at_3_bits(call, layers), -HUGE_VAL);
    constexpr double kLeastWeight = 1e-8F;  // The kernel skips a choice of no more.
    return layers.mixture(first, second, choices(call, layers), kLeastWeight);
  }

 private:
  /// A layer is three inputs: weights, scales and bias.
  enum Input {
    kFirstLayer = 2,
    kSecondLayer = 5,
    kThirdLayer = 8,
    kFirstZeros = 11,
    kSecondZeros,
    kThirdZeros,
    kRouterWeights
  };

  /// Of [tokens, experts], each token's own choices.
  static Value picked(Value scores, const Ranking& best) {
    const Value starts = positions_along(scores.graph(), scores.shape(), 0) * scores.dim(1);
    return gather(flatten(scores), starts + best.positions, 0);
  }

  static Value router_weights(const Call& call, const ExpertLayers& layers) {
    const Value given = call.optional_input(kRouterWeights);
    return given ? reshape(given, layers.logits().shape()) : given;
  }

  /// The softmax is over the chosen experts alone, with or without normalize_routing_weights.
  static Ranking choices(const Call& call, const ExpertLayers& layers) {
    const Ranking best = layers.best_of(layers.logits());
    const Value given = router_weights(call, layers);
    return {given ? layers.normalized(picked(given, best)) : softmax(best.values, 1),
            best.positions};
  }

  /// These have a kernel of their own. In it the earlier expert wins a tie, the softmax is over
  /// all, and router_weights count as they are.
  static Ranking choices_at_3_bits(const Call& call, const ExpertLayers& layers) {
    const Ranking best = top_k(layers.logits(), call.count("k", 1));
    const Value given = router_weights(call, layers);
    return {
        given ? picked(given, best) : layers.normalized(picked(softmax(layers.logits(), 1), best)),
        best.positions};
  }

  /// A row under one scale would be stored in 8 bits, and held as floats at run time. In blocks it
  /// keeps its own, and only the chosen experts are decoded.
  static int64_t block_of_whole_rows(int64_t depth, int64_t bits) {
    constexpr int64_t kLargestBlock = 128;
    return bits == 8 || depth % 2 != 0 ? depth : std::gcd(depth / 2, kLargestBlock);
  }

  static ExpertLayers::Layer layer(const Call& call, int index, int zeros_index, int64_t bits) {
    const Value integers = unpacked(call, call.input(index, 3, 3), bits);
    const Value given = call.input(index + 1, 2, 3);
    const Value scales = given.rank() == 2 ? unsqueeze(given, 2) : given;
    const int64_t blocks = fixed(scales.dim(2));
    const int64_t depth = fixed(integers.dim(2));
    const int64_t block = blocks == 1 ? block_of_whole_rows(depth, bits) : call.count("block_size");
    call.require(depth > 0 && scales.shape().with(2, blocks == 1 ? depth : blocks * block) ==
                                  integers.shape(),
                 {"the scales ", given.shape(), " do not fit the weights ", integers.shape()});
    const Shape of_blocks = scales.shape().with(2, depth / block);
    Value zeros = middle_of_range(call.graph, bits);
    if (call.optional_input(zeros_index)) {
      const Value all = unpacked(call, call.input(zeros_index, given.rank(), given.rank()), bits);
      const int last = given.rank() - 1;
      zeros = broadcast_to(reshape(slice_axis(all, last, 0, given.dim(last)), scales.shape()),
                           of_blocks);
    }
    return {dequantize_linear(call, integers, {broadcast_to(scales, of_blocks), zeros, 2, block}),
            call.optional_input(index + 2)};
  }

  /// Numbers of 3 bits straddle bytes, so they are copied into 4.
  static Value unpacked(const Call& call, Value bytes, int64_t bits) {
    if (bits != 3 || bytes.type() != Type::Uint8) return unpacked_bytes(call, bytes, bits);
    const int last = bytes.rank() - 1;
    const int64_t width = fixed(bytes.dim(last));
    const int64_t count = width * 8 / 3;
    const int64_t pairs = (count + 1) / 2;
    const Array stream = elements(bytes);
    const auto number = [&](int64_t row, int64_t position) {
      const int64_t at = position * 3 / 8;
      const auto byte = [&](int64_t i) { return i < width ? stream.integer(row * width + i) : 0; };
      return (byte(at) | byte(at + 1) << 8) >> (position * 3 % 8) & 7;
    };
    const Value nibbles =
        tabulate(call.graph, Type::Uint8, bytes.shape().with(last, pairs), [&](int64_t i) {
          return number(i / pairs, i % pairs * 2) | number(i / pairs, i % pairs * 2 + 1) << 4;
        });
    return slice_axis(unpacked_bytes(call, nibbles, 4), last, 0, count);
  }
};

}  // namespace ops::microsoft

ONNX2LITE_DETAIL_END
