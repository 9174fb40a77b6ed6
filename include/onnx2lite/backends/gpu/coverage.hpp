// What LiteRT's GPU accelerator takes (ml_drift_delegate/tflite/model_builder.cc), what the
// older GPU delegate does (gpu_compatibility.cc, gpu/common/model_builder.cc), and what can cross
// from the GPU to the CPU.
#pragma once

#include "onnx2lite/analysis/partitions.hpp"
#include "onnx2lite/backends/accelerator.hpp"
#include "onnx2lite/ir/refusal.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace gpu {

using namespace type_set;

// clang-format off
inline constexpr Column kOlderBuiltins{
    {kFloat, Rank{4}, {
        Builtin::Add, Builtin::Sub, Builtin::Mul, Builtin::Div, Builtin::Maximum, Builtin::Minimum,
        Builtin::Pow, Builtin::FloorDiv, Builtin::FloorMod, Builtin::Prelu, Builtin::Equal,
        Builtin::NotEqual, Builtin::Less, Builtin::LessEqual, Builtin::Sqrt, Builtin::Square,
        Builtin::Sin, Builtin::Cos, Builtin::Floor, Builtin::Ceil, Builtin::Exp, Builtin::Log,
        Builtin::Rsqrt, Builtin::Abs, Builtin::Neg, Builtin::Sign, Builtin::Relu, Builtin::Relu6,
        Builtin::ReluN1To1, Builtin::LeakyRelu, Builtin::Logistic, Builtin::Tanh, Builtin::Gelu,
        Builtin::HardSwish, Builtin::Elu, Builtin::Softmax, Builtin::AveragePool2D,
        Builtin::MaxPool2D, Builtin::ResizeBilinear, Builtin::ResizeNearestNeighbor,
        Builtin::Conv2D, Builtin::DepthwiseConv2D, Builtin::TransposeConv, Builtin::FullyConnected,
        Builtin::BatchMatMul, Builtin::Mean, Builtin::Sum, Builtin::ReduceMax, Builtin::ReduceMin,
        Builtin::ReduceProd, Builtin::CumSum, Builtin::Reshape, Builtin::Transpose, Builtin::Slice,
        Builtin::StridedSlice, Builtin::Split, Builtin::Concatenation, Builtin::Tile, Builtin::Pad,
        Builtin::PadV2, Builtin::MirrorPad, Builtin::DepthToSpace, Builtin::Quantize,
        Builtin::Dequantize}},
    {kFloat | kInt32, Rank{4}, {
        Builtin::Cast, Builtin::Gather, Builtin::SelectV2, Builtin::LogicalAnd, Builtin::LogicalOr,
        Builtin::LogicalNot}},
};
inline constexpr Column kBuiltins = kOlderBuiltins.with_types(kInt32).with({
    {kFloat | kInt32, Rank{4}, {
        Builtin::ArgMax, Builtin::Atan2, Builtin::Bitcast, Builtin::ReduceAll, Builtin::ReduceAny,
        Builtin::ReverseV2, Builtin::RightShift, Builtin::Round, Builtin::TopK}},
});
// clang-format on

inline bool has_64_bit_numbers(const Node& node) {
  return size_of(data_of(node).type()) == 8 || size_of(node.output().type()) == 8;
}

inline bool is_newer(const Node& node, Builtin builtin, int version) {
  return node.is(builtin) && version_of(node).number > version;
}

inline bool is_binary(const Node& node) {
  return node.has(Trait::kBroadcasts) && node.inputs.size() == 2;
}

/// The float16 constant that a DEQUANTIZE makes `x` from, if any.
inline Value stored_halves(Value x) {
  const Node* decoding = x.made_by(Builtin::Dequantize);
  const Value halves = decoding ? decoding->data() : Value();
  return halves && halves.is_constant() && halves.type() == Type::Float16 ? halves : Value();
}

/// The accelerator takes both for constants.
inline bool is_stored(Value x) { return x->constant || stored_halves(x); }

/// The accelerator leaves such a product to the CPU, as "Incompatible BatchMatMul shapes".
inline bool broadcasts_matrices(const Node& node) {
  const auto batch_of = [](Value x) { return x.shape().first(x.rank() - 2); };
  return node.is(Builtin::BatchMatMul) && batch_of(node.lhs()) != batch_of(node.rhs());
}

