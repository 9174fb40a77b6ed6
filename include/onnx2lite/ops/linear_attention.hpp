// LinearAttention, as the recurrence that defines it.
#pragma once

#include "onnx2lite/import/call.hpp"
#include "onnx2lite/ops/attention.hpp"
#include "onnx2lite/primitives/control_flow.hpp"
#include "onnx2lite/primitives/functions.hpp"
#include "onnx2lite/primitives/matmul.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace ops {

struct LinearAttention {
  static constexpr OpInfo info = delicate(
      {"LinearAttention", 29, "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads",
       "WHILE BATCH_MATMUL"});
  static void build(Call& call) {
    Graph& graph = call.graph;
    const Tokens tokens = tokens_of(call);
    const Dim length = tokens.query.dim(0);
    const Dim batch = tokens.query.dim(1);
    const Shape state_shape = tokens.key.shape().from(1).with(3, tokens.value.dim(4));
    const Dim width = tokens.query.dim(2) * tokens.query.dim(3) * tokens.value.dim(4);
    const Value past = call.optional_input(3);
    const Value first =
        past ? reshape(past, state_shape) : full(graph, Type::Float32, state_shape, 0);
    if (length == 0) {
      call.set_output(0, full(graph, Type::Float32, {batch, 0, width}, 0));
      call.set_output(1, first);
      return call.set_output(2, full(graph, Type::Float32, state_shape.inserted(1, 0), 0));
    }
    const auto step = [&](Value round, Values state) {
      const Value next = updated(state[0], tokens, round);
      const Values scanned =
          graph.arena.copy(Values{matmul(row_at(tokens.query, round), next), next});
      return RoundResult{scanned.from(1), scanned.first(call.wants_output(2) ? 2 : 1), {}};
    };
    const Values results = repeat(dim_scalar(graph, length), {}, graph.arena.array(1, first), step);
    call.set_output(0, reshape(move_axis(results[1], 0, 1), {batch, length, width}));
    call.set_output(1, results[0]);
    if (call.wants_output(2)) call.set_output(2, move_axis(results[2], 0, 1));
  }

 private:
  /// Each is [length, batch, heads of the state, rows, columns]. Keys and decays are columns.
  struct Tokens {
    Value query;
    Value key;
    Value value;
    Value decay;
    Value rate;
  };

  static Tokens tokens_of(const Call& call) {
    const int64_t queries = call.count("q_num_heads");
    const int64_t keys = call.count("kv_num_heads");
    const int64_t heads = call.flag("v_num_heads") ? call.count("v_num_heads") : keys;
    call.require(queries % keys == 0 && heads % keys == 0 && (heads == keys || queries == keys),
                 {"the numbers of heads do not fit each other"});
    const auto split = [&](int index, Dim count, Dim rows) {
      const Value x = move_axis(call.input(index, 3, 3), 1, 0);
      return reshape(x, {x.dim(0), x.dim(1), count, rows, floor_div(x.dim(2), count * rows)});
    };
    const auto as_column = [](Value row) { return transpose_matrices(row); };
    const Value owners = floor_div(iota(call.graph, heads), dim_scalar(call.graph, heads / keys));
    const std::string_view rule = call.choice("update_rule", "gated_delta linear gated delta");
    const Value query = split(0, keys, queries / keys);

    Tokens tokens;
    tokens.query = gather(scaled_query(query, call.real("scale", 0)), owners, 2);
    tokens.key = as_column(gather(split(1, keys, 1), owners, 2));
    tokens.value = split(2, heads, 1);
    if (has_word("gated gated_delta", rule)) tokens.decay = exp(as_column(split(4, heads, 1)));
    if (has_word("delta gated_delta", rule)) tokens.rate = split(5, call.input(5, 3, 3).dim(2), 1);
    return tokens;
  }

  static Value updated(Value state, const Tokens& tokens, Value round) {
    const Value key = row_at(tokens.key, round);
    Value update = row_at(tokens.value, round);
    if (tokens.decay) state = state * row_at(tokens.decay, round);
    if (tokens.rate)
      update = (update - matmul(transpose_matrices(key), state)) * row_at(tokens.rate, round);
    return state + key * update;
  }
};

}  // namespace ops

ONNX2LITE_DETAIL_END
