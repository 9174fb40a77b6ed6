// Every flag, once. After a change, run scripts/generate.py for the manual and Python's signature.
#include "flag_table.hpp"

#include <cmath>

#include "listings.hpp"
#include "onnx2lite/driver/backends.hpp"
#include "onnx2lite/support/span.hpp"

namespace onnx2lite::command {
namespace syntax {
namespace {

Syntax<Layout> layout() {
  return choice<Layout>("LAYOUT", {{"channels-last", Layout::ChannelsLast},
                                   {"channels-first", Layout::ChannelsFirst}});
}

Syntax<Target> target() {
  std::vector<std::pair<const char*, Target>> targets;
  targets.resize(std::size(detail::Backends::kAll));
  for (const detail::Backend* backend : detail::Backends::kAll)
    targets[static_cast<std::size_t>(backend->target)] = {backend->name, backend->target};
  return choice("TARGET", targets);
}

Syntax<Cpu> core_name() {
  return choice<Cpu>("CORE", {{"cortex-m0", Cpu::CortexM0},
                              {"cortex-m0plus", Cpu::CortexM0Plus},
                              {"cortex-m3", Cpu::CortexM3},
                              {"cortex-m4", Cpu::CortexM4},
                              {"cortex-m7", Cpu::CortexM7},
                              {"cortex-m23", Cpu::CortexM23},
                              {"cortex-m33", Cpu::CortexM33},
                              {"cortex-m35p", Cpu::CortexM35P},
                              {"cortex-m52", Cpu::CortexM52},
                              {"cortex-m55", Cpu::CortexM55},
                              {"cortex-m85", Cpu::CortexM85}});
}

Syntax<Quantize> quantization_mode() {
  return choice<Quantize>("MODE", {{"float16", Quantize::Float16},
                                   {"dynamic", Quantize::Dynamic},
                                   {"int4", Quantize::Int4},
                                   {"int8", Quantize::Int8},
                                   {"int16x8", Quantize::Int16x8}});
}

Syntax<int> block_size() { return choice<int>("N", {{"32", 32}, {"64", 64}, {"128", 128}}); }

Syntax<RangeMethod> range_method() {
  return choice<RangeMethod>("METHOD", {{"least-error", RangeMethod::LeastError},
                                        {"percentile", RangeMethod::Percentile},
                                        {"min-max", RangeMethod::MinMax}});
}

Syntax<ElementType> element_type(bool is_of_input) {
  std::vector<std::pair<const char*, ElementType>> choices{{"int8", ElementType::Int8},
                                                           {"uint8", ElementType::Uint8},
                                                           {"int16", ElementType::Int16},
                                                           {"float32", ElementType::Float32}};
  if (is_of_input) choices.emplace_back("int32", ElementType::Int32);
  Syntax<ElementType> types = choice("TYPE", choices);
  types.python_type += " | type";  // Such as numpy.int8.
  return types;
}

Syntax<Task> task_name() {
  std::vector<std::pair<const char*, Task>> tasks;
  for (const Task task : {Task::ImageClassifier, Task::ImageEmbedder, Task::ImageSegmenter,
                          Task::ObjectDetector, Task::TextClassifier, Task::TextEmbedder})
    tasks.emplace_back(name_of(task).data(), task);
  return choice("TASK", tasks);
}

Syntax<Scores> scores() {
  return choice<Scores>(
      "KIND", {{"softmax", Scores::Softmax}, {"sigmoid", Scores::Sigmoid}, {"raw", Scores::Raw}});
}

Syntax<Pooling> pooling() {
  return choice<Pooling>("MODE",
                         {{"mean", Pooling::Mean}, {"cls", Pooling::Cls}, {"max", Pooling::Max}});
}

Syntax<DetectorHead> detector_head() {
  return choice<DetectorHead>("HEAD", {{"yolov5", DetectorHead::YoloV5},
                                       {"yolov8", DetectorHead::YoloV8},
                                       {"end-to-end", DetectorHead::EndToEnd},
                                       {"detr", DetectorHead::Detr}});
}

Syntax<double> decibels() {
  return {"DB", "float", [](const FlagValue& value) {
            const double number = value.number();
            if (number < 0 || number > 200) value.fail("a number of decibels from 0 to 200");
            return number;
          }};
}

Syntax<unsigned> thread_count() {
  return {"N", "int", [](const FlagValue& value) {
            if (value.size() == 0) value.fail("a number from 1 on");
            return static_cast<unsigned>(value.size());
          }};
}

Syntax<ScaleAndZeroPoint> scale_and_zero_point() {
  return {"SCALE,ZERO", "_Numbers", [](const FlagValue& value) {
            const std::vector<float> pair = value.numbers();
            if (pair.size() != 2 || std::abs(pair[1]) > INT16_MAX || pair[1] != std::floor(pair[1]))
              value.fail("a scale and a whole zero point");
            return ScaleAndZeroPoint{pair[0], static_cast<std::int32_t>(pair[1])};
          }};
}

Syntax<Named<Sizes>> signature() {
  return {"NAME:DIM=N,...", "_Signatures", [](const FlagValue& value) {
            const auto [name, rest] = value.split_first(":=");
            if (name.empty()) value.fail("a name, and then sizes, as in short:length=32");
            Named<Sizes> read{name, {}};
            for (const auto& [key, sizes] : rest.assignments())
              read.value.push_back({key, sizes.shape()});
            return read;
          }};
}

Syntax<std::int64_t> positions() {
  return {"N", "int", [](const FlagValue& value) {
            if (value.size() == 0) value.fail("a number of positions");
            return value.size();
          }};
}

Syntax<std::vector<std::string>> rule_names() {
  return {"NAME,...", "_Names", [](const FlagValue& value) {
            for (const std::string& name : value.names()) {
              const auto has_name = [&](const RuleEntry& rule) { return rule.name == name; };
              if (!detail::any_of(all_rules(), has_name))
                value.fail("names that --list-rules prints");
            }
            return value.names();
          }};
}

}  // namespace
}  // namespace syntax

namespace {

FlagGroup interface_flags(Options& options) {
  using namespace syntax;
  const auto set_layout = [&options](const Named<Layout>& setting) {
    if (setting.name.empty()) {
      options.io_layout = setting.value;
    } else {
      options.layouts.push_back(setting);
    }
  };
  return {
      "Shapes and the interface",
      {
          Flag("--shape", named("NAME:", shape()), options.shapes,
               "Pin an input's shape; empty for a scalar"),
          Flag("--dim", named("NAME=", size_or_open()), options.dims,
               "Pin a named dimension; -1 lets its sizes differ"),
          Flag("-b,--batch", size(), options.batch, "Pin the batch"),
          Flag("--signature", signature(), options.signatures,
               "Add a signature with these dimensions, batch or input shapes; all share the "
               "weights"),
          Flag("--value", named("NAME:", number()), options.values,
               "Make a scalar input a constant"),
          Flag("--inputs", names(), options.inputs, "Cut the model: begin at these tensors"),
          Flag("--outputs", names(), options.outputs, "Cut the model: end at these tensors"),
          Flag("--io-layout", named_or_for_all(layout()), set_layout,
               "Move axis 1 last where that saves a transpose, or with a name force the layout"),
          Flag("--state", named("IN=", text("OUT"), "="), options.states,
               "Give a state input and its output one type, layout and scale"),
          Flag("--fixed-nms", size(), options.fixed_nms, "Give NonMaxSuppression exactly N rows"),
          Flag("--allow-empty-batch", options.allow_empty_batch,
               "Guard every layer against an open batch or length of 0"),
      }};
}

FlagGroup runtime_flags(Options& options) {
  return {
      "The runtime",
      {
          Flag("--target", syntax::target(), options.target, "Where the file will run [litert]"),
          Flag("--runtime-version", "2.N", options.runtime_version,
               "The oldest TensorFlow Lite that must load the file", "str"),
          Flag("--no-group-conv", options.group_conv, "Split grouped convolutions"),
          Flag("--allow-float16", options.allow_float16,
               "Let XNNPACK compute in half precision, on Arm cores that can"),
          Flag("--winograd", options.winograd,
               "Make large float convolutions faster on a CPU, and the file larger"),
          Flag("--allow-custom", options.allow_custom,
               "Write unknown operators as custom operators"),
          Flag("--allow-narrowing", options.allow_narrowing,
               "Compute float64 and 64-bit integers in 32 bits, where the runtime has no more"),
          Flag("--allow-newer-opset", options.allow_newer_opset,
               "Assume that a newer opset has not changed its operators"),
      }};
}

FlagGroup microcontroller_flags(Settings& settings) {
  Options& options = settings.options;
  return {"Microcontrollers",
          {
              Flag("--emit-c", "FILE.cc", settings.c_source,
                   "Also write the model as C++ source with a header, or as C if FILE ends in .c; "
                   "MODEL may be a .tflite file")
                  .only_if([&] { return !settings.writes_litert_lm; }, "takes no .litertlm file"),
              Flag("--self-test", settings.adds_self_test,
                   "Add an input, its expected output and a function that compares them")
                  .only_if([&] { return !settings.c_source.empty(); }, "needs --emit-c"),
              Flag("--layers", settings.lists_layers,
                   "Print the flash, RAM and multiply-accumulates of each layer")
                  .not_in_python(),
              Flag("--cpu", syntax::core_name(), options.cpu, "Size the arena for this core alone"),
              Flag("--max-arena", syntax::size("BYTES"), options.max_arena,
                   "Make the model fit an arena of this size in TFLite Micro, or refuse"),
              Flag("--strip", options.strip,
                   "Leave out what TFLite Micro does not read; LiteRT will not load the file"),
              Flag("--fused-lstm", options.fused_lstm,
                   "Use TFLite's own LSTM; reset the interpreter before each call"),
          }};
}

FlagGroup quantization_flags(Settings& settings) {
  using namespace syntax;
  Options& options = settings.options;
  return {
      "Quantization",
      {
          Flag("--quantize", quantization_mode(), options.quantize, "How to quantize"),
          Flag("--block-size", block_size(), options.block_size,
               "How many int4 weights share a scale [32]")
              .only_if([&] { return options.quantize == Quantize::Int4; }, "needs --quantize int4"),
          Flag("--calibration", "PATH", settings.samples,
               "Samples (.npy, .npz or a folder of images), or saved statistics (.json)", "Any")
              .only_if([&] { return options.quantize != Quantize::None || options.integer_only; },
                       "needs --quantize or --integer-only"),
          Flag("--calibration-method", range_method(), settings.range_method,
               "How ranges are chosen [least-error]"),
          Flag("--target-sqnr", decibels(), settings.target_sqnr,
               "Keep the cheapest layers in higher precision that bring every output to this SQNR "
               "on the samples; 0 takes whatever comes [15 for int8 and int16x8]"),
          Flag("--threads", thread_count(), settings.threads,
               "Threads that quantize or run samples [the cores that the process may use]"),
          Flag("--save-calibration", "FILE.json", settings.saved_statistics,
               "Save the statistics, to use them again")
              .only_if(
                  [&] {
                    return detail::needs_calibration(options.quantize) || settings.target_sqnr;
                  },
                  "needs --quantize int8 or int16x8, or --target-sqnr"),
          Flag("--no-bias-correction", settings.corrects_biases,
               "Leave the biases as they are when rounding the weights"),
          Flag("--integer-only", options.integer_only,
               "Leave no float operator between the inputs and the outputs, or refuse"),
          Flag("--keep-float", names(), options.keep_float,
               "Do not quantize these nodes or operator types"),
          Flag("--split-outputs", options.split_outputs,
               "Give each part of a concatenated output a tensor and scale of its own"),
          Flag("--input-type", named_or_for_all(element_type(true)), options.input_types,
               "Add or drop the conversion at an input, or narrow an int64 one, to give it this "
               "type"),
          Flag("--output-type", named_or_for_all(element_type(false)), options.output_types,
               "Add or drop the conversion at an output, to give it this type"),
          Flag("--input-scale", named_or_for_all(scale_and_zero_point()), options.input_scales,
               "Pin an input's scale and zero point"),
          Flag("--mean", numbers("R,G,B"), settings.normalization.mean,
               "The model takes (pixel - mean) / std, with pixels from 0 to 255"),
          Flag("--std", numbers("R,G,B"), settings.normalization.deviation, "See --mean"),
          Flag("--fold-normalization", settings.folds_normalization,
               "Build --mean and --std into the model, so that it takes raw pixels")
              .only_if([&] { return settings.has_normalization(); }, "needs --mean or --std"),
      }};
}

FlagGroup language_model_flags(Settings& settings) {
  std::optional<CacheOptions>& cache = settings.options.kv_cache;
  const auto set = [&cache](std::int64_t CacheOptions::*field) {
    return [&cache, field](std::int64_t size) {
      if (!cache) cache.emplace();
      (*cache).*field = size;
    };
  };
  return {
      "Language models",
      {
          Flag("--kv-cache", syntax::positions(), set(&CacheOptions::places),
               "Give a decoder a cache of N positions, and the signatures decode and prefill or "
               "encode"),
          Flag("--prefill-length", syntax::size(), set(&CacheOptions::prefill_length),
               "How many tokens prefill takes at once [128]")
              .only_if([&] { return cache && cache->places > 0; }, "needs --kv-cache"),
          Flag("--generate", syntax::positions(), settings.new_tokens,
               "Put the greedy loop into the file: one call gives up to N new tokens")
              .only_if([&] { return !cache && !settings.writes_litert_lm; },
                       "sizes its own cache, so it goes with neither --kv-cache nor --litertlm"),
          Flag("--litertlm", settings.writes_litert_lm,
               "Write a file for LiteRT-LM, as an output that ends in .litertlm does"),
      }};
}

FlagGroup audio_flags(Settings& settings) {
  return {"Audio",
          {Flag("--audio", settings.reads_audio_options,
                "Take samples: build in the front end that preprocessor_config.json describes")}};
}

FlagGroup mediapipe_flags(Settings& settings) {
  using namespace syntax;
  TaskOptions& task = settings.task;
  return {
      "MediaPipe",
      {
          Flag("--task", task_name(), task.task,
               "Make the file for this task, with what the model and its folder describe"),
          Flag("--labels", "FILE", settings.labels,
               "Attach the names of the classes, one on each line")
              .only_if([&] { return !gives_embeddings(task.task); }, "suits no embedder"),
          Flag("--bgr", task.takes_bgr, "The model takes BGR; --mean and --std stay R,G,B")
              .only_if([&] { return takes_images(task.task); }, "needs a --task that takes images"),
          Flag("--scores", scores(), task.scores, "What turns the model's logits into scores")
              .only_if([&] { return task.task != Task::None && !gives_embeddings(task.task); },
                       "needs a --task that has classes"),
          Flag("--pooling", pooling(), task.pooling, "What makes one embedding of many")
              .only_if([&] { return gives_embeddings(task.task); },
                       "needs --task text-embedder or image-embedder"),
          Flag("--head", detector_head(), task.head, "How the detector gives its boxes")
              .only_if([&] { return task.task == Task::ObjectDetector; },
                       "needs --task object-detector"),
      }};
}

FlagGroup information_flags(Settings& settings) {
  return {
      "Information",
      {
          Flag("--report", "FILE.json", settings.report,
               "Write what became of each node, also on failure"),
          Flag("--dry-run", settings.is_dry_run, "Do everything but write the model"),
          Flag("--list-ops", settings.lists_ops, "Print the supported operators").not_in_python(),
          Flag("--list-rules", settings.lists_rules, "Print the rewrite rules").not_in_python(),
          Flag("--emit-opset", settings.emits_opset,
               "Print the operators and passes that the models need, for a small converter")
              .not_in_python(),
          Flag("--emit-header", "FILE", settings.cut_header,
               "Write the library as one header that holds only what the models need")
              .not_in_python(),
          Flag("-q,--quiet", settings.is_quiet, "Print only warnings and errors"),
      }};
}

FlagGroup debugging_flags(Settings& settings) {
  Debugging& debugging = settings.options.debugging;
  return {"Finding a fault",
          {
              Flag("--no-self-check", settings.options.self_check,
                   "Do not run the file's graph beside the model's before writing it"),
              Flag("--dump-ir", settings.dumps_ir, "Print the graph after each pass"),
              Flag("--verify", settings.verifies, "Check the graph after each pass")
                  .or_environment("ONNX2LITE_VERIFY"),
              Flag("--stop-after", syntax::size(), debugging.stop_after,
                   "Apply only the first N rewrites, and name the last"),
              Flag("--disable-rule", syntax::rule_names(), debugging.disabled_rules,
                   "Do not apply these rewrite rules"),
          }};
}

}  // namespace

std::vector<FlagGroup> flag_table(Settings& settings) {
  const Flag output("-o,--output", "FILE", settings.output, "The file to write [MODEL.tflite]");
  const Flag keywords =
      Flag("--list-keywords", settings.lists_keywords, "For scripts/generate.py").not_in_python();
  return {{"Options", {output}},
          interface_flags(settings.options),
          runtime_flags(settings.options),
          microcontroller_flags(settings),
          quantization_flags(settings),
          language_model_flags(settings),
          audio_flags(settings),
          mediapipe_flags(settings),
          information_flags(settings),
          debugging_flags(settings),
          {"", {keywords}}};
}

}  // namespace onnx2lite::command
