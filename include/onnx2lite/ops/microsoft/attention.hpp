// ONNX Runtime's attention for encoders.
#pragma once

#include "onnx2lite/ops/attention.hpp"
#include "onnx2lite/ops/microsoft/quantized.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The mask has lengths, or ones and zeros.
inline Value visible_keys(Value scores, Value mask) {
  if (mask.rank() == 1) return length_mask(scores, mask);
  return reshape(mask, Shape{mask.dim(0)} + padded_to(mask.shape().from(1), 3)) > 0;
}

/// Query and key are [batch, heads, length, size]. The first `past` keys come from earlier calls.
inline Value masked_scores(const Call& call, Value query, Value key, Value mask, Value bias,
                           Dim past) {
  const float penalty = call.real("mask_filter_value", -10000);
  Value scores = plus_optional(attention_scores(query, key, call.real("scale", 0)), bias);
  if (mask && (mask.rank() > 3 || (mask.rank() == 1 && mask.dim(0) != query.dim(0))))
    call.unsupported({"a mask of the shape ", mask.shape(), " is not supported"});
  if (mask && mask.rank() > 0)
    scores = scores + mask_bias(visible_keys(scores, mask), scores, penalty);
  if (call.flag("unidirectional")) {
    // ONNX Runtime lets the last query see every key (contrib_ops/cpu/bert/attention_helper.h).
    Graph& graph = call.graph;
    const Value is_last = positions_along(graph, scores.shape().from(2), 0) >= query.dim(2) - 1;
    Value first_query = dim_scalar(graph, past);
    if (past + query.dim(2) != key.dim(2))
      first_query = select(is_last, dim_scalar(graph, key.dim(2)), first_query);
    scores = scores + mask_bias(causal_mask(scores, first_query), scores, -HUGE_VAL);
  }
  return scores;
}

inline Value attended(Value scores, Value value) {
  return join_heads(headwise_product(softmax(scores, 3), value));
}

/// The weights are those of queries, keys and values side by side.
inline void projected_attention(Call& call, Value x, Value weights, Value mask, Value past,
                                Value score_bias) {
  call.accept_only("do_rotary", 0);
  call.accept_only("past_present_share_buffer", 0);
  const Span<const int64_t> sizes = call.integers("qkv_hidden_sizes");
  const Value bias = call.optional_input(2);
  Value parts[3];
  Dim first = 0;
  for (int i = 0; i < 3; ++i) {
    const Dim size = sizes.size() == 3 ? sizes[i] : floor_div(weights.dim(1), 3);
    const Value projected = matmul(x, slice_axis(weights, 1, first, size));
    parts[i] = split_heads(bias ? projected + slice_axis(bias, 0, first, size) : projected,
                           call.count("num_heads"));
    if (past && i > 0) parts[i] = concat({part_at(past, 0, i - 1), parts[i]}, 2);
    first = first + size;
  }
  const Value scores =
      masked_scores(call, parts[0], parts[1], mask, score_bias, past ? past.dim(3) : 0);
  call.set_output(0, attended(scores, parts[2]));
  if (call.wants_output(1)) call.set_output(1, stack({parts[1], parts[2]}, 0));
}

namespace ops::microsoft {

struct Attention {
  static constexpr OpInfo info = microsoft_op(
      "Attention",
      "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
      "rotary_embedding_dim scale unidirectional",
      "FULLY_CONNECTED BATCH_MATMUL SOFTMAX", "no rotary embedding or shared buffer");
  static void build(Call& call) {
    call.refuse_inputs_from(6);
    const Value x = call.input(0);
    projected_attention(call, x, call.input(1, 2, 2), call.optional_input(3),
                        call.optional_input(4), call.optional_input(5));
  }
};

struct QAttention {
  static constexpr OpInfo info =
      microsoft_op("QAttention", Attention::info.attributes, Attention::info.builtins,
                   "as Attention; rounds its input more finely");
  static void build(Call& call) {
    const Value x = real_activations(call, {call.input(3), call.optional_input(6)});
    const Value weights =
        dequantize_linear(call, call.input(1, 2, 2), {call.input(4), call.optional_input(7), 1});
    projected_attention(call, x, weights, call.optional_input(5), call.optional_input(8), {});
  }
};

struct MultiHeadAttention {
  static constexpr OpInfo info =
      microsoft_op("MultiHeadAttention", "mask_filter_value num_heads scale unidirectional",
                   "BATCH_MATMUL SOFTMAX", "no shared buffer");
  static void build(Call& call) {
    call.refuse_inputs_from(8);
    const Value bias = call.optional_input(3);
    const Dim width = unpacked(call, 0).dim(2);
    Value parts[3];
    for (int i = 0; i < 3; ++i) {
      const Value x = parts[i] = unpacked(call, i);
      if (x.rank() == 3)
        parts[i] = split_heads(bias ? x + slice_axis(bias, 0, width * i, x.dim(2)) : x,
                               call.count("num_heads"));
      if (i > 0 && call.optional_input(5 + i)) parts[i] = concat({call.input(5 + i), parts[i]}, 2);
      call.set_output(i, parts[i]);
    }
    const Value past = call.optional_input(6);
    const Value scores = masked_scores(call, parts[0], parts[1], call.optional_input(4),
                                       call.optional_input(5), past ? past.dim(2) : 0);
    call.set_output(0, attended(scores, parts[2]));
    call.set_output(3, scores);
  }

 private:
  /// The query, key or value. An input of rank 5 holds it and those after it, head by head.
  static Value unpacked(const Call& call, int index) {
    for (int holder = 0; holder <= std::min(index, 1); ++holder) {
      const Value x = call.input(holder);
      if (x.rank() == 5)
        return reshape(part_at(x, 3, index - holder), {x.dim(0), x.dim(1), x.dim(2) * x.dim(4)});
    }
    return call.input(index, 3, 4);
  }
};

}  // namespace ops::microsoft

ONNX2LITE_DETAIL_END
