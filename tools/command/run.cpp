#include "run.hpp"

#include "failure.hpp"
#include "job.hpp"
#include "listings.hpp"
#include "messages.hpp"
#include "outputs.hpp"
#include "tflite_file.hpp"

namespace onnx2lite::command {
namespace {

using std::filesystem::u8path;

void print(std::FILE* stream, std::string_view text) { FileSink(stream).write(text); }

template <class Code>
void print_all(const char* kind, View<Diagnostic<Code>> diagnostics) {
  for (const std::string& line : lines_of(diagnostics))
    print(stderr, std::string("onnx2lite: ").append(kind).append(": ").append(line).append("\n"));
}

/// With no path, the bytes go nowhere.
class ModelSink final : public Sink {
 public:
  ModelSink(const Job& job, Outputs& outputs, Path path)
      : job_(job), outputs_(outputs), path_(std::move(path)) {}

  bool begin(std::uint64_t total) override {
    size = total;
    if (!path_.empty()) file_ = &outputs_.open(path_);
    return true;
  }

  bool write(Bytes bytes) override {
    if (file_) file_->write(bytes);
    return true;
  }

  void done_with(Bytes weights) override { job_.release(weights); }

  std::uint64_t size = 0;  ///< With the container, if there is one.

 private:
  const Job& job_;
  Outputs& outputs_;
  Path path_;
  OutputFile* file_ = nullptr;
};

/// A bar for the stages that take long, which the next stage wipes out.
class ProgressBar {
 public:
  explicit ProgressBar(const Job& job) : job_(&job) {}

  bool operator()(const Progress& progress) {
    constexpr std::size_t kWidth = 30;
    const bool is_calibrating = progress.stage == "calibrate";
    const std::uint64_t total = is_calibrating                ? job_->sample_count()
                                : progress.stage == "measure" ? progress.total
                                                              : 0;
    std::string line;
    if (total > 0) {
      const std::uint64_t done = std::min(progress.done, total);
      const auto filled = static_cast<std::size_t>(done * kWidth / total);
      line = (is_calibrating ? "calibrating [" : "measuring [") + std::string(filled, '#') +
             std::string(kWidth - filled, ' ') + "] " + std::to_string(done) + "/" +
             std::to_string(total);
    }
    if (shown_ > line.size()) print(stderr, "\r" + std::string(shown_, ' ') + "\r");
    if (!line.empty()) print(stderr, "\r" + line);
    shown_ = line.size();
    return true;
  }

