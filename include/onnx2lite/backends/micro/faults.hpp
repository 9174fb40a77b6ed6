// The forms that TFLite Micro gets wrong as firmware has it: with CMSIS-NN, or some years old. The
// kernels named here are in micro/kernels/cmsis_nn/ and in CMSIS-NN's Source/. The cures are in
// backends/micro/.
#pragma once

#include "onnx2lite/backends/accelerators.hpp"

ONNX2LITE_DETAIL_BEGIN

enum class MicroFault : uint8_t {
  None,
  /// fully_connected.cc refuses it on int16. Every Micro before 2024-05 takes the first scale for
  /// all channels.
  DenseScalePerChannel,
  /// fully_connected.cc asserts 2 to 4 axes. Its int8 path for over 2 can assert too.
  DenseAxes,
  /// batch_matmul.cc asserts at most 4 axes.
  ProductAxes,
  /// arm_convolve_s16.c ignores groups, as arm_convolve_s8.c did before 2024-01.
  Groups,
  /// See misplaces_last_windows().
  OneRow,
  /// arm_convolve_s8.c and arm_depthwise_conv_s8.c keep sizes in 16 bits. There is no cure.
  LongImage,
  /// Before 2026-06, pooling.cc computes only the first image.
  PoolOfBatch,
  /// transpose.cc leaves an int8 result of 5 axes unwritten, and reports success.
  TransposeAxes,
  /// See overflows_matrix_transpose().
  LongTranspose,
  /// Before 2026-05, pad.cc misreads an int8 shape of under 4 axes, and maximum_minimum.cc takes a
  /// list for one element.
  FewAxes,
};

namespace micro_faults {

inline constexpr int64_t kLongestAxis = UINT16_MAX;

/// How far the last window of a convolution passes the end of a row, with the padding of both
/// sides. It is negative if no window reaches the last columns.
inline int64_t overhang_of(const Node& node) {
  return (node.output().dim(2).number() - 1) * node.option(option::kStrideW).integer() +
         node.inputs[1].dim(2).number() - node.inputs[0].dim(2).number();
}

/// On Helium, arm_convolve_1_x_n_s8.c copies a fixed number of columns for the windows at the right
/// edge, and refuses a row with columns to spare. A depthwise convolution of one channel runs there
/// too (arm_depthwise_conv_wrapper_s8.c).
inline bool misplaces_last_windows(const Node& node) {
  const Value x = node.inputs[0];
  const Value weights = node.inputs[1];
  const int64_t stride = node.option(option::kStrideW).integer();
  const bool is_one_row = x.dim(1) == 1 && weights.dim(1) == 1 && weights.dim(2) != 1;
  const bool takes_that_path = (node.is(Builtin::Conv2D) || x.dim(3) == 1) &&
                               node.option(option::kDilationW) == 1 &&
                               stride * x.dim(3).number() % 4 == 0;
  const int64_t overhang = overhang_of(node);
  if (!is_one_row || !takes_that_path || stride == 1 || overhang == 0) return false;
  const int64_t right = overhang - overhang / 2;
  const bool is_uneven = overhang % 2 != 0;
  return overhang < 0 || (right - 1) % stride != 0 || (is_uneven && right > 1);
}

/// arm_transpose_s8.c has a path that swaps the last two of 2 or 4 axes. It counts rows in 16 bits,
/// and on Helium also the offsets of 8 rows.
inline bool overflows_matrix_transpose(const Node& node) {
  constexpr int64_t kLanes = 8;
  const Value x = node.inputs[0];
  if (x.rank() != 2 && (x.rank() != 4 || axes_in(node.inputs[1]) != Axes{0, 1, 3, 2})) return false;
  const int64_t rows = x.dim(-2).number();
  return std::max(rows, (std::min(rows, kLanes) - 1) * x.dim(-1).number()) > kLongestAxis;
}

/// Whether Vela takes a quantized node with weights or a window, so that TFLite Micro never runs
/// it. The limits on sizes are those of its SUPPORTED_OPS.md.
inline bool runs_on_npu(const Node& node) {
  constexpr int kHighestPool = 256;
  if (!node.graph().backend().needs_vela) return false;
  const Value weights = node.input(1);
  const int64_t terms = weights ? weights.size().number() / node.output().dim(-1).number() : 0;
  return terms <= kLongestAxis && node.option(option::kFilterH).integer() <= kHighestPool &&
         !accelerators::objection_of_vela_to_window(node);
}

inline MicroFault fault_of_dense(const Node& node) {
  const Value weights = node.inputs[1];
  const int rank = node.output().rank();
  const bool is_on_integers = is_quantized(node.inputs[0]) && is_quantized(weights);
  if (is_on_integers && runs_on_npu(node)) return MicroFault::None;
  if (is_on_integers && weights->quantization->is_per_axis())
    return MicroFault::DenseScalePerChannel;
  const bool has_path_for_images =
      node.output().type() == Type::Int8 && weights.dim(1).number() % 4 == 0;
  return rank < 2 || rank > (has_path_for_images ? 2 : 4) ? MicroFault::DenseAxes
                                                          : MicroFault::None;
}

inline MicroFault fault_of_window(const Node& node) {
  const Value x = node.inputs[0];
  if (!is_quantized(x) || runs_on_npu(node)) return MicroFault::None;
  if (!weighted(node)) return x.dim(0) == 1 ? MicroFault::None : MicroFault::PoolOfBatch;
  const Value weights = node.inputs[1];
  if (node.is(Builtin::Conv2D) && x.dim(3) != weights.dim(3)) return MicroFault::Groups;
  const bool is_pointwise = node.is(Builtin::Conv2D) && weights.dim(1) * weights.dim(2) == 1;
  if (x.type() != Type::Int8 || is_pointwise) return MicroFault::None;
  if (any_of(x.shape(), [](Dim size) { return size.number() > kLongestAxis; }))
    return MicroFault::LongImage;
  return misplaces_last_windows(node) ? MicroFault::OneRow : MicroFault::None;
}

}  // namespace micro_faults

