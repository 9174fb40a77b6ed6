// Normalizations that ONNX Runtime's optimizer fuses with sums and embeddings.
#pragma once

#include "onnx2lite/ops/normalization.hpp"
#include "onnx2lite/ops/quantize.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Gives the first output.
inline Moments set_normalized(Call& call, Value x, Value scale, Value bias) {
  const Moments m = moments(x, {x.rank() - 1}, call.real("epsilon", 1e-12F));
  call.set_output(0, scale_and_shift(m.centered * m.inverse_deviation, scale, bias));
  return m;
}

/// The sum of the three embeddings, whose tables are `table(2)` to `table(4)`.
inline Value embedding_sum(const Call& call, Value positions, FunctionRef<Value(int)> table) {
  const Value words = call.input(0, 2, 2);
  const auto embed = [&](int index, Value ids) {
    return gather(table(index), cast(ids, Type::Int32), 0);
  };
  const Value sum =
      embed(2, words) + embed(3, positions ? positions : iota(call.graph, words.dim(1)));
  return call.optional_input(1) ? sum + embed(4, call.input(1)) : sum;
}

inline Value lengths_in_mask(const Call& call) {
  const Value mask = call.optional_input(7);
  return mask ? flatten(reduce_sum(mask, {1}))
              : full(call.graph, Type::Int32, {call.input(0).dim(0)}, 0);
}

/// GroupNorm of `x` with the channels first, and its activation.
inline Value activated_group_norm(const Call& call, Value x) {
  const Value y = group_normalized(call, x, call.count("groups"));
  return call.flag("activation") ? y * sigmoid(y) : y;
}

namespace ops::microsoft {

struct SkipLayerNormalization {
  static constexpr OpInfo info =
      delicate(microsoft_op("SkipLayerNormalization", "epsilon", "ADD MEAN RSQRT MUL"));
  static void build(Call& call) {
    const Value sum = plus_optional(call.input(0, 1), call.optional_input(4)) + call.input(1);
    const Moments m = set_normalized(call, sum, call.input(2), call.optional_input(3));
    call.set_typed_output(1, m.mean);
    call.set_typed_output(2, m.inverse_deviation);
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
    const Value sum =
        embedding_sum(call, call.optional_input(8), [&](int index) { return call.input(index); });
    set_normalized(call, sum, call.input(5), call.input(6));
    call.set_output(1, lengths_in_mask(call));
    call.set_output(2, sum);
  }
};

struct QEmbedLayerNormalization {
  static constexpr OpInfo info =
      delicate(microsoft_op("QEmbedLayerNormalization", "epsilon", "GATHER ADD MEAN RSQRT MUL"));
  static void build(Call& call) {
    // The scales of inputs 2 to 6 begin at input 8, and their zero points at 13.
    const auto real = [&](int index) {
      return dequantize_linear(call, call.input(index),
                               {call.input(index + 6), call.optional_input(index + 11)});
    };
    set_normalized(call, embedding_sum(call, {}, real), real(5), real(6));
    call.set_output(1, lengths_in_mask(call));
  }
};

struct GroupNorm {
  static constexpr OpInfo info = delicate(
      microsoft_op("GroupNorm", "activation channels_last epsilon groups", "MEAN RSQRT MUL"));
  static Value build(Call& call) {
    const Value x = call.input(0, 4, 4);
    if (!call.flag("channels_last", true)) return activated_group_norm(call, x);
    return channels_last(activated_group_norm(call, channels_first(x)));
  }
};

struct SkipGroupNorm {
  static constexpr OpInfo info = delicate(microsoft_op("SkipGroupNorm", GroupNorm::info.attributes,
                                                       "ADD MEAN RSQRT MUL", "channels last"));
  static void build(Call& call) {
    call.accept_only("channels_last", 1);
    Value skip = call.input(3, 2, 4);
    if (skip.rank() == 2) skip = reshape(skip, {skip.dim(0), 1, 1, skip.dim(1)});
    const Value sum = call.input(0, 4, 4) + plus_optional(skip, call.optional_input(4));
    call.set_output(0, channels_last(activated_group_norm(call, channels_first(sum))));
    call.set_output(1, sum);
  }
};

}  // namespace ops::microsoft

ONNX2LITE_DETAIL_END
