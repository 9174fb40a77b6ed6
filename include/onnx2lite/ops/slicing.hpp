// Cutting, joining and padding.
#pragma once

#include "onnx2lite/ops/runtime_axes.hpp"
#include "onnx2lite/primitives/pad.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The value for each axis of a list that goes with `axes`, which are all axes if there are none.
inline Shape by_axis(const Call& call, Span<const Dim> values, Span<const Dim> axes,
                     const Shape& defaults) {
  const int rank = defaults.size();
  call.require(axes.empty() ? values.size() <= rank : values.size() == axes.size(),
               {"the list ", values, " does not fit the axes"});
  Shape result = defaults;
  for (int i = 0; i < values.size(); ++i) {
    const Dim listed = axes.empty() ? i : axes[i];
    const Shape flags = axis_flags(call, {listed}, rank);
    for (int axis = 0; axis < rank; ++axis) {
      result[axis] =
          flags[axis] == 1 ? values[i] : result[axis] + flags[axis] * (values[i] - defaults[axis]);
    }
  }
  return result;
}

/// x[start:end:step] along one axis, with ONNX's clamping.
inline Value python_slice(const Call& call, Value x, int axis, Dim start, Dim end, Dim step) {
  call.require(step != 0, {"a step is 0"});
  const Dim length = x.dim(axis);
  assume_at_least(call.graph, length, 0);
  const Dim back = one_if_less(step, 0);
  const auto bound = [&](Dim given, Dim low) {
    if (given.is_known() && std::abs(given.number()) >= INT32_MAX)
      return given.number() < 0 ? minimum(low, length - back) : length - back;
    // x[-n:] is all of x if n is 0, which a number of tokens is not.
    const bool is_never_zero =
        !given.is_known() && surely_at_most(given, 0) && try_exclude_empty(call.graph, -given);
    const Dim from_end = is_never_zero ? 1 : one_if_less(given, 0);
    return minimum(maximum(given + from_end * length, low), length - back);
  };
  start = bound(start, 0);
  end = bound(end, -back);
  step = clamp(step, -INT32_MAX, INT32_MAX);
  const Dim count = maximum(-floor_div(start - end, step), 0);
  if (back == 0) return slice_axis(x, axis, count == 0 ? 0 : start, count, step);
  if (back == 1)
    return slice_axis(reverse(x, axis), axis, count == 0 ? 0 : length - 1 - start, count, -step);
  return gather(x, iota(call.graph, count) * step + start, axis);
}

/// Pads one axis with copies of its elements. The widths are not negative.
inline Value pad_with_copies(Value x, int axis, Dim before, Dim after, std::string_view mode) {
  Graph& graph = x.graph();
  const Dim length = x.dim(axis);
  if (before == 0 && after == 0) return x;
  require(graph, length != 0, {"an empty axis can be padded with a constant only"});
  constexpr int kFewCopies = 2;
  if (mode == "edge" && surely_at_most(maximum(before, after), kFewCopies) &&
      all_known({before, after})) {
    Vector<Value> parts(graph.arena);
    for (int64_t i = -before.number(); i <= after.number(); ++i)
      parts.push_back(i == 0 ? x : slice_axis(x, axis, i < 0 ? 0 : length - 1, 1));
    return concat(parts, axis);
  }
  const Value positions = iota(graph, before + length + after) - before;
  const Value last = dim_scalar(graph, length - 1);
  if (mode == "edge") return gather(x, minimum(maximum(positions, 0), last), axis);
  if (mode == "wrap") return gather(x, floor_mod(positions, last + 1), axis);
  return gather(x, last - abs(floor_mod(positions, maximum(last * 2, 1)) - last), axis);
}

