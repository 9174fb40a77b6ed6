// LiteRT's interpreter, which runs what a delegate or an accelerator leaves, and the empty tensors
// that its kernels cannot take.
#pragma once

#include "onnx2lite/backends/faults.hpp"
#include "onnx2lite/backends/litert/kernels.hpp"
#include "onnx2lite/ir/kernel_limits.hpp"
#include "onnx2lite/ir/node_axes.hpp"
#include "onnx2lite/passes/legalize/slopes.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Before LiteRT 2.19, TRANSPOSE too divides by the sizes.
inline EmptyAxis fragile_axis(const Node& node) {
  if (node.is(Builtin::Transpose) && is_for_old_release(node.graph())) return EmptyAxis::Any;
  return node.kernel().fragile_axis;
}

/// The axes of an operand that may have a length of 0, although the kernel fails on that.
inline Axes endangered_axes(const Node& node, int operand) {
  const EmptyAxis kind = fragile_axis(node);
  if (kind == EmptyAxis::None || !carries_data(node, operand)) return {};
  const Value x = node.inputs[operand];
  const Axes worked = worked_axes(node);
  const auto needs_guard = [&](Dim size) {
    const bool is_right_or_fails = node.is(Builtin::FullyConnected);
    return is_right_or_fails ? can_be_empty(node.graph(), size)
                             : !try_exclude_empty(node.graph(), size);
  };
  Axes axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool is_fragile = kind == EmptyAxis::Any || (kind == EmptyAxis::Batch && axis == 0) ||
                            (kind == EmptyAxis::Worked && contains(worked, axis));
    if (is_fragile && needs_guard(x.dim(axis))) axes.push_back(axis);
  }
  return axes;
}

/// LiteRT 2.19 writes a first block even into an empty result (reference/broadcast_to.h).
inline bool may_broadcast_to_nothing(const Node& node) {
  return node.is(Builtin::BroadcastTo) && any_of(node.output().shape(), [&](Dim size) {
           return !try_exclude_empty(node.graph(), size);
         });
}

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
