// LiteRT's interpreter, which runs what a delegate or an accelerator leaves.
#pragma once

#include "onnx2lite/backends/faults.hpp"
#include "onnx2lite/backends/litert/empty_axes.hpp"
#include "onnx2lite/backends/litert/kernels.hpp"
#include "onnx2lite/passes/legalize/slopes.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace litert {

/// Files for TFLite Micro keep to this too, so that they can be tried in LiteRT.
inline void check(const Node& node) {
  Graph& graph = node.graph();
  const auto refuse_as_empty = [&](Value x) {
    unsupported(graph, {"its ", node.name(), " fails if ", x.shape(),
                        " is empty; pin the size, or add passes::GuardEmptyTensors"});
  };
  for (int i = 0; i < node.inputs.size(); ++i) {
    if (!endangered_axes(node, i).empty()) refuse_as_empty(node.inputs[i]);
  }
  if (may_broadcast_to_nothing(node)) refuse_as_empty(node.output());
  if (has_too_many_channels(node))
    require_at_most(node, node.output().dim(3).number(), kMostDepthwiseChannels, " channels");
  if (is_for_old_release(graph) && lacks_slope_for_each_channel(node))
    refuse_form(node, "add passes::LegalizeRanks");
}

/// What the targets on LiteRT share. XNNPACK runs under all of them.
constexpr Backend runtime(Target target, const char* name) {
  Backend backend{target, name, "LiteRT", &kKernels};
  backend.check = check;
  backend.add(Flaw::Inexact, Builtin::Sqrt);
  backend.add(Flaw::Overflows, Builtin::Sum, When::Int8);
  backend.add(Flaw::Inexact, Builtin::Quantize, When::Int8);
  return backend;
}

}  // namespace litert

ONNX2LITE_DETAIL_END
