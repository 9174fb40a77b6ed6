// Linear attention, whose past is one matrix for each head.
#pragma once

#include "onnx2lite/ops/attention.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Each token decays the state S, adds the outer product of its key and an update, and reads S with
/// its query. The update is the value, or by the delta rule `rate * (value - key S)`.
///
/// A loop over tokens would copy S for each. So it goes over chunks, and within one the tokens see
/// each other through matrix products. One chunk needs no loop.
class LinearRecurrence {
 public:
  struct Heads {
    int64_t queries;
    int64_t keys;
    int64_t states;  ///< And values.
  };

  LinearRecurrence(Call& call, const Heads& heads)
      : call_(call),
        graph_(call.graph),
        heads_(heads),
        rule_(call.choice("update_rule", "gated_delta linear gated delta")),
        batch_(call.input(0, 3, 3).dim(0)),
        length_(call.input(0).dim(1)),
        longest_chunk_(longest_chunk()),
        chunks_(maximum(ceil_div(length_, longest_chunk_), 1)),
        chunk_(longest_chunk_ == 1 ? Dim(1) : maximum(ceil_div(length_, chunks_), 1)) {
    const bool queries_fit = heads.queries % heads.states == 0 || heads.states % heads.queries == 0;
    call.require(queries_fit && heads.states % heads.keys == 0,
                 {"the numbers of heads do not fit each other"});
  }

  void build() const {
    const Chunks chunks = prepared();
    const Dim key_size = chunks.key.dim(3);
    const Dim value_size = chunks.value.dim(4);
    const Shape state_shape{batch_, heads_.states, key_size, value_size};
    const Value past = call_.optional_input(kPast);
    const Value first =
        past ? reshape(past, state_shape) : full(graph_, Type::Float32, state_shape, 0);
    const auto step = [&](Value index, Values state) {
      const Values scanned = advanced(state[0], chunks, index);
      return Iteration{scanned.from(1), scanned.first(call_.wants_output(2) ? 2 : 1)};
    };
    const Value lanes = reshape(first, {batch_ * heads_.states, 1, key_size, value_size});
    const Values results =
        repeat(dim_scalar(graph_, chunks_), {}, graph_.arena.array(1, lanes), step);
    call_.set_output(0, joined(results[1]));
    call_.set_output(1, reshape(results[0], state_shape));
    if (!call_.wants_output(2)) return;
    const Value states = reshape(results[2], Shape{chunks_} + state_shape);
    call_.set_output(2, move_axis(slice_axis(states, 0, 0, length_), 0, 1));
  }

 private:
  enum Input { kQuery, kKey, kValue, kPast, kDecay, kRate };

  /// What does not depend on the state, as [chunks, batch * heads, queries of a head or 1, rows,
  /// columns]. What the rule does not have is null.
  struct Chunks {
    Value query;  ///< Decayed from the chunk's start.
    Value probe;  ///< The keys, likewise.
    Value key;    ///< Decayed to the chunk's end, as columns.
    Value value;
    Value scores;  ///< Of each query for the updates up to its own.
    Value solver;  ///< Gives the updates from the errors against the state before the chunk.
    Value decay;   ///< Over the whole chunk.
  };

  Value input(Input index) const { return call_.input(index, 3, 3); }
  bool is_gated() const { return has_word("gated gated_delta", rule_); }

  /// A decay for each feature takes that many times the memory between two tokens.
  int64_t longest_chunk() const {
    if (call_.wants_output(2)) return 1;
    return is_gated() && input(kDecay).dim(2) != heads_.states ? 16 : 64;
  }

  /// An input of `count` heads in chunks. The last is filled up with zeros, which change no state.
  Value in_chunks(Value given, int64_t count) const {
    const Dim size = floor_div(given.dim(2), count);
    Value x = reshape(given, {batch_, length_, count, size});
    if (count < heads_.states)
      x = gather(x, floor_div(iota(graph_, heads_.states), heads_.states / count), 2);
    const Dim group = floor_div(x.dim(2), heads_.states);
    x = pad_axis(x, 1, 0, chunks_ * chunk_ - length_);
    x = transpose(reshape(x, {batch_, chunks_, chunk_, x.dim(2), size}), {1, 0, 3, 2, 4});
    return reshape(x, {chunks_, batch_ * heads_.states, group, chunk_, size});
  }

  /// The reverse, to [batch, length, features].
  Value joined(Value y) const {
    const Dim count = y.dim(2) * heads_.states;
    const Dim size = y.dim(4);
    y = transpose(reshape(y, {chunks_, batch_, count, chunk_, size}), {1, 0, 3, 2, 4});
    return slice_axis(reshape(y, {batch_, chunks_ * chunk_, count * size}), 1, 0, length_);
  }

