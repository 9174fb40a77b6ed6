// Replaces the forms of backends/micro/faults.hpp, and builtins that only a recent TFLite Micro
// has. Most cures add only reshapes, which take no memory in the arena's plan.
#pragma once

#include "onnx2lite/backends/micro/dense.hpp"
#include "onnx2lite/backends/micro/recent_builtins.hpp"
#include "onnx2lite/backends/micro/windows.hpp"
#include "onnx2lite/passes/legalize/ranks.hpp"
#include "onnx2lite/passes/legalize/split_groups.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace micro_faults {

inline Value on_four_axes(const Node& node) {
  const Value y = node.output();
  const Span<Value> inputs = node.graph().arena.copy(node.inputs);
  for (int i = 0; i < inputs.size(); ++i) {
    if (has_node_axes(node, i)) inputs[i] = with_rank(inputs[i], 4);
  }
  Axes sources = Axes::filled(4 - y.rank(), -1);
  sources.append(all_axes(y.rank()));
  return reshape(emit_rearranged(node, inputs, sources, padded_to(y.shape(), 4))[0], y.shape());
}

/// On 3 axes, CMSIS-NN takes its general path.
inline Value transposed_on_three_axes(const Node& node) {
  const Value x = node.inputs[0];
  const Shape shape{product(x.shape().first(x.rank() - 2)), x.dim(-2), x.dim(-1)};
  return reshape(transpose_matrices(reshape(x, shape)), node.output().shape());
}

/// Null if the node is right as it is, or has no cure.
inline Value cured(Node& node, DenseAsConvolution& dense_layers) {
  switch (micro_fault_of(node)) {
    case MicroFault::DenseScalePerChannel:
      return dense_layers.replacement(node);
    case MicroFault::DenseAxes:
      return dense_on_matrix(node);
    case MicroFault::ProductAxes:
      return legalize_ranks::merge_batches(node);
    case MicroFault::Groups:
      return split_groups(node);
    case MicroFault::OneRow: {
      const Value fitted = with_less_padding(node);
      return fitted ? fitted : on_one_column(node);
    }
    case MicroFault::PoolOfBatch:
      return pool_of_one_image(node);
    case MicroFault::TransposeAxes:
      return legalize_ranks::stepwise_transpose(node.inputs[0], axes_in(node.inputs[1]), 4);
    case MicroFault::LongTranspose:
      return transposed_on_three_axes(node);
    case MicroFault::FewAxes:
      return on_four_axes(node);
    case MicroFault::LongImage:
    case MicroFault::None:
      break;
  }
  return {};
}

inline bool has_known_shapes(const Node& node) {
  const auto is_known = [](Value x) { return !x || (all_known(x.shape()) && !x.is_symbolic()); };
  return all_of(node.inputs, is_known) && all_of(node.outputs, is_known);
}

}  // namespace micro_faults

namespace passes {

struct AvoidMicroFaults : Pass {
  static constexpr std::string_view name = "AvoidMicroFaults";
  static constexpr Stage stage = Stage::Kernels;

  static void run(Graph& graph) {
    if (!graph.backend().has_micro_faults) return;
    micro_faults::DenseAsConvolution dense_layers(graph.arena);
    const auto replace_form = [&](Node& node) {
      // The last check refuses the others.
      if (!micro_faults::has_known_shapes(node)) return false;
      if (node.is(Builtin::Concatenation)) return legalize_ranks::join_in_stages(node);
      Value result = micro_faults::cured(node, dense_layers);
      if (!result) result = recent_builtins::composed(node);
      if (result) replace(node, result);
      return node.is_replaced;
    };
    legalize_ranks::sweep_until_settled(graph, replace_form);
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END
