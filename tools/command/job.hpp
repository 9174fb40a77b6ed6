// One conversion with what it reads, as the command and the Python package run it.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "files.hpp"
#include "onnx2lite/api/result.hpp"
#include "samples.hpp"
#include "settings.hpp"

namespace onnx2lite::command {

struct SelfTest;

class Job {
 public:
  /// `path` is the model's file or folder, unless `bytes` are given. External data lies beside it.
  Job(Settings settings, const Path& path, std::optional<Bytes> bytes = {});
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job();

  /// Takes the place of the files that the settings name.
  void use_samples(SampleFiles samples);
  void use_report();
  /// `print` gets the graph after each pass, under a heading.
  void dump_ir_to(const std::function<void(const std::string&)>& print);

  /// With no sink the file goes into the result.
  Result<Model> run(Sink* sink);
  /// The lines of a refusal. They name --integer-only if that avoids it.
  std::vector<std::string> errors(const Result<Model>& result) const;

  const Settings& settings() const;
  /// With the callbacks that read the job's files.
  Options& options();
  Bytes model() const;
  /// The same, and the other files of an encoder-decoder.
  std::vector<Bytes> models() const;
  /// Which they are, unless the caller has named the only one, and where a task's settings are
  /// from.
  std::string sources() const;
  /// Lets the pages of weights that have been written leave memory.
  void release(Bytes weights) const;
  /// The files that it reads, and all of the external data that the model names.
  std::vector<Path> inputs() const;
  std::uint64_t sample_count() const;

  /// Lines on XNNPACK's partitions, the samples used and the nodes kept in higher precision, and
  /// those that the settings ask for on the self-test and the layers.
  std::string findings() const;
  /// Null unless the settings ask for one.
  const SelfTest* self_test() const;
  std::string report() const;
  std::string statistics() const;

 private:
  struct Parts;

  std::string calibration_findings() const;
  bool is_cured_by_integer_only(ErrorCode code) const;

  std::unique_ptr<Parts> parts_;
};

}  // namespace onnx2lite::command
