// Keeps a quantized model on integers, and quantizes a float one from its measured ranges.
// See docs/quantized-models.md.
#pragma once

#include "onnx2lite/ir/equal_constants.hpp"
#include "onnx2lite/passes/fuse/affine.hpp"
#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/passes/quantize/exact_values.hpp"
#include "onnx2lite/passes/quantize/int16_regions.hpp"
#include "onnx2lite/passes/quantize/integer_kernels.hpp"
#include "onnx2lite/passes/quantize/mixed_outputs.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace fuse_quantized {
using namespace pattern;

inline Value integer_spelling(Node& node) {
  if (node.precision == Precision::Exact) return {};
  const Value x = node.lhs();
  if (node.is(Builtin::Neg)) return x * -1;
  if (node.is(Builtin::Div) && node.rhs().is_constant()) return x * (1 / node.rhs());
  if (!node.graph().options().integer_only) return {};
  if (!node.is(Builtin::Div)) return node.is(Builtin::Square) ? x * x : Value();
  if (const Node* root = node.rhs().made_by(Builtin::Sqrt)) return x * rsqrt(root->data());
  if (node.precision == Precision::Int16) return {};  // See int16::quotient().
  return x.is_constant() && x.size() == 1 ? Value() : x * (1 / node.rhs());
}

/// Integers have neither a last bit nor an infinity to keep.
inline constexpr Rule kIntegerSpelling{
    "integer_spelling",
    "Writes negations, quotients and squares as products, which have integer kernels",
    op(Trait::kMonotone).allowing(kKeptRoundings | kKeptInfinity), integer_spelling};

/// A BatchNormalization between two roundings, as face recognizers have it. It has become a 1x1
/// depthwise convolution.
inline constexpr Rule kFoldAcrossRounding{
    "fold_across_rounding",
    "Folds a normalization across a rounding into a layer, with `--integer-only`",
    op(Builtin::DepthwiseConv2D,
       {op(Builtin::Dequantize, {op(Builtin::Quantize, {any_op().as(X)}).as(Y)})})
        .allowing(kAnyElements)
        .root_allowing(kFusedActivation)};

inline Value fold_across_rounding(const Match& m, QuantizationPlan& plan) {
  Node& node = m.root();
  const Value x = node.data();
  const bool has_float_weights = affine::has_constant_weights(node) && !is_encoded(node.weights());
  const bool is_pointwise = node.weights().size() == x.dim(3) && x.shape() == m.result().shape();
  if (!has_float_weights || !is_pointwise || node.precision == Precision::Int16) return {};
  const Range range = QParams::of(m[Y]).range();
  if (range.low == 0 || range.high == 0) return {};  // The rounding stands for an activation.
  const Value folded =
      affine::with_step_after(m.node(X), {{}, flatten(node.weights()), node.bias()}, true);
  if (!folded) return {};
  set_option(*folded->producer, option::kActivation, node.activation());
  plan.set_range(folded, range_from_operands(node, [&](Value v) { return plan.range_of(v); }));
  warn(node.graph(), WarningCode::PrecisionLost,
       {"folded into the operator before it, whose own rounding and saturation are dropped"});
  return folded;
}

/// Pins the scales that the interface needs, once the ranges are known.
inline void pin_interface(Graph& graph, QuantizationPlan& plan) {
  for (int i = 0; plan.has_int16_nodes && i < graph.main.inputs.size(); ++i) {
    const Value x = graph.main.inputs[i];
    const Type* asked = converted_type(graph.options().input_types, graph.input_ports[i].name);
    if (asked && size_of(*asked) == 1 && x.type() == Type::Float32)
      plan.pin(x, plan.chosen(x, Type::Int8));
  }
  for (const State& state : states_of(graph)) {
    const Value x = graph.main.inputs[state.input];
    const Value y = graph.main.outputs[state.output];
    const Range range = plan.range_of(x).with(plan.range_of(y));
    if (x.type() != Type::Float32 || !range.is_finite()) continue;
    for (const Value end : {x, y})
      plan.pin(end, QParams::covering(graph.arena, range, plan.type()));
  }
  keep_mixed_outputs_float(graph, plan);
}

