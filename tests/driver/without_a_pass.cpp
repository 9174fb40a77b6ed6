// The command, with a list of passes that lacks the one which $ONNX2LITE_WITHOUT names. This file
// takes the place of tools/command/all_passes.cpp.
#include <cstdlib>

#include "listings.hpp"
#include "onnx2lite/convert.hpp"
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
  const char* name = std::getenv("ONNX2LITE_WITHOUT");
  return table_without(name ? name : "", AllPasses{});
}

std::vector<RuleEntry> all_rules() { return {}; }
std::string rule_table() { return {}; }

}  // namespace onnx2lite::command
