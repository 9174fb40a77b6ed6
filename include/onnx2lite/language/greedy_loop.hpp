// Builds the whole greedy loop into a graph: one call of the decoder for the prompt, and a WHILE
// with one for each further token. WHILE copies what its body changes (kernels/while.cc), so the
// caches are no longer than the call needs, and the body only reads what comes from the encoder.
#pragma once

#include "onnx2lite/language/cache_checks.hpp"
#include "onnx2lite/language/decoder.hpp"
#include "onnx2lite/language/generation.hpp"
#include "onnx2lite/language/padding.hpp"
#include "onnx2lite/passes/simplify/half_roundings.hpp"
#include "onnx2lite/passes/simplify/simplify.hpp"
#include "onnx2lite/primitives/control_flow.hpp"

ONNX2LITE_DETAIL_BEGIN

class GreedyLoop {
 public:
  /// As a model would declare the input, so that the options pin it like any other.
  static onnx::ValueInfo prompt_info(Arena& arena) {
    const Span<onnx::Dimension> dims = arena.array<onnx::Dimension>(2);
    dims[0].size = 1;
    dims[1].name = "prompt_length";
    return {"prompt", true, true, static_cast<int64_t>(Type::Int32), dims};
  }

  GreedyLoop(Graph& graph, Decoder& decoder, const Encoding& encoding)
      : graph_(graph), decoder_(decoder), encoding_(encoding) {}

  /// Adds the input `prompt` and the output `tokens`. False if the model was refused.
  bool build() {
    const Value prompt = add_prompt();
    const Decoder::Results first = decoder_.run(graph_, {prompt, encoding_}, true);
    if (!first) return false;
    const Value logits = decoder_.checked_logits(last_row(first.logits));
    const Value token = best_token(without(logits, generation_.suppressed_at_start));
    Vector<Value> variables(graph_.arena);
    variables.append({token, broadcast_to(token, {1, generation_.new_tokens})});
    graph_.output_ports.push_back({"tokens"});
    if (steps_ == 0) {
      graph_.main.outputs.push_back(token);
      return true;
    }
    for (int i = 0; i < pasts_.size(); ++i)
      variables.push_back(with_room(pasts_[i], first.presents[i]));
    const Value tokens =
        emit_while(dim_scalar(graph_, steps_), goes_on(token), variables,
                   [&](Value index, Values now) { return step(index, now); })[kTokens];
    graph_.main.outputs.push_back(tokens);
    if (presents_.empty()) return false;
    carry_presents(*tokens->producer->bodies[1]);
    return true;
  }

  Dim prompt_length() const { return prompt_length_; }

 private:
  enum Variable { kToken, kTokens, kPasts };

  Value add_prompt() {
    const onnx::ValueInfo input = prompt_info(graph_.arena);
    const Value prompt = InputShapes(graph_).add(input, Type::Int32);
    graph_.input_ports.push_back({input.name});
    prompt_length_ = prompt.dim(1);
    require_option(graph_, prompt.dim(0) == 1 && prompt_length_ != 0,
                   {"the prompt is one row of at least one token, not ", prompt.shape()});
    if (Atom* length = as_atom(prompt_length_)) {
      length->acceptance.least = 1;
      length->acceptance.most = static_cast<int>(decoder_.positions);
      const_cast<Formula&>(prompt_length_.formula()).bounds =
          length->bounds = {1, decoder_.positions};
    }
    return prompt;
  }

  /// The head is often the largest layer, so it gets that row alone.
  Value last_row(Value y) const {
    if (y.rank() != 3 || y.dim(1) == 1) return y;
    const Node* node = y->producer;
    const auto is_for_all_rows = [](Value x) { return !x || x.rank() <= 1; };
    const bool works_by_row =
        node && !node->has(Trait::kImpure) && !node->inputs.empty() &&
        node->inputs[0].rank() == 3 &&
        (node->is(Builtin::FullyConnected) || (node->primitive->axes == AxisRule::Elementwise &&
                                               all_of(node->inputs.from(1), is_for_all_rows)));
    if (!works_by_row) return slice_axis(y, 1, y.dim(1) - 1, 1);
    const Span<Value> inputs = graph_.arena.copy(node->inputs);
    inputs[0] = last_row(inputs[0]);
    return emit_like(*node, inputs, shaped_like(y, y.shape().with(1, 1)));
  }

