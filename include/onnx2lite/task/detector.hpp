// The outputs of a detector, in one of MediaPipe's two forms (detection_postprocessing_graph.cc).
// With two outputs it suppresses overlapping boxes itself. With four it takes them as they come.
#pragma once

#include "onnx2lite/primitives/gather.hpp"
#include "onnx2lite/primitives/logic.hpp"
#include "onnx2lite/primitives/top_k.hpp"
#include "onnx2lite/task/outputs.hpp"
#include "onnx2lite/task/scores.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace task::detector {

/// MediaPipe finds the outputs by these names in the metadata.
inline constexpr std::string_view kCandidateNames[] = {"location", "score"};
inline constexpr std::string_view kDetectionNames[] = {"location", "category", "score",
                                                       "number of detections"};

inline constexpr int64_t kCoordinates = 4;
inline constexpr int64_t kEndToEndColumns = 6;

inline bool gives_candidates(DetectorHead head) {
  return head == DetectorHead::YoloV5 || head == DetectorHead::YoloV8;
}

/// Whether it is [1, rows, columns], at fixed sizes.
inline bool is_table(Value y) { return y.rank() == 3 && y.dim(0) == 1 && y.size().is_known(); }

inline bool has_columns(Value y, int64_t count) { return is_table(y) && y.dim(2) == count; }

/// Whether it is the one output of a head of the YOLO family.
inline bool has_form_of(DetectorHead head, Value y, int64_t classes) {
  if (head == DetectorHead::YoloV5) return has_columns(y, kCoordinates + 1 + classes);
  if (head == DetectorHead::YoloV8) return is_table(y) && y.dim(1) == kCoordinates + classes;
  return has_columns(y, kEndToEndColumns);
}

// The heads. Each gets the boxes as rows.

inline Value columns(Value rows, int64_t first, int64_t count = 1) {
  return slice_axis(rows, 2, first, count);
}

/// Of corners, x before y.
inline Value in_fractions(Value pixels) {
  const TaskPlan& plan = plan_of(pixels.graph());
  const auto inverse = [&](int64_t i) {
    return 1.0 / static_cast<double>(i % 2 == 0 ? plan.width : plan.height);
  };
  return pixels * tabulate(pixels.graph(), Type::Float32, {kCoordinates}, inverse);
}

/// Of the centre and size with which the rows begin.
inline Value corners_of(Value rows) {
  const Value halves = columns(rows, 2, 2) * 0.5;
  return concat({columns(rows, 0, 2) - halves, columns(rows, 0, 2) + halves}, 2);
}

/// MediaPipe would move a box that begins outside into the picture, at its full size
/// (detection_transformation_calculator.cc).
inline Value within_picture(Value corners) { return minimum(maximum(corners, 0), 1); }

/// MediaPipe reads a box as the centre's y and x, the height and the width.
inline void add_candidates(Graph& graph) {
  const Value rows = graph.main.outputs[0];
  const Value corners = within_picture(in_fractions(corners_of(rows)));
  const Value first = concat({columns(corners, 1), columns(corners, 0)}, 2);
  const Value last = concat({columns(corners, 3), columns(corners, 2)}, 2);
  const bool has_objectness = plan_of(graph).head == DetectorHead::YoloV5;
  const Value scores = columns(rows, kCoordinates + (has_objectness ? 1 : 0), label_count(graph));
  set_outputs(graph, {concat({(first + last) * 0.5, last - first}, 2),
                      has_objectness ? scores * columns(rows, kCoordinates) : scores});
}

/// For max_results, MediaPipe takes the first boxes, so the best come first
/// (tensors_to_detections_calculator.cc). Those with a score of 0 are padding.
inline void set_detections(Value corners, Value classes, Value scores) {
  const Dim count = corners.dim(1);
  const Ranking ranking = top_k(reshape(scores, {1, count}), count);
  const Value order = flatten(ranking.positions);
  set_outputs(corners.graph(), {gather(within_picture(corners), order, 1),
                                gather(reshape(classes, {1, count}), order, 1), ranking.values,
                                flatten(reduce_sum(cast(ranking.values > 0, Type::Float32), {1}))});
}

/// A quantized model may be a step off a class's number.
inline void add_end_to_end_detections(Graph& graph) {
  const Value rows = graph.main.outputs[0];
  const Value corners = in_fractions(columns(rows, 0, kCoordinates));
  const Value classes = floor(columns(rows, kCoordinates + 1) + 0.5);
  set_detections(corners, classes, columns(rows, kCoordinates));
}

/// Each query gives its best class but that for no object.
inline void add_detr_detections(Graph& graph) {
  const Value scores =
      columns(activated(graph.main.outputs[0], plan_of(graph).scores), 0, label_count(graph));
  const Value corners = corners_of(graph.main.outputs[1]);
  const Value classes = cast(arg_max(scores, 2), Type::Float32);
  set_detections(corners, classes, reduce_max(scores, {2}));
}

// Telling the heads apart.

inline bool looks_like_detr(Graph& graph) {
  if (contains(port_names(graph, graph.output_ports), "pred_boxes")) return true;
  const auto are_boxes = [](Value y) {
    return has_columns(y, kCoordinates) && before_rearrangements(y).made_by(Builtin::Logistic);
  };
  const auto are_logits = [&](Value y) { return has_columns(y, label_count(graph) + 1); };
  return graph.main.outputs.size() == 2 && has_output(graph, are_boxes) &&
         has_output(graph, are_logits);
}

