// Finds the integers for the operands and the result of one float node.
#pragma once

#include "onnx2lite/passes/quantize/conversion_chains.hpp"
#include "onnx2lite/passes/quantize/plan.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The integers that `x` already is, with 8-bit ones as int8. Null if it is none.
inline Value existing_integers(Value x) {
  if (x->constant) return stored_integers(x, -1);
  const Value integers = before_dequantize(x);
  if (!integers) return {};
  return quantize_to(integers, QParams::of(integers).as(x.graph().arena, Type::Int8));
}

/// What fails gives null, and tells the node why it stays float.
struct NodeQuantizer {
  Value stay_float(const char* reason) const {
    keep_float_because(node, reason);
    return {};
  }

  /// Goes ahead at a loss only where the options ask for integers.
  bool may_lose(const char* what) const {
    if (!plan.may_choose()) return static_cast<bool>(stay_float(what));
    if (graph.options().quantize == Quantize::None)
      warn(graph, WarningCode::PrecisionLost, {"runs on integers although ", what});
    return true;
  }

  /// `x` as integers of the width that the node computes in.
  Value operand(Value x) const {
    const Type type = plan.type_for(node);
    Value integers = existing_integers(x);
    if (!integers) {
      constexpr const char* kIsFloat = "an input is not quantized";
      const QParams qparams = plan.may_choose() ? plan.chosen(x, type) : QParams();
      if (!qparams || !may_lose(kIsFloat))
        return stay_float(plan.may_choose() ? "the range of an input is unknown" : kIsFloat);
      integers = quantized_where_made(x, qparams);
    }
    const QParams other = plan.suits(integers.type(), type) ? QParams() : plan.covering(x, type);
    return other ? quantize_to(integers, other) : integers;
  }

  QParams result() const {
    constexpr const char* kIsFloat = "its result is not quantized";
    const QParams qparams = plan.chosen(node.output(), plan.type_for(node));
    if (!qparams) stay_float(plan.may_choose() ? "the range of its result is unknown" : kIsFloat);
    return qparams && (plan.demanded(node.output()) || may_lose(kIsFloat)) ? qparams : QParams();
  }

  /// What a loop reads from outside is rounded once, before it.
  Value quantized_where_made(Value x, QParams qparams) const {
    Block* home = x->producer ? x->producer->block : graph.builder.block;
    if (!x->producer && home != &graph.main && contains(graph.main.inputs, x)) home = &graph.main;
    Value integers;
    emit_into(graph, *home, [&] { integers = quantize_to(x, qparams); });
    return integers;
  }

  Node& node;
  QuantizationPlan& plan;
  Graph& graph = node.graph();
};

ONNX2LITE_DETAIL_END
