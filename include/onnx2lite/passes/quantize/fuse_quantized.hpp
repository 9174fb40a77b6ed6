// Keeps a quantized model on integers, and quantizes a float one from its measured ranges.
// See docs/quantized-models.md.
#pragma once

#include "onnx2lite/ir/equal_constants.hpp"
#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/passes/quantize/calibrate.hpp"
#include "onnx2lite/passes/quantize/exact_values.hpp"
#include "onnx2lite/passes/quantize/integer_kernels.hpp"
#include "onnx2lite/passes/quantize/normalization_chains.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace fuse_quantized {

inline Value integer_spelling(Node& node) {
  if (node.precision == Precision::Exact) return {};
  const Value x = node.lhs();
  if (node.is(Builtin::Neg)) return x * -1;
  if (node.is(Builtin::Div) && node.rhs().is_constant()) return x * (1 / node.rhs());
  if (!node.graph().options().integer_only) return {};
  if (!node.is(Builtin::Div)) return node.is(Builtin::Square) ? x * x : Value();
  if (const Node* root = node.rhs().made_by(Builtin::Sqrt)) return x * rsqrt(root->data());
  return x.is_constant() && x.size() == 1 ? Value() : x * (1 / node.rhs());
}

/// Integers have neither a last bit nor an infinity to keep.
inline constexpr Rule kIntegerSpelling{
    "integer_spelling",
    "Writes negations, quotients and squares as products, which have integer kernels",
    op(Trait::kMonotone).allowing(kKeptRoundings | kKeptInfinity), integer_spelling};

/// The grid that Options::input_scales gives an input, in the type that it is to have.
inline Grid pinned_grid(Graph& graph, int input, Type otherwise) {
  const ScaleAndZeroPoint* pinned =
      setting_for(graph.options().input_scales, graph.input_ports[input].name);
  if (!pinned || graph.main.inputs[input].type() != Type::Float32) return {};
  const Type* asked = setting_for(graph.options().input_types, graph.input_ports[input].name);
  const Type type = asked && is_integer(*asked) ? *asked : otherwise;
  const int64_t zero = pinned->zero_point;
  if (!(pinned->scale > 0) || !std::isnormal(pinned->scale) || zero < lowest_integer(type) ||
      zero > highest_integer(type) || (type == Type::Int16 && zero != 0)) {
    refuse(graph.arena, ErrorCode::InvalidOption,
           {"the scale ", pinned->scale, " and zero point ", zero, " do not suit ", type});
  }
  return {type, per_tensor(graph.arena, pinned->scale, pinned->zero_point)};
}

/// The steps of an unrolled loop each have a view of the same matrix, which is to be rounded once.
inline void share_equal_matrices(Graph& graph) {
  HashSet<Tensor> known(graph.arena);
  rewrite(graph, [&](Node& node) {
    if (!node.is(Builtin::FullyConnected) || !node.weights().is_constant()) return;
    const Value weights = node.weights();
    const uint32_t hash = sampled_hash(*weights->constant, weights.type());
    Tensor* twin = known.find(hash, [&](const Tensor& other) {
      return other.constant->bytes == weights->constant->bytes && other.shape == weights.shape() &&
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
  static constexpr int serves = Service::kIntegerKernels;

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
    if (is_forced) apply_rules(graph, kIntegerSpelling);
    if (is_forced) share_equal_matrices(graph);
    const Type type = options.quantize == Quantize::Int16x8 ? Type::Int16 : Type::Int8;
    if (type == Type::Int16 && graph.backend().has(Flaw::Slow, Builtin::Conv2D, When::Int16))
      warn(graph, WarningCode::RunsOnCpu,
           {"XNNPACK takes no 16-bit activations, so on a CPU this runs about 20 times slower than "
            "float; int16x8 is meant for NPUs"});
    GridChoice grids(graph, is_forced ? type : Type::Undefined);
    if (is_measured) static_cast<Calibrator*>(options.calibration)->prepare(graph, grids);
    if (is_calibrated) {
      settle_edges(graph, grids);
      settle_loops(graph, grids);
    } else if (is_forced) {
      rewrite(graph, [&](Node& node) {
        try_rule(node, kFoldAcrossRounding,
                 [&](const Match& m) { return fold_across_rounding(m, grids); });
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
