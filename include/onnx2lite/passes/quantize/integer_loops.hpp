// A loop's variables as integers, so that no round converts them to floats and back.
#pragma once

#include "onnx2lite/passes/quantize/chains.hpp"
#include "onnx2lite/passes/quantize/grid_choice.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Gives each variable one grid at the start of a round, at its end and after the loop.
inline void settle_loops(Graph& graph, GridChoice& grids) {
  for_each_node(graph.main, [&](const Node& loop) {
    for (int i = 0; loop.is(Builtin::While) && i < loop.outputs.size(); ++i) {
      const Value x = loop.bodies[1]->inputs[i];
      const Value y = loop.bodies[1]->outputs[i];
      const Node* maker = before_rearrangements(y)->producer;
      if (x.type() != Type::Float32 || !maker || stays_float(*maker)) continue;
      Range range = grids.range_of(x).with(grids.range_of(y));
      // The kernel's own grid spares a conversion in each round.
      if (maker->kernel().scale == ResultScale::Signed && range.magnitude() <= 1)
        range = {-1, 127.0 / 128};
      if (!range.is_known()) continue;
      const Grid grid = Grid::covering(graph.arena, range, grids.type_for(*maker));
      for (const Value end : {x, y, loop.outputs[i]}) grids.pin(end, grid);
    }
  });
}

/// A variable that each round leaves as integers stays so. False if there is none.
inline bool carry_integers_through_loops(Graph& graph) {
  const Span<bool> is_retyped = graph.arena.array<bool>(graph.tensor_count);
  bool has_any = false;
  for_each_node(graph.main, [&](const Node& loop) {
    for (int i = 0; loop.is(Builtin::While) && i < loop.outputs.size(); ++i) {
      const Node* widening = loop.bodies[1]->outputs[i].made_by(Builtin::Dequantize);
      if (!widening || !is_quantized(widening->data()) || is_quantized(loop.outputs[i])) continue;
      const Grid grid = Grid::of(widening->data());
      // A first value off that grid would be clipped.
      const Value first = loop.inputs[i];
      const Node* before = first.made_by(Builtin::Dequantize);
      const Range start = first.is_constant() ? range_of_constant(first)
                          : before && is_quantized(before->data())
                              ? Grid::of(before->data()).range()
                              : Range();
      const bool fits = start.is_known() && start.low >= grid.range().low - grid.scale() &&
                        start.high <= grid.range().high + grid.scale();
      if (!fits && !needs_calibration(graph.options().quantize)) continue;
      for (const Value x :
           {loop.bodies[0]->inputs[i], loop.bodies[1]->inputs[i], loop.outputs[i]}) {
        // In place, since symbols may refer to it.
        x->type = grid.type;
        x->quantization = grid.quantization;
        is_retyped[x->id] = true;
      }
      has_any = true;
    }
  });
  if (!has_any) return false;
  substitute_operands(graph, [&](Value x) {
    return x && x->id < is_retyped.size() && is_retyped[x->id] ? dequantize(x) : x;
  });
  rewrite(graph, [&](Node& node) {
    for (int i = 0; node.is(Builtin::While) && i < node.outputs.size(); ++i) {
      if (!is_retyped[node.outputs[i]->id]) continue;
      const Grid grid = Grid::of(node.outputs[i]);
      node.inputs[i] = chains::onto(node.inputs[i], grid);
      Block& body = *node.bodies[1];
      emit_into(graph, body, [&] { body.outputs[i] = chains::onto(body.outputs[i], grid); });
    }
  });
  return true;
}

ONNX2LITE_DETAIL_END
