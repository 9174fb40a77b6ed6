#include "listings.hpp"
#include "onnx2lite/audio.hpp"
#include "onnx2lite/driver/pass_table.hpp"
#include "onnx2lite/language.hpp"
#include "onnx2lite/self_check.hpp"
#include "onnx2lite/task.hpp"
#include "rule_list.hpp"
#include "tables.hpp"

namespace onnx2lite::command {

detail::Span<const detail::PassEntry> all_passes() {
  return detail::table_of(Join<LanguagePasses, AudioPasses, TaskPasses, SelfCheckedPasses>{});
}

std::vector<RuleEntry> all_rules() {
  std::vector<RuleEntry> rules;
  for_each_rule(
      LanguagePasses{}, [&](std::string_view pass, const char* name, const char* summary) {
        if (!detail::any_of(rules, [&](const RuleEntry& known) { return known.name == name; }))
          rules.push_back({pass, name, summary});
      });
  return rules;
}

std::string rule_table() {
  std::string table = "| Pass | Rule | Does |\n|---|---|---|\n";
  for (const RuleEntry& rule : all_rules()) {
    table.append("| ").append(rule.pass).append(" | `").append(rule.name).append("` | ");
    table.append(rule.summary).append(" |\n");
  }
  return table;
}

}  // namespace onnx2lite::command
