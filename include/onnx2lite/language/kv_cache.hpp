// From a decoder with past and present tensors to the signatures `decode` and `prefill` or
// `encode`, or to one that generates text. All passes see them as one graph, so that they treat the
// weights once and alike.
#pragma once

#include "onnx2lite/driver/pipeline.hpp"
#include "onnx2lite/ir/equal_constants.hpp"
#include "onnx2lite/language/cache_options.hpp"
#include "onnx2lite/language/encoder.hpp"
#include "onnx2lite/language/greedy_loop.hpp"
#include "onnx2lite/language/signature_builder.hpp"
#include "onnx2lite/language/single_token_prefill.hpp"
#include "onnx2lite/language/transposed_values.hpp"
#include "onnx2lite/language/trial_step.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace kv_cache {

/// Leaves out of `encode` and `decode` what the one gives and the other does not read.
inline void drop_unread_encodings(Graph& graph, int encoder_inputs, int encoder_outputs) {
  prune(graph);
  const Span<const Port> given = Span<Port>(graph.output_ports).first(encoder_outputs);
  Vector<std::string_view> unread(graph.arena);
  drop_inputs(graph, [&](int i) {
    const std::string_view name = graph.input_ports[i].name;
    const bool is_unread = i >= encoder_inputs && graph.main.inputs[i]->uses == 0 &&
                           any_of(given, [&](const Port& port) { return port.name == name; });
    if (is_unread) unread.push_back(name);
    return is_unread;
  });
  int count = 0;
  for (int i = 0; i < graph.output_ports.size(); ++i) {
    if (contains(unread, graph.output_ports[i].name)) continue;
    graph.main.outputs[count] = graph.main.outputs[i];
    graph.output_ports[count++] = graph.output_ports[i];
  }
  graph.main.outputs.resize(count);
  graph.output_ports.resize(count);
}

/// False if the model was refused.
inline bool build_encode_and_decode(Graph& graph, Decoder& decoder, Encoding encoding) {
  for (Port& port : graph.input_ports) port.signature = "encode";
  encoding.for_each(decoder.ports, [&](std::string_view name, Value& y) {
    graph.main.outputs.push_back(y);
    graph.output_ports.push_back({name, "encode"});
  });
  const int inputs = graph.main.inputs.size();
  const int outputs = graph.main.outputs.size();
  if (!SignatureBuilder(graph, decoder, "decode", 1, encoding).build(true)) return false;
  drop_unread_encodings(graph, inputs, outputs);
  return true;
}

inline bool build_decode_and_prefill(Graph& graph, Decoder& decoder) {
  if (!SignatureBuilder(graph, decoder, "decode", 1).build(true) ||
      !SignatureBuilder(graph, decoder, "prefill", CachePlan(graph).prefill_length).build(false))
    return false;
  if (graph.options().kv_cache->is_for_litert_lm) transpose_value_caches(graph, decoder.ports);
  describe_caches(graph, decoder.ports);
  return true;
}

inline bool build_loop(Graph& graph, Decoder& decoder, std::optional<Encoder>& encoder,
                       const Encoding& encoding) {
  GreedyLoop loop(graph, decoder, encoding);
  if (!loop.build()) return false;
  const Dim length = loop.prompt_length();
  if (length != 1 && !decoder.has_first_call())
    TrialStep(graph, decoder, encoder).require_causal(length.is_known() ? length.number() : 2);
  return true;
}

}  // namespace kv_cache

namespace passes {

struct KvCache : Pass {
  static constexpr std::string_view name = "KvCache";
  using Needs = Passes<GuardEmptyTensors, GuardLateBroadcasts, ComputeSizes, SplitSignatures,
                       SingleTokenPrefill>;

  static void run(Graph& graph) {
    using namespace kv_cache;
    const std::optional<CacheOptions>& cache = graph.options().kv_cache;
    if (!cache) return;
    graph.conversion.has_own_cache = true;
    check_cache_options(graph);
    Decoder decoder(graph);
    std::optional<Encoder> encoder;
    if (!cache->encoder.empty()) encoder.emplace(graph);
    check_names(graph, decoder, encoder ? encoder->model.graph.inputs : Span<onnx::ValueInfo>());
    if (!TrialStep(graph, decoder, encoder).run()) return;
    require_positions(graph, decoder.positions);
    const std::optional<Encoding> encoding = encoder ? encoder->run(graph, decoder) : Encoding();
    if (!encoding) return;
    const bool is_built = cache->generation ? build_loop(graph, decoder, encoder, *encoding)
                          : encoder         ? build_encode_and_decode(graph, decoder, *encoding)
                                            : build_decode_and_prefill(graph, decoder);
    if (!is_built) return;
    check_kept_floats(graph, decoder.model.functions);
    EqualWeights weights(graph);
    substitute_operands(graph, [&](Value x) { return weights.add(x); });
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END
