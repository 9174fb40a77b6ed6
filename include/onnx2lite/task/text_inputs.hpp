// The inputs of the tasks that take text: three of int32, [1, tokens], which BERT's tokenizer fills
// (text_model_utils.cc and bert_preprocessor_calculator.cc).
#pragma once

#include "onnx2lite/primitives/gather.hpp"
#include "onnx2lite/primitives/slice.hpp"
#include "onnx2lite/task/inputs.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace task::text {

/// Transformers' names, for the inputs that are added.
inline constexpr std::string_view kUsualNames[] = {"input_ids", "attention_mask", "token_type_ids"};

/// Other masks may well be 1 for the padding, so only these names are trusted.
inline TaskPlan::TextInput role_of(std::string_view name) {
  if (has_word("attention_mask attention_masks input_mask input_masks mask", name))
    return TaskPlan::kMask;
  const bool are_segments = has_word("token_type_ids input_type_ids type_ids segment_ids", name);
  return are_segments ? TaskPlan::kSegments : TaskPlan::kIds;
}

/// As a tokenizer cuts a long text: the last token is [SEP], and stays.
inline Value truncated(Value tokens, Dim length) {
  if (length == tokens.dim(1)) return tokens;
  return concat({slice_axis(tokens, 1, 0, length - 1), slice_axis(tokens, 1, tokens.dim(1) - 1, 1)},
                1);
}

/// -1 if it stays open. MediaPipe then gives a text at its own length, and else pads or cuts it.
inline int64_t length_for(Graph& graph, const onnx::ValueInfo& input) {
  TaskPlan& plan = plan_of(graph);
  if (!graph.main.inputs.empty()) {
    const Dim first = graph.main.inputs[0].dim(1);
    return first.is_known() ? first.number() : -1;
  }
  plan.has_own_length = input.has_shape && input.shape[1].size > 0;
  int64_t length = pinned_size(graph, input, 1);
  for (const auto& [name, shape] : graph.options().shapes) {
    if (shape.size() == 2 && shape[1] >= 0) length = shape[1];
  }
  const int64_t most = plan.options.most_tokens;
  if (length >= 0 || most == 0) return length;
  const bool stays_open = graph.backend().shapes == Shapes::Computed;
  note_addition(graph,
                {stays_open ? "a cut of longer texts to " : "a fixed length of ", most, " tokens"});
  return stays_open ? -1 : most;
}

inline Value add_input(Graph& graph, InputShapes& shapes, const onnx::ValueInfo& input) {
  TaskPlan& plan = plan_of(graph);
  const Type type = element_type(graph, input.element_type);
  const TaskPlan::TextInput role = role_of(input.name);
  if ((input.has_shape && input.shape.size() != 2) || (role == TaskPlan::kIds && !is_integer(type)))
    refuse_model(graph, {"gives integers of the shape [1, tokens], but ", Quoted{input.name},
                         " is ", type, " with ", input.shape.size(), " axes"});
  if (const int other = plan.text_inputs[role]; other >= 0)
    refuse_model(graph,
                 {"gives input_ids, attention_mask and token_type_ids, and cannot tell what ",
                  Quoted{input.name}, " is beside ", Quoted{graph.input_ports[other].name}});
  plan.text_inputs[role] = graph.main.inputs.size();
  const onnx::Dimension length{length_for(graph, input), "sequence_length"};
  const Value x = add_single_input(graph, shapes, input, Type::Int32, {&length, 1});
  if (type != Type::Int32) note_addition(graph, {"int32 for ", Quoted{input.name}});
  if (x.dim(1) != graph.main.inputs[0].dim(1) || surely_less(x.dim(1), 2))
    refuse_model(graph, {"needs one length of 2 or more for all inputs, but ", Quoted{input.name},
                         " is ", x.shape()});
  assume_at_least(graph, x.dim(1), 2);  // [CLS] and [SEP].
  const bool is_cut = !x.dim(1).is_known() && plan.options.most_tokens > 0;
  return cast(is_cut ? truncated(x, minimum(x.dim(1), Dim(plan.options.most_tokens))) : x, type);
}

