#include "run.hpp"

#include <list>

#include "failure.hpp"
#include "job.hpp"
#include "listings.hpp"
#include "messages.hpp"

namespace onnx2lite::command {
namespace {

using std::filesystem::u8path;

void print(std::FILE* stream, std::string_view text) { FileSink(stream).write(text); }

template <class Code>
void print_all(const char* kind, View<Diagnostic<Code>> diagnostics) {
  for (const std::string& line : lines_of(diagnostics))
    print(stderr, std::string("onnx2lite: ").append(kind).append(": ").append(line).append("\n"));
}

/// The files of one run. None appears before all are written, and none may be an input.
class Outputs {
 public:
  explicit Outputs(const Job& job) : job_(job) {}

  OutputFile& open(const Path& path) {
    if (job_.reads(path)) throw Failure("cannot write " + path.u8string() + ": it is an input");
    if (detail::any_of(paths_, [&](const Path& other) { return is_same_file(other, path); }))
      throw Failure("two outputs go to " + path.u8string());
    paths_.push_back(path);
    return files_.emplace_back(path);
  }

  void commit() {
    for (OutputFile& file : files_) file.close();
    for (OutputFile& file : files_) file.commit();
  }

 private:
  const Job& job_;
  std::vector<Path> paths_;
  std::list<OutputFile> files_;
};

/// With no path, the bytes go nowhere.
class ModelSink final : public Sink {
 public:
  ModelSink(const Job& job, Outputs& outputs, Path path)
      : job_(job), outputs_(outputs), path_(std::move(path)) {}

  bool begin(std::uint64_t /*size*/) override {
    if (!path_.empty()) file_ = &outputs_.open(path_);
    return true;
  }

  bool write(Bytes bytes) override {
    if (file_) file_->write(bytes);
    return true;
  }

  void done_with(Bytes weights) override { job_.release(weights); }

 private:
  const Job& job_;
  Outputs& outputs_;
  Path path_;
  OutputFile* file_ = nullptr;
};

void show_progress(const Progress& progress, std::uint64_t total) {
  constexpr std::size_t kWidth = 30;
  if (progress.stage != "calibrate" || total == 0) return;
  const auto filled = static_cast<std::size_t>(std::min(progress.done, total) * kWidth / total);
  const std::string line = "calibrating [" + std::string(filled, '#') +
                           std::string(kWidth - filled, ' ') + "] " +
                           std::to_string(progress.done) + "/" + std::to_string(total);
  print(stderr, "\r" + (progress.done < total ? line : std::string(line.size(), ' ') + "\r"));
}

Path output_path(const Settings& settings) {
  Path model = u8path(settings.models[0]);
  if (settings.output.empty() && model == "-" && !settings.is_dry_run)
    throw Failure("a model from the standard input needs -o", Failure::kWrongUsage);
  return settings.output.empty() ? model.replace_extension(".tflite") : u8path(settings.output);
}

int convert_model(const Settings& settings) {
  if (settings.models.size() != 1)
    throw Failure("give one model to convert; see --help", Failure::kWrongUsage);
  const Path output = output_path(settings);
  Job job(settings, u8path(settings.models[0]));
  if (!settings.report.empty()) job.use_report();
  if (settings.dumps_ir)
    job.options().dump_ir = [](std::string_view stage, std::string_view text) {
      print(stdout, std::string("== ").append(stage).append("\n").append(text));
    };
  if (!settings.is_quiet && is_terminal(stderr))
    job.options().progress = [&](const Progress& progress) {
      show_progress(progress, job.sample_count());
      return true;
    };

  Outputs outputs(job);
  ModelSink sink(job, outputs, settings.is_dry_run ? Path() : output);
  const bool emits_c = !settings.c_source.empty() && !settings.is_dry_run;
  const Result<Model> result = job.run(emits_c ? nullptr : &sink);
  print_all("warning", result.warnings());
  print_all("error", result.errors());
  if (!result) {
    Outputs report_only(job);
    if (!settings.report.empty()) report_only.open(u8path(settings.report)).write(job.report());
    report_only.commit();
    return Failure::kRefused;
  }
  if (emits_c) {
    Path source = u8path(settings.c_source);
    const FirmwareSources sources =
        firmware_sources(*result, result->bytes, source.stem().u8string());
    outputs.open(output).write(result->bytes);
    outputs.open(source).write(sources.source);
    outputs.open(source.replace_extension(".h")).write(sources.header);
  }
  if (!settings.report.empty()) outputs.open(u8path(settings.report)).write(job.report());
  if (!settings.saved_statistics.empty())
    outputs.open(u8path(settings.saved_statistics)).write(job.statistics());
  outputs.commit();
  const bool is_piped = is_same_file(output, "/dev/stdout");
  if (!settings.is_quiet)
    print(is_piped ? stderr : stdout, (settings.is_dry_run ? "would write " : "wrote ") +
                                          output.u8string() + "\n" + summary(*result));
  return 0;
}

}  // namespace

int run(const std::vector<std::string>& arguments) {
  try {
    const std::optional<Settings> settings = parse_flags(arguments);
    if (settings && !settings->lists_ops && !settings->emits_opset) return convert_model(*settings);
    if (settings && settings->emits_opset && settings->models.empty())
      throw Failure("--emit-opset needs one model or more", Failure::kWrongUsage);
    if (settings)
      print(stdout, settings->lists_ops ? operator_table() : smallest_selection(*settings));
    return 0;
  } catch (const std::exception& error) {
    print(stderr, std::string("onnx2lite: error: ") + error.what() + "\n");
    const auto* failure = dynamic_cast<const Failure*>(&error);
    return failure ? failure->status : Failure::kRefused;
  }
}

}  // namespace onnx2lite::command
