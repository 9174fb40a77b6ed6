// Some kernels die, fail or give wrong shapes on an empty tensor. They get one row of zeros
// instead, which is cut off their result again.
#pragma once

#include "onnx2lite/backends/litert/runtime.hpp"
#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/primitives/pad.hpp"
#include "onnx2lite/primitives/top_k.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace guard_empty {

inline Value with_one_row_at_least(Value x, const Axes& axes, bool must_be_zeros) {
  Shape wanted = x.shape();
  Shape added = zeros(x.rank());
  for (const int axis : axes) {
    wanted[axis] = maximum(x.dim(axis), 1);
    added[axis] = wanted[axis] - x.dim(axis);
  }
  // The spare row of the layer before serves again.
  const Node* cut = must_be_zeros ? nullptr : x.made_by(Builtin::Slice);
  if (cut && cut->data().shape() == wanted && is_all(cut->starts(), 0)) return cut->data();
  return pad(x, zeros(x.rank()), added);
}

/// A result that is empty at every size needs only its shape. ADD and MUL crash on an empty
/// constant.
inline Value always_empty(Node& node) {
  const Value y = node.output();
  if (node.primitive->axes != AxisRule::Elementwise || y.size() != 0) return {};
  return reshape(empty_list_like(y), y.shape());
}

/// See may_broadcast_to_nothing().
inline Value guarded_broadcast(const Node& node) {
  Graph& graph = node.graph();
  Value x = with_rank(node.data(), node.output().rank());
  Shape shape = node.output().shape();
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (try_exclude_empty(graph, shape[axis])) continue;
    shape[axis] = maximum(shape[axis], 1);
    if (!try_exclude_empty(graph, x.dim(axis))) x = with_one_row_at_least(x, {axis}, false);
  }
  if (shape == node.output().shape()) return {};
  const Value y = emit_like(node, {x, dim_list(graph, shape)}, shaped_like(node.output(), shape));
  return slice(y, zeros(y.rank()), node.output().shape());
}

/// The same on flattened tensors, whose pad and slice are within every limit on ranks. That is
/// right because a tensor that gains a row had no elements.
inline Value guarded_flat_broadcast(Node& node) {
  if (!may_broadcast_to_nothing(node)) return {};
  Graph& graph = node.graph();
  const auto filled = [&](Shape shape) {
    for (Dim& size : shape) size = try_exclude_empty(graph, size) ? size : maximum(size, 1);
    return shape;
  };
  const Value x = node.data();
  const Shape from = filled(x.shape());
  const Shape to = filled(node.output().shape());
  const Value rows =
      from == x.shape() ? x : reshape(pad_axis(flatten(x), 0, 0, product(from) - x.size()), from);
  const Value y = emit_like(node, {rows, dim_list(graph, to)}, shaped_like(node.output(), to));
  return reshape(slice_axis(flatten(y), 0, 0, node.output().size()), node.output().shape());
}

/// Up to LiteRT 2.19, TOPK_V2 aborts where it is to keep nothing (kernels/topk_v2.cc).
inline void guard_top_k(Node& node) {
  const Value x = node.data();
  const int last = x.rank() - 1;
  const Dim count = node.output().dim(last);
  if (try_exclude_empty(node.graph(), count)) return;
  const bool needs_row = !try_exclude_empty(node.graph(), x.dim(last));
  // A call that would keep the spare element asks for one more, and so fails.
  const bool may_keep_spare = needs_row && !surely_at_most(count, x.dim(last));
  const Dim excess = may_keep_spare ? one_if_less(x.dim(last), minimum(count, 1)) : 0;
  const Ranking ranking =
      top_k(needs_row ? with_one_row_at_least(x, {last}, false) : x, maximum(count, 1) + excess);
  replace(node, {slice_axis(ranking.values, last, 0, count),
                 slice_axis(ranking.positions, last, 0, count)});
}

inline Value guarded(Node& node) {
  if (node.is(Builtin::TopK)) guard_top_k(node);
  if (const Value empty = always_empty(node)) return empty;
  if (node.is(Builtin::BroadcastTo)) return guarded_broadcast(node);
  const EmptyAxis kind = fragile_axis(node);
  const Span<Value> inputs = node.graph().arena.copy(node.inputs);
  const bool sums_padding = is_any_of(node, {Builtin::Sum, Builtin::BatchMatMul});
  Shape shape = node.output().shape();
  for (int i = 0; i < inputs.size(); ++i) {
    const Axes axes = endangered_axes(node, i);
    if (axes.empty()) continue;
    inputs[i] = with_one_row_at_least(inputs[i], axes, sums_padding);
    // The axes of a product's result come from both operands.
    const bool fills_every_axis = kind == EmptyAxis::Any;
    for (const int axis : fills_every_axis ? all_axes(shape.size()) : axes) {
      if (!try_exclude_empty(node.graph(), shape[axis])) shape[axis] = maximum(shape[axis], 1);
    }
  }
  if (same_elements(inputs, node.inputs)) return {};
  if (node.is(Builtin::ResizeBilinear)) inputs[1] = dim_list(node.graph(), {shape[1], shape[2]});
  if (node.is(Builtin::TransposeConv)) inputs[0] = dim_list(node.graph(), shape);
  const Value y = emit_like(node, inputs, shaped_like(node.output(), shape));
  return slice(y, zeros(y.rank()), node.output().shape());
}

/// A decoder attends to the keys and values of its encoder, which come as inputs. A guard would
/// copy them all for each token, a fifth of the time of Whisper's. So their length counts as work.
inline void mark_attended_inputs(Graph& graph) {
  constexpr int64_t kLeastWidth = 256;  // Narrower ones cost little to copy.
  const Span<bool> is_lane = graph.arena.array<bool>(graph.symbols.count);
  for (const Node* node : graph.main.nodes) {
    const bool has_lanes = node->is(Builtin::Softmax) || node->is(Builtin::BatchMatMul);
    const Atom* length = has_lanes ? as_atom(node->data().dim(-1)) : nullptr;
    if (!length) continue;
    is_lane[length->id] |= node->is(Builtin::Softmax);
    const Value values = node->input(1);
    if (!values || values->producer || !is_lane[length->id]) continue;
    int64_t width = 1;
    for (const Dim size : values.shape()) width *= size.is_known() ? size.number() : 1;
    if (width >= kLeastWidth) mark_as_workload(node->data().dim(-1));
  }
}

}  // namespace guard_empty

namespace passes {

struct GuardEmptyTensors : Pass {
  static constexpr std::string_view name = "GuardEmptyTensors";

  static void run(Graph& graph) {
    if (graph.symbols.count == 0 || !graph.backend().has_open_sizes()) return;
    guard_empty::mark_attended_inputs(graph);
    apply_lowering(graph, &guard_empty::guarded);
  }
};

/// For the broadcasts that LegalizeRanks makes.
struct GuardLateBroadcasts : Pass {
  static constexpr std::string_view name = "GuardLateBroadcasts";

  static void run(Graph& graph) {
    if (graph.symbols.count > 0 && graph.backend().has_open_sizes())
      apply_lowering(graph, &guard_empty::guarded_flat_broadcast);
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END
