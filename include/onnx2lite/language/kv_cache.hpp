// From a decoder with past and present tensors to the signatures `decode` and `prefill`. All passes
// see both as one graph, so that they treat the weights once and alike.
#pragma once

#include "onnx2lite/backends/litert/compute_sizes.hpp"
#include "onnx2lite/ir/equal_constants.hpp"
#include "onnx2lite/language/signature_builder.hpp"
#include "onnx2lite/language/single_token_prefill.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace kv_cache {

inline void check_settings(Graph& graph, const onnx::Graph& source) {
  const Options& options = graph.options();
  require_option(graph, !needs_calibration(options.quantize) && !options.integer_only,
                 {"a cache stays float; use --quantize dynamic or int4"});
  require_option(graph, !graph.backend().is_short_of_ram,
                 {graph.backend().runtime, " runs one signature only, so it takes no cache"});
  const bool shapes_ports = !options.shapes.empty() || options.batch.value_or(1) != 1;
  const bool cuts_ports =
      !options.inputs.empty() || !options.outputs.empty() || options.split_outputs;
  const bool moves_ports = options.io_layout != Layout::ChannelsFirst || !options.layouts.empty() ||
                           !options.states.empty();
  const bool converts_ports = !options.input_types.empty() || !options.output_types.empty() ||
                              !options.normalizations.empty() || !options.input_scales.empty();
  require_option(graph, !shapes_ports && !cuts_ports && !moves_ports && !converts_ports,
                 {"a cache settles the inputs and outputs, so no other option may shape, "
                  "cut, move or convert them"});
  Vector<std::string_view> dims(graph.arena);
  for (const onnx::ValueInfo& input : source.inputs) {
    for (const onnx::Dimension& dim : input.shape) dims.push_back(dim.name);
  }
  for (const auto& dim : options.dims) require_known(graph, "dimension", dim.name, dims);
  for (const auto& value : options.values)
    require_known(graph, "input", value.name, names_of(graph.arena, source.inputs));
}

/// ONNX Runtime's builder leaves the size of a head open, and only the presents tell it. Builders
/// choose other nodes for a size that is open, so the graph that finds it out is of no further use.
inline void learn_open_sizes(Graph& graph, onnx::Model& model, DecoderPorts& ports) {
  const auto is_open = [](const DecoderPorts::Past& past) {
    return contains(past.shape.without(past.time_axis), Dim(-1));
  };
  if (!any_of(ports.pasts, is_open)) return;
  Graph trial(graph.conversion);
  // If a node is refused there are none, and decode will say why.
  Span<Value> presents;
  as_trial(graph.conversion,
           [&] { presents = SignatureBuilder(trial, model, ports, "decode", 1).import(false); });
  for (int i = 0; i < presents.size(); ++i) {
    DecoderPorts::Past& past = ports.pasts[i];
    for (const int axis : other_axes({past.time_axis}, past.shape.size())) {
      if (past.shape[axis] != -1) continue;
      if (presents[i].rank() != past.shape.size() || !presents[i].dim(axis).is_known())
        refuse(graph.arena, ErrorCode::OpenDimension,
               {"axis ", axis, " of ", Quoted{past.input->name},
                " must be known; pin it with --dim ", past.input->shape[axis].name, "=N"});
      past.shape[axis] = presents[i].dim(axis);
    }
  }
}

}  // namespace kv_cache

namespace passes {

struct KvCache : Pass {
  static constexpr std::string_view name = "KvCache";
  using Needs = Passes<GuardEmptyTensors, GuardLateBroadcasts, ComputeSizes, SplitSignatures,
                       SingleTokenPrefill>;

  static void run(Graph& graph) {
    if (!graph.options().kv_cache) return;
    graph.conversion.has_own_cache = true;
    onnx::Model model = open_model(graph);
    kv_cache::check_settings(graph, model.graph);
    DecoderPorts ports(graph, model.graph);
    kv_cache::learn_open_sizes(graph, model, ports);
    if (!SignatureBuilder(graph, model, ports, "decode", 1).build(true) ||
        !SignatureBuilder(graph, model, ports, "prefill", CachePlan(graph).prefill_length)
             .build(false))
      return;
    check_kept_floats(graph, model.functions);
    EqualWeights weights(graph);
    substitute_operands(graph, [&](Value x) { return weights.add(x); });
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END
