// Reads the parts of a tensor that tuples of positions address.
#pragma once

#include "onnx2lite/ir/emit.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Where the part that tuple number `tuple` addresses starts among the elements of `shape`.
inline int64_t offset_of_tuple(Graph& graph, const Shape& shape, const Array& positions,
                               int64_t tuple, int depth) {
  int64_t offset = 0;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const int64_t position = axis < depth ? positions.integer(tuple * depth + axis) : 0;
    require(graph, position >= 0 && position < shape[axis].number(),
            {"the index ", position, " is outside axis ", axis, " of the shape ", shape});
    offset = offset * shape[axis].number() + position;
  }
  return offset;
}

inline const Constant* evaluate_gather_nd(const Evaluation& evaluation) {
  const Array data = evaluation.input(0, evaluation.data_type());
  const Array positions = evaluation.input(1);
  const Array result = evaluation.allocate(data.type());
  const auto depth = static_cast<int>(evaluation.shape(1).back().number());
  const int64_t part = product(evaluation.shape(0).from(depth)).number();
  for (int64_t tuple = 0; tuple * part < result.size(); ++tuple) {
    const int64_t offset =
        offset_of_tuple(evaluation.node.graph(), evaluation.shape(0), positions, tuple, depth);
    result.copy_from(tuple * part, data, offset, part);
  }
  return evaluation.finish(result);
}

inline constexpr Primitive kGatherNd = Primitive{Builtin::GatherNd}
                                           .with_traits(Primitive::kMovesData)
                                           .with_evaluator(evaluate_gather_nd);

/// How many axes of `shape` a tuple addresses. The tuples lie along the last axis of `positions`.
inline int tuple_depth(Value positions, const Shape& shape) {
  Graph& graph = positions.graph();
  require(graph, positions.rank() > 0, {"the indices must have at least one axis"});
  const int64_t depth = fixed(positions.dim(-1));
  require(graph, depth >= 1 && depth <= shape.size(),
          {"tuples of ", depth, " indices do not fit the shape ", shape});
  return static_cast<int>(depth);
}

/// result[i...] = x[positions[i..., 0], positions[i..., 1], ...]. Positions are int32 and >= 0.
inline Value gather_nd(Value x, Value positions) {
  const int depth = tuple_depth(positions, x.shape());
  const Shape shape = positions.shape().first(positions.rank() - 1) + x.shape().from(depth);
  return emit(kGatherNd, {x, positions}, shaped_like(x, shape));
}

ONNX2LITE_DETAIL_END
