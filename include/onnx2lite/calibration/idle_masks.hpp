// Masks that hide nothing in the samples. No range was seen for what they do once they hide.
#pragma once

#include "onnx2lite/calibration/islands.hpp"

ONNX2LITE_DETAIL_BEGIN

/// A score that lies this far below the best of its lane gets no weight in a softmax.
inline constexpr float kWeightless = 12;

namespace idle_masks {

/// A layer or a rectifier that gives zeros alone is dead, and no mask.
inline bool is_all_zeros(Value x, Range seen) {
  const Node* node = x->producer;
  const bool is_dead =
      node && (weighted(*node) || is_activation(*node) || node->activation() != Activation::None);
  return !is_dead && seen.is_known() && seen.magnitude() == 0;
}

/// Whether it is a choice of a constant that lies far outside of what was `seen` of the result.
inline bool has_unseen_filler(const Node& node, Range seen) {
  if (!node.is(Builtin::SelectV2) || !seen.is_known()) return false;
  // The statistics of scores end where those get no weight, so these may have met it. MaskBounds
  // makes room for it on their grid.
  const Node* reader = node.output()->reader;
  if (reader && reader->is(Builtin::Softmax) && seen.high - seen.low >= kWeightless) return false;
  return any_of(node.inputs, [&](Value x) {
    return x.is_constant() && x.type() == Type::Float32 &&
           std::fabs(uniform_number(x).value_or(0)) > 2 * seen.magnitude();
  });
}

/// Whether an operand that leaves its range takes the result out of its own.
inline bool hands_on(const Node& node) {
  return is_arithmetic(node) || only_selects(node) || node.is(Builtin::SelectV2);
}

}  // namespace idle_masks

/// Keeps such a mask float, from where it is made up to the first node that levels it, such as a
/// softmax. `extremes` go by tensor id.
inline void keep_idle_masks_float(Graph& graph, Span<const Range> extremes) {
  const Span<bool> is_idle = graph.arena.array<bool>(graph.tensor_count);
  const auto seen = [&](Value x) { return x->id < extremes.size() ? extremes[x->id] : Range(); };
  for (const Value x : graph.main.inputs)
    is_idle[x->id] = x.type() == Type::Float32 && idle_masks::is_all_zeros(x, seen(x));
  Vector<Node*> nodes(graph.arena);
  const Node* softmax = nullptr;
  for_each_node(graph.main, [&](Node& node) {
    const Value y = node.output();
    if (y.type() != Type::Float32 || weighted(node) || !node.bodies.empty()) return;
    const bool reads = any_of(node.inputs, [&](Value x) { return x && is_idle[x->id]; });
    const bool makes =
        idle_masks::is_all_zeros(y, seen(y)) || idle_masks::has_unseen_filler(node, seen(y));
    if (reads || makes) nodes.push_back(&node);
    if (reads && node.is(Builtin::Softmax)) softmax = &node;
    is_idle[y->id] = makes || (reads && idle_masks::hands_on(node));
  });
  if (softmax && graph.options().integer_only)
    refuse(graph.arena, ErrorCode::InvalidOption,
           {"the mask before the softmax ", Quoted{softmax->origin ? softmax->origin->name : ""},
            " hides nothing in any sample, so its range is unknown; add samples in which it does, ",
            "or drop --integer-only"});
  if (!softmax && !may_keep_floats(graph)) return;
  for (Node* node : nodes) {
    if (stays_float(*node) || node->primitive->axes == AxisRule::Transpose) continue;
    node->lacks_integer_form = true;
    node->reason = "it applies a mask that hides nothing in the samples";
  }
}

ONNX2LITE_DETAIL_END
