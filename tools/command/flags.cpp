#include "flags.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <filesystem>
#include <functional>
#include <map>

#include "failure.hpp"
#include "flag_values.hpp"
#include "onnx2lite/rewrite/rules.hpp"
#include "onnx2lite/version.hpp"

namespace onnx2lite::command {
namespace {

constexpr const char* kExamples = R"(Examples:
  onnx2lite model.onnx
  onnx2lite model.onnx -o out.tflite --shape image:1,3,224,224 --io-layout channels-last
  onnx2lite model.onnx --quantize int8 --calibration samples.npz --target micro --emit-c model.cc
  onnx2lite decoder/model.onnx -o chat.litertlm --quantize dynamic

Exit status: 0 written, 1 refused with a message and no file, 2 wrong usage.)";

/// Flags of onnx2tf that mean the same as one of ours.
const std::map<std::string, std::string> kSynonyms = {
    {"-ois", "--shape"},
    {"--overwrite_input_shape", "--shape"},
    {"--batch_size", "--batch"},
    {"-dgc", "--no-group-conv"},
    {"--disable_group_convolution", "--no-group-conv"},
    {"--input_onnx_file_path", "-i"},
    {"-n", "--quiet"},
    {"--non_verbose", "--quiet"},
    {"-inimc", "--inputs"},
    {"--input_names_to_interrupt_model_conversion", "--inputs"},
    {"-onimc", "--outputs"},
    {"--output_names_to_interrupt_model_conversion", "--outputs"}};

/// Flags of onnx2tf, by their short and long names, and what to do instead.
const std::map<std::string, std::string> kAdvice = {
    {"-cotof --check_onnx_tf_outputs_elementwise_close_full -coto",
     "run `onnx2lite-check MODEL.onnx`"},
    {"-kat --keep_shape_absolutely_input_names -k -kt",
     "inputs keep ONNX's layout unless you pass --io-layout; for one input, --io-layout "
     "NAME:channels-first"},
    {"--report_op_coverage", "use --report FILE.json"},
    {"-oiqt --output_integer_quantized_tflite -cind",
     "use --quantize int8 --calibration samples.npz"},
    {"-odrqt --output_dynamic_range_quantized_tflite", "use --quantize dynamic"},
    {"-iqd -oqd --input_quant_dtype --output_quant_dtype", "use --input-type and --output-type"},
    {"-osd --output_signaturedefs -coion -nuo",
     "drop it: files always have a signature and ONNX's names, and need no onnxsim"}};

/// Also repeats a flag of onnx2tf before each of the several values that it may take.
std::vector<std::string> in_our_words(const std::vector<std::string>& arguments) {
  std::vector<std::string> ours;
  std::string repeated;
  for (const std::string& argument : arguments) {
    for (const auto& [flags, advice] : kAdvice) {
      if (argument.empty() || (" " + flags + " ").find(" " + argument + " ") == std::string::npos)
        continue;
      throw Failure(std::string(argument).append(" is a flag of onnx2tf; ").append(advice),
                    Failure::kWrongUsage);
    }
    const auto synonym = kSynonyms.find(argument);
    if (argument.rfind('-', 0) == 0) {
      const bool takes_several = synonym != kSynonyms.end() &&
                                 (synonym->second == "--shape" || synonym->second.back() == 's');
      repeated = takes_several ? synonym->second : "";
    } else if (!repeated.empty() && ours.back() != repeated) {
      ours.push_back(repeated);
    }
    ours.push_back(synonym == kSynonyms.end() ? argument : synonym->second);
  }
  return ours;
}

class Flags {
 public:
  explicit Flags(Settings& settings) : settings_(settings), options_(settings.options) {
    app.footer(kExamples);
    app.set_version_flag("--version", "onnx2lite " ONNX2LITE_VERSION_STRING);
    app.add_option("MODEL,-i", settings.models,
                   "The ONNX model; - reads it from the standard input");
    app.add_option("-o,--output", settings.output, "The file to write [MODEL.tflite]")
        ->type_name("FILE");
    add_interface();
    add_runtime();
    add_quantization();
    add_language_models();
    add_information();
    add_debugging();
  }

  CLI::App app{"Converts an ONNX model to TFLite (LiteRT): exact or refused.", "onnx2lite"};

