// Keeps a quantized model on integers, and quantizes a float one from its measured ranges.
// See docs/quantization.md.
#pragma once

#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/passes/quantize/calibrate.hpp"
#include "onnx2lite/passes/quantize/integer_kernels.hpp"
#include "onnx2lite/passes/quantize/normalization_chains.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace fuse_quantized {

/// The same in operators that have integer kernels.
inline Value integer_spelling(Node& node) {
  const Value x = node.input(0);
  if (node.output().type() != Type::Float32 || node.activation() != Activation::None) return {};
  if (node.is(Builtin::Neg)) return x * -1;
  if (node.is(Builtin::Div) && node.inputs[1].is_constant()) return x * (1 / node.inputs[1]);
  if (!node.graph().options.integer_only) return {};
  const Node* root = node.is(Builtin::Div) ? node.inputs[1].made_by(Builtin::Sqrt) : nullptr;
  if (root) return x * rsqrt(root->inputs[0]);
  return node.is(Builtin::Square) ? x * x : Value();
}

/// The grid that Options::input_scales gives an input, in the type that it is to have.
inline Grid pinned_grid(Graph& graph, int input, Type otherwise) {
  const ScaleAndZeroPoint* pinned =
      setting_for(graph.options.input_scales, graph.input_ports[input].name);
  if (!pinned || graph.main.inputs[input].type() != Type::Float32) return {};
  const Type* asked = setting_for(graph.options.input_types, graph.input_ports[input].name);
  const Type type = asked && is_integer(*asked) ? *asked : otherwise;
  const int64_t zero = pinned->zero_point;
  if (!(pinned->scale > 0) || !std::isnormal(pinned->scale) || zero < lowest_integer(type) ||
      zero > highest_integer(type) || (type == Type::Int16 && zero != 0)) {
    refuse(graph.arena, ErrorCode::InvalidOption,
           {"the scale ", pinned->scale, " and zero point ", zero, " do not suit ", type});
  }
  return {type, per_tensor(graph.arena, pinned->scale, pinned->zero_point)};
}

inline bool has_rounding(const Graph& graph) {
  bool found = false;
  for_each_node(graph.main, [&](const Node& node) {
    found |= node.has(Trait::kSetsScale) || node.is(Builtin::Dequantize) ||
             (node.is(Builtin::Gather) && is_encoded(node.inputs[0]));
  });
  return found;
}

}  // namespace fuse_quantized

namespace passes {

struct FuseQuantized : Pass {
  static constexpr std::string_view name = "FuseQuantized";
  static constexpr Stage stage = Stage::Quantize;
  static constexpr int serves = Service::kIntegerKernels;

  static void run(Graph& graph) {
    using namespace fuse_quantized;
    const Options& options = graph.options;
    const bool is_calibrated = needs_calibration(options.quantize);
    const bool is_forced = options.integer_only || is_calibrated;
    if (!is_forced && !has_rounding(graph)) return;
    apply_rules(graph, {chains::kCarryLabels, chains::kShorten});
    if (is_forced) apply_rules(graph, {Rule{"integer_spelling", integer_spelling}});
    const Type type = options.quantize == Quantize::Int16x8 ? Type::Int16 : Type::Int8;
    GridChoice grids(graph, is_forced ? type : Type::Undefined);
    if (is_calibrated) {
      calibrate(graph, grids);
    } else if (is_forced) {
      rewrite(graph, [&](Node& node) {
        try_rule(node, "fold_across_rounding", [&] { return fold_across_rounding(node, grids); });
      });
    }
    for (int i = 0; is_forced && i < graph.main.inputs.size(); ++i) {
      const Grid grid = pinned_grid(graph, i, grids.type());
      if (grid) grids.set_range(graph.main.inputs[i], grid.range());
      if (grid && size_of(grid.type) == size_of(grids.type()))
        grids.pin(graph.main.inputs[i], grid.as(graph.arena, Type::Int8));
    }
    if (is_forced) grids.bound_ranges();
    use_integer_kernels(graph, grids);
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
