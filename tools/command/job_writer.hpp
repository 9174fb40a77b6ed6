// Runs a job and writes the files that its settings name, for the command and for Python.
#pragma once

#include <string>
#include <vector>

#include "job.hpp"
#include "outputs.hpp"

namespace onnx2lite::command {

class JobWriter {
 public:
  /// Fails before the work if one of the files could not be written, or must not be.
  explicit JobWriter(Job& job);

  bool writes_to_standard_output() const;

  /// Whether the model is a TFLite file already, which only gets its source.
  bool wraps_tflite() const;
  /// Writes that source, and gives the file's summary.
  std::string wrap_tflite();

  /// The model's bytes also go to `copy`, unless it is a dry run. No file appears yet.
  Result<Model> convert(Sink* copy = nullptr);
  /// Those of the conversion and of its files, as lines.
  std::vector<std::string> warnings(const Result<Model>& result) const;
  /// Makes all files appear, or after a refusal the report alone.
  void commit(const Result<Model>& result);

  /// Of the converted file, with its container if it has one.
  std::uint64_t file_size() const { return file_size_; }

 private:
  class ModelSink;

  bool emits_c() const { return !settings_.c_source.empty() && !settings_.is_dry_run; }
  void write_firmware(const Model& model);

  Job& job_;
  const Settings& settings_;
  std::vector<Path> paths_;
  Outputs outputs_;
  std::uint64_t file_size_ = 0;
};

}  // namespace onnx2lite::command
