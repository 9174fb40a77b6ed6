// Gives the kernels less to do: fewer layers, fewer copies between them, and no idle guards.
#pragma once

#include "onnx2lite/analysis/ranges.hpp"
#include "onnx2lite/backends/xnnpack/branches.hpp"
#include "onnx2lite/backends/xnnpack/pool_border.hpp"
#include "onnx2lite/backends/xnnpack/shuffles.hpp"
#include "onnx2lite/passes/pass.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace spare_work {

/// By signs alone, which no rounding upsets. An upper bound may be there to catch just that.
inline Value drop_idle_floor(Node& node) {
  const bool is_floor = node.is(Builtin::Relu) || (node.is(Builtin::Maximum) &&
                                                   uniform_number(node.inputs[1]).value_or(1) <= 0);
  const Value x = node.input(0);
  return is_floor && x.type() == Type::Float32 && x.shape() == node.output().shape() &&
                 is_never_negative(x)
             ? x
             : Value();
}

}  // namespace spare_work

namespace passes {

struct SpareWork : Pass {
  static constexpr std::string_view name = "SpareWork";
  static constexpr Stage stage = Stage::Speed;

  static void run(Graph& graph) {
    if (!graph.backend().runs_on_xnnpack) return;
    apply_rules(graph, {Rule{"merge_summed_layers", branches::merge_summed_layers},
                        Rule{"drop_idle_floor", spare_work::drop_idle_floor},
                        Rule{"pool_without_pad", pool_border::pool_without_pad}});
    const branches::SplitLayers split(graph);
    const branches::ThinHeads heads(graph);
    rewrite(graph, [&](Node& node) {
      if (try_rule(node, "split_layer", [&] { return split.part(node); }) ||
          try_rule(node, "merge_thin_heads", [&] { return heads.merged(node); }))
        count_pattern(graph);
    });
    fold_shuffles(graph);
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
