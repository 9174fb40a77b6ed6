// What ONNX Runtime's optimizer leaves in files.
#pragma once

#include "onnx2lite/ops/activation.hpp"
#include "onnx2lite/ops/attention.hpp"
#include "onnx2lite/ops/convolution.hpp"
#include "onnx2lite/ops/matrix.hpp"
#include "onnx2lite/ops/normalization.hpp"
#include "onnx2lite/primitives/quantize.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The attribute "activation", whose parameters are `alpha` and `beta`.
inline Value named_activation(const Call& call, Value x, std::optional<float> alpha,
                              std::optional<float> beta) {
  const std::string_view name = call.choice(
      "activation", "None Relu Tanh Sigmoid LeakyRelu Clip HardSigmoid Elu Softplus Softsign");
  if (name == "Relu") return relu(x);
  if (name == "Tanh") return tanh(x);
  if (name == "Sigmoid") return sigmoid(x);
  if (name == "LeakyRelu") return leaky_relu(x, alpha.value_or(0.01F));
  if (name == "Clip") return clip(x, alpha.value_or(-HUGE_VALF), beta.value_or(HUGE_VALF));
  if (name == "HardSigmoid") return hard_sigmoid(x, alpha.value_or(0.2F), beta.value_or(0.5F));
  if (name == "Elu") return scaled_elu(x, alpha.value_or(1));
  if (name == "Softplus") return softplus(x);
  return name == "Softsign" ? softsign(x) : x;
}

inline Value plus_optional(Value x, Value addend) { return addend ? x + addend : x; }

inline Value last_axis_norm(const Call& call, Value x, Value scale, Value bias) {
  const Moments m = moments(x, {x.rank() - 1}, call.real("epsilon", 1e-12F));
  return scale_and_shift(m.centered * m.inverse_deviation, scale, bias);
}

/// Query, key and value are [batch, heads, length, size]. The mask has lengths, or ones and zeros.
/// The first `past` keys come from earlier calls.
inline Value masked_attention(const Call& call, Value query, Value key, Value value, Value mask,
                              Value bias, Dim past) {
  const float penalty = call.real("mask_filter_value", -10000);
  Value scores = plus_optional(attention_scores(query, key, call.real("scale", 0)), bias);
  if (mask && (mask.rank() > 3 || (mask.rank() == 1 && mask.dim(0) != query.dim(0))))
    call.unsupported({"a mask of the shape ", mask.shape(), " is not supported"});
  if (mask && mask.rank() == 1)
    scores = scores + mask_bias(length_mask(scores, mask), scores, penalty);
  if (mask && mask.rank() > 1)
    scores = scores +
             mask_bias(reshape(mask, Shape{mask.dim(0)} + padded_to(mask.shape().from(1), 3)) > 0,
                       scores, penalty);
  if (call.flag("unidirectional")) {
    // ONNX Runtime lets the last query see every key (contrib_ops/cpu/bert/attention_helper.h).
    Graph& graph = call.graph;
    const Value is_last =
        positions_along(graph, scores.shape().from(2), 0) >= dim_scalar(graph, query.dim(2) - 1);
    Value first_query = dim_scalar(graph, past);
    if (past + query.dim(2) != key.dim(2))
      first_query = select(is_last, dim_scalar(graph, key.dim(2)), first_query);
    scores = scores + mask_bias(causal_mask(scores, first_query), scores, -HUGE_VAL);
  }
  return join_heads(headwise_product(softmax(scores, 3), value));
}

inline void refuse_inputs_from(const Call& call, int first) {
  for (int i = first; i < call.input_count(); ++i) {
    if (call.any_input(i)) call.unsupported({"input ", i, " is not supported"});
  }
}

