// Transposes, products, pads and extremes with the numbers of axes that CMSIS-NN gets right.
#pragma once

#include "onnx2lite/backends/micro/windows.hpp"
#include "onnx2lite/passes/legalize/ranks.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace micro {

/// batch_matmul.cc asserts at most 4 axes.
inline bool is_product_of_five_axes(const Node& node) {
  return node.is(Builtin::BatchMatMul) && node.output().rank() > 4;
}

inline bool transposes_int8(const Node& node) {
  return node.is(Builtin::Transpose) && node.output().type() == Type::Int8;
}

/// transpose.cc leaves the result unwritten, and reports success.
inline bool transposes_five_axes(const Node& node) {
  return transposes_int8(node) && node.output().rank() > 4;
}

inline Value transposed_in_steps(Node& node) {
  return legalize_ranks::stepwise_transpose(node.data(), axes_in(node.permutation()), 4);
}

/// arm_transpose_s8.c has a path that swaps the last two of 2 or 4 axes. It counts rows in 16 bits,
/// and on Helium also the offsets of 8 rows.
inline bool overflows_matrix_transpose(const Node& node) {
  constexpr int64_t kLanes = 8;
  if (!transposes_int8(node)) return false;
  const Value x = node.data();
  if (x.rank() != 2 && (x.rank() != 4 || axes_in(node.permutation()) != Axes{0, 1, 3, 2}))
    return false;
  const int64_t rows = x.dim(-2).number();
  return std::max(rows, (std::min(rows, kLanes) - 1) * x.dim(-1).number()) > kLongestAxis;
}

/// On 3 axes, CMSIS-NN takes its general path.
inline Value transposed_on_three_axes(Node& node) {
  const Value x = node.data();
  const Shape shape{product(x.shape().first(x.rank() - 2)), x.dim(-2), x.dim(-1)};
  return reshape(transpose_matrices(reshape(x, shape)), node.output().shape());
}

/// Before 2026-05, pad.cc misreads an int8 shape of under 4 axes, and maximum_minimum.cc takes a
/// list for one element.
inline bool has_too_few_axes(const Node& node) {
  if (node.output().type() != Type::Int8) return false;
  if (is_any_of(node, {Builtin::Pad, Builtin::PadV2})) return node.output().rank() < 4;
  const auto is_list = [](Value x) { return x.rank() == 1 && x.dim(0) != 1; };
  return is_any_of(node, {Builtin::Maximum, Builtin::Minimum}) && any_of(node.inputs, is_list);
}

inline Value on_four_axes(Node& node) {
  const Value y = node.output();
  const Span<Value> inputs = node.graph().arena.copy(node.inputs);
  for (int i = 0; i < inputs.size(); ++i) {
    if (has_node_axes(node, i)) inputs[i] = with_rank(inputs[i], 4);
  }
  const Axes sources = Axes::filled(4 - y.rank(), -1) + all_axes(y.rank());
  return reshape(emit_rearranged(node, inputs, sources, padded_to(y.shape(), 4))[0], y.shape());
}

/// arm_maximum_s8.c and arm_minimum_s8.c step twice through an operand that has one element for
/// each row of several columns.
inline bool skips_broadcast_rows(const Node& node) {
  if (!is_any_of(node, {Builtin::Maximum, Builtin::Minimum})) return false;
  const Value y = node.output();
  const auto has_one_for_each_row = [&](Value x) {
    return x.rank() > 2 && x.dim(-3) != 1 && x.dim(-2) == 1 && x.dim(-1) == 1 && y.dim(-2) != 1;
  };
  return y.type() == Type::Int8 && any_of(node.inputs, has_one_for_each_row);
}

inline Value on_rows_of_one_column(Node& node) {
  const auto merged = [](Value x) {
    return x.shape().first(x.rank() - 2) + Shape{1, x.dim(-2) * x.dim(-1)};
  };
  const Value a = node.inputs[0];
  const Value b = node.inputs[1];
  const Value y = node.output();
  return reshape(
      emit_like(node, {reshape(a, merged(a)), reshape(b, merged(b))}, shaped_like(y, merged(y))),
      y.shape());
}

}  // namespace micro

ONNX2LITE_DETAIL_END
