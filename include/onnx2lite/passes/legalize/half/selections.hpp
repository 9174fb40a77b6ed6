// A product with rows of zeros and at most one 1 only picks features, as in decision trees that are
// written as matrices. Half precision would round them, so this is the same without arithmetic.
#pragma once

#include "onnx2lite/primitives/gather.hpp"

#include "onnx2lite/primitives/logic.hpp"
#include "onnx2lite/primitives/reduce.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace half_selections {

/// For each output the feature that it is, or -1 for a row of zeros. Null if the product does
/// anything else.
inline Value picked_features(const Node& node) {
  if (!node.is(Builtin::FullyConnected)) return {};
  const Value weights = node.weights();
  const auto is_bit = [](double weight) { return weight == 0 || weight == 1; };
  if (!weights.is_constant() || weights.type() != Type::Float32 ||
      weights.dim(1) != node.data().dim(-1) || (node.bias() && uniform_number(node.bias()) != 0) ||
      !all_elements(weights, is_bit))
    return {};
  const int64_t count = weights.dim(1).number();
  const Array bits = elements(weights);
  bool is_sum = false;
  const Value features = tabulate(node.graph(), Type::Int32, {weights.dim(0)}, [&](int64_t row) {
    int64_t feature = -1;
    for (int64_t i = 0; i < count; ++i) {
      if (bits.real(row * count + i) == 1) is_sum |= std::exchange(feature, i) >= 0;
    }
    return feature;
  });
  return is_sum ? Value() : features;
}

/// The product for `x`, which may be of another float type. A feature that is not finite
/// makes NaN of all the others, which multiply it by 0.
inline Value picked_from(Value x, const Node& node) {
  const int axis = x.rank() - 1;
  const Value features = picked_features(node);
  const Value positions = maximum(features, 0);
  const Value faults = 1 - cast(abs(x) < HUGE_VAL, Type::Int32);
  const Value own_faults = gather(faults, positions, axis);
  // A constant condition would have to be broadcast, which a GPU cannot do over an open batch.
  const Value is_zero = own_faults < cast(features < 0, Type::Int32) * 2;
  const Value picked = select(is_zero, scalar_like(x, 0), gather(x, positions, axis));
  const Value is_spoilt =
      own_faults * cast(features >= 0, Type::Int32) < reduce_sum(faults, {axis});
  const Value product = select(is_spoilt, scalar_like(x, NAN), picked);
  return reshape(product, node.output().shape());
}

}  // namespace half_selections
ONNX2LITE_DETAIL_END
