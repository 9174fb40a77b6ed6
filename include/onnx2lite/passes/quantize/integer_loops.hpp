// A loop's variables as integers, so that no round converts them to floats and back.
#pragma once

#include "onnx2lite/passes/quantize/conversion_chains.hpp"
#include "onnx2lite/passes/quantize/plan.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Gives each variable one scale at the start of a round, at its end and after the loop.
inline void pin_loop_variables(Graph& graph, QuantizationPlan& plan) {
  for_each_node(graph.main, [&](const Node& loop) {
    for (int i = 0; loop.is(Builtin::While) && i < loop.outputs.size(); ++i) {
      const Value x = loop.bodies[1]->inputs[i];
      const Value y = loop.bodies[1]->outputs[i];
      const Node* maker = before_rearrangements(y)->producer;
      if (x.type() != Type::Float32 || !maker || stays_float(*maker)) continue;
      Range range = plan.range_of(x).with(plan.range_of(y));
      // The kernel's own scale spares a conversion in each round.
      if (maker->kernel().scale == ResultScale::Signed && range.magnitude() <= 1)
        range = {-1, 127.0 / 128};
      if (!range.is_finite()) continue;
      const QParams qparams = QParams::covering(graph.arena, range, plan.type_for(*maker));
      for (const Value end : {x, y, loop.outputs[i]}) plan.pin(end, qparams);
    }
  });
}

/// A variable that each round leaves as integers stays so. False if there is none.
inline bool carry_integers_through_loops(Graph& graph, QuantizationPlan& plan) {
  TensorMap<bool> is_retyped(graph);
  bool has_any = false;
  for_each_node(graph.main, [&](const Node& loop) {
    for (int i = 0; loop.is(Builtin::While) && i < loop.outputs.size(); ++i) {
      const Value integers = before_dequantize(loop.bodies[1]->outputs[i]);
      if (!integers || is_quantized(loop.outputs[i])) continue;
      QParams qparams = QParams::of(integers);
      // A first value outside that range would be clipped.
      Range start = loop.inputs[i].is_constant() ? range_of_constant(loop.inputs[i]) : Range();
      if (const Value first = before_dequantize(loop.inputs[i])) start = QParams::of(first).range();
      const bool fits = start.is_finite() && start.low >= qparams.range().low - qparams.scale() &&
                        start.high <= qparams.range().high + qparams.scale();
      if (!fits && !needs_calibration(graph.options().quantize)) continue;
      // The measured range of the variable has the first values too.
      const QParams measured = plan.pinned(loop.bodies[1]->inputs[i]);
      if (!fits && measured) qparams = measured;
      for (const Value x :
           {loop.bodies[0]->inputs[i], loop.bodies[1]->inputs[i], loop.outputs[i]}) {
        // In place, since symbols may refer to it.
        x->type = qparams.type;
        x->quantization = qparams.quantization;
        is_retyped[x] = true;
      }
      has_any = true;
    }
  });
  if (!has_any) return false;
  substitute_operands(graph, [&](Value x) { return is_retyped.get(x) ? dequantize(x) : x; });
  rewrite(graph, [&](Node& node) {
    for (int i = 0; node.is(Builtin::While) && i < node.outputs.size(); ++i) {
      if (!is_retyped[node.outputs[i]]) continue;
      const QParams qparams = QParams::of(node.outputs[i]);
      node.inputs[i] = quantize_to(node.inputs[i], qparams);
      Block& body = *node.bodies[1];
      emit_into(graph, body, [&] { body.outputs[i] = quantize_to(body.outputs[i], qparams); });
    }
  });
  return true;
}

ONNX2LITE_DETAIL_END
