// What LiteRT's GPU accelerator takes but gets wrong. The parsers that the comments in this folder
// name are those of ml_drift_delegate/tflite/model_builder.cc.
#pragma once

#include "onnx2lite/backends/gpu/along_axes.hpp"
#include "onnx2lite/backends/gpu/four_axes.hpp"
#include "onnx2lite/backends/gpu/half_constants.hpp"
#include "onnx2lite/backends/gpu/half_range.hpp"
#include "onnx2lite/backends/gpu/merges.hpp"
#include "onnx2lite/backends/gpu/moves.hpp"
#include "onnx2lite/backends/gpu/scatter.hpp"
#include "onnx2lite/backends/gpu/windows.hpp"
#include "onnx2lite/backends/xnnpack/lower_for_speed.hpp"
#include "onnx2lite/passes/legalize/half/indices.hpp"
#include "onnx2lite/passes/legalize/slopes.hpp"
#include "onnx2lite/passes/legalize/split_groups.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace gpu {

/// In the order of their cures, each of which may emit the forms after it.
// clang-format off
inline constexpr Fault kFaults[] = {
    {"gpu_half_constants", "Float16 constants get the cures that others get",
     Fault::kGuarded, reads_stored_halves, expose_halves},
    {"gpu_computed_bias", "A bias that is computed is added after its layer",
     Fault::kWrong, has_computed_bias, bias_added_after},
    {"gpu_segments", "Reductions over segments compare each id with each position",
     Fault::kGuarded, reduces_segments, dense_segments},
    {"gpu_update_slice", "DYNAMIC_UPDATE_SLICE becomes joins or a select",
     Fault::kWrong, is_a<Builtin::DynamicUpdateSlice>, without_scatter},
    {"gpu_long_arg_max", "A long ARG_MAX takes the first of the largest",
     Fault::kWrong, is_long_arg_max, first_of_largest},
    {"gpu_grouped_pointwise", "A quantized grouped 1x1 convolution is split",
     Fault::kWrong, is_grouped_pointwise, split_groups},
    {"gpu_remainder", "A remainder stays right for an infinite divisor",
     Fault::kGuarded, is_a<Builtin::FloorMod>, remainder_of_small_dividend},
    {"gpu_zero_times_huge", "0 times a huge constant stays 0 in float16",
     Fault::kGuarded, is_a<Builtin::Mul, Builtin::Div>, half_masks::zero_times_huge},
    {"gpu_input_mask", "A mask that the caller gives stays finite in float16",
     Fault::kGuarded, is_a<Builtin::Softmax>, half_masks::raised_input_mask},
    {"gpu_strided_pointwise", "A 1x1 convolution with 8-bit weights slices first",
     Fault::kWrong, is_strided_pointwise, unstrided_pointwise},
    {"gpu_transposed_padding", "A transposed convolution is cropped, not padded",
     Fault::kWrong, is_padded_otherwise, cropped_transposed_convolution},
    {"gpu_depth_multiplier", "A 1x1 depthwise convolution gets its channels repeated",
     Fault::kWrong, multiplies_channels_pointwise, repeated_channels},
    {"gpu_split", "SPLIT becomes slices",
     Fault::kWrong, is_a<Builtin::Split>, split_by_slices},
    {"gpu_slopes", "PRELU gets a slope for each channel",
     Fault::kWrong, lacks_slope_for_each_channel, slopes_by_channel},
    {"gpu_normalization", "LOG_SOFTMAX and L2_NORMALIZATION are spelt out",
     Fault::kSlow, is_a<Builtin::LogSoftmax, Builtin::L2Normalization>, spelt_normalization},
    {"gpu_steep_leak", "A LEAKY_RELU with a slope above 1 or below 0 becomes a minimum or maximum",
     Fault::kWrong, is_steep_or_negative_leak, leak_by_extreme},
    {"gpu_quantized_cast", "A cast from or to quantized integers computes them",
     Fault::kWrong, casts_quantized, cast_of_integers},
    {"gpu_bitcast", "A copy keeps a BITCAST apart from its reader",
     Fault::kGuarded, is_a<Builtin::Bitcast>, unlinked_bitcast},
    {"gpu_finite_scores", "The scores of a softmax get a finite floor",
     Fault::kGuarded, is_a<Builtin::Softmax>, finite_scores},
    {"gpu_search_in_fours", "The channels of ARG_MAX and TOPK_V2 are filled up to fours",
     Fault::kWrong, searches_spare_channels, search_in_fours},
    {"gpu_cumsum", "A reversed or exclusive CUMSUM becomes a plain one",
     Fault::kWrong, is_special_cumsum, plain_cumsum},
    {"gpu_power", "POW raises the magnitude, and the sign is put back",
     Fault::kGuarded, is_a<Builtin::Pow>, power_of_magnitude},
    {"gpu_moving_slice", "A slice with a computed start becomes a gather",
     Fault::kGuarded, is_a<Builtin::Slice>, moving_slice},
    {"gpu_constant_first", "A comparison has its constant tensor second",
     Fault::kWrong, compares_constant_first, constant_compared_last},
    {"gpu_broadcasting_select", "The operands of a select are broadcast first",
     Fault::kWrong, is_broadcasting_select, whole_select},
    {"gpu_reversed_channels", "Channels are reversed as a width",
     Fault::kWrong, reverses_channels, reversed_as_width},
    {"gpu_pad", "A pad of integers, of the batch or with a huge filler is a join",
     Fault::kWrong, is_unsound_pad, joined_borders},
    {"gpu_integer_constant", "An integer constant that would be misread is computed",
     Fault::kWrong, misreads_integer_constant, computed_integers},
    {"gpu_root_of_squares", "A normalization scales before it squares",
     Fault::kGuarded, is_a<Builtin::Sqrt, Builtin::Rsqrt>, scaled_root_of_squares},
    {"gpu_tiny_floor", "A tiny floor under a divisor or a logarithm holds in float16",
     Fault::kGuarded, any_node, with_floor_kept},
    {"gpu_shared_matrix", "Matrices that share an operand are stacked, or get copies of it",
     Fault::kSlow, broadcasts_matrices, without_broadcast},
    {"gpu_broadcast", "BROADCAST_TO becomes TILE",
     Fault::kSlow, is_a<Builtin::BroadcastTo>, as_tile},
    {"gpu_four_axes", "Every tensor gets 4 axes",
     Fault::kGuarded, any_node, lift_to_four_axes},
    {"gpu_constant_broadcast", "An operand is broadcast to the batch or the channels of a constant",
     Fault::kWrong, is_broadcast_by_constant, broadcast_first},
    {"gpu_broadcast", "",
     Fault::kSlow, is_a<Builtin::BroadcastTo>, as_tile},
    {"gpu_merge_reshapes", "The reshapes between lifted nodes cancel",
     Fault::kGuarded, is_a<Builtin::Reshape>, merge_views},
    {"gpu_pad_before_pool", "A slice keeps a pad from merging into a pool",
     Fault::kGuarded, is_a<Builtin::AveragePool2D, Builtin::MaxPool2D>, pool_of_padding},
    {"gpu_same_operands", "A select or a product reads two different tensors",
     Fault::kWrong, reads_tensor_twice, distinct_operands},
    {"gpu_spare_lanes", "Spare channels that may not be finite are cleared before a sum",
     Fault::kGuarded, any_node, nullptr, clear_spare_lanes},
    {"gpu_open_slice", "A slice with an open size becomes a STRIDED_SLICE",
     Fault::kWrong, is_open_slice, slice_with_strides},
    {"gpu_extreme_of_sum", "A copy keeps a sum from merging into its maximum or minimum",
     Fault::kWrong, is_extreme_of_sum, extreme_of_copy},
    {"gpu_filled_pad", "A copy keeps a pad that does not fill with zeros from merging",
     Fault::kGuarded, is_a<Builtin::PadV2>, unmerged_pad},
    {"gpu_sum_of_pad", "A copy keeps a pad from merging into a sum that broadcasts",
     Fault::kWrong, is_broadcasting_sum_of_pad, sum_of_copies},
    {"gpu_half_constants", "",
     Fault::kGuarded, reads_exposed_halves, store_halves},
    // It comes last, since it must know the partitions of the file.
    {"gpu_leaving_tensor", "A tensor that is also read outside its partition is copied",
     Fault::kGuarded, any_node, nullptr, keep_tensors_that_leave},
};
// clang-format on

}  // namespace gpu

