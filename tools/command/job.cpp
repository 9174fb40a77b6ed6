#include "job.hpp"

#include "failure.hpp"
#include "onnx2lite/calibration_json.hpp"
#include "onnx2lite/ir/verify.hpp"
#include "onnx2lite/report.hpp"
#include "tables.hpp"

namespace onnx2lite::command {

struct Job::Parts {
  Parts(Settings given, Path file)
      : settings(std::move(given)),
        path(std::move(file)),
        external(path.has_parent_path() ? path.parent_path() : ".") {}

  void calibrate_with(Calibration fresh) {
    calibration = std::move(fresh);
    calibration.method = settings.range_method;
    calibration.corrects_biases = settings.corrects_biases;
    settings.options.calibration = &calibration;
  }

  Settings settings;
  Path path;
  std::optional<InputFile> file;
  Bytes model;
  ExternalFiles external;
  SampleFiles samples;
  Calibration calibration;
  Report report;
};

Job::Job(Settings settings, const Path& path, std::optional<Bytes> bytes)
    : parts_(std::make_unique<Parts>(std::move(settings), path)) {
  Parts& parts = *parts_;
  parts.model = bytes ? *bytes : parts.file.emplace(path).bytes();
  if (!path.empty())
    options().external_data = [&parts](std::string_view location) {
      return parts.external.find(location);
    };
  const Path samples = std::filesystem::u8path(parts.settings.samples);
  const Normalization& normalization = parts.settings.normalization;
  if (std::filesystem::is_directory(samples)) {
    use_samples(read_images(samples, normalization));
  } else if (!normalization.mean.empty() || !normalization.deviation.empty()) {
    throw Failure(
        "--mean and --std need a folder of images as --calibration, or --fold-normalization",
        Failure::kWrongUsage);
  } else if (samples.extension() == ".json" || samples.extension() == ".JSON") {
    const InputFile file(samples);
    std::string cause;
    std::optional<Calibration> saved = calibration_from_json(
        {reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()}, cause);
    if (!saved) throw Failure("cannot use the statistics in " + samples.u8string() + ": " + cause);
    parts.calibrate_with(std::move(*saved));
  } else if (!samples.empty()) {
    use_samples(read_arrays(samples));
  }
}

Job::~Job() = default;

void Job::use_samples(SampleFiles samples) {
  parts_->samples = std::move(samples);
  parts_->calibrate_with(Calibration(parts_->samples.source));
}

void Job::use_report() { options().observer = &parts_->report; }

Result<Model> Job::run(Sink* sink) {
  return detail::Conversion(options(), parts_->settings.verifies ? detail::verify : nullptr)
      .run(model(), sink, all_ops(), all_passes());
}

Options& Job::options() { return parts_->settings.options; }
Bytes Job::model() const { return parts_->model; }

void Job::release(Bytes weights) const {
  if (parts_->file) parts_->file->release(weights);
  parts_->external.release(weights);
}

bool Job::reads(const Path& path) const {
  std::vector<Path> paths = parts_->external.paths();
  paths.push_back(parts_->path);
  paths.push_back(std::filesystem::u8path(parts_->settings.samples));
  return detail::any_of(
      paths, [&](const Path& read) { return !read.empty() && is_same_file(read, path); });
}

std::uint64_t Job::sample_count() const { return *parts_->samples.count; }
std::string Job::report() const { return parts_->report.text(); }
std::string Job::statistics() const { return calibration_to_json(parts_->calibration); }

}  // namespace onnx2lite::command
