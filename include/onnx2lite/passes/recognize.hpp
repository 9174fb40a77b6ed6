// Finds activations however they are spelt, by what they compute.
#pragma once

#include "onnx2lite/ir/operands.hpp"
#include "onnx2lite/primitives/functions.hpp"
#include "onnx2lite/primitives/softmax.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace recognizing {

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

  /// Whether it agrees with `rule` near 0, around every bend and far out.
  bool computes(const ElementRule& rule) const {
    constexpr int kProbes = 50;
    double x = 1.0 / 64;
    for (int probe = 0; probe < kProbes; ++probe, x *= x < 16 ? 1.19 : 1e3) {
      for (const double at : {-x, x}) {
        int budget = 256;
        if (!(std::fabs(evaluate(nodes_[0]->output(), at, budget) - rule.real(at, 0)) <= 1e-6 * x))
          return false;
      }
    }
    return true;
  }

  Value input;

 private:
  static bool is_continuous(const Node& node) {
    return node.activation() == Activation::None &&
           is_any_of(node, {Builtin::Add, Builtin::Sub, Builtin::Mul, Builtin::Div, Builtin::Square,
                            Builtin::Erf, Builtin::Tanh, Builtin::Logistic, Builtin::Relu,
                            Builtin::Relu6, Builtin::Maximum, Builtin::Minimum});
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

inline Value activation(Node& node) {
  constexpr int kLongestSpelling = 10;
  if (node.output().type() != Type::Float32 ||
      !is_any_of(node,
                 {Builtin::Mul, Builtin::Div, Builtin::Minimum, Builtin::Maximum, Builtin::Relu}))
    return {};
  Spelling spelling;
  for (int size = node.is(Builtin::Maximum) ? 1 : 2;
       size <= kLongestSpelling && spelling.grow(node, size); ++size) {
    for (const Primitive* known : {&kGelu, &kTanhGelu, &kHardSwish, &kRelu6, &kRelu}) {
      if (spelling.input && (size > 1 || known == &kRelu) && spelling.computes(*known->element))
        return pointwise::unary(*known, spelling.input, {known == &kTanhGelu});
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

}  // namespace recognizing
ONNX2LITE_DETAIL_END
