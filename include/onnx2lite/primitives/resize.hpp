// TFLite's ways to resize an image, and the weights of interpolation.
#pragma once

#include "onnx2lite/primitives/functions.hpp"

ONNX2LITE_DETAIL_BEGIN

inline constexpr OptionsTable kResizeBilinearOptions =
    options_table(UnionTag{15}, option::kUnused, option::kUnused, option::kAlignCorners,
                  option::kHalfPixelCenters);
inline constexpr OptionsTable kResizeNearestNeighborOptions =
    options_table(UnionTag{74}, option::kAlignCorners, option::kHalfPixelCenters);

inline constexpr OptionsTable kDepthToSpaceOptions =
    options_table(UnionTag{94}, option::kBlockSize);

inline constexpr Primitive kResizeBilinear = describe(Builtin::ResizeBilinear)
                                                 .with_traits(Trait::kAverages)
                                                 .with_options(kResizeBilinearOptions);
inline constexpr Primitive kResizeNearest = describe(Builtin::ResizeNearestNeighbor)
                                                .with_traits(Trait::kSelects)
                                                .with_options(kResizeNearestNeighborOptions);
inline constexpr Primitive kDepthToSpace = describe(Builtin::DepthToSpace)
                                               .with_traits(Trait::kMovesData)
                                               .with_options(kDepthToSpaceOptions);

/// Where the pixels of the result lie on those of the input.
enum class Alignment { Origin, Centers, Corners };

inline Value resize_nhwc(const Primitive& primitive, Value x, Dim height, Dim width,
                         Alignment alignment) {
  return emit(primitive, {x, dim_list(x.graph(), {height, width})},
              {x.type(), {x.dim(0), height, width, x.dim(3)}},
              {{option::kAlignCorners, alignment == Alignment::Corners},
               {option::kHalfPixelCenters, alignment == Alignment::Centers}});
}

/// The pixel that RESIZE_NEAREST_NEIGHBOR takes (reference/resize_nearest_neighbor.h); -1 where its
/// fixed-point variant for 8 bits takes another (optimized_ops.h).
inline int64_t nearest_pixel(int64_t position, int64_t from, int64_t to, Alignment alignment) {
  const int64_t less = alignment == Alignment::Corners && to > 1 ? 1 : 0;
  const float scale = static_cast<float>(from - less) / static_cast<float>(to - less);
  const float source =
      (static_cast<float>(position) + (alignment == Alignment::Centers ? 0.5F : 0)) * scale;
  const int64_t pixel =
      std::min(truncate(alignment == Alignment::Corners ? std::round(source) : source), from - 1);
  const int64_t in_fixed_point = std::min(position * ((from << 16) / to + 1) >> 16, from - 1);
  return alignment != Alignment::Origin || pixel == in_fixed_point ? pixel : -1;
}

/// How often a RESIZE_NEAREST_NEIGHBOR of fixed sizes repeats each row or column, or 0 if it does
/// more than that.
inline int64_t pixel_repeats(const Node& node, int axis) {
  const Value x = node.data();
  if (!all_known(node.output().shape() + x.shape()) || x.size() == 0 ||
      node.option(option::kAlignCorners) != 0)
    return 0;
  const int64_t from = x.dim(axis).number();
  const int64_t to = node.output().dim(axis).number();
  const Alignment alignment =
      node.option(option::kHalfPixelCenters) != 0 ? Alignment::Centers : Alignment::Origin;
  if (to % from != 0) return 0;
  for (int64_t position = 0; position < to; ++position) {
    if (nearest_pixel(position, from, to, alignment) != position / (to / from)) return 0;
  }
  return to / from;
}

inline Value linear_weight(Value distance) { return relu(1 - abs(distance)); }

/// Keys' cubic convolution.
inline Value cubic_weight(Value distance, double a) {
  const Value d = minimum(abs(distance), 2);
  return select(d < 1, polynomial(d, {1, 0, -(a + 3), a + 2}), (d - 1) * square(d - 2) * a);
}

ONNX2LITE_DETAIL_END
