// Comparisons, logic on bools and bits, and the choice between two tensors.
#pragma once

#include "onnx2lite/primitives/arithmetic.hpp"

ONNX2LITE_DETAIL_BEGIN

inline Dim one_if_different(Dim a, Dim b) { return one_if_less(a, b) + one_if_less(b, a); }
inline Dim one_if_equal(Dim a, Dim b) { return clamp(1 - one_if_different(a, b), 0, 1); }

namespace pointwise {

inline constexpr ElementRule kEqualRule{[](double a, double b) { return a == b ? 1.0 : 0.0; },
                                        [](int64_t a, int64_t b) { return Integer(a == b); },
                                        [](Dim a, Dim b) { return Symbol(one_if_equal(a, b)); }};
inline constexpr ElementRule kNotEqualRule{
    [](double a, double b) { return a != b ? 1.0 : 0.0; },
    [](int64_t a, int64_t b) { return Integer(a != b); },
    [](Dim a, Dim b) { return Symbol(minimum(one_if_different(a, b), 1)); }};
inline constexpr ElementRule kLessRule{[](double a, double b) { return a < b ? 1.0 : 0.0; },
                                       [](int64_t a, int64_t b) { return Integer(a < b); },
                                       [](Dim a, Dim b) { return Symbol(one_if_less(a, b)); }};
inline constexpr ElementRule kLessEqualRule{
    [](double a, double b) { return a <= b ? 1.0 : 0.0; },
    [](int64_t a, int64_t b) { return Integer(a <= b); },
    [](Dim a, Dim b) { return Symbol(1 - one_if_less(b, a)); }};
inline constexpr ElementRule kNotRule{[](double x, double) { return 1 - x; }, nullptr,
                                      [](Dim x, Dim) { return Symbol(1 - x); }};
inline constexpr ElementRule kXorRule{nullptr, [](int64_t a, int64_t b) { return Integer(a ^ b); }};
inline constexpr ElementRule kRightShiftRule{
    nullptr, [](int64_t a, int64_t b) { return b >= 0 && b < 64 ? Integer(a >> b) : Integer(); }};

/// Null if a number is too large for a formula, as INT64_MAX is; see tracing::chosen_at().
inline Symbol either(Dim flag, Dim yes, Dim no) {
  const Dim dim = flag * yes + (1 - flag) * no;
  return is_exact(dim) ? dim : Symbol();
}

inline const Constant* evaluate_select(const Evaluation& e) {
  const Operand condition(e, 0);
  const Operand yes(e, 1);
  const Operand no(e, 2);
  const Array result = e.allocate(e.data_type());
  for (int64_t i = 0; i < result.size(); ++i) {
    const Dim flag = condition.array.dim(i * condition.step);
    if (flag.is_known()) {
      const Operand& chosen = flag != 0 ? yes : no;
      result.set_from(i, chosen.array, i * chosen.step);
    } else {
      const Symbol dim = either(flag, yes.array.dim(i * yes.step), no.array.dim(i * no.step));
      if (!dim) return nullptr;
      result.set_dim(i, *dim);
    }
  }
  return e.finish(result);
}

inline Value as_condition(Value x) {
  require(x.graph(), x.type() == Type::Bool, {"a condition must be of type bool, not ", x.type()});
  return x;
}

}  // namespace pointwise

inline constexpr Primitive kEqual =
    pointwise::primitive(Builtin::Equal, pointwise::kEqualRule).with_traits(Trait::kIgnoresSign);
inline constexpr Primitive kNotEqual =
    pointwise::primitive(Builtin::NotEqual, pointwise::kNotEqualRule)
        .with_traits(Trait::kIgnoresSign);
inline constexpr Primitive kLess = pointwise::primitive(Builtin::Less, pointwise::kLessRule);
inline constexpr Primitive kLessEqual =
    pointwise::primitive(Builtin::LessEqual, pointwise::kLessEqualRule);
inline constexpr Primitive kLogicalAnd =
    pointwise::primitive(Builtin::LogicalAnd, pointwise::kMinimumRule);