 private:
  const Job* job_;
  std::size_t shown_ = 0;
};

Path output_path(const Settings& settings) {
  Path model = u8path(settings.models[0]);
  if (settings.output.empty() && model == "-" && !settings.is_dry_run)
    throw Failure("a model from the standard input needs -o", Failure::kWrongUsage);
  return settings.output.empty()
             ? model.replace_extension(settings.writes_litert_lm ? ".litertlm" : ".tflite")
             : u8path(settings.output);
}

Path header_of(Path source) { return source.replace_extension(".h"); }

/// Source code may be somebody's work, and nobody has even named the header.
void check_is_ours(const Path& path) {
  std::error_code error;
  if (is_standard_output(path) || !std::filesystem::is_regular_file(path, error)) return;
  const InputFile file(path);
  const std::string_view text(reinterpret_cast<const char*>(file.bytes().data()),
                              file.bytes().size());
  if (!text.empty() &&
      text.substr(0, text.find('\n')).find(kFirmwareMark) == std::string_view::npos)
    throw Failure("cannot write " + path.u8string() +
                  ": onnx2lite did not write it; remove it, or give --emit-c another name");
}

/// Fails before the work if one of them could not be written, or must not be.
std::vector<Path> checked_outputs(const Settings& settings, const Job& job, const Path& output) {
  const Path source = u8path(settings.c_source);
  const bool emits_c = !source.empty() && !settings.is_dry_run;
  std::vector<Path> paths;
  if (!settings.is_dry_run && !is_tflite(job.model())) paths.push_back(output);
  if (emits_c) paths.insert(paths.end(), {source, header_of(source)});
  for (const std::string* path : {&settings.report, &settings.saved_statistics}) {
    if (!path->empty()) paths.push_back(u8path(*path));
  }
  check_outputs(paths, job.inputs());
  if (emits_c) {
    check_is_ours(source);
    check_is_ours(header_of(source));
  }
  return paths;
}

void write_firmware(const Settings& settings, const Model& model, Outputs& outputs) {
  const Path source = u8path(settings.c_source);
  const FirmwareSources sources = firmware_sources(model, model.bytes, source.stem().u8string());
  outputs.open(source).write(sources.source);
  outputs.open(header_of(source)).write(sources.header);
}

/// A TFLite file only gets its C++ source.
int wrap_tflite(const Settings& settings, const Job& job, std::FILE* remarks) {
  const TfliteFile file(job.model());
  Outputs outputs;
  if (!settings.is_dry_run) write_firmware(settings, file.model, outputs);
  outputs.commit();
  if (!settings.is_quiet)
    print(remarks, (settings.is_dry_run ? "would write " : "wrote ") + settings.c_source + "\n" +
                       summary(file.model, file.model.size));
  return 0;
}

int convert_model(const Settings& settings) {
  if (settings.models.size() != 1)
    throw Failure("give one model to convert; see --help", Failure::kWrongUsage);
  const Path output = output_path(settings);
  Job job(settings, u8path(settings.models[0]));
  const bool is_piped = detail::any_of(checked_outputs(settings, job, output), is_standard_output);
  std::FILE* const remarks = is_piped ? stderr : stdout;
  if (!settings.c_source.empty() && is_tflite(job.model()))
    return wrap_tflite(settings, job, remarks);
  if (!settings.report.empty()) job.use_report();
  if (settings.dumps_ir)
    job.options().dump_ir = [remarks](std::string_view stage, std::string_view text) {
      print(remarks, std::string("== ").append(stage).append("\n").append(text));
    };
  if (!settings.is_quiet && is_terminal(stderr)) job.options().progress = ProgressBar(job);

  Outputs outputs;
  ModelSink sink(job, outputs, settings.is_dry_run ? Path() : output);
  const bool emits_c = !settings.c_source.empty() && !settings.is_dry_run;
  const Result<Model> result = job.run(emits_c ? nullptr : &sink);
  print_all("warning", result.warnings());
  print_all("error", result.errors());
  if (!result) {
    Outputs report_only;
    if (!settings.report.empty()) report_only.open(u8path(settings.report)).write(job.report());
    report_only.commit();
    return Failure::kRefused;
  }
  if (emits_c) {
    outputs.open(output).write(result->bytes);
    write_firmware(settings, *result, outputs);
    if (detail::profile_of(settings.options.target).needs_vela)
      print(stderr, "onnx2lite: warning: this source runs on the CPU alone. For the NPU, compile " +
                        output.u8string() +
                        " with Vela, and give Vela's file to --emit-c [runs_on_cpu]\n");
  }
  if (!settings.report.empty()) outputs.open(u8path(settings.report)).write(job.report());
  if (!settings.saved_statistics.empty())
    outputs.open(u8path(settings.saved_statistics)).write(job.statistics());
  outputs.commit();
  if (!settings.is_quiet)
    print(remarks, (settings.is_dry_run ? "would write " : "wrote ") + output.u8string() + "\n" +
                       summary(*result, std::max(sink.size, result->size)) + job.findings());
  return 0;
}

}  // namespace

int run(const std::vector<std::string>& arguments) {
  try {
    const std::optional<Settings> settings = parse_flags(arguments);
    if (settings && !settings->lists_ops && !settings->emits_opset) return convert_model(*settings);
    if (settings && settings->emits_opset && settings->models.empty())
      throw Failure("--emit-opset needs one model or more", Failure::kWrongUsage);
    if (!settings) return 0;
    OutputFile listing("-");
    listing.write(settings->lists_ops ? operator_table() : smallest_selection(*settings));
    listing.commit();
    return 0;
  } catch (const std::exception& error) {
    print(stderr, std::string("onnx2lite: error: ") + error.what() + "\n");
    const auto* failure = dynamic_cast<const Failure*>(&error);
    return failure ? failure->status : Failure::kRefused;
  }
}

}  // namespace onnx2lite::command
