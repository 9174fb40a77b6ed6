// Pools.
#pragma once

#include "onnx2lite/ops/indexing.hpp"
#include "onnx2lite/ops/window.hpp"
#include "onnx2lite/primitives/pooling.hpp"

ONNX2LITE_DETAIL_BEGIN

/// With ceil_mode, the padding at the end grows to fit one more window, if that starts before it.
inline Window with_ceil_mode(const Call& call, Value x, Window window) {
  for (int i = 0; call.flag("ceil_mode") && auto_pad(call)[0] != 'S' && i < window.size(); ++i) {
    Slide& slide = window[i];
    const Dim length = slide.before + x.dim(2 + i);
    const Dim steps = minimum(ceil_div(length + slide.after - slide.extent(), slide.stride),
                              floor_div(length - 1, slide.stride));
    slide.after = maximum(steps * slide.stride + slide.extent() - length, 0);
  }
  return window;
}

inline Value average_pool_of(const Call& call, Value x) {
  call.require(x.rank() >= 3, {"the input must have at least 3 axes, but is ", x.shape()});
  const Window window = window_of(call, x);
  return average_pool(x, with_ceil_mode(call, x, window),
                      call.flag("count_include_pad") ? window : Window::filled(window.size(), {}));
}

/// Where each maximum lies in the flattened input. The first of equal ones wins.
inline Value max_pool_offsets(Value x, const Window& window, bool is_column_major) {
  Graph& graph = x.graph();
  Value offsets = reshape(iota(graph, x.size()), x.shape());
  if (is_column_major) {
    Axes mirrored = all_axes(x.rank());
    std::reverse(mirrored.begin() + 2, mirrored.end());
    offsets = transpose(reshape(offsets, pick(x.shape(), mirrored)), mirrored);
  }
  for (int i = window.size(); i-- > 0;) {
    Value best, best_offsets;
    for (int64_t tap = 0; tap < window[i].kernel; ++tap) {
      const Value cells = window_tap(x, 2 + i, window[i], tap, lowest_like(x));
      const Value cell_offsets = window_tap(offsets, 2 + i, window[i], tap, dim_scalar(graph, -1));
      best_offsets =
          best ? select(logical_or(best < cells, best_offsets < 0), cell_offsets, best_offsets)
               : cell_offsets;
      best = best ? maximum(best, cells) : cells;
    }
    x = best;
    offsets = best_offsets;
  }
  return cast(offsets, Type::Int64);
}

inline Value lp_norm(const Call& call, FunctionRef<Value(Value)> sum) {
  const Value x = call.input(0, 3);
  const auto p = static_cast<double>(call.count("p", 2));
  return pow(sum(pow(abs(x), scalar_like(x, p))), scalar_like(x, 1 / p));
}

template <Value (*Function)(Value, const Axes&)>
struct GlobalPool {
  static Value build(Call& call) {
    return Function(call.input(0, 2), axes_between(2, call.input(0).rank()));
  }
};

namespace ops {

struct MaxPool {
  static constexpr OpInfo info{
      "MaxPool", 1, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides",
      "MAX_POOL_2D"};
  static void build(Call& call) {
    const Value x = call.input(0, 3);
    const Window window = with_ceil_mode(call, x, window_of(call, x));
    call.set_output(0, max_pool(x, window));
    if (call.wants_output(1))
      call.set_output(1, max_pool_offsets(x, window, call.flag("storage_order")));
  }
};

struct AveragePool {
  static constexpr OpInfo info{
      "AveragePool", 1, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
      "AVERAGE_POOL_2D"};
  static Value build(Call& call) { return average_pool_of(call, call.input(0)); }
};

struct LpPool {
  static constexpr OpInfo info{"LpPool", 2,
                               "auto_pad ceil_mode dilations kernel_shape p pads strides",
                               "AVERAGE_POOL_2D POW"};
  static Value build(Call& call) {
    return lp_norm(call, [&](Value x) {
      const Window window = with_ceil_mode(call, x, window_of(call, x));
      double cells = 1;
      for (const Slide& slide : window) cells *= static_cast<double>(slide.kernel);
      return average_pool(x, window, window) * cells;
    });
  }
};

struct GlobalAveragePool : GlobalPool<reduce_mean> {
  static constexpr OpInfo info{"GlobalAveragePool", 1, "", "MEAN"};
};
struct GlobalMaxPool : GlobalPool<reduce_max> {
  static constexpr OpInfo info{"GlobalMaxPool", 1, "", "REDUCE_MAX"};
};

struct GlobalLpPool {
  static constexpr OpInfo info{"GlobalLpPool", 2, "p", "SUM POW"};
  static Value build(Call& call) {
    return lp_norm(call, [](Value x) { return reduce_sum(x, axes_between(2, x.rank())); });
  }
};

struct MaxUnpool {
  static constexpr OpInfo info{"MaxUnpool", 9, "kernel_shape pads strides",
                               "GATHER UNSORTED_SEGMENT_MAX"};
  static Value build(Call& call) {
    const Value x = call.input(0, 3);
    const Window window = plain_window(call, x.rank() - 2);
    Shape shape = x.shape();
    for (int i = 0; i < window.size(); ++i)
      shape[2 + i] = window[i].transposed_length(shape[2 + i]);
    if (const Value given = call.optional_input(2)) shape = dims_in(given);
    return reshape(scatter_rows(full(call.graph, x.type(), {product(shape)}, 0),
                                cast(call.input(1), Type::Int32), x),
                   shape);
  }
};

struct Col2Im {
  static constexpr OpInfo info{"Col2Im", 18, "dilations pads strides", "UNSORTED_SEGMENT_SUM"};
  static Value build(Call& call) {
    Graph& graph = call.graph;
    const Value x = call.input(0, 3, 3);
    const Shape image(dims_in(call.input(1)));
    const Shape block(dims_in(call.input(2)));
    const int rank = image.size();
    call.require(rank > 0 && block.size() == rank,
                 {"the block ", block, " does not fit the image ", image});
    const Window window = plain_window(call, rank, ones(rank));
    Shape padded, first = zeros(2);
    Value offsets = dim_scalar(graph, 0);
    for (int i = 0; i < rank; ++i) {
      const Slide& slide = window[i];
      padded.push_back(slide.before + image[i] + slide.after);
      first.push_back(slide.before);
      const Dim positions =
          floor_div(padded[i] - (block[i] - 1) * slide.dilation - 1, slide.stride) + 1;
      offsets = offsets * padded[i] +
                along_axis(iota(graph, block[i]) * slide.dilation, i, 2 * rank) +
                along_axis(iota(graph, positions) * slide.stride, rank + i, 2 * rank);
    }
    const Shape front{x.dim(0), floor_div(x.dim(1), product(block))};
    const Value sums = segment_sum(transpose_matrices(reshape(x, {product(front), offsets.size()})),
                                   flatten(offsets), product(padded));
    return slice(reshape(transpose_matrices(sums), front + padded), first, front + image);
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END
