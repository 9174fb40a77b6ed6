// The least of the library that some models need, and how it is spelt in C++.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "settings.hpp"

namespace onnx2lite::command {

/// With these a converter writes the command's files, and gives its warnings.
struct Selection {
  std::vector<std::string> ops;         ///< Such as "ops::Conv".
  std::vector<std::string> passes;      ///< Such as "Fuse".
  std::vector<std::string> rules;       ///< Those that apply.
  std::vector<std::string> headers;     ///< The optional ones, such as "calibration".
  std::vector<std::string> statements;  ///< They turn a new `options` into what the flags say.
  bool has_open_sizes = false;
};

/// A Failure if a model is refused.
Selection smallest_selection(const Settings& settings);

/// Assignments to the fields of `options` that are not at their defaults, and comments on what the
/// program must supply.
std::vector<std::string> option_statements(const Settings& settings);

/// Macros, includes, lists and options, to paste into a program.
std::string selection_source(const Selection& selection);

/// The library as one header that holds only the selection. `arguments` go into its first comment.
std::string cut_header(const Selection& selection, Target target,
                       const std::vector<std::string>& arguments);

}  // namespace onnx2lite::command