inline const char* objection_to(const Node& node) {
  const Value x = node.input(0);
  if (stored_halves(node.output())) return nullptr;
  if (all_of(node.inputs, [](Value operand) { return !operand || is_stored(operand); }))
    return node.is(Builtin::Dequantize) && x.rank() > 1 ? nullptr
                                                        : "all its operands are constants";
  if (has_64_bit_numbers(node)) return "it has 64-bit numbers";
  if (is_any_of(node, {Builtin::CumSum, Builtin::MirrorPad}) && x.type() == Type::Int32)
    return "it computes with plain integers";
  // The accelerator says "Expected Int8, Int4, or Int2 quantized tensor".
  if (node.is(Builtin::FullyConnected) && node.weights().type() == Type::Uint8)
    return "its weights are uint8";
  if (node.is(Builtin::StridedSlice) && !all_known(x.shape()))
    return "its shape is open; pin it with --shape";
  if (node.is(Builtin::BatchMatMul) && is_stored(x)) return "its first operand is a constant";
  if (weighted(node) && is_stored(data_of(node))) return "its input is a constant";
  if (node.is(Builtin::Gather) && stored_halves(x)) return "its table is float16";
  if (broadcasts_matrices(node)) return "it broadcasts one matrix over several";
  if (is_binary(node) && x == node.rhs() && !is_any_of(node, {Builtin::Add, Builtin::Mul}))
    return "its operands are one tensor";
  if (node.is(Builtin::Prelu)) {
    const Value slope = node.slope();
    const bool fits = slope.dim(-1) == x.dim(-1) &&
                      (slope.size() == x.dim(-1) || slope.size() == product(x.shape().from(1)));
    if (!is_stored(slope) || !fits) return "its slopes are no constant for each channel";
  }
  const bool is_too_new = is_newer(node, Builtin::Dequantize, 3) ||
                          is_newer(node, Builtin::StridedSlice, 2) ||
                          is_newer(node, Builtin::Sub, 2);
  return is_too_new ? "its operator version is too new" : nullptr;
}

inline const char* objection_of_older(const Node& node) {
  if (is_any_of(node, {Builtin::Slice, Builtin::StridedSlice}) && node.output().rank() < 3)
    return "it slices a tensor of too few axes";
  const bool is_too_new = is_newer(node, Builtin::FullyConnected, 9) ||
                          is_newer(node, Builtin::Dequantize, 3) ||
                          is_newer(node, Builtin::Gather, 1);
  return is_too_new ? "its operator version is too new" : nullptr;
}

inline constexpr Accelerator kOlderDelegate{kOlderBuiltins, objection_of_older, nullptr,
                                            "the older GPU delegate"};
inline constexpr Accelerator kGpu{kBuiltins, objection_to, &kOlderDelegate, "", true};

/// WebGPU's maxComputeWorkgroupsPerDimension.
inline constexpr int64_t kMostWorkgroups = 65535;

inline Partitions partitions_of(Graph& graph) {
  using Side = Partitions::Side;
  const auto side_of = [](const Node& node) -> std::optional<Side> {
    return kGpu.objection_to(node) ? Side::Cpu : Side::Delegate;
  };
  return {graph, side_of, Side::Delegate};
}

/// Booleans leave the GPU in one row of workgroups, four to a thread (kernels/conversion.cc). A
/// group has no more threads than the tensor has batch times width.
inline int64_t most_booleans_that_leave(Value x) {
  constexpr int64_t kSureThreads = 16;
  const Dim width = x.rank() > 2 ? x.dim(-2) : 1;
  const int64_t threads = std::min((x.dim(0) * width).number(), kSureThreads);
  return 4 * threads * kMostWorkgroups;
}

/// Beyond that limit the dispatch fails, and all of the partition's results are zeros.
inline void refuse_large_masks_that_leave(Graph& graph) {
  const Partitions partitions = partitions_of(graph);
  const auto check_those_before = [&](int partition, Span<const Value> values) {
    for (const Value x : values) {
      if (!x || !x->producer || x.type() != Type::Bool) continue;
      if (x.rank() == 0 || !all_known(x.shape())) continue;
      const bool leaves = partitions.is_delegated(partitions.of(x)) && partitions.of(x) < partition;
      if (!leaves || x.size().number() <= most_booleans_that_leave(x)) continue;
      graph.builder.work_for(*x->producer);
      unsupported(graph, {"at most ", most_booleans_that_leave(x),
                          " booleans can leave the GPU in a shape like ", x.shape()});
    }
  };
  for_each_node(graph.main, [&](const Node& node) {
    check_those_before(partitions.of(node.output()), node.inputs);
  });
  check_those_before(INT_MAX, graph.main.outputs);
}

}  // namespace gpu

ONNX2LITE_DETAIL_END
