// Errors and warnings as lines for people to read.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "onnx2lite/api/diagnostic.hpp"
#include "onnx2lite/api/view.hpp"

namespace onnx2lite::command {

/// The message without the node that it begins with.
template <class Code>
std::string_view cause_of(const Diagnostic<Code>& diagnostic) {
  if (diagnostic.op_type.empty()) return diagnostic.message;
  return diagnostic.message.substr(std::string_view("node ''").size() + diagnostic.node.size());
}

/// Nodes of one type that have the same cause share a line, which names the first few.
template <class Code>
std::vector<std::string> lines_of(View<Diagnostic<Code>> diagnostics) {
  constexpr std::size_t kMostNamed = 4;
  std::map<std::pair<Code, std::string_view>, std::size_t> group_indices;
  std::vector<std::vector<const Diagnostic<Code>*>> groups;
  for (const Diagnostic<Code>& one : diagnostics) {
    const auto [entry, is_new] =
        group_indices.try_emplace({one.code, cause_of(one)}, groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(&one);
  }
  std::vector<std::string> lines;
  for (const auto& group : groups) {
    std::string line(group[0]->message);
    if (group.size() > 1 && !group[0]->op_type.empty()) {
      line += " (and " + std::to_string(group.size() - 1) + " more: ";
      for (std::size_t i = 1; i < std::min(group.size(), kMostNamed); ++i) {
        // The message has the name with its control characters made harmless.
        const std::string_view quoted =
            group[i]->message.substr(std::string_view("node ").size(), group[i]->node.size() + 2);
        line.append(i > 1 ? ", " : "").append(quoted);
      }
      line += group.size() > kMostNamed ? ", ...)" : ")";
    }
    lines.push_back(line.append(" [").append(name_of(group[0]->code)).append("]"));
  }
  return lines;
}

}  // namespace onnx2lite::command
