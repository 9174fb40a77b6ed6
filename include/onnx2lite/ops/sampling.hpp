// Operators that read an image at computed positions.
#pragma once

#include "onnx2lite/ir/kernel_limits.hpp"
#include "onnx2lite/ops/window.hpp"
#include "onnx2lite/primitives/control_flow.hpp"
#include "onnx2lite/primitives/integers_as_floats.hpp"
#include "onnx2lite/primitives/matmul.hpp"
#include "onnx2lite/primitives/resize.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace sampling {

/// A whole position along one axis, as a float, and its share in the result.
struct Tap {
  Value position;
  Value weight;
};

using Taps = PerAxis<Tap>;

inline Taps taps_around(Value at, std::string_view mode) {
  if (mode == "nearest") return {{round(at), scalar_like(at, 1)}};
  const Value base = floor(at);
  const Value fraction = at - base;
  if (mode != "cubic") return {{base, 1 - fraction}, {base + 1, fraction}};
  Taps taps;
  for (int i = -1; i <= 2; ++i) taps.push_back({base + i, cubic_weight(fraction - i, -0.75)});
  return taps;
}

inline Value within(Value position, Dim length) {
  return minimum(maximum(position, 0), length - 1);
}

/// Positions outside the axis count for nothing.
inline Taps with_zeros_outside(Taps taps, Dim length) {
  for (Tap& tap : taps) {
    const Value inside = within(tap.position, length);
    tap = {inside, tap.weight * linear_weight(tap.position - inside)};
  }
  return taps;
}

/// Combines the pixels of x, which is [N, C, ...], at every choice of one tap per axis. `image`
/// says from which of the N each comes. The result has the taps' shape, then the channels.
inline Value sample(Value x, Value image, Span<const Taps> axes,
                    Value (*combine)(Value, Value) = operator+) {
  const Value rows = reshape(channels_last(x), {product(x.shape().without(1)), x.dim(1)});
  int64_t corners = 1;
  for (const Taps& taps : axes) corners = saturating_multiply(corners, taps.size());
  Value total;
  for (int64_t corner = 0; corner < corners; ++corner) {
    Value offset = image;
    Value weight = scalar_like(x, 1);
    int64_t rest = corner;
    for (int i = 0; i < axes.size(); rest /= axes[i++].size()) {
      const Tap& tap = axes[i][static_cast<int>(rest % axes[i].size())];
      offset = offset * x.dim(2 + i) + cast(tap.position, Type::Int32);
      weight = weight * cast(tap.weight, x.type());
    }
    const Value term = gather(rows, offset, 0) * unsqueeze(weight, weight.rank());
    total = total ? combine(total, term) : term;
  }
  return total;
}

inline Value reflected(Value position, Dim length, bool about_centers) {
  const Value span = dim_like(position, about_centers ? maximum(length - 1, 1) : length);
  const double shift = about_centers ? 0 : 0.5;
  return span - abs(floor_mod(position + shift, span * 2) - span) - shift;
}

/// RoiAlign. The samples are [region, bin row, sample row, bin column, sample column].
class RegionPool {
 public:
  explicit RegionPool(Call& call)
      : call_(call),
        graph_(call.graph),
        x_(call.input(0, 4, 4)),
        has_centers_(call.opset >= 16 &&
                     call.choice("coordinate_transformation_mode",
                                 "half_pixel output_half_pixel") == "half_pixel"),
        is_average_(call.choice("mode", "avg max") == "avg"),
        corners_(call.input(1, 2, 2) * call.real("spatial_scale", 1) - (has_centers_ ? 0.5 : 0)) {}

  Value build() const {
    return channels_first(
        squeeze(kHasOpenSizes && needs_loop() ? block_by_block() : all_at_once(), {2, 4}));
  }

 private:
  /// Along one axis, for each region.
  struct Bins {
    int64_t count;
    Value start;
    Value size;
    Value samples;  ///< In each bin.

    Value most_samples() const {
      return cast(reduce_max(samples, all_axes(samples.rank())), Type::Int32);
    }

    /// The samples of each bin that one iteration of a loop takes. A region then has up to 16 along
    /// the axis: few enough to waste little on a small one, and enough to make an iteration worth
    /// its start.
    int64_t block() const { return std::max<int64_t>(16 / count, 1); }

    Value most_blocks() const {
      const Value last = reshape(maximum(most_samples(), 1), {}) - 1;
      return floor_div(last, block()) + 1;
    }
  };

  /// Regions that were selected, as by NonMaxSuppression, are sized in the call anyway.
  bool needs_loop() const {
    const bool is_adaptive = call_.integer("sampling_ratio", 0) <= 0 && !corners_->constant;
    const bool are_selected = follows_from_data(corners_.dim(0));
    return is_adaptive && !are_selected && is_resizable(graph_) &&
           !graph_.backend().has(Flaw::Missing, Builtin::While);
  }

