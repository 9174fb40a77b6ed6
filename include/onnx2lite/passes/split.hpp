// Equal slices become one SPLIT, and grouped convolutions several plain ones.
#pragma once

#include "onnx2lite/passes/fuse.hpp"

ONNX2LITE_DETAIL_BEGIN

inline constexpr Primitive kSplit = Primitive{Builtin::Split}.with_options(35, "num_splits:i");

namespace passes {

struct MergeSlices {
  static constexpr std::string_view name = "MergeSlices";

  static void run(Graph& graph) {
    apply_rules(graph, {fusing::same_padding, merge_views});
    const Span<Cut> cuts = graph.arena.array<Cut>(graph.tensor_count);
    for_each_node(graph.main, [&](const Node& node) {
      const Cut cut = cut_of(node);
      if (cut.count == 0) return;
      Cut& known = cuts[node.inputs[0]->id];
      if (known.count == 0 || (known.axis == cut.axis && known.count == cut.count))
        known = {cut.axis, cut.count, cut.part, known.seen | 1 << cut.part};
    });
    rewrite(graph, [&](Node& node) {
      const Cut cut = cut_of(node);
      const Value x = node.input(0);
      const Cut all = cut.count > 0 && x->id < cuts.size() ? cuts[x->id] : Cut();
      if (all.count == 0 || all.axis != cut.axis || all.count != cut.count ||
          all.seen != (1 << cut.count) - 1)
        return;
      const Span<TensorInfo> parts = graph.arena.array<TensorInfo>(cut.count, *node.output());
      replace(node, emit(new_node(graph, kSplit, {dim_scalar(graph, cut.axis), x}, parts,
                                  {cut.count}))[cut.part]);
      count_pattern(graph);
    });
  }

 private:
  struct Cut {
    int axis = 0;
    int count = 0;
    int part = 0;
    int seen = 0;  ///< A bit for each part.
  };

  static Cut cut_of(const Node& node) {
    constexpr int kMostParts = 4;  // XNNPACK's limit in LiteRT 2.19.
    if (!node.is(Builtin::Slice) || !node.inputs[1].is_constant() || worked_axes(node).size() != 1)
      return {};
    const Value x = node.inputs[0];
    const int axis = worked_axes(node)[0];
    const std::optional<Dim> count = exact_quotient(x.dim(axis), node.output().dim(axis));
    const std::optional<Dim> part =
        exact_quotient(dims_in(node.inputs[1])[axis], node.output().dim(axis));
    const KernelLimits kernel(Builtin::Split, node.graph().options.target);
    if (!count || !part || !x.dim(axis).is_known() || count->number() > kMostParts ||
        !kernel.takes(x) || x.rank() > std::min(kernel.rank(), preferred_rank(node.graph())))
      return {};
    return {axis, static_cast<int>(count->number()), static_cast<int>(part->number())};
  }
};

struct SplitGroups {
  static constexpr std::string_view name = "SplitGroups";

  static void run(Graph& graph) {
    const Target target = graph.options.target;
    if (!graph.options.group_conv || target == Target::EdgeTpu ||
        oldest_release(graph) < release_of(Builtin::Conv2D, 6))
      apply_rules(graph, {split});
  }

 private:
  static Value split(Node& node) {
    if (!node.is(Builtin::Conv2D) || node.inputs[0].dim(3) == node.inputs[1].dim(3)) return {};
    const int64_t groups = node.inputs[0].dim(3).number() / node.inputs[1].dim(3).number();
    const Value y = node.output();
    const Span<Value> parts = node.graph().arena.array<Value>(groups);
    for (int i = 0; i < groups; ++i) {
      parts[i] = emit_like(
          node,
          {equal_part(node.inputs[0], 3, i, groups), equal_part(node.inputs[1], 0, i, groups),
           equal_part(node.inputs[2], 0, i, groups)},
          shaped_like(y, y.shape().with(3, floor_div(y.dim(3), groups))));
    }
    return concat(parts, 3);
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
