// The matrix products of attention, in the forms that XNNPACK runs fastest.
#pragma once

#include "onnx2lite/backends/xnnpack/channel_moves.hpp"
#include "onnx2lite/primitives/logic.hpp"
#include "onnx2lite/primitives/matmul.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace fast_attention {
using namespace pattern;

/// The floor with which is_nan() marks fully masked rows: above every weight there, else below all.
inline bool is_row_mark(Value floor) {
  if (floor.rank() > 0 && floor.dim(-1) != 1) return false;
  const Value source = before_rearrangements(floor);
  const auto are_marks = [](Value x) {
    return x.is_constant() && all_elements(x, [](double mark) { return mark == 2 || mark == -1; });
  };
  const Node* choice = source.made_by(Builtin::SelectV2);
  return choice ? are_marks(choice->if_true()) && are_marks(choice->if_false()) : are_marks(source);
}

/// What a row of zeros on the left of a product gives: 0, or NaN where the values are not finite.
inline Value product_of_zeros(const Node& product) {
  const Value values = product.rhs();
  const int last = values.rank() - 1;
  const bool is_adjoint = product.option(option::kAdjY) != 0;
  const Value sums = reduce_sum(values * 0, {is_adjoint ? last : last - 1});
  return reshape(sums, values.shape().first(last - 1) + Shape{1, product.output().dim(-1)});
}

/// Keys beyond an open number of rows are a past. If the caller keeps it, most calls have one
/// token.
inline bool is_mostly_one_token(Value weights) {
  if (weights.rank() < 2 || weights.graph().conversion.has_own_cache) return false;
  const Dim rows = weights.dim(-2);
  return !rows.is_known() && rows != weights.dim(-1) && surely_at_most(rows, weights.dim(-1));
}

/// PyTorch exports Where(IsNaN(weights), 0, weights), and XNNPACK has neither operator. A softmax
/// makes all of a row NaN or none of it, so the row's sum tells, and the product's row can be
/// replaced instead. That reads the values again, which a few rows do not repay.
inline Value zero_rows_after_product(const Match& m) {
  constexpr int64_t kLeastRows = 9;
  const Value weights = m[X];
  const Value rows = m.root().lhs();
  const Node* floored = m[Y] ? m[Y]->producer : nullptr;
  const bool keeps_rows = m[Z].shape() == weights.shape() && rows.dim(-1) == weights.dim(-1);
  if (!keeps_rows || (floored && !is_row_mark(floored->rhs()))) return {};
  if (surely_less(rows.dim(-2), kLeastRows) || is_mostly_one_token(weights)) return {};
  const Value sums = reduce_sum(weights, {weights.rank() - 1});
  const Value is_undefined = not_equal(sums, floored ? maximum(sums, floored->rhs()) : sums);
  const Value y =
      emit_like(m.root(), {reshape(weights, rows.shape()), m.root().rhs()}, *m.result());
  return select(reshape(is_undefined, rows.shape().with(rows.rank() - 1, 1)),
                product_of_zeros(m.root()), y);
}

inline constexpr Pattern kWeights = op(Builtin::Softmax).as(X).allowing(kAnyNode);
inline constexpr Pattern kIsNan =
    op(Builtin::NotEqual, {kWeights, op(Builtin::Maximum, {X}).if_any().as(Y)});
inline constexpr Pattern kGuardedWeights = op(Builtin::SelectV2, {kIsNan, exactly(0), X}).as(Z);

inline constexpr Rule kZeroRowsAfterProduct{
    "zero_rows_after_product",
    "Zeroes the fully masked rows of attention in its result, and not in its weights",
    op(Builtin::BatchMatMul, {reshape(kGuardedWeights).if_any().allowing(kAnyElements)})
        .root_allowing(kKeptRoundings),
    zero_rows_after_product};

/// BATCH_MATMUL packs a right operand that is not constant anew in every call (XNNPACK's
/// operators/batch-matrix-multiply-nc.c). With few rows on the left, that is most of its time.
inline bool is_mostly_packing(const Match& m) {
  constexpr int64_t kMostRows = 8;
  constexpr int64_t kShortestSide = 32;
  constexpr int64_t kFewElements = 8192;
  const Value a = m.root().lhs();
  const Value b = m.root().rhs();
  const bool is_stored = b->constant || before_rearrangements(b).made_by(Builtin::Dequantize);
  if (is_stored || is_for_old_release(a.graph()) || b.type() != Type::Float32) return false;
  const bool is_small = surely_less(b.dim(-1), kShortestSide) ||
                        surely_less(b.dim(-2), kShortestSide) ||
                        surely_less(b.dim(-1) * b.dim(-2), kFewElements);
  return !is_small && a.dim(-2).is_known() && a.dim(-2) != 0 && a.dim(-2).number() <= kMostRows &&
         a.shape().first(a.rank() - 2) == b.shape().first(b.rank() - 2);
}

/// One row is a product and a sum. A few change places with the keys, which are then read as they
/// lie.
inline Value unpacked_product(const Match& m) {
  const Value a = m.root().lhs();
  const Value b = m.root().rhs();
  const bool is_adjoint = m.root().option(option::kAdjY) != 0;
  const int last = b.rank() - 1;
  if (a.dim(-2) == 1 && is_adjoint) return reshape(reduce_sum(b * a, {last}), m.result().shape());
  if (a.dim(-2) == 1)
    return reduce_sum(b * reshape(a, a.shape().first(last - 1) + Shape{a.dim(-1), 1}), {last - 1});
  if (!is_adjoint) return {};
  const Value swapped = emit_like(m.root(), {b, a}, {b.type(), b.shape().with(last, a.dim(-2))});
  return channels::flipped(swapped, "it is faster than packing the keys in every call");
}

inline constexpr Rule kUnpackedProduct{
    "unpacked_product", "Multiplies a few rows with a large computed matrix without packing that",
    op(Builtin::BatchMatMul), is_mostly_packing, unpacked_product};

}  // namespace fast_attention
ONNX2LITE_DETAIL_END
