// Lets XNNPACK compute in half precision, and warns of what float16 cannot hold.
#pragma once

#include "onnx2lite/backends/xnnpack/coverage.hpp"
#include "onnx2lite/passes/legalize/half/floors.hpp"
#include "onnx2lite/passes/legalize/half/indices.hpp"
#include "onnx2lite/passes/legalize/half/masks.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace allow_float16 {

inline constexpr double kSmallestHalf = 0x1p-24;

/// Null if there is nothing to fear.
inline const char* danger_to(const Node& node) {
  if (node.output().type() != Type::Float32 || xnnpack::objection_to(node)) return nullptr;
  for (const Value x : node.inputs) {
    if (!x || !x.is_constant() || x.type() != Type::Float32 || x.size() == 0) continue;
    const double largest = range_of_constant(x).magnitude();
    // The largest float is a mask or an open bound, for which infinity does as well.
    if (largest > kLargestHalf && largest < FLT_MAX)
      return "a constant is beyond 65,504, and becomes infinite";
    if (largest > 0 && largest < kSmallestHalf) return "a constant is below 6e-8, and becomes 0";
  }
  if (node.is(Builtin::Square) && guessed_range(node.data()).may_exceed(std::sqrt(kLargestHalf)))
    return "its square overflows if a value passes 255";
  if (node.is(Builtin::Exp) && guessed_range(node.data()).may_be_above(std::log(kLargestHalf)))
    return "its exponential overflows if a value passes 11";
  const bool is_long_sum =
      node.is(Builtin::Sum) && surely_less(node.output().size() * 2048, node.data().size());
  return is_long_sum ? "it sums over 2,048 terms, which may overflow" : nullptr;
}

}  // namespace allow_float16

namespace passes {

/// The GPU gets the same forms in AvoidGpuFaults, between others that they have to fit.
struct KeepMasksAndFloors : Pass {
  static constexpr std::string_view name = "KeepMasksAndFloors";
  static constexpr Slot slot = Slot::Tuning;

  static void run(Graph& graph) {
    if (!graph.options().allow_float16) return;
    apply_lowering(graph, &half_masks::zero_times_huge);
    apply_lowering(graph, &half_masks::raised_input_mask);
    apply_lowering(graph, &half_masks::raised_scores);
    apply_lowering(graph, &half_floors::with_floor_kept);
  }
};

struct AllowFloat16 : Pass {
  static constexpr std::string_view name = "AllowFloat16";
  static constexpr Slot slot = Slot::Inspection;
  using Needs = Passes<KeepIndicesExact, KeepMasksAndFloors, ComposeWideTypes>;

  static void run(Graph& graph) {
    if (!graph.options().allow_float16) return;
    // The metadata holds for every node that XNNPACK takes.
    if (graph.options().audio)
      return warn(graph, WarningCode::OptionIgnored,
                  {"the front end of --audio needs float32, so the file does not allow float16"});
    graph.conversion.module.metadata.push_back({"reduced_precision_support", "fp16accfp16", true});
    for_each_node(graph.main, [&](const Node& node) {
      graph.builder.work_for(node);
      if (const char* danger = allow_float16::danger_to(node))
        warn(graph, WarningCode::PrecisionLost, {"in float16, ", danger});
    });
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END
