// Operators whose result has a size that depends on the data.
#pragma once

#include "onnx2lite/import/call.hpp"
#include "onnx2lite/primitives/jumps.hpp"
#include "onnx2lite/primitives/scatter.hpp"
#include "onnx2lite/primitives/search.hpp"
#include "onnx2lite/primitives/top_k.hpp"

ONNX2LITE_DETAIL_BEGIN

/// For each row of a matrix, how many come before it in lexicographic order.
inline Value lexicographic_ranks(Value rows) {
  const Value a = unsqueeze(rows, 1);
  const Value b = unsqueeze(rows, 0);
  const Value differs = cast(not_equal(a, b), Type::Int32);
  const Value decides = equal(cumsum(differs, 2, true), 0);
  return flatten(reduce_sum(cast(logical_and(decides, b < a), Type::Int32), {1, 2}));
}

/// The positions of the true elements of a list, as int32.
inline Value where_true(Value flags) { return flatten(cast(true_positions(flags), Type::Int32)); }

namespace ops {

struct NonZero {
  static constexpr OpInfo info{"NonZero", 9, "", "WHERE"};
  static Value build(Call& call) {
    return transpose_matrices(true_positions(cast(
        with_rank(before_jump(call.input(0)), std::max(call.input(0).rank(), 1)), Type::Bool)));
  }
};

struct Compress {
  static constexpr OpInfo info{"Compress", 9, "axis", "WHERE GATHER"};
  static Value build(Call& call) {
    const Value x = call.has("axis") ? call.input(0) : flatten(call.input(0));
    const int axis = call.axis_of(x, 0);
    const Value flags = call.input(1, 1, 1);
    return gather(x, where_true(slice_axis(flags, 0, 0, minimum(flags.dim(0), x.dim(axis)))), axis);
  }
};

struct Unique {
  static constexpr OpInfo info{"Unique", 11, "axis sorted", "UNIQUE TOPK_V2 GATHER"};
  static void build(Call& call) {
    Graph& graph = call.graph;
    const Value x = before_jump(call.has("axis") ? call.input(0) : flatten(call.input(0)));
    const int axis = call.axis_of(x, 0);
    const Dim length = x.dim(axis);
    const Shape matrix{length, product(x.shape().without(axis))};
    const Value keys =
        x.rank() == 1 ? x : lexicographic_ranks(reshape(move_axis(x, axis, 0), matrix));
    const Distinct distinct = unique(keys);
    const Dim count = distinct.values.size();
    Value inverse = distinct.inverse;
    if (call.flag("sorted", true)) {
      inverse =
          gather(segment_sum(iota(graph, count), bottom_k(distinct.values, count).positions, count),
                 inverse, 0);
    }
    const Value firsts = reduce_segments(kSegmentMin, iota(graph, length), inverse, count);
    call.set_output(0, gather(x, firsts, axis));
    call.set_output(1, cast(firsts, Type::Int64));
    call.set_output(2, cast(inverse, Type::Int64));
    call.set_output(
        3, cast(segment_sum(full(graph, Type::Int32, {length}, 1), inverse, count), Type::Int64));
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END
