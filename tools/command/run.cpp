#include "run.hpp"

#include "failure.hpp"
#include "flags.hpp"
#include "job_writer.hpp"
#include "listings.hpp"
#include "messages.hpp"
#include "progress_line.hpp"

namespace onnx2lite::command {
namespace {

void print(std::FILE* stream, std::string_view text) { FileSink(stream).write(text); }

void print_all(const char* kind, const std::vector<std::string>& lines) {
  for (const std::string& line : lines)
    print(stderr, std::string("onnx2lite: ").append(kind).append(": ").append(line).append("\n"));
}

/// Only the job knows how many samples there are.
void report_to(ProgressLine& line, Job& job) {
  job.options().progress = [&line, &job](Progress progress) {
    if (progress.stage == "calibrate" && progress.total == 0) progress.total = job.sample_count();
    line.show(progress);
    return true;
  };
}

std::string default_output(const Settings& settings) {
  if (settings.models[0] == "-" && !settings.is_dry_run)
    throw Failure("a model from the standard input needs -o", Failure::kWrongUsage);
  return std::filesystem::u8path(settings.models[0])
      .replace_extension(settings.writes_litert_lm ? ".litertlm" : ".tflite")
      .u8string();
}

int convert_model(Settings settings) {
  if (settings.models.size() != 1)
    throw Failure("give one model to convert; see --help", Failure::kWrongUsage);
  if (settings.output.empty()) settings.output = default_output(settings);
  const bool shows_progress = !settings.is_quiet && !settings.dumps_ir && is_terminal(stderr);
  ProgressLine progress(shows_progress);
  progress.show({"read"});
  Job job(settings, std::filesystem::u8path(settings.models[0]));
  JobWriter writer(job);
  const auto show_writing = [&] {
    progress.erase();
    if (!writer.writes_to_standard_output() || !is_terminal(stdout)) progress.show({"write"});
  };
  std::FILE* const remarks = writer.writes_to_standard_output() ? stderr : stdout;
  const auto announce = [&](const std::string& path, const std::string& details) {
    progress.erase();
    if (!settings.is_quiet)
      print(remarks, (settings.is_dry_run ? "would write " : "wrote ") + path + "\n" + details);
  };
  if (writer.wraps_tflite()) {
    show_writing();
    announce(settings.c_source, writer.wrap_tflite());
    return 0;
  }
  if (settings.dumps_ir)
    job.dump_ir_to([remarks](const std::string& text) { print(remarks, text); });
  if (shows_progress) report_to(progress, job);

  const Result<Model> result = writer.convert();
  progress.erase();
  print_all("warning", writer.warnings(result));
  print_all("error", job.errors(result));
  show_writing();
  writer.commit(result);
  if (!result) return Failure::kRefused;
  announce(settings.output, summary(*result, writer.file_size()) + job.findings());
  return 0;
}

/// What is printed in the place of a conversion, if the flags ask for that.
std::optional<std::string> listing_of(const Settings& settings) {
  if (settings.emits_opset && settings.models.empty())
    throw Failure("--emit-opset needs one model or more", Failure::kWrongUsage);
  if (settings.lists_ops) return operator_table();
  if (settings.lists_rules) return rule_table();
  if (settings.lists_keywords) return python_parameters();
  if (settings.emits_opset) return smallest_selection(settings);
  return {};
}

}  // namespace

int run(const std::vector<std::string>& arguments) {
  try {
    const std::optional<Settings> settings = parse_flags(arguments);
    if (!settings) return 0;
    const std::optional<std::string> listing = listing_of(*settings);
    if (!listing) return convert_model(*settings);
    OutputFile output("-");
    output.write(*listing);
    output.commit();
    return 0;
  } catch (const std::exception& error) {
    print_all("error", {error.what()});
    const auto* failure = dynamic_cast<const Failure*>(&error);
    return failure ? failure->status : Failure::kRefused;
  }
}

}  // namespace onnx2lite::command
