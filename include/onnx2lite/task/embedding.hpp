// The output of an embedder. MediaPipe takes all of its numbers for one vector, so it is pooled.
#pragma once

#include "onnx2lite/task/outputs.hpp"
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

/// As [1, places, channels].
inline Value places_of(Value map) {
  const std::optional<int> axis = channel_axis_of(map);
  if (!axis)
    refuse_model(map.graph(), {"cannot tell which axis of ", map.shape(),
                               " has the channels; export the model with its pooling"});
  return merge_axes(axis == 3 ? map : channels_last(map), 1, 3);
}

/// Gives the embedding a node of its own, by which calibration knows its steps.
inline void set_embedding(Graph& graph, FunctionRef<Value()> pool) {
  const bool normalizes = plan_of(graph).options.normalizes_embedding;
  if (normalizes) note_addition(graph, {"scaling to a length of 1"});
  graph.builder.origin = graph.arena.make(Origin{"pooling", "Pooling", "onnx2lite"});
  graph.builder.precision = Precision::Delicate;
  set_outputs(graph, {normalizes ? with_unit_length(pool()) : pool()});
  graph.builder.work_for_no_node();
}

inline void add_pooling(Graph& graph, Pooling pooling) {
  constexpr const char* kNames[] = {"the first token", "the mean", "the maximum"};
  keep_outputs(graph, {choose_output(graph, "last_hidden_state token_embeddings", can_be_pooled,
                                     {"to pool"})});
  drop_unread_nodes(graph);
  if (takes_text(plan_of(graph).options.task)) text::check_padding(graph);
  note_addition(graph, {"pooling: ", kNames[static_cast<int>(pooling)], " of ",
                        Quoted{graph.output_ports[0].name}});
  const Value y = graph.main.outputs[0];
  const Value states = y.rank() == 4 ? places_of(y) : y;
  set_embedding(graph, [&] { return reshape(pooled(states, pooling), {1, states.dim(2)}); });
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
    refuse_model(graph, {"needs one vector, but the model gives ", described_outputs(graph),
                         ", and its pooling is not known; give --pooling mean, cls or max",
                         has_vector ? ", or --outputs pooler_output" : ""});
  const bool has_projection = contains(names, "image_embeds") || contains(names, "text_embeds");
  keep_outputs(graph, {choose_output(graph,
                                     has_projection ? "image_embeds text_embeds"
                                                    : "sentence_embedding pooler_output",
                                     is_one_row, {"that is one vector"})});
  const Value vector = reshape(graph.main.outputs[0], {1, graph.main.outputs[0].size()});
  const std::string_view name = graph.output_ports[0].name;
  if (options.pooling && name == "pooler_output" && graph.options().outputs.empty())
    refuse_model(graph, {"is to pool, but the model gives only 'pooler_output'; export it with "
                         "last_hidden_state, or give --outputs pooler_output"});
  if (options.pooling)
    warn(graph, WarningCode::OptionIgnored, {Quoted{name}, " is one vector, so it is not pooled"});
  if (name == "pooler_output") return set_outputs(graph, {vector});
  set_embedding(graph, [&] { return vector; });
}

}  // namespace task
ONNX2LITE_DETAIL_END
