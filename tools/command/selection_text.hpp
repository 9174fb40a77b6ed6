// What --emit-opset and --emit-header both write.
#pragma once

#include "selection.hpp"

namespace onnx2lite::command {

/// As "Passes<passes::A, passes::B>", for the list "Passes" and the prefix "passes::".
inline std::string type_list(const std::string& list, const std::string& prefix,
                             const std::vector<std::string>& names) {
  std::string members;
  for (const std::string& name : names)
    members.append(members.empty() ? "" : ", ").append(prefix).append(name);
  return list + "<" + members + ">";
}

/// Of a function that returns the options.
inline std::string options_body(const Selection& selection) {
  std::string body = "{\n  onnx2lite::Options options;\n";
  for (const std::string& line : selection.statements) body.append("  ").append(line).append("\n");
  return body + "  return options;\n}\n";
}

}  // namespace onnx2lite::command
