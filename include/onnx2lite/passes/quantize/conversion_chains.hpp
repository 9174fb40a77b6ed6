// Rules that shorten chains of QUANTIZE, DEQUANTIZE and RELABEL. All are exact.
#pragma once

#include "onnx2lite/passes/quantize/qparams.hpp"
#include "onnx2lite/primitives/pad.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The node on other operands, with a quantized result.
inline Value emit_quantized(const Node& node, Span<const Value> inputs, QParams qparams) {
  const TensorInfo result = qparams.tensor(node.output().shape());
  const bool pads_with_zero = node.is(Builtin::PadV2) && is_all(inputs[2], qparams.zero_point());
  return pads_with_zero ? emit(kPad, inputs.first(2), result) : emit_like(node, inputs, result);
}

/// The int8 tensor that a uint8 one was shifted from, or the reverse; else `x`.
inline Value before_sign_shift(Value x) {
  const Node* shift = x.made_by(Builtin::Quantize);
  if (!shift || !is_quantized(shift->data())) return x;
  return QParams::of(shift->data()).as(x.graph().arena, x.type()) == QParams::of(x) ? shift->data()
                                                                                    : x;
}

/// Quantizes floats, or requantizes integers, with as few conversions as give the same result.
inline Value quantize_to(Value x, const QParams& qparams) {
  Arena& arena = x.graph().arena;
  if (const Node* dequantization = x.made_by(Builtin::Dequantize)) x = dequantization->data();
  if (!is_quantized(x)) return quantize(x, qparams.type, qparams.quantization);
  if (QParams::of(x) == qparams) return x;
  x = before_sign_shift(x);
  const Node* rounding = x.made_by(Builtin::Quantize);
  if (rounding && x.type() != qparams.type && QParams::of(x).as(arena, qparams.type) == qparams)
    x = rounding->data();
  if (x.is_constant() && is_quantized(x))
    x = encoded(relabel(x, nullptr), x->quantization->scales, x->quantization->zero_points,
                PerAxis<int64_t>::filled(x.rank(), 0));
  // The kernel cannot go from int16 to uint8 (kernels/quantize.cc).
  if (x.type() == Type::Int16 && qparams.type == Type::Uint8)
    x = quantize_to(x, qparams.as(arena, Type::Int8));
  return quantize(x, qparams.type, qparams.quantization);
}

namespace chains {
using namespace pattern;

/// uint8 is moved as int8 if the shifts around it then cancel, or the target has no kernel for it.
inline Value select_in_int8(Node& node) {
  const Value y = node.output();
  if (y.type() != Type::Uint8 || !is_quantized(y) || !only_selects(node)) return {};
  const Node* rounding = node.data().made_by(Builtin::Quantize);
  if (KernelLimits(node).takes(y) && (!rounding || rounding->data().type() == Type::Uint8))
    return {};
  const QParams qparams = QParams::of(y).as(node.graph().arena, Type::Int8);
  const Span<Value> inputs = map_data(node, [&](Value x) { return quantize_to(x, qparams); });
  return quantize_to(emit_quantized(node, inputs, qparams), QParams::of(y));
}

inline Value shorten_quantize(Node& node) {
  const Value x = node.data();
  const Value y = node.output();
  const bool is_chain = x.made_by(Builtin::Dequantize) || before_sign_shift(x) != x ||
                        (x.made_by(Builtin::Quantize) && before_sign_shift(y) == x);
  return is_chain || QParams::of(x) == QParams::of(y) ? quantize_to(x, QParams::of(y)) : Value();
}

inline constexpr Rule kShorten[] = {
    {"shorten_conversions", "Drops conversions between integers and floats that undo each other",
     select_in_int8},
    {"shorten_conversions", "", op(Builtin::Quantize).allowing(kAnyNode), shorten_quantize},
    {"shorten_conversions", "", op(Builtin::Dequantize, {X.where(is_quantized)}).allowing(kAnyNode),
     [](const Match& m) {
       return before_sign_shift(m[X]) != m[X] ? dequantize(before_sign_shift(m[X])) : Value();
     }},
    {"shorten_conversions", "", op(Builtin::Relabel, {X}).allowing(kAnyNode), [](const Match& m) {
       const bool is_idle =
           m[X].made_by(Builtin::Relabel) || QParams::of(m[X]) == QParams::of(m.result());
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
  const bool branches = node->inputs.size() > 1 && carries_data(*node, 1);
  const int next = branches ? std::max(depth + 1, kDeepest - 3) : depth + 1;
  const Span<Value> inputs =
      map_data(*node, [&](Value data) { return relabeled_upstream(data, quantization, next); });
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
