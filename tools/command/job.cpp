#include "job.hpp"

#include "audio_folder.hpp"
#include "external_locations.hpp"
#include "failure.hpp"
#include "language_folder.hpp"
#include "layer_table.hpp"
#include "listings.hpp"
#include "messages.hpp"
#include "onnx2lite/analysis/verify.hpp"
#include "onnx2lite/calibration/sample_checks.hpp"
#include "onnx2lite/calibration_json.hpp"
#include "onnx2lite/language/litert_lm_sink.hpp"
#include "onnx2lite/report.hpp"
#include "onnx2lite/threads.hpp"
#include "self_test.hpp"
#include "tables.hpp"
#include "task_folder.hpp"

namespace onnx2lite::command {

namespace {

using detail::is_meant_for_unit_pixels;
using detail::kUnitPixels;

/// Its images, or else its arrays.
SampleFiles read_folder(const Path& folder, const Settings& settings) {
  const Normalization& normalization = settings.normalization;
  const std::vector<Path> paths = files_below(folder);
  if (SampleFiles images = read_images(paths, normalization); images.source) {
    const auto& folded = settings.options.normalizations;
    if (is_meant_for_unit_pixels(folded.empty() ? normalization : folded[0].value))
      throw Failure(kUnitPixels, Failure::kWrongUsage);
    return images;
  }
  std::vector<Path> arrays;
  std::copy_if(paths.begin(), paths.end(), std::back_inserter(arrays), [](const Path& path) {
    return detail::has_word(".npy .npz", lower_case_extension(path));
  });
  if (arrays.empty())
    throw Failure("there are no PNG, JPEG, BMP, GIF or PNM images, and no .npy files, in " +
                  folder.u8string());
  if (settings.has_normalization())
    throw Failure("--mean and --std apply to images, not to arrays", Failure::kWrongUsage);
  SampleFiles files = read_arrays(arrays);
  files.tally->left_out = paths.size() - arrays.size();
  return files;
}

std::string partition_summary(detail::Graph& graph) {
  const detail::xnnpack::Coverage coverage = detail::xnnpack::coverage_of(graph);
  std::map<std::string, int> counts;
  for (const detail::xnnpack::Outsider& one : coverage.outside) ++counts[one.node->name()];
  std::string outside;
  for (const auto& [name, count] : counts)
    outside += (outside.empty() ? "; outside: " : ", ") + std::to_string(count) + " " + name;
  return "  " + std::to_string(coverage.partitions) + " XNNPACK partition" +
         (coverage.partitions == 1 ? "" : "s") + outside + "\n";
}

std::string signature_summaries(const detail::Conversion& conversion) {
  std::string text;
  for (const auto& [name, inputs, outputs] : detail::json_report::ports_of_signatures(conversion))
    text += signature_summary(name, text.empty(), inputs, outputs);
  return text;
}

}  // namespace

struct Job::Parts final : detail::Observer {
  Parts(Settings given, const Path& path)
      : settings(std::move(given)), files(path, settings), external(files.model) {}

  void calibrate_with(Calibration fresh) {
    calibration = std::move(fresh);
    calibration.method = settings.range_method;
    calibration.corrects_biases = settings.corrects_biases;
    calibration.target_sqnr = settings.target_sqnr;
    calibration.threads = settings.threads.value_or(calibration.threads);
    detail::CalibrationAccess::require_quantization(calibration);
    settings.options.calibration = &calibration;
  }

  void observe(detail::Graph& graph, const Model& result) override {
    graph.builder.work_for_no_node();
    if (const std::uint64_t count = samples.tally->left_out; count > 0)
      warn(graph, WarningCode::OptionIgnored,
           {count,
            " of the calibration files or arrays were left out: they are no PNG, JPEG, BMP, GIF or "
            "PNM images, or do not suit an input"});
    const auto& folded = settings.options.normalizations;
    // Without images to go by, the application may well give such pixels.
    if (graph.conversion.errors.empty() && !folded.empty() &&
        is_meant_for_unit_pixels(folded[0].value))
      warn(graph, WarningCode::PrecisionLost, {kUnitPixels});
    if (graph.conversion.errors.empty() && settings.adds_self_test) add_self_test(graph);
    if (has_report) static_cast<detail::Observer&>(report).observe(graph, result);
    if (!graph.conversion.errors.empty()) return;
    if (detail::xnnpack::is_used(graph)) partitions = partition_summary(graph);
    if (!settings.options.signatures.empty()) partitions += signature_summaries(graph.conversion);
    if (settings.lists_layers) layers = layer_table(graph);
  }

