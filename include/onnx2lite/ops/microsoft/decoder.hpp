// The attention that ONNX Runtime's builder for language models writes.
#pragma once

#include "onnx2lite/ops/attention.hpp"
#include "onnx2lite/ops/normalization.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The rows of a table of cosines or sines. For long contexts, an If chooses between two constant
/// tables of different lengths. As an IF, that would copy one in each call and size it only then.
inline Value angles_at(Value table, Value positions) {
  const Node* choice = table.dim(1).is_known() ? table.made_by(Builtin::If) : nullptr;
  if (!choice) return gather(table, positions, 0);
  int index = 0;
  while (choice->outputs[index] != table) ++index;
  const Value first = choice->bodies[0]->outputs[index];
  const Value second = choice->bodies[1]->outputs[index];
  const auto has_known_rows = [](Value x) { return x.is_constant() && x.size() != 0; };
  if (!has_known_rows(first) || !has_known_rows(second)) return gather(table, positions, 0);
  const Value is_first = choice->inputs[0];
  return select(is_first, gather(first, select(is_first, positions, 0), 0),
                gather(second, select(is_first, 0, positions), 0));
}

/// After contrib_ops/cpu/bert/group_query_attention.cc. Each row of the batch has a past of its own
/// length, after which its new tokens go. The rest of the cache is zero. A sliding cache keeps its
/// size, and drops its oldest tokens.
class GroupedAttention {
 public:
  explicit GroupedAttention(Call& call)
      : call_(call),
        graph_(call.graph),
        length_(call.input(0, 3, 3).dim(1)),
        total_(maximum(call.size_input(6), 1)),
        used_(reshape(cast(call.input(5), Type::Int32), {call.input(0).dim(0), 1}) + 1),
        is_prompt_(equal(dim_scalar(graph_, total_), dim_scalar(graph_, length_))),
        past_(appends() ? used_ - length_ : select(is_prompt_, 0, used_ - length_)),
        positions_(past_ + iota(graph_, length_)),
        first_key_(slides() ? dropped(past_) : dim_scalar(graph_, 0)) {}

  void build() const {
    const Value query = with_positions(part(0), kQueryNorm, "q_norm_epsilon");
    const Value key =
        cached(with_positions(part(1), kKeyNorm, "k_norm_epsilon"), call_.optional_input(3));
    const Value value = cached(part(2), call_.optional_input(4));
    Value scores = soft_capped(call_, attention_scores(query, key, call_.real("scale", 0)));
    if (const Value bias = call_.optional_input(kScoreBias))
      scores = scores + columns_of_keys(with_rank(bias, 4), key.dim(2));
    const Value weights = weights_of(scores + mask_bias(visible(key.dim(2)), scores, -FLT_MAX));
    call_.set_output(0, join_heads(zero_where_all_masked(headwise_product(weights, value))));
    call_.set_output(1, present(key));
    call_.set_output(2, present(value));
  }

  enum Input {
    kCosines = 7,
    kSines,
    kPositions,
    kScoreBias,
    kSinks,
    kKeyScale,
    kValueScale,
    kQueryNorm,
    kKeyNorm,
    kQueryLengths
  };

 private:
  /// A cache of our own holds every token, however ONNX Runtime would keep them.
  bool slides() const {
    return call_.flag("sliding_window_cache") && !graph_.conversion.has_own_cache;
  }

  Dim capacity() const { return call_.input(3, 4, 4).dim(2); }

  /// How many of `tokens` a sliding cache no longer has. When it overflows, it drops all that the
  /// window has left behind.
  Value dropped(Value tokens) const {
    const int64_t width = call_.count("local_window_size");
    call_.require(!surely_less(capacity(), width),
                  {"a sliding cache of ", capacity(), " cannot hold a window of ", width});
    const Value at_once = dim_scalar(graph_, maximum(capacity() - width + 1, 1));
    return floor_div(maximum(tokens - width, 0), at_once) * at_once;
  }

  /// Whether it is known that there is one row, whose past is full and has no padding after it.
  bool appends() const {
    const Value past = call_.optional_input(3);
    const bool has_one_known_row = used_->constant && used_.size() == 1;
    if (slides() || !past || past.rank() != 4 || !has_one_known_row) return false;
    return dims_in(used_)[0] == total_ && total_ == past.dim(2) + length_;
  }

  /// The query, key or value, with its heads apart.
  Value part(int index) const {
    const int64_t queries = call_.count("num_heads");
    const int64_t keys = call_.count("kv_num_heads");
    const Dim heads = index == 0 ? queries : keys;
    if (call_.optional_input(1)) return split_heads(call_.input(index), heads);
    const Value packed = call_.input(0);
    const Dim size = floor_div(packed.dim(2), queries + 2 * keys);
    const Dim first = index == 0 ? 0 : queries + (index - 1) * keys;
    return split_heads(slice_axis(packed, 2, first * size, heads * size), heads);
  }

