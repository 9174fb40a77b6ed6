// Gives the tensors the ranges that a Calibration has measured.
#pragma once

#include "onnx2lite/ir/ports.hpp"
#include "onnx2lite/passes/quantize/grid_choice.hpp"
#include "onnx2lite/passes/quantize/mixed_outputs.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Knows the model from running samples. See calibration.hpp.
class Calibrator : public AnyCalibrator {
 public:
  Calibrator() : AnyCalibrator{{ONNX2LITE_EXCEPTIONS != 0}} {}

  /// Makes the graph ready to be quantized: it may rescale tensors, round weights, and keep nodes
  /// wide. If the mode needs ranges, it gives them to `grids`.
  virtual void prepare(Graph& graph, GridChoice& grids) = 0;

 protected:
  ~Calibrator() = default;
};

namespace fuse_quantized {

/// Gives the inputs and outputs the grids that the interface needs, once the ranges are known.
inline void settle_edges(Graph& graph, GridChoice& grids) {
  for (int i = 0; grids.mixes_widths && i < graph.main.inputs.size(); ++i) {
    const Value x = graph.main.inputs[i];
    const Type* asked = setting_for(graph.options().input_types, graph.input_ports[i].name);
    if (asked && size_of(*asked) == 1 && x.type() == Type::Float32)
      grids.pin(x, grids.chosen(x, Type::Int8));
  }
  for (const State& state : states_of(graph)) {
    const Value x = graph.main.inputs[state.input];
    const Value y = graph.main.outputs[state.output];
    const Range range = grids.range_of(x).with(grids.range_of(y));
    if (x.type() != Type::Float32 || !range.is_known()) continue;
    for (const Value end : {x, y}) grids.pin(end, Grid::covering(graph.arena, range, grids.type()));
  }
  keep_mixed_outputs_float(graph, grids);
}

}  // namespace fuse_quantized

ONNX2LITE_DETAIL_END