/// What Options::input_scales gives an input, in the type that it is to have.
inline QParams pinned_qparams(Graph& graph, int input, Type otherwise) {
  const ScaleAndZeroPoint* pinned =
      setting_for(graph.options().input_scales, graph.input_ports[input].name);
  if (!pinned || graph.main.inputs[input].type() != Type::Float32) return {};
  const Type* asked = converted_type(graph.options().input_types, graph.input_ports[input].name);
  const Type type = asked && is_integer(*asked) ? *asked : otherwise;
  const int64_t zero = pinned->zero_point;
  const bool is_scale = pinned->scale > 0 && std::isnormal(pinned->scale);
  const bool zero_fits = type == Type::Int16
                             ? zero == 0
                             : zero >= lowest_integer(type) && zero <= highest_integer(type);
  if (!is_scale || !zero_fits) {
    refuse(graph.arena, ErrorCode::InvalidOption,
           {"the scale ", pinned->scale, " and zero point ", zero, " do not suit ", type});
  }
  return {type, per_tensor(graph.arena, pinned->scale, pinned->zero_point)};
}

/// Layers with the same weights, as the steps of an unrolled loop, each have a view of those. They
/// are to be rounded once.
inline void share_equal_weights(Graph& graph) {
  HashSet<Tensor> known(graph.arena);
  rewrite(graph, [&](Node& node) {
    if (!weighted(node) || !node.weights().is_constant()) return;
    const Value weights = node.weights();
    const uint32_t hash = sampled_hash(*weights->constant, weights.type());
    Tensor* twin = known.find(hash, [&](const Tensor& other) {
      return other.constant->bytes == weights->constant->bytes && *other.shape == weights.shape() &&
             have_same_elements(*other.constant, *weights->constant, weights.type());
    });
    node.weights() = Value(twin ? twin : known.insert(hash, &*weights));
  });
  prune(graph);
}

inline bool has_rounding(const Graph& graph) {
  return has_node(graph, [](const Node& node) {
    return node.has(Trait::kSetsScale) || node.is(Builtin::Dequantize) ||
           (node.is(Builtin::Gather) && is_encoded(node.data()));
  });
}

}  // namespace fuse_quantized

namespace passes {

struct FuseQuantized : Pass {
  static constexpr std::string_view name = "FuseQuantized";
  static constexpr Rules rules[] = {chains::kCarryLabels, chains::kShorten,
                                    fuse_quantized::kIntegerSpelling,
                                    fuse_quantized::kFoldAcrossRounding, kIntegerKernel};

  static void run(Graph& graph) {
    using namespace fuse_quantized;
    const Options& options = graph.options();
    const bool is_calibrated = needs_calibration(options.quantize);
    const bool is_forced = options.integer_only || is_calibrated;
    const bool is_measured =
        options.calibration && (is_forced || options.quantize != Quantize::None);
    if (!is_forced && !is_measured && !has_rounding(graph)) return;
    rewrite(graph, [&](Node& node) {
      if (try_rules(node, chains::kCarryLabels) || try_rules(node, chains::kShorten))
        count_pattern(graph);
    });
    if (options.quantize != Quantize::None) keep_exact_values(graph);
    const bool has_int16 =
        options.integer_only && options.quantize != Quantize::Int8 && int16::Regions(graph).mark();
    if (is_forced) apply_rules(graph, kIntegerSpelling);
    if (is_forced) share_equal_weights(graph);
    const Type type = options.quantize == Quantize::Int16x8 ? Type::Int16 : Type::Int8;
    if (type == Type::Int16 && graph.backend().has(Flaw::Slow, Builtin::Conv2D, When::Int16))
      warn(graph, WarningCode::RunsOnCpu,
           {"XNNPACK takes no 16-bit activations, so on a CPU this runs about 20 times slower than "
            "float; int16x8 is meant for NPUs"});
    QuantizationPlan plan(graph, is_forced ? type : Type::Undefined);
    if (is_measured) static_cast<Calibrator*>(options.calibration)->prepare(graph, plan);
    if (is_calibrated) {
      pin_interface(graph, plan);
      pin_loop_variables(graph, plan);
    } else if (is_forced) {
      rewrite(graph, [&](Node& node) {
        try_rule(node, kFoldAcrossRounding,
                 [&](const Match& m) { return fold_across_rounding(m, plan); });
      });
    }
    for (int i = 0; is_forced && i < graph.main.inputs.size(); ++i) {
      const QParams qparams = pinned_qparams(graph, i, plan.type());
      if (qparams) plan.set_range(graph.main.inputs[i], qparams.range());
      if (qparams && size_of(qparams.type) == size_of(plan.type()))
        plan.pin(graph.main.inputs[i], qparams.as(graph.arena, Type::Int8));
    }
    NoiseForecast forecast(graph);
    if (is_forced && !is_calibrated) forecast.note_nodes(plan);
    if (has_int16) int16::prepare(graph, plan);
    if (is_forced) plan.bound_ranges();
    use_integer_kernels(graph, plan);
    forecast.refuse_if_ruined();
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