  /// With -inf for these tokens.
  Value without(Value logits, const std::vector<int32_t>& tokens) const {
    if (tokens.empty()) return logits;
    const Span<bool> is_listed = graph_.arena.array<bool>(fixed(logits.dim(2)));
    for (const int32_t token : tokens) {
      if (token >= 0 && token < is_listed.size()) is_listed[token] = true;
    }
    return minimum(logits, tabulate(graph_, Type::Float32, {logits.dim(2)}, [&](int64_t token) {
                     return is_listed[static_cast<int>(token)] ? -HUGE_VAL : HUGE_VAL;
                   }));
  }

  /// As [1, 1].
  Value best_token(Value logits) const {
    const Value best = arg_max(without(logits, generation_.suppressed_tokens), 2);
    return reshape(cast(best, Type::Int32), {1, 1});
  }

  Value goes_on(Value token) const {
    Value result = scalar(graph_, Type::Bool, 1);
    for (const int32_t stop : generation_.stop_tokens)
      result = logical_and(result, not_equal(reshape(token, {}), stop));
    return result;
  }

  /// The last token is never fed, and so needs no position.
  Value with_room(const Past& past, Value present) const {
    const bool is_cache = past.kind == Past::Kind::Cache;
    require_next_shape(past, present, prompt_length_);
    return is_cache ? pad_axis(present, past.time_axis, 0, steps_) : present;
  }

  /// The presents grow, which a variable must not. They wait for carry_presents().
  Iteration step(Value index, Values variables) {
    const Dim most = minimum(prompt_length_ + steps_, decoder_.positions) - 1;
    past_ = checked_past(flatten(index + prompt_length_), most);
    const Span<Value> pasts = graph_.arena.copy(variables.from(kPasts));
    for (int i = 0; i < pasts.size(); ++i) {
      if (pasts_[i].kind == Past::Kind::Cache)
        pasts[i] = slice_axis(pasts[i], pasts_[i].time_axis, 0, past_);
    }
    const Decoder::Results results =
        decoder_.run(graph_, {variables[kToken], encoding_, past_, pasts}, true);
    if (!results) return {variables};
    presents_ = results.presents;
    const Span<Value> next = graph_.arena.copy(variables);
    next[kToken] = best_token(decoder_.checked_logits(results.logits));
    // Each token also fills the places after it, so that the last one stays there.
    const Value is_new = unsqueeze(iota(graph_, generation_.new_tokens), 0) > index;
    next[kTokens] = select(is_new, next[kToken], variables[kTokens]);
    return {next, {}, goes_on(next[kToken])};
  }

  void carry_presents(Block& body) const {
    constexpr int kFirst = 2 + kPasts;  // After the loop's own counter and condition.
    for (int i = 0; i < presents_.size(); ++i) body.outputs[kFirst + i] = presents_[i];
    prune(graph_);
    half_roundings::skip_roundings(graph_);
    passes::Simplify::run(graph_);
    const Growth growth(past_, prompt_length_ + steps_ - 1);
    require_enough_positions(graph_, growth);
    const Span<Value> presents = graph_.arena.copy(Span<Value>(body.outputs).from(kFirst));
    Padder(graph_, growth).run(body);
    for (int i = 0; i < presents_.size(); ++i) {
      require_next_shape(pasts_[i], presents[i], past_ + 1);
      require_update(pasts_[i], body.inputs[kFirst + i], body.outputs[kFirst + i]);
    }
  }

  Graph& graph_;
  Decoder& decoder_;
  Encoding encoding_;
  const Generation& generation_ = *graph_.options().kv_cache->generation;
  const Span<const Past> pasts_ = decoder_.ports.pasts;
  const int64_t steps_ = generation_.new_tokens - 1;
  Dim prompt_length_;
  Dim past_;  ///< In a step.
  Span<Value> presents_;
};

ONNX2LITE_DETAIL_END
