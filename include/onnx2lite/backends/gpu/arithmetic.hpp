// Elementwise operators and products, in forms that the GPU accelerator gets right.
#pragma once

#include "onnx2lite/backends/gpu/coverage.hpp"
#include "onnx2lite/primitives/quantize.hpp"
#include "onnx2lite/primitives/slice.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace gpu {

/// Computes on the real numbers that quantized tensors stand for.
inline Value in_floats(const Node& node, FunctionRef<Value(Value)> compute) {
  const Value x = node.data();
  const Value y = compute(is_quantized(x) ? dequantize(x) : cast(x, Type::Float32));
  return is_quantized(node.output())
             ? quantize(y, node.output().type(), node.output()->quantization)
             : cast(y, node.output().type());
}

/// The shader takes a lone constant of 1.5, 2 or 3 for the exponent, even if it is the base
/// (CreateElementwiseOneRuntimeOneScalar in elementwise.cc). Their squares are exact.
inline Value bare_power(const Node& node, Value base, Value exponent) {
  const double number = base.size() == 1 ? uniform_number(base).value_or(0) : 0;
  if (number == 1.5 || number == 2 || number == 3)
    return emit_like(node, {square(base), exponent * 0.5}, *node.output());
  return emit_like(node, {base, exponent}, *node.output());
}

/// The shader takes the logarithm of the base, and gives no infinity for a base of 0.
inline Value power_of_magnitude(Node& node) {
  const Value base = node.lhs();
  const Value exponent = node.rhs();
  if (base.type() != Type::Float32) return {};
  const std::optional<double> number = uniform_number(exponent);
  const bool is_fraction = number && *number != std::floor(*number);
  const Value raised = bare_power(node, is_fraction ? base : abs(base), abs(exponent));
  // On the CPU, DIV clamps the infinity that POW would have given.
  const bool is_tested = node.origin && node.origin->must_keep_infinity;
  const Value inverse = is_tested ? select(equal(raised, 0), HUGE_VAL, 1 / raised) : 1 / raised;
  const Value magnitude = select(exponent < 0, inverse, raised);
  if (is_fraction || is_all(base < 0, 0)) return magnitude;
  if (number && std::fmod(*number, 2) == 0) return magnitude;
  const Value parity = floor_mod(exponent, scalar_like(exponent, 2));
  const Value is_negative = cast(base < 0, base.type());
  const Value power = magnitude * (is_negative * (parity * -2) + 1);
  if (number) return power;
  // The root is 0, or NaN for a fraction of a negative base.
  return power + sqrt(is_negative * (floor(exponent) - exponent));
}

/// The shader computes a - floor(a / b) * b, which is NaN for an infinite b.
inline Value remainder_of_small_dividend(Node& node) {
  if (node.output().type() != Type::Float32) return {};
  const Value a = node.lhs();
  const Value b = node.rhs();
  if (proved_range(b).magnitude() <= kLargestHalf) return {};
  const Value rest = emit_like(node, node.inputs, *node.output());
  if (proved_range(a).low >= 0 && proved_range(b).low >= 0) return select(a < b, a, rest);
  return select(abs(a) < abs(b), select(sign(a) * sign(b) < 0, a + b, a), rest);
}

/// SelectV2OperationParser broadcasts nothing but a finite constant scalar, and does not check the
/// condition.
inline bool is_taken_as_scalar(const Node& select, int operand) {
  const Value x = select.inputs[operand];
  return operand > 0 && x.size() == 1 && std::isfinite(uniform_number(x).value_or(NAN));
}

inline bool is_broadcasting_select(const Node& node) {
  return node.is(Builtin::SelectV2) && node.output().size() != 1 &&
         any_of(Axes{0, 1, 2}, [&](int i) {
           return node.inputs[i].shape() !=
                  (is_taken_as_scalar(node, i) ? Shape() : node.output().shape());
         });
}

/// Whether the copies of a constant would swell the file, and a SUB can make them. The builtin one
/// clamps an infinity.
inline bool is_better_spread(Value x, Value y) {
  constexpr int64_t kMostBytes = 1 << 18;
  if (!x.is_constant() || y.type() != Type::Float32 || !all_known(y.shape())) return false;
  const int64_t growth =
      y.size().number() * size_of(x.type()) - x.size().number() * size_of(y.type());
  return growth > kMostBytes && std::isfinite(proved_range(x).magnitude());
}

