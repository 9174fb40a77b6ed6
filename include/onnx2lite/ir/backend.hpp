// The targets, each as a profile of named capabilities. No other file tells one target from
// another.
#pragma once

#include <climits>

#include "onnx2lite/ir/builtins.hpp"
#include "onnx2lite/support/span.hpp"

namespace onnx2lite {

/// The runtime or accelerator whose limits the file keeps to.
enum class Target { LiteRt, Gpu, Micro, EthosU, EdgeTpu };

}  // namespace onnx2lite

ONNX2LITE_DETAIL_BEGIN

/// What a device takes over from the CPU. All of them want known shapes of up to 4 axes.
struct Accelerator {
  struct VersionCap {
    Builtin builtin;
    int highest;
  };

  Span<const Builtin> builtins;
  Span<const Builtin> builtins_on_integers;  ///< Those that take plain integers and bools too.
  Span<const VersionCap> version_caps;
  bool takes_floats = false;
  bool takes_int16 = false;
  bool takes_batches = false;  ///< In operators with a window.
  bool takes_unequal_dilations = true;
  int least_sliced_rank = 0;
  bool takes_integers = false;  ///< Plain ones, in all its builtins.
  bool is_gpu = false;          ///< See objection_of_gpu().
  bool is_ethos = false;        ///< See objection_of_vela().
  Span<const Builtin> further_builtins;
  const Accelerator* older = nullptr;  ///< An earlier one that is still in use.
};

/// The defaults are those of LiteRT on a CPU.
struct Backend {
  Target target = Target::LiteRt;
  const char* name = "litert";  ///< As the command spells it.

  // What loads and runs.
  const char* runtime = "LiteRT";
  Kernel::Accepted Kernel::*kernels = &Kernel::litert;
  bool has_open_sizes = true;
  bool has_empty_results = true;
  bool has_narrow_weights = true;  ///< Float16 weights, and int8 ones under float activations.
  bool has_files_over_2_gb = true;
  bool casts_to_bool = true;
  bool quantizes_to_uint8 = true;  ///< From other types than int8.
  int most_joined_tensors = INT_MAX;
  int most_workgroups = 0;          ///< Along one axis of a dispatch, if there is a limit.
  bool has_computed_shapes = true;  ///< Results whose shape an operator works out as it runs.
  bool has_loops = true;
  bool has_empty_operands = true;
  bool compares_nan = true;
  bool has_short_integers = true;       ///< Plain ones of 8 and 16 bits, beyond casts and reshapes.
  bool has_short_softmax_sums = false;  ///< In its int8 kernels.
  bool takes_arena_plan = false;
  bool needs_vela = false;
  bool has_gpu_faults = false;    ///< See backends/gpu/.
  bool has_micro_faults = false;  ///< See micro_faults.hpp.

  // What runs well.
  int preferred_rank = 6;
  bool computes_in_int64 = true;
  bool has_fourier_transform = true;
  bool has_grouped_convolution = true;
  bool activates_transposed_convolution = true;
  bool broadcasts_by_product = true;  ///< Its delegate has a MUL, but no BROADCAST_TO.
  bool runs_on_xnnpack = true;
  bool computes_constants = true;  ///< Else an operator on constants alone runs on the CPU.
  bool is_short_of_ram = false;    ///< Flash is then cheaper than computing a constant.
};

