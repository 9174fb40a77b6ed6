// The outputs of classifiers and segmenters. MediaPipe takes their numbers for probabilities.
#pragma once

#include "onnx2lite/analysis/ranges.hpp"
#include "onnx2lite/analysis/sources.hpp"
#include "onnx2lite/primitives/functions.hpp"
#include "onnx2lite/primitives/softmax.hpp"
#include "onnx2lite/task/feature_maps.hpp"
#include "onnx2lite/task/outputs.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace task {

/// The rounding of a quantized model may leave them a step outside.
inline bool are_fractions(Value x) { return proved_range(x).lies_within({-0.01, 1.01}); }

/// What `x` is a cast, reshape or transpose of, however many there are.
inline Value before_casts_and_rearrangements(Value x) {
  x = before_rearrangements(x);
  while (x.made_by(Builtin::Cast)) x = before_rearrangements(x->producer->data());
  return x;
}

/// Whether it is a softmax or sigmoid that is spelt out, as exp(x) / sum or 1 / (1 + exp(-x)).
inline bool is_spelt_probability(Value y) {
  const auto is_exp = [](Value x) { return before_rearrangements(x).made_by(Builtin::Exp); };
  y = before_casts_and_rearrangements(y);
  if (const Node* power = is_exp(y))
    return before_rearrangements(power->data()).made_by(Builtin::LogSoftmax);
  const Node* quotient = y.made_by(Builtin::Div);
  const Node* total = quotient ? before_rearrangements(quotient->rhs())->producer : nullptr;
  if (!total) return false;
  if (total->is(Builtin::Sum)) return is_exp(quotient->lhs()) && is_exp(total->data());
  return total->is(Builtin::Add) && is_all(quotient->lhs(), 1) && any_of(total->inputs, is_exp);
}

/// Whether it may make probabilities.
inline bool squashes(const Node& node) {
  if (node.is(Builtin::Div)) {
    const bool are_shares = !node.rhs()->constant && !proved_range(node.lhs()).may_be_below(0);
    return are_shares || before_rearrangements(node.rhs()).made_by(Builtin::Sum);
  }
  return is_any_of(node, {Builtin::Softmax, Builtin::Logistic, Builtin::Exp});
}

/// Whether a result that holds probabilities may have them from this operand. A layer makes logits,
/// unless it mixes those of a softmax, or has no negative weight, as a blur has none. The range of
/// a whole tensor is a layer's scale.
inline bool hands_on_scores(const Node& node, int operand) {
  if (is_any_of(node, {Builtin::ReduceMax, Builtin::ReduceMin})) return node.output().size() != 1;
  const std::optional<Weighted> layer = weighted(node);
  if (!layer) return true;
  const Value weights = node.inputs[layer->weights];
  if (!weights->constant || operand != layer->data) return false;
  return before_rearrangements(node.inputs[operand]).made_by(Builtin::Softmax) ||
         !proved_range(weights).may_be_below(0);
}

/// The first node after the last layers that squashes, or null.
inline const Node* squashing_before(Value y) {
  Graph& graph = y.graph();
  const Span<bool> is_source = graph.arena.array<bool>(graph.tensor_count);
  is_source[y->id] = true;
  mark_sources(graph, is_source, [](const Node& node, int i) { return hands_on_scores(node, i); });
  const Node* first = nullptr;
  for_each_node(graph.main, [&](const Node& node) {
    if (!first && is_source[node.output()->id] && squashes(node)) first = &node;
  });
  return first;
}

inline const char* name_of_activation(Scores scores) {
  return scores == Scores::Softmax ? "a softmax" : "a sigmoid";
}

/// What the first output needs to hold probabilities of so many classes.
inline Scores missing_activation(Graph& graph, int64_t classes) {
  drop_unread_nodes(graph);
  const Value y = graph.main.outputs[0];
  const std::optional<Scores> given = plan_of(graph).options.scores;
  const Node* squashing = squashing_before(y);
  if ((are_fractions(y) && (squashing || !given)) || is_spelt_probability(y)) {
    const Scores own =
        squashing && squashing->is(Builtin::Logistic) ? Scores::Sigmoid : Scores::Softmax;
    if (squashing && given && given != Scores::Raw && given != own)
      warn(graph, WarningCode::OptionIgnored,
           {name_of_activation(*given), " is not added, since ", Quoted{graph.output_ports[0].name},
            " holds probabilities already"});
    return Scores::Raw;
  }
  if (classes == 1 && given == Scores::Softmax)
    refuse_model(graph, {"has one class, whose softmax is always 1; give --scores sigmoid or raw"});
  if (given) return *given;
  if (squashing) {
    graph.builder.work_for(*squashing);
    refuse_model(graph, {"cannot tell whether ", Quoted{graph.output_ports[0].name},
                         " holds logits; give --scores softmax or sigmoid if it does, and else "
                         "--scores raw"});
  }
  return classes == 1 ? Scores::Sigmoid : Scores::Softmax;
}

