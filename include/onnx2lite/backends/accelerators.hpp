// Why an accelerator leaves a node to the CPU.
#pragma once

#include "onnx2lite/ir/versions.hpp"
#include "onnx2lite/primitives/pooling.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace accelerators {

inline const char* objection_to_types(const Node& node, const Accelerator& device) {
  const Value x = data_of(node);
  if (!device.takes_floats && (!is_quantized(x) || node.output().type() == Type::Float32))
    return "it has a tensor that is not quantized";
  const bool is_plain_integer = !is_float(x.type()) && !is_quantized(x);
  if (is_plain_integer && !device.takes_integers && !is_any_of(node, device.builtins_on_integers))
    return "it computes with plain integers";
  return x.type() == Type::Int16 && !device.takes_int16 ? "it computes in int16" : nullptr;
}

/// After the parsers of ml_drift_delegate/tflite/model_builder.cc.
inline const char* objection_of_gpu(const Node& node) {
  const Value x = node.input(0);
  if (all_of(node.inputs, [](Value operand) { return !operand || operand->constant; }))
    return node.is(Builtin::Dequantize) && x.rank() > 1 ? nullptr
                                                        : "all its operands are constants";
  if (size_of(data_of(node).type()) == 8 || size_of(node.output().type()) == 8)
    return "it has 64-bit numbers";
  if (is_any_of(node, {Builtin::CumSum, Builtin::MirrorPad}) && x.type() == Type::Int32)
    return "it computes with plain integers";
  if (node.is(Builtin::DepthwiseConv2D) && !node.inputs[2]->constant &&
      !node.inputs[2].made_by(Builtin::Dequantize))
    return "its bias is computed at run time";
  if (node.is(Builtin::BatchMatMul) && x->constant) return "its first operand is a constant";
  if (node.has(Trait::kBroadcasts) && node.inputs.size() == 2 && x == node.inputs[1] &&
      !is_any_of(node, {Builtin::Add, Builtin::Mul}))
    return "its operands are one tensor";
  if (node.is(Builtin::Prelu)) {
    const Value slope = node.inputs[1];
    const bool fits = slope.dim(-1) == x.dim(-1) &&
                      (slope.size() == x.dim(-1) || slope.size() == product(x.shape().from(1)));
    if (!slope->constant || !fits) return "its slopes are no constant for each channel";
  }
  return nullptr;
}

inline Value image_of(const Node& node) {
  return node.inputs[weighted(node) ? weighted(node)->data : 0];
}

/// Vela resizes by 2, 4 or 8 along both axes, or along the one that is longer than 1.
inline bool is_resized_by_vela(const Node& node) {
  const Value x = node.inputs[0];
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

inline const char* objection_of_vela_to_window(const Node& node) {
  const int down = node.option(option::kStrideH).integer();
  const int across = node.option(option::kStrideW).integer();
  const bool is_padded = node.option(option::kPadding) == Padding::Same;
  const bool is_dilated = std::max(node.option(option::kDilationH).integer(),
                                   node.option(option::kDilationW).integer()) > 1;
  if (node.is(Builtin::TransposeConv)) {
    const auto is_flat = [&](int axis) {
      return image_of(node).dim(axis) == 1 && node.inputs[1].dim(axis) == 1;
    };
    const bool is_taken =
        std::max(down, across) <= 2 && (down == across || is_flat(down == 1 ? 1 : 2));
    return is_taken ? nullptr : "its strides are neither 1 nor 2 along both axes";
  }
  if (std::max(down, across) > 3 && (is_padded || is_dilated || node.is(Builtin::DepthwiseConv2D)))
    return "a stride is too large";
  const int window =
      std::max(node.option(option::kFilterH).integer(), node.option(option::kFilterW).integer());
  return node.is(Builtin::AveragePool2D) && is_padded && window > 8
             ? "its padded window is larger than 8"
             : nullptr;
}

/// After Vela's SUPPORTED_OPS.md, for the Ethos-U55 and U65.
inline const char* objection_of_vela(const Node& node) {
  const Value x = node.input(0);
  if (node.has_option(option::kStrideH)) return objection_of_vela_to_window(node);
  if (node.has_option(option::kAlignCorners) && !is_resized_by_vela(node))
    return "it resizes by another factor than 2, 4 or 8";
  if (node.is(Builtin::ArgMax) &&
      (axes_in(node.inputs[1])[0] != x.rank() - 1 || surely_less(127, x.dim(-1))))
    return "it works on other than a last axis of up to 127";
  if (node.is(Builtin::StridedSlice)) {
    const Shape steps = padded_to(Shape(dims_in(node.inputs[3])), 4);
    if (steps[0] != 1 || steps[3] != 1) return "it strides along the batch or the channels";
  }
  if (!node.is(Builtin::Mean)) return nullptr;
  const Shape shape = padded_to(x.shape(), 4);
  if (shape[0] != 1) return "its batch is not 1";
  return contains(axes_in(node.inputs[1]), x.rank() - 1) && !contains(shape.from(1), Dim(1))
             ? "it averages the channels of an image"
             : nullptr;
}

inline const char* objection_to_window(const Node& node, const Accelerator& device) {
  const Value x = image_of(node);
  if (node.option(option::kDilationW) != node.option(option::kDilationH) &&
      !device.takes_unequal_dilations)
    return "its dilations differ";
  return x.dim(0) != 1 && !device.takes_batches ? "its batch is not 1" : nullptr;
}

}  // namespace accelerators

/// Null if the accelerator takes the node.
inline const char* objection_of(const Accelerator& device, const Node& node) {
  if (!is_any_of(node, device.builtins) && !is_any_of(node, device.further_builtins))
    return "the accelerator has no such operator";
  if (highest_rank(node) > 4) return "it has more than 4 axes";
  if (!all_known(node.output().shape())) return "its shape is open; pin it with --shape";
  if (const char* objection = accelerators::objection_to_types(node, device)) return objection;
  if (const char* objection = device.is_gpu ? accelerators::objection_of_gpu(node) : nullptr)
    return objection;
  if (const char* objection = device.is_ethos ? accelerators::objection_of_vela(node) : nullptr)
    return objection;
  const bool slices = is_any_of(node, {Builtin::Slice, Builtin::StridedSlice});
  if (slices && node.output().rank() < device.least_sliced_rank)
    return "it slices a tensor of too few axes";
  for (const Accelerator::VersionCap& cap : device.version_caps) {
    if (node.is(cap.builtin) && version_of(node).number > cap.highest)
      return "its operator version is too new";
  }
  return node.has_option(option::kStrideW) ? accelerators::objection_to_window(node, device)
                                           : nullptr;
}

ONNX2LITE_DETAIL_END
