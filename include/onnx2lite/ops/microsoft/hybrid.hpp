// The layers of hybrid decoders, whose states have no axis of time, and the gates around them.
#pragma once

#include "onnx2lite/ops/convolution.hpp"
#include "onnx2lite/ops/linear_attention.hpp"
#include "onnx2lite/ops/normalization.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace ops::microsoft {

struct CausalConvWithState {
  static constexpr OpInfo info = microsoft_op(
      "CausalConvWithState",
      "activation channels_last dilation input_channel_offset input_channels ndim "
      "state_channels_last state_length state_update_capacity state_window",
      "DEPTHWISE_CONV_2D", "one spatial axis; none of the attributes that only CUDA has");
  static void build(Call& call) {
    call.accept_only("ndim", 1);
    call.accept_only("state_channels_last", -1);
    for (const char* name : {"input_channel_offset", "input_channels", "state_length",
                             "state_update_capacity", "state_window"})
      call.accept_only(name, 0);
    if (!call.flag("channels_last")) return ops::CausalConvWithState::build(call);
    // The channels may be several axes.
    const Shape channels = call.input(0, 3).shape().from(2);
    const auto channels_first = [&](Value x) {
      return move_axis(reshape(x, {x.dim(0), x.dim(1), product(channels)}), 2, 1);
    };
    const auto channels_last = [&](Value y) {
      return reshape(move_axis(y, 1, 2), Shape{y.dim(0), y.dim(2)} + channels);
    };
    const Value past = call.optional_input(3) ? channels_first(call.input(3, 3)) : Value();
    const CausalConvolution result = convolve_causally(call, channels_first(call.input(0)), past);
    call.set_output(0, channels_last(result.output));
    call.set_output(1, channels_last(result.state));
  }
};

struct LinearAttention {
  static constexpr OpInfo info = delicate(microsoft_op(
      "LinearAttention", "chunk_size kv_num_heads q_num_heads scale state_window update_rule",
      "WHILE IF BATCH_MATMUL CUMSUM", "no state_window"));
  static void build(Call& call) {
    call.accept_only("state_window", 0);
    // Here kv_num_heads counts the values. The keys are as long as the queries, and may be fewer.
    const int64_t queries = call.count("q_num_heads");
    const int64_t size = fixed(call.input(0, 3, 3).dim(2)) / queries;
    const int64_t width = fixed(call.input(1, 3, 3).dim(2));
    call.require(size > 0 && width >= size && width % size == 0,
                 {"keys of ", width, " features do not divide into heads of ", size});
    LinearRecurrence(call, {queries, width / size, call.count("kv_num_heads")}).build();
    // The state may have another type than the tokens.
    if (call.optional_input(3) && call.wants_output(1))
      call.outputs()[1].declared = call.operand(3).declared;
  }
};

struct LinearAttentionGate {
  static constexpr OpInfo info =
      delicate(microsoft_op("LinearAttentionGate", "", "EXP LOG LOGISTIC MUL"));
  static void build(Call& call) {
    call.set_output(0, softplus(call.input(0, 1) + call.input(1, 1, 1)) * call.input(2, 1, 1));
    if (call.wants_output(1)) call.set_output(1, sigmoid(call.input(3)));
  }
};

struct GatedRMSNorm {
  static constexpr OpInfo info =
      delicate(microsoft_op("GatedRMSNorm", "activation epsilon", "MEAN RSQRT LOGISTIC MUL"));
  static Value build(Call& call) {
    const Value x = call.input(0, 1);
    const Value gain = call.input(1, 1, 1);
    const Value gate = call.input(2);
    call.require(gain.dim(0) != 0, {"the scale is empty"});
    const Shape heads{floor_div(x.dim(-1), gain.dim(0)), gain.dim(0)};
    call.require(!surely_differ(product(heads), x.dim(-1)),
                 {x.dim(-1), " features do not divide into heads of the scale's ", gain.dim(0)});
    const Value normalized = rms_normalized(reshape(x, x.shape().first(x.rank() - 1) + heads),
                                            {x.rank()}, call.real("epsilon", 1e-5F));
    const bool is_sigmoid = call.choice("activation", "silu swish sigmoid") == "sigmoid";
    return reshape(normalized * gain, x.shape()) *
           (is_sigmoid ? sigmoid(gate) : gate * sigmoid(gate));
  }
};

struct GatedAdd {
  static constexpr OpInfo info = microsoft_op("GatedAdd", "", "MUL ADD", "no gate_weight");
  static Value build(Call& call) {
    if (call.optional_input(3))
      call.unsupported({"gate_weight is defined only for bfloat16 on CUDA"});
    return call.input(0, 1) + call.input(1) * call.input(2);
  }
};

}  // namespace ops::microsoft
ONNX2LITE_DETAIL_END
