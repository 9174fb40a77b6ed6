// The command with other passes: without the one that $ONNX2LITE_WITHOUT names, or with the fault
// that $ONNX2LITE_FAULT names. This file takes the place of tools/command/all_passes.cpp.
#include <cstdlib>

#include "../self_check/planted_faults.hpp"
#include "listings.hpp"
#include "onnx2lite/self_check.hpp"
#include "tables.hpp"

namespace onnx2lite::command {
namespace {

template <class... List>
detail::Span<const detail::PassEntry> table_without(std::string_view name, Passes<List...> all) {
  detail::Span<const detail::PassEntry> table = detail::table_of(all);
  ((table = List::name == name ? detail::table_of(Without<AllPasses, Passes<List>>{}) : table),
   ...);
  return table;
}

}  // namespace

detail::Span<const detail::PassEntry> all_passes() {
  if (const char* fault = std::getenv("ONNX2LITE_FAULT")) {
    static const std::vector<detail::PassEntry> faulty =
        planted::with_fault(fault, detail::table_of(SelfCheckedPasses{}));
    return faulty;
  }
  const char* name = std::getenv("ONNX2LITE_WITHOUT");
  return table_without(name ? name : "", AllPasses{});
}

std::vector<RuleEntry> all_rules() { return {{"Planted", planted::kRule, ""}}; }
std::string rule_table() { return {}; }

}  // namespace onnx2lite::command
