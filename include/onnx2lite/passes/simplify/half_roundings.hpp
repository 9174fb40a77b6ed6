// A model of 16-bit floats is computed in float32. Rounding an operand of that arithmetic to 16
// bits first makes it no more right, and takes two casts that XNNPACK does not run.
#pragma once

#include "onnx2lite/analysis/ranges.hpp"
#include "onnx2lite/rewrite/rules.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace half_roundings {
using namespace pattern;

inline constexpr Rule kSkipRounding{
    "skip_half_rounding", "Drops a rounding to 16 bits between float32 operators of a 16-bit model",
    cast(cast(X.where([](Value x) { return x.type() == Type::Float32; }))
             .where([](Value half) { return is_float(half.type()) && size_of(half.type()) == 2; })
             .allowing(kAnyType))
        .allowing(kSameBits | kOtherReaders | kKeptNode)};

/// Whether the result is one of 16 bits that moves little when the operands do.
inline bool is_tolerant(const Node& node) {
  if (!node.origin || !node.origin->computes_in_half) return false;
  if (node.is(Builtin::Concatenation))
    return !all_of(node.inputs, [](Value x) { return match(kSkipRounding.pattern, x); });
  return weighted(node) || is_arithmetic(node) || node.has(Trait::kAverages) ||
         is_any_of(node, {Builtin::BatchMatMul, Builtin::Square, Builtin::Sum, Builtin::Softmax,
                          Builtin::Logistic, Builtin::Tanh, Builtin::Erf, Builtin::Gelu,
                          Builtin::Sqrt, Builtin::Rsqrt});
}

/// Marks the tensors of which some reader must see the rounded elements.
inline void mark_sensitive(const Block& block, TensorMap<bool>& is_sensitive) {
  is_sensitive.set(block.outputs, true);
  for (int i = block.nodes.size(); i-- > 0;) {
    const Node& node = *block.nodes[i];
    for (const Block* body : node.bodies) mark_sensitive(*body, is_sensitive);
    const bool hands_on =
        commutes_with_rounding(node) || is_any_of(node, {Builtin::Neg, Builtin::SelectV2});
    if (is_tolerant(node) || (hands_on && !is_sensitive[node.output()])) continue;
    is_sensitive.set(node.inputs, true);
  }
}

inline void skip_roundings(Graph& graph) {
  constexpr double kMask = 0x1p100;
  if (!any_of(graph.conversion.origins,
              [](const Origin* origin) { return origin->computes_in_half; }))
    return;
  prune_if_changed(graph);
  TensorMap<bool> is_sensitive(graph);
  mark_sensitive(graph.main, is_sensitive);
  apply_rule(graph, kSkipRounding, [&](const Match& m) {
    // To overflow later than the model is only finer, but a mask may rely on becoming infinite.
    return is_sensitive[m.result()] || guessed_range(m[X]).may_exceed(kMask) ? Value() : m[X];
  });
}

}  // namespace half_roundings

ONNX2LITE_DETAIL_END