  Chunks prepared() const {
    const Value query =
        scaled_query(in_chunks(input(kQuery), heads_.queries), call_.real("scale", 0));
    const Value key = in_chunks(input(kKey), heads_.keys);
    const Value logs = is_gated() ? in_chunks(input(kDecay), heads_.states) : Value();
    const Value between = decays_between(logs);
    const auto from_start = [&](Value x) { return logs ? x * exp(cumsum(logs, 3)) : x; };
    Chunks chunks;
    chunks.query = from_start(query);
    chunks.key =
        transpose_matrices(logs && chunk_ != 1 ? key * exp(cumsum(logs, 3, true, true)) : key);
    chunks.value = in_chunks(input(kValue), heads_.states);
    chunks.scores = scores_of(query, key, between);
    if (logs) chunks.decay = transpose_matrices(exp(reduce_sum(logs, {3})));
    if (!has_word("delta gated_delta", rule_)) return chunks;
    const Value rate =
        in_chunks(broadcast_to(input(kRate), {batch_, length_, heads_.states}), heads_.states);
    chunks.probe = from_start(key);
    chunks.solver = unit_inverse(scores_of(key, key, between) * rate) * transpose_matrices(rate);
    return chunks;
  }

  Value rows() const { return unsqueeze(iota(graph_, chunk_), 1); }
  Value columns() const { return unsqueeze(iota(graph_, chunk_), 0); }
  static Value ones_where(Value condition) { return cast(condition, Type::Float32); }

  /// What is left at a row's token of what a column's token wrote, as [chunks, batch * heads,
  /// features or 1, rows, columns]. Each span is summed by itself, since the difference of two
  /// running sums would lose a weak decay after a strong one.
  Value decays_between(Value logs) const {
    constexpr double kLogOfNothing = -1e4;  // Stands for -inf, which a mask cannot multiply.
    const Value is_past = ones_where(columns() <= rows());
    if (!logs || chunk_ == 1) return with_rank(is_past, 5);
    const Value steps = transpose(maximum(logs, kLogOfNothing), {0, 1, 4, 3, 2});
    return exp(cumsum(steps * ones_where(columns() < rows()), 3)) * is_past;
  }

  static Value scores_of(Value readers, Value key, Value between) {
    if (between.dim(2) == 1) return matmul(readers, transpose_matrices(key)) * between;
    // A matrix product for each row, whose keys have decayed feature by feature.
    const Value decayed = move_axis(between, 2, 3) * transpose_matrices(key);
    return move_axis(matmul(move_axis(readers, 2, 3), decayed), 3, 2);
  }

  /// The inverse of the matrix that has ones on its diagonal, `lower` below it and zeros above.
  /// Each round joins the inverses of neighbouring blocks on the diagonal. That is as stable as
  /// substitution, which a series of powers is not.
  Value unit_inverse(Value lower) const {
    Value inverse = ones_where(equal(rows(), columns()));
    for (int64_t block = 1; block < longest_chunk_ && !surely_at_most(chunk_, block); block *= 2) {
      const Value partner = floor_div(columns(), 2 * block) * 2 + 1;
      const Value joins = logical_and(equal(floor_div(rows(), block), partner),
                                      floor_div(columns(), block) < partner);
      const Value corners = lower * ones_where(joins);
      inverse = inverse - (block == 1 ? corners : matmul(matmul(inverse, corners), inverse));
    }
    return inverse;
  }

  /// A chunk's output, and the state after it.
  Values advanced(Value state, const Chunks& chunks, Value index) const {
    const auto part = [&](Value x) { return row_at(x, index); };
    Value updates = part(chunks.value);
    if (chunks.solver)
      updates = matmul(part(chunks.solver), updates - matmul(part(chunks.probe), state));
    const Value output = matmul(part(chunks.query), state) + matmul(part(chunks.scores), updates);
    const Value kept = chunks.decay ? state * part(chunks.decay) : state;
    return graph_.arena.copy(Values{output, kept + matmul(part(chunks.key), updates)});
  }

  Call& call_;
  Graph& graph_;
  Heads heads_;
  std::string_view rule_;
  Dim batch_;
  Dim length_;
  int64_t longest_chunk_;
  Dim chunks_;
  Dim chunk_;  ///< The tokens in each.
};

namespace ops {

struct LinearAttention {
  static constexpr OpInfo info = delicate(
      {"LinearAttention", 29, "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads",
       "WHILE BATCH_MATMUL CUMSUM"});
  static void build(Call& call) {
    const int64_t queries = call.count("q_num_heads");
    const int64_t keys = call.count("kv_num_heads");
    const int64_t states = call.flag("v_num_heads") ? call.count("v_num_heads") : keys;
    call.require(queries % keys == 0 && (states == keys || queries == keys),
                 {"the numbers of heads do not fit each other"});
    LinearRecurrence(call, {queries, keys, states}).build();
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END