/// A TILE of a constant would run on the CPU, so its copies come from subtracting computed zeros.
/// Adding them would lose the sign of a zero.
inline Value whole_operand(const Node& select, Value x) {
  const Value y = select.output();
  const auto* computed = std::find_if(select.inputs.begin(), select.inputs.end(),
                                      [](Value v) { return !v->constant; });
  if (computed == select.inputs.end() || !is_better_spread(x, y)) return broadcast_to(x, y.shape());
  const Value bits = computed->type() == Type::Bool ? *computed : *computed < 0;
  const Value copies = cast(x, y.type()) - broadcast_to(cast(bits, y.type()), y.shape()) * 0;
  return x.type() == Type::Bool ? copies > 0 : copies;
}

inline Value whole_select(Node& node) {
  const Span<Value> inputs = node.graph().arena.copy(node.inputs);
  for (int i = 0; i < inputs.size(); ++i)
    inputs[i] =
        is_taken_as_scalar(node, i) ? reshape(inputs[i], {}) : whole_operand(node, inputs[i]);
  return emit_like(node, inputs, *node.output());
}

inline bool has_constant_tensor_first(const Node& node) {
  return node.lhs().is_constant() && node.lhs().size() != 1 && !node.rhs()->constant;
}

/// A comparison takes a constant tensor for its second operand, wherever it stands.
inline bool compares_constant_first(const Node& node) {
  return is_any_of(node, {Builtin::Less, Builtin::LessEqual}) && has_constant_tensor_first(node);
}

inline Value constant_compared_last(Node& node) {
  const Value bound = node.lhs();
  const Value x = node.rhs();
  if (is_float(x.type())) return emit_like(node, {-x, -bound}, *node.output());
  return logical_not(node.is(Builtin::Less) ? x <= bound : x < bound);
}

inline bool is_rounded_in_float(Value x) {
  const double number = x.size() == 1 ? uniform_number(x).value_or(0) : 0;
  return static_cast<float>(number) != number;
}

/// Of plain integers, a constant scalar passes through a float, and a constant tensor counts as the
/// second operand.
inline bool misreads_integer_constant(const Node& node) {
  const Value x = node.input(0);
  if (!is_binary(node) || (x->constant && node.rhs()->constant)) return false;
  if (!is_integer(x.type()) || size_of(x.type()) > 4 || is_quantized(x)) return false;
  const bool is_ordered = is_any_of(node, {Builtin::Sub, Builtin::Div, Builtin::FloorDiv,
                                           Builtin::FloorMod, Builtin::Pow, Builtin::RightShift});
  return any_of(node.inputs, is_rounded_in_float) ||
         (is_ordered && has_constant_tensor_first(node));
}

/// The constant is computed, from parts that a float holds.
inline Value computed_integers(Node& node) {
  const int side = node.lhs().is_constant() ? 0 : 1;
  const Value given = node.inputs[side];
  const double rest = is_rounded_in_float(given) ? std::fmod(*uniform_number(given), 256) : 0;
  Node& plain = copy_of(node, node.inputs, *node.output());
  plain.inputs[side] = node.inputs[1 - side] * 0 + (given - rest) + rest;
  return emit(plain)[0];
}

/// LEAKY_RELU takes the larger of x and min(alpha * x, 0).
inline bool is_steep_or_negative_leak(const Node& node) {
  if (!node.is(Builtin::LeakyRelu)) return false;
  const float alpha = node.option(option::kAlpha).real();
  return alpha < 0 || alpha > 1;
}

inline Value leak_by_extreme(Node& node) {
  const float alpha = node.option(option::kAlpha).real();
  return in_floats(
      node, [&](Value x) { return alpha > 1 ? minimum(x, x * alpha) : maximum(x, x * alpha); });
}

/// A quantized tensor is held as its real numbers, so a cast does not see its integers.
inline bool casts_quantized(const Node& node) {
  return is_any_of(node, {Builtin::Cast, Builtin::Relabel}) && !node.data()->constant &&
         (is_quantized(node.data()) || is_quantized(node.output()));
}

inline Value cast_of_integers(Node& node) {
  const Value from = node.data();
  const Value to = node.output();
  return in_floats(node, [&](Value x) {
    if (is_quantized(from)) x = floor(x * (1 / scale_of(from)) + (zero_point_of(from) + 0.5));
    return is_quantized(to) ? (x - zero_point_of(to)) * scale_of(to) : x;
  });
}

