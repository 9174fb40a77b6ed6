#include "run.hpp"

#include "failure.hpp"
#include "flags.hpp"
#include "job_writer.hpp"
#include "listings.hpp"
#include "messages.hpp"
#include "outputs.hpp"
#include "progress_line.hpp"
#include "selection.hpp"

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
  const char* const extension = settings.writes_litert_lm ? ".litertlm" : ".tflite";
  Path path = std::filesystem::u8path(settings.models[0]);
  if (path == "-" || !std::filesystem::is_directory(path))
    return path.replace_extension(extension).u8string();
  // A folder's name may hold a dot, or be one.
  path = (path / "").lexically_normal().parent_path();
  if (path.empty() || path.filename() == "..") path = std::filesystem::canonical(path / ".");
  return path.u8string() + extension;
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
  announce(settings.output, job.sources() + summary(*result, writer.file_size()) + job.findings());
  return 0;
}

/// What is printed in the place of a conversion, if the flags ask for that.
std::optional<std::string> listing_of(const Settings& settings) {
  if (settings.emits_opset) return selection_source(smallest_selection(settings));
  if (settings.lists_ops) return operator_table();
  if (settings.lists_rules) return rule_table();
  if (settings.lists_keywords) return python_parameters();
  return {};
}

/// The header is shared with others, whom the folders of this machine do not concern.
std::vector<std::string> without_folders(std::vector<std::string> arguments,
                                         const Settings& settings) {
  std::vector<std::string> paths = settings.models;
  paths.insert(paths.end(),
               {settings.samples, settings.labels, settings.cut_header, settings.output,
                settings.c_source, settings.report, settings.saved_statistics});
  for (std::string& argument : arguments) {
    for (const std::string& text : paths) {
      const Path path = std::filesystem::u8path(text);
      const std::size_t at = path.is_absolute() ? argument.find(text) : std::string::npos;
      if (at != std::string::npos) argument.replace(at, text.size(), path.filename().u8string());
    }
  }
  return arguments;
}

void write_whole(const Path& path, const std::string& text) {
  OutputFile output(path);
  output.write(text);
  output.commit();
}

/// It takes the place of the conversion, unless a flag names a file of that.
int emit_header(const Settings& settings, const std::vector<std::string>& arguments) {
  const Path path = std::filesystem::u8path(settings.cut_header);
  check_outputs({path}, {});
  check_is_ours(path);  // And so it is no input.
  const bool converts = !settings.output.empty() || !settings.c_source.empty() ||
                        !settings.report.empty() || !settings.saved_statistics.empty();
  if (converts && std::count(settings.models.begin(), settings.models.end(), "-") != 0)
    throw Failure("a model from the standard input gives --emit-header or other files, not both",
                  Failure::kWrongUsage);
  if (converts && convert_model(settings) != 0) return Failure::kRefused;
  const Selection selection = smallest_selection(settings);
  const std::string header =
      cut_header(selection, settings.options.target, without_folders(arguments, settings));
  if (!settings.is_dry_run) write_whole(path, header);
  if (!settings.is_quiet)
    print(stderr, (settings.is_dry_run ? "would write " : "wrote ") + settings.cut_header + ", " +
                      std::to_string(header.size()) + " bytes\n");
  if (settings.emits_opset) write_whole("-", selection_source(selection));
  return 0;
}

}  // namespace

int run(const std::vector<std::string>& arguments) {
  try {
    const std::optional<Settings> settings = parse_flags(arguments);
    if (!settings) return 0;
    if (!settings->cut_header.empty()) return emit_header(*settings, arguments);
    const std::optional<std::string> listing = listing_of(*settings);
    if (!listing) return convert_model(*settings);
    write_whole("-", *listing);
    return 0;
  } catch (const std::exception& error) {
    print_all("error", {error.what()});
    const auto* failure = dynamic_cast<const Failure*>(&error);
    return failure ? failure->status : Failure::kRefused;
  }
}

}  // namespace onnx2lite::command
