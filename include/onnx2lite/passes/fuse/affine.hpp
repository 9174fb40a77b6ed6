// Constant factors and addends go into the weights beside them. Channels are last by now.
#pragma once

#include "onnx2lite/primitives/convolution.hpp"
#include "onnx2lite/primitives/quantize.hpp"
#include "onnx2lite/primitives/reduce.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace affine {
using namespace pattern;

/// x * factor + addend, with one number or one for each channel. Either may be null.
struct Step {
  Value x;
  Value factor;
  Value addend;
};

/// Whether every number of a list is 0, or has a magnitude within these bounds.
inline bool lies_between(Value list, double least, double most) {
  const Array numbers = elements(list);
  for (int64_t i = 0; i < numbers.size(); ++i) {
    const double size = std::fabs(numbers.real(i));
    if (size != 0 && !(size >= least && size <= most)) return false;
  }
  return true;
}

inline bool rounds_weights_to_half(Value x) {
  return x.graph().options().quantize == Quantize::Float16;
}

/// A factor beyond the range of float16 stays in sight of the pass that guards it.
inline double largest_step(Value x) { return may_compute_in_half(x.graph()) ? kLargestHalf : 1e30; }

constexpr Pattern step_after(Pattern x, int traits = Trait::kAdds | Trait::kScales) {
  return op(traits, {x, kConstant}).allowing(kKeptInfinity);
}

/// For a node that step_after() matches.
inline std::optional<Step> as_step(const Node& node) {
  const Value x = node.lhs();
  const Value c = node.rhs();
  const bool is_list = c.size() == 1 || c.size() == c.dim(-1);
  if (!is_list || x.rank() == 0 || x.shape() != node.output().shape()) return {};
  Value list = flatten(c);
  // -0 - c, or 1 / c. By the node's own primitive, so that a small converter links no other.
  if (node.is(Builtin::Sub) || node.is(Builtin::Div))
    list =
        pointwise::binary(*node.primitive, scalar_like(x, node.is(Builtin::Div) ? 1 : -0.0), list);
  if (!lies_between(list, 0, largest_step(x))) return {};
  // So does an epsilon that float16 takes for 0.
  const bool is_epsilon = node.is(Builtin::Add) && c.size() == 1 && lies_between(c, 0, kLeastHalf);
  if (is_epsilon && may_compute_in_half(x.graph())) return {};
  if (node.has(Trait::kAdds)) return Step{x, {}, list};
  // Single channels may be dead, but a factor that is tiny throughout would vanish in the weights.
  if (lies_between(list, 0, 1e-30)) return {};
  return Step{x, list, {}};
}

inline std::optional<Step> step_of(const Node* node) {
  static constexpr Pattern kStep = step_after(kAny);
  return node && match(kStep, node->output()) ? as_step(*node) : std::nullopt;
}

inline bool has_constant_weights(const Node& node) {
  const std::optional<Weighted> at = weighted(node);
  return at && node.weights().is_constant() && !is_quantized(node.weights()) &&
         (!node.input(at->bias) || node.inputs[at->bias].is_constant());
}

/// Weights times factors along an axis; null if they would grow or lose their integers.
inline Value scaled_weights(Value weights, int axis, Value factors, bool may_flip = false) {
  if (weights->constant->stored == Type::Float16 ||
      (weights->uses > 1 && weights.size().number() > kSmallConstant))
    return {};
  // Float16 has few exponents to spare.
  if (rounds_weights_to_half(weights) && !lies_between(factors, 0x1p-8, 0x1p8)) return {};
  const Array list = elements(factors);
  for (int64_t i = 0; is_encoded(weights) && !may_flip && i < list.size(); ++i) {
    if (list.real(i) <= 0) return {};
  }
  if (const Value scaled = scaled_along(weights, axis, factors)) return scaled;
  const bool is_cheap = !is_encoded(weights) && weights.size().number() <= folding::kFreeElements;
  return is_cheap ? weights * along_axis(factors, axis, weights.rank()) : Value();
}