/// Neighbouring matrices that share their right operand are the rows of one.
inline Value stacked_matrices(Node& node) {
  const Value a = node.lhs();
  const Value b = node.rhs();
  const Value y = node.output();
  if (!all_known(a.shape()) || !all_known(b.shape()) || a.rank() != b.rank()) return {};
  const Shape batch = b.shape().first(b.rank() - 2);
  int shared = batch.size();
  while (shared > 0 && batch[shared - 1] == 1) --shared;
  if (a.shape().first(shared) != batch.first(shared)) return {};
  const Shape rows = batch + Shape{product(a.shape().range(shared, a.rank() - 1))};
  const Value stacked = reshape(a, rows + Shape{a.dim(-1)});
  return reshape(emit_like(node, {stacked, b}, shaped_like(y, rows + Shape{y.dim(-1)})), y.shape());
}

/// Else each computed operand gets the whole batch, if that makes no tensor larger than all before.
inline Value without_broadcast(Node& node) {
  if (const Value stacked = stacked_matrices(node)) return stacked;
  const Value y = node.output();
  const Dim largest = maximum(y.size(), maximum(node.lhs().size(), node.rhs().size()));
  const auto whole_shape = [&](Value x) {
    return y.shape().first(y.rank() - 2) + x.shape().from(x.rank() - 2);
  };
  const auto can_be_whole = [&](Value x) {
    if (x.shape() == whole_shape(x)) return true;
    return !x->constant && !is_quantized(x) && surely_at_most(product(whole_shape(x)), largest);
  };
  if (!largest.is_known() || y.rank() > 4 || !all_of(node.inputs, can_be_whole)) return {};
  const auto whole = [&](Value x) { return broadcast_to(x, whole_shape(x)); };
  return emit_like(node, node.graph().arena.map(node.inputs, whole), *y);
}

/// The accelerator aborts if a select or a product reads one tensor twice.
inline bool reads_tensor_twice(const Node& node) {
  return node.is(Builtin::SelectV2) ? node.if_true() == node.if_false()
                                    : node.is(Builtin::BatchMatMul) && node.lhs() == node.rhs();
}

inline Value distinct_operands(Node& node) {
  if (node.is(Builtin::SelectV2)) return broadcast_to(node.if_true(), node.output().shape());
  const auto product = [&](Value x) {
    return -emit_like(node, {x, -x}, {Type::Float32, node.output().shape()});
  };
  // A float64 must not be narrowed on the way; the last check refuses it.
  return is_quantized(node.data()) ? in_floats(node, product) : product(node.data());
}

/// The shape that `x` needs beside a constant. A shader takes the batch from its computed operands
/// alone. And a factor or a bias for each channel is merged into the layer before or after it, even
/// where that layer has one channel (gpu/common/transformations/fuse_mul_to_conv.cc).
inline Shape shape_beside_constant(const Node& node, Value x) {
  const Value y = node.output();
  const Value constant = node.lhs().is_constant() ? node.lhs() : node.rhs();
  const bool is_per_channel = constant.size() != 1 && constant.size() == constant.dim(-1);
  const bool may_merge = is_any_of(node, {Builtin::Add, Builtin::Mul}) && is_float(y.type());
  Shape shape = x.shape();
  if (x.rank() == 4 && y.rank() == 4) shape[0] = y.dim(0);
  if (x.rank() > 0 && may_merge && is_per_channel) shape[x.rank() - 1] = y.dim(-1);
  return shape;
}

inline bool is_broadcast_by_constant(const Node& node) {
  if (!is_binary(node) || node.lhs().is_constant() == node.rhs().is_constant()) return false;
  const Value x = node.inputs[node.lhs().is_constant() ? 1 : 0];
  return x.shape() != shape_beside_constant(node, x);
}

inline Value broadcast_first(Node& node) {
  Node& whole = copy_of(node, node.inputs, *node.output());
  Value& x = whole.inputs[node.lhs().is_constant() ? 1 : 0];
  const Shape shape = shape_beside_constant(node, x);
  const int last = x.rank() - 1;
  // TILE needs none of the other sizes, which may be open.
  const bool repeats_channel = x.shape() == shape.with(last, 1);
  x = repeats_channel ? tile(x, ones(x.rank()).with(last, shape[last])) : broadcast_to(x, shape);
  return emit(whole)[0];
}

}  // namespace gpu

ONNX2LITE_DETAIL_END
