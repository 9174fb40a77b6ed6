// The output of an embedder. MediaPipe takes all of its numbers for one vector, so it is pooled.
#pragma once

#include "onnx2lite/task/scores.hpp"
#include "onnx2lite/task/text_inputs.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace task {

/// 1 for each real token, as [1, tokens, 1]. Null where all are real.
inline Value real_tokens(Graph& graph, Dim length) {
  const TaskPlan& plan = plan_of(graph);
  if (!takes_text(plan.options.task)) return {};
  const Value mask = graph.main.inputs[plan.text_inputs[TaskPlan::kMask]];
  if (mask->uses == 0 && !length.is_known()) return {};
  return unsqueeze(cast(text::truncated(mask, length), Type::Float32), 2);
}

/// From [1, tokens, width] to [1, 1, width].
inline Value pooled(Value states, Pooling pooling) {
  if (pooling == Pooling::Cls) return slice_axis(states, 1, 0, 1);
  const Value is_real = real_tokens(states.graph(), states.dim(1));
  if (pooling == Pooling::Max) {
    constexpr double kBelowAll = -1e9;  // As in Sentence Transformers.
    return reduce_max(is_real ? select(is_real > 0, states, kBelowAll) : states, {1});
  }
  if (!is_real) return reduce_mean(states, {1});
  return reduce_sum(states * (is_real / maximum(reduce_sum(is_real, {1}), 1)), {1});
}

/// As torch.nn.functional.normalize.
inline Value with_unit_length(Value x) {
  constexpr double kLeastLength = 1e-12;
  return x / maximum(sqrt(reduce_sum(square(x), {1})), kLeastLength);
}

/// Whether it has a vector for each token, or for each place of a feature map.
inline bool can_be_pooled(Value y) {
  const TaskPlan& plan = plan_of(y.graph());
  if (y.rank() < 3 || y.dim(0) != 1 || is_one_row(y)) return false;
  if (!takes_text(plan.options.task))
    return y.rank() == 3 || (y.rank() == 4 && plan.options.pooling != Pooling::Cls);
  const Dim given = y.graph().main.inputs[plan.text_inputs[TaskPlan::kIds]].dim(1);
  const bool has_all_tokens =
      y.dim(1) == given || y.dim(1) == minimum(given, Dim(plan.options.most_tokens));
  return y.rank() == 3 && has_all_tokens && y.dim(2).is_known();
}

inline void add_pooling(Graph& graph, Pooling pooling) {
  constexpr const char* kNames[] = {"the first token", "the mean", "the maximum"};
  const TaskPlan& plan = plan_of(graph);
  keep_outputs(graph, {choose_output(graph, "last_hidden_state token_embeddings", can_be_pooled,
                                     {"to pool"})});
  drop_unread_nodes(graph);
  note(graph,
       {"pooling: ", kNames[static_cast<int>(pooling)], " of ", Quoted{graph.output_ports[0].name},
        plan.options.normalizes_embedding ? ", scaled to a length of 1" : ""});
  Value states = graph.main.outputs[0];
  if (states.rank() == 4)
    states = merge_axes(plan.has_channels_last ? states : channels_last(states), 1, 3);
  graph.builder.origin = graph.arena.make(Origin{"pooling", "Pooling", "onnx2lite"});
  graph.builder.precision = Precision::Delicate;
  const Value embedding = reshape(pooled(states, pooling), {1, states.dim(2)});
  set_outputs(graph, {plan.options.normalizes_embedding ? with_unit_length(embedding) : embedding});
  graph.builder.work_for_no_node();
  graph.output_ports[0] = {"embedding"};
}

inline void prepare_embedder(Graph& graph) {
  const TaskOptions& options = plan_of(graph).options;
  const bool has_states = has_output(graph, can_be_pooled);
  if (options.pooling && has_states) return add_pooling(graph, *options.pooling);
  const auto names = port_names(graph, graph.output_ports);
  // BERT's pooler is trained to tell the next sentence, and few embedders use it.
  const bool is_unclear = takes_text(options.task) && !contains(names, "sentence_embedding") &&
                          contains(names, "pooler_output");
  const bool has_vector = has_output(graph, is_one_row);
  if (has_states && (!has_vector || is_unclear))
    refuse_model(graph,
                 {"needs one vector, but the model gives ", described_outputs(graph),
                  ", and no file beside it says how to pool; give --pooling mean, cls or max",
                  has_vector ? ", or --outputs pooler_output" : ""});
  const bool has_projection = contains(names, "image_embeds") || contains(names, "text_embeds");
  keep_outputs(graph, {choose_output(graph,
                                     has_projection ? "image_embeds text_embeds"
                                                    : "sentence_embedding pooler_output",
                                     is_one_row, {"that is one vector"})});
  set_outputs(graph, {reshape(graph.main.outputs[0], {1, graph.main.outputs[0].size()})});
}

}  // namespace task
ONNX2LITE_DETAIL_END
