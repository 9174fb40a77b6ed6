// Patterns: small trees of nodes, written like the expressions that build them, and their matcher.
#pragma once

#include "onnx2lite/ir/values.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace pattern {

/// A node matches only if it is none of these, unless its pattern allows it.
enum Allowance : uint8_t {
  kAnyType = 1 << 0,          ///< Its result is not a plain float32.
  kFusedActivation = 1 << 1,  ///< It has one.
  kOtherReaders = 1 << 2,     ///< It is not the root, and its result is an output or read twice.
  kKeptInfinity = 1 << 3,     ///< See Origin::must_keep_infinity.
  kKeptRoundings = 1 << 4,    ///< See Origin::keeps_roundings.
  kKeptNode = 1 << 5,         ///< See Node::is_kept.

  kSameBits = kKeptInfinity | kKeptRoundings,   ///< For a replacement that changes no bit.
  kAnyElements = kSameBits | kAnyType,          ///< The same, if it has no need of floats either.
  kAnyLayer = kAnyElements | kFusedActivation,  ///< The same, if it keeps the nodes' options.
  kAnyNode = kAnyLayer | kOtherReaders | kKeptNode,
};

/// What one tensor has to be. A pattern lists each before the operands of the node that makes it.
struct Step {
  enum Kind : uint8_t { kTensor, kNumber, kBuiltin, kTrait };
  enum Choice : uint8_t { kNoChoice, kEitherOrder, kOptional };

  bool admits(const Node& node) const {
    return kind == kBuiltin ? static_cast<int>(node.builtin()) == code
                            : code == 0 || (node.primitive->traits & code) != 0;
  }

  union Demand {
    constexpr Demand(bool (*condition)(Value) = nullptr) : test(condition) {}
    constexpr Demand(float value) : number(value) {}
    bool (*test)(Value);
    float number;  ///< For kNumber.
  } demand;
  std::uint16_t code = 0;  ///< The builtin, or traits of which the node has one.
  Kind kind = kTensor;
  Choice choice = kNoChoice;
  uint8_t operand_count = 0;
  uint8_t capture = 0;
  uint8_t allowed = 0;
};

/// As it is made, it matches any tensor.
struct Pattern {
  static constexpr int kMostSteps = 9;

  template <class T>
  constexpr Pattern with(T Step::*member, T value) const {
    Pattern result = *this;
    result.steps[0].*member = value;
    if (steps[0].choice != result.steps[0].choice) result.ways *= 2;
    return result;
  }

  /// The condition is asked of the tensor, before a look at the operands of its node.
  constexpr Pattern where(bool (*condition)(Value)) const {
    return with(&Step::demand, {condition});
  }
  /// Names the tensor X, Y or Z. A name that stands twice is one tensor.
  constexpr Pattern as(const Pattern& name) const {
    return with(&Step::capture, name.steps[0].capture);
  }
  constexpr Pattern in_either_order() const { return with(&Step::choice, Step::kEitherOrder); }
  /// The node, which has one operand in the pattern, may be missing.
  constexpr Pattern if_any() const { return with(&Step::choice, Step::kOptional); }
  constexpr Pattern root_allowing(int allowances) const {
    return with(&Step::allowed, static_cast<uint8_t>(steps[0].allowed | allowances));
  }
  /// For this node, and all that the pattern has below it.
  constexpr Pattern allowing(int allowances) const {
    Pattern result = *this;
    for (Step& step : result.steps) step.allowed = static_cast<uint8_t>(step.allowed | allowances);
    return result;
  }

  Step steps[kMostSteps];
  int size = 1;
  int ways = 1;  ///< In which its choices can fall.
};

/// Operands that are left out at the end may be anything.
constexpr Pattern node_step(Step::Kind kind, int code, Span<const Pattern> operands) {
  Pattern result;
  result.steps[0].kind = kind;
  result.steps[0].code = static_cast<std::uint16_t>(code);
  for (const Pattern& operand : operands) {
    ++result.steps[0].operand_count;
    result.ways *= operand.ways;
    for (int i = 0; i < operand.size; ++i) result.steps[result.size++] = operand.steps[i];
  }
  return result;
}

constexpr Pattern op(Builtin builtin, Span<const Pattern> operands = {}) {
  return node_step(Step::kBuiltin, static_cast<int>(builtin), operands);
}
/// A node with one of these traits.
constexpr Pattern op(int traits, Span<const Pattern> operands = {}) {
  return node_step(Step::kTrait, traits, operands);
}
constexpr Pattern any_op(Span<const Pattern> operands = {}) { return op(0, operands); }