/// A node with weights and no fused activation, followed by `step`.
inline Value with_step_after(const Node& node, const Step& step, bool may_flip = false) {
  if (!has_constant_weights(node)) return {};
  const Weighted at = *weighted(node);
  const Span<Value> inputs = node.graph().arena.copy(node.inputs);
  Value& weights = inputs[at.weights];
  Value& bias = inputs[at.bias];
  if (step.factor) weights = scaled_weights(weights, at.channel_axis, step.factor, may_flip);
  if (!weights) return {};
  if (step.factor && bias) bias = bias * step.factor;
  if (step.addend)
    bias = bias ? bias + step.addend : broadcast_to(step.addend, {node.output().dim(-1)});
  if (weights->constant->stored == Type::Float16 && needs_bias_like_weights(node) &&
      !fits_float16(bias))
    return {};
  --node.weights()->uses;  // The node goes with its one reader.
  return emit_like(node, inputs, *node.output());
}

inline constexpr Rule kIntoProducer{
    "affine_into_producer", "Folds a constant factor or addend into the layer before it",
    step_after(any_op().allowing(kSameBits)), [](Node& node) {
      const std::optional<Step> step = as_step(node);
      return step ? with_step_after(*step->x->producer, *step) : Value();
    }};

inline constexpr Rule kMergeFactors{
    "merge_factors", "Makes one of two constant factors in a row",
    ((X * kConstant).as(Y) * kConstant).allowing(kKeptInfinity), [](const Match& m) {
      const std::optional<Step> second = as_step(m.root());
      const std::optional<Step> first = as_step(m.node(Y));
      if (!first || !second) return Value();
      const Value both = first->factor * second->factor;
      const bool is_moderate =
          lies_between(both, 0, largest_step(both)) && !lies_between(both, 0, 1e-30);
      return is_moderate ? m[X] * both : Value();
    }};

inline Value into_consumer(Node& node) {
  if (!has_constant_weights(node) || node.is(Builtin::TransposeConv) || is_encoded(node.weights()))
    return {};
  Value x = node.data();
  Value weights = node.weights();
  Value bias = node.bias();
  const bool is_depthwise = node.is(Builtin::DepthwiseConv2D);
  const bool has_padding =
      node.has_option(option::kPadding) && node.option(option::kPadding) == Padding::Same;
  // An addend and the input would cancel only after both have met the rounded weights. That loses
  // as many bits as the addend is larger than the difference, so it must be small.
  const double largest_addend = rounds_weights_to_half(x) ? 4 : 256;
  Value gain = scalar_like(x, 1);
  while (x->uses == 1 && weights.dim(-1) == x.dim(-1)) {
    const std::optional<Step> step = step_of(x->producer);
    if (step && step->factor) {
      const Value scaled = scaled_weights(weights, weights.rank() - 1, step->factor);
      if (!scaled) break;
      weights = scaled;
      gain = gain * step->factor;
    } else {
      if (!step || has_padding || weights->constant->stored == Type::Float16 ||
          weights.size().number() > folding::kFreeElements)
        break;
      if (!lies_between(step->addend * gain, 0, largest_addend)) break;
      const Value terms = weights * step->addend;
      const Value shift =
          flatten(reduce_sum(terms, is_depthwise ? all_axes(3) : axes_between(1, weights.rank())));
      bias = bias ? bias + shift : shift;
    }
    x = step->x;
  }
  return x == node.data() ? Value() : emit_like(node, {x, weights, bias}, *node.output());
}

inline constexpr Rule kIntoConsumer{"affine_into_consumer",
                                    "Folds constant factors and addends into the layer after them",
                                    into_consumer};

inline constexpr Rule kAsDepthwise{
    "affine_as_depthwise",
    "Makes a 1x1 depthwise convolution of a factor and an addend for each channel",
    step_after((X * kConstant).as(Y), Trait::kAdds), [](const Match& m) {
      const std::optional<Step> shift = as_step(m.root());
      const std::optional<Step> scale = as_step(m.node(Y));
      const Value y = m.result();
      if (!shift || !scale || y.rank() != 4 || scale->factor.size() != y.dim(3) || y.dim(3) == 1)
        return Value();
      const Value bias = broadcast_to(shift->addend, {y.dim(3)});
      return emit(new_convolution(kDepthwiseConv2D, {m[X], with_rank(scale->factor, 4), bias}, *y,
                                  Window::filled(2, {}), Padding::Valid))[0];
    }};

}  // namespace affine
ONNX2LITE_DETAIL_END
