// Rules that shorten chains of QUANTIZE, DEQUANTIZE and RELABEL. All are exact.
#pragma once

#include "onnx2lite/ir/kernel_limits.hpp"
#include "onnx2lite/passes/quantize/grid.hpp"
#include "onnx2lite/primitives/pad.hpp"
#include "onnx2lite/rewrite/rules.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace chains {
using namespace pattern;

/// The node on other operands, with its result on a grid.
inline Value emit_on(const Node& node, Span<const Value> inputs, Grid grid) {
  const TensorInfo result{grid.type, node.output().shape(), grid.quantization};
  const bool pads_with_zero = node.is(Builtin::PadV2) && is_all(inputs[2], grid.zero_point());
  return pads_with_zero ? emit(kPad, inputs.first(2), result) : emit_like(node, inputs, result);
}

/// The int8 tensor that a uint8 one was shifted from, or the reverse; else `x`.
inline Value unshifted(Value x) {
  const Node* shift = x.made_by(Builtin::Quantize);
  const Value source = shift ? shift->data() : Value();
  return is_quantized(source) && Grid::of(source).as(x.graph().arena, x.type()) == Grid::of(x)
             ? source
             : x;
}

/// Floats or integers, rounded to a grid.
inline Value onto(Value x, const Grid& grid) {
  Arena& arena = x.graph().arena;
  if (const Node* widening = x.made_by(Builtin::Dequantize)) x = widening->data();
  if (!is_quantized(x)) return quantize(x, grid.type, grid.quantization);
  if (Grid::of(x) == grid) return x;
  x = unshifted(x);
  const Node* rounding = x.made_by(Builtin::Quantize);
  if (rounding && x.type() != grid.type && Grid::of(x).as(arena, grid.type) == grid)
    x = rounding->data();
  if (x.is_constant() && is_quantized(x))
    x = encoded(relabel(x, nullptr), x->quantization->scales, x->quantization->zero_points,
                PerAxis<int64_t>::filled(x.rank(), 0));
  // The kernel has no way from int16 to uint8 (kernels/quantize.cc).
  if (x.type() == Type::Int16 && grid.type == Type::Uint8) x = onto(x, grid.as(arena, Type::Int8));
  return quantize(x, grid.type, grid.quantization);
}

/// uint8 is moved as int8 if the shifts around it then cancel, or the target has no kernel for it.
inline Value select_in_int8(Node& node) {
  const Value y = node.output();
  if (y.type() != Type::Uint8 || !is_quantized(y) || !only_selects(node)) return {};
  const Node* rounding = node.data().made_by(Builtin::Quantize);
  if (KernelLimits(node).takes(y) && (!rounding || rounding->data().type() == Type::Uint8))
    return {};
  const Grid grid = Grid::of(y).as(node.graph().arena, Type::Int8);
  const Span<Value> inputs = node.graph().arena.copy(node.inputs);
  for (int i = 0; i < inputs.size(); ++i) {
    if (carries_data(node, i)) inputs[i] = onto(inputs[i], grid);
  }
  return onto(emit_on(node, inputs, grid), Grid::of(y));
}

inline Value shorten_quantize(Node& node) {
  const Value x = node.data();
  const Value y = node.output();
  const bool is_chain = x.made_by(Builtin::Dequantize) || unshifted(x) != x ||
                        (x.made_by(Builtin::Quantize) && unshifted(y) == x);
  return is_chain || Grid::of(x) == Grid::of(y) ? onto(x, Grid::of(y)) : Value();
}

inline constexpr Rule kShorten[] = {
    {"shorten_conversions", "Drops conversions between integers and floats that undo each other",
     select_in_int8},
    {"shorten_conversions", "", op(Builtin::Quantize).allowing(kAnyNode), shorten_quantize},
    {"shorten_conversions", "", op(Builtin::Dequantize, {X.where(is_quantized)}).allowing(kAnyNode),
     [](const Match& m) {
       return unshifted(m[X]) != m[X] ? dequantize(unshifted(m[X])) : Value();
     }},
    {"shorten_conversions", "", op(Builtin::Relabel, {X}).allowing(kAnyNode), [](const Match& m) {
       const bool is_idle =
           m[X].made_by(Builtin::Relabel) || Grid::of(m[X]) == Grid::of(m.result());
       return is_idle ? relabel(m[X], m.result()->quantization) : Value();
     }}};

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

/// Towards an output, where the label then stays.
inline Value relabeled_downstream(const Match& m) {
  const Node& node = m.root();
  const bool gives_positions = node.has(Trait::kGivesPositions);
  const bool picks_from_one =
      is_rearrangement(node) || is_any_of(node, {Builtin::Slice, Builtin::MaxPool2D});
  if (is_quantized(node.data()) || !(gives_positions || picks_from_one)) return {};
  const bool has_kernel =
      gives_positions ? KernelLimits(node).takes(m[X]) : moves_quantized(node, node.data().type());
  if (!has_kernel) return {};
  const Span<Value> inputs = with_data(node, m[X]);
  if (gives_positions) return emit_like(node, inputs, *node.output());
  return relabel(emit_like(node, inputs, shaped_like(m[X], node.output().shape())), nullptr);
}

inline constexpr Rule kCarryLabels[] = {
    {"carry_labels", "Keeps the scale and zero point on integers that are only moved",
     op(Builtin::Relabel, {any_op().as(X)}).where(is_quantized).allowing(kAnyNode),
     [](const Match& m) { return only_selects(m.node(X)); },
     [](const Match& m) { return relabeled_upstream(m[X], m.result()->quantization, 0); }},
    {"carry_labels", "", any_op({op(Builtin::Relabel, {X.where(is_quantized)})}).allowing(kAnyNode),
     relabeled_downstream}};

}  // namespace chains
ONNX2LITE_DETAIL_END
