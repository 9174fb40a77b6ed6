// Rotary and sinusoidal embeddings take the sine of a position times a frequency. In half precision
// that angle is off by up to a radian from position 1,000 on. An int32 that counts 2^32 to the turn
// drops the whole turns as it wraps, and so keeps what matters of it.
#pragma once

#include "onnx2lite/passes/legalize/carriers.hpp"
#include "onnx2lite/primitives/functions.hpp"
#include "onnx2lite/primitives/half.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace half_angles {

inline constexpr int kMostSteps = 8;

/// `x` made anew from what `source` gives for the tensors that it is a copy of. Null if that gives
/// null for one.
inline Value through_copies(Value x, FunctionRef<Value(Value)> source, int steps = kMostSteps) {
  const Node* node = x->producer;
  if (!node || !only_copies(*node) || node->outputs.size() > 1 || steps == 0) return source(x);
  const Span<Value> operands = x.graph().arena.copy(node->inputs);
  const bool repeats_one =
      node->is(Builtin::Concatenation) && operands.size() == 2 && operands[0] == operands[1];
  for (int i = 0; i < operands.size(); ++i) {
    if (!carries_data(*node, i)) continue;
    // Only such a join is followed, so that the work stays linear.
    if (i > 0 && !repeats_one) return {};
    operands[i] = i > 0 ? operands[0] : through_copies(operands[i], source, steps - 1);
    if (!operands[i]) return {};
  }
  return on_other_data(*node, [&](int i) { return operands[i]; })[0];
}

/// The integers that `x` was cast from, as int32. Their higher bits only add whole turns.
inline Value positions_in(Value x) {
  return through_copies(x, [](Value real) {
    const Node* node = real.made_by(Builtin::Cast);
    const bool is_whole = node && is_integer(node->data().type()) && !is_quantized(node->data());
    return is_whole ? cast(node->data(), Type::Int32) : Value();
  });
}

/// Constant angles as signed fractions of a turn, in 32 bits.
inline Value in_turns(Value angles) {
  const Array radians = elements(angles);
  return tabulate(angles.graph(), Type::Int32, angles.shape(), [&](int64_t i) {
    const double turns = radians.real(i) / (2 * kPi);
    return std::min<int64_t>(truncate(std::ldexp(turns - std::round(turns), 32)), INT32_MAX);
  });
}

/// The two factors of an elementwise or outer product, shaped to broadcast. Else nulls.
inline std::pair<Value, Value> factors_of(const Node& node) {
  if (node.activation() != Activation::None) return {};
  const Value a = node.input(0);
  const Value b = node.input(1);
  if (node.is(Builtin::Mul)) return {a, b};
  if (node.is(Builtin::FullyConnected) && b.dim(1) == 1 && a.dim(-1) == 1 && !node.bias())
    return {a, flatten(b)};
  if (!node.is(Builtin::BatchMatMul)) return {};
  const Value right = node.option(option::kAdjY).integer() != 0 ? transpose_matrices(b) : b;
  return a.dim(-1) == 1 ? std::pair(a, right) : std::pair<Value, Value>();
}

/// Null unless it is positions times constant frequencies. In float32 nothing changes.
inline Value within_a_turn(Value angle) {
  if (!angle->producer) return {};
  auto [whole, frequencies] = factors_of(*angle->producer);
  if (whole && whole.is_constant()) std::swap(whole, frequencies);
  if (!whole || !frequencies.is_constant() || frequencies.type() != Type::Float32) return {};
  const Value positions = positions_in(whole);
  if (!positions) return {};
  // The upper 16 bits are within the range of a float16.
  const Value steps = reshape(positions * in_turns(frequencies), angle.shape()) / 0x1p16;
  const Value needs_reducing = logical_and(is_zero_or_half(angle), abs(angle) > kPi);
  return select(needs_reducing, cast(steps, Type::Float32) * (2 * kPi / 0x1p16), angle);
}

inline Value wave_of_positions(Node& node) {
  const Value y = node.output();
  if (!is_any_of(node, {Builtin::Sin, Builtin::Cos}) || y.type() != Type::Float32) return {};
  const Value angle = through_copies(node.data(), [](Value x) { return within_a_turn(x); });
  return angle ? emit_like(node, {angle}, *y) : Value();
}

}  // namespace half_angles

ONNX2LITE_DETAIL_END