  void add_self_test(detail::Graph& graph) {
    try {
      self_test = make_self_test(graph);
    } catch (const Failure& failure) {
      self_test_error = failure.what();
      add_error(graph, {ErrorCode::Unsupported, self_test_error});
    }
  }

  Settings settings;
  ModelFiles files;
  std::optional<InputFile> file;
  Bytes model;
  ExternalFiles external;
  std::optional<AudioFolder> audio_folder;
  std::optional<LanguageFolder> language;
  std::optional<TaskFolder> task;
  ThreadWorkers workers{settings.threads.value_or(0)};
  SampleFiles samples;
  Calibration calibration;
  Report report;
  bool has_report = false;
  std::string partitions;
  std::string layers;
  std::optional<SelfTest> self_test;
  std::string self_test_error;
};

Job::Job(Settings settings, const Path& path, std::optional<Bytes> bytes)
    : parts_(std::make_unique<Parts>(std::move(settings), path)) {
  Parts& parts = *parts_;
  options().observer = &parts;
  parts.model = bytes ? *bytes : parts.file.emplace(parts.files.model).bytes();
  options().workers = &parts.workers;
  if (!path.empty())
    options().external_data = [&parts](std::string_view location) {
      return parts.external.find(location);
    };
  if (parts.settings.reads_audio_options)
    options().audio = parts.audio_folder.emplace(parts.files.model).options;
  if (options().kv_cache) parts.language.emplace(parts.files, parts.settings);
  // A smaller converter is to write the same file, and has no archive unless it is asked for.
  const bool is_for_selection = parts.settings.emits_opset || !parts.settings.cut_header.empty();
  if (parts.settings.has_metadata() || !is_for_selection)
    parts.task.emplace(parts.files.model, parts.model, parts.settings);
  const Path samples = std::filesystem::u8path(parts.settings.samples);
  if (std::filesystem::is_directory(samples)) {
    use_samples(read_folder(samples, parts.settings));
  } else if (parts.settings.has_normalization()) {
    throw Failure(
        "--mean and --std need a folder of images as --calibration, or --fold-normalization",
        Failure::kWrongUsage);
  } else if (lower_case_extension(samples) == ".json") {
    const InputFile file(samples);
    std::string cause;
    std::optional<Calibration> saved = calibration_from_json(file.text(), cause);
    if (!saved) throw Failure("cannot use the statistics in " + samples.u8string() + ": " + cause);
    parts.calibrate_with(std::move(*saved));
  } else if (!samples.empty()) {
    use_samples(read_arrays({samples}));
  }
}

Job::~Job() = default;

void Job::use_samples(SampleFiles samples) {
  parts_->samples = std::move(samples);
  parts_->calibrate_with(Calibration(parts_->samples.source));
}

void Job::use_report() { parts_->has_report = true; }

void Job::dump_ir_to(const std::function<void(const std::string&)>& print) {
  options().dump_ir = [print](std::string_view stage, std::string_view text) {
    print(std::string("== ").append(stage).append("\n").append(text));
  };
}

Result<Model> Job::run(Sink* sink) {
  if (parts_->settings.target_sqnr && !options().calibration)
    throw Failure("--target-sqnr needs sample inputs; give --calibration", Failure::kWrongUsage);
  const std::optional<LanguageFolder>& language = parts_->language;
  const ChatFolder* const folder = language && language->chat ? &*language->chat : nullptr;
  std::optional<LiteRtLmSink> container;
  if (sink && folder) sink = &container.emplace(folder->chat, language->caches, *sink);
  Result<Model> result =
      detail::Driver(options(),
                     parts_->settings.verifies ? detail::Verify(detail::verify) : nullptr)
          .run(model(), sink, all_ops(), all_passes());
  if (result && folder && result->outputs[0].shape[2] < folder->chat.vocabulary) {
    throw Failure("tokenizer.json has " + std::to_string(folder->chat.vocabulary) +
                  " tokens, but the model only " + std::to_string(result->outputs[0].shape[2]));
  }
  return result;
}

std::vector<std::string> Job::errors(const Result<Model>& result) const {
  std::vector<std::string> lines = lines_of(result.errors());
  const bool may_advise = !result && parts_->self_test_error.empty() &&
                          lines.back().find("--integer-only") == std::string::npos;
  if (may_advise && is_cured_by_integer_only(result.error().code))
    lines.back().insert(lines.back().rfind(" ["), "; --integer-only avoids this");
  return lines;
}

bool Job::is_cured_by_integer_only(ErrorCode code) const {
  Options options = parts_->settings.options;
  if (options.integer_only || (code != ErrorCode::Unsupported && code != ErrorCode::InvalidOption))
    return false;
  options.integer_only = true;
  options.observer = nullptr;
  options.progress = nullptr;
  options.dump_ir = nullptr;
  options.self_check = false;
  // The ranges are enough to tell, so the samples do not run again.
  Calibration ranges;
  detail::CalibrationData& data = detail::CalibrationAccess::data(ranges);
  data = detail::CalibrationAccess::data(parts_->calibration);
  data.recipe = {};
  options.calibration = detail::needs_calibration(options.quantize) ? &ranges : nullptr;
  if (parts_->settings.target_sqnr || (options.calibration && data.statistics.empty()))
    return false;
  const detail::Source source{model(), all_ops(), all_passes()};
  return detail::Driver(options, nullptr).preview(source, detail::Phase::Check) != nullptr;
}

const Settings& Job::settings() const { return parts_->settings; }
Options& Job::options() { return parts_->settings.options; }
Bytes Job::model() const { return parts_->model; }
std::string Job::sources() const {
  return parts_->files.announcement() + (parts_->task ? parts_->task->announcement() : "");
}

std::vector<Bytes> Job::models() const {
  std::vector<Bytes> all{model()};
  if (!parts_->language) return all;
  for (const InputFile& file : parts_->language->companions) all.push_back(file.bytes());
  return all;
}

void Job::release(Bytes weights) const {
  if (parts_->file) parts_->file->release(weights);
  parts_->external.release(weights);
  if (!parts_->language) return;
  for (const InputFile& file : parts_->language->companions) file.release(weights);
}

std::vector<Path> Job::inputs() const {
  std::vector<Path> paths = parts_->samples.paths;
  paths.push_back(parts_->files.model);
  paths.push_back(std::filesystem::u8path(parts_->settings.samples));
  if (const std::optional<AudioFolder>& audio = parts_->audio_folder)
    paths.insert(paths.end(), audio->paths.begin(), audio->paths.end());
  if (const std::optional<TaskFolder>& task = parts_->task)
    paths.insert(paths.end(), task->paths().begin(), task->paths().end());
  for (const Bytes file : models()) {
    for (const std::string_view location : external_locations(file))
      paths.push_back(parts_->external.path_of(location));
  }
  if (parts_->language)
    paths.insert(paths.end(), parts_->language->paths.begin(), parts_->language->paths.end());
  return paths;
}

std::uint64_t Job::sample_count() const { return parts_->samples.tally->expected; }
const SelfTest* Job::self_test() const { return parts_->self_test ? &*parts_->self_test : nullptr; }

std::string Job::findings() const {
  const std::string test = self_test() ? "  self-test: " + describe(*self_test()) + "\n" : "";
  const std::optional<AudioOptions>& audio = parts_->settings.options.audio;
  const std::string rate = audio ? "  audio: one channel at " +
                                       std::to_string(audio->sampling_rate) + " Hz, from -1 to 1\n"
                                 : "";
  return rate + parts_->partitions + calibration_findings() + test + parts_->layers;
}

std::string Job::calibration_findings() const {
  if (!parts_->settings.options.calibration) return "";
  const std::uint64_t count = detail::CalibrationAccess::results(parts_->calibration).samples;
  std::string text =
      count == 0 ? "  the SQNR was not measured: that takes samples\n"
                 : "  used " + std::to_string(count) + (count == 1 ? " sample\n" : " samples\n");
  std::string names;
  const auto& raised = detail::CalibrationAccess::data(parts_->calibration).recipe.raised;
  for (const auto& [name, precision] : raised)
    names += (names.empty() ? "" : ", ") + printable(name);
  if (raised.empty()) return text;
  return text + "  kept in higher precision, " +
         detail::kHigherPrecisionNames[static_cast<int>(raised.begin()->second)] + ": " + names +
         "\n";
}

std::string Job::report() const { return parts_->report.text(); }
std::string Job::statistics() const { return calibration_to_json(parts_->calibration); }

}  // namespace onnx2lite::command
