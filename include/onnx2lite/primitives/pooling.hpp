// Pools of any rank. They are separable, so what the 2-D builtins lack is done axis by axis.
#pragma once

#include "onnx2lite/primitives/logic.hpp"
#include "onnx2lite/primitives/reduce.hpp"
#include "onnx2lite/primitives/window.hpp"

ONNX2LITE_DETAIL_BEGIN

inline constexpr OptionsTable kPool2DOptions =
    options_table(UnionTag{5}, option::kPadding, option::kStrideW, option::kStrideH,
                  option::kFilterW, option::kFilterH, option::kActivation);

inline constexpr Primitive kMaxPool2D =
    describe(Builtin::MaxPool2D).with_traits(Trait::kSelects).with_options(kPool2DOptions);
inline constexpr Primitive kAveragePool2D =
    describe(Builtin::AveragePool2D).with_traits(Trait::kAverages).with_options(kPool2DOptions);

inline Value lowest_like(Value x) {
  return is_float(x.type()) ? scalar_like(x, -HUGE_VAL)
                            : integer_scalar(x.graph(), x.type(), lowest_integer(x.type()));
}

namespace pooling {

/// The padding counts as zeros in an average, unless `may_skip_padding` lets SAME stand for it.
inline Value planar(const Primitive& primitive, Value x, const Window& window,
                    bool may_skip_padding) {
  if (window.size() == 1)
    return squeeze(planar(primitive, unsqueeze(x, 2), Window{Slide{}} + window, may_skip_padding),
                   {2});
  const Slide h = window[0];
  const Slide w = window[1];
  const Shape shape = Shape{x.dim(0)} + window_positions(x, window) + Shape{x.dim(1)};
  x = channels_last(x);
  std::optional<Padding> mode = builtin_padding(x.shape(), window);
  if (mode == Padding::Same && !may_skip_padding) mode = std::nullopt;
  if (!mode) x = padded_for(x, window, primitive.has(Trait::kSelects) ? lowest_like(x) : Value());
  return channels_first(emit(primitive, {x}, {x.type(), shape},
                             {{option::kPadding, mode.value_or(Padding::Valid)},
                              {option::kStrideH, h.stride},
                              {option::kStrideW, w.stride},
                              {option::kFilterH, h.kernel},
                              {option::kFilterW, w.kernel}}));
}

/// The maximum, or the mean with the padding as zeros.
inline Value separable(const Primitive& primitive, Value x, Window window) {
  const bool is_max = primitive.has(Trait::kSelects);
  window_positions(x, window);
  for (int i = 0; i < window.size(); ++i) {
    const Slide slide = window[i];
    // XNNPACK takes no pool that skips cells (xnnpack_delegate.cc, CheckPoolingParams), so a short
    // one is done by slices.
    const bool skips_cells = slide.kernel <= 2 && slide.stride > slide.kernel;
    const bool suits_builtin = i >= window.size() - 2 && slide.dilation == 1 && !skips_cells;
    if (slide.is_identity() || suits_builtin) continue;
    Value total;
    for (int64_t tap = 0; tap < slide.kernel; ++tap) {
      const Value cells = window_tap(x, 2 + i, slide, tap, is_max ? lowest_like(x) : Value());
      if (total) total = is_max ? maximum(total, cells) : total + cells;
      if (tap == 0) total = cells;
    }
    x = is_max ? total : total * (1.0 / to_double(slide.kernel));
    window[i] = {};
  }
  if (is_identity(window)) return x;
  if (window.size() <= 2) return planar(primitive, x, window, is_max);
  return with_depth_in_batch(
      x, [&](Value slabs) { return separable(primitive, slabs, window.from(1)); });
}

}  // namespace pooling

inline Value max_pool(Value x, const Window& window) {
  return pooling::separable(kMaxPool2D, x, window);
}

/// The mean over the cells that lie in the input or in the padding of `counted`.
inline Value average_pool(Value x, const Window& window, const Window& counted) {
  Graph& graph = x.graph();
  bool is_builtin = window.size() <= 2;
  bool is_global = true;
  for (int i = 0; i < window.size(); ++i) {
    is_builtin &= window[i].dilation == 1 && window[i].is_same(x.dim(2 + i)) &&
                  counted[i].before + counted[i].after == 0;
    is_global &= x.dim(2 + i) == window[i].kernel && window[i].before + window[i].after == 0;
  }
  window_positions(x, window);
  if (is_global) return reduce_mean(x, axes_between(2, x.rank()));
  if (is_builtin) return pooling::planar(kAveragePool2D, x, window, true);

  const Value means = pooling::separable(kAveragePool2D, x, window);
  Value correction = scalar_like(x, 1);
  for (int i = 0; i < window.size(); ++i) {
    const Slide& slide = window[i];
    if (slide.before == counted[i].before && slide.after == counted[i].after) continue;
    const Value starts = unsqueeze(iota(graph, means.dim(2 + i)), 1) * slide.stride;
    const Value cells = starts + (iota(graph, slide.kernel) * slide.dilation - slide.before);
    const Value counts =
        logical_and(cells >= -counted[i].before, cells < x.dim(2 + i) + counted[i].after);
    const Value count = maximum(reduce_sum(cast(counts, x.type()), {1}), 1);
    correction = correction * along_axis(slide.kernel / count, 2 + i, x.rank());
  }
  return means * correction;
}

ONNX2LITE_DETAIL_END