/// YOLOX has the columns of YOLOv5, with boxes that are yet to be decoded. It has one for each cell
/// of its three grids, and YOLOv5 three.
inline bool looks_like_yolox(Value y) {
  const TaskPlan& plan = plan_of(y.graph());
  int64_t cells = 0;
  for (const int64_t stride : {8, 16, 32})
    cells += (plan.height + stride - 1) / stride * ((plan.width + stride - 1) / stride);
  return is_table(y) && y.dim(1) == cells;
}

/// Only an end-to-end head does.
inline bool selects_boxes(const Graph& graph) {
  return has_node(graph, [](const Node& node) {
    return is_any_of(node, {Builtin::TopK, Builtin::NonMaxSuppressionV4});
  });
}

inline DetectorHead head_of(Graph& graph) {
  if (looks_like_detr(graph)) return DetectorHead::Detr;
  const int64_t classes = label_count(graph);
  const bool is_end_to_end = selects_boxes(graph);
  Vector<DetectorHead> fitting(graph.arena);
  for (const auto head : {DetectorHead::YoloV5, DetectorHead::YoloV8, DetectorHead::EndToEnd}) {
    const auto fits = [&](Value y) { return has_form_of(head, y, classes); };
    if (is_end_to_end != gives_candidates(head) && has_output(graph, fits)) fitting.push_back(head);
  }
  if (fitting.size() != 1)
    refuse_model(graph, {"cannot tell how to read ", described_outputs(graph), " for ", classes,
                         " labels. Check their count, or give --head: yolov5 is [1,boxes,",
                         kCoordinates + 1 + classes, "], yolov8 is [1,", kCoordinates + classes,
                         ",boxes], end-to-end is [1,boxes,6], and detr has logits and boxes"});
  if (fitting[0] == DetectorHead::YoloV5 && has_output(graph, looks_like_yolox))
    refuse_model(graph, {"has no head for YOLOX, whose boxes are not decoded. If these are, as "
                         "YOLOv6's are, give --head yolov5"});
  return fitting[0];
}

inline void prepare_detr(Graph& graph) {
  TaskPlan& plan = plan_of(graph);
  const bool has_no_object = plan.options.scores != Scores::Sigmoid;
  const int64_t count = label_count(graph) + (has_no_object ? 1 : 0);
  const int boxes =
      choose_output(graph, "pred_boxes boxes", [](Value y) { return has_columns(y, kCoordinates); },
                    {"of boxes"});
  const Value box_rows = graph.main.outputs[boxes];
  const auto are_logits = [&](Value y) {
    return y != box_rows && has_columns(y, count) && y.dim(1) == box_rows.dim(1);
  };
  const int logits =
      choose_output(graph, "logits pred_logits", are_logits,
                    {"with a logit for each of the ", label_count(graph), " labels",
                     has_no_object ? " and, unless --scores is sigmoid, one for no object" : ""});
  keep_outputs(graph, {logits, boxes});
  plan_activation(graph, count);
  plan.add_head = add_detr_detections;
}

/// Where the output is joined from parts, the boxes are in the first ones.
inline bool boxes_may_pass(Value y, double limit) {
  const Node* join = before_rearrangements(y).made_by(Builtin::Concatenation);
  if (!join) return proved_range(y).may_be_above(limit);
  Dim seen = 0;
  for (const Value part : join->inputs) {
    if (surely_less(seen, kCoordinates) && proved_range(part).may_be_above(limit)) return true;
    seen = seen + part.dim(join->option(option::kAxis).integer());
  }
  return false;
}

inline void prepare_yolo(Graph& graph) {
  TaskPlan& plan = plan_of(graph);
  const int64_t classes = label_count(graph);
  const auto fits = [&](Value y) { return has_form_of(plan.head, y, classes); };
  keep_outputs(graph, {choose_output(graph, "output0 output", fits,
                                     {"with that head's boxes for ", classes, " labels"})});
  drop_unread_nodes(graph);
  const Value y = graph.main.outputs[0];
  const double quarter = static_cast<double>(std::min(plan.height, plan.width)) / 4;
  if (!boxes_may_pass(y, std::max(quarter, 1.01)))
    refuse_model(graph, {"reads the boxes of ", Quoted{graph.output_ports[0].name},
                         " as pixels, but they are fractions of the image"});
  if (plan.options.scores.value_or(Scores::Raw) != Scores::Raw)
    refuse_model(graph, {"takes this head's scores as they are, so --scores does not apply"});
  if (plan.head == DetectorHead::YoloV8) set_outputs(graph, {transpose_matrices(y)});
  plan.add_head = gives_candidates(plan.head) ? add_candidates : add_end_to_end_detections;
}

inline void prepare(Graph& graph) {
  constexpr const char* kNames[] = {"YOLOv5's head", "YOLOv8's head", "an end-to-end head",
                                    "DETR's head"};
  TaskPlan& plan = plan_of(graph);
  plan.head = plan.options.head ? *plan.options.head : head_of(graph);
  plan.head == DetectorHead::Detr ? prepare_detr(graph) : prepare_yolo(graph);
  using Names = Span<const std::string_view>;
  const bool has_overlaps = gives_candidates(plan.head);
  plan.output_names = has_overlaps ? Names(kCandidateNames, 2) : Names(kDetectionNames, 4);
  note_addition(graph,
                {"the boxes and scores of ", kNames[static_cast<int>(plan.head)],
                 has_overlaps ? ", whose overlaps MediaPipe suppresses" : ", with the best first"});
}

}  // namespace task::detector
ONNX2LITE_DETAIL_END
