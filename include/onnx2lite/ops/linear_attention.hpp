// Linear attention, whose past is one matrix for each head.
#pragma once

#include "onnx2lite/analysis/ranges.hpp"
#include "onnx2lite/ops/attention.hpp"
#include "onnx2lite/primitives/tiered_loop.hpp"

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
        loop_(graph_, ceil_div(length_, longest_chunk_)),
        chunks_(loop_.count()),
        chunk_(longest_chunk_ == 1 ? Dim(1) : maximum(floor_div(length_ - 1, chunks_), 0) + 1) {
    const bool queries_fit = heads.queries % heads.states == 0 || heads.states % heads.queries == 0;
    call.require(queries_fit && heads.states % heads.keys == 0,
                 {"the numbers of heads do not fit each other"});
  }

  void build() const {
    const Tokens all = all_tokens();
    const Dim key_size = all.key.dim(4);
    const Dim value_size = all.value.dim(4);
    const Shape state_shape{batch_, heads_.states, key_size, value_size};
    const Value past = call_.optional_input(kPast);
    const Value first =
        past ? reshape(past, state_shape) : full(graph_, Type::Float32, state_shape, 0);
    const int scanned = call_.wants_output(2) ? 2 : 1;
    const auto step = [&](Values rows, Values state) {
      const Tokens own{rows[0], rows[1], rows[2], rows[3], rows[4]};
      const Values both = chunk_ == 1 ? after_token(state[0], own) : after_chunk(state[0], own);
      return Iteration{both.from(1), both.first(scanned)};
    };
    const Value lanes = reshape(first, {batch_ * heads_.states, 1, key_size, value_size});
    const Shape shapes[] = {all.query.shape().from(1).with(3, value_size), lanes.shape()};
    const Values results = loop_.run({all.query, all.key, all.value, all.logs, all.rate},
                                     graph_.arena.array(1, lanes), {shapes, scanned}, step);
    call_.set_output(0, joined(results[1]));
    call_.set_output(1, reshape(results[0], state_shape));
    if (!call_.wants_output(2)) return;
    const Value states = reshape(results[2], Shape{chunks_} + state_shape);
    call_.set_output(2, move_axis(slice_axis(states, 0, 0, length_), 0, 1));
  }

 private:
  enum Input { kQuery, kKey, kValue, kPast, kDecay, kRate };

  /// Of one chunk, as [batch * heads, queries of a head or 1, tokens, features], or of all chunks
  /// with one more axis in front. What the rule does not have is null.
  struct Tokens {
    Value query;
    Value key;
    Value value;
    Value logs;  ///< Of the decays.
    Value rate;
  };

  Value input(Input index) const { return call_.input(index, 3, 3); }
  bool is_gated() const { return has_word("gated gated_delta", rule_); }
  bool has_loops() const { return !graph_.backend().has(Flaw::Missing, Builtin::While); }

  /// Decays above 1 make the matrix products of a chunk overflow, or cancel.
  bool may_amplify() const { return is_gated() && proved_range(input(kDecay)).may_be_above(0); }

  /// Without loops, no chunk can be done again. A decay for each feature takes that many times the
  /// memory between two tokens.
  int64_t longest_chunk() const {
    if (call_.wants_output(2) || (!has_loops() && may_amplify())) return 1;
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

  Tokens all_tokens() const {
    Tokens tokens;
    tokens.query = scaled_query(in_chunks(input(kQuery), heads_.queries), call_.real("scale", 0));
    tokens.key = in_chunks(input(kKey), heads_.keys);
    tokens.value = in_chunks(input(kValue), heads_.states);
    if (is_gated()) {
      const Dim width = input(kDecay).dim(2);
      const Dim features = tokens.key.dim(4) * heads_.states;
      call_.require(!surely_differ(width, heads_.states) || !surely_differ(width, features),
                    {"a token needs ", heads_.states, " or ", features, " decays, not ", width});
      tokens.logs = in_chunks(input(kDecay), heads_.states);
    }
    if (!has_word("delta gated_delta", rule_)) return tokens;
    tokens.rate =
        in_chunks(broadcast_to(input(kRate), {batch_, length_, heads_.states}), heads_.states);
    return tokens;
  }

  Value rows() const { return unsqueeze(iota(graph_, chunk_), 1); }
  Value columns() const { return unsqueeze(iota(graph_, chunk_), 0); }
  static Value ones_where(Value condition) { return cast(condition, Type::Float32); }

  /// What is left at a row's token of what a column's token wrote, as [batch * heads,
  /// features or 1, rows, columns]. Each span is summed by itself, since the difference of two
  /// running sums would lose a weak decay after a strong one.
  Value decays_between(Value logs) const {
    constexpr double kLogOfNothing = -1e4;  // Stands for -inf, which a mask cannot multiply.
    const Value is_past = ones_where(columns() <= rows());
    if (!logs) return with_rank(is_past, 4);
    const Value steps = transpose(maximum(logs, kLogOfNothing), {0, 3, 2, 1});
    return exp(cumsum(steps * ones_where(columns() < rows()), 2)) * is_past;
  }

  static Value scores_of(Value readers, Value key, Value between) {
    if (between.dim(1) == 1) return matmul(readers, transpose_matrices(key)) * between;
    // A matrix product for each row, whose keys have decayed feature by feature.
    const Value decayed = move_axis(between, 1, 2) * transpose_matrices(key);
    return move_axis(matmul(move_axis(readers, 1, 2), decayed), 2, 1);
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

  /// One token's output, and the state after it.
  Values after_token(Value state, const Tokens& token) const {
    if (token.logs) state = state * transpose_matrices(exp(token.logs));
    const Value update =
        token.rate ? token.rate * (token.value - matmul(token.key, state)) : token.value;
    state = state + matmul(transpose_matrices(token.key), update);
    return graph_.arena.copy(Values{matmul(token.query, state), state});
  }

  /// The same for the tokens of a chunk.
  Values all_at_once(Value state, const Tokens& tokens) const {
    const auto [query, key, value, logs, rate] = tokens;
    const Value between = decays_between(logs);
    const Value from_start = logs ? exp(cumsum(logs, 2)) : logs;
    const Value to_end = logs ? exp(cumsum(logs, 2, true, true)) : logs;
    const Value overall = logs ? transpose_matrices(exp(reduce_sum(logs, {2}))) : logs;
    const auto decayed = [](Value x, Value factor) { return factor ? x * factor : x; };
    Value updates = value;
    if (rate) {
      const Value errors = value - matmul(decayed(key, from_start), state);
      updates = matmul(unit_inverse(scores_of(key, key, between) * rate), errors * rate);
    }
    const Value output =
        matmul(decayed(query, from_start), state) + matmul(scores_of(query, key, between), updates);
    const Value written = matmul(transpose_matrices(decayed(key, to_end)), updates);
    return graph_.arena.copy(Values{output, decayed(state, overall) + written});
  }

  /// The matrix products multiply later tokens by 0, which makes NaN of an infinity. Such a
  /// chunk is done again, token by token, and so is one whose products may have cancelled.
  Values after_chunk(Value state, const Tokens& tokens) const {
    const Values both = all_at_once(state, tokens);
    const Value output = both[0];
    // Shaders and integers have no infinities to rely on.
    if (!has_loops() || graph_.options().integer_only) return both;
    constexpr double kNearOverflow = 1e37;  // The builtin kernels clamp an infinity.
    const Axes all{0, 1, 2, 3};
    Value is_sound = reduce_sum(square(output), all) < kNearOverflow;
    if (tokens.logs) is_sound = logical_and(is_sound, reduce_sum(relu(tokens.logs), all) < 1);
    return choose(is_sound,
                  [&](bool holds) { return holds ? both : token_by_token(output, state, tokens); });
  }

  /// Overwrites `output`.
  Values token_by_token(Value output, Value state, const Tokens& tokens) const {
    const auto step = [&](Value number, Values before) {
      const Value row = flatten(number);
      const auto own = [&](Value x) { return x ? gather(x, row, 2) : x; };
      const Values after =
          after_token(before[1], {own(tokens.query), own(tokens.key), own(tokens.value),
                                  own(tokens.logs), own(tokens.rate)});
      const Value corner = row * dim_list(graph_, {0, 0, 1, 0});
      return Iteration{
          graph_.arena.copy(Values{update_slice(before[0], after[0], corner), after[1]})};
    };
    return emit_while(dim_scalar(graph_, chunk_), {}, Values{output, state}, step);
  }

  Call& call_;
  Graph& graph_;
  Heads heads_;
  std::string_view rule_;
  Dim batch_;
  Dim length_;
  int64_t longest_chunk_;
  TieredLoop loop_;
  Dim chunks_;
  Dim chunk_;  ///< The tokens in each.
};

namespace ops {

struct LinearAttention {
  static constexpr OpInfo info = delicate(
      {"LinearAttention", 29, "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads",
       "WHILE IF BATCH_MATMUL CUMSUM"});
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
