// What XNNPACK leaves to the builtin kernels (delegates/xnnpack/xnnpack_delegate.cc).
#pragma once

#include "onnx2lite/analysis/partitions.hpp"
#include "onnx2lite/ir/kinds.hpp"
#include "onnx2lite/ir/values.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace xnnpack {

using namespace type_set;

// clang-format off
inline constexpr Column kBuiltins{
    {kFloat, Rank{6}, {
        Builtin::Abs, Builtin::AveragePool2D, Builtin::Ceil, Builtin::Cos, Builtin::Div,
        Builtin::Exp, Builtin::Floor, Builtin::Gelu, Builtin::HardSwish, Builtin::Log,
        Builtin::Maximum, Builtin::Minimum, Builtin::Neg, Builtin::Prelu, Builtin::Relu,
        Builtin::Relu6, Builtin::ReluN1To1, Builtin::Round, Builtin::Rsqrt, Builtin::Sin,
        Builtin::Softmax, Builtin::Sqrt, Builtin::Square}},
    {kFloat | kQuantInt8, Rank{6}, {
        Builtin::Add, Builtin::BatchMatMul, Builtin::Concatenation, Builtin::Conv2D,
        Builtin::DepthToSpace, Builtin::DepthwiseConv2D, Builtin::Dequantize, Builtin::Elu,
        Builtin::FullyConnected, Builtin::LeakyRelu, Builtin::Logistic, Builtin::MaxPool2D,
        Builtin::Mean, Builtin::Mul, Builtin::Pad, Builtin::Quantize, Builtin::ReduceMax,
        Builtin::ReduceMin, Builtin::Reshape, Builtin::ResizeBilinear, Builtin::Slice,
        Builtin::Split, Builtin::StridedSlice, Builtin::Sub, Builtin::Sum, Builtin::Tanh,
        Builtin::Transpose, Builtin::TransposeConv}},
};
// clang-format on

inline constexpr int kMostJoined = 5;

inline bool is_used(const Graph& graph) { return graph.backend().target == Target::LiteRt; }

/// Null if it takes the node.
inline const char* objection_to(const Node& node) {
  const Value x = data_of(node);
  const int types = kBuiltins.types(node.builtin());
  if (types == 0) return "XNNPACK has no such operator";
  if (!is_float(x.type()) && !is_quantized(x)) return "it computes with plain integers";
  if (x.type() == Type::Int16 || node.output().type() == Type::Int16) return "it computes in int16";
  if (is_quantized(x) && types == kFloat) return "XNNPACK has it for floats alone";
  if (node.is(Builtin::Quantize) && is_quantized(x) && x.type() != node.output().type())
    return "it converts between int8 and uint8";
  for (int i = 1; i < node.inputs.size(); ++i) {
    const Value operand = node.inputs[i];
    const bool must_be_stored =
        !carries_data(node, i) || node.is(Builtin::Prelu) ||
        (role_of(node, i) != Role::Data && node.has_option(option::kPadding));
    if (operand && must_be_stored && !operand->constant && !operand.made_by(Builtin::Dequantize))
      return "an operand that it needs beforehand is computed at run time";
  }
  if (node.is(Builtin::StridedSlice) && !is_all(node.strides(), 1)) return "its steps are not 1";
  const bool joins_too_many = node.is(Builtin::Concatenation) && node.inputs.size() > kMostJoined;
  return joins_too_many ? "it joins more than 5 tensors" : nullptr;
}

struct Outsider {
  const Node* node;
  const char* objection;
};

/// Of the main subgraph.
struct Coverage {
  int partitions = 0;
  Span<const Outsider> outside;
};

inline Coverage coverage_of(Graph& graph) {
  using Side = Partitions::Side;
  const auto side_of = [](const Node& node) -> std::optional<Side> {
    // It unpacks weights once, before all else.
    if (node.is(Builtin::Dequantize) && node.data()->constant) return {};
    return objection_to(node) ? Side::Cpu : Side::Delegate;
  };
  const Partitions partitions(graph, side_of);
  const Span<bool> is_taken = graph.arena.array<bool>(graph.main.nodes.size() + 2);
  Vector<Outsider> outside(graph.arena);
  for (const Node* node : graph.main.nodes) {
    if (side_of(*node) == Side::Delegate) is_taken[partitions.of(node->output())] = true;
    if (side_of(*node) == Side::Cpu) outside.push_back({node, objection_to(*node)});
  }
  return {static_cast<int>(std::count(is_taken.begin(), is_taken.end(), true)), outside};
}

}  // namespace xnnpack

ONNX2LITE_DETAIL_END
