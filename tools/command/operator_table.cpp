#include <algorithm>
#include <sstream>

#include "listings.hpp"
#include "tables.hpp"

namespace onnx2lite::command {

using detail::OpEntry;
using detail::OpInfo;

std::string type_name(const OpInfo& info) {
  return std::string("ops::")
      .append(detail::namespace_of(info.domain))
      .append(info.op_type == detail::kAnyOperator ? "Custom" : info.op_type);
}

std::string operator_table() {
  std::vector<OpEntry> entries(all_ops().begin(), all_ops().end());
  std::sort(entries.begin(), entries.end(), [](const OpEntry& a, const OpEntry& b) {
    return type_name(*a.info) < type_name(*b.info);
  });
  std::ostringstream out;
  out << "| Operator | Opsets | Main builtins | Limits |\n|---|---|---|---|\n";
  for (const OpEntry& entry : entries) {
    const OpInfo& info = *entry.info;
    if (info.op_type == detail::kAnyOperator) continue;
    out << "| " << info.op_type << " | ";
    if (*info.domain != '\0') {
      out << info.domain;
    } else {
      out << info.since << "-" << detail::kNewestOpset;
    }
    out << " | " << (*info.builtins != '\0' ? info.builtins : "none") << " | " << info.limits
        << " |\n";
  }
  return out.str();
}

}  // namespace onnx2lite::command
