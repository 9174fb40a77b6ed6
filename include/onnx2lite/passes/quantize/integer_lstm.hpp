// The int8 form of TFLite's LSTM: one scale for each matrix, and a cell of 16 bits.
#pragma once

#include "onnx2lite/passes/quantize/grid.hpp"
#include "onnx2lite/passes/quantize/weights.hpp"
#include "onnx2lite/primitives/lstm.hpp"

ONNX2LITE_DETAIL_BEGIN

inline constexpr Primitive kIntegerLstm = kSequenceLstm.with(
    &Primitive::intermediates, uint8_t{lstm::kOperandCount - lstm::kIntermediates});

inline Value rounded_with_one_scale(Value x) {
  const Value row = rounded_weights(reshape(x, {1, x.size()}), 0);
  return constant(x.graph(), shaped_like(row, x.shape()), *row->constant);
}

/// `x` is the node's input as integers, and `grid` that of its result.
inline Value integer_lstm(const Node& node, Value x, Grid grid) {
  using namespace lstm;
  Graph& graph = x.graph();
  Value inputs[kOperandCount] = {x};
  for (int gate = 0; gate < kGates; ++gate) {
    for (const int first : {kInputWeights, kRecurrentWeights})
      inputs[first + gate] = rounded_with_one_scale(node.inputs[first + gate]);
    const float scale = scale_of(x) * scale_of(inputs[kInputWeights + gate]);
    inputs[kBiases + gate] =
        quantize(node.inputs[kBiases + gate], Type::Int32, per_tensor(graph.arena, scale, 0));
  }
  // The cell grows by at most 1 in a step. Beyond 16 its tanh has long levelled off.
  float most_cell = 1;
  while (most_cell < 16 && most_cell < static_cast<float>(x.dim(0).number())) most_cell *= 2;
  const Shape& state = node.inputs[kCell].shape();
  inputs[kHidden] = variable(graph, {grid.type, state, grid.quantization});
  inputs[kCell] =
      variable(graph, {Type::Int16, state, per_tensor(graph.arena, most_cell / 32768, 0)});
  // LiteRT reads the last of these alone (kernels/unidirectional_sequence_lstm.cc).
  for (int i = kIntermediates; i < kOperandCount; ++i)
    inputs[i] = variable(graph, {grid.type, {0}, grid.quantization});
  Node& fresh =
      new_node(graph, kIntegerLstm, {inputs, kOperandCount},
               {TensorInfo{grid.type, node.output().shape(), grid.quantization}}, node.options);
  set_option(fresh, option::kCellClip, most_cell);
  return emit(fresh)[0];
}

ONNX2LITE_DETAIL_END