/// A constant of which every element is this number.
constexpr Pattern exactly(double number) {
  return Pattern()
      .with(&Step::kind, Step::kNumber)
      .with(&Step::demand, {static_cast<float>(number)});
}

inline constexpr Pattern X = Pattern().with(&Step::capture, uint8_t{1});
inline constexpr Pattern Y = Pattern().with(&Step::capture, uint8_t{2});
inline constexpr Pattern Z = Pattern().with(&Step::capture, uint8_t{3});
inline constexpr Pattern kAny = Pattern();
inline constexpr Pattern kConstant = kAny.where([](Value x) { return x.is_constant(); });
inline constexpr Pattern kOneElement = kAny.where([](Value x) { return x.size() == 1; });

constexpr Pattern operator+(Pattern a, Pattern b) { return op(Builtin::Add, {a, b}); }
constexpr Pattern operator*(Pattern a, Pattern b) { return op(Builtin::Mul, {a, b}); }
constexpr Pattern operator/(Pattern a, Pattern b) { return op(Builtin::Div, {a, b}); }
constexpr Pattern maximum(Pattern a, Pattern b) { return op(Builtin::Maximum, {a, b}); }
constexpr Pattern minimum(Pattern a, Pattern b) { return op(Builtin::Minimum, {a, b}); }
constexpr Pattern sum(Pattern x, Pattern axes) { return op(Builtin::Sum, {x, axes}); }
constexpr Pattern square(Pattern x) { return op(Builtin::Square, {x}); }
constexpr Pattern sqrt(Pattern x) { return op(Builtin::Sqrt, {x}); }
constexpr Pattern relu(Pattern x) { return op(Builtin::Relu, {x}); }
constexpr Pattern cast(Pattern x) { return op(Builtin::Cast, {x}); }
constexpr Pattern reshape(Pattern x) { return op(Builtin::Reshape, {x}); }

/// One attempt to lay a pattern on the nodes that lead to a tensor, which may lie in outer blocks.
class Match {
 public:
  /// The bits of `way` decide the pattern's choices.
  Match(const Pattern& pattern, Value y, int way) : next_(pattern.steps), way_(way) {
    is_found_ = fits(y);
  }

  explicit operator bool() const { return is_found_; }
  Value operator[](const Pattern& name) const { return captured_[name.steps[0].capture]; }
  /// The node that makes a named tensor.
  Node& node(const Pattern& name) const { return *(*this)[name]->producer; }
  Node& root() const { return *result()->producer; }
  Value result() const { return captured_[0]; }

 private:
  static int allowances_needed(const Node& node, bool is_shared) {
    const Origin* origin = node.origin;
    return (node.output().type() != Type::Float32 ? kAnyType : 0) |
           (node.activation() != Activation::None ? kFusedActivation : 0) |
           (is_shared ? kOtherReaders : 0) | (node.is_kept ? kKeptNode : 0) |
           (origin && origin->must_keep_infinity ? kKeptInfinity : 0) |
           (origin && origin->keeps_roundings ? kKeptRoundings : 0);
  }

  bool fits(Value x) {
    const Step& step = *next_++;
    const int turn = step.choice == Step::kNoChoice ? 0 : std::exchange(way_, way_ / 2) % 2;
    if (step.choice == Step::kOptional && turn == 1) return fits(x);
    if (!x) return false;
    if (!result()) captured_[0] = x;
    Value& named = captured_[step.capture];
    if (!named) named = x;
    if (step.capture != 0 && named != x) return false;
    if (step.kind == Step::kNumber) return is_all(x, step.demand.number);
    const Node* node = x->producer;
    if (step.kind != Step::kTensor) {
      if (!node || !step.admits(*node)) return false;
      if ((allowances_needed(*node, x != result() && x->uses != 1) & ~step.allowed) != 0)
        return false;
    }
    if (step.demand.test && !step.demand.test(x)) return false;
    for (int i = 0; i < step.operand_count; ++i) {
      if (!fits(node->input(i ^ turn).current())) return false;
    }
    return true;
  }

  const Step* next_;
  int way_;
  bool is_found_ = false;
  Value captured_[4];  ///< The first is the root's result.
};

/// The first way in which the pattern fits, if there is one.
inline Match match(const Pattern& pattern, Value y) {
  for (int way = 0;; ++way) {
    const Match found(pattern, y, way);
    if (found || way + 1 == pattern.ways) return found;
  }
}

/// A condition: the other operands broadcast nothing.
inline bool keeps_shape_of_x(const Match& m) { return m[X].shape() == m.result().shape(); }

}  // namespace pattern

using pattern::Match;
using pattern::Pattern;

ONNX2LITE_DETAIL_END
