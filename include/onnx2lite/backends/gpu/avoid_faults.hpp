// Replaces what LiteRT's GPU accelerator takes but gets wrong. The parsers that the comments in
// this folder name are those of ml_drift_delegate/tflite/model_builder.cc.
#pragma once

#include "onnx2lite/backends/gpu/along_axes.hpp"
#include "onnx2lite/backends/gpu/arithmetic.hpp"
#include "onnx2lite/backends/gpu/four_axes.hpp"
#include "onnx2lite/backends/gpu/half_range.hpp"
#include "onnx2lite/backends/gpu/lanes.hpp"
#include "onnx2lite/backends/gpu/merges.hpp"
#include "onnx2lite/backends/gpu/moves.hpp"
#include "onnx2lite/backends/gpu/scatter.hpp"
#include "onnx2lite/backends/gpu/windows.hpp"
#include "onnx2lite/passes/legalize/half/indices.hpp"
#include "onnx2lite/passes/legalize/half/masks.hpp"
#include "onnx2lite/passes/legalize/lower.hpp"
#include "onnx2lite/passes/legalize/slopes.hpp"
#include "onnx2lite/passes/pass.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace gpu_faults {

inline Value mended(Node& node) {
  switch (node.builtin()) {
    case Builtin::Conv2D:
      return unstrided_pointwise(node);
    case Builtin::TransposeConv:
      require_weights_to_fit(node);
      return cropped_spreading(node);
    case Builtin::Less:
    case Builtin::LessEqual:
      return constant_compared_last(node);
    case Builtin::DepthwiseConv2D:
      return repeated_channels(node);
    case Builtin::Split:
      split_by_slices(node);
      return {};
    case Builtin::Prelu:
      return slopes_by_channel(node);
    case Builtin::LogSoftmax:
    case Builtin::L2Normalization:
      return spelt_normalization(node);
    case Builtin::LeakyRelu:
      return steep_leak(node);
    case Builtin::Cast:
    case Builtin::Relabel:
      return cast_of_integers(node);
    case Builtin::Bitcast:
      return unlinked_bitcast(node);
    case Builtin::Softmax:
      return finite_scores(node);
    case Builtin::ArgMax:
    case Builtin::TopK:
      search_in_fours(node);
      return {};
    case Builtin::CumSum:
      return plain_cumsum(node);
    case Builtin::Pow:
      return power_of_magnitude(node);
    case Builtin::Slice:
      return moving_slice(node);
    case Builtin::SelectV2:
      return whole_select(node);
    default:
      return {};
  }
}

/// These come last, since the forms above have them too.
inline Value mended_move(Node& node) {
  if (node.is(Builtin::ReverseV2)) return reversed_as_width(node);
  return is_any_of(node, {Builtin::Pad, Builtin::PadV2}) ? joined_borders(node) : Value();
}

}  // namespace gpu_faults

namespace passes {

struct AvoidGpuFaults : Pass {
  static constexpr std::string_view name = "AvoidGpuFaults";
  static constexpr Stage stage = Stage::Faults;
  using Needs = Passes<KeepIndicesExact, ComposeWideTypes>;

  static void run(Graph& graph) {
    if (!graph.backend().has_gpu_faults) return;
    apply_lowering(graph, &gpu_faults::without_scatter);
    apply_lowering(graph, &gpu_faults::first_of_largest);
    apply_lowering(graph, &gpu_faults::ungrouped_pointwise);
    apply_lowering(graph, &gpu_faults::remainder_of_small_dividend);
    apply_lowering(graph, &half_masks::zero_times_huge);
    apply_lowering(graph, &half_masks::raised_input_mask);
    apply_lowering(graph, &gpu_faults::mended);
    apply_lowering(graph, &gpu_faults::mended_move);
    apply_lowering(graph, &gpu_faults::computed_integers);
    apply_lowering(graph, &gpu_faults::scaled_root_of_squares);
    apply_lowering(graph, &gpu_faults::with_floor_kept);
    apply_lowering(graph, &gpu_faults::as_tile);
    rewrite(graph, [](Node& node) { lift_to_four_axes(node); });
    apply_lowering(graph, &gpu_faults::batch_like_constant);
    apply_lowering(graph, &gpu_faults::as_tile);  // For the broadcasts of the line above.
    rewrite(graph, [](Node& node) { merge_reshapes(node); });
    apply_lowering(graph, &gpu_faults::pool_of_padding);
    apply_lowering(graph, &gpu_faults::distinct_operands);
    gpu_faults::clear_spare_lanes(graph);
    apply_lowering(graph, &gpu_faults::extreme_of_sum);
    gpu_faults::keep_tensors_that_leave(graph);
    gpu_faults::refuse_large_masks_that_leave(graph);
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END
