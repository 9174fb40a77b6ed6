// The GPU accelerator holds every tensor as batch, height, width and channels. Its operators
// disagree on where fewer axes go: PAD and CUMSUM count from the end, and tensors begin with the
// batch.
#pragma once

#include "onnx2lite/backends/gpu/coverage.hpp"
#include "onnx2lite/ir/node_axes.hpp"
#include "onnx2lite/primitives/matmul.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace gpu {

/// Replaces a node by one whose tensors have axes of length 1 in front.
inline Value lift_to_four_axes(Node& node) {
  constexpr int kRank = 4;
  Graph& graph = node.graph();
  const AxisRule rule = node.primitive->axes;
  const Value y = node.output();
  const int added = kRank - y.rank();

  const bool has_own_rule = is_any_of(node, {Builtin::BatchMatMul, Builtin::Split});
  const bool follows_rule = rule != AxisRule::Fixed && node.outputs.size() == 1;
  if (added < 0 || node.is_kept || rule == AxisRule::Reshape) return {};
  if (!has_own_rule && !follows_rule) return {};
  const auto is_per_axis = [](Value x) {
    return is_quantized(x) && x->quantization->is_per_axis();
  };
  if (any_of(node.inputs, is_per_axis) && !weighted(node)) return {};
  // These run on the CPU, and a reshape before them would round their operand on the GPU.
  if (has_64_bit_numbers(node)) return {};
  if (node.is(Builtin::Dequantize) && node.data()->constant) return {};
  const Span<Value> inputs = graph.arena.copy(node.inputs);
  for (int i = 0; i < inputs.size(); ++i) {
    const bool is_scalar = node.has(Trait::kBroadcasts) && inputs[i].is_constant() &&
                           inputs[i].size() == 1 && (i > 0 || !node.is(Builtin::SelectV2));
    const bool has_axes = has_own_rule ? carries_data(node, i) : has_node_axes(node, i);
    // A slope has no batch.
    const int rank =
        node.is(Builtin::Prelu) && i == 1 ? std::max(inputs[i].rank(), kRank - 1) : kRank;
    if (has_axes)
      inputs[i] = is_scalar && !node.is(Builtin::Prelu) ? reshape(inputs[i], {})
                                                        : with_rank(inputs[i], rank);
  }
  if (same_elements(inputs, node.inputs)) return {};
  const auto shifted = [&](Value list) {
    Axes axes = axes_in(list);
    for (int& axis : axes) axis += added;
    return axes;
  };

  if (node.is(Builtin::Split))
    inputs[0] = reshape(axis_list(graph, shifted(inputs[0])), inputs[0].shape());
  if (rule == AxisRule::Transpose)
    inputs[1] = axis_list(graph, all_axes(added) + shifted(inputs[1]));
  const Span<Value> results = graph.arena.copy(emit_rearranged(
      node, inputs, Axes::filled(added, -1) + all_axes(y.rank()), padded_to(y.shape(), kRank)));
  for (int i = 0; i < results.size(); ++i) {
    // The reshape goes if the reader is lifted too, and the value's name must stay.
    if (results[i]->producer && !results[i]->label) results[i]->label = node.outputs[i]->label;
    results[i] = reshape(results[i], y.shape());
  }
  replace(node, results);
  return {};
}

}  // namespace gpu
ONNX2LITE_DETAIL_END