namespace ops::microsoft {

struct FusedConv {
  static constexpr OpInfo info = microsoft_op(
      "FusedConv",
      "auto_pad dilations group kernel_shape pads strides activation activation_params",
      "CONV_2D DEPTHWISE_CONV_2D");
  static Value build(Call& call) {
    const Span<const float> given = call.reals("activation_params");
    const auto parameter = [&](int i) {
      return i < given.size() ? std::optional<float>(given[i]) : std::nullopt;
    };
    return named_activation(
        call,
        plus_optional(convolve(call, call.input(0), call.input(1), call.optional_input(2)),
                      call.optional_input(3)),
        parameter(0), parameter(1));
  }
};

struct FusedGemm {
  static constexpr OpInfo info = microsoft_op(
      "FusedGemm", "alpha beta transA transB activation activation_alpha activation_beta",
      "FULLY_CONNECTED");
  static Value build(Call& call) {
    const auto parameter = [&](const char* name) {
      return call.has(name) ? std::optional<float>(call.real(name, 0)) : std::nullopt;
    };
    return named_activation(call, Gemm::build(call), parameter("activation_alpha"),
                            parameter("activation_beta"));
  }
};

struct FusedMatMul {
  static constexpr OpInfo info = microsoft_op(
      "FusedMatMul", "alpha transA transB transBatchA transBatchB", "FULLY_CONNECTED BATCH_MATMUL");
  static Value build(Call& call) {
    const auto operand = [&](int index, const char* matrices, const char* batch) {
      Value x = call.input(index);
      if (call.flag(batch) && x.rank() > 2) x = move_axis(x, 0, x.rank() - 2);
      return call.flag(matrices) && x.rank() > 1 ? transpose_matrices(x) : x;
    };
    return matmul(operand(0, "transA", "transBatchA"), operand(1, "transB", "transBatchB")) *
           call.real("alpha", 1);
  }
};

struct Gelu : Unary<gelu> {
  static constexpr OpInfo info = microsoft_op("Gelu", "", "GELU");
};

struct BiasGelu {
  static constexpr OpInfo info = microsoft_op("BiasGelu", "", "ADD GELU");
  static Value build(Call& call) { return gelu(call.input(0) + call.input(1)); }
};

struct FastGelu {
  static constexpr OpInfo info = microsoft_op("FastGelu", "", "ADD GELU");
  static Value build(Call& call) {
    return tanh_gelu(plus_optional(call.input(0), call.optional_input(1)));
  }
};

struct QuickGelu {
  static constexpr OpInfo info = microsoft_op("QuickGelu", "alpha", "LOGISTIC MUL");
  static Value build(Call& call) {
    return call.input(0) * sigmoid(call.input(0) * call.real("alpha", 1.702F));
  }
};

struct SkipLayerNormalization {
  static constexpr OpInfo info =
      delicate(microsoft_op("SkipLayerNormalization", "epsilon", "ADD MEAN RSQRT MUL"));
  static void build(Call& call) {
    const Value sum = plus_optional(call.input(0, 1), call.optional_input(4)) + call.input(1);
    call.set_output(0, last_axis_norm(call, sum, call.input(2), call.optional_input(3)));
    call.set_output(3, sum);
  }
};

struct SkipSimplifiedLayerNormalization {
  static constexpr OpInfo info =
      delicate(microsoft_op("SkipSimplifiedLayerNormalization", "epsilon", "ADD MEAN RSQRT MUL"));
  static void build(Call& call) {
    const Value sum = plus_optional(call.input(0, 1), call.optional_input(3)) + call.input(1);
    call.set_output(
        0, rms_normalized(sum, {sum.rank() - 1}, call.real("epsilon", 1e-12F)) * call.input(2));
    call.set_output(3, sum);
  }
};

struct EmbedLayerNormalization {
  static constexpr OpInfo info = delicate(microsoft_op(
      "EmbedLayerNormalization", "epsilon mask_index_type", "GATHER ADD MEAN RSQRT MUL"));
  static void build(Call& call) {
    const Value words = call.input(0, 2, 2);
    const auto embed = [&](int table, Value ids) {
      return gather(call.input(table), cast(ids, Type::Int32), 0);
    };
    Value sum = embed(2, words) +
                embed(3, call.optional_input(8) ? call.input(8) : iota(call.graph, words.dim(1)));
    if (call.optional_input(1)) sum = sum + embed(4, call.input(1));
    const Value mask = call.optional_input(7);
    call.set_output(0, last_axis_norm(call, sum, call.input(5), call.input(6)));
    call.set_output(1, mask ? flatten(reduce_sum(mask, {1}))
                            : full(call.graph, Type::Int32, {words.dim(0)}, 0));
    call.set_output(2, sum);
  }
};

struct Attention {
  static constexpr OpInfo info =
      microsoft_op("Attention", "mask_filter_value num_heads qkv_hidden_sizes scale unidirectional",
                   "FULLY_CONNECTED BATCH_MATMUL SOFTMAX", "no rotary embedding or shared buffer");
  static void build(Call& call) {
    refuse_inputs_from(call, 6);
    const Value weights = call.input(1, 2, 2);
    const Span<const int64_t> sizes = call.integers("qkv_hidden_sizes");
    const Value bias = call.optional_input(2);
    const Value past = call.optional_input(4);
    Value parts[3];
    Dim first = 0;
    for (int i = 0; i < 3; ++i) {
      const Dim size = sizes.size() == 3 ? sizes[i] : floor_div(weights.dim(1), 3);
      const Value projected = matmul(call.input(0), slice_axis(weights, 1, first, size));
      parts[i] = split_heads(bias ? projected + slice_axis(bias, 0, first, size) : projected,
                             call.count("num_heads"));
      if (past && i > 0) parts[i] = concat({part_at(past, 0, i - 1), parts[i]}, 2);
      first = first + size;
    }
    call.set_output(0, masked_attention(call, parts[0], parts[1], parts[2], call.optional_input(3),
                                        call.optional_input(5), past ? past.dim(3) : 0));
    if (call.wants_output(1)) call.set_output(1, stack({parts[1], parts[2]}, 0));
  }
};

struct MultiHeadAttention {
  static constexpr OpInfo info =
      microsoft_op("MultiHeadAttention", "mask_filter_value num_heads scale unidirectional",
                   "BATCH_MATMUL SOFTMAX", "query, key and value apart; no shared buffer");
  static void build(Call& call) {
    refuse_inputs_from(call, 8);
    if (!call.optional_input(2))
      call.unsupported({"packed queries, keys and values are not supported"});
    const Value bias = call.optional_input(3);
    Value parts[3];
    for (int i = 0; i < 3; ++i) {
      const Value x = parts[i] = call.input(i, 3, 4);
      if (x.rank() == 3)
        parts[i] =
            split_heads(bias ? x + slice_axis(bias, 0, call.input(0).dim(2) * i, x.dim(2)) : x,
                        call.count("num_heads"));
      if (i > 0 && call.optional_input(5 + i)) parts[i] = concat({call.input(5 + i), parts[i]}, 2);
      call.set_output(i, parts[i]);
    }
    const Value past = call.optional_input(6);
    call.set_output(0, masked_attention(call, parts[0], parts[1], parts[2], call.optional_input(4),
                                        call.optional_input(5), past ? past.dim(2) : 0));
  }
};

struct MatMulNBits {
  static constexpr OpInfo info =
      microsoft_op("MatMulNBits", "K N accuracy_level bits block_size", "FULLY_CONNECTED",
                   "constant weights of 2, 4 or 8 bits, stored in 8");
  static Value build(Call& call) {
    Graph& graph = call.graph;
    if (call.optional_input(4)) call.unsupported({"g_idx is not supported"});
    const int64_t bits = call.count("bits", 4);
    const int64_t block = call.count("block_size");
    const int64_t rows = call.count("N");
    const int64_t blocks = (call.count("K") + block - 1) / block;
    call.require(8 % bits == 0 && block * bits % 8 == 0,
                 {"blocks of ", block, " numbers of ", bits, " bits do not fill whole bytes"});
    const auto unpack = [&](int index, int64_t count) {
      const int64_t bytes = (count * bits + 7) / 8;
      if (call.input(index).type() != Type::Uint8)
        call.unsupported({"input ", index, " must be packed into uint8"});
      const Array packed = elements(reshape(call.input(index), {rows, bytes}));
      return loading::unpacked(graph.arena,
                               {packed.bytes(), static_cast<std::size_t>(packed.size())},
                               {Type::Uint8, static_cast<int>(bits)}, packed.size() * 8 / bits);
    };
    const Array numbers = unpack(1, blocks * block);
    const Array zeros = call.optional_input(3) ? unpack(3, blocks) : Array();
    const Array scale_list = elements(reshape(call.input(2), {rows, blocks}));
    const Span<float> scales = graph.arena.array<float>(rows * blocks);
    const Span<int32_t> zero_points = graph.arena.array(rows * blocks, int32_t{1} << (bits - 1));
    for (int64_t i = 0; i < scales.size(); ++i) {
      scales[i] = static_cast<float>(scale_list.real(i));
      if (zeros.size() > 0)
        zero_points[i] =
            static_cast<int32_t>(zeros.integer(i / blocks * (zeros.size() / rows) + i % blocks));
    }
    const Value integers = constant(graph, {Type::Uint8, {rows, blocks, block}},
                                    *constant_of(graph.arena, numbers, static_cast<int>(bits)));
    const Value weights =
        reshape(encoded(integers, scales, zero_points, {blocks, 1, 0}), {rows, blocks * block});
    const Value x = call.input(0, 1);
    return plus_optional(matmul(pad_axis(x, x.rank() - 1, 0, blocks * block - call.count("K")),
                                transpose_matrices(weights)),
                         call.optional_input(5));
  }
};

}  // namespace ops::microsoft
ONNX2LITE_DETAIL_END
