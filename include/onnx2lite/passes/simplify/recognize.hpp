// Finds activations however they are spelt, by what they compute.
#pragma once

#include "onnx2lite/ir/node_axes.hpp"
#include "onnx2lite/primitives/functions.hpp"
#include "onnx2lite/primitives/softmax.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace recognize {

/// A small tree of continuous functions of one tensor and of single numbers.
class Spelling {
 public:
  /// Takes in the first `size` nodes behind `root`, the latest first. False unless one tensor is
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
    return all_of(nodes_, [&](const Node* node) {
      if (!is_clamp(*node)) return true;
      if (&known != &kHardSwish) return false;
      return is_activation(*node) || any_of(node->inputs, [](Value bound) {
               return any_of(Axes{-3, 0, 1, 3, 6},
                             [&](int number) { return is_all(bound, number); });
             });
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
    for (const double nearby : {x, x * 0.999, x * 1.001}) {
      if (!agrees_at(rule, nearby) || !agrees_at(rule, -nearby)) return false;
    }
    return true;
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
    const double first = evaluate(node.inputs[0], at, budget);
    return node.primitive->element->real(
        first, node.inputs.size() > 1 ? evaluate(node.inputs[1], at, budget) : 0);
  }

  PerAxis<Node*> nodes_;
};

/// The operand that a node of this kind holds to exactly `bound`, or null.
inline Value bounded_by(const Node* node, Builtin kind, double bound) {
  for (int side = 0; node && node->is(kind) && side < 2; ++side) {
    const Value x = node->inputs[side];
    if (is_all(node->inputs[1 - side], bound) && x.shape() == node->output().shape()) return x;
  }
  return {};
}

/// RELU and RELU6, by their exact bounds.
inline Value rectifier(Node& node) {
  if (node.output().type() != Type::Float32) return {};
  const Value capped = bounded_by(&node, Builtin::Minimum, 6);
  if (const Node* floor = capped.made_by(Builtin::Relu)) return clamp(floor->inputs[0], 0, 6);
  const Value floored =
      node.is(Builtin::Relu) ? node.inputs[0] : bounded_by(&node, Builtin::Maximum, 0);
  if (!floored) return {};
  if (const Value x = bounded_by(floored->producer, Builtin::Minimum, 6)) return clamp(x, 0, 6);
  return node.is(Builtin::Relu) ? Value() : relu(floored);
}

/// GELU and HARD_SWISH, by what they compute.
inline Value activation(Node& node) {
  constexpr int kLongestSpelling = 10;
  if (node.output().type() != Type::Float32 || !node.has(Trait::kScales)) return {};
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

/// x / max(|x|, floor). L2_NORMALIZATION is exact only if the floor is its own.
inline Value l2_norm(Node& node) {
  const Node* floor = node.is(Builtin::Div) ? node.inputs[1].made_by(Builtin::Maximum) : nullptr;
  const Node* root = floor && is_all(floor->inputs[1], static_cast<float>(kLeastL2Norm))
                         ? floor->inputs[0].made_by(Builtin::Sqrt)
                         : nullptr;
  const Node* sum = root ? root->inputs[0].made_by(Builtin::Sum) : nullptr;
  const Node* squares =
      sum && sum->inputs[1].size() == 1 ? sum->inputs[0].made_by(Builtin::Square) : nullptr;
  const bool matches = squares && squares->inputs[0] == node.inputs[0] &&
                       node.output().shape() == node.inputs[0].shape();
  return matches ? l2_normalization(node.inputs[0], axes_in(sum->inputs[1])[0]) : Value();
}

}  // namespace recognize
ONNX2LITE_DETAIL_END
