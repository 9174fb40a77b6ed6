// The rules and cures of a list of passes.
#pragma once

#include "onnx2lite/api/selection.hpp"
#include "onnx2lite/rewrite/rules.hpp"

namespace onnx2lite::command {

using RuleVisitor =
    detail::FunctionRef<void(std::string_view pass, const char* name, const char* summary)>;

template <class T>
auto visit_rules_of(RuleVisitor visit, int /*preferred*/) -> decltype(void(T::rules)) {
  for (const detail::Rules group : T::rules) {
    for (const detail::Rule& rule : group) visit(T::name, rule.name, rule.summary);
  }
}
template <class T>
void visit_rules_of(RuleVisitor /*visit*/, ...) {}

template <class T>
auto visit_cures_of(RuleVisitor visit, int /*preferred*/) -> decltype(void(T::faults)) {
  for (const auto& fault : T::faults) visit(T::name, fault.name, fault.summary);
}
template <class T>
void visit_cures_of(RuleVisitor /*visit*/, ...) {}

/// A name comes once for each form of its rule, and for each pass that has it.
template <class... List>
void for_each_rule(const Passes<List...>& /*list*/, RuleVisitor visit) {
  ((visit_rules_of<List>(visit, 0), visit_cures_of<List>(visit, 0)), ...);
}

}  // namespace onnx2lite::command
