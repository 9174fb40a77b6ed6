// Why an accelerator leaves a node to the CPU.
#pragma once

#include "onnx2lite/targets/versions.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace accelerators {

inline const char* objection_to_types(const Node& node, const Accelerator& device) {
  const Value x = data_of(node);
  if (!device.takes_floats && (!is_quantized(x) || node.output().type() == Type::Float32))
    return "it has a tensor that is not quantized";
  const bool is_plain_integer = !is_float(x.type()) && !is_quantized(x);
  if (is_plain_integer && !is_any_of(node, device.builtins_on_integers))
    return "it computes with plain integers";
  return x.type() == Type::Int16 && !device.takes_int16 ? "it computes in int16" : nullptr;
}

inline const char* objection_to_window(const Node& node, const Accelerator& device) {
  const Value x = data_of(node);
  const bool multiplies_depth =
      node.option(option::kDepthMultiplier).integer() > 1 && x.dim(3) != 1;
  if (multiplies_depth && !device.takes_depth_multipliers) return "its depth multiplier is above 1";
  const int stride =
      std::max(node.option(option::kStrideW).integer(), node.option(option::kStrideH).integer());
  if (stride > device.largest_stride && !node.is(Builtin::Conv2D)) return "a stride is too large";
  if (node.option(option::kDilationW) != node.option(option::kDilationH) &&
      !device.takes_unequal_dilations)
    return "its dilations differ";
  return x.dim(0) != 1 && !device.takes_batches ? "its batch is not 1" : nullptr;
}

}  // namespace accelerators

/// Null if the accelerator takes the node.
inline const char* objection_of(const Accelerator& device, const Node& node) {
  if (!is_any_of(node, device.builtins)) return "the accelerator has no such operator";
  if (highest_rank(node) > 4) return "it has more than 4 axes";
  if (!all_known(node.output().shape())) return "its shape is open; pin it with --shape";
  if (const char* objection = accelerators::objection_to_types(node, device)) return objection;
  const bool slices = is_any_of(node, {Builtin::Slice, Builtin::StridedSlice});
  if (slices && node.output().rank() < device.least_sliced_rank)
    return "it slices a tensor of too few axes";
  for (const Accelerator::VersionCap& cap : device.version_caps) {
    if (node.is(cap.builtin) && version_of(node).number > cap.highest)
      return "its operator version is too new";
  }
  return node.has_option(option::kStrideW) ? accelerators::objection_to_window(node, device)
                                           : nullptr;
}

ONNX2LITE_DETAIL_END
