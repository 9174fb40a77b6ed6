// Matrix products.
#pragma once

#include "onnx2lite/primitives/reduce.hpp"

ONNX2LITE_DETAIL_BEGIN

inline constexpr OptionsTable kFullyConnectedOptions = options_table(
    UnionTag{8}, option::kActivation, option::kUnused, option::kKeepNumDims, option::kAsymmetric);
inline constexpr OptionsTable kBatchMatMulOptions =
    options_table(UnionTag{101}, option::kUnused, option::kAdjY);

/// Multiply-adds up to which a product of constants is worked out while converting.
inline constexpr int64_t kFoldedProducts = int64_t{1} << 24;

/// Small products only, and in double. See calibration/ for the fast ones.
inline const Constant* evaluate_matmul(const Evaluation& e) {
  const bool is_dense = e.node.is(Builtin::FullyConnected);
  const Shape& shape = e.result().shape();
  const int64_t depth = e.shape(0).back().number();
  const int64_t columns = shape.back().number();
  if (saturating_multiply(product(shape).number(), depth) > kFoldedProducts) return nullptr;
  const auto operand = [&](int i) {
    if (is_dense) return e.input(i);
    const Shape whole = shape.first(shape.size() - 2) + e.shape(i).from(e.shape(i).size() - 2);
    return dense(e.arena, *broadcast_walk(e.arena, *e.operands[i], e.shape(i), whole),
                 e.result().type());
  };
  const Array a = operand(0);
  const Array b = operand(1);
  const Array bias = e.node.input(2) ? e.input(2) : Array();
  const Array result = e.allocate();
  const int64_t rows = is_dense ? a.size() / depth : shape[shape.size() - 2].number();
  const bool has_rows_of_b = is_dense || e.node.option(option::kAdjY) != 0;
  for (int64_t i = 0; i < result.size(); ++i) {
    const int64_t first =
        i / columns / rows * depth * columns + i % columns * (has_rows_of_b ? depth : 1);
    double sum = bias.size() > 0 ? bias.real(i % columns) : 0;
    for (int64_t k = 0; k < depth; ++k) {
      // Products of floats are exact in double, so contracting to FMA changes nothing.
      sum += a.real(i / columns * depth + k) * b.real(first + k * (has_rows_of_b ? 1 : columns));
    }
    result.set_real(i, sum);
  }
  return e.finish(result);
}

inline constexpr Primitive kFullyConnected = describe(Builtin::FullyConnected)
                                                 .with_axes(AxisRule::LastAxis)
                                                 .with_roles(Role::Data, Role::Weights, Role::Bias)
                                                 .with_options(kFullyConnectedOptions)
                                                 .with_evaluator(evaluate_matmul);
inline constexpr Primitive kBatchMatMul = describe(Builtin::BatchMatMul)
                                              .with_roles(Role::Data, Role::Data)
                                              .with_options(kBatchMatMulOptions)
                                              .with_evaluator(evaluate_matmul);

/// x · weightsᵀ + bias along the last axis. The bias may be null.
inline Value fully_connected(Value x, Value weights, Value bias = {}) {
  mark_as_workload(x);
  const Shape shape = x.shape().with(x.rank() - 1, weights.dim(0));
  return emit(kFullyConnected, {x, weights, bias}, {x.type(), shape},
              {{option::kKeepNumDims, true}});
}

/// As NumPy's matmul.
inline Value matmul(Value a, Value b) {
  Graph& graph = a.graph();
  pointwise::require_same_type(a, b);
  require(graph, a.rank() > 0 && b.rank() > 0, {"a scalar is no matrix"});
  if (a.rank() == 1 || b.rank() == 1) {
    const Value y =
        matmul(a.rank() == 1 ? unsqueeze(a, 0) : a, b.rank() == 1 ? unsqueeze(b, 1) : b);
    const Value rows = a.rank() == 1 ? squeeze(y, {y.rank() - 2}) : y;
    return b.rank() == 1 ? squeeze(rows, {rows.rank() - 1}) : rows;
  }
  require(graph, !surely_differ(a.dim(-1), b.dim(-2)),
          {"cannot multiply the matrices ", a.shape(), " and ", b.shape()});
  const Shape batch =
      broadcast_shape(graph, a.shape().first(a.rank() - 2), b.shape().first(b.rank() - 2));
  const Shape shape = batch + Shape{a.dim(-2), b.dim(-1)};
  if (a.dim(-1) == 0) return full(graph, a.type(), shape, 0);
  if (!is_float(a.type())) {  // BATCH_MATMUL takes no plain integers.
    const Value terms = unsqueeze(a, a.rank()) * unsqueeze(b, b.rank() - 2);
    return reshape(reduce_sum(terms, {terms.rank() - 2}), shape);
  }
  const auto is_one_matrix = [](Value x) {
    return x.is_constant() && x.size() == x.dim(-2) * x.dim(-1);
  };
  const auto matrix_of = [](Value x) { return reshape(x, x.shape().from(x.rank() - 2)); };
  if (is_one_matrix(b)) return reshape(fully_connected(a, transpose_matrices(matrix_of(b))), shape);
  if (is_one_matrix(a)) {
    return reshape(transpose_matrices(fully_connected(transpose_matrices(b), matrix_of(a))), shape);
  }
  return emit(kBatchMatMul, {with_rank(a, shape.size()), with_rank(b, shape.size())},
              {a.type(), shape});
}

ONNX2LITE_DETAIL_END