namespace ops {

struct Concat {
  static constexpr OpInfo info{"Concat", 1, "axis", "CONCATENATION"};
  static Value build(Call& call) { return concat(call.inputs(), call.axis_of(call.input(0), 1)); }
};

struct Split {
  static constexpr OpInfo info{"Split", 1, "axis split num_outputs", "SPLIT SLICE"};
  static void build(Call& call) {
    const Value x = call.input(0, 1);
    const int axis = call.axis_of(x, 0);
    const int count = call.output_count();
    const Span<const Dim> sizes = call.list("split", 1);
    call.require(count > 0 && (sizes.empty() || sizes.size() == count),
                 {"the sizes ", sizes, " do not fit ", count, " outputs"});
    Dim first = 0;
    for (int i = 0; i < count; ++i) {
      const Dim even = i + 1 < count ? ceil_div(x.dim(axis), count) : x.dim(axis) - first;
      Dim size = sizes.empty() ? even : sizes[i];
      if (!sizes.empty() && !size.is_known()) size = maximum(size, 0);
      call.set_output(i, slice_axis(x, axis, first, size));
      first = first + size;
    }
    call.require(!surely_differ(first, x.dim(axis)),
                 {"the sizes ", sizes, " do not add up to ", x.dim(axis)});
  }
};

struct Slice {
  static constexpr OpInfo info{"Slice", 1, "starts ends axes", "SLICE STRIDED_SLICE"};
  static Value build(Call& call) {
    Value x = call.input(0);
    const Span<const Dim> axes = call.list("axes", 3);
    const Shape starts = by_axis(call, call.list("starts", 1), axes, zeros(x.rank()));
    const Shape ends = by_axis(call, call.list("ends", 2), axes, x.shape());
    const Span<const Dim> given = call.list("steps", 4);
    const Shape steps = given.empty() ? ones(x.rank()) : by_axis(call, given, axes, ones(x.rank()));
    for (int axis = 0; axis < x.rank(); ++axis)
      x = python_slice(call, x, axis, starts[axis], ends[axis], steps[axis]);
    return x;
  }
};

struct Pad {
  static constexpr OpInfo info{"Pad", 1, "mode pads paddings value", "PAD PADV2 MIRROR_PAD GATHER"};
  static Value build(Call& call) {
    Value x = call.input(0);
    const Span<const Dim> widths = call.list(call.has("paddings") ? "paddings" : "pads", 1);
    const Span<const Dim> axes = call.list("axes", 3);
    const int count = axes.empty() ? x.rank() : axes.size();
    call.require(widths.size() == 2 * count, {"the pads ", widths, " do not fit ", count, " axes"});
    Shape before = by_axis(call, widths.first(count), axes, zeros(x.rank()));
    Shape after = by_axis(call, widths.from(count), axes, zeros(x.rank()));
    const std::string_view mode = call.choice("mode", "constant reflect edge wrap");
    Value filler = call.optional_input(2);
    if (mode == "constant") {
      if (!filler || filler.size() == 0) filler = scalar_like(x, call.real("value", 0));
      return pad_or_crop(x, before, after, filler);
    }
    bool is_builtin = mode == "reflect";
    for (int axis = 0; axis < x.rank(); ++axis) {
      const Dim first = maximum(-before[axis], 0);
      x = slice_axis(x, axis, first, x.dim(axis) - first - maximum(-after[axis], 0));
      before[axis] = maximum(before[axis], 0);
      after[axis] = maximum(after[axis], 0);
      const Dim widest = maximum(before[axis], after[axis]);
      is_builtin &= widest == 0 || widest == 1 || surely_less(widest, x.dim(axis));
      is_builtin &= widest == 0 || x.dim(axis) != 1;
    }
    if (is_builtin) return mirror_pad(x, before, after);
    for (int axis = 0; axis < x.rank(); ++axis)
      x = pad_with_copies(x, axis, before[axis], after[axis], mode);
    return x;
  }
};

struct CenterCropPad {
  static constexpr OpInfo info{"CenterCropPad", 18, "axes", "PAD SLICE"};
  static Value build(Call& call) {
    const Value x = call.input(0);
    const Shape shape = by_axis(call, dims_in(call.input(1)), call.list("axes", 2), x.shape());
    Shape before, after;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const Dim growth = shape[axis] - x.dim(axis);
      before.push_back(floor_div(maximum(growth, 0), 2) - floor_div(maximum(-growth, 0), 2));
      after.push_back(growth - before[axis]);
    }
    return pad_or_crop(x, before, after);
  }
};

struct Trilu {
  static constexpr OpInfo info{"Trilu", 14, "upper", "SELECT_V2"};
  static Value build(Call& call) {
    const Value x = call.input(0, 2);
    const Shape matrix = x.shape().from(x.rank() - 2);
    const Dim offset =
        call.optional_input(1) ? clamp(call.size_input(1), -matrix[0], matrix[1]) : 0;
    const Value diagonal = positions_along(call.graph, matrix, 0) + offset;
    const Value columns = positions_along(call.graph, matrix, 1);
    return select(call.flag("upper", true) ? diagonal <= columns : columns <= diagonal, x, 0);
  }
};

/// ONNX has withdrawn it, but conversions from Core ML still carry it.
struct Crop {
  static constexpr OpInfo info{"Crop", 1, "border scale", "SLICE"};
  static Value build(Call& call) {
    const Value x = call.input(0, 4, 4);
    const Span<const int64_t> border = call.integers("border");
    const Span<const int64_t> sizes = call.integers("scale");
    call.require(border.size() == 4 && (sizes.empty() || sizes.size() == 2),
                 {"border must have 4 numbers, and scale 2 or none"});
    const Dim left = border[0];
    const Dim top = border[1];
    const Dim height = sizes.empty() ? x.dim(2) - top - border[3] : sizes[0];
    const Dim width = sizes.empty() ? x.dim(3) - left - border[2] : sizes[1];
    return slice_axis(slice_axis(x, 2, top, height), 3, left, width);
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END