  Bins bins_along(int axis) const {
    const int64_t count = call_.count(axis == 0 ? "output_height" : "output_width", 1);
    const int64_t ratio = call_.integer("sampling_ratio", 0);
    const Value start = along_axis(part_at(corners_, 1, 1 - axis), 0, 5);
    const Value extent = along_axis(part_at(corners_, 1, 3 - axis), 0, 5) - start;
    const Value size = (has_centers_ ? extent : maximum(extent, 1)) / static_cast<double>(count);
    return {count, start, size,
            ratio > 0 ? scalar_like(x_, static_cast<double>(ratio)) : ceil(size)};
  }

  /// What the samples that `steps_along` names add to their bins, or the largest of them.
  Value pooled(Value x, FunctionRef<Value(int, const Bins&)> steps_along) const {
    const Span<Taps> axes = graph_.arena.array<Taps>(2);
    Value cells = scalar_like(x_, 1);
    Value is_sampled = scalar(graph_, Type::Bool, 1);
    for (int i = 0; i < 2; ++i) {
      const Bins bins = bins_along(i);
      const Dim length = x_.dim(2 + i);
      const Value steps = steps_along(i, bins);
      const Value at = bins.start +
                       along_axis(iota(graph_, bins.count, x_.type()), 1 + 2 * i, 5) * bins.size +
                       (steps + 0.5) * bins.size / maximum(bins.samples, 1);
      const Value counts =
          cast(logical_and(steps < bins.samples, logical_and(at >= -1, at <= length)), x_.type());
      axes[i] = taps_around(within(at, length), "linear");
      for (Tap& tap : axes[i]) tap = {within(tap.position, length), tap.weight * counts};
      cells = cells * maximum(bins.samples, 1);
      is_sampled = logical_and(is_sampled, steps < maximum(bins.samples, 1));
    }
    const Value image = along_axis(cast(call_.input(2), Type::Int32), 0, 5);
    if (is_average_) {
      Value samples = sample(x, image, axes);
      // A block reaches past its bin, where a weight of 0 would make NaN of an infinite pixel.
      if (kHasOpenSizes && needs_loop()) samples = select(unsqueeze(is_sampled, 5), samples, 0);
      return reduce_sum(samples, {2, 4}) / unsqueeze(cells, cells.rank());
    }
    return reduce_max(select(unsqueeze(is_sampled, 5), sample(x, image, axes, maximum), -FLT_MAX),
                      {2, 4});
  }

  Value all_at_once() const {
    return pooled(x_, [&](int axis, const Bins& bins) {
      const Dim most = maximum(dims_in(bins.most_samples())[0], 1);
      return along_axis(iota(graph_, most, x_.type()), 2 + 2 * axis, 5);
    });
  }

  /// The largest region says how many samples there are. As a size that would be known only in the
  /// call, and so would all shapes after it. As a number of iterations it does no harm.
  Value block_by_block() const {
    const Bins rows = bins_along(0);
    const Bins columns = bins_along(1);
    const Value width = columns.most_blocks();
    const Value trip_count =
        minimum(rows.most_blocks(), floor_div(dim_scalar(graph_, INT32_MAX), width)) * width;
    const auto step = [&](Value iteration, Values state) {
      const Value column = floor_mod(iteration, width);
      const Value part = pooled(channels_first(state[0]), [&](int axis, const Bins& bins) {
        const Value block = cast(axis == 0 ? floor_div(iteration, width) : column, x_.type());
        return along_axis(iota(graph_, bins.block(), x_.type()), 2 + 2 * axis, 5) +
               block * static_cast<double>(bins.block());
      });
      if (!is_average_)
        return Iteration{graph_.arena.copy(Values{state[0], maximum(state[1], part)})};
      // Each row of blocks is summed apart, since one long running sum would drift.
      const Value starts_row = equal(column, 0);
      const Value total = state[1] + select(starts_row, state[2], 0);
      const Value row = select(starts_row, 0, state[2]) + part;
      return Iteration{graph_.arena.copy(Values{state[0], total, row})};
    };
    const Shape shape{corners_.dim(0), rows.count, 1, columns.count, 1, x_.dim(1)};
    const Value first = full(graph_, x_.type(), shape, is_average_ ? 0 : -FLT_MAX);
    // As a variable of the loop, the image is transposed once and not in each iteration.
    const Values state = graph_.arena.copy(Values{channels_last(x_), first, first});
    const Values last = repeat(trip_count, {}, state.first(is_average_ ? 3 : 2), step);
    return is_average_ ? last[1] + last[2] : last[1];
  }

  Call& call_;
  Graph& graph_;
  Value x_;
  bool has_centers_;
  bool is_average_;
  Value corners_;
};

}  // namespace sampling