  Value with_positions(Value x, int norm, const char* epsilon) const {
    if (const Value gain = call_.optional_input(norm))
      x = rms_normalized(x, {3}, call_.real(epsilon, call_.real("qk_norm_epsilon", 1e-6F))) * gain;
    if (!call_.flag("do_rotary")) return x;
    Value positions = positions_;  // The padding of a prompt counts on like its tokens.
    if (call_.optional_input(kPositions)) {
      // A prompt counts on from the very first of them.
      const Value given = cast(call_.input(kPositions, 2, 2), Type::Int32);
      positions = select(is_prompt_, slice_axis(flatten(given), 0, 0, 1) + positions_, given);
    }
    const auto table = [&](int index) { return angles_at(call_.input(index, 2, 2), positions); };
    return rotated(x, table(kCosines), table(kSines), call_.flag("rotary_interleaved"));
  }

  Value cached(Value fresh, Value past) const {
    if (!past) past = slice_axis(fresh, 2, 0, 0);
    if (appends()) return concat({past, fresh}, 2);
    const Value slot = iota(graph_, slides() ? capacity() + length_ : maximum(total_, past.dim(2)));
    const Value kept = past_ - first_key_;
    const Value among_fresh = minimum(slot - kept, length_);
    return picked(concat({past, fresh}, 2), select(slot < kept, slot, among_fresh + past.dim(2)));
  }

  /// What the next call gets of the keys or values that this one has seen.
  Value present(Value seen) const {
    if (!slides()) return seen;
    const Value position = dropped(used_) + iota(graph_, capacity());
    return picked(seen,
                  select(position < used_, position - first_key_, dim_scalar(graph_, seen.dim(2))));
  }

  /// The tokens at `sources`, which are [batch, count]. The one after the last is zero.
  Value picked(Value tokens, Value sources) const {
    const Value rows = pad_axis(tokens, 2, 0, 1);
    const Dim lanes = rows.dim(0) * rows.dim(1);
    const Value starts = reshape(iota(graph_, lanes), {rows.dim(0), rows.dim(1), 1}) * rows.dim(2);
    return gather(reshape(rows, {lanes * rows.dim(2), rows.dim(3)}), starts + unsqueeze(sources, 1),
                  0);
  }

  /// A bias has a column for every token, also for those that were dropped.
  Value columns_of_keys(Value bias, Dim keys) const {
    if (!slides()) return with_length(bias, 3, keys);
    const Value rows = broadcast_to(transpose_matrices(bias),
                                    {used_.dim(0), bias.dim(1), bias.dim(3), bias.dim(2)});
    const Value sources = minimum(first_key_ + iota(graph_, keys), dim_scalar(graph_, bias.dim(3)));
    return transpose_matrices(picked(rows, sources));
  }

  /// As [batch, 1, queries, keys].
  Value visible(Dim keys) const {
    const Value key = slides() ? unsqueeze(first_key_ + iota(graph_, keys), 1) : iota(graph_, keys);
    const Value query = unsqueeze(positions_, 2);
    Value is_visible = key < unsqueeze(used_, 2);
    if (call_.flag("causal", true)) is_visible = logical_and(is_visible, key <= query);
    if (const Value width = window()) is_visible = logical_and(is_visible, query - width < key);
    return unsqueeze(is_visible, 1);
  }

  /// How many keys a query looks back over, or null for all.
  Value window() const {
    const int64_t width = call_.integer("local_window_size", -1);
    return width >= 0 && width < INT32_MAX ? dim_scalar(graph_, width) : Value();
  }

  /// A query so far into a prompt's padding that its window holds no token gives zeros.
  Value zero_where_all_masked(Value heads) const {
    if (!window() || appends() || length_ == 1) return heads;
    const Value sees_a_token = positions_ - window() + 1 < used_;
    return heads * unsqueeze(unsqueeze(cast(sees_a_token, heads.type()), 1), 3);
  }

  /// A sink is one more score in each row, which takes weight and has no value.
  Value weights_of(Value scores) const {
    const Value sinks = call_.optional_input(kSinks);
    if (!sinks && call_.integer("smooth_softmax", 0) != 1) return softmax(scores, 3);
    const Value sink = sinks ? along_axis(sinks, 1, 4) : scalar_like(scores, 0);
    const Value all = concat({scores, broadcast_to(sink, scores.shape().with(3, 1))}, 3);
    return slice_axis(softmax(all, 3), 3, 0, scores.dim(3));
  }

  Call& call_;
  Graph& graph_;
  Dim length_;
  Dim total_;
  Value used_;  ///< For each row, how many positions of the cache it fills after this call.
  Value is_prompt_;
  Value past_;       ///< And how many before.
  Value positions_;  ///< Of the new tokens.
  Value first_key_;  ///< The position of the oldest token of the past.
};

