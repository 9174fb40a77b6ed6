// Some kernels die, fail or give wrong shapes on an empty tensor. They get one row of zeros
// instead, which is cut off their result again.
#pragma once

#include "onnx2lite/ir/rewrite.hpp"
#include "onnx2lite/primitives/convolution.hpp"
#include "onnx2lite/primitives/pad.hpp"
#include "onnx2lite/tflite/kernels.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace guarding {

/// The axes of an operand on which the kernel cannot take a length of 0.
inline Axes fragile_axes(const Node& node, int operand) {
  const Value x = node.inputs[operand];
  if (!x || !carries_data(node, operand)) return {};
  switch (node.builtin()) {
    // XNNPACK leaves the result's height and width unset if the batch is empty.
    case Builtin::Conv2D:
    case Builtin::DepthwiseConv2D:
    case Builtin::TransposeConv:
    case Builtin::MaxPool2D:
    case Builtin::AveragePool2D:
    case Builtin::ResizeBilinear:
      return {0};
    // The builtins divide by the length of the lane, and XNNPACK may not write the sum of nothing.
    case Builtin::Softmax:
    case Builtin::LogSoftmax:
    case Builtin::L2Normalization:
    case Builtin::Sum:
      return worked_axes(node);
    // XNNPACK refuses the products, kernels/mirror_pad.cc a width of 0 on a length of 0, and
    // kernels/reverse.cc reads through a null pointer.
    case Builtin::FullyConnected:
    case Builtin::BatchMatMul:
    case Builtin::MirrorPad:
    case Builtin::ReverseV2:
      return all_axes(x.rank());
    default:
      return {};
  }
}

inline Value with_one_row_at_least(Value x, const Axes& axes, bool must_be_zeros) {
  Shape wanted = x.shape();
  Shape added = zeros(x.rank());
  for (const int axis : axes) {
    if (!may_be_empty(x.graph(), x.dim(axis))) continue;
    wanted[axis] = maximum(x.dim(axis), 1);
    added[axis] = wanted[axis] - x.dim(axis);
  }
  // The spare row of the layer before serves again.
  const Node* cut = must_be_zeros ? nullptr : x.made_by(Builtin::Slice);
  if (cut && cut->inputs[0].shape() == wanted && is_all(cut->inputs[1], 0)) return cut->inputs[0];
  return pad(x, zeros(x.rank()), added);
}

/// A result that is empty at every size needs only its shape. ADD and MUL crash on an empty
/// constant.
inline Value always_empty(Node& node) {
  const Value y = node.output();
  if (node.primitive->axes != AxisRule::Elementwise || y.size() != 0) return {};
  Graph& graph = node.graph();
  const Constant& nothing = *constant_of(graph.arena, {y.type(), 0, nullptr});
  return reshape(constant(graph, shaped_like(y, {0}), nothing), y.shape());
}

inline Value guarded(Node& node) {
  const Span<Value> inputs = node.graph().arena.copy(node.inputs);
  const bool sums_padding = is_any_of(node, {Builtin::Sum, Builtin::BatchMatMul});
  Shape shape = node.output().shape();
  for (int i = 0; i < inputs.size(); ++i) {
    const Axes axes = fragile_axes(node, i);
    if (axes.empty()) continue;
    inputs[i] = with_one_row_at_least(inputs[i], axes, sums_padding);
    if (inputs[i] == node.inputs[i]) continue;
    for (const int axis : axes) {
      if (may_be_empty(node.graph(), shape[axis])) shape[axis] = maximum(shape[axis], 1);
    }
  }
  if (same_elements(inputs, node.inputs)) return {};
  if (node.is(Builtin::TransposeConv)) inputs[0] = dim_list(node.graph(), shape);
  const Value y = emit_like(node, inputs, shaped_like(node.output(), shape));
  return slice(y, zeros(y.rank()), node.output().shape());
}

}  // namespace guarding

namespace passes {

struct GuardEmptyTensors {
  static constexpr std::string_view name = "GuardEmptyTensors";
  static void run(Graph& graph) {
    if (graph.symbols.count > 0 && !is_micro(graph))
      apply_rules(graph, {guarding::always_empty, guarding::guarded});
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END
