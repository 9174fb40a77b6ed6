// Attention and rotary embeddings.
#pragma once

#include "onnx2lite/import/call.hpp"
#include "onnx2lite/primitives/control_flow.hpp"
#include "onnx2lite/primitives/functions.hpp"
#include "onnx2lite/primitives/infinity.hpp"
#include "onnx2lite/primitives/matmul.hpp"
#include "onnx2lite/primitives/pad.hpp"
#include "onnx2lite/primitives/softmax.hpp"

ONNX2LITE_DETAIL_BEGIN

/// From [batch, length, heads * size] to [batch, heads, length, size].
inline Value split_heads(Value x, Dim heads) {
  require(x.graph(), x.rank() == 3, {"the shape ", x.shape(), " is not [batch, length, features]"});
  return move_axis(reshape(x, {x.dim(0), x.dim(1), heads, floor_div(x.dim(2), heads)}), 2, 1);
}

inline Value join_heads(Value x) {
  return reshape(move_axis(x, 1, 2), {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
}

/// Multiplies [batch, heads, ...] by matrices that several heads may share, without copying those.
inline Value headwise_product(Value x, Value shared) {
  const Dim groups = shared.dim(1);
  const Value y = matmul(
      reshape(x, {x.dim(0), groups, floor_div(x.dim(1), groups) * x.dim(2), x.dim(3)}), shared);
  return reshape(y, {y.dim(0), x.dim(1), x.dim(2), y.dim(3)});
}

/// A scale of 0 stands for the reciprocal root of the size of a head.
inline Value scaled_query(Value query, float scale) {
  return query * (scale == 0 ? rsqrt(dim_like(query, query.dim(-1))) : scalar_like(query, scale));
}

inline Value attention_scores(Value query, Value key, float scale) {
  return headwise_product(scaled_query(query, scale), transpose_matrices(key));
}

inline Value soft_capped(const Call& call, Value scores) {
  const float cap = call.real("softcap", 0);
  return cap > 0 ? tanh(scores / cap) * cap : scores;
}

/// 0 where `is_visible`, else `penalty`.
inline Value mask_bias(Value is_visible, Value like, double penalty) {
  return select(is_visible, 0, scalar_like(like, penalty));
}

/// Whether each key comes no later than each query, of which the first is at `first_query`.
inline Value causal_mask(Value scores, Value first_query) {
  Graph& graph = scores.graph();
  const Shape matrix = scores.shape().from(2);
  return positions_along(graph, matrix, 1) <= positions_along(graph, matrix, 0) + first_query;
}

inline Value length_mask(Value scores, Value lengths) {
  return iota(scores.graph(), scores.dim(3)) < along_axis(cast(lengths, Type::Int32), 0, 4);
}

/// Turns pairs of the first features of [batch, heads, length, size] by the angles whose cosines
/// and sines are given as [batch, length, pairs].
inline Value rotated(Value x, Value cosines, Value sines, bool is_interleaved) {
  const Dim half = cosines.dim(2);
  const Value cosine = unsqueeze(cosines, 1);
  const Value sine = unsqueeze(sines, 1);
  const Value a = slice_axis(x, 3, 0, half, is_interleaved ? 2 : 1);
  const Value b = slice_axis(x, 3, is_interleaved ? 1 : half, half, is_interleaved ? 2 : 1);
  const Value pairs = stack({a * cosine - b * sine, a * sine + b * cosine}, is_interleaved ? 4 : 3);
  const Dim width = half * 2;
  return concat(
      {reshape(pairs, x.shape().with(3, width)), slice_axis(x, 3, width, x.dim(3) - width)}, 3);
}

namespace ops {

struct Attention {
  static constexpr OpInfo info{
      "Attention", 23,
      "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size "
      "scale softcap softmax_precision",
      "BATCH_MATMUL SOFTMAX"};
  static void build(Call& call) {
    const bool is_joined = call.input(0, 3, 4).rank() == 3;
    const auto with_heads = [&](int index, const char* heads, Value past) {
      const Value x =
          is_joined ? split_heads(call.input(index), call.count(heads)) : call.input(index, 4, 4);
      return past ? concat({past, x}, 2) : x;
    };
    const Value past = call.optional_input(4);
    const Value key = with_heads(1, "kv_num_heads", past);
    const Value value = with_heads(2, "kv_num_heads", call.optional_input(5));
    const Value products =
        attention_scores(with_heads(0, "q_num_heads", {}), key, call.real("scale", 0));
    const Value capped = soft_capped(call, products);
    const Value bias = bias_of(call, products);
    // A query that sees no key gets zeros. Its bias is lifted, so that the softmax stays finite.
    const Value sees_keys = queries_that_see(call, bias);
    const Value weights = softmax(capped + select(sees_keys, bias, 0), 3);
    const Value kept = cast(sees_keys, weights.type());
    const Value y = headwise_product(weights, value) * kept;
    const Value stages[] = {products, capped, capped + bias, weights * kept};
    call.set_output(0, is_joined ? join_heads(y) : y);
    call.set_output(1, key);
    call.set_output(2, value);
    call.set_output(3, stages[call.axis(call.integer("qk_matmul_output_mode", 0), 4)]);
  }

 private:
  /// The position of the first query among the keys. In a cache of fixed size the queries are the
  /// last of the valid positions.
  static Value first_query(const Call& call, Value scores) {
    if (const Value past = call.optional_input(4)) return dim_scalar(call.graph, past.dim(2));
    const Value lengths = call.optional_input(6);
    if (!lengths) return dim_scalar(call.graph, 0);
    return along_axis(cast(lengths, Type::Int32), 0, 4) - scores.dim(2);
  }

  /// Nothing for a side that is open, or wider than any sequence.
  static std::optional<int64_t> window(const Call& call, const char* attribute) {
    const int64_t size = call.integer(attribute, -1);
    return size >= 0 && size < INT32_MAX / 2 ? std::optional<int64_t>(size) : std::nullopt;
  }

  /// All the masks as one addend.
  static Value bias_of(const Call& call, Value scores) {
    Value bias = scalar_like(scores, 0);
    const auto hide_unless = [&](Value is_visible) { bias = select(is_visible, bias, -HUGE_VAL); };
    if (const Value mask = call.optional_input(3)) {
      bias = mask.type() == Type::Bool ? mask_bias(mask, scores, -HUGE_VAL)
                                       : cast(mask, scores.type());
      bias = with_rank(bias, 4);
      bias = pad_axis(bias, 3, 0, maximum(scores.dim(3) - bias.dim(3), 0),
                      scalar_like(bias, -HUGE_VAL));
    }
    if (call.flag("is_causal")) hide_unless(causal_mask(scores, first_query(call, scores)));
    const auto visible_up_to = [&](int64_t offset) {
      return causal_mask(scores, first_query(call, scores) + offset);
    };
    if (const auto left = window(call, "left_window_size"))
      hide_unless(logical_not(visible_up_to(-*left - 1)));
    if (const auto right = window(call, "right_window_size")) hide_unless(visible_up_to(*right));
    if (const Value lengths = call.optional_input(6)) hide_unless(length_mask(scores, lengths));
    return bias;
  }

  static Value queries_that_see(const Call& call, Value bias) {
    const Value mask = call.optional_input(3);
    const bool may_hide = mask && (mask.type() == Type::Bool || proved_range(mask).low < -FLT_MAX);
    const Value all = scalar(call.graph, Type::Bool, 1);
    // A causal mask alone leaves each query the first key.
    if (!may_hide && !call.optional_input(6) && !window(call, "left_window_size")) return all;
    const Value sees = reduce_any(with_rank(with_true_infinities(bias), 4) > -HUGE_VAL, {3});
    return is_all(sees, 1) ? all : sees;
  }
};

struct FlexAttention {
  static constexpr OpInfo info{
      "FlexAttention",        1,  "prob_mod scale score_mod softmax_precision",
      "BATCH_MATMUL SOFTMAX", "", "ai.onnx.preview"};
  static Value build(Call& call) {
    const auto modified = [&](const char* name, Value x) {
      if (!call.has(name)) return x;
      const Span<Value> results = call.run(name, {x});
      call.require(results.size() == 1 && results[0].rank() == 4,
                   {name, " must give one tensor of rank 4"});
      return cast(results[0], x.type());
    };
    const Value scores =
        attention_scores(call.input(0, 4, 4), call.input(1, 4, 4), call.real("scale", 0));
    return headwise_product(modified("prob_mod", softmax(modified("score_mod", scores), 3)),
                            call.input(2, 4, 4));
  }
};

struct RotaryEmbedding {
  static constexpr OpInfo info{"RotaryEmbedding", 23, "interleaved num_heads rotary_embedding_dim",
                               "GATHER MUL CONCATENATION"};
  static Value build(Call& call) {
    const Value input = call.input(0, 3, 4);
    const Value x = input.rank() == 3 ? split_heads(input, call.count("num_heads")) : input;
    const Dim width =
        call.flag("rotary_embedding_dim") ? call.count("rotary_embedding_dim") : x.dim(3);
    const Dim half = floor_div(width, 2);
    const auto angles = [&](int index) {
      const Value positions = call.optional_input(3);
      const Value table = positions ? gather(call.input(index), cast(positions, Type::Int32), 0)
                                    : call.input(index);
      return slice_axis(table, 2, 0, half);
    };
    const Value y = rotated(x, angles(1), angles(2), call.flag("interleaved"));
    return input.rank() == 3 ? join_heads(y) : y;
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END