inline void check_vocabulary(Graph& graph) {
  const TaskOptions& options = plan_of(graph).options;
  if (options.vocabulary.empty())
    refuse_model(graph, {"needs the vocabulary; put tokenizer.json or vocab.txt beside the model"});
  for (const std::string_view token : {"[CLS]", "[SEP]", "[UNK]"}) {
    if (!any_of(options.vocabulary, [&](std::string_view own) { return own == token; }))
      refuse_model(graph, {"uses the token ", token, ", which the vocabulary lacks"});
  }
  if (options.most_tokens < 0 || options.most_tokens == 1)
    refuse_model(graph, {"needs room for 2 tokens or more, not ", options.most_tokens});
  note_addition(graph, {"a vocabulary of ", options.vocabulary.size(),
                        " tokens; MediaPipe lowers only A to Z, and keeps accents"});
}

/// MediaPipe pads with the id 0, which a model without a mask reads like any other token.
inline void check_padding(Graph& graph) {
  const TaskPlan& plan = plan_of(graph);
  const Value ids = graph.main.inputs[plan.text_inputs[TaskPlan::kIds]];
  const bool is_used_to_it = plan.has_own_length && plan.options.vocabulary[0] == "[PAD]";
  const bool reads_mask = graph.main.inputs[plan.text_inputs[TaskPlan::kMask]]->uses > 0;
  if (reads_mask || !ids.dim(1).is_known() || is_used_to_it) return;
  refuse_model(graph, {"pads each text to ", ids.dim(1),
                       " tokens, but the model reads no attention_mask to leave the padding out"});
}

/// The largest table that the ids pick from is that of the tokens.
inline void check_table(Graph& graph, Value ids) {
  TensorMap<bool> holds_ids(graph);
  holds_ids[ids] = true;
  int64_t rows = 0;
  for (const Node* node : graph.main.nodes) {
    if (!any_of(node->inputs, [&](Value x) { return holds_ids.get(x); })) continue;
    if (node->is(Builtin::Gather) && !holds_ids[node->data()]) {
      const Dim length = node->data().dim(node->option(option::kAxis).integer());
      rows = std::max(rows, length.is_known() ? length.number() : INT64_MAX);
    } else if (node->is(Builtin::Cast) || node->is(Builtin::Sub) || only_copies(*node)) {
      holds_ids.set(node->outputs, is_integer(node->output().type()));
    }
  }
  const auto tokens = static_cast<int64_t>(plan_of(graph).options.vocabulary.size());
  if (rows > 0 && rows < tokens)
    refuse_model(graph, {"has a vocabulary of ", tokens, " tokens, but the model only ", rows});
}

/// Adds those that the model lacks. MediaPipe wants all three declared at one size, even an open
/// one (text_preprocessing_graph.cc), so those that are not read are tied to the ids too.
inline void complete_inputs(Graph& graph) {
  TaskPlan& plan = plan_of(graph);
  const int position = plan.text_inputs[TaskPlan::kIds];
  if (position < 0 || graph.main.inputs[position]->uses == 0)
    refuse_model(graph, {"needs a model that reads the tokens"});
  const Value ids = graph.main.inputs[position];
  check_vocabulary(graph);
  check_table(graph, ids);
  for (const Value x : graph.main.inputs) set_shape(x, ids.shape());
  for (const int role : {TaskPlan::kMask, TaskPlan::kSegments}) {
    if (plan.text_inputs[role] >= 0) continue;
    plan.text_inputs[role] = graph.main.inputs.size();
    set_label(new_input(graph, graph.main, {Type::Int32, ids.shape()}), kUsualNames[role]);
    graph.input_ports.push_back({kUsualNames[role]});
    note_addition(graph,
                  {"the input ", Quoted{kUsualNames[role]}, ", which the model does not read"});
  }
}

}  // namespace task::text
ONNX2LITE_DETAIL_END