 private:
  void add(const std::string& names, const char* form, const char* help,
           const std::function<void(const FlagValue&)>& take) {
    const std::string flag = names.substr(names.rfind("--"));
    const auto take_all = [flag, take](const CLI::results_t& texts) {
      for (const std::string& text : texts) take(FlagValue(flag, text));
      return true;
    };
    app.add_option(names, take_all, help)->type_name(form)->take_all()->group(group_);
  }

  void add(const char* names, const char* form, const char* help, std::string& text) {
    app.add_option(names, text, help)->type_name(form)->group(group_);
  }
  void add(const char* names, const char* help, bool& flag) {
    app.add_flag(names, flag, help)->group(group_);
  }

  void add_negation(const char* names, const char* help, bool& flag) {
    app.add_flag_callback(
           names, [&flag] { flag = false; }, help)
        ->group(group_);
  }

  void add_names(const char* flag, const char* help, std::vector<std::string>& list) {
    add(flag, "NAME,...", help, [&list](const FlagValue& value) {
      for (const std::string& name : value.names()) list.push_back(name);
    });
  }

  void add_type(const char* flag, const char* help, std::vector<Named<ElementType>>& list) {
    add(flag, "[NAME:]TYPE", help, [&list](const FlagValue& value) {
      const auto [name, type] = value.named(":=");
      list.push_back({name, type.choice<ElementType>({{"int8", ElementType::Int8},
                                                      {"uint8", ElementType::Uint8},
                                                      {"int16", ElementType::Int16},
                                                      {"float32", ElementType::Float32}})});
    });
  }

  void add_interface() {
    group_ = "Shapes and the interface";
    add("--shape", "NAME:1,3,224,224", "Pin an input's shape; empty for a scalar",
        [this](const FlagValue& value) {
          const auto [name, shape] = value.named(":=", "NAME:1,3,224,224");
          options_.shapes.push_back({name, shape.shape()});
        });
    add("--dim", "NAME=N", "Pin a named dimension; -1 lets its sizes differ",
        [this](const FlagValue& value) {
          const auto [name, size] = value.named("=:", "NAME=N");
          options_.dims.push_back({name, size.size_or_open()});
        });
    add("-b,--batch", "N", "Pin the batch",
        [this](const FlagValue& value) { options_.batch = value.size(); });
    add("--value", "NAME:NUMBER", "Make a scalar input a constant", [this](const FlagValue& value) {
      const auto [name, number] = value.named(":=", "NAME:NUMBER");
      options_.values.push_back({name, number.number()});
    });
    add_names("--inputs", "Cut the model: begin at these tensors", options_.inputs);
    add_names("--outputs", "Cut the model: end at these tensors", options_.outputs);
    add("--io-layout", "[NAME:]LAYOUT",
        "channels-last moves axis 1 last where that saves a transpose; with a name it forces that, "
        "or channels-first",
        [this](const FlagValue& value) {
          const auto [name, word] = value.named(":=");
          const auto layout = word.choice<Layout>({{"channels-last", Layout::ChannelsLast},
                                                   {"channels-first", Layout::ChannelsFirst},
                                                   {"nhwc", Layout::ChannelsLast},
                                                   {"nchw", Layout::ChannelsFirst}});
          if (name.empty()) {
            options_.io_layout = layout;
          } else {
            options_.layouts.push_back({name, layout});
          }
        });
    add("--state", "IN=OUT", "Give a state input and its output one type, layout and scale",
        [this](const FlagValue& value) {
          const auto [input, output] = value.named("=", "IN=OUT");
          options_.states.push_back({input, output.text()});
        });
    add("--fixed-nms", "N", "Give NonMaxSuppression exactly N rows",
        [this](const FlagValue& value) { options_.fixed_nms = value.size(); });
    add("--allow-empty-batch", "Guard every layer against an open batch or length of 0",
        options_.allow_empty_batch);
  }

