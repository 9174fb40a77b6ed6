// The forms that TFLite Micro gets wrong as firmware has it: with CMSIS-NN, or some years old. The
// kernels that this folder names are in micro/kernels/cmsis_nn/ and in CMSIS-NN's Source/. Most
// cures add only reshapes, which take no memory in the arena's plan.
#pragma once

#include "onnx2lite/backends/faults.hpp"
#include "onnx2lite/backends/micro/axes.hpp"
#include "onnx2lite/backends/micro/dense.hpp"
#include "onnx2lite/backends/micro/recent_builtins.hpp"
#include "onnx2lite/backends/micro/transposed.hpp"
#include "onnx2lite/passes/legalize/split_groups.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace micro {

/// For nodes of known shapes. The pass has the cure of the first.
// clang-format off
inline constexpr Fault kFaults[] = {
    {"micro_dense_scales", "A dense layer with a scale for each channel becomes a 1x1 convolution",
     Fault::kWrong, is_dense_with_channel_scales, nullptr},
    {"micro_dense_axes", "A dense layer works on a matrix",
     Fault::kWrong, has_dense_axes_fault, dense_on_matrix},
    {"micro_product_axes", "A matrix product of 5 axes merges its batches",
     Fault::kWrong, is_product_of_five_axes, legalize_ranks::merge_batches},
    {"micro_groups", "A quantized grouped convolution is split",
     Fault::kWrong, has_integer_groups, split_groups},
    {"micro_one_row", "A strided int8 convolution of one row loses padding, or runs down a column",
     Fault::kWrong, misplaces_last_windows, with_windows_in_place},
    {"micro_transposed_rows", "An int8 transposed convolution is computed whole, and then cropped",
     Fault::kWrong, misplaces_spread_rows, spread_whole},
    {"micro_pool_of_batch", "A quantized pool of several images pools one",
     Fault::kWrong, pools_batch_of_integers, pool_of_one_image},
    {"micro_transpose_axes", "An int8 transpose of 5 axes goes in steps",
     Fault::kWrong, transposes_five_axes, transposed_in_steps},
    {"micro_long_transpose", "A large int8 matrix is transposed on 3 axes",
     Fault::kWrong, overflows_matrix_transpose, transposed_on_three_axes},
    {"micro_few_axes", "An int8 pad, maximum or minimum gets 4 axes",
     Fault::kWrong, has_too_few_axes, on_four_axes},
    {"micro_row_extremes", "An int8 maximum or minimum with a value for each row merges its columns",
     Fault::kWrong, skips_broadcast_rows, on_rows_of_one_column},
    {"micro_recent_builtins", "Builtins that TFLite Micro gained in 2025 are made of older ones",
     Fault::kGuarded, any_node, from_older_builtins},
};
// clang-format on

/// Whether TFLite Micro's own kernel gets the node.
inline bool runs(const Node& node) {
  const auto is_compiled = node.graph().backend().is_compiled;
  return !is_compiled || !is_compiled(node);
}

inline void refuse_faults(const Node& node) {
  if (!runs(node)) return;
  if (has_wrong_form<kFaults>(node)) refuse_form(node, "add passes::AvoidMicroFaults");
  if (has_long_image(node))
    unsupported(node.graph(),
                {"CMSIS-NN's int8 ", node.name(), " takes axes of at most ", kLongestAxis, ", not ",
                 node.data().shape(), "; pin a shorter input with --shape, or use --keep-float"});
}

inline bool has_known_shapes(const Node& node) {
  const auto is_known = [](Value x) { return !x || (all_known(x.shape()) && !x.is_symbolic()); };
  return all_of(node.inputs, is_known) && all_of(node.outputs, is_known);
}

}  // namespace micro

namespace passes {

struct AvoidMicroFaults : Pass {
  static constexpr std::string_view name = "AvoidMicroFaults";
  static constexpr Slot slot = Slot::LateCures;
  static constexpr const auto& faults = micro::kFaults;

  static void run(Graph& graph) {
    const Cures cures(graph);
    micro::DenseAsConvolution dense_layers(graph);
    legalize_ranks::sweep_until_settled(graph, [&](Node& node) {
      // The last check refuses open shapes.
      if (!micro::has_known_shapes(node) || !micro::runs(node)) return false;
      if (node.is(Builtin::Concatenation)) return legalize_ranks::join_in_stages(node);
      return any_of(faults, [&](const Fault& fault) {
        return cures.apply(node, fault, [&](Node&) {
          return fault.cure ? fault.cure(node) : dense_layers.replacement(node);
        });
      });
    });
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END
