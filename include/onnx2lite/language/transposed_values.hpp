// Gives the caches of values their axis of time last. A step can then read them as they lie, as it
// does the keys, where XNNPACK would pack them element by element; see unpacked_product.
#pragma once

#include "onnx2lite/language/decoder_ports.hpp"
#include "onnx2lite/primitives/gather.hpp"
#include "onnx2lite/primitives/scatter.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace transposed_values {

/// The positions of the outputs for values. None unless each is one write into its cache, since
/// LiteRT-LM takes one layout for all layers.
inline Vector<int> outputs_of_values(Graph& graph, const DecoderPorts& ports) {
  Vector<int> outputs(graph.arena);
  for (const Past& past : ports.pasts) {
    for (int i = 0; past.holds_values && i < graph.output_ports.size(); ++i) {
      if (graph.output_ports[i].name != past.name) continue;
      const Node* write = graph.main.outputs[i].made_by(Builtin::DynamicUpdateSlice);
      const bool is_one_write = write && contains(graph.main.inputs, write->data());
      if (!is_one_write || past.time_axis != past.shape.size() - 2) return Vector<int>(graph.arena);
      outputs.push_back(i);
    }
  }
  return outputs;
}

}  // namespace transposed_values

/// Only for LiteRT-LM, whose users never see a cache. `ports` gets the new axes.
inline void transpose_value_caches(Graph& graph, DecoderPorts& ports) {
  prune(graph);
  const Vector<int> outputs = transposed_values::outputs_of_values(graph, ports);
  if (outputs.empty()) return;
  const auto swap_of = [](Value x) { return moving_axis(x.rank(), x.rank() - 2, x.rank() - 1); };
  TensorMap<Value> caches(graph);  // By the result of their write.
  for (const int i : outputs) {
    const Value old = graph.main.outputs[i]->producer->data();
    const Value fresh = renew_input(graph, index_of(graph.main.inputs, old), *old, swap_of(old));
    emit_at_start(graph, graph.main, [&] { redirect(old, transpose_matrices(fresh)); });
    caches[graph.main.outputs[i]] = fresh;
  }
  rewrite(graph, [&](Node& node) {
    const Value cache = caches.get(node.output());
    if (!cache) return;
    const Value corner = gather(node.input(2), axis_list(graph, swap_of(cache)), 0);
    replace(node,
            transpose_matrices(update_slice(cache, transpose_matrices(node.update()), corner)));
  });
  for (const int i : outputs) graph.main.outputs[i] = transpose_matrices(graph.main.outputs[i]);
  for (Past& past : ports.pasts) past.time_axis += past.holds_values ? 1 : 0;
}

ONNX2LITE_DETAIL_END
