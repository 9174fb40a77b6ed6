// Validates the options: by themselves at the start, and their names once the model is read.
#pragma once

#include "onnx2lite/driver/backends.hpp"
#include "onnx2lite/import/model.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace check_options {

[[noreturn]] inline void refuse_option(Graph& graph, Cause cause) {
  refuse(graph.arena, ErrorCode::InvalidOption, cause);
}

/// N of "2.N" or "2.N.M"; 0 for any other text.
inline int minor_version(std::string_view text) {
  if (text.size() < 3 || text[0] != '2' || text[1] != '.') return 0;
  text.remove_prefix(2);
  int minor = 0;
  for (const char digit : text) {
    if (digit == '.') break;
    if (digit < '0' || digit > '9' || minor >= 100) return 0;
    minor = minor * 10 + digit - '0';
  }
  return minor;
}

inline bool has_pass(const Graph& graph, std::string_view name) {
  return any_of(graph.conversion.source->passes,
                [&](const PassEntry& pass) { return pass.name == name; });
}

inline void warn_of_missing_passes(Graph& graph) {
  const Options& options = graph.options();
  const auto expect = [&](bool is_asked_for, const char* pass) {
    if (is_asked_for && !has_pass(graph, pass))
      warn(graph, WarningCode::OptionIgnored, {"an option has no effect without passes::", pass});
  };
  const bool converts_edges = converts_ports(options) || !options.states.empty();
  const bool forces_integers = needs_calibration(options.quantize) || options.integer_only;
  const bool narrows_inputs = any_of(options.input_types, narrows_input);
  expect(!options.normalizations.empty() || options.split_outputs || narrows_inputs,
         "EditInterface");
  expect(options.io_layout != Layout::ChannelsFirst || !options.layouts.empty(), "ChooseLayout");
  expect(!options.group_conv, "SplitGroups");
  expect(forces_integers || (options.calibration && options.quantize != Quantize::None),
         "FuseQuantized");
  expect(keeps_float_activations(options.quantize), "QuantizeWeights");
  expect(options.quantize == Quantize::Int4, "PackWeights");
  expect(options.kv_cache.has_value(), "KvCache");
  expect(options.audio.has_value(), "AudioFrontEnd");
  expect(options.task != nullptr, "TaskMetadata");
  expect(!options.signatures.empty(), "Signatures");
  expect(options.max_arena.has_value(), "FitArena");
  expect(options.cpu != Cpu::Any, "PlanForCmsisNn");
  expect(options.allow_float16, "AllowFloat16");
  expect(options.winograd, "Winograd");
  const bool quantizes = has_pass(graph, "FuseQuantized") || has_pass(graph, "PackWeights");
  expect(!options.keep_float.empty() && !quantizes, "QuantizeWeights");
  const bool has_edge_scales = !options.input_scales.empty() && !forces_integers;
  expect(converts_edges || has_edge_scales || options.integer_only, "ConvertInterface");
}

template <class T>
bool runs_for(const Graph& graph) {
  return (Backends::targets_of<T>() & Backends::bit_of(graph.backend().target)) != 0;
}

template <class T>
void require_names(Graph& graph, const char* kind, const std::vector<Named<T>>& settings,
                   Span<const std::string_view> known) {
  for (const Named<T>& setting : settings) require_known(graph, kind, setting.name, known);
}

}  // namespace check_options

inline bool is_of_this_mode(const ExceptionModeTag* object) {
  return !object || object->uses_exceptions == (ONNX2LITE_EXCEPTIONS != 0);
}

inline void validate_options(Graph& graph) {
  using namespace check_options;
  const Options& options = graph.options();
  if (!is_of_this_mode(options.observer) || !is_of_this_mode(options.calibration))
    refuse_option(graph, {"the Report or Calibration was compiled in the other exception mode"});
  if (options.target != graph.backend().target)
    refuse_option(graph, {"this converter lacks the target; start from default_options()"});
  if (!options.runtime_version.empty())
    graph.conversion.oldest_release = minor_version(options.runtime_version);
  if (graph.conversion.oldest_release < kFirstKnownRelease.minor)
    refuse_option(graph, {"the runtime version must be that of TensorFlow Lite, from 2.5 on; "
                          "the ai-edge-litert packages need none"});
  if (options.strip && !graph.backend().is_short_of_ram)
    refuse_option(graph, {"--strip needs --target micro or ethos-u"});
  if (options.max_arena && !runs_for<passes::FitArena>(graph))
    refuse_option(graph, {"--max-arena needs --target micro"});
  if (options.cpu != Cpu::Any && !runs_for<passes::FitArena>(graph))
    refuse_option(graph, {"--cpu needs --target micro"});
  if (options.allow_float16 && !runs_for<passes::AllowFloat16>(graph))
    refuse_option(graph, {"--allow-float16 needs --target litert"});
  if (options.winograd && !runs_for<passes::Winograd>(graph))
    refuse_option(graph, {"--winograd needs --target litert"});
  const bool narrows_weights =
      keeps_float_activations(options.quantize) && has_pass(graph, "QuantizeWeights");
  if (narrows_weights && !has_narrow_weights(graph))
    refuse_option(graph, {graph.backend().runtime,
                          " has no float16 weights and no hybrid kernels; use --quantize int8"});
  const bool calibrates = needs_calibration(options.quantize) && has_pass(graph, "FuseQuantized");
  if (calibrates && !options.calibration)
    refuse_option(graph, {"quantizing activations needs sample inputs; give --calibration"});
  for (const Named<Normalization>& setting : options.normalizations) {
    if (any_of(setting.value.deviation, [](float number) { return number == 0; }))
      refuse_option(graph, {"a deviation is 0"});
  }
  warn_of_missing_passes(graph);
}

/// Refuses a setting for an input or output that the model does not have.
inline void validate_port_names(Graph& graph) {
  using namespace check_options;
  const Options& options = graph.options();
  Vector<std::string_view> ports(graph.arena);
  ports.append(port_names(graph, graph.input_ports));
  ports.append(port_names(graph, graph.output_ports));
  const auto inputs = Span<const std::string_view>(ports).first(graph.input_ports.size());
  const auto outputs = Span<const std::string_view>(ports).from(inputs.size());
  require_names(graph, "input or output", options.layouts, ports);
  require_names(graph, "input", options.normalizations, inputs);
  require_names(graph, "input", options.input_types, inputs);
  require_names(graph, "input", options.input_scales, inputs);
  require_names(graph, "output", options.output_types, outputs);
  require_names(graph, "input", options.states, inputs);
  for (const Named<std::string>& tie : options.states)
    require_known(graph, "output", tie.value, outputs);
}

ONNX2LITE_DETAIL_END
