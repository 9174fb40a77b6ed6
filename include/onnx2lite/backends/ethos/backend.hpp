// Arm's Ethos-U55 and U65. What Vela compiles for them is after its SUPPORTED_OPS.md. TFLite Micro
// runs the rest, and Vela plans the arena.
#pragma once

#include "onnx2lite/backends/micro/backend.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace ethos {

using namespace type_set;

// clang-format off
inline constexpr Column kBuiltins{
    {kQuantSigned, Rank{4}, {
        Builtin::SequenceLstm, Builtin::Add, Builtin::Sub, Builtin::Mul, Builtin::Maximum,
        Builtin::Minimum, Builtin::Prelu, Builtin::Exp, Builtin::Rsqrt, Builtin::Abs, Builtin::Relu,
        Builtin::Relu6, Builtin::ReluN1To1, Builtin::LeakyRelu, Builtin::Logistic, Builtin::Tanh,
        Builtin::HardSwish, Builtin::Softmax, Builtin::AveragePool2D, Builtin::MaxPool2D,
        Builtin::ResizeBilinear, Builtin::ResizeNearestNeighbor, Builtin::Conv2D,
        Builtin::DepthwiseConv2D, Builtin::TransposeConv, Builtin::FullyConnected,
        Builtin::BatchMatMul, Builtin::Mean, Builtin::Sum, Builtin::ReduceMax, Builtin::ReduceMin,
        Builtin::ArgMax, Builtin::Reshape, Builtin::Transpose, Builtin::Slice,
        Builtin::StridedSlice, Builtin::Split, Builtin::Concatenation, Builtin::Pad, Builtin::PadV2,
        Builtin::MirrorPad, Builtin::Quantize}},
};
// clang-format on

/// Vela resizes by 2, 4 or 8 along both axes, or along the one that is longer than 1.
inline bool is_resized_by_vela(const Node& node) {
  const Value x = node.data();
  const Value y = node.output();
  if (x.shape() == y.shape() || (x.dim(1) == 1 && x.dim(2) == 1)) return true;
  const int less = node.option(option::kAlignCorners).integer();
  const bool only_doubles =
      node.is(Builtin::ResizeBilinear) && node.option(option::kHalfPixelCenters) != 0;
  return any_of(Axes{2, 4, 8}.first(only_doubles ? 1 : 3), [&](int factor) {
    return all_of(Axes{1, 2}, [&](int axis) {
      return y.dim(axis) - less == (x.dim(axis) - less) * factor ||
             (x.dim(axis) == 1 && y.dim(axis) == 1);
    });
  });
}

inline const char* objection_to_window(const Node& node) {
  const int down = node.option(option::kStrideH).integer();
  const int across = node.option(option::kStrideW).integer();
  const bool is_padded = node.option(option::kPadding) == Padding::Same;
  const bool is_dilated = std::max(node.option(option::kDilationH).integer(),
                                   node.option(option::kDilationW).integer()) > 1;
  if (node.is(Builtin::TransposeConv)) {
    const auto is_flat = [&](int axis) {
      return data_of(node).dim(axis) == 1 && node.weights().dim(axis) == 1;
    };
    const bool is_taken =
        std::max(down, across) <= 2 && (down == across || is_flat(down == 1 ? 1 : 2));
    return is_taken ? nullptr : "its strides are neither 1 nor 2 along both axes";
  }
  if (std::max(down, across) > 3 && (is_padded || is_dilated || node.is(Builtin::DepthwiseConv2D)))
    return "a stride is too large";
  const int window =
      std::max(node.option(option::kFilterH).integer(), node.option(option::kFilterW).integer());
  const bool is_too_wide = node.is(Builtin::AveragePool2D) && is_padded && window > 8;
  return is_too_wide ? "its padded window is larger than 8" : nullptr;
}

inline const char* objection_to(const Node& node) {
  const Value x = node.input(0);
  if (node.has_option(option::kStrideH)) return objection_to_window(node);
  if (node.has_option(option::kAlignCorners) && !is_resized_by_vela(node))
    return "it resizes by another factor than 2, 4 or 8";
  if (node.is(Builtin::ArgMax) &&
      (axes_in(node.axes())[0] != x.rank() - 1 || surely_less(127, x.dim(-1))))
    return "it works on other than a last axis of up to 127";
  if (node.is(Builtin::StridedSlice)) {
    const Shape steps = padded_to(Shape(dims_in(node.strides())), 4);
    if (steps[0] != 1 || steps[3] != 1) return "it strides along the batch or the channels";
  }
  if (!node.is(Builtin::Mean)) return nullptr;
  const Shape shape = padded_to(x.shape(), 4);
  if (shape[0] != 1) return "its batch is not 1";
  if (!contains(axes_in(node.axes()), x.rank() - 1)) return nullptr;
  return contains(shape.from(1), Dim(1)) ? nullptr : "it averages the channels of an image";
}

/// Of the nodes that TFLite Micro would need in another form, those that it never runs. Vela would
/// cut the model anew around the parts of a cure.
inline bool is_compiled(const Node& node) {
  constexpr int kHighestPool = 256;
  if (is_any_of(node, {Builtin::ReverseV2, Builtin::ReduceMin, Builtin::DynamicUpdateSlice}))
    return is_quantized(node.output());
  const bool is_layer = node.is(Builtin::FullyConnected) || node.has_option(option::kStrideH);
  if (!is_layer || !is_quantized(data_of(node))) return false;
  const Value weights = node.input(1);
  const int64_t terms = weights ? weights.size().number() / node.output().dim(-1).number() : 0;
  return terms <= UINT16_MAX && node.option(option::kFilterH).integer() <= kHighestPool &&
         !objection_to_window(node);
}

inline constexpr Accelerator kNpu{kBuiltins, objection_to};

struct Definition {
  static constexpr Backend kBackend = [] {
    Backend backend = micro::runtime(Target::EthosU, "ethos-u");
    backend.is_compiled = is_compiled;
    backend.add(Flaw::FailsOnEmpty, Builtin::Reshape);
    return backend;
  }();
  static constexpr const Accelerator* kAccelerator = &kNpu;
  using OwnPasses = Passes<passes::AvoidMicroFaults>;
};

}  // namespace ethos

ONNX2LITE_DETAIL_END
