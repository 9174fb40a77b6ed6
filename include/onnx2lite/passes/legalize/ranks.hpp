// Brings each node within its kernel's rank, by merging axes or working on one at a time.
#pragma once

#include "onnx2lite/ir/kernel_limits.hpp"
#include "onnx2lite/passes/legalize/slopes.hpp"
#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/passes/schedule/finish.hpp"
#include "onnx2lite/primitives/gather.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace legalize_ranks {

/// Merges neighbours along which the same operands broadcast.
inline void merge_elementwise(Node& node, int limit) {
  Graph& graph = node.graph();
  const Shape whole = node.output().shape();
  const Span<Value> inputs = graph.arena.copy(node.inputs);
  const auto pattern = [&](int axis) {
    int bits = 0;
    for (const Value x : inputs) {
      const Dim dim = padded_to(x.shape(), whole.size())[axis];
      if (dim != 1 && dim != whole[axis]) return -1 - axis;  // Only the runtime knows.
      bits = bits * 2 + (dim == 1 ? 0 : 1);
    }
    return bits;
  };
  Axes starts;
  for (int expanded = 0;; ++expanded) {
    starts = {};
    for (int axis = 0; axis < whole.size(); ++axis) {
      if (whole[axis] != 1 && (starts.empty() || pattern(axis) != pattern(starts.back())))
        starts.push_back(axis);
    }
    if (starts.size() <= limit || expanded == inputs.size()) break;
    inputs[expanded] = broadcast_to(inputs[expanded], whole);
  }
  const auto merged = [&](const Shape& shape) {
    Shape result;
    for (int i = 0; i < starts.size(); ++i)
      result.push_back(
          product(padded_to(shape, whole.size())
                      .range(starts[i], i + 1 < starts.size() ? starts[i + 1] : whole.size())));
    return result;
  };
  for (Value& x : inputs) x = reshape(x, merged(x.shape()));
  replace(node, reshape(emit_like(node, inputs, shaped_like(node.output(), merged(whole))), whole));
}

inline Shape merged_around(const Shape& shape, int axis, bool is_last) {
  const Shape front{product(shape.first(axis)), shape[axis]};
  return is_last ? front : front + Shape{product(shape.from(axis + 1))};
}

inline void axis_by_axis(Node& node) {
  const Shape whole = node.output().shape();
  const bool is_last = node.primitive->axes == AxisRule::LastAxis;
  Span<Value> current = node.graph().arena.copy(node.inputs);
  Span<Value> results;
  Shape shape = node.data().shape();
  for (const int axis : worked_axes(node)) {
    const Span<Value> inputs = node.graph().arena.copy(current);
    for (int i = 0; i < inputs.size(); ++i) {
      if (has_node_axes(node, i))
        inputs[i] = reshape(inputs[i], merged_around(inputs[i].shape(), axis, is_last));
    }
    shape[axis] = whole[axis];
    results = node.graph().arena.copy(emit_rearranged(node, inputs,
                                                      Axes{-1, axis, -1}.first(is_last ? 2 : 3),
                                                      merged_around(shape, axis, is_last)));
    for (Value& y : results) y = reshape(y, shape);
    current[0] = results[0];
  }
  replace(node, results);
}

/// Moves the axes into position one by one, each by a transpose of rank 4.
inline Value stepwise_transpose(Value x, const Axes& permutation, int limit) {
  const Shape whole = pick(x.shape(), permutation);
  for (Shuffle rest = simplest_shuffle(x.shape(), permutation);;) {
    if (rest.shape.size() <= limit)
      return reshape(transpose(reshape(x, rest.shape), rest.permutation), whole);
    const int target = rest.permutation[0] == 0 ? 1 : 0;
    const int axis = rest.permutation[target];
    const Shape& s = rest.shape;
    x = transpose(reshape(x, {product(s.first(target)), product(s.range(target, axis)), s[axis],
                              product(s.from(axis + 1))}),
                  {0, 2, 1, 3});
    const Axes moved = moving_axis(s.size(), axis, target);
    rest = simplest_shuffle(pick(s, moved), pick(inverse(moved), rest.permutation));
  }
}

inline Value merge_batches(Node& node) {
  const Shape whole = node.output().shape();
  const Shape batch = whole.first(whole.size() - 2);
  const auto merged = [&](Value x) {
    const Shape matrix = x.shape().from(x.rank() - 2);
    return reshape(broadcast_to(x, batch + matrix), Shape{product(batch)} + matrix);
  };
  const Shape shape = Shape{product(batch)} + whole.from(batch.size());
  return reshape(
      emit_like(node, {merged(node.lhs()), merged(node.rhs())}, shaped_like(node.output(), shape)),
      whole);
}

/// How many of its inputs one join may have.
inline int most_joined(const Node& node) {
  const Graph& graph = node.graph();
  if (graph.backend().most_joined_tensors != INT_MAX) return graph.backend().most_joined_tensors;
  // XNNPACK in LiteRT 2.19 takes 5. Staying within it is worth one more stage, but not two.
  constexpr int kMostInOldXnnpack = 5;
  const bool is_worth_a_stage = node.inputs.size() <= kMostInOldXnnpack * kMostInOldXnnpack;
  return graph.conversion.oldest_release != INT_MAX && is_worth_a_stage ? kMostInOldXnnpack
                                                                        : INT_MAX;
}

inline bool join_in_stages(Node& node) {
  const int most = most_joined(node);
  if (node.inputs.size() <= most) return false;
  const int axis = node.option(option::kAxis).integer();
  Vector<Value> parts(node.graph().arena);
  for (int i = 0; i < node.inputs.size(); i += most)
    parts.push_back(
        concat(node.inputs.from(i).first(std::min(most, node.inputs.size() - i)), axis));
  replace(node, concat(parts, axis));
  return true;
}

inline bool legalize(Node& node) {
  const KernelLimits kernel(node);
  const int limit = rank_limit(node);
  const AxisRule rule = node.primitive->axes;
  if (rule == AxisRule::Join && join_in_stages(node)) return true;
  if (!kernel.exists() || node.kernel().has(Quirk::kIgnoresAxes) || highest_rank(node) <= limit)
    return false;
  if (node.is(Builtin::BatchMatMul)) {
    replace(node, merge_batches(node));
  } else if (rule == AxisRule::Transpose) {
    replace(node, stepwise_transpose(node.data(), axes_in(node.permutation()), limit));
  } else if (rule == AxisRule::Elementwise) {
    merge_elementwise(node, limit);
  } else if (rule != AxisRule::Fixed) {
    axis_by_axis(node);
  }
  return node.is_replaced;
}

/// `replace_node` says whether it did. What it emits may be over a limit itself.
inline void sweep_until_settled(Graph& graph, FunctionRef<bool(Node&)> replace_node) {
  constexpr int kMostSweeps = 8;
  bool has_changed = true;
  for (int sweep = 0; has_changed && sweep < kMostSweeps; ++sweep) {
    has_changed = false;
    rewrite(graph, [&](Node& node) {
      if (merge_reshapes(node) || !replace_node(node)) return;
      has_changed = true;
      count_pattern(graph);
    });
  }
}

}  // namespace legalize_ranks

namespace passes {

struct LegalizeRanks : Pass {
  static constexpr std::string_view name = "LegalizeRanks";

  static void run(Graph& graph) {
    legalize_ranks::sweep_until_settled(graph, &legalize_ranks::legalize);
    if (is_for_old_release(graph)) apply_lowering(graph, &slopes_by_channel);
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
