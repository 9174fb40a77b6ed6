// The input of the tasks that take images: one of [1, height, width, 3], with RGB from 0 to 255
// (image_tensor_specs.cc).
#pragma once

#include "onnx2lite/calibration/sample_checks.hpp"
#include "onnx2lite/passes/quantize/qparams.hpp"
#include "onnx2lite/primitives/gather.hpp"
#include "onnx2lite/primitives/slice.hpp"
#include "onnx2lite/task/inputs.hpp"
#include "onnx2lite/task/outputs.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace task::image {

inline constexpr int64_t kColours = 3;

/// DETR's mask of the pixels that are no padding. MediaPipe pads none.
inline Value full_mask(Graph& graph, const onnx::ValueInfo& input) {
  const TaskPlan& plan = plan_of(graph);
  const auto size = [&](int axis, int64_t of_image) {
    const int64_t own = pinned_size(graph, input, axis);
    return own < 0 ? of_image : own;
  };
  note_addition(graph, {"ones for ", Quoted{input.name}});
  return full(graph, element_type(graph, input.element_type),
              {1, size(1, plan.height), size(2, plan.width)}, 1);
}

/// Exporters may leave the channels open too.
inline bool has_channels_last(const Graph& graph, const onnx::ValueInfo& input) {
  const int64_t first = pinned_size(graph, input, 1);
  const int64_t last = pinned_size(graph, input, 3);
  if (first == kColours) return false;
  const bool is_named_so =
      input.shape.size() == 4 && input.shape[3].name.find("channel") != std::string_view::npos;
  return last == 1 || last == kColours || last == 4 || is_named_so;
}

inline void expect_normalization(Graph& graph, std::string_view input) {
  const Normalization* given = setting_for(graph.options().normalizations, input);
  if (!given || given->mean.empty() || given->deviation.empty()) {
    ask_for_flag(graph,
                 {"needs to know how the pixels are normalized, which neither the model nor "
                  "the files beside it say; give --mean and --std, for pixels from 0 to 255"});
  } else if (is_meant_for_unit_pixels(*given)) {
    ask_for_flag(graph, {"gets pixels from 0 to 255, but ", kUnitPixels});
  } else {
    note_addition(graph, {"the normalization (pixel - ", Span<const float>(given->mean), ") / ",
                          Span<const float>(given->deviation)});
  }
}

/// MediaPipe scales each picture to the size that the file declares, so that cannot stay open.
inline void pin_size(Graph& graph, const onnx::ValueInfo& input, int rows_axis) {
  TaskPlan& plan = plan_of(graph);
  plan.height = pinned_size(graph, input, rows_axis);
  plan.width = pinned_size(graph, input, rows_axis + 1);
  const bool is_open = plan.height < 0 || plan.width < 0;
  if (plan.height < 0) plan.height = plan.options.height;
  if (plan.width < 0) plan.width = plan.options.width;
  if (plan.height <= 0 || plan.width <= 0)
    refuse_model(graph, {"needs the size to scale pictures to, which neither the model nor the "
                         "files beside it fix; give --shape ",
                         input.name, plan.has_channels_last ? ":1,H,W,3" : ":1,3,H,W"});
  if (is_open) note_addition(graph, {"a height of ", plan.height, " and a width of ", plan.width});
}

inline Value add_input(Graph& graph, InputShapes& shapes, const onnx::ValueInfo& input) {
  TaskPlan& plan = plan_of(graph);
  const Quoted name{input.name};
  if (input.name == "pixel_mask" && plan.height > 0) return full_mask(graph, input);
  if (!graph.main.inputs.empty())
    refuse_model(graph, {"gives the model an image alone, but it also takes ", name,
                         "; --value makes a constant of a scalar"});
  const Type type = element_type(graph, input.element_type);
  if ((input.has_shape && input.shape.size() != 4) || !(is_float(type) || type == Type::Uint8))
    refuse_model(graph, {"needs an image of 4 axes, as floats or uint8, but ", name, " is ", type,
                         " with ", input.shape.size()});
  plan.has_channels_last = has_channels_last(graph, input);
  const int channel_axis = plan.has_channels_last ? 3 : 1;
  if (const int64_t count = pinned_size(graph, input, channel_axis);
      count >= 0 && count != kColours)
    refuse_model(graph, {"gives the 3 channels of RGB, but ", name, " has ", count});
  plan.takes_bytes = type == Type::Uint8;
  if (is_float(type)) expect_normalization(graph, input.name);
  expect_labels(graph);
  pin_size(graph, input, plan.has_channels_last ? 1 : 2);

  onnx::Dimension sizes[] = {{kColours, {}}, {plan.height, {}}, {plan.width, {}}};
  if (plan.has_channels_last) std::rotate(sizes, sizes + 1, sizes + 3);
  const Value x =
      add_single_input(graph, shapes, input, is_float(type) ? Type::Float32 : type, {sizes, 3});
  graph.input_ports.back().is_channels_last = !plan.has_channels_last;
  if (!plan.options.takes_bgr) return cast(x, type);
  note_addition(graph, {"a change from RGB to BGR"});
  const auto colour = [&](int i) { return slice_axis(x, channel_axis, i, 1); };
  return cast(concat({colour(2), colour(1), colour(0)}, channel_axis), type);
}

/// The bytes of a quantized model are pixels only if they stand for a usual range of those.
inline void check_input(Graph& graph) {
  if (graph.main.inputs.empty()) refuse_model(graph, {"needs an input for the image"});
  for (const Node* node : graph.main.nodes) {
    if (!node->is(Builtin::Relabel) || !is_quantized(node->output())) continue;
    if (before_copies(node->data()) != graph.main.inputs[0]) continue;
    const Range own = QParams::of(node->output()).range();
    const auto is_near = [&](const Range& usual) {
      return std::abs(own.low - usual.low) + std::abs(own.high - usual.high) < usual.high / 32;
    };
    if (!any_of(Span<const Range>({{0, 1}, {-1, 1}, {0, 255}, {-128, 127}}), is_near))
      refuse_model(graph, {"gives raw pixels, but the bytes of ", Quoted{graph.input_ports[0].name},
                           " stand for ", own.low, " to ", own.high,
                           "; export the model with a float input"});
  }
}

}  // namespace task::image
ONNX2LITE_DETAIL_END
