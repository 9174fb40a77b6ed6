#include "flags.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <filesystem>

#include "failure.hpp"
#include "flag_table.hpp"
#include "onnx2lite/version.hpp"
#include "onnx2tf_flags.hpp"

namespace onnx2lite::command {
namespace {

constexpr const char* kExamples = R"(Examples:
  onnx2lite model.onnx
  onnx2lite model.onnx -o out.tflite --shape image:1,3,224,224 --io-layout channels-last
  onnx2lite model.onnx --quantize int8 --calibration samples.npz --target micro --emit-c model.cc
  onnx2lite decoder/model.onnx -o chat.litertlm --quantize dynamic
  onnx2lite resnet-50 --task image-classifier
  onnx2lite whisper-tiny --audio --generate 128

Exit status: 0 written, 1 refused with a message and no file, 2 wrong usage.)";

CLI::Option* add_to_parser(CLI::App& app, const Flag& flag) {
  if (flag.is_switch()) {
    bool& field = *std::get<bool*>(flag.destination);
    if (!flag.is_negation()) return app.add_flag(flag.names, field, flag.help);
    const auto clear = [&field] { field = false; };
    return app.add_flag_callback(flag.names, clear, flag.help);
  }
  if (std::string* const* text = std::get_if<std::string*>(&flag.destination))
    return app.add_option(flag.names, **text, flag.help)->type_name(flag.form);
  const auto read_all = [&flag](const CLI::results_t& texts) {
    for (const std::string& text : texts)
      std::get<Flag::Reader>(flag.destination)(FlagValue(flag.long_name(), text));
    return true;
  };
  return app.add_option(flag.names, read_all, flag.help)->type_name(flag.form)->take_all();
}

/// What one flag implies for another.
void add_implied_flags(Settings& settings) {
  Quantize& quantize = settings.options.quantize;
  if (settings.target_sqnr && quantize == Quantize::None) quantize = Quantize::Int8;
  settings.writes_litert_lm |= std::filesystem::u8path(settings.output).extension() == ".litertlm";
}

/// The options that are made of several flags.
void complete_options(Settings& settings) {
  Options& options = settings.options;
  if (settings.writes_litert_lm || settings.new_tokens) {
    options.kv_cache = options.kv_cache.value_or(CacheOptions());
    options.kv_cache->is_for_litert_lm = settings.writes_litert_lm;
  }
  // A task folds it once the files have completed it.
  if (settings.folds_normalization && settings.task.task == Task::None)
    options.normalizations.push_back({"", std::exchange(settings.normalization, {})});
}

}  // namespace

std::optional<Settings> parse_flags(std::vector<std::string> arguments) {
  Settings settings;
  const std::vector<FlagGroup> table = flag_table(settings);
  CLI::App app("Converts an ONNX model to TFLite (LiteRT): exact or refused.", "onnx2lite");
  app.footer(kExamples);
  app.set_version_flag("--version", "onnx2lite " ONNX2LITE_VERSION_STRING);
  app.add_option("MODEL,-i", settings.models,
                 "The ONNX model, or the folder of an export; - is the standard input");
  for (const FlagGroup& group : table) {
    for (const Flag& flag : group.flags)
      add_to_parser(app, flag)->group(group.title)->envname(flag.environment_variable);
  }

  arguments = translate_onnx2tf_flags(arguments);
  std::reverse(arguments.begin(), arguments.end());
  try {
    app.parse(arguments);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return {};
  } catch (const CLI::ParseError& error) {
    throw Failure(std::string(error.what()) + "; see --help", Failure::kWrongUsage);
  }

  add_implied_flags(settings);
  for (const FlagGroup& group : table) {
    for (const Flag& flag : group.flags) {
      if (flag.is_allowed && app.count(flag.long_name()) > 0 && !flag.is_allowed())
        throw Failure(flag.long_name() + " " + flag.complaint, Failure::kWrongUsage);
    }
  }
  complete_options(settings);
  return settings;
}

std::vector<Keyword> python_keywords() {
  Settings unused;
  std::vector<Keyword> keywords;
  for (const FlagGroup& group : flag_table(unused)) {
    for (const Flag& flag : group.flags) {
      if (flag.python_type.empty()) continue;
      const std::string_view prefix = flag.is_negation() ? "--no-" : "--";
      std::string name = flag.long_name().substr(prefix.size());
      std::replace(name.begin(), name.end(), '-', '_');
      std::optional<bool> default_state;
      if (flag.is_switch()) default_state = flag.is_negation();
      keywords.push_back({name, flag.long_name(), flag.python_type, default_state});
    }
  }
  return keywords;
}

std::string python_parameters() {
  std::string lines;
  for (const Keyword& keyword : python_keywords()) {
    lines += keyword.name + ": " + keyword.type;
    if (keyword.default_state) {
      lines += *keyword.default_state ? " = True,\n" : " = False,\n";
    } else {
      lines += " | None = None,\n";
    }
  }
  return lines;
}

}  // namespace onnx2lite::command
