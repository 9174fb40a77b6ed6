// Text about the converter and its results.
#pragma once

#include <string>
#include <vector>

#include "onnx2lite/api/result.hpp"
#include "settings.hpp"

namespace onnx2lite::command {

/// A name from a model, without control characters.
std::string printable(std::string_view name);

/// The inputs, outputs, operators and size, in a few lines.
std::string summary(const Model& model, std::uint64_t file_size);

/// The lines that follow it for one of several signatures. It has told of the first already.
std::string signature_summary(std::string_view name, bool is_first, View<TensorDescription> inputs,
                              View<TensorDescription> outputs);

/// A Markdown table of every operator.
std::string operator_table();

struct RuleEntry {
  std::string_view pass;  ///< The first that applies it.
  std::string_view name;
  std::string_view summary;
};

std::vector<RuleEntry> all_rules();

/// A Markdown table of those.
std::string rule_table();

}  // namespace onnx2lite::command
