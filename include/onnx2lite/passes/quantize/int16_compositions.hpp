// Builtins that have no int16 kernel, from those that have one.
#pragma once

#include "onnx2lite/passes/quantize/conversion_chains.hpp"
#include "onnx2lite/primitives/matmul.hpp"
#include "onnx2lite/primitives/mirror_slices.hpp"
#include "onnx2lite/primitives/pooling.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace int16 {

inline bool lacks_kernel(const Node& node) {
  return node.precision == Precision::Int16 && !KernelLimits(node).takes_quantized(Type::Int16);
}

/// Along axes of known length.
inline Value maximum_by_pools(Value x, const Axes& axes) {
  for (const int axis : axes) {
    const Shape& shape = x.shape();
    const Shape rows{1, product(shape.first(axis)), shape[axis], product(shape.from(axis + 1))};
    const Value pooled = emit(kMaxPool2D, {reshape(x, rows)}, shaped_like(x, rows.with(2, 1)),
                              {{option::kPadding, Padding::Valid},
                               {option::kStrideW, 1},
                               {option::kStrideH, 1},
                               {option::kFilterW, static_cast<int>(shape[axis].number())},
                               {option::kFilterH, 1}});
    x = reshape(pooled, shape.with(axis, 1));
  }
  return x;
}

/// Other float nodes that compute the same, or null.
inline Value composed(Node& node) {
  if (!lacks_kernel(node)) return {};
  const Value x = data_of(node);
  const Shape& shape = node.output().shape();
  switch (node.builtin()) {
    case Builtin::Prelu:
      return relu(x) + minimum(x, 0) * node.slope();
    case Builtin::Sum: {
      const Dim count = count_of_terms(node);
      if (!count.is_known() || count == 0) return {};
      return reshape(reduce_mean(x, worked_axes(node)) * count.number(), shape);
    }
    case Builtin::ReduceMax:
      return all_known(x.shape()) ? reshape(maximum_by_pools(x, worked_axes(node)), shape)
                                  : Value();
    case Builtin::MirrorPad:
      return node.paddings().is_constant() ? mirrored_by_slices(node) : Value();
    case Builtin::Tile:
      return all_known(x.shape()) ? tile_by_broadcasts(x, shape) : Value();
    case Builtin::DepthToSpace: {
      const Dim block = node.option(option::kBlockSize).integer();
      const Shape parts{x.dim(0) * x.dim(1), x.dim(2), block, shape[3] * block};
      return reshape(transpose(reshape(x, parts), {0, 2, 1, 3}), shape);
    }
    default:
      return {};
  }
}

/// One axis of a RESIZE_BILINEAR as a matrix product (reference/resize_bilinear.h).
inline Value resized_along(const Node& resize, Value x, int axis) {
  const int64_t from = x.dim(axis).number();
  const int64_t to = resize.output().dim(axis).number();
  if (from == to) return x;
  const int less = to > 1 ? resize.option(option::kAlignCorners).integer() : 0;
  const double ratio = static_cast<double>(from - less) / static_cast<double>(to - less);
  const double centre = resize.option(option::kHalfPixelCenters).integer() * 0.5;
  const Value weights = tabulate(x.graph(), x.type(), {1, to, from}, [&](int64_t i) {
    const int64_t row = i / from;
    const double source = std::clamp((static_cast<double>(row) + centre) * ratio - centre, 0.0,
                                     static_cast<double>(from - 1));
    return std::max(0.0, 1 - std::fabs(source - static_cast<double>(i % from)));
  });
  const Shape parts{product(x.shape().first(axis)), from, product(x.shape().from(axis + 1))};
  return reshape(emit(kBatchMatMul, {weights, reshape(x, parts)}, {x.type(), parts.with(1, to)}),
                 x.shape().with(axis, to));
}

}  // namespace int16
ONNX2LITE_DETAIL_END