/// For a head that applies the activation itself.
inline void plan_activation(Graph& graph, int64_t classes) {
  const Scores scores = plan_of(graph).scores = missing_activation(graph, classes);
  if (scores != Scores::Raw)
    note_addition(graph,
                  {name_of_activation(scores), " after ", Quoted{graph.output_ports[0].name}});
}

/// The classes are on the last axis.
inline Value activated(Value logits, Scores scores) {
  if (scores == Scores::Raw) return logits;
  return scores == Scores::Softmax ? softmax(logits, logits.rank() - 1) : sigmoid(logits);
}

inline void add_activation(Graph& graph) {
  set_outputs(graph, {activated(graph.main.outputs[0], plan_of(graph).scores)});
}

/// Whether all elements lie along one axis, so that they can become [1, size].
inline bool is_one_row(Value y) {
  return y.size().is_known() && (y.size() == 1 || contains(y.shape(), y.size()));
}

inline void prepare_classifier(Graph& graph) {
  static constexpr std::string_view kNames[] = {"scores"};
  TaskPlan& plan = plan_of(graph);
  const int64_t classes = label_count(graph);
  const auto fits = [&](Value y) { return is_one_row(y) && y.size() == classes; };
  keep_outputs(graph, {choose_output(graph, "logits", fits,
                                     {"with a score for each of the ", classes, " labels"})});
  set_outputs(graph, {reshape(graph.main.outputs[0], {1, classes})});
  plan_activation(graph, classes);
  if (plan.scores == Scores::Raw) return;
  plan.add_head = add_activation;
  plan.output_names = {kNames, 1};
}

/// A model that gives the best class of each pixel has their scores before that.
inline void undo_choice_of_classes(Graph& graph) {
  Value& y = graph.main.outputs[0];
  const Node* best = before_casts_and_rearrangements(y).made_by(Builtin::ArgMax);
  if (graph.main.outputs.size() > 1 || !best) return;
  y = best->data();
  note_addition(graph,
                {"the scores of which ", Quoted{graph.output_ports[0].name}, " is the best class"});
}

/// Where nothing shows it, it is the axis of the input's colours. -1 if it has another size.
inline int class_axis_of(Value y, int64_t classes) {
  const int usual = plan_of(y.graph()).has_channels_last ? 3 : 1;
  if (!y.size().is_known() || y.rank() < 3 || y.rank() > 4 || y.dim(0) != 1) return -1;
  if (y.rank() == 3) return classes == 1 ? usual : -1;
  const int axis = channel_axis_of(y).value_or(usual);
  return y.dim(axis) == classes ? axis : -1;
}

/// MediaPipe takes the last axis for the classes, whatever it is. It applies the activation itself,
/// and has a byte for a pixel's class (tensors_to_segmentation_calculator.cc).
inline void prepare_segmenter(Graph& graph) {
  constexpr int64_t kMostClasses = 256;
  TaskPlan& plan = plan_of(graph);
  const int64_t classes = label_count(graph);
  if (classes > kMostClasses)
    refuse_model(graph, {"tells ", kMostClasses, " classes apart at most, not ", classes});
  undo_choice_of_classes(graph);
  const auto fits = [&](Value y) { return class_axis_of(y, classes) >= 0; };
  keep_outputs(graph, {choose_output(graph, "logits out", fits,
                                     {"with a map for each of the ", classes, " labels"})});
  const Value maps = graph.main.outputs[0];
  const int axis = class_axis_of(maps, classes);
  if (maps.rank() == 3) set_outputs(graph, {unsqueeze(maps, axis)});
  graph.output_ports[0].is_channels_last = axis == 1;
  plan.scores = missing_activation(graph, classes);
  if (plan.scores != Scores::Raw)
    note_addition(graph, {name_of_activation(plan.scores), ", which MediaPipe applies"});
}

}  // namespace task
ONNX2LITE_DETAIL_END