  void add_runtime() {
    group_ = "The runtime";
    std::vector<std::pair<const char*, Target>> targets;
    std::string names;
    for (const detail::Backend& profile : detail::kProfiles) {
      targets.emplace_back(profile.name, profile.target);
      names += (names.empty() ? "" : ", ") + std::string(profile.name);
    }
    add("--target", "TARGET", names.c_str(),
        [this, targets](const FlagValue& value) { options_.target = value.choice(targets); });
    add("--runtime-version", "2.N", "The oldest LiteRT or TensorFlow Lite that must load the file",
        options_.runtime_version);
    add_negation("--no-group-conv", "Split grouped convolutions", options_.group_conv);
    add("--allow-float16", "Let XNNPACK compute in half precision, on Arm cores that can",
        options_.allow_float16);
    add("--allow-custom", "Write unknown operators as custom operators", options_.allow_custom);
    add("--allow-narrowing",
        "Compute float64 and wide integers in 32 bits, where no more can be had",
        options_.allow_narrowing);
    add("--allow-newer-opset", "Take the operators of an opset that is too new to be unchanged",
        options_.allow_newer_opset);
    add("--emit-c", "FILE.cc",
        "Also write the model as C++ source with a header, for firmware; MODEL may be a .tflite "
        "file",
        settings_.c_source);
    add("--max-arena", "BYTES", "Make the model fit so large an arena in TFLite Micro, or refuse",
        [this](const FlagValue& value) { options_.max_arena = value.size(); });
    add("--strip", "Leave out what TFLite Micro does not read; LiteRT will not load the file",
        options_.strip);
    add("--fused-lstm", "Use TFLite's own LSTM; reset the interpreter before each call",
        options_.fused_lstm);
  }

  void add_quantization() {
    group_ = "Quantization";
    add("--quantize", "MODE", "float16, dynamic, int4, int8 or int16x8",
        [this](const FlagValue& value) {
          options_.quantize = value.choice<Quantize>({{"float16", Quantize::Float16},
                                                      {"dynamic", Quantize::Dynamic},
                                                      {"int4", Quantize::Int4},
                                                      {"int8", Quantize::Int8},
                                                      {"int16x8", Quantize::Int16x8}});
        });
    add("--block-size", "N", "How many int4 weights share a scale: 32 (the default), 64 or 128",
        [this](const FlagValue& value) {
          options_.block_size = value.choice<int>({{"32", 32}, {"64", 64}, {"128", 128}});
        });
    add("--calibration", "PATH",
        "Samples (.npy, .npz or a folder of images), or saved statistics (.json)",
        settings_.samples);
    add("--calibration-method", "METHOD", "least-error (the default), percentile or min-max",
        [this](const FlagValue& value) {
          settings_.range_method =
              value.choice<RangeMethod>({{"least-error", RangeMethod::LeastError},
                                         {"percentile", RangeMethod::Percentile},
                                         {"min-max", RangeMethod::MinMax}});
        });
    add("--target-sqnr", "DB",
        "Keep the cheapest layers wide that bring every output to this SQNR on the samples",
        [this](const FlagValue& value) {
          settings_.target_sqnr = value.number();
          if (!(value.number() > 0 && value.number() <= 200))
            value.fail("a number of decibels from above 0 to 200");
        });
    add("--save-calibration", "FILE.json", "Save the statistics, to use them again",
        settings_.saved_statistics);
    add_negation("--no-bias-correction", "Leave the biases as they are when rounding the weights",
                 settings_.corrects_biases);
    add("--integer-only", "Leave no float operator between the edges, or refuse",
        options_.integer_only);
    add_names("--keep-float", "Do not quantize these nodes or operator types", options_.keep_float);
    add("--split-outputs", "Give each part of a concatenated output a tensor and scale of its own",
        options_.split_outputs);
    add_type("--input-type",
             "int8, uint8, int16 or float32: add or drop the conversion at the edge",
             options_.input_types);
    add_type("--output-type", "The same for outputs", options_.output_types);
    add("--input-scale", "[NAME:]SCALE,ZERO", "Pin an input's scale and zero point",
        [this](const FlagValue& value) {
          const auto [name, rest] = value.named(":=");
          const std::vector<float> numbers = rest.numbers();
          if (numbers.size() != 2 || std::abs(numbers[1]) > INT16_MAX ||
              numbers[1] != std::floor(numbers[1]))
            rest.fail("a scale and a whole zero point");
          options_.input_scales.push_back(
              {name, {numbers[0], static_cast<std::int32_t>(numbers[1])}});
        });
    add("--mean", "R,G,B", "The model takes (pixel - mean) / std, with pixels from 0 to 255",
        [this](const FlagValue& value) { settings_.normalization.mean = value.numbers(); });
    add("--std", "R,G,B", "See --mean",
        [this](const FlagValue& value) { settings_.normalization.deviation = value.numbers(); });
    add("--fold-normalization",
        "Build --mean and --std into the model, so that it takes raw pixels",
        settings_.folds_normalization);
  }

  CacheOptions& cache() {
    return options_.kv_cache ? *options_.kv_cache : options_.kv_cache.emplace();
  }

