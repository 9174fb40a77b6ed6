// Keeps a quantized model on integers, and quantizes a float one from its measured ranges.
// See docs/quantization.md.
#pragma once

#include "onnx2lite/ir/settings.hpp"
#include "onnx2lite/passes/fold_affine.hpp"
#include "onnx2lite/quantization/integer_kernels.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace quantizing {

inline bool is_calibrated(const Graph& graph) { return graph.options.quantize >= Quantize::Int8; }

/// The same in operators that have integer kernels.
inline Value integer_spelling(Node& node) {
  const Value x = node.input(0);
  if (node.output().type() != Type::Float32 || node.activation() != Activation::None) return {};
  if (node.is(Builtin::Neg)) return x * -1;
  if (node.is(Builtin::Div) && node.inputs[1].is_constant()) return x * (1 / node.inputs[1]);
  if (!node.graph().options.integer_only) return {};
  const Node* root = node.is(Builtin::Div) ? node.inputs[1].made_by(Builtin::Sqrt) : nullptr;
  return root ? x * rsqrt(root->inputs[0]) : node.is(Builtin::Square) ? x * x : Value();
}

/// The 1x1 depthwise convolution that a BatchNormalization has become, or null.
inline const Node* normalization_of(const Node* node) {
  const bool matches = node && node->is(Builtin::DepthwiseConv2D) &&
                       affine::has_constant_weights(*node) && !is_encoded(node->inputs[1]) &&
                       node->inputs[1].size() == node->inputs[0].dim(3) &&
                       node->inputs[0].shape() == node->output().shape();
  return matches && node->inputs[0].made_by(Builtin::Dequantize) ? node : nullptr;
}

/// Takes a normalization into the convolution before the rounding that precedes it.
inline void fold_across_rounding(Node& node, Targets& targets) {
  const Node* widening =
      normalization_of(&node) ? only_from(node.inputs[0], Builtin::Dequantize) : nullptr;
  const Node* rounding = widening ? only_from(widening->inputs[0], Builtin::Quantize) : nullptr;
  const Value sums = rounding ? rounding->inputs[0] : Value();
  if (!sums || sums->uses > 1 || !sums->producer) return;
  const Range range = Grid::of(rounding->output()).range();
  if (range.low == 0 || range.high == 0) return;  // The rounding stands for an activation.
  const Value folded =
      affine::with_step_after(*sums->producer, {{}, flatten(node.inputs[1]), node.inputs[2]}, true);
  if (!folded) return;
  set_option(*folded->producer, "activation", node.activation());
  targets.set_range(folded, bound_of(node, [&](Value x) { return targets.range_of(x); }));
  warn(node.graph(), WarningCode::PrecisionLost,
       {"folded into the operator before it, whose own rounding and saturation are dropped"});
  replace(node, folded);
}

/// Operators whose inner values are statistics, coordinates or angles.
inline constexpr const char* kDelicate =
    "LayerNormalization InstanceNormalization GroupNormalization RMSNormalization "
    "SimplifiedLayerNormalization SkipLayerNormalization SkipSimplifiedLayerNormalization "
    "EmbedLayerNormalization MeanVarianceNormalization LpNormalization LRN GridSample AffineGrid "
    "RoiAlign DeformConv NonMaxSuppression DFT STFT Erf Mish Softplus";

inline void keep_float(Graph& graph) {
  Vector<std::string_view> names(graph.arena);
  for (const Origin* origin : graph.origins) names.append({origin->name, origin->op_type});
  for (const std::string& name : graph.options.keep_float)
    require_known(graph, "node or operator type", name, names);
  for_each_node(graph.main, [&](Node& node) {
    if (!node.origin || node.is(Builtin::Transpose)) return;
    const auto is_meant = [&](const std::string& name) {
      return name == node.origin->name || name == node.origin->op_type;
    };
    if (any_of(graph.options.keep_float, is_meant)) node.note = "--keep-float asks for it";
    if (!graph.options.integer_only && is_calibrated(graph) &&
        has_word(kDelicate, node.origin->op_type)) {
      node.note =
          "it is composed of steps that lose too much in integers; --integer-only quantizes them";
    }
  });
}