namespace ops {

struct GridSample {
  static constexpr OpInfo info =
      delicate({"GridSample", 16, "align_corners mode padding_mode", "GATHER MUL ADD"});
  static Value build(Call& call) {
    using namespace sampling;
    const Value x = call.input(0, 3);
    const Value grid = call.input(1);
    const int rank = x.rank() - 2;
    call.require(grid.rank() == x.rank() && grid.dim(-1) == rank,
                 {"the grid must have ", x.rank(), " axes, the last of length ", rank, ", but is ",
                  grid.shape()});
    std::string_view mode = call.choice("mode", "linear nearest cubic bilinear bicubic");
    if (mode[0] == 'b') mode.remove_prefix(2);
    const std::string_view padding = call.choice("padding_mode", "zeros border reflection");
    const bool has_corners = call.flag("align_corners");
    const Span<Taps> axes = call.graph.arena.array<Taps>(rank);
    for (int i = 0; i < rank; ++i) {
      const Dim length = x.dim(2 + i);
      const Value unit = part_at(grid, rank + 1, rank - 1 - i) + 1;
      axes[i] =
          taps_around(has_corners ? unit * 0.5 * (length - 1) : (unit * length - 1) * 0.5, mode);
      if (padding == "zeros") axes[i] = with_zeros_outside(axes[i], length);
      for (Tap& tap : axes[i]) {
        if (padding == "reflection") tap.position = reflected(tap.position, length, has_corners);
        if (padding != "zeros") tap.position = within(tap.position, length);
      }
    }
    // The nearest pixel has a weight of 0 or 1, so long integers can stay as they are.
    const Value pixels = mode == "nearest" && size_of(x.type()) >= 4 ? x : as_floats(x);
    return cast(
        channels_first(sample(pixels, along_axis(iota(call.graph, x.dim(0)), 0, rank + 1), axes)),
        x.type());
  }
};

struct AffineGrid {
  static constexpr OpInfo info = delicate({"AffineGrid", 20, "align_corners", "MUL ADD"});
  static Value build(Call& call) {
    const Value theta = call.input(0, 3, 3);
    const Shape size = Shape(dims_in(call.input(1))).from(2);
    const int rank = size.size();
    call.require(theta.dim(1) == rank && theta.dim(2) == rank + 1,
                 {"theta ", theta.shape(), " does not fit ", rank, " spatial axes"});
    const auto column = [&](int index) {
      return reshape(part_at(theta, 2, index), Shape{theta.dim(0)} + ones(rank) + Shape{rank});
    };
    Value grid = column(rank);
    for (int i = 0; i < rank; ++i) {
      const Value doubled = iota(call.graph, size[i], theta.type()) * 2;
      const Value unit =
          call.flag("align_corners") ? doubled / maximum(size[i] - 1, 1) : (doubled + 1) / size[i];
      grid = grid + column(rank - 1 - i) * along_axis(unit - 1, 1 + i, rank + 2);
    }
    return grid;
  }
};

struct RoiAlign {
  static constexpr OpInfo info = delicate({"RoiAlign", 10,
                                           "coordinate_transformation_mode mode output_height "
                                           "output_width sampling_ratio spatial_scale",
                                           "GATHER MUL SUM"});
  static Value build(Call& call) { return sampling::RegionPool(call).build(); }
};

struct DeformConv {
  static constexpr OpInfo info =
      delicate({"DeformConv", 19, "dilations group kernel_shape offset_group pads strides",
                "GATHER FULLY_CONNECTED", "2-D only"});
  static Value build(Call& call) {
    using namespace sampling;
    Graph& graph = call.graph;
    const Value x = call.input(0, 4, 4);
    const Value weights = call.input(1, 4, 4);
    const Window window = window_of(call, x, weights.shape().from(2));
    const Shape positions = window_positions(x, window);
    const Dim groups = call.count("group", 1);
    const Dim parts = call.count("offset_group", 1);
    const Dim images = x.dim(0) * parts;
    const Dim kernel = weights.dim(2) * weights.dim(3);
    const Dim pixels = product(positions);
    const Value offsets = reshape(call.input(2), {images, kernel, 2, pixels});
    const Shape grid = weights.shape().from(2) + positions;
    const Span<Taps> axes = graph.arena.array<Taps>(2);
    for (int i = 0; i < 2; ++i) {
      const Value regular = positions_along(graph, grid, i) * window[i].dilation +
                            positions_along(graph, grid, 2 + i) * window[i].stride -
                            window[i].before;
      const Value at = part_at(offsets, 2, i) +
                       reshape(broadcast_to(cast(regular, x.type()), grid), {kernel, pixels});
      axes[i] = with_zeros_outside(taps_around(at, "linear"), x.dim(2 + i));
    }
    Value columns = sample(reshape(x, {images, floor_div(x.dim(1), parts), x.dim(2), x.dim(3)}),
                           along_axis(iota(graph, images), 0, 3), axes);
    if (const Value mask = call.optional_input(4))
      columns = columns * reshape(mask, {images, kernel, pixels, 1});
    const Dim depth = weights.dim(1) * kernel;
    const Value y = matmul(reshape(weights, {groups, floor_div(weights.dim(0), groups), depth}),
                           reshape(channels_first(columns), {x.dim(0), groups, depth, pixels}));
    const Value result = reshape(y, Shape{x.dim(0), weights.dim(0)} + positions);
    return call.optional_input(3) ? result + along_axis(call.input(3), 1, 4) : result;
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END
