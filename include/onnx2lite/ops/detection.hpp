// NonMaxSuppression, from a builtin that takes one class of one image.
#pragma once

#include "onnx2lite/ir/kernel_limits.hpp"
#include "onnx2lite/ops/search.hpp"
#include "onnx2lite/primitives/control_flow.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace suppression {

/// The builtin suppresses from its threshold on, ONNX only beyond. None above 1 is allowed.
inline Value strict_threshold(Value threshold) {
  return minimum(maximum(threshold * (1 + 0x1p-23), 1e-30), 1);
}

/// The builtin picks a box again and again unless it overlaps itself, which one with no area does
/// not (reference/non_max_suppression.h). Such boxes overlap nothing, so each is replaced by one
/// far from all others. So are all unless `may_overlap`.
inline Value with_empty_boxes_apart(Value boxes, Value may_overlap) {
  Graph& graph = boxes.graph();
  const Value sides = slice_axis(boxes, 2, 2, 2) - slice_axis(boxes, 2, 0, 2);
  const Value has_area = abs(slice_axis(sides, 2, 0, 1) * slice_axis(sides, 2, 1, 1)) > 0;
  const auto corners = [&](Span<const double> list) {
    return constant_list(graph, boxes.type(), list);
  };
  const Value apart =
      positions_along(graph, boxes.shape(), 1, boxes.type()) * corners({0, 1, 0, 1}) +
      corners({2, 0, 3, 0.5});
  return select(logical_and(has_area, may_overlap), boxes,
                apart * (minimum(reduce_max(abs(boxes), {0, 1, 2}), 1e15) + 1));
}

/// The kept boxes of one class, best first, with -1 in the slots that stay empty.
inline Value kept_boxes(Value boxes, Value scores, Dim most, Value overlap, Value least_score) {
  Graph& graph = boxes.graph();
  const Dim count = scores.size();
  // The builtin leaves the order of equal scores open, so it gets ranks instead.
  const Ranking ranking = top_k(scores, count);
  Value priority = dim_like(scores, count) - iota(graph, count, Type::Float32);
  if (least_score) priority = select(ranking.values > least_score, priority, 0);
  const Span<Value> kept =
      emit(new_node(graph, kSuppress,
                    {gather(boxes, ranking.positions, 0), priority, dim_scalar(graph, most),
                     overlap, scalar_like(scores, 0.5)},
                    {{Type::Int32, {most}}, {Type::Int32, {}}}));
  return select(iota(graph, most) < kept[1], gather(ranking.positions, kept[0], 0), -1);
}

}  // namespace suppression

namespace ops {

struct NonMaxSuppression {
  static constexpr OpInfo info =
      delicate({"NonMaxSuppression", 10, "center_point_box", "NON_MAX_SUPPRESSION_V4 WHILE WHERE"});
  static Value build(Call& call) {
    Graph& graph = call.graph;
    Value boxes = call.input(0, 3, 3);
    const Value scores = call.input(1, 3, 3);
    call.require(boxes.dim(2) == 4 && !surely_differ(boxes.dim(1), scores.dim(2)),
                 {"the boxes ", boxes.shape(), " do not fit the scores ", scores.shape()});
    for (const int index : {0, 1, 3, 4}) {
      const Value x = call.optional_input(index);
      call.require(!x || x.type() == Type::Float32, {"input ", index, " must be float32"});
    }
    const auto setting = [&](int index) {
      return call.optional_input(index) ? reshape(call.input(index), {}) : Value();
    };
    const Dim limit = setting(2) ? clamp(call.size_input(2), 0, scores.dim(2)) : 0;
    // A limit that arrives in the call would make every later shape wait for it. No class can fill
    // more than the fixed rows, so each gets that many, and those past the limit stay empty.
    const bool masks_limit =
        graph.options().fixed_nms && setting(2) && !setting(2)->constant && is_resizable(graph);
    const Dim most = masks_limit ? minimum(*graph.options().fixed_nms, scores.dim(2)) : limit;
    const Dim lanes = scores.dim(0) * scores.dim(1);
    if (most * lanes == 0) return rows(call, full(graph, Type::Int32, {0}, 0), 1, 1);
    if (call.flag("center_point_box")) {
      const Value centers = slice_axis(boxes, 2, 0, 2);
      const Value halves = slice_axis(boxes, 2, 2, 2) * 0.5;
      boxes = concat({centers - halves, centers + halves}, 2);
    }
    const Value overlap = setting(3) ? setting(3) : scalar_like(scores, 0);
    boxes = suppression::with_empty_boxes_apart(boxes, overlap < 1);
    const Value lists = reshape(scores, {lanes, scores.dim(2)});
    const auto step = [&](Value lane, Values) {
      const Value image = row_at(boxes, floor_div(lane, scores.dim(1)));
      const Value best = suppression::kept_boxes(
          image, row_at(lists, lane), most, suppression::strict_threshold(overlap), setting(4));
      return Iteration{{}, graph.arena.array(1, best)};
    };
    Value kept = repeat(dim_scalar(graph, lanes), {}, {}, step)[0];
    if (masks_limit) kept = select(iota(graph, most) < limit, kept, -1);
    return rows(call, flatten(kept), scores.dim(1), maximum(most, 1));
  }

 private:
  /// [image, class, box] for each box that was kept.
  static Value rows(Call& call, Value kept, Dim classes, Dim most) {
    Graph& graph = call.graph;
    const std::optional<int64_t>& fixed_rows = graph.options().fixed_nms;
    if (fixed_rows) {
      warn(graph, WarningCode::InterfaceChanged,
           {"the result has exactly ", *fixed_rows,
            " rows: further ones are dropped, and missing ones are -1"});
      kept = pad_axis(kept, 0, 0, maximum(*fixed_rows - kept.size(), 0), dim_scalar(graph, -1));
    }
    const Value positions =
        fixed_rows ? top_k(minimum(kept, 0), *fixed_rows).positions : where_true(kept >= 0);
    const Value lane = floor_div(positions, most);
    const Value box = gather(kept, positions, 0);
    const Value table = stack({floor_div(lane, classes), floor_mod(lane, classes), box}, 1);
    return cast(fixed_rows ? select(unsqueeze(box, 1) < 0, -1, table) : table, Type::Int64);
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END
