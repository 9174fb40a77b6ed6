// Builtins that the target lacks, from those that it has.
#pragma once

#include "onnx2lite/ir/versions.hpp"
#include "onnx2lite/passes/legalize/constant_segments.hpp"
#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/primitives/gather.hpp"
#include "onnx2lite/primitives/quantize.hpp"
#include "onnx2lite/primitives/reduce.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace compose_missing {

/// Writes a part that is one element thick wherever it is smaller than `x`; null for others.
inline Value selected_in(Value x, Value part, Value corner) {
  Value is_inside;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (part.dim(axis) == x.dim(axis)) continue;
    if (part.dim(axis) != 1) return {};
    const Value is_there =
        equal(along_axis(iota(x.graph(), x.dim(axis)), axis, x.rank()), part_at(corner, 0, axis));
    is_inside = is_inside ? logical_and(is_inside, is_there) : is_there;
  }
  return is_inside ? select(is_inside, part, x) : part;
}

inline Value composed(Node& node) {
  const Value x = node.input(0);
  const Value y = node.output();
  if (node.is(Builtin::Cast) && x.type() == Type::Uint8 && !KernelLimits(node).takes(x)) {
    return cast(dequantize(relabel(x, per_tensor(node.graph().arena, 1, 0))), y.type());
  }
  if (node.kernel().is_internal() || (KernelLimits(node).exists() && !is_too_new(node))) return {};
  if (reduces_segments(node)) return constant_segments::composed(node);
  switch (node.builtin()) {
    case Builtin::Gelu:
      if (node.option(option::kApproximate) != 0)
        return x * sigmoid(x * (square(x) * 0.044715 + 1) * (2 * std::sqrt(2 / kPi)));
      return x * (erf_by_tanh(x * kRootOfHalf) * 0.5 + 0.5);
    case Builtin::ReluN1To1:
      return minimum(maximum(x, -1), 1);
    case Builtin::Sign:
      return cast(x > 0, x.type()) - cast(x < 0, x.type());
    case Builtin::Tile:
      return tile_by_broadcasts(x, y.shape());
    case Builtin::DynamicUpdateSlice:
      return selected_in(x, node.if_true(), node.if_false());
    case Builtin::ReduceAny:
      return reduce_max(cast(x, Type::Float32), axes_in(node.axes())) > 0;
    case Builtin::ReduceAll:
      return reduce_min(cast(x, Type::Float32), axes_in(node.axes())) > 0;
    case Builtin::Pow: {
      // A negative base gives NaN either way, unless the exponent is whole.
      const double exponent = uniform_number(node.rhs()).value_or(0);
      const bool is_fraction = exponent != std::floor(exponent);
      return is_fraction && x.shape() == y.shape() ? exp(log(x) * exponent) : Value();
    }
    default:
      return {};
  }
}

}  // namespace compose_missing

namespace passes {

struct ComposeMissing : Pass {
  static constexpr std::string_view name = "ComposeMissing";

  static void run(Graph& graph) {
    // With nothing missing, the sweep is spared.
    const bool has_every_builtin =
        KernelLimits(kTile, graph).exists() && graph.conversion.oldest_release == INT_MAX;
    if (!has_every_builtin) apply_lowering(graph, &compose_missing::composed);
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
