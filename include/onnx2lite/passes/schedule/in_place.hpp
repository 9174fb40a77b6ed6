// Keeps LiteRT from overwriting a tensor that is still needed.
#pragma once

#include "onnx2lite/primitives/slice.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace in_place {

inline bool overwrites_operand(const Node& node) {
  return node.kernel().has(Quirk::kOverwritesOperand);
}

inline bool is_alias(Value x) {
  return x->producer && x->producer->kernel().has(Quirk::kAliasesOperand);
}

/// LiteRT lets some operators work in place, and asks only whether their operand and the first
/// owner of its memory have other readers (arena_planner.cc, IdentifyInPlaceTensors). A tensor
/// between those two that has some would be overwritten too early.
inline bool would_destroy_source(Value x) {
  if (x->uses != 1) return false;
  bool is_still_needed = false;
  while (is_alias(x)) {
    x = x->producer->data();
    is_still_needed |= x->uses > 1;
  }
  if (!is_still_needed || !x->producer) return false;
  return x->uses == 1 ||
         (overwrites_operand(*x->producer) && any_of(x->producer->inputs, [&](Value source) {
            return source->uses == 1 && source->producer;
          }));
}

inline void protect_operands(Node& node) {
  for (Value& x : node.inputs) {
    if (!overwrites_operand(node) || !would_destroy_source(x)) continue;
    Graph& graph = node.graph();
    // A slice of everything is the copy that XNNPACK can keep in its partition.
    const bool may_slice = all_known(x.shape()) && x.rank() >= 1 && x.rank() <= 5;
    x = emit_kept(may_slice
                      ? new_node(graph, kSlice,
                                 {x, dim_list(graph, zeros(x.rank())), dim_list(graph, x.shape())},
                                 {*x})
                      : new_node(graph, kCast, {x}, {*x}));
  }
}

}  // namespace in_place

ONNX2LITE_DETAIL_END
