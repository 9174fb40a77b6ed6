#include "job_writer.hpp"

#include "failure.hpp"
#include "firmware.hpp"
#include "listings.hpp"
#include "messages.hpp"
#include "onnx2lite/driver/backends.hpp"
#include "tflite_file.hpp"

namespace onnx2lite::command {
namespace {

using std::filesystem::u8path;

Path header_of(Path source) { return source.replace_extension(".h"); }

}  // namespace

class JobWriter::ModelSink final : public Sink {
 public:
  ModelSink(JobWriter& writer, Sink* copy) : writer_(writer), copy_(copy) {}

  bool begin(std::uint64_t size) override {
    const Settings& settings = writer_.settings_;
    writer_.file_size_ = size;
    if (!settings.output.empty() && !settings.is_dry_run)
      file_ = &writer_.outputs_.open(u8path(settings.output));
    return !copy_ || copy_->begin(size);
  }

  bool write(Bytes bytes) override {
    if (file_) file_->write(bytes);
    return !copy_ || copy_->write(bytes);
  }

  void done_with(Bytes weights) override { writer_.job_.release(weights); }

 private:
  JobWriter& writer_;
  Sink* copy_;
  OutputFile* file_ = nullptr;
};

JobWriter::JobWriter(Job& job) : job_(job), settings_(job.settings()) {
  const Path source = u8path(settings_.c_source);
  const auto add = [this](const std::string& path) {
    if (!path.empty()) paths_.push_back(u8path(path));
  };
  if (!settings_.is_dry_run && !is_tflite(job.model())) add(settings_.output);
  if (emits_c()) paths_.insert(paths_.end(), {source, header_of(source)});
  add(settings_.report);
  add(settings_.saved_statistics);
  add(settings_.cut_header);
  if (!paths_.empty()) check_outputs(paths_, job.inputs());
  if (emits_c()) {
    check_source_name(source);
    check_is_ours(source);
    check_is_ours(header_of(source));
  }
}

bool JobWriter::writes_to_standard_output() const {
  return std::any_of(paths_.begin(), paths_.end(), is_standard_output);
}

bool JobWriter::wraps_tflite() const {
  return !settings_.c_source.empty() && is_tflite(job_.model());
}

std::string JobWriter::wrap_tflite() {
  if (settings_.adds_self_test || settings_.lists_layers)
    throw Failure(std::string(settings_.adds_self_test ? "--self-test" : "--layers") +
                      " needs the ONNX model: a TFLite file is only wrapped, and not analyzed",
                  Failure::kWrongUsage);
  if (settings_.has_metadata())
    throw Failure("--task and --labels need the ONNX model: a TFLite file is only wrapped",
                  Failure::kWrongUsage);
  const TfliteFile file(job_.model());
  if (emits_c()) write_firmware(file.model);
  outputs_.commit();
  return summary(file.model, file.model.size);
}

Result<Model> JobWriter::convert(Sink* copy) {
  if (!settings_.report.empty()) job_.use_report();
  ModelSink sink(*this, settings_.is_dry_run ? nullptr : copy);
  // The source is made from the whole file, so that cannot be streamed.
  Result<Model> result = job_.run(emits_c() ? nullptr : &sink);
  if (result && emits_c()) {
    sink.begin(result->size);
    sink.write(result->bytes);
  }
  return result;
}

std::vector<std::string> JobWriter::warnings(const Result<Model>& result) const {
  std::vector<std::string> lines = lines_of(result.warnings());
  if (result && emits_c() && detail::Backends::of(settings_.options.target).is_compiled)
    lines.push_back("this source runs on the CPU alone. For the NPU, compile " +
                    (settings_.output.empty() ? "the model" : settings_.output) +
                    " with Vela, and give Vela's file to --emit-c [runs_on_cpu]");
  return lines;
}

void JobWriter::commit(const Result<Model>& result) {
  if (!result) outputs_.discard();
  if (result && emits_c()) write_firmware(*result);
  if (!settings_.report.empty()) outputs_.open(u8path(settings_.report)).write(job_.report());
  if (result && !settings_.saved_statistics.empty())
    outputs_.open(u8path(settings_.saved_statistics)).write(job_.statistics());
  outputs_.commit();
}

void JobWriter::write_firmware(const Model& model) {
  const Path source = u8path(settings_.c_source);
  const FirmwareSources sources = firmware_sources(model, source, job_.self_test());
  outputs_.open(source).write(sources.source);
  outputs_.open(header_of(source)).write(sources.header);
}

}  // namespace onnx2lite::command
