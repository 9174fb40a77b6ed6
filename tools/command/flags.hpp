// The command line.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "onnx2lite/api/options.hpp"
#include "onnx2lite/calibration/method.hpp"

namespace onnx2lite::command {

/// Paths are UTF-8, and empty if they are not given.
struct Settings {
  Options options;
  std::vector<std::string> models;
  std::string output;
  std::string report;
  std::string c_source;
  std::string samples;
  std::string saved_statistics;
  std::optional<double> target_sqnr;
  RangeMethod range_method = RangeMethod::LeastError;
  Normalization normalization;  ///< For images, or with `folds_normalization` for the model.
  bool folds_normalization = false;
  bool corrects_biases = true;

  bool writes_litert_lm = false;
  bool is_dry_run = false;
  bool is_quiet = false;
  bool dumps_ir = false;
  bool verifies = false;
  bool lists_ops = false;
  bool emits_opset = false;
};

/// Nothing if the help or the version was asked for, and printed. Throws a Failure on wrong usage.
std::optional<Settings> parse_flags(std::vector<std::string> arguments);

bool is_flag(const std::string& name);

}  // namespace onnx2lite::command
