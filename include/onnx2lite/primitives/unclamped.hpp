// LiteRT's builtin arithmetic clamps its result to the largest float, as it would to an
// activation's bounds (kernels/kernel_util.h, CalculateActivationRange). This undoes the clamp of
// one node.
#pragma once

#include "onnx2lite/primitives/scatter.hpp"
#include "onnx2lite/primitives/tested_nans.hpp"

ONNX2LITE_DETAIL_BEGIN

inline Value is_infinite(Value x) { return equal(abs(x), HUGE_VAL); }

namespace unclamping {

/// Of arithmetic. The clamp loses NaN too, in the kernels that broadcast, so this asks the
/// operands.
inline Value gives_nan(const Node& node) {
  const Value a = node.lhs();
  const Value b = node.rhs();
  const auto both = [](Value p, Value q) {
    if (is_all(p, 0)) return p;
    return is_all(q, 0) ? q : logical_and(p, q);
  };
  Value is_undefined;
  if (node.is(Builtin::Mul)) {
    is_undefined = logical_or(both(is_infinite(a), equal(b, 0)), both(equal(a, 0), is_infinite(b)));
  } else if (node.is(Builtin::Div)) {
    is_undefined = logical_or(both(is_infinite(a), is_infinite(b)), both(equal(a, 0), equal(b, 0)));
  } else {
    is_undefined = both(is_infinite(b), equal(a, node.is(Builtin::Add) ? -b : b));
  }
  return logical_or(logical_or(not_equal(a, a), not_equal(b, b)), is_undefined);
}

/// Tells an overflow from a true result of the largest float, which a mask may well be, by
/// working at a quarter of the scale.
inline Value exceeds_largest_float(const Node& node) {
  // A quarter of infinity may be clamped too, but stays above that of any number.
  if (node.is(Builtin::MaxPool2D))
    return abs(emit_like(node, {node.data() * 0.25}, *node.output())) >= 0x1p126;
  if (!is_arithmetic(node)) return scalar(node.graph(), Type::Bool, 1);
  const Value a = node.lhs();
  const Value b = node.rhs();
  const bool adds = node.has(Trait::kAdds);
  const Value quarter = emit_like(node, {a * 0.25, adds ? b * 0.25 : b}, *node.output());
  return logical_or(logical_not(abs(quarter) < 0x1p126), is_infinite(a));
}

inline Value with_infinities(const Node& node) {
  const Value y = node.output();
  const Value is_clamped = logical_and(abs(y) >= FLT_MAX, exceeds_largest_float(node));
  return select(is_clamped, select(y > 0, HUGE_VAL, scalar_like(y, -HUGE_VAL)), y);
}

/// The search of a segment starts at the last finite number (kernels/unsorted_segment.cc).
inline Value segment_extreme(const Node& node) {
  const Value y = node.output();
  const Value nothing = scalar_like(y, node.is(Builtin::UnsortedSegmentMax) ? -HUGE_VAL : HUGE_VAL);
  const Value flags = cast(not_equal(node.data(), nothing), y.type());
  return select(reduce_segments(kSegmentMax, flags, node.indices(), y.dim(0)) > 0, y, nothing);
}

}  // namespace unclamping

/// `y` with the infinities and NaNs that its own node loses.
inline Value unclamped(Value y) {
  using namespace unclamping;
  const Node* node = y->producer;
  if (node && node->primitive->values == ValueRule::SegmentExtreme) return segment_extreme(*node);
  if (!node || !node->has_option(option::kActivation)) return y;
  const Value whole = with_infinities(*node);
  if (is_arithmetic(*node)) return select(gives_nan(*node), NAN, whole);
  return is_pool(*node) ? select(tested_nans::reads_nan(*node), NAN, whole) : whole;
}

ONNX2LITE_DETAIL_END
