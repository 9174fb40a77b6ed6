// Tiny constants that keep a divisor or the operand of a logarithm from 0, but are 0 in float16.
// These forms keep their meaning there, and change no result in float32.
#pragma once

#include "onnx2lite/primitives/functions.hpp"
#include "onnx2lite/primitives/half.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace half_floors {

/// 1 where `positive` has become 0, and 0 elsewhere. In float32 it is never below `least`.
inline Value one_if_vanished(Value positive, double least) {
  if (!positive.graph().backend().has(Flaw::Slow, Builtin::Equal))
    return cast(equal(positive, 0), positive.type());
  // XNNPACK has no comparison. A shader compiler might merge these factors into an infinite one.
  constexpr double kStep = 0x1p15;
  while (least < 2) {
    positive = positive * kStep;
    least *= kStep;
  }
  return relu(1 - positive);
}

/// Of a tensor that only a tiny constant keeps from 0.
struct Floor {
  double level;       ///< What the tensor holds in float32 where the constant is all that is left.
  Value is_vanished;  ///< 1 at those elements in float16, and else 0.
};

/// What a power with one exponent makes of `number`. Null for any other node.
inline std::optional<double> power_of(double number, const Node& node) {
  if (is_any_of(node, {Builtin::Abs, Builtin::Square, Builtin::Sqrt, Builtin::Rsqrt}))
    return node.primitive->element->real(number, 0);
  const bool is_power = node.is(Builtin::Pow) && node.lhs().shape() == node.output().shape();
  const std::optional<double> exponent = is_power ? uniform_number(node.rhs()) : std::nullopt;
  return exponent ? std::optional(std::pow(number, *exponent)) : std::nullopt;
}

/// How far x + epsilon or max(x, epsilon) is from epsilon.
inline Value distance_from_floor(const Node& node, Value x, double epsilon) {
  if (node.is(Builtin::Maximum)) return relu(x - epsilon);
  return proved_range(x).low < 0 ? abs(x) : x;
}

/// Finds x + epsilon or max(x, epsilon), also before views, upper bounds and powers. An epsilon
/// that the hardware keeps as a subnormal number counts as vanished if it is above `largest_kept`.
inline std::optional<Floor> floor_of(Value y, double largest_kept, int steps = 8) {
  const Node* node = y->producer;
  if (!node || y.type() != Type::Float32 || steps == 0) return {};
  if (is_any_of(*node, {Builtin::Add, Builtin::Maximum, Builtin::Minimum})) {
    const int place = node->lhs().is_constant() ? 0 : 1;
    const Value x = node->inputs[1 - place];
    const double number = uniform_number(node->inputs[place]).value_or(0);
    if (x.shape() != y.shape()) return {};
    if (node->is(Builtin::Minimum))
      return number >= kLeastHalf ? floor_of(x, largest_kept, steps - 1) : std::nullopt;
    if (!(number > 0 && number < kLeastHalf)) return {};
    const double least = std::min(number, largest_kept);
    return Floor{number, one_if_vanished(distance_from_floor(*node, x, number) + least, least)};
  }
  const bool is_view = is_rearrangement(*node);
  if (!is_view && !power_of(1, *node)) return {};
  const std::optional<Floor> inner = floor_of(node->data(), largest_kept, steps - 1);
  if (!inner) return {};
  if (is_view) {
    return Floor{inner->level, emit_like(*node, with_data(*node, inner->is_vanished), *y)};
  }
  const double level = *power_of(inner->level, *node);
  if (!(level > 0 && level < kLeastHalf)) return {};
  return Floor{level, inner->is_vanished};
}

/// A divisor that has become 0 is raised to the least normal float16, so that 0 over it is 0.
inline Value floored_quotient(const Node& node) {
  const std::optional<Floor> below = floor_of(node.rhs(), kLeastHalf);
  if (!below) return {};
  const Value raise = below->is_vanished * kLeastHalf;
  Value dividend = node.lhs();
  if (const std::optional<Floor> above = floor_of(dividend, kLeastHalf)) {
    const double ratio = std::min(above->level / below->level, kLargestHalf);
    dividend = dividend + raise * above->is_vanished * ratio;
  }
  return emit_like(node, {dividend, node.rhs() + raise}, *node.output());
}

/// Where only the floor is left of its operand, the node gives `function` of that. A result that is
/// too large for float16 stays finite, since it is mostly multiplied by 0.
inline Value floored_function(const Node& node, int operand, FunctionRef<double(double)> function) {
  const std::optional<Floor> floor = floor_of(node.inputs[operand], kZeroInHalf);
  if (!floor) return {};
  const double result = std::clamp(function(floor->level), -kLargestHalf, kLargestHalf);
  // This is a floor in its turn, which its readers will find.
  if (std::fabs(result) < kLeastHalf) return {};
  const Span<Value> inputs = node.graph().arena.copy(node.inputs);
  inputs[operand] = inputs[operand] + floor->is_vanished;
  const Value others = emit_like(node, inputs, *node.output()) * (1 - floor->is_vanished);
  return others + floor->is_vanished * result;
}

inline Value with_floor_kept(Node& node) {
  if (node.is(Builtin::Log)) return floored_function(node, 0, [](double x) { return std::log(x); });
  if (power_of(1, node))
    return floored_function(node, 0, [&](double x) { return *power_of(x, node); });
  if (!node.is(Builtin::Div)) return {};
  const std::optional<double> dividend = uniform_number(node.lhs());
  if (!dividend || node.activation() != Activation::None) return floored_quotient(node);
  return floored_function(node, 1, [&](double x) { return *dividend / x; });
}

}  // namespace half_floors

ONNX2LITE_DETAIL_END
