// Equal slices of one tensor become one SPLIT.
#pragma once

#include "onnx2lite/passes/fuse/pads.hpp"
#include "onnx2lite/passes/pass.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace passes {

struct MergeSlices : Pass {
  static constexpr std::string_view name = "MergeSlices";
  static constexpr Rule kFirstRules[] = {fuse::kSamePadding, kMergeViews};
  static constexpr Rule kMerge{"merge_slices", "Makes one SPLIT of the equal slices of a tensor",
                               pattern::op(Builtin::Slice).allowing(pattern::kAnyNode)};
  static constexpr Rules rules[] = {kFirstRules, kMerge};

  static void run(Graph& graph) {
    apply_rules(graph, kFirstRules);
    TensorMap<Cut> cuts(graph);
    for_each_node(graph.main, [&](const Node& node) {
      const Cut cut = cut_of(node);
      if (cut.count == 0) return;
      Cut& known = cuts[node.data()];
      if (known.count == 0 || (known.axis == cut.axis && known.count == cut.count))
        known = {cut.axis, cut.count, cut.part, known.seen | 1 << cut.part};
    });
    apply_rule(graph, kMerge, [&](const Match& m) {
      const Cut cut = cut_of(m.root());
      const Cut all = cuts.get(m.root().data());
      const bool is_same_cut = cut.count != 0 && all.axis == cut.axis && all.count == cut.count;
      return is_same_cut && all.seen == (1 << cut.count) - 1 ? part_of_split(m.root(), cut)
                                                             : Value();
    });
  }

 private:
  struct Cut {
    int axis = 0;
    int count = 0;
    int part = 0;
    int seen = 0;  ///< A bit for each part.
  };

  /// Each slice emits the same SPLIT, and the twins merge.
  static Value part_of_split(const Node& slice, const Cut& cut) {
    Graph& graph = slice.graph();
    const Span<TensorInfo> parts = graph.arena.array<TensorInfo>(cut.count, *slice.output());
    Node& split = new_node(graph, kSplit, {dim_scalar(graph, cut.axis), slice.data()}, parts,
                           {{option::kNumSplits, cut.count}});
    return emit(split)[cut.part];
  }

  /// Which of how many equal parts a slice is, if a SPLIT can make it.
  static Cut cut_of(const Node& node) {
    constexpr int kMostParts = 4;  // XNNPACK's limit in LiteRT 2.19.
    if (!node.is(Builtin::Slice) || !node.starts().is_constant() || worked_axes(node).size() != 1)
      return {};
    const Value x = node.data();
    const int axis = worked_axes(node)[0];
    const std::optional<Dim> count = exact_quotient(x.dim(axis), node.output().dim(axis));
    const std::optional<Dim> part =
        exact_quotient(dims_in(node.starts())[axis], node.output().dim(axis));
    if (!count || !part || !x.dim(axis).is_known() || count->number() > kMostParts) return {};
    if (!KernelLimits(kSplit, node.graph()).takes(x) || x.rank() > rank_limit(kSplit, node.graph()))
      return {};
    return {axis, static_cast<int>(count->number()), static_cast<int>(part->number())};
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
