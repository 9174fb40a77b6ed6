// Transposed convolutions in the form that CMSIS-NN gets right.
#pragma once

#include "onnx2lite/primitives/window.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace micro {

inline int stride_along(const Node& node, int axis) {
  return node.option(axis == 1 ? option::kStrideH : option::kStrideW).integer();
}

/// One axis of a transposed convolution.
struct Spread {
  Spread(const Node& node, int axis)
      : input(data_of(node).dim(axis).number()), stride(stride_along(node, axis)) {
    const int64_t overlap = std::max<int64_t>(node.weights().dim(axis).number() - stride, 0);
    whole = input * stride + overlap;
    first = node.option(option::kPadding) == Padding::Same ? overlap / 2 : 0;
    end = first + node.output().dim(axis).number();
  }

  int64_t input;
  int64_t stride;
  int64_t whole;  ///< The positions that CMSIS-NN sums.
  int64_t first;  ///< Of those that the result has.
  int64_t end;
};

/// Deep inputs at small strides become a convolution (arm_transpose_conv_wrapper_s8.c).
inline bool spreads_by_convolution(const Node& node, int64_t down, int64_t across) {
  return data_of(node).dim(3).number() > 16 && std::max(down, across) <= 2;
}

/// arm_transpose_conv_get_buffer_sizes_s8.c takes the vertical stride for the width of the sums.
inline bool overruns_scratch(const Node& node, int64_t down, int64_t across) {
  return across > std::max(node.weights().dim(2).number(), down);
}

/// arm_transpose_conv_s8.c writes a stride of rows for each row of its input, even past the result,
/// and knows no position beyond its sums. Before 2026-07 it could only skip whole strides.
inline bool misplaces_spread_rows(const Node& node) {
  if (!node.is(Builtin::TransposeConv) || data_of(node).type() != Type::Int8) return false;
  const Spread down(node, 1);
  const Spread across(node, 2);
  if (spreads_by_convolution(node, down.stride, across.stride)) return false;
  if (overruns_scratch(node, down.stride, across.stride)) return true;
  const int64_t written = down.input * down.stride;
  const bool starts_right = down.first % down.stride == 0 && down.first <= written;
  return !starts_right || down.end < written || down.end > down.whole || across.end > across.whole;
}

/// The filters, with columns of zeros up to the stride if the scratch would be too small without.
inline Value safe_filters(const Node& node) {
  const Value filters = node.weights();
  const int64_t across = stride_along(node, 2);
  if (!overruns_scratch(node, stride_along(node, 1), across)) return filters;
  // Only a pad of plain integers is folded.
  Graph& graph = node.graph();
  const Value plain = filters->constant
                          ? constant(graph, {filters.type(), filters.shape()}, *filters->constant)
                          : filters;
  const Value wider = with_length(plain, 2, across);
  return wider->constant ? constant(graph, shaped_like(filters, wider.shape()), *wider->constant)
                         : with_length(filters, 2, across);
}

/// Positions beyond the sums hold only the bias, as do those of an input of zeros.
inline Value spread_whole(Node& node) {
  const Value y = node.output();
  Shape first = Shape::filled(4, 0);
  Shape zeros = first;
  Shape whole = y.shape();
  for (const int axis : {1, 2}) {
    const Spread spread(node, axis);
    const int64_t more =
        (std::max<int64_t>(spread.end - spread.whole, 0) + spread.stride - 1) / spread.stride;
    first[axis] = spread.first;
    zeros[axis] = more;
    whole[axis] = spread.whole + more * spread.stride;
  }
  const Value x = pad(data_of(node), Shape::filled(4, 0), zeros);
  const Value bias = node.input(3);
  const Value sums = emit_like(node, {dim_list(node.graph(), whole), safe_filters(node), x, bias},
                               shaped_like(y, whole), {{option::kPadding, Padding::Valid}});
  return slice(sums, first, y.shape());
}

}  // namespace micro
ONNX2LITE_DETAIL_END