  void add_language_models() {
    group_ = "Language models";
    add("--kv-cache", "N",
        "Give a decoder a cache of N places, and the signatures prefill and decode",
        [this](const FlagValue& value) {
          cache().places = value.size();
          if (cache().places == 0) value.fail("a number of places");
        });
    add("--prefill-length", "N", "How many tokens prefill takes at once [128]",
        [this](const FlagValue& value) { cache().prefill_length = value.size(); });
    add("--litertlm", "Write a file for LiteRT-LM, as an output that ends in .litertlm does",
        settings_.writes_litert_lm);
  }

  void add_information() {
    group_ = "Information";
    add("--report", "FILE.json", "Write what became of each node, also on failure",
        settings_.report);
    add("--dry-run", "Do everything but write the model", settings_.is_dry_run);
    add("--dump-ir", "Print the graph after each pass", settings_.dumps_ir);
    add("--list-ops", "Print the supported operators", settings_.lists_ops);
    add("--emit-opset",
        "Print the operators and passes that the models need, for a small converter",
        settings_.emits_opset);
    add("-q,--quiet", "Print only warnings and errors", settings_.is_quiet);
  }

  void add_debugging() {
    group_ = "Finding a fault";
    add("--stop-after", "N", "Apply only the first N rewrites, and name the last",
        [this](const FlagValue& value) { options_.debugging.stop_after = value.size(); });
    add("--disable-rule", "NAME,...", "Do not apply these rewrite rules",
        [this](const FlagValue& value) {
          for (const std::string& name : value.names()) {
            if (!detail::has_word(detail::kRuleNames, name))
              value.fail("one of " + std::string(detail::kRuleNames));
            options_.debugging.disabled_rules.push_back(name);
          }
        });
    app.add_flag("--verify", settings_.verifies, "Check the graph behind each pass")
        ->envname("ONNX2LITE_VERIFY")
        ->group(group_);
  }

  Settings& settings_;
  Options& options_;
  std::string group_;
};

}  // namespace

std::optional<Settings> parse_flags(std::vector<std::string> arguments) {
  Settings settings;
  Flags flags(settings);
  arguments = in_our_words(arguments);
  std::reverse(arguments.begin(), arguments.end());
  try {
    flags.app.parse(arguments);
  } catch (const CLI::Success& request) {
    flags.app.exit(request);
    return {};
  } catch (const CLI::ParseError& error) {
    throw Failure(std::string(error.what()) + "; see --help", Failure::kWrongUsage);
  }
  const auto require = [](bool condition, const char* message) {
    if (!condition) throw Failure(message, Failure::kWrongUsage);
  };
  const bool has_normalization =
      !settings.normalization.mean.empty() || !settings.normalization.deviation.empty();
  require(has_normalization || !settings.folds_normalization,
          "--fold-normalization needs --mean or --std");
  Options& options = settings.options;
  if (settings.target_sqnr && options.quantize == Quantize::None) options.quantize = Quantize::Int8;
  require(settings.samples.empty() || options.quantize != Quantize::None || options.integer_only,
          "--calibration needs --quantize or --integer-only");
  require(settings.saved_statistics.empty() || detail::needs_calibration(options.quantize) ||
              settings.target_sqnr,
          "--save-calibration needs --quantize int8 or int16x8, or --target-sqnr");
  require(flags.app.count("--block-size") == 0 || settings.options.quantize == Quantize::Int4,
          "--block-size needs --quantize int4");
  const bool has_places = flags.app.count("--kv-cache") > 0;
  require(has_places || flags.app.count("--prefill-length") == 0,
          "--prefill-length needs --kv-cache");
  settings.writes_litert_lm |= std::filesystem::u8path(settings.output).extension() == ".litertlm";
  require(!settings.writes_litert_lm || settings.c_source.empty(),
          "--emit-c takes no .litertlm file");
  if (settings.writes_litert_lm) {
    std::optional<CacheOptions>& cache = settings.options.kv_cache;
    cache = cache.value_or(CacheOptions());
    cache->is_for_litert_lm = true;
  }
  if (settings.folds_normalization)
    settings.options.normalizations.push_back({"", std::exchange(settings.normalization, {})});
  return settings;
}

bool is_flag(const std::string& name) {
  Settings settings;
  return Flags(settings).app.get_option_no_throw(name) != nullptr;
}

}  // namespace onnx2lite::command