namespace passes {

struct TuneForGpu : Pass {
  static constexpr std::string_view name = "TuneForGpu";
  static constexpr Slot slot = Slot::Tuning;

  static void run(Graph& graph) { apply_rules(graph, lower_for_speed::kBroadcastByProduct); }
};

/// For the integers that LegalizeTypes and ComputeSizes compute with.
struct AvoidLateGpuFaults : Pass {
  static constexpr std::string_view name = "AvoidLateGpuFaults";
  static constexpr Slot slot = Slot::LateCures;

  static void run(Graph& graph) {
    if (!graph.conversion.is_guarded || !has_node(graph, &has_wrong_form<gpu::kFaults>)) return;
    const Cures cures(graph);
    for (const Fault& fault : gpu::kFaults) {
      if (fault.kind != Fault::kWrong) continue;
      cures.sweep(fault, [&](Node& node) {
        return gpu::has_64_bit_numbers(node) ? Value() : fault.cure(node);
      });
    }
  }
};

struct AvoidGpuFaults : Pass {
  static constexpr std::string_view name = "AvoidGpuFaults";
  static constexpr Slot slot = Slot::Cures;
  static constexpr const auto& faults = gpu::kFaults;
  using Needs = Passes<KeepIndicesExact, ComposeWideTypes, AvoidLateGpuFaults>;

  static void run(Graph& graph) {
    const Cures cures(graph);
    int searched_tensors = -1;  // One search for all wrong forms serves until the graph changes.
    bool has_any = false;
    for (const Fault& fault : gpu::kFaults) {
      if (fault.kind == Fault::kWrong &&
          std::exchange(searched_tensors, graph.tensor_count) != graph.tensor_count)
        has_any = has_node(graph, &has_wrong_form<gpu::kFaults>);
      if (fault.kind == Fault::kWrong && !has_any) continue;
      if (fault.cure_graph) fault.cure_graph(graph, cures, fault);
      if (fault.cure) cures.sweep(fault, fault.cure);
    }
    gpu::refuse_large_masks_that_leave(graph);
    graph.conversion.is_guarded = true;
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END
