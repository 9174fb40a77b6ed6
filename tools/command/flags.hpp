// The command line and Python's keywords, both from the table in flag_table.cpp.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "settings.hpp"

namespace onnx2lite::command {

/// Nothing if the help or the version was asked for, and printed. Throws a Failure on wrong usage.
std::optional<Settings> parse_flags(std::vector<std::string> arguments);

/// A keyword of Python's convert().
struct Keyword {
  std::string name;
  std::string flag;
  std::string type;
  std::optional<bool> default_state;  ///< Of a switch. The other state gives the flag.
};

std::vector<Keyword> python_keywords();

/// Those as the lines of a signature.
std::string python_parameters();

}  // namespace onnx2lite::command
