// Finds activations however they are spelt, by what they compute.
#pragma once

#include "onnx2lite/primitives/functions.hpp"
#include "onnx2lite/primitives/softmax.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace spelt_out {
using namespace pattern;

/// A small tree of continuous functions of one tensor and of single numbers.
class Spelling {
 public:
  /// Takes in the first `size` nodes before `root`, the latest first. False unless one tensor is
  /// left.
  bool grow(Node& root, int size) {
    nodes_ = {};
    PerAxis<Value> open{root.output()};
    while (nodes_.size() < size && !open.empty()) {
      const Value* latest = std::max_element(open.begin(), open.end(),
                                             [](Value a, Value b) { return a->id < b->id; });
      Node* node = (*latest)->producer;
      if (!node || !is_continuous(*node)) return false;
      open = open.without(static_cast<int>(latest - open.begin()));
      nodes_.push_back(node);
      for (const Value x : node->inputs) {
        if (x.is_constant() ? x.size() != 1 : x.shape() != root.output().shape()) return false;
        if (!x.is_constant() && !contains(open, x)) open.push_back(x);
      }
    }
    input = open.size() == 1 ? open[0] : Value();
    return !open.empty();
  }

  /// Whether it is made of the same kind of steps as `known`, and agrees with it from the smallest
  /// float to the largest, and around each of its own constants.
  bool computes(const Primitive& known) const {
    const ElementRule& rule = *known.element;
    if (!agrees_around(rule, 1) || !has_only_bends_of(known)) return false;
    for (double x = 1.0 / 64; x < kCurvedUpTo; x *= 1.19) {
      if (!agrees_around(rule, x)) return false;
    }
    for (double x = FLT_MAX; x >= FLT_TRUE_MIN; x /= 4) {
      if (!agrees_around(rule, x)) return false;
    }
    for (const Node* node : nodes_) {
      for (const Value x : node->inputs) {
        const double number = uniform_number(x).value_or(0);
        if (!agrees_around(rule, number) || (number != 0 && !agrees_around(rule, 1 / number)))
          return false;
      }
    }
    return true;
  }

  Value input;

 private:
  /// Beyond this every known function is a straight line.
  static constexpr double kCurvedUpTo = 16;

  /// A clamp can cut in over so short a stretch that no probe would meet it, so its bound must be
  /// one that the known function has itself.
  bool has_only_bends_of(const Primitive& known) const {
    const auto is_known_bend = [](Value bound) {
      return any_of(Axes{-3, 0, 1, 3, 6}, [&](int number) { return is_all(bound, number); });
    };
    return all_of(nodes_, [&](const Node* node) {
      if (!is_clamp(*node)) return true;
      return &known == &kHardSwish && (is_activation(*node) || any_of(node->inputs, is_known_bend));
    });
  }

  /// The error is relative. Only where the curve leaves 0, as 1 + erf(x) does, may it be as large
  /// as the rounding of that sum in float.
  bool agrees_at(const ElementRule& rule, double x) const {
    int budget = 256;
    const double expected = rule.real(x, 0);
    const double error = std::fabs(evaluate(nodes_[0]->output(), x, budget) - expected);
    const double rounding = std::fabs(x) < kCurvedUpTo ? 2 * FLT_EPSILON * std::fabs(x) : 0;
    return error <= 8 * FLT_EPSILON * std::fabs(expected) + rounding + FLT_TRUE_MIN;
  }

  bool agrees_around(const ElementRule& rule, double x) const {
    const auto agrees = [&](double at) { return agrees_at(rule, at) && agrees_at(rule, -at); };
    return agrees(x) && agrees(x * 0.999) && agrees(x * 1.001);
  }

  static bool is_clamp(const Node& node) {
    return commutes_with_rounding(node) && node.primitive->axes == AxisRule::Elementwise;
  }

  static bool is_continuous(const Node& node) {
    return node.activation() == Activation::None &&
           (is_arithmetic(node) || is_clamp(node) ||
            is_any_of(node, {Builtin::Square, Builtin::Erf, Builtin::Tanh, Builtin::Logistic}));
  }

  double evaluate(Value y, double at, int& budget) const {
    if (y == input) return at;
    if (y.is_constant()) return uniform_number(y).value_or(NAN);
    const Node& node = *y->producer;
    if (--budget < 0 || !contains(nodes_, &node)) return NAN;
    const double first = evaluate(node.lhs(), at, budget);
    return node.primitive->element->real(
        first, node.inputs.size() > 1 ? evaluate(node.rhs(), at, budget) : 0);
  }

  PerAxis<Node*> nodes_;
};

inline Value activation(Node& node) {
  constexpr int kLongestSpelling = 10;
  Spelling spelling;
  for (int size = 2; size <= kLongestSpelling && spelling.grow(node, size); ++size) {
    for (const Primitive* known : {&kGelu, &kTanhGelu, &kHardSwish}) {
      if (!spelling.input || !spelling.computes(*known)) continue;
      return known == &kTanhGelu ? tanh_gelu(spelling.input)
                                 : pointwise::unary(*known, spelling.input);
    }
  }
  return {};
}

inline constexpr int kLeftInPlace = kSameBits | kOtherReaders;
constexpr Pattern floored(Pattern x) { return maximum(x, exactly(0)).in_either_order(); }
constexpr Pattern capped(Pattern x) { return minimum(x, exactly(6)).in_either_order(); }
inline Value as_relu6(const Match& m) { return clamp(m[X], 0, 6); }

inline constexpr Rule kRules[] = {
    {"rectifier", "Makes a RELU or RELU6 of a maximum and a minimum with just their bounds",
     capped(relu(X)).allowing(kLeftInPlace), keeps_shape_of_x, as_relu6},
    {"rectifier", "", relu(capped(X)).allowing(kLeftInPlace), keeps_shape_of_x, as_relu6},
    {"rectifier", "", floored(capped(X)).allowing(kLeftInPlace), keeps_shape_of_x, as_relu6},
    {"rectifier", "", floored(X).allowing(kSameBits), keeps_shape_of_x,
     [](const Match& m) { return relu(m[X]); }},
    {"spelt_activation", "Makes a GELU or HARD_SWISH of any few operators that compute one",
     op(Trait::kScales).allowing(kKeptInfinity), activation},
    {"l2_norm", "Makes an L2_NORMALIZATION of a division by a norm that has the kernel's own floor",
     (X / maximum(sqrt(sum(square(X), kOneElement.as(Y))), exactly(kLeastL2Norm)))
         .allowing(kLeftInPlace),
     keeps_shape_of_x, [](const Match& m) { return l2_normalization(m[X], axes_in(m[Y])[0]); }}};

}  // namespace spelt_out
ONNX2LITE_DETAIL_END
