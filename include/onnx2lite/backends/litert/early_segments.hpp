// Reductions over segments from SCATTER_ND, which sizes its result before the call whatever the
// positions are (kernels/scatter_nd.cc).
#pragma once

#include "onnx2lite/ir/kernel_limits.hpp"
#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/primitives/logic.hpp"
#include "onnx2lite/primitives/pad.hpp"
#include "onnx2lite/primitives/top_k.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace early_segments {

inline constexpr Primitive kScatterSum =
    describe(Builtin::ScatterNd).with_roles(Role::Setting, Role::Data, Role::NewShape);

/// An older SCATTER_ND writes outside its result if a position is out of range.
inline constexpr Release kChecksPositionsSince{11};

/// It adds in the same order as UNSORTED_SEGMENT_SUM. Older releases divide by the number of rows
/// (reference/reference_ops.h), so there is always one.
inline Value sums(Value data, Value ids, Dim count) {
  Graph& graph = data.graph();
  const Shape shape = data.shape().with(0, count);
  const auto scattered = [&](Value rows, Dim length) {
    const Shape filled = rows.shape().with(0, length);
    return emit(kScatterSum, {unsqueeze(ids, 1), rows, dim_list(graph, filled)},
                {rows.type(), filled});
  };
  if (try_exclude_empty(graph, count)) return scattered(data, count);
  // SLICE takes fewer axes.
  const Value rows = data.rank() > 2 ? reshape(data, {data.dim(0), product(shape.from(1))}) : data;
  return reshape(slice_axis(scattered(rows, maximum(count, 1)), 0, 0, count), shape);
}

/// Sorting keeps equal ids in order, so the last of each run is the one to keep.
inline Value lasts(Value data, Value ids, Dim count) {
  const Ranking sorted = top_k(ids, ids.size());
  const Value padded = pad_axis(sorted.values, 0, 0, 1, scalar_like(ids, -1));
  const Value is_last = not_equal(sorted.values, slice_axis(padded, 0, 1, ids.size()));
  const Value kept = (gather(data, sorted.positions, 0) + 1) * cast(is_last, Type::Int32);
  return sums(kept, sorted.values, count) - 1;
}

/// Null for other nodes. Maxima, minima and products stay late: they would have to sort or scan
/// every element, where their kernels make one pass.
inline Value lowered(Node& node) {
  const Value y = node.output();
  const bool is_sum = node.is(Builtin::UnsortedSegmentSum);
  if (!is_sum && !node.has(Trait::kPicksLast)) return {};
  if (node.graph().conversion.oldest_release < kChecksPositionsSince.minor) return {};
  return (is_sum ? sums : lasts)(node.data(), node.indices(), y.dim(0));
}

}  // namespace early_segments

namespace passes {

/// The kernels that it replaces would size their result only as they run.
struct EarlySegments : Pass {
  static constexpr std::string_view name = "EarlySegments";

  static void run(Graph& graph) {
    if (kHasOpenSizes && is_resizable(graph)) apply_lowering(graph, &early_segments::lowered);
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
