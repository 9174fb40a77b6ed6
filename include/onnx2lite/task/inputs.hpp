// The sizes of the inputs of a task, which takes one sample.
#pragma once

#include "onnx2lite/task/plan.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace task {

/// What the options or the model make of an axis of an input. -1 if it stays open.
inline int64_t pinned_size(const Graph& graph, const onnx::ValueInfo& input, int axis) {
  const auto* shape = setting_for(graph.options().shapes, input.name);
  if (shape && axis < static_cast<int>(shape->size()) && shape->data()[axis] >= 0)
    return shape->data()[axis];
  if (axis >= input.shape.size()) return -1;
  const int64_t* size = pinned_dim(graph.options(), input.shape[axis].name);
  return std::max<int64_t>(size ? *size : input.shape[axis].size, -1);
}

/// Adds the input with these sizes after its batch, which is 1.
inline Value add_single_input(Graph& graph, InputShapes& shapes, onnx::ValueInfo input, Type type,
                              Span<const onnx::Dimension> sizes) {
  const int64_t batch = pinned_size(graph, input, 0);
  Vector<onnx::Dimension> shape(graph.arena);
  shape.push_back({batch < 0 ? 1 : batch, {}});
  shape.append(sizes);
  input.has_shape = true;
  input.shape = shape;
  const Value x = add_port(graph, shapes, input, type);
  if (x.dim(0) != 1)
    refuse_model(graph, {"takes a batch of 1, but ", Quoted{input.name}, " is ", x.shape(),
                         "; give --batch 1"});
  return x;
}

}  // namespace task
ONNX2LITE_DETAIL_END
