// Builds one step of a decoder aside, to learn what its inputs do not declare. Builders choose
// other nodes for a size that is open, so that graph is of no further use.
#pragma once

#include "onnx2lite/language/cache_checks.hpp"
#include "onnx2lite/language/encoder.hpp"
#include "onnx2lite/passes/simplify/simplify.hpp"

ONNX2LITE_DETAIL_BEGIN

class TrialStep {
 public:
  TrialStep(Graph& graph, Decoder& decoder, std::optional<Encoder>& encoder)
      : trial_(graph.conversion), decoder_(decoder), encoder_(encoder) {}

  /// Completes the decoder. False if a node was refused.
  bool run() {
    Decoder::Results results;
    as_trial(trial_.conversion, [&] { results = step(); });
    // The real graph will say why, unless it cannot be built without the sizes.
    const auto is_complete = [](const Past& past) { return open_axes(past).empty(); };
    if (!results) return all_of(pasts_, is_complete) || step();
    for (int i = 0; i < pasts_.size(); ++i) learn_sizes(pasts_[i], results.presents[i]);
    learn_positions();
    decoder_.switches_tables = any_of(trial_.main.nodes, &switches_tables);
    return true;
  }

  /// A decoder with a past is often traced for one token, and then has no causal mask.
  void require_causal(int64_t length) {
    as_trial(trial_.conversion, [&] {
      const Decoder::Results results = step(length);
      if (!results) return;
      trial_.main.outputs.push_back(results.logits);
      prune(trial_);
      passes::Simplify::run(trial_);
      require_masked_attention(
          trial_, Growth(past_, 0), Span<Value>(trial_.main.inputs).from(1),
          "it cannot take a prompt; give it with the decoder without a past, or use --dim "
          "prompt_length=1");
    });
  }

 private:
  static Axes open_axes(const Past& past) {
    return axes_where(past.shape.size(),
                      [&](int axis) { return axis != past.time_axis && past.shape[axis] == -1; });
  }

  /// As the rotations of Phi-3 do, once a text is long.
  static bool switches_tables(const Node* node) {
    const auto is_table = [](Value x) { return x.is_constant() && x.size() != 1; };
    if (node->is(Builtin::If)) return any_of(node->bodies[0]->outputs, is_table);
    return node->is(Builtin::SelectV2) && node->inputs[0].size() == 1 &&
           all_of(node->inputs.from(1), is_table);
  }

  Decoder::Results step(int64_t length = 1) {
    const Value earlier_tokens = new_open_input(trial_, Type::Int32, {-1});
    past_ = earlier_tokens.dim(0);
    const std::optional<Encoding> encoding =
        encoder_ ? encoder_->run(trial_, decoder_) : Encoding();
    if (!encoding) return {};
    const Span<Value> given = trial_.arena.map(pasts_, [&](const Past& past) {
      return new_open_input(trial_, Type::Float32, past.shape_for(past_));
    });
    const Value tokens = new_input(trial_, trial_.main, {Type::Int32, {1, length}});
    return decoder_.run(trial_, {tokens, *encoding, past_, given}, true);
  }

  /// ONNX Runtime's builder leaves the size of a head open, and only the presents tell it.
  void learn_sizes(Past& past, Value present) const {
    for (const int axis : open_axes(past)) {
      if (present.rank() != past.shape.size() || !present.dim(axis).is_known())
        refuse(trial_.arena, ErrorCode::OpenDimension,
               {"axis ", axis, " of ", Quoted{past.input->name},
                " must be known; pin it with --dim ", past.input->shape[axis].name, "=N"});
      past.shape[axis] = present.dim(axis);
    }
  }

  /// A slice of a table comes out empty past its end, and the model fails at some later node.
  void learn_positions() {
    const Growth growth(past_, 0);
    for_each_node(trial_.main, [&](const Node& node) {
      if (!node.is(Builtin::Slice) || !node.data().is_constant()) return;
      const Span<const Dim> starts = dims_in(node.starts());
      for (int axis = 0; axis < starts.size(); ++axis) {
        if (!growth.grows(starts[axis]) || !growth.grows(node.output().dim(axis))) continue;
        decoder_.positions = std::min(decoder_.positions, node.data().dim(axis).number());
      }
    });
  }

  Graph trial_;
  Decoder& decoder_;
  std::optional<Encoder>& encoder_;
  Span<Past> pasts_ = decoder_.ports.pasts;
  Dim past_;
};

ONNX2LITE_DETAIL_END