namespace ops::microsoft {

struct GroupQueryAttention {
  static constexpr OpInfo info = microsoft_op(
      "GroupQueryAttention",
      "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads "
      "local_window_size num_heads q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved "
      "scale sliding_window_cache smooth_softmax softcap v_quant_type",
      "GATHER BATCH_MATMUL SOFTMAX", "a float cache; no query_seqlens or qk_output");
  static void build(Call& call) {
    call.accept_only("qk_output", 0);
    call.choice("k_quant_type", "NONE");
    call.choice("v_quant_type", "NONE");
    call.refuse_inputs_from(GroupedAttention::kKeyScale, GroupedAttention::kValueScale);
    call.refuse_inputs_from(GroupedAttention::kQueryLengths);
    const Value key = call.optional_input(1);
    if (key && surely_differ(key.dim(1), call.input(0).dim(1)))
      call.unsupported({"queries and keys must have one length"});
    GroupedAttention(call).build();
  }
};

struct RotaryEmbedding {
  static constexpr OpInfo info = microsoft_op(
      "RotaryEmbedding", "interleaved is_packed_batching num_heads rotary_embedding_dim scale",
      "GATHER MUL CONCATENATION");
  static Value build(Call& call) {
    call.accept_only("is_packed_batching", 0);
    if (call.real("scale", 1) != 1) call.unsupported({"the attribute scale must be 1"});
    const Value input = call.input(0, 3, 4);
    const Dim pairs = call.input(2, 2, 2).dim(1);
    const Dim heads =
        call.flag("num_heads") ? call.count("num_heads") : floor_div(input.dim(-1), pairs * 2);
    const Value x = input.rank() == 3 ? split_heads(input, heads) : input;
    Value positions = cast(call.input(1, 0, 2), Type::Int32);
    // A single number is the position of the first token.
    if (positions.rank() < 2)
      positions = unsqueeze(reshape(positions, {}) + iota(call.graph, x.dim(2)), 0);
    const Dim half = call.flag("rotary_embedding_dim") ? call.count("rotary_embedding_dim") / 2
                                                       : floor_div(x.dim(3), 2);
    const auto table = [&](int index) {
      return angles_at(slice_axis(call.input(index, 2, 2), 1, 0, half), positions);
    };
    const Value y = rotated(x, table(2), table(3), call.flag("interleaved"));
    return input.rank() == 3 ? join_heads(y) : y;
  }
};

/// Each pair of features turns by one of a token's three positions: in time, height or width.
struct MRotaryEmbedding {
  static constexpr OpInfo info = microsoft_op(
      "MRotaryEmbedding",
      "interleaved is_packed_batching mrope_layout mrope_section num_heads rotary_embedding_dim "
      "scale",
      "GATHER MUL CONCATENATION");
  static Value build(Call& call) {
    const Value input = call.input(0, 3, 4);
    const Value x = input.rank() == 3 ? split_heads(input, call.count("num_heads")) : input;
    const Value positions = cast(call.input(1, 3, 3), Type::Int32);
    call.require(!surely_differ(positions.dim(0), 3),
                 {"the positions ", positions.shape(), " are not [3, batch, length]"});
    const Dim width =
        call.flag("rotary_embedding_dim") ? call.count("rotary_embedding_dim") : x.dim(3);
    const Value owned = owned_pairs(call, fixed(width) / 2);
    const auto table = [&](int index) {
      const Value angles = angles_at(call.input(index, 2, 2), positions);
      call.require(!surely_differ(angles.dim(3) * 2, width),
                   {"input ", index, " must have one column for each of ", owned.dim(3), " pairs"});
      return sum_over(angles * owned, 0) * call.real("scale", 1);
    };
    const Value y = rotated(x, table(2), table(3), call.flag("interleaved"));
    return input.rank() == 3 ? join_heads(y) : y;
  }

 private:
  /// As [3, 1, 1, pairs], with a 1 where a pair goes by that position.
  static Value owned_pairs(const Call& call, int64_t pairs) {
    const Span<const int64_t> sections = call.integers("mrope_section");
    const bool are_counts = sections.size() == 3 && all_of(sections, [&](int64_t count) {
                              return count >= 0 && count <= pairs;
                            });
    call.require(are_counts && sections[0] + sections[1] + sections[2] == pairs,
                 {"mrope_section must be three counts that add up to ", pairs});
    const int64_t layout = call.integer("mrope_layout", 0);
    call.require(layout == 0 || layout == 1, {"mrope_layout must be 0 or 1, not ", layout});
    const auto owner = [&](int64_t pair) -> int64_t {
      if (layout == 1) return pair / 3 < sections[static_cast<int>(pair % 3)] ? pair % 3 : 0;
      if (pair < sections[0]) return 0;
      return pair < sections[0] + sections[1] ? 1 : 2;
    };
    return tabulate(call.graph, Type::Float32, {3, 1, 1, pairs},
                    [&](int64_t i) { return owner(i % pairs) == i / pairs ? 1.0 : 0.0; });
  }
};

}  // namespace ops::microsoft

ONNX2LITE_DETAIL_END