inline constexpr Primitive kLogicalOr =
    pointwise::primitive(Builtin::LogicalOr, pointwise::kMaximumRule);
inline constexpr Primitive kLogicalNot =
    pointwise::primitive(Builtin::LogicalNot, pointwise::kNotRule);
inline constexpr Primitive kBitwiseXor =
    pointwise::primitive(Builtin::BitwiseXor, pointwise::kXorRule)
        .with_traits(Trait::kIgnoresSign)
        .with_values(ValueRule::Bitwise);
inline constexpr Primitive kRightShift =
    pointwise::primitive(Builtin::RightShift, pointwise::kRightShiftRule)
        .with_values(ValueRule::Shrinks);
inline constexpr Primitive kSelect = describe(Builtin::SelectV2)
                                         .with_axes(AxisRule::Elementwise)
                                         .with_roles(Role::Setting, Role::Data, Role::Data)
                                         .with_traits(Trait::kBroadcasts | Trait::kIgnoresSign)
                                         .with_evaluator(pointwise::evaluate_select)
                                         .with_values(ValueRule::Picks);

inline Value equal(Value a, Value b) { return pointwise::binary(kEqual, a, b, Type::Bool); }
inline Value not_equal(Value a, Value b) { return pointwise::binary(kNotEqual, a, b, Type::Bool); }
inline Value operator<(Value a, Value b) { return pointwise::binary(kLess, a, b, Type::Bool); }
inline Value operator<=(Value a, Value b) {
  return pointwise::binary(kLessEqual, a, b, Type::Bool);
}
inline Value operator>(Value a, Value b) { return b < a; }
inline Value operator>=(Value a, Value b) { return b <= a; }

inline Value equal(Value a, Scalar b) { return equal(a, b.like(a)); }
inline Value not_equal(Value a, Scalar b) { return not_equal(a, b.like(a)); }
inline Value operator<(Value a, Scalar b) { return a < b.like(a); }
inline Value operator<=(Value a, Scalar b) { return a <= b.like(a); }
inline Value operator>(Value a, Scalar b) { return a > b.like(a); }
inline Value operator>=(Value a, Scalar b) { return a >= b.like(a); }

inline Value logical_not(Value x) {
  if (const Node* inner = x.made_by(Builtin::LogicalNot)) return inner->data().current();
  return pointwise::unary(kLogicalNot, pointwise::as_condition(x));
}

inline Value logical_and(Value a, Value b) {
  if (pointwise::is_neutral(a, 1, b)) return b;
  if (pointwise::is_neutral(b, 1, a)) return a;
  return pointwise::binary(kLogicalAnd, pointwise::as_condition(a), b);
}

inline Value logical_or(Value a, Value b) {
  if (pointwise::is_neutral(a, 0, b)) return b;
  if (pointwise::is_neutral(b, 0, a)) return a;
  return pointwise::binary(kLogicalOr, pointwise::as_condition(a), b);
}

inline Value bitwise_xor(Value a, Value b) { return pointwise::binary(kBitwiseXor, a, b); }
inline Value right_shift(Value a, Value b) { return pointwise::binary(kRightShift, a, b); }

inline Value select(Value condition, Value yes, Value no) {
  Graph& graph = yes.graph();
  pointwise::require_same_type(yes, no);
  const Shape shape = broadcast_shape(graph, pointwise::as_condition(condition).shape(),
                                      broadcast_shape(graph, yes.shape(), no.shape()));
  if (const auto flag = uniform_number(condition)) {
    const Value chosen = *flag != 0 ? yes : no;
    if (chosen.shape() == shape) return chosen;
  }
  return emit(kSelect, {condition, yes, no}, {yes.type(), shape});
}

inline Value select(Value condition, Value yes, double no) {
  return select(condition, yes, scalar_like(yes, no));
}
inline Value select(Value condition, double yes, Value no) {
  return select(condition, scalar_like(no, yes), no);
}

ONNX2LITE_DETAIL_END
