// Forms that keep their inner values within the range of float16, in which a phone's GPU computes.
#pragma once

#include "onnx2lite/ir/match.hpp"
#include "onnx2lite/primitives/functions.hpp"
#include "onnx2lite/primitives/logic.hpp"
#include "onnx2lite/primitives/reduce.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace gpu_faults {

inline constexpr double kLeastHalf = 0x1p-14;

/// A floor that float16 takes for 0 would let 0 be divided by 0. Where the dividend is 0, any
/// divisor does.
inline Value floored_divisor(Node& node) {
  const Node* floor = node.is(Builtin::Div) ? node.inputs[1].made_by(Builtin::Maximum) : nullptr;
  const double least = floor ? uniform_number(floor->inputs[1]).value_or(0) : 0;
  if (!(least > 0 && least < kLeastHalf) || node.output().type() != Type::Float32) return {};
  const Value x = node.inputs[0];
  return emit_like(node, {x, node.inputs[1] + cast(equal(x, 0), x.type())}, *node.output());
}

/// The accelerator fuses these into one kernel that sums in float32. It then leaves the mean and
/// the deviation unwritten, so nothing else may read them.
inline bool is_layer_normalization(Value inverse_deviation, Value centered, const Axes& axes) {
  const Node* difference = centered.made_by(Builtin::Sub);
  return difference && only_from(difference->inputs[1], Builtin::Mean) && centered->uses == 2 &&
         inverse_deviation->uses == 1 && axes == Axes{centered.rank() - 1};
}

/// The root of mean(x * x) + epsilon, or its inverse. Squares overflow from 256 on, and vanish
/// below 1/128, unless x is divided by its largest element first.
inline Value scaled_root_of_squares(Node& node) {
  if (!is_any_of(node, {Builtin::Sqrt, Builtin::Rsqrt})) return {};
  const Node* sum = node.inputs[0].made_by(Builtin::Add);
  const std::optional<double> epsilon = sum ? uniform_number(sum->inputs[1]) : 0;
  const Node* total = (sum ? sum->inputs[0] : node.inputs[0])->producer;
  if (!epsilon || *epsilon < 0 || !total || !is_any_of(*total, {Builtin::Mean, Builtin::Sum}) ||
      total->output().shape() != node.output().shape() ||
      (sum && sum->activation() != Activation::None))
    return {};
  const Node* squares = total->inputs[0].made_by(Builtin::Square);
  if (!squares || node.output().type() != Type::Float32) return {};
  const Value x = squares->inputs[0];
  const Axes axes = axes_in(total->inputs[1]);
  if (sum && node.is(Builtin::Rsqrt) && is_layer_normalization(node.output(), x, axes)) return {};

  const double unit = std::max(std::sqrt(*epsilon), kLeastHalf);
  // An infinite element must not be divided by itself.
  const Value scale = clamp(reduce_max(abs(x), axes), unit, std::max(unit, 1 / kLeastHalf));
  Value inner = reducing::reduce(*total->primitive, square(x / scale), axes);
  if (*epsilon > 0) inner = inner + square(unit / scale) * (*epsilon / (unit * unit));
  return node.is(Builtin::Sqrt) ? sqrt(inner) * scale : rsqrt(inner) / scale;
}

}  // namespace gpu_faults

ONNX2LITE_DETAIL_END