namespace profiles {

template <class T, int kSize>
constexpr Span<const T> list(const T (&items)[kSize]) {
  return {items, kSize};
}

// From gpu_compatibility.cc and gpu/common/model_builder.cc.
inline constexpr Builtin kGpuBuiltins[] = {Builtin::Add,
                                           Builtin::Sub,
                                           Builtin::Mul,
                                           Builtin::Div,
                                           Builtin::Maximum,
                                           Builtin::Minimum,
                                           Builtin::Pow,
                                           Builtin::FloorDiv,
                                           Builtin::FloorMod,
                                           Builtin::Prelu,
                                           Builtin::Equal,
                                           Builtin::NotEqual,
                                           Builtin::Less,
                                           Builtin::LessEqual,
                                           Builtin::LogicalAnd,
                                           Builtin::LogicalOr,
                                           Builtin::LogicalNot,
                                           Builtin::SelectV2,
                                           Builtin::Sqrt,
                                           Builtin::Square,
                                           Builtin::Sin,
                                           Builtin::Cos,
                                           Builtin::Floor,
                                           Builtin::Ceil,
                                           Builtin::Exp,
                                           Builtin::Log,
                                           Builtin::Rsqrt,
                                           Builtin::Abs,
                                           Builtin::Neg,
                                           Builtin::Sign,
                                           Builtin::Relu,
                                           Builtin::Relu6,
                                           Builtin::ReluN1To1,
                                           Builtin::LeakyRelu,
                                           Builtin::Logistic,
                                           Builtin::Tanh,
                                           Builtin::Gelu,
                                           Builtin::HardSwish,
                                           Builtin::Elu,
                                           Builtin::Softmax,
                                           Builtin::AveragePool2D,
                                           Builtin::MaxPool2D,
                                           Builtin::ResizeBilinear,
                                           Builtin::ResizeNearestNeighbor,
                                           Builtin::Conv2D,
                                           Builtin::DepthwiseConv2D,
                                           Builtin::TransposeConv,
                                           Builtin::FullyConnected,
                                           Builtin::BatchMatMul,
                                           Builtin::Mean,
                                           Builtin::Sum,
                                           Builtin::ReduceMax,
                                           Builtin::ReduceMin,
                                           Builtin::ReduceProd,
                                           Builtin::CumSum,
                                           Builtin::Reshape,
                                           Builtin::Cast,
                                           Builtin::Transpose,
                                           Builtin::Slice,
                                           Builtin::StridedSlice,
                                           Builtin::Split,
                                           Builtin::Concatenation,
                                           Builtin::Gather,
                                           Builtin::Tile,
                                           Builtin::Pad,
                                           Builtin::PadV2,
                                           Builtin::MirrorPad,
                                           Builtin::DepthToSpace,
                                           Builtin::Quantize,
                                           Builtin::Dequantize};
inline constexpr Builtin kGpuIntegerBuiltins[] = {Builtin::Cast,      Builtin::Gather,
                                                  Builtin::SelectV2,  Builtin::LogicalAnd,
                                                  Builtin::LogicalOr, Builtin::LogicalNot};
inline constexpr Accelerator::VersionCap kGpuVersions[] = {
    {Builtin::FullyConnected, 9}, {Builtin::Dequantize, 3}, {Builtin::Gather, 1}};
inline constexpr Accelerator kOlderGpu = [] {
  Accelerator gpu;
  gpu.builtins = list(kGpuBuiltins);
  gpu.builtins_on_integers = list(kGpuIntegerBuiltins);
  gpu.version_caps = list(kGpuVersions);
  gpu.takes_floats = true;
  gpu.takes_batches = true;
  gpu.least_sliced_rank = 3;
  return gpu;
}();

// From ml_drift_delegate/tflite/model_builder.cc.
inline constexpr Builtin kNewerGpuBuiltins[] = {
    Builtin::ArgMax,     Builtin::Atan2,     Builtin::Bitcast,
    Builtin::ReduceAll,  Builtin::ReduceAny, Builtin::ReverseV2,
    Builtin::RightShift, Builtin::Round,     Builtin::TopK};
inline constexpr Accelerator::VersionCap kNewerGpuVersions[] = {
    {Builtin::Dequantize, 3}, {Builtin::StridedSlice, 2}, {Builtin::Sub, 2}};

inline constexpr Accelerator kGpu = [] {
  Accelerator gpu = kOlderGpu;
  gpu.further_builtins = list(kNewerGpuBuiltins);
  gpu.version_caps = list(kNewerGpuVersions);
  gpu.takes_integers = true;
  gpu.least_sliced_rank = 0;
  gpu.is_gpu = true;
  gpu.older = &kOlderGpu;
  return gpu;
}();

// From Vela's SUPPORTED_OPS.md.
inline constexpr Builtin kEthosBuiltins[] = {Builtin::SequenceLstm,
                                             Builtin::Add,
                                             Builtin::Sub,
                                             Builtin::Mul,
                                             Builtin::Maximum,
                                             Builtin::Minimum,
                                             Builtin::Prelu,
                                             Builtin::Exp,
                                             Builtin::Rsqrt,
                                             Builtin::Abs,
                                             Builtin::Relu,
                                             Builtin::Relu6,
                                             Builtin::ReluN1To1,
                                             Builtin::LeakyRelu,
                                             Builtin::Logistic,
                                             Builtin::Tanh,
                                             Builtin::HardSwish,
                                             Builtin::Softmax,
                                             Builtin::AveragePool2D,
                                             Builtin::MaxPool2D,
                                             Builtin::ResizeBilinear,
                                             Builtin::ResizeNearestNeighbor,
                                             Builtin::Conv2D,
                                             Builtin::DepthwiseConv2D,
                                             Builtin::TransposeConv,
                                             Builtin::FullyConnected,
                                             Builtin::BatchMatMul,
                                             Builtin::Mean,
                                             Builtin::Sum,
                                             Builtin::ReduceMax,
                                             Builtin::ReduceMin,
                                             Builtin::ArgMax,
                                             Builtin::Reshape,
                                             Builtin::Transpose,
                                             Builtin::Slice,
                                             Builtin::StridedSlice,
                                             Builtin::Split,
                                             Builtin::Concatenation,
                                             Builtin::Pad,
                                             Builtin::PadV2,
                                             Builtin::MirrorPad,
                                             Builtin::Quantize};
inline constexpr Accelerator kEthos = [] {
  Accelerator npu;
  npu.builtins = list(kEthosBuiltins);
  npu.takes_int16 = true;
  npu.takes_batches = true;
  npu.is_ethos = true;
  return npu;
}();

// From "TensorFlow models on the Edge TPU".
inline constexpr Builtin kEdgeTpuBuiltins[] = {Builtin::Add,
                                               Builtin::Sub,
                                               Builtin::Mul,
                                               Builtin::Maximum,
                                               Builtin::Minimum,
                                               Builtin::Prelu,
                                               Builtin::Rsqrt,
                                               Builtin::Relu,
                                               Builtin::Relu6,
                                               Builtin::ReluN1To1,
                                               Builtin::Logistic,
                                               Builtin::Tanh,
                                               Builtin::Softmax,
                                               Builtin::L2Normalization,
                                               Builtin::AveragePool2D,
                                               Builtin::MaxPool2D,
                                               Builtin::ResizeBilinear,
                                               Builtin::ResizeNearestNeighbor,
                                               Builtin::Conv2D,
                                               Builtin::DepthwiseConv2D,
                                               Builtin::TransposeConv,
                                               Builtin::FullyConnected,
                                               Builtin::Mean,
                                               Builtin::Sum,
                                               Builtin::ReduceMax,
                                               Builtin::ReduceMin,
                                               Builtin::Reshape,
                                               Builtin::Transpose,
                                               Builtin::Slice,
                                               Builtin::StridedSlice,
                                               Builtin::Split,
                                               Builtin::Concatenation,
                                               Builtin::Pad,
                                               Builtin::Quantize};
inline constexpr Accelerator kEdgeTpu = [] {
  Accelerator npu;
  npu.builtins = list(kEdgeTpuBuiltins);
  npu.takes_unequal_dilations = false;
  return npu;
}();

/// What all targets but LiteRT's own CPU kernels share.
constexpr Backend device(Target target, const char* name) {
  Backend profile;
  profile.target = target;
  profile.name = name;
  profile.preferred_rank = 4;
  profile.computes_in_int64 = false;
  profile.has_fourier_transform = false;
  profile.activates_transposed_convolution = false;  // That takes version 4.
  profile.broadcasts_by_product = false;
  profile.runs_on_xnnpack = false;
  return profile;
}

constexpr Backend gpu() {
  Backend profile = device(Target::Gpu, "gpu");
  profile.runtime = "LiteRT's GPU accelerator";
  profile.has_computed_shapes = false;  // One such tensor fails the whole model's compilation.
  profile.has_loops = false;            // WHILE does not see what its body has computed on the GPU.
  profile.has_empty_results = profile.has_empty_operands = false;  // It divides by their sizes.
  profile.compares_nan = false;        // A shader may assume that there is none.
  profile.has_short_integers = false;  // It aborts on such constants, and its casts saturate.
  profile.most_workgroups = 65535;     // WebGPU's maxComputeWorkgroupsPerDimension.
  profile.has_gpu_faults = true;
  profile.computes_constants = false;
  profile.broadcasts_by_product = true;
  return profile;
}

constexpr Backend micro() {
  Backend profile = device(Target::Micro, "micro");
  profile.runtime = "TFLite Micro";
  profile.kernels = &Kernel::micro;
  profile.has_open_sizes = false;
  profile.has_empty_results = false;    // micro_interpreter_graph.cc takes them for open ones.
  profile.has_narrow_weights = false;   // micro/kernels/dequantize_common.cc, conv_common.cc
  profile.has_files_over_2_gb = false;  // It does not read Buffer.offset.
  profile.casts_to_bool = false;        // micro/kernels/cast.cc
  profile.quantizes_to_uint8 = false;   // micro/kernels/quantize_common.cc
  profile.most_joined_tensors = 10;     // micro/kernels/concatenation.cc
  profile.has_short_softmax_sums = true;
  profile.has_micro_faults = true;
  profile.preferred_rank = 5;
  profile.is_short_of_ram = true;
  profile.takes_arena_plan = true;
  return profile;
}

/// It leaves to TFLite Micro what it cannot run itself.
constexpr Backend ethos_u() {
  Backend profile = micro();
  profile.target = Target::EthosU;
  profile.name = "ethos-u";
  profile.preferred_rank = 4;
  profile.takes_arena_plan = false;  // Vela makes its own.
  profile.needs_vela = true;
  return profile;
}

constexpr Backend edge_tpu() {
  Backend profile = device(Target::EdgeTpu, "edgetpu");
  profile.has_grouped_convolution = false;
  return profile;
}

}  // namespace profiles

inline constexpr Backend kProfiles[] = {Backend(), profiles::gpu(), profiles::micro(),
                                        profiles::ethos_u(), profiles::edge_tpu()};

inline const Backend& profile_of(Target target) {
  for (const Backend& profile : kProfiles) {
    if (profile.target == target) return profile;
  }
  return kProfiles[0];
}

/// Null for a CPU. It is no part of the profile, so that only the passes that ask link its tables.
inline const Accelerator* accelerator_of(const Backend& profile) {
  switch (profile.target) {
    case Target::Gpu:
      return &profiles::kGpu;
    case Target::EthosU:
      return &profiles::kEthos;
    case Target::EdgeTpu:
      return &profiles::kEdgeTpu;
    default:
      return nullptr;
  }
}

ONNX2LITE_DETAIL_END
