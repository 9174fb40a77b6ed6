// Forms that keep their inner values within the range of float16, in which a phone's GPU computes.
#pragma once

#include "onnx2lite/passes/legalize/half/floors.hpp"
#include "onnx2lite/primitives/reduce.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace gpu {

/// The accelerator fuses these into one kernel that sums in float32. It then leaves the mean and
/// the deviation unwritten, so nothing else may read them.
inline bool is_layer_normalization(Value inverse_deviation, Value centered, const Axes& axes) {
  const Node* difference = centered.made_by(Builtin::Sub);
  return difference && only_from(difference->rhs(), Builtin::Mean) && centered->uses == 2 &&
         inverse_deviation->uses == 1 && axes == Axes{centered.rank() - 1};
}

/// The root of mean(x * x) + epsilon, or its inverse. A sum may stand for the mean.
struct RootOfSquares {
  const Node* total;
  Value x;
  double epsilon;
  bool is_fused;
};

inline std::optional<RootOfSquares> root_of_squares(const Node& node) {
  if (!is_any_of(node, {Builtin::Sqrt, Builtin::Rsqrt})) return {};
  const Node* sum = node.data().made_by(Builtin::Add);
  const std::optional<double> epsilon = sum ? uniform_number(sum->rhs()) : 0;
  const Node* total = (sum ? sum->lhs() : node.data())->producer;
  const bool is_total = total && is_any_of(*total, {Builtin::Mean, Builtin::Sum}) &&
                        total->output().shape() == node.output().shape();
  const bool is_clamped = sum && sum->activation() != Activation::None;
  if (!epsilon || *epsilon < 0 || !is_total || is_clamped) return {};
  const Node* squares = total->data().made_by(Builtin::Square);
  if (!squares || node.output().type() != Type::Float32) return {};
  const Value x = squares->data();
  const bool is_fused = sum && node.is(Builtin::Rsqrt) &&
                        is_layer_normalization(node.output(), x, axes_in(total->axes()));
  return RootOfSquares{total, x, *epsilon, is_fused};
}

/// Squares overflow from 256 on, and vanish below 1/128, unless x is divided by its largest element
/// first.
inline Value scaled_root_of_squares(Node& node) {
  const std::optional<RootOfSquares> found = root_of_squares(node);
  if (!found || found->is_fused) return {};
  const Value x = found->x;
  const double epsilon = found->epsilon;
  const Axes axes = axes_in(found->total->axes());
  const double least_root = std::sqrt(epsilon);
  const double unit = std::max(least_root, kLeastHalf);
  const Value largest = reduce_max(abs(x), axes);
  // An infinite element must not be divided by itself.
  const Value scale = clamp(largest, unit, std::max(unit, 1 / kLeastHalf));
  Value inner = reducing::reduce(*found->total->primitive, square(x / scale), axes);
  if (epsilon > 0) inner = inner + square(unit / scale) * (epsilon / (unit * unit));
  if (epsilon == 0 || least_root >= kLeastHalf)
    return node.is(Builtin::Sqrt) ? sqrt(inner) * scale : rsqrt(inner) / scale;
  // The root of epsilon is tiny too. It becomes a floor under 0, which with_floor_kept() finds.
  const Value is_nonzero = cast(not_equal(largest, 0), x.type());
  const Value root = maximum(sqrt(inner) * scale * is_nonzero, least_root);
  return node.is(Builtin::Sqrt) ? root : 1 / root;
}

/// A fused normalization holds its epsilon in float32, and has to keep its form.
inline Value with_floor_kept(Node& node) {
  const std::optional<RootOfSquares> root = root_of_squares(node);
  return root && root->is_fused ? Value() : half_floors::with_floor_kept(node);
}

}  // namespace gpu

ONNX2LITE_DETAIL_END
