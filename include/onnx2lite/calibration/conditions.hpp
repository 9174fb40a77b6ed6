// What the ranges in saved statistics depend on: some options, and the lengths of sums.
#pragma once

#include <map>
#include <string>

#include "onnx2lite/ir/kinds.hpp"
#include "onnx2lite/ir/node_axes.hpp"
#include "onnx2lite/ir/ports.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The numbers of each flag and input. The flag is "mean", "std", "value" or "state".
using Conditions = std::map<std::pair<std::string, std::string>, std::vector<double>>;

/// What a conversion has, in one spelling: a mean of 0 is none, and 5,5,5 is 5.
inline Conditions conditions_of(const Graph& graph) {
  Conditions conditions;
  const auto add = [&](const char* flag, std::string_view input, const std::vector<float>& numbers,
                       float neutral) {
    if (all_of(numbers, [&](float number) { return number == neutral; })) return;
    const bool are_equal = all_of(numbers, [&](float number) { return number == numbers[0]; });
    conditions[{flag, std::string(input)}].assign(numbers.begin(),
                                                  are_equal ? numbers.begin() + 1 : numbers.end());
  };
  const Options& options = graph.options();
  for (const Port& port : graph.input_ports) {
    if (!port.is_normalized) continue;
    const Normalization& normalization = *setting_for(options.normalizations, port.name);
    add("mean", port.name, normalization.mean, 0);
    add("std", port.name, normalization.deviation, 1);
  }
  for (const Named<double>& pinned : options.values)
    conditions[{"value", pinned.name}] = {pinned.value};
  for (const Named<std::string>& tie : options.states) conditions[{"state", tie.name}] = {};
  return conditions;
}

/// The first entry of `some` that `others` lacks or has with other numbers; null if there is none.
inline const Conditions::value_type* first_difference(const Conditions& some,
                                                      const Conditions& others) {
  for (const auto& entry : some) {
    const auto found = others.find(entry.first);
    if (found == others.end() || found->second != entry.second) return &entry;
  }
  return nullptr;
}

inline void require_same_conditions(Graph& graph, const Conditions& saved,
                                    const Conditions& present) {
  const Conditions::value_type* dropped = first_difference(saved, present);
  const Conditions::value_type* entry = dropped ? dropped : first_difference(present, saved);
  if (!entry) return;
  const std::string_view flag = entry->first.first;
  Text numbers(graph.arena);
  for (const double number : entry->second) numbers.add({numbers.empty() ? " " : ",", number});
  refuse(graph.arena, ErrorCode::InvalidOption,
         {"the statistics were made ", dropped ? "with " : "without ",
          flag == "mean" || flag == "std" ? "--fold-normalization " : "", "--", flag,
          numbers.view(), " for ", Quoted{entry->first.second},
          "; give the flags that they were made with, or calibrate again"});
}

/// Whether the terms come weighted by a softmax, which makes their sum a mean.
inline bool are_shares(Value terms) {
  const auto is_softmax = [](Value x) {
    return before_rearrangements(x).made_by(Builtin::Softmax);
  };
  const Node* weighting = before_rearrangements(terms).made_by(Builtin::Mul);
  return is_softmax(terms) || (weighting && any_of(weighting->inputs, is_softmax));
}

/// How many terms a node adds up. 0 if that is open, or does not change any range.
inline int64_t summed_terms(const Node& node) {
  // The sums within a normalization are divided again.
  if (!is_any_of(node, {Builtin::Sum, Builtin::CumSum}) || node.precision == Precision::Delicate ||
      are_shares(node.data()))
    return 0;
  const Dim count = product(pick(node.data().shape(), worked_axes(node)));
  return count.is_known() ? count.number() : 0;
}

/// A longer sum saturates, and a much shorter one is left with few steps.
inline void require_similar_sum(const Node& node, double measured_terms, const char* advice) {
  const auto terms = static_cast<double>(summed_terms(node));
  if (terms == 0 || measured_terms == 0) return;
  if (terms <= 1.25 * measured_terms && terms >= measured_terms / 4) return;
  refuse(node.graph().arena, ErrorCode::InvalidOption,
         {"the statistics were made with ", measured_terms, " terms in the sum ",
          Quoted{node.origin ? node.origin->name : ""}, ", which now has ", terms, advice});
}

ONNX2LITE_DETAIL_END
