// Rules that shorten chains of QUANTIZE, DEQUANTIZE and RELABEL. All are exact.
#pragma once

#include "onnx2lite/ir/kernel_limits.hpp"
#include "onnx2lite/passes/quantize/grid.hpp"
#include "onnx2lite/primitives/pad.hpp"
#include "onnx2lite/rewrite/rules.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace chains {

/// The node on other operands, with its result on a grid.
inline Value emit_on(const Node& node, Span<const Value> inputs, Grid grid) {
  const TensorInfo result{grid.type, node.output().shape(), grid.quantization};
  const bool pads_with_zero = node.is(Builtin::PadV2) && is_all(inputs[2], grid.zero_point());
  return pads_with_zero ? emit(kPad, inputs.first(2), result) : emit_like(node, inputs, result);
}

/// The int8 tensor that a uint8 one was shifted from, or the reverse; else `x`.
inline Value unshifted(Value x) {
  const Node* shift = x.made_by(Builtin::Quantize);
  const Value source = shift ? shift->inputs[0] : Value();
  return is_quantized(source) && Grid::of(source).as(x.graph().arena, x.type()) == Grid::of(x)
             ? source
             : x;
}

/// Floats or integers, rounded to a grid.
inline Value onto(Value x, const Grid& grid) {
  Arena& arena = x.graph().arena;
  if (const Node* widening = x.made_by(Builtin::Dequantize)) x = widening->inputs[0];
  if (!is_quantized(x)) return quantize(x, grid.type, grid.quantization);
  if (Grid::of(x) == grid) return x;
  x = unshifted(x);
  const Node* rounding = x.made_by(Builtin::Quantize);
  if (rounding && x.type() != grid.type && Grid::of(x).as(arena, grid.type) == grid)
    x = rounding->inputs[0];
  if (x.is_constant() && is_quantized(x))
    x = encoded(relabel(x, nullptr), x->quantization->scales, x->quantization->zero_points,
                PerAxis<int64_t>::filled(x.rank(), 0));
  // The kernel has no way from int16 to uint8 (kernels/quantize.cc).
  if (x.type() == Type::Int16 && grid.type == Type::Uint8) x = onto(x, grid.as(arena, Type::Int8));
  return quantize(x, grid.type, grid.quantization);
}

/// uint8 is moved as int8 if the shifts around it then cancel, or the target has no kernel for it.
inline Value select_in_int8(const Node& node) {
  const Value y = node.output();
  if (y.type() != Type::Uint8 || !is_quantized(y) || !only_selects(node)) return {};
  const Node* rounding = node.inputs[0].made_by(Builtin::Quantize);
  if (KernelLimits(node).takes(y) && (!rounding || rounding->inputs[0].type() == Type::Uint8))
    return {};
  const Grid grid = Grid::of(y).as(node.graph().arena, Type::Int8);
  const Span<Value> inputs = node.graph().arena.copy(node.inputs);
  for (int i = 0; i < inputs.size(); ++i) {
    if (carries_data(node, i)) inputs[i] = onto(inputs[i], grid);
  }
  return onto(emit_on(node, inputs, grid), Grid::of(y));
}

inline Value shorten(Node& node) {
  if (const Value selected = select_in_int8(node)) return selected;
  const Value x = node.input(0);
  if (node.is(Builtin::Quantize)) {
    const bool is_chain =
        x.made_by(Builtin::Dequantize) ||
        (x.made_by(Builtin::Quantize) && (unshifted(x) != x || unshifted(node.output()) == x));
    return is_chain || Grid::of(x) == Grid::of(node.output()) ? onto(x, Grid::of(node.output()))
                                                              : Value();
  }
  if (node.is(Builtin::Dequantize) && is_quantized(x) && unshifted(x) != x)
    return dequantize(unshifted(x));
  const bool is_idle = node.is(Builtin::Relabel) &&
                       (x.made_by(Builtin::Relabel) || Grid::of(x) == Grid::of(node.output()));
  return is_idle ? relabel(x, node.output()->quantization) : Value();
}

/// int8 stands in for uint8; see select_in_int8().
inline bool moves_quantized(const Node& node, Type type) {
  return KernelLimits(node).takes_quantized(type == Type::Uint8 ? Type::Int8 : type);
}

/// Plain integers that are only moved keep the quantization that they had before, or get after.
inline Value relabeled_upstream(Value x, const Quantization* quantization, int depth) {
  constexpr int kDeepest = 16;
  const Node* node = depth < kDeepest ? x->producer : nullptr;
  if (!node || is_quantized(x) || !only_selects(*node) || !moves_quantized(*node, x.type()))
    return relabel(x, quantization);
  const Span<Value> inputs = x.graph().arena.copy(node->inputs);
  const int next = node->inputs.size() > 1 && carries_data(*node, 1)
                       ? std::max(depth + 1, kDeepest - 3)
                       : depth + 1;
  for (int i = 0; i < inputs.size(); ++i) {
    if (carries_data(*node, i)) inputs[i] = relabeled_upstream(inputs[i], quantization, next);
  }
  const TensorInfo info{x.type(), x.shape(), quantization};
  if (!node->is(Builtin::Pad)) return emit_like(*node, inputs, info);
  return emit(kPadWith, {inputs[0], inputs[1], relabel(scalar_like(x, 0), quantization)},
              info);  // PAD would fill in the zero point.
}

inline Value carry_labels(Node& node) {
  const Value x = node.input(0);
  if (node.is(Builtin::Relabel) && is_quantized(node.output()) && x->producer &&
      only_selects(*x->producer)) {
    return relabeled_upstream(x, node.output()->quantization, 0);
  }
  // Towards an output, where the label then stays.
  const bool gives_positions = node.has(Trait::kGivesPositions);
  const bool picks_from_one =
      is_rearrangement(node) || is_any_of(node, {Builtin::Slice, Builtin::MaxPool2D});
  const Node* unlabel = gives_positions || picks_from_one ? x.made_by(Builtin::Relabel) : nullptr;
  if (!unlabel || is_quantized(x) || !is_quantized(unlabel->inputs[0])) return {};
  const bool has_kernel = gives_positions ? KernelLimits(node).takes(unlabel->inputs[0])
                                          : moves_quantized(node, x.type());
  if (!has_kernel) return {};
  const Span<Value> inputs = node.graph().arena.copy(node.inputs);
  inputs[0] = unlabel->inputs[0];
  if (gives_positions) return emit_like(node, inputs, *node.output());
  return relabel(emit_like(node, inputs, shaped_like(inputs[0], node.output().shape())), nullptr);
}

inline constexpr Rule kShorten{"shorten_conversions", shorten};
inline constexpr Rule kCarryLabels{"carry_labels", carry_labels};

}  // namespace chains
ONNX2LITE_DETAIL_END
