// The GPU accelerator holds channels in fours. Its elementwise shaders also compute the spare ones,
// and its products and sums multiply those by 0, so one that is not finite spoils the whole sum.
#pragma once

#include "onnx2lite/backends/faults.hpp"
#include "onnx2lite/ir/node_axes.hpp"
#include "onnx2lite/primitives/pad.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace gpu {

/// The most that there may be, if the channels are open.
inline int64_t spare_count(Value x) {
  constexpr int kLanes = 4;
  if (x.rank() == 0) return 0;
  return x.dim(-1).is_known() ? -x.dim(-1).number() & (kLanes - 1) : kLanes - 1;
}

inline constexpr double kHarmless = 256;  ///< Its square is a float16 still.

inline bool sums_channels(const Node& node) {
  if (node.has(Trait::kReduces)) return contains(worked_axes(node), node.data().rank() - 1);
  return node.is(Builtin::BatchMatMul) || (weighted(node) && !node.is(Builtin::DepthwiseConv2D));
}

/// Whether the node may give NaN or infinity for numbers that the model never gives it. A slice
/// fills the spare channels from its operand (gpu/common/tasks/strided_slice.cc).
inline bool may_be_non_finite(const Node& node) {
  if (node.output().type() != Type::Float32) return false;
  if (is_a<Builtin::Slice, Builtin::StridedSlice>(node))
    return contains(worked_axes(node), node.data().rank() - 1);
  const auto is_huge = [](Value x) {
    return x.size() == 1 && !(std::fabs(uniform_number(x).value_or(0)) < kHarmless);
  };
  return is_any_of(node, {Builtin::Log, Builtin::Sqrt, Builtin::Rsqrt, Builtin::Exp, Builtin::Pow,
                          Builtin::Div, Builtin::FloorDiv, Builtin::FloorMod, Builtin::Atan2}) ||
         (node.has(Trait::kBroadcasts) && any_of(node.inputs, is_huge));
}

/// Gives each sum operands whose spare channels are zeros, as PAD writes them.
inline void clear_spare_lanes(Graph& graph, const Cures& cures, const Fault& fault) {
  TensorMap<bool> is_spoilt(graph);
  cures.sweep(fault, [&](Node& node) {
    const bool is_summed = sums_channels(node);
    bool spoils = !is_summed && may_be_non_finite(node);
    for (Value& x : node.inputs) {
      if (!is_spoilt.get(x)) continue;
      const int last = x.rank() - 1;
      if (is_summed) x = slice_axis(pad_axis(x, last, 0, spare_count(x)), last, 0, x.dim(last));
      spoils |= !is_summed;
    }
    for (const Value y : node.outputs)
      is_spoilt[y] = spoils && spare_count(y) > 0 && (is_float(y.type()) || is_quantized(y));
    return Value();
  });
}

}  // namespace gpu

ONNX2LITE_DETAIL_END
