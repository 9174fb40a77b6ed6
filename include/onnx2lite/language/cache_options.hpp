// Holds the options of a conversion against what a cache allows, and against the model's names.
#pragma once

#include "onnx2lite/language/cache_description.hpp"
#include "onnx2lite/language/greedy_loop.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace kv_cache {

inline void require_positions(Graph& graph, int64_t positions) {
  const CacheOptions& cache = *graph.options().kv_cache;
  const int64_t length = cache.generation ? cache.generation->new_tokens : cache.places;
  require_option(graph, length <= positions,
                 {"the model has ", positions, " positions, so its cache cannot have ", length});
}

inline void check_generation(Graph& graph, const CacheOptions& cache) {
  constexpr int64_t kMostTokens = 1 << 24;
  const int64_t count = cache.generation->new_tokens;
  require_option(graph, count >= 1 && count <= kMostTokens,
                 {"a call generates from 1 to ", kMostTokens, " tokens, not ", count});
  require_option(graph, cache.places == 0 && cache.prefill_length == 0 && !cache.is_for_litert_lm,
                 {"a file that generates sizes its own cache, and is not for LiteRT-LM"});
  require_option(graph, count == 1 || !graph.backend().has(Flaw::Missing, Builtin::While),
                 {graph.backend().runtime, " runs no loop; use --kv-cache N"});
  for (const std::string& setting : cache.generation->ignored_settings)
    warn(graph, WarningCode::OptionIgnored,
         {"the loop takes the most likely token, and leaves out the model's ", setting});
}

inline void check_cache_options(Graph& graph) {
  const Options& options = graph.options();
  const CacheOptions& cache = *options.kv_cache;
  const bool has_encoder = !cache.encoder.empty();
  if (cache.generation) check_generation(graph, cache);
  if (cache.context_length > 0) require_positions(graph, cache.context_length);
  require_option(graph, !needs_calibration(options.quantize) && !options.integer_only,
                 {"a cache stays float; use --quantize dynamic or int4"});
  require_option(graph, !graph.backend().is_short_of_ram,
                 {graph.backend().runtime, " runs one signature only, so it takes no cache"});
  const bool grows = cache.is_for_litert_lm && cache.places == 0;
  require_option(graph, !grows || graph.backend().shapes == Shapes::Computed,
                 {graph.backend().runtime, " takes no cache that grows; use --kv-cache N"});
  require_option(graph, !has_encoder || !cache.is_for_litert_lm,
                 {"LiteRT-LM runs no encoder; use --generate or --kv-cache for a .tflite file"});
  require_option(graph, !has_encoder || cache.prefill_length == 0,
                 {"an encoder-decoder has no prefill; its prompt goes through decode"});
  const bool has_own_inputs = has_encoder || cache.generation;
  require_option(graph, !has_own_inputs || !setting_for(options.values, "use_cache_branch"),
                 {"the file takes both branches of the decoder, so use_cache_branch stays free"});
  const bool shapes_ports =
      (!options.shapes.empty() && !has_own_inputs) || options.batch.value_or(1) != 1;
  const bool cuts_ports =
      !options.inputs.empty() || !options.outputs.empty() || options.split_outputs;
  const bool moves_ports = options.io_layout != Layout::ChannelsFirst || !options.layouts.empty();
  const bool edits_ports = !options.input_types.empty() || !options.output_types.empty() ||
                           !options.normalizations.empty() || !options.input_scales.empty();
  // A file that generates shows no cache, so the encoder's inputs are as in any other.
  const bool edits_caches = !cache.generation && (moves_ports || edits_ports);
  require_option(graph, !shapes_ports && !cuts_ports && !edits_caches && options.states.empty(),
                 {"a cache settles the inputs and outputs, so no other option may shape, "
                  "cut, move or convert them"});
}

inline void check_names(Graph& graph, const Decoder& decoder,
                        Span<const onnx::ValueInfo> encoder_inputs) {
  const Options& options = graph.options();
  Vector<std::string_view> dims(graph.arena);
  Vector<std::string_view> inputs(graph.arena);
  const auto add_name = [](Vector<std::string_view>& names, std::string_view name) {
    if (!name.empty() && !contains(names, name)) names.push_back(name);
  };
  const auto add = [&](Span<const onnx::ValueInfo> list) {
    for (const onnx::ValueInfo& input : list) {
      add_name(inputs, input.name);
      for (const onnx::Dimension& dim : input.shape) add_name(dims, dim.name);
    }
  };
  add(encoder_inputs);
  if (options.kv_cache->generation) add({GreedyLoop::prompt_info(graph.arena)});
  for (const auto& shape : options.shapes) require_known(graph, "input", shape.name, inputs);
  add(decoder.model.graph.inputs);
  for (const auto& dim : options.dims) require_known(graph, "dimension", dim.name, dims);
  for (const auto& value : options.values) require_known(graph, "input", value.name, inputs);
}

/// LiteRT-LM grows all keys along one axis, and all values along one.
inline void require_growth(Graph& graph, Span<const Past> pasts) {
  const auto grows = [](const Past& past) { return past.kind == Past::Kind::Cache; };
  require_option(graph, any_of(pasts, grows),
                 {"LiteRT-LM sizes a conversation by its keys and values, and this model has only "
                  "states; give the longest with --kv-cache N"});
  int time_axes[2] = {-1, -1};
  for (const Past& past : pasts) {
    if (!grows(past)) continue;
    const int earlier = std::exchange(time_axes[past.holds_values ? 1 : 0], past.time_axis);
    require_option(graph, earlier < 0 || earlier == past.time_axis,
                   {"LiteRT-LM cannot grow ", Quoted{past.input->name},
                    " along another axis than the layers before; fix the size with --kv-cache N"});
  }
}

/// LiteRT-LM finds keys and values by their names, and takes axis 2 of the keys for the length of a
/// fixed cache. It must be told of any other, and of states.
inline void describe_caches(Graph& graph, const DecoderPorts& ports) {
  const CacheOptions& cache = *graph.options().kv_cache;
  if (cache.descriptions) cache.descriptions->clear();
  if (!cache.is_for_litert_lm) return;
  if (cache.places == 0) require_growth(graph, ports.pasts);
  const auto is_usual = [&](const Past& past) {
    if (past.kind == Past::Kind::State) return false;
    return cache.places == 0 || past.holds_values ||
           (past.shape.size() == 4 && past.time_axis == 2);
  };
  if (all_of(ports.pasts, is_usual)) return;
  require_option(graph, cache.descriptions != nullptr,
                 {"LiteRT-LM must be told of this model's caches; set CacheOptions::descriptions"});
  for (const Past& past : ports.pasts)
    cache.descriptions->push_back({std::string(past.name), past.holds_values, past.time_axis});
}

}  // namespace kv_cache
ONNX2LITE_DETAIL_END
