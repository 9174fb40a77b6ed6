// Builds a decoder into a graph as one signature, with caches in the place of its past and present.
#pragma once

#include "onnx2lite/language/cache_checks.hpp"
#include "onnx2lite/language/cache_plan.hpp"
#include "onnx2lite/language/decoder.hpp"
#include "onnx2lite/language/padding.hpp"
#include "onnx2lite/passes/simplify/half_roundings.hpp"
#include "onnx2lite/passes/simplify/simplify.hpp"

ONNX2LITE_DETAIL_BEGIN

class SignatureBuilder {
 public:
  /// A `length` of -1 leaves the number of tokens open. `encoded` are the outputs of `encode`.
  SignatureBuilder(Graph& graph, Decoder& decoder, std::string_view name, int64_t length,
                   const Encoding& encoded = {})
      : graph_(graph), plan_(graph), decoder_(decoder), name_(name), caches_(graph.arena) {
    tokens_ = add_input("tokens", {Type::Int32, {1, std::max<int64_t>(length, 1)}});
    if (length < 0) open_axis(tokens_, 1, {1, plan_.positions}).name = "tokens";
    const Dim chunk = tokens_.dim(1);
    const Value positions = add_input("input_pos", {Type::Int32, {chunk}});
    const bool minds_padding = ports_.has_states() || decoder.switches_tables;
    length_ = minds_padding && chunk != 1 ? real_tokens(positions) : chunk;
    past_ = first_position(positions);
    for (const Past& past : ports_.pasts) add_cache(past);
    // The runtime reads the size of an open cache off a mask, which nothing else needs.
    if (plan_.is_open) add_input("mask", {Type::Float32, {1, 1, chunk, positions_}});
    add_inputs_like(encoded);
  }

  /// Adds the outputs. False if the model was refused.
  bool build(bool wants_logits) {
    const Decoder::Results results = import(wants_logits);
    if (!results) return false;
    if (wants_logits) add_output("logits", decoder_.checked_logits(results.logits));
    const int first = graph_.main.outputs.size();
    for (int i = 0; i < caches_.size(); ++i) add_output(ports_.pasts[i].name, results.presents[i]);
    half_roundings::skip_roundings(graph_);
    passes::Simplify::run(graph_);
    const Growth growth(past_, positions_ - length_);
    if (!plan_.is_open) require_enough_positions(graph_, growth);
    if (length_ != 1)
      require_masked_attention(graph_, growth, data_inputs(), "a cache cannot be filled in chunks");
    const Span<Value> presents = graph_.arena.copy(Span<Value>(graph_.main.outputs).from(first));
    Padder(graph_, growth).run(graph_.main);
    for (int i = 0; i < caches_.size(); ++i) {
      require_next_shape(ports_.pasts[i], presents[i], past_ + length_);
      require_update(ports_.pasts[i], caches_[i], graph_.main.outputs[first + i]);
    }
    return true;
  }

 private:
  Value add_input(std::string_view name, const TensorInfo& info) {
    graph_.input_ports.push_back({name, name_});
    return new_open_input(graph_, info.type, info.shape);
  }

  void add_output(std::string_view name, Value y) {
    graph_.output_ports.push_back({name, name_});
    graph_.main.outputs.push_back(y);
  }

  Decoder::Results import(bool wants_logits) {
    const Span<Value> pasts = graph_.arena.copy(caches_);
    for (int i = 0; i < pasts.size(); ++i) {
      const Past& past = ports_.pasts[i];
      // LiteRT-LM starts a new text at position 0, and leaves the states as the last text did.
      pasts[i] = past.kind == Past::Kind::State ? pasts[i] * dim_like(pasts[i], minimum(past_, 1))
                                                : slice_axis(pasts[i], past.time_axis, 0, past_);
    }
    const Decoder::Feed feed{slice_axis(tokens_, 1, 0, length_), encoding_, past_, pasts};
    return decoder_.run(graph_, feed, wants_logits);
  }

  /// How many positions count on from the first. Padding would advance a state for good, or
  /// make a text seem long.
  Dim real_tokens(Value positions) const {
    require_option(graph_, graph_.backend().shapes == Shapes::Computed,
                   {"this model must skip the padding of a chunk, and ", graph_.backend().runtime,
                    " takes no computed shape; use --prefill-length 1"});
    const Value counted = slice_axis(positions, 0, 0, 1) + iota(graph_, positions.dim(0));
    const Value count = reduce_sum(cast(equal(positions, counted), Type::Int32), {0});
    const Dim length = open_element(count, 0, {1, bounds_of(positions.dim(0)).high});
    as_atom(length)->name = "tokens";
    return length;
  }

  /// Padding has position 0, so only the first counts. The call fails unless all tokens fit.
  Dim first_position(Value positions) const {
    const Dim count = checked_past(slice_axis(positions, 0, 0, 1), plan_.positions - length_);
    const_cast<Formula&>((count + length_).formula()).bounds.high = plan_.positions;
    assume_at_least(graph_, plan_.positions - count - length_, 0);
    return count;
  }

  void add_cache(const Past& past) {
    caches_.push_back(add_input(past.name, {Type::Float32, past.shape_for(positions_)}));
    if (past.kind == Past::Kind::State || !plan_.is_open || !positions_.is_known()) return;
    open_axis(caches_.back(), past.time_axis, {1, INT32_MAX}).name = "positions";
    positions_ = caches_.back().dim(past.time_axis);
  }

  /// Sizes that are equal in `encode` are one size here too.
  void add_inputs_like(const Encoding& encoded) {
    Vector<Dim> theirs(graph_.arena);
    Vector<Dim> ours(graph_.arena);
    encoding_ = encoded;
    encoding_.keys_and_values = graph_.arena.copy(encoded.keys_and_values);
    encoding_.for_each(ports_, [&](std::string_view name, Value& x) {
      const Shape given = x.shape();
      Shape shape = given;
      for (Dim& dim : shape) {
        if (!dim.is_known()) dim = contains(theirs, dim) ? ours[index_of(theirs, dim)] : -1;
      }
      x = add_input(name, {x.type(), shape});
      for (int axis = 0; axis < x.rank(); ++axis) {
        if (shape[axis] != -1) continue;
        as_atom(x.dim(axis))->name = "encoder_length";
        theirs.push_back(given[axis]);
        ours.push_back(x.dim(axis));
      }
    });
  }

  /// Those that a causal mask does not depend on.
  Vector<Value> data_inputs() {
    Vector<Value> data(graph_.arena);
    data.push_back(tokens_);
    data.append(caches_);
    encoding_.for_each(ports_, [&](std::string_view, Value& x) { data.push_back(x); });
    return data;
  }

  Graph& graph_;
  const CachePlan plan_;
  Decoder& decoder_;
  const DecoderPorts& ports_ = decoder_.ports;
  std::string_view name_;
  Value tokens_;
  Vector<Value> caches_;  ///< And states.
  Encoding encoding_;
  Dim length_;
  Dim past_;
  Dim positions_ = plan_.positions;
};

ONNX2LITE_DETAIL_END
