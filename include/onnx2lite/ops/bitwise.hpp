// Operators on bits. TFLite has only XOR and a right shift, on 32 bits at most.
#pragma once

#include "onnx2lite/ops/arithmetic.hpp"
#include "onnx2lite/primitives/gather.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace bitwise {

/// From (a + b) / 2 = (a & b) + (a ^ b) / 2, halved first so that nothing overflows.
inline Value both(Value a, Value b) {
  const auto half = [](Value x) { return right_shift(x, scalar_like(x, 1)); };
  return half(a) + half(b) + (a - half(a) * 2) * (b - half(b) * 2) - half(bitwise_xor(a, b));
}

inline Value either(Value a, Value b) { return bitwise_xor(bitwise_xor(a, b), both(a, b)); }

/// Works on int32: on the two halves of a 64-bit type, and on the others widened.
template <Value (*Function)(Value, Value)>
struct OnWords {
  static Value build(Call& call) {
    const Value a = call.input(0);
    const Value b = call.input(1);
    pointwise::require_same_type(a, b);
    call.require(is_integer(a.type()), {"the inputs must be integers, not ", a.type()});
    if (size_of(a.type()) < 8 || !call.graph.profile.computes_in_int64) {
      return cast(Function(cast(a, Type::Int32), cast(b, Type::Int32)), a.type());
    }
    const auto halves = [](Value x) {
      return emit(kBitcast, {x}, {Type::Int32, x.shape() + Shape{2}});
    };
    const Value y = Function(halves(a), halves(b));
    return emit(kBitcast, {y}, {a.type(), y.shape().first(y.rank() - 1)});
  }
};

}  // namespace bitwise

namespace ops {

struct BitwiseAnd : bitwise::OnWords<bitwise::both> {
  static constexpr OpInfo info{"BitwiseAnd", 18, "", "BITWISE_XOR RIGHT_SHIFT"};
};
struct BitwiseOr : bitwise::OnWords<bitwise::either> {
  static constexpr OpInfo info{"BitwiseOr", 18, "", "BITWISE_XOR RIGHT_SHIFT"};
};
struct BitwiseXor : bitwise::OnWords<bitwise_xor> {
  static constexpr OpInfo info{"BitwiseXor", 18, "", "BITWISE_XOR"};
};

struct BitwiseNot {
  static constexpr OpInfo info{"BitwiseNot", 18, "", "SUB"};
  static Value build(Call& call) {
    return integer_scalar(call.graph, call.input(0).type(), -1) - call.input(0);
  }
};

struct BitShift {
  static constexpr OpInfo info{"BitShift", 11, "direction", "MUL RIGHT_SHIFT",
                               "uint32 and uint64 shift right in 31 bits"};
  static Value build(Call& call) {
    const Value x = call.input(0);
    call.require(is_unsigned(x.type()), {"the inputs must be unsigned, not ", x.type()});
    const Value count = cast(call.input(1), Type::Int32);
    if (call.choice("direction", "LEFT RIGHT") == "RIGHT")
      return right_shift(x, cast(minimum(count, 31), x.type()));
    const Value powers = tabulate(call.graph, x.type(), {65},
                                  [](int64_t i) { return i < 64 ? uint64_t{1} << i : 0; });
    return x * gather(powers, minimum(count, 64), 0);
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END
