// LiteRT's GPU accelerator, and the last check of its limits and its faults.
#pragma once

#include "onnx2lite/backends/gpu/faults.hpp"
#include "onnx2lite/backends/litert/runtime.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace gpu {

/// The weights of a TRANSPOSE_CONV lie in textures, with channels in fours. If one is too large,
/// all results are zeros.
inline void require_weights_to_fit(const Node& node) {
  constexpr int64_t kLongestSide = 16384;  // The driver's maxTextureDimension2D.
  const Value weights = node.weights();
  const Dim width = ceil_div(weights.dim(0), 4);
  const Dim height = weights.dim(1) * weights.dim(2) * ceil_div(weights.dim(3), 4);
  if (surely_less(kLongestSide, maximum(width, height))) {
    unsupported(node.graph(), {"its weights need a texture of ", width, " by ", height,
                               " on the GPU, where a side has at most ", kLongestSide});
  }
}

/// Else the results are sized in the call (kernels/if.cc), which fails the model's compilation.
inline void require_branches_alike(const Node& node) {
  for (int i = 0; i < node.outputs.size(); ++i) {
    const Shape& first = node.bodies[0]->outputs[i].shape();
    const Shape& second = node.bodies[1]->outputs[i].shape();
    if (first == second) continue;
    unsupported(node.graph(), {node.graph().backend().runtime,
                               " takes no branches that give different shapes, as ", first, " and ",
                               second, "; choose one with --value"});
  }
}

inline void check_limits(const Node& node) {
  if (node.is(Builtin::If)) require_branches_alike(node);
  if (any_of(node.inputs, [](Value x) { return x && !x->constant && x.size() == 0; }))
    unsupported(node.graph(), {node.graph().backend().runtime, " cannot run a ", node.name(),
                               " on an empty tensor"});
  if (node.is(Builtin::TransposeConv)) require_weights_to_fit(node);
  const Value y = node.output();
  if (y.rank() == 0 || !all_known(y.shape())) return;
  require_at_most(node, y.dim(-1).number(), 4 * kMostWorkgroups, " channels");
  if (node.is(Builtin::TopK))
    require_at_most(node, y.size().number() / y.dim(-1).number(), kMostWorkgroups, " lanes");
}

/// The ordinary layers of a network, which stay on the GPU and which no guard would change. Of all
/// other nodes only AvoidGpuFaults can tell.
inline bool needs_no_guard(const Node& node) {
  const bool is_layer =
      is_any_of(node, {Builtin::Conv2D, Builtin::DepthwiseConv2D, Builtin::FullyConnected,
                       Builtin::AveragePool2D, Builtin::MaxPool2D, Builtin::Mean});
  const bool is_move =
      is_any_of(node, {Builtin::Reshape, Builtin::Transpose, Builtin::Concatenation, Builtin::Pad});
  const bool is_function =
      is_any_of(node, {Builtin::Add, Builtin::Mul, Builtin::Relu, Builtin::Relu6,
                       Builtin::LeakyRelu, Builtin::Logistic, Builtin::Tanh, Builtin::HardSwish});
  if (!is_layer && !is_move && !is_function) return false;
  const Value y = node.output();
  if (y.type() != Type::Float32 || !all_known(y.shape())) return false;
  if (y->uses > 1 && contains(node.graph().main.outputs, y)) return false;
  if (node.has_option(option::kFilterH) && node.data().made_by(Builtin::Pad)) return false;
  const auto is_plain = [](Value x) { return !x || (x.is_constant() && !is_quantized(x)); };
  if (weighted(node)) {
    const bool has_usual_axes = node.data().rank() == y.rank() && (y.rank() == 2 || y.rank() == 4);
    return has_usual_axes && !node.data()->constant && all_of(node.inputs.from(1), is_plain);
  }
  if (node.is(Builtin::Reshape)) return highest_rank(node) <= 4;
  if (node.primitive->axes != AxisRule::Elementwise) return y.rank() == 4;
  const auto is_harmless = [&](Value x) {
    if (x->constant) return std::fabs(uniform_number(x).value_or(NAN)) < kHarmless && x.size() == 1;
    return y.rank() == 4 ? x.rank() == 4 : x.shape() == y.shape();
  };
  return y.rank() <= 4 && all_of(node.inputs, is_harmless);
}

inline void check(const Node& node) {
  check_limits(node);
  litert::check(node);
  const bool is_unguarded = !node.graph().conversion.is_guarded && !needs_no_guard(node);
  if (is_unguarded || (has_wrong_form<kFaults>(node) && !has_64_bit_numbers(node)))
    refuse_form(node, "add passes::AvoidGpuFaults, after any pass of your own");
}

struct Definition {
  static constexpr Backend kBackend = [] {
    Backend backend = on_device(litert::runtime(Target::Gpu, "gpu"));
    backend.runtime = "LiteRT's GPU accelerator";
    backend.check = check;
    backend.float_bits = 16;
    backend.shapes = Shapes::Resizable;  // One computed shape fails the whole model's compilation.
    backend.has_empty_results = false;   // It divides by their sizes.
    backend.missing_types = kShortInts;  // It aborts on such constants.
    backend.add(Flaw::Missing, Builtin::Bitcast, When::GivesShortIntegers);
    backend.add(Flaw::Saturates, Builtin::Cast, When::GivesShortIntegers);
    // A loop does not see what its body computed on the GPU.
    backend.add(Flaw::Missing, Builtin::While);
    backend.add(Flaw::Slow, Builtin::UnsortedSegmentSum);  // See scatter.hpp.
    backend.add(Flaw::Slow, Builtin::Cast, When::OnConstants);
    for (const Builtin builtin : {Builtin::Div, Builtin::Pow}) backend.add(Flaw::Inexact, builtin);
    // A shader may assume that there is no NaN.
    for (const Builtin builtin : {Builtin::NotEqual, Builtin::Maximum})
      backend.add(Flaw::IgnoresNan, builtin);
    return backend;
  }();
  static constexpr const Accelerator* kAccelerator = &kGpu;
  using OwnPasses = Passes<passes::TuneForGpu, passes::AvoidGpuFaults, passes::AvoidLateGpuFaults>;
};

}  // namespace gpu

ONNX2LITE_DETAIL_END
