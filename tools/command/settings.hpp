// What the flags ask for: the library's options, and the work around a conversion.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "onnx2lite/api/options.hpp"
#include "onnx2lite/calibration/method.hpp"
#include "onnx2lite/task/options.hpp"

namespace onnx2lite::command {

/// Paths are UTF-8, and empty if they are not given.
struct Settings {
  Options options;
  std::vector<std::string> models;

  // The files to write.
  std::string output;
  std::string report;
  std::string c_source;
  std::string saved_statistics;
  bool adds_self_test = false;
  bool writes_litert_lm = false;
  bool is_dry_run = false;

  // Calibration.
  std::string samples;
  RangeMethod range_method = RangeMethod::LeastError;
  std::optional<double> target_sqnr;
  std::optional<unsigned> threads;
  bool corrects_biases = true;
  Normalization normalization;  ///< For images, unless it is folded into the model.
  bool folds_normalization = false;

  bool reads_audio_options = false;        ///< From the model's folder.
  std::optional<std::int64_t> new_tokens;  ///< For a file that generates them in one call.

  // MediaPipe.
  TaskOptions task;  ///< As far as the flags give it.
  std::string labels;

  // What is printed and checked.
  bool is_quiet = false;
  bool lists_layers = false;
  bool dumps_ir = false;
  bool verifies = false;

  // Listings, which take the place of a conversion.
  bool lists_ops = false;
  bool lists_rules = false;
  bool lists_keywords = false;
  bool emits_opset = false;
  std::string cut_header;

  /// Whether the flags ask for a task, or for labels.
  bool has_metadata() const { return task.task != Task::None || !labels.empty(); }

  bool has_normalization() const {
    return !normalization.mean.empty() || !normalization.deviation.empty();
  }
};

}  // namespace onnx2lite::command
