// The version that each operator needs, after op_version.cc. One too high keeps a file from
// loading.
#pragma once

#include "onnx2lite/tflite/kernels.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace versioning {

inline int cast_version(Type type) {
  if (type == Type::Bfloat16) return 7;
  if (type == Type::Float64 || type == Type::Float16) return 5;
  return type == Type::Uint16 ? 4 : type == Type::Int8 ? 3 : type == Type::Uint32 ? 2 : 1;
}

/// What depends on more than the type and rank of the data.
inline int special_version(const Node& node) {
  const Value x = data_of(node);
  const Value weights = node.input(1);
  const bool is_hybrid = x.type() == Type::Float32 && is_quantized(weights);
  const bool has_channel_scales = is_hybrid && weights->quantization->is_per_axis();
  const auto is_set = [&](std::string_view option) { return node.option(option) != 0; };
  switch (node.builtin()) {
    case Builtin::Conv2D:
      return x.dim(3) != weights.dim(3) ? 6 : has_channel_scales ? 5 : is_hybrid ? 2 : 1;
    case Builtin::DepthwiseConv2D:
      return is_hybrid                                                          ? 6
             : node.option("dilation_w") != 1 || node.option("dilation_h") != 1 ? 2
                                                                                : 1;
    case Builtin::FullyConnected:
      return has_channel_scales        ? 12
             : is_hybrid               ? 9
             : is_set("keep_num_dims") ? 5
             : x.type() == Type::Int8  ? 4
                                       : 1;
    case Builtin::TransposeConv:
      return is_set("activation") ? 4 : 3;
    case Builtin::Mul:
      return is_quantized(x) && x->quantization->scales[0] * weights->quantization->scales[0] >=
                                    node.output()->quantization->scales[0]
                 ? 3
                 : 1;
    case Builtin::FloorDiv:
      return x.type() == Type::Float32 ? 2 : 1;
    case Builtin::Transpose:
      return x.rank() > 5 ? 6 : 1;
    case Builtin::Split:
      return x.type() == Type::Int32 ? 3 : 1;
    case Builtin::ResizeBilinear:
      return is_set("half_pixel_centers") ? 3 : 1;
    case Builtin::ResizeNearestNeighbor:
      return is_set("half_pixel_centers") || is_set("align_corners") ? 3 : 1;
    case Builtin::BroadcastTo:
      return 2;
    case Builtin::Quantize:
      return node.output().type() == Type::Int16 ? 2 : 1;
    case Builtin::Dequantize:
      return x.type() == Type::Float16 ? 3 : x->quantization->is_per_axis() ? 5 : 1;
    case Builtin::Cast:
      return std::max(cast_version(x.type()), cast_version(node.output().type()));
    default:
      return 1;
  }
}

}  // namespace versioning

inline int version_of(const Node& node) {
  const kernels::Versions versions = KernelLimits(node).entry.versions;
  const Value x = data_of(node);
  const Type type = x.type();
  const int by_type = type == Type::Int8    ? versions.int8
                      : type == Type::Int16 ? versions.int16
                      : type == Type::Bool  ? versions.boolean
                      : type == Type::Int64 ? versions.int64
                                            : 0;
  return std::max({by_type, highest_rank(node) > 4 ? int{versions.rank5} : 0,
                   versioning::special_version(node)});
}

ONNX2LITE_DETAIL_END
