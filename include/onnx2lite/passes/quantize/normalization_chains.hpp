// A BatchNormalization between two roundings, as face recognizers have it.
#pragma once

#include "onnx2lite/passes/fuse/affine.hpp"
#include "onnx2lite/passes/quantize/grid_choice.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace fuse_quantized {
using namespace pattern;

/// The 1x1 depthwise convolution that a BatchNormalization has become, or null.
inline const Node* normalization_of(const Node* node) {
  const bool matches = node && node->is(Builtin::DepthwiseConv2D) &&
                       affine::has_constant_weights(*node) && !is_encoded(node->inputs[1]) &&
                       node->inputs[1].size() == node->inputs[0].dim(3) &&
                       node->inputs[0].shape() == node->output().shape();
  return matches && node->inputs[0].made_by(Builtin::Dequantize) ? node : nullptr;
}

inline constexpr Rule kFoldAcrossRounding{
    "fold_across_rounding",
    "With `--integer-only`, folds a normalization into the layer before the rounding that precedes "
    "it",
    op(Builtin::DepthwiseConv2D,
       {op(Builtin::Dequantize, {op(Builtin::Quantize, {any_op().as(X)}).as(Y)})})
        .allowing(kAnyElements)
        .root_allowing(kFusedActivation)};

inline Value fold_across_rounding(const Match& m, GridChoice& grids) {
  Node& node = m.root();
  if (!normalization_of(&node)) return {};
  const Range range = Grid::of(m[Y]).range();
  if (range.low == 0 || range.high == 0) return {};  // The rounding stands for an activation.
  const Value folded =
      affine::with_step_after(m.node(X), {{}, flatten(node.weights()), node.bias()}, true);
  if (!folded) return {};
  set_option(*folded->producer, option::kActivation, node.activation());
  grids.set_range(folded, range_from_operands(node, [&](Value x) { return grids.range_of(x); }));
  warn(node.graph(), WarningCode::PrecisionLost,
       {"folded into the operator before it, whose own rounding and saturation are dropped"});
  return folded;
}

}  // namespace fuse_quantized

ONNX2LITE_DETAIL_END