/// The shapes of the node are known.
inline MicroFault micro_fault_of(const Node& node) {
  using namespace micro_faults;
  const bool is_int8 = node.output().type() == Type::Int8;
  const int rank = node.output().rank();
  const auto fault_if = [](bool condition, MicroFault fault) {
    return condition ? fault : MicroFault::None;
  };
  switch (node.builtin()) {
    case Builtin::FullyConnected:
      return fault_of_dense(node);
    case Builtin::Conv2D:
    case Builtin::DepthwiseConv2D:
    case Builtin::AveragePool2D:
    case Builtin::MaxPool2D:
      return fault_of_window(node);
    case Builtin::BatchMatMul:
      return fault_if(rank > 4, MicroFault::ProductAxes);
    case Builtin::Transpose:
      return rank > 4
                 ? fault_if(is_int8, MicroFault::TransposeAxes)
                 : fault_if(is_int8 && overflows_matrix_transpose(node), MicroFault::LongTranspose);
    case Builtin::Pad:
    case Builtin::PadV2:
      return fault_if(is_int8 && rank < 4, MicroFault::FewAxes);
    case Builtin::Maximum:
    case Builtin::Minimum: {
      const auto is_list = [](Value x) { return x.rank() == 1 && x.size() != 1; };
      return fault_if(is_int8 && any_of(node.inputs, is_list), MicroFault::FewAxes);
    }
    default:
      return MicroFault::None;
  }
}

inline void refuse_micro_fault(Graph& graph, const Node& node) {
  const MicroFault fault =
      graph.backend().has_micro_faults ? micro_fault_of(node) : MicroFault::None;
  if (fault == MicroFault::None) return;
  if (fault == MicroFault::LongImage)
    unsupported(graph, {"CMSIS-NN's int8 ", node.name(), " takes axes of at most ",
                        micro_faults::kLongestAxis, ", not ", node.inputs[0].shape(),
                        "; pin a shorter input with --shape, or use --keep-float"});
  unsupported(graph, {"TFLite Micro can get this form of ", node.name(),
                      " wrong; add passes::AvoidMicroFaults"});
}

ONNX2LITE_DETAIL_END
