// Moves the offsets and factors before a forest into its thresholds. The features then meet those
// as they were given, so half precision has nothing to round.
#pragma once

#include "onnx2lite/ir/kinds.hpp"
#include "onnx2lite/ir/values.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace classical {

class FeatureScaling {
 public:
  /// `features` has a row for each sample.
  explicit FeatureScaling(Value features) : raw_(features) {
    while (steps_.size() < kMostSteps && raw_->producer && is_rising(*raw_->producer)) {
      const Node& node = *raw_->producer;
      steps_.push_back({node.primitive->element, elements(node.rhs())});
      raw_ = node.lhs();
    }
  }

  Value raw_features() const { return raw_; }

  /// The largest raw feature that is at most `threshold` once it is scaled. If `is_negated`, both
  /// are the negatives of features. Rounding keeps the order, so bisection finds it to the bit.
  float raw_threshold(int64_t feature, bool is_negated, float threshold) const {
    if (steps_.empty() || std::isnan(threshold)) return threshold;
    const float sign = is_negated ? -1 : 1;
    int64_t passing = -kInfinity;
    int64_t failing = kInfinity + 1;
    while (failing - passing > 1) {
      const int64_t middle = passing + (failing - passing) / 2;
      (sign * scaled(feature, sign * float_at(middle)) <= threshold ? passing : failing) = middle;
    }
    return float_at(passing);
  }

 private:
  static constexpr int kMostSteps = 4;
  static constexpr int64_t kInfinity = 0x7F800000;

  struct Step {
    const ElementRule* rule = nullptr;
    Array operands;  ///< One for all features, or one for each.
  };

  static bool is_rising(const Node& node) {
    const Value y = node.output();
    if (!is_arithmetic(node) || y.type() != Type::Float32 || !node.rhs().is_constant())
      return false;
    const Value list = node.rhs();
    const bool goes_by_feature =
        list.size() == 1 || (list.size() == y.dim(-1) && list.dim(-1) == y.dim(-1));
    const Range range = range_of_constant(list);
    const bool keeps_order = range.is_finite() && (node.has(Trait::kAdds) || range.low > 0);
    return goes_by_feature && keeps_order && node.lhs().shape() == y.shape();
  }

  /// Counts the floats from 0 on, in either direction.
  static float float_at(int64_t position) {
    const auto size = bits_as<float>(static_cast<uint32_t>(std::abs(position)));
    return position < 0 ? -size : size;
  }

  float scaled(int64_t feature, float x) const {
    for (int i = steps_.size(); i-- > 0;) {
      const Array& operands = steps_[i].operands;
      x = static_cast<float>(steps_[i].rule->real(x, operands.real(feature % operands.size())));
    }
    return x;
  }

  Value raw_;
  PerAxis<Step> steps_;  ///< The last one first.
};

}  // namespace classical
ONNX2LITE_DETAIL_END
