// Says what the target's accelerator leaves to the CPU, and refuses what an old runtime cannot
// load.
#pragma once

#include "onnx2lite/tflite/releases.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace accelerating {

/// gpu_compatibility.cc and gpu/common/model_builder.cc
inline const char* gpu_objection(const Node& node) {
  const Value x = data_of(node);
  const bool takes_integers =
      is_any_of(node, {Builtin::Cast, Builtin::Gather, Builtin::SelectV2, Builtin::LogicalAnd,
                       Builtin::LogicalOr, Builtin::LogicalNot});
  if (!is_float(x.type()) && !is_quantized(x) && !takes_integers)
    return "it computes with plain integers";
  if (x.type() == Type::Int16) return "it computes in int16";
  if (is_any_of(node, {Builtin::Slice, Builtin::StridedSlice}) && x.rank() < 3)
    return "it slices a tensor of less than 3 axes";
  const bool has_new_version = (node.is(Builtin::FullyConnected) && version_of(node) > 9) ||
                               (is_any_of(node, {Builtin::Dequantize, Builtin::Gather}) &&
                                version_of(node) > (node.is(Builtin::Gather) ? 1 : 3));
  return has_new_version ? "its operator version is too new" : nullptr;
}

/// Vela's SUPPORTED_OPS.md, and the Edge TPU's "TensorFlow models on the Edge TPU".
inline const char* npu_objection(const Node& node, bool is_ethos) {
  const Value x = data_of(node);
  if (!is_quantized(x) || node.output().type() == Type::Float32)
    return "it has a tensor that is not quantized";
  if (!is_ethos && x.type() == Type::Int16) return "it computes in int16";
  const bool has_window = option_slot(*node.primitive, "stride_w") >= 0;
  if (is_ethos && node.is(Builtin::DepthwiseConv2D) && node.option("depth_multiplier") != 1 &&
      x.dim(3) != 1)
    return "its depth multiplier is above 1";
  if (is_ethos && has_window && !node.is(Builtin::Conv2D) &&
      std::max(node.option("stride_w").integer(), node.option("stride_h").integer()) > 3)
    return "a stride is above 3";
  if (!is_ethos && node.option("dilation_w") != node.option("dilation_h"))
    return "its dilations differ";
  return has_window && x.dim(0) != 1 ? "its batch is not 1" : nullptr;
}

/// Null if the accelerator takes the node.
inline const char* objection(const Node& node, Target target) {
  const int accelerator = target == Target::Gpu      ? kernels::Gpu
                          : target == Target::EthosU ? kernels::Ethos
                                                     : kernels::Edge;
  if ((KernelLimits(node).entry.accelerators & accelerator) == 0)
    return "the accelerator has no such operator";
  if (highest_rank(node) > 4) return "it has more than 4 axes";
  if (!all_known(node.output().shape())) return "its shape is open; pin it with --shape";
  return target == Target::Gpu ? gpu_objection(node)
                               : npu_objection(node, target == Target::EthosU);
}

}  // namespace accelerating

namespace passes {

struct CheckTarget {
  static constexpr std::string_view name = "CheckTarget";

  static void run(Graph& graph) {
    const Target target = graph.options.target;
    const bool has_accelerator = target != Target::LiteRt && target != Target::Micro;
    const int oldest = oldest_release(graph);
    for_each_node(graph.main, [&](const Node& node) {
      graph.origin = node.origin;
      if (oldest != INT_MAX && is_too_new(node)) {
        add_error(graph, {ErrorCode::Unsupported,
                          format(graph.arena, {"its ", node.builtin(), " needs runtime version 2.",
                                               release_needed(node), ", not 2.", oldest})});
      }
      if (const char* reason = has_accelerator ? accelerating::objection(node, target) : nullptr) {
        warn(graph, WarningCode::RunsOnCpu, {node.builtin(), " runs on the CPU: ", reason});
      }
    });
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
