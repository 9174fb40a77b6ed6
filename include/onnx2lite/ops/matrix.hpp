// Matrix products and determinants.
#pragma once

#include "onnx2lite/import/call.hpp"
#include "onnx2lite/primitives/gather.hpp"
#include "onnx2lite/primitives/logic.hpp"
#include "onnx2lite/primitives/matmul.hpp"

ONNX2LITE_DETAIL_BEGIN

/// alpha * a * b + beta * c, where c may be null.
inline Value gemm(const Call& call, Value a, Value b, Value c) {
  call.require((a.rank() == 2 || call.opset >= 29) && b.rank() == 2,
               {"the operands must be matrices, not ", a.shape(), " and ", b.shape()});
  const float alpha = call.real("alpha", 1);
  const float beta = c ? call.real("beta", 1) : 0;
  // Integers are truncated once, at the end. Float32 would round them before that.
  const bool needs_fractions =
      is_integer(a.type()) && (std::floor(alpha) != alpha || std::floor(beta) != beta);
  const auto times = [&](Value x, float factor) {
    return (needs_fractions ? cast(x, Type::Float64) : x) * factor;
  };
  const Value y = times(matmul(call.flag("transA") && a.rank() > 1 ? transpose_matrices(a) : a,
                               call.flag("transB") ? transpose_matrices(b) : b),
                        alpha);
  return cast(beta != 0 ? y + times(c, beta) : y, a.type());
}

namespace ops {

struct MatMul {
  static constexpr OpInfo info{"MatMul", 1, "", "FULLY_CONNECTED BATCH_MATMUL"};
  static Value build(Call& call) { return matmul(call.input(0), call.input(1)); }
};

struct Gemm {
  static constexpr OpInfo info{"Gemm", 1, "alpha beta transA transB broadcast",
                               "FULLY_CONNECTED BATCH_MATMUL"};
  static Value build(Call& call) {
    return gemm(call, call.input(0), call.input(1), call.optional_input(2));
  }
};

struct GroupedMatMul {
  static constexpr OpInfo info{"GroupedMatMul", 29, "transB", "FULLY_CONNECTED GATHER"};
  static Value build(Call& call) {
    const Value x = call.input(0, 2, 2);
    const Value given = call.input(1, 3, 3);
    const Value weights = call.flag("transB") ? given : transpose_matrices(given);
    const Value groups = cast(call.input(2, 2, 2), Type::Int32);
    // Gathering a matrix for each choice pays only while there are fewer choices than matrices.
    const Value y = surely_less(groups.size(), weights.dim(0)) ? by_chosen(x, weights, groups)
                                                               : by_all(x, weights, groups);
    return call.optional_input(3) ? y + gather(call.input(3, 2, 2), groups, 0) : y;
  }

 private:
  static Value by_chosen(Value x, Value weights, Value groups) {
    const Value rows = reshape(gather(weights, groups, 0),
                               {x.dim(0), groups.dim(1) * weights.dim(1), weights.dim(2)});
    return reshape(matmul(rows, unsqueeze(x, 2)), groups.shape() + Shape{weights.dim(1)});
  }

  static Value by_all(Value x, Value weights, Value groups) {
    const Value rows = merge_axes(weights, 0, 2);
    const Value all =
        reshape(matmul(x, transpose_matrices(rows)), {x.dim(0) * weights.dim(0), weights.dim(1)});
    return gather(all, positions_along(x.graph(), groups.shape(), 0) * weights.dim(0) + groups, 0);
  }
};

struct Det {
  static constexpr OpInfo info{"Det", 11, "", "ARG_MAX SUM MUL",
                               "the matrices' size must be known"};
  /// Gaussian elimination with pivoting. Rows are marked as used instead of being swapped.
  static Value build(Call& call) {
    Value a = call.input(0, 2);
    const int rows = a.rank() - 2;
    call.require(a.dim(-1) == a.dim(-2), {"the matrices of ", a.shape(), " are not square"});
    const Value positions = positions_along(call.graph, a.shape(), rows);
    Value unused = full(call.graph, a.type(), positions.shape(), 1);
    Value determinant = full(call.graph, a.type(), a.shape().first(rows) + ones(2), 1);
    for (int64_t k = 0; k < fixed(a.dim(-1)); ++k) {
      const Value column = slice_axis(a, rows + 1, k, 1) * unused;
      const Value best = arg_max(abs(column), rows);
      const Value chosen = cast(equal(positions, best), a.type());
      const Value pivot = reduce_sum(column * chosen, {rows});
      const Value passed = reduce_sum(cast(positions < best, a.type()) * unused, {rows});
      determinant = determinant * pivot * (1 - floor_mod(passed, 2) * 2);
      a = a - column / select(equal(pivot, 0), 1, pivot) * reduce_sum(a * chosen, {rows});
      unused = unused * (1 - chosen);
    }
    return squeeze(determinant, {rows, rows + 1});
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END
