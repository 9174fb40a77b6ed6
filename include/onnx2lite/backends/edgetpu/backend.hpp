// The Edge TPU, after Coral's "TensorFlow models on the Edge TPU".
#pragma once

#include "onnx2lite/api/selection.hpp"
#include "onnx2lite/backends/accelerator.hpp"
#include "onnx2lite/backends/litert/runtime.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace edgetpu {

using namespace type_set;

// clang-format off
inline constexpr Column kBuiltins{
    {kQuantInt8, Rank{4}, {
        Builtin::Add, Builtin::Sub, Builtin::Mul, Builtin::Maximum, Builtin::Minimum,
        Builtin::Prelu, Builtin::Rsqrt, Builtin::Relu, Builtin::Relu6, Builtin::ReluN1To1,
        Builtin::Logistic, Builtin::Tanh, Builtin::Softmax, Builtin::L2Normalization,
        Builtin::AveragePool2D, Builtin::MaxPool2D, Builtin::ResizeBilinear,
        Builtin::ResizeNearestNeighbor, Builtin::Conv2D, Builtin::DepthwiseConv2D,
        Builtin::TransposeConv, Builtin::FullyConnected, Builtin::Mean, Builtin::Sum,
        Builtin::ReduceMax, Builtin::ReduceMin, Builtin::Reshape, Builtin::Transpose,
        Builtin::Slice, Builtin::StridedSlice, Builtin::Split, Builtin::Concatenation, Builtin::Pad,
        Builtin::Quantize}},
};
// clang-format on

inline const char* objection_to(const Node& node) {
  if (!node.has_option(option::kStrideW)) return nullptr;
  if (node.option(option::kDilationW) != node.option(option::kDilationH))
    return "its dilations differ";
  return data_of(node).dim(0) != 1 ? "its batch is not 1" : nullptr;
}

inline constexpr Accelerator kNpu{kBuiltins, objection_to};

struct Definition {
  static constexpr Backend kBackend = [] {
    Backend backend = on_device(litert::runtime(Target::EdgeTpu, "edgetpu"));
    backend.add(Flaw::Slow, Builtin::Conv2D, When::Grouped);
    return backend;
  }();
  static constexpr const Accelerator* kAccelerator = &kNpu;
  using OwnPasses = Passes<>;
};

}  // namespace edgetpu

ONNX2LITE_DETAIL_END