/// The parts of a joined output share one scale, which is too coarse for those with small values.
inline void warn_of_mixed_ranges(Graph& graph, Targets& targets) {
  constexpr double kHarmfulRatio = 16;
  for (int i = 0; i < graph.main.outputs.size(); ++i) {
    Value y = graph.main.outputs[i];
    while (y.made_by(Builtin::Reshape) || y.made_by(Builtin::Transpose)) y = y->producer->inputs[0];
    const Node* join = y.made_by(Builtin::Concatenation);
    if (!join || !any_of(join->inputs, [&](Value x) {
          return !x->constant &&
                 targets.range_of(x).magnitude() * kHarmfulRatio < targets.range_of(y).magnitude();
        }))
      continue;
    warn(graph, WarningCode::MixedRanges,
         {"the output ", Quoted{graph.output_ports[i].name},
          " joins values of very different ranges, and the small ones lose most of their "
          "precision; use --split-outputs"});
  }
}

inline void calibrate(Graph& graph, Targets& targets) {
  if (!graph.options.calibration)
    refuse(graph.arena, ErrorCode::InvalidOption,
           {"quantizing activations needs sample inputs; give --calibration"});
  const Span<Range> ranges = graph.arena.array<Range>(graph.tensor_count);
  graph.options.calibration->measure(graph, ranges, targets.type() == Type::Int8 ? 255 : 65535);
  prune(graph);
  for (const Value x : graph.main.inputs) targets.set_range(x, ranges[x->id]);
  for_each_node(graph.main, [&](const Node& node) {
    for (const Value y : node.outputs) targets.set_range(y, ranges[y->id]);
    for (const Block* body : node.bodies) {
      for (const Value x : body->inputs) targets.set_range(x, ranges[x->id]);
    }
  });
  for (const State& state : states_of(graph)) {
    const Value x = graph.main.inputs[state.input];
    const Value y = graph.main.outputs[state.output];
    const Range range = targets.range_of(x).with(targets.range_of(y));
    if (x.type() != Type::Float32 || !range.is_known()) continue;
    for (const Value end : {x, y})
      targets.pin(end, Grid::covering(graph.arena, range, targets.type()));
  }
  warn_of_mixed_ranges(graph, targets);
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
    found |= is_any_of(node, {Builtin::Quantize, Builtin::Dequantize, Builtin::Relabel}) ||
             (node.is(Builtin::Gather) && is_encoded(node.inputs[0]));
  });
  return found;
}

}  // namespace quantizing

namespace passes {

/// The chain DequantizeLinear, BatchNormalization, PRelu, QuantizeLinear is three operators by
/// now, and a PRELU. This only counts them.
struct NormalizationChains {
  static constexpr std::string_view name = "NormalizationChains";

  static void run(Graph& graph) {
    for_each_node(graph.main, [&](const Node& node) {
      const Node* prelu =
          node.is(Builtin::Quantize) ? node.inputs[0].made_by(Builtin::Prelu) : nullptr;
      const Node* before = prelu ? prelu->inputs[0]->producer : nullptr;
      if (before && before->origin && before->origin->op_type == "BatchNormalization")
        count_pattern(graph, quantizing::normalization_of(before));
    });
  }
};

struct FuseQuantized {
  static constexpr std::string_view name = "FuseQuantized";

  static void run(Graph& graph) {
    using namespace quantizing;
    const Options& options = graph.options;
    const bool is_forced = options.integer_only || is_calibrated(graph);
    if (!is_forced && !has_rounding(graph)) return;
    apply_rules(graph, {converting::carry_labels, converting::shorten});
    if (is_forced) apply_rules(graph, {integer_spelling});
    Targets targets(graph, options.quantize == Quantize::Int16x8 ? Type::Int16
                           : is_forced                           ? Type::Int8
                                                                 : Type::Undefined);
    keep_float(graph);
    if (is_calibrated(graph)) {
      calibrate(graph, targets);
    } else if (is_forced) {
      rewrite(graph, [&](Node& node) { fold_across_rounding(node, targets); });
    }
    for (int i = 0; is_forced && i < graph.main.inputs.size(); ++i) {
      const Grid grid = pinned_grid(graph, i, targets.type());
      if (grid) targets.set_range(graph.main.inputs[i], grid.range());
      if (grid && size_of(grid.type) == size_of(targets.type()))
        targets.pin(graph.main.inputs[i], grid.as(graph.arena, Type::Int8));
    }
    if (is_forced) targets.bound_ranges();
    use_integer_kernels(graph, targets);
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
