// Gives the tensors the ranges that a Calibration has measured.
#pragma once

#include "onnx2lite/ir/ports.hpp"
#include "onnx2lite/passes/quantize/grid_choice.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace fuse_quantized {

/// The parts of a joined output share one scale, which is too coarse for those with small values.
inline void warn_of_mixed_ranges(Graph& graph, GridChoice& grids) {
  constexpr double kHarmfulRatio = 16;
  for (int i = 0; i < graph.main.outputs.size(); ++i) {
    const Value y = before_rearrangements(graph.main.outputs[i]);
    const Node* join = y.made_by(Builtin::Concatenation);
    if (!join || !any_of(join->inputs, [&](Value x) {
          return !x->constant &&
                 grids.range_of(x).magnitude() * kHarmfulRatio < grids.range_of(y).magnitude();
        }))
      continue;
    warn(graph, WarningCode::MixedRanges,
         {"the output ", Quoted{graph.output_ports[i].name},
          " joins values of very different ranges, and the small ones lose most of their "
          "precision; use --split-outputs"});
  }
}

inline void calibrate(Graph& graph, GridChoice& grids) {
  const Span<Range> ranges = graph.arena.array<Range>(graph.tensor_count);
  static_cast<Calibrator*>(graph.options.calibration)
      ->measure(graph, ranges, grids.type() == Type::Int8 ? 255 : 65535);
  prune(graph);
  for (const Value x : graph.main.inputs) grids.set_range(x, ranges[x->id]);
  for_each_node(graph.main, [&](const Node& node) {
    for (const Value y : node.outputs) grids.set_range(y, ranges[y->id]);
    for (const Block* body : node.bodies) {
      for (const Value x : body->inputs) grids.set_range(x, ranges[x->id]);
    }
  });
  for (const State& state : states_of(graph)) {
    const Value x = graph.main.inputs[state.input];
    const Value y = graph.main.outputs[state.output];
    const Range range = grids.range_of(x).with(grids.range_of(y));
    if (x.type() != Type::Float32 || !range.is_known()) continue;
    for (const Value end : {x, y}) grids.pin(end, Grid::covering(graph.arena, range, grids.type()));
  }
  warn_of_mixed_ranges(graph, grids);
}

}  // namespace fuse_quantized

ONNX2LITE_DETAIL_END
