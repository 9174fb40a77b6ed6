// Tells whether a tensor of 4 axes has its channels first or last. That need not be as in the
// input.
#pragma once

#include "onnx2lite/task/plan.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace task {

/// By the last layer, which has its channels last. -1 if a reshape hides it.
inline int channel_axis_by_layer(Value map) {
  Axes axes = all_axes(4);  // Where those of the map are in `x`.
  for (Value x = map; x->producer && x.rank() == 4; x = data_of(*x->producer)) {
    const Node& node = *x->producer;
    if (weighted(node) && node.inputs[weighted(node)->weights]->constant) return index_of(axes, 3);
    if (node.is(Builtin::Transpose)) {
      axes = pick(axes_in(node.permutation()), axes);
    } else if (is_rearrangement(node) || node.inputs.empty()) {
      break;
    }
  }
  return -1;
}

/// Whether the two axes from `first` on have the proportions of the image, up to rounding.
inline bool has_rows_and_columns_at(Value map, int first) {
  const TaskPlan& plan = plan_of(map.graph());
  const Dim skew = map.dim(first) * plan.width - map.dim(first + 1) * plan.height;
  return skew.is_known() && std::abs(skew.number()) < std::max(plan.height, plan.width);
}

/// 1 or 3, or nothing if neither the graph nor the sizes show it.
inline std::optional<int> channel_axis_of(Value map) {
  if (const int axis = channel_axis_by_layer(map); axis == 1 || axis == 3) return axis;
  const bool is_last = has_rows_and_columns_at(map, 1);
  if (is_last == has_rows_and_columns_at(map, 2)) return {};
  return is_last ? 3 : 1;
}

}  // namespace task
ONNX2LITE_DETAIL_END
