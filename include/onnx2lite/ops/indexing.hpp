// The Gather and Scatter families. All work on rows of the flattened data.
#pragma once

#include "onnx2lite/import/call.hpp"
#include "onnx2lite/ops/slice_assignment.hpp"
#include "onnx2lite/primitives/jumps.hpp"
#include "onnx2lite/primitives/wide_division.hpp"

ONNX2LITE_DETAIL_BEGIN

/// For each index, the offset in the flattened data of the element that it picks along `axis`.
inline Value element_offsets(const Shape& shape, Value indices, int axis) {
  Graph& graph = indices.graph();
  require(graph, indices.rank() == shape.size(),
          {"the indices ", indices.shape(), " do not fit the data ", shape});
  const auto stride = [&](int at) { return product(shape.from(at + 1)); };
  Value base = dim_scalar(graph, 0);
  for (const int other : other_axes({axis}, shape.size()))
    base = base + positions_along(graph, indices.shape(), other) * stride(other);
  return wrapped_positions(indices, shape[axis]) * stride(axis) + base;
}

inline Value gather_elements(Value x, Value indices, int axis) {
  return gather(flatten(x), element_offsets(x.shape(), indices, axis), 0);
}

/// The rows that tuples of indices address, after `batch` axes that both share.
struct Rows {
  Value data;
  Value offsets;
};

inline Rows rows_of(Value x, Value indices, int64_t batch) {
  Graph& graph = x.graph();
  const int last = indices.rank() - 1;
  const int64_t depth = last < 0 ? -1 : fixed(indices.dim(last));
  require(graph, depth >= 0 && batch >= 0 && batch <= last && batch + depth <= x.rank(),
          {"the indices ", indices.shape(), " do not fit the data ", x.shape()});
  const auto first = static_cast<int>(batch);
  const Shape addressed = x.shape().first(first + static_cast<int>(depth));
  Value offsets = dim_scalar(graph, 0);
  for (int axis = 0; axis < addressed.size(); ++axis) {
    const Value position =
        axis < first ? positions_along(graph, indices.shape().first(last), axis)
                     : wrapped_positions(part_at(indices, last, axis - first), x.dim(axis));
    offsets = offsets * x.dim(axis) + position;
  }
  if (depth == 0) offsets = broadcast_to(offsets, indices.shape().first(last));
  return {merge_axes(x, 0, addressed.size()), offsets};
}

/// The mean of each row and its updates. Each term is divided first, so that no sum overflows.
inline Value mean_with_updates(Value rows, Value offsets, Value updates) {
  const Type type = rows.type();
  Type wide = holds(Type::Int32, type) ? Type::Int32 : Type::Int64;
  if (is_float(type)) wide = type;
  const Dim count = rows.dim(0);
  const Value each = full(rows.graph(), Type::Int32, offsets.shape(), 1);
  const Value terms = along_axis(cast(segment_sum(each, offsets, count) + 1, wide), 0, rows.rank());
  const auto sum_of = [&](FunctionRef<Value(Value, Value)> part) {
    return part(cast(rows, wide), terms) +
           segment_sum(part(cast(updates, wide), gather(terms, offsets, 0)), offsets, count);
  };
  if (is_float(type)) return sum_of([](Value x, Value n) { return x / n; });
  const Value whole = sum_of([](Value x, Value n) { return exact_floor_div(x, n); });
  const Value rest = sum_of([](Value x, Value n) { return floor_mod(x, n); });
  return cast(whole + exact_floor_div(rest, terms), type);
}

/// The kernels give a row without updates the last finite number of the type that they compute in.
inline Value extreme_with_updates(Value rows, Value offsets, Value updates, bool is_maximum) {
  const Dim count = rows.dim(0);
  const Value y = is_maximum ? maximum(rows, reduce_segments(kSegmentMax, updates, offsets, count))
                             : minimum(rows, reduce_segments(kSegmentMin, updates, offsets, count));
  if (rows.type() == Type::Float32 && !may_be_infinite(rows)) return y;
  const Value is_updated = segment_last(offsets, offsets, count) >= 0;
  return select(along_axis(is_updated, 0, rows.rank()), y, rows);
}

/// `rows` with the updates written to `offsets`. Of several for one row the last wins.
inline Value scatter_rows(Value rows, Value offsets, Value updates,
                          std::string_view reduction = "none") {
  Graph& graph = rows.graph();
  pointwise::require_same_type(rows, updates);
  const Dim count = rows.dim(0);
  offsets = flatten(offsets);
  updates = reshape(updates, rows.shape().with(0, offsets.size()));
  if (offsets.size() == 0) return rows;
  if (reduction == "add") return rows + segment_sum(updates, offsets, count);
  if (reduction == "mean") return mean_with_updates(rows, offsets, updates);
  if (reduction == "mul") return rows * reduce_segments(kSegmentProd, updates, offsets, count);
  if (reduction == "max" || reduction == "min")
    return extreme_with_updates(rows, offsets, updates, reduction == "max");
  const Value winners = segment_last(iota(graph, offsets.size()) + count, offsets, count);
  return gather(concat({rows, updates}, 0), maximum(winners, iota(graph, count)), 0);
}

inline constexpr const char* kScatterBuiltins = "DYNAMIC_UPDATE_SLICE GATHER UNSORTED_SEGMENT_MAX";
inline constexpr const char* kScatterReductions = "none add mul max min mean";

namespace ops {

struct Gather {
  static constexpr OpInfo info{"Gather", 1, "axis", "GATHER SLICE"};
  static Value build(Call& call) {
    const Value x = call.input(0, 1);
    const int axis = call.axis_of(x, 0);
    return gather(x, wrapped_positions(call.input(1), x.dim(axis)), axis);
  }
};

struct GatherElements {
  static constexpr OpInfo info{"GatherElements", 11, "axis", "GATHER"};
  static Value build(Call& call) {
    return gather_elements(call.input(0), call.input(1), call.axis_of(call.input(0), 0));
  }
};

struct GatherND {
  static constexpr OpInfo info{"GatherND", 11, "batch_dims", "GATHER"};
  static Value build(Call& call) {
    const Rows rows = rows_of(call.input(0), call.input(1), call.integer("batch_dims", 0));
    return gather(rows.data, rows.offsets, 0);
  }
};

struct ScatterElements {
  static constexpr OpInfo info{"ScatterElements", 11, "axis reduction", kScatterBuiltins};
  static Value build(Call& call) {
    const Value x = call.input(0);
    const int axis = call.axis_of(x, 0);
    const std::string_view reduction = call.choice("reduction", kScatterReductions);
    if (reduction == "none") {
      if (const Value y = slice_assignment::by_elements(x, call.input(1), call.input(2), axis))
        return y;
    }
    const Value offsets = element_offsets(x.shape(), call.input(1), axis);
    return reshape(scatter_rows(flatten(x), offsets, call.input(2), reduction), x.shape());
  }
};

struct Scatter : ScatterElements {
  static constexpr OpInfo info{"Scatter", 9, "axis", kScatterBuiltins};
};

struct ScatterND {
  static constexpr OpInfo info{"ScatterND", 11, "reduction", kScatterBuiltins};
  static Value build(Call& call) {
    const Value x = call.input(0);
    const Rows rows = rows_of(x, call.input(1), 0);
    const std::string_view reduction = call.choice("reduction", kScatterReductions);
    if (reduction == "none") {
      if (const Value y = slice_assignment::by_tuples(x, call.input(1), call.input(2))) return y;
    }
    return reshape(scatter_rows(rows.data, rows.offsets, call.input(2), reduction), x.shape());
  }
};

struct TensorScatter {
  static constexpr OpInfo info{"TensorScatter", 24, "axis mode", kScatterBuiltins};
  static Value build(Call& call) {
    Graph& graph = call.graph;
    const Value cache = call.input(0, 2);
    const Value update = call.input(1, cache.rank(), cache.rank());
    const int axis = call.axis_of(cache, -2);
    const bool is_circular = call.choice("mode", "linear circular") == "circular";
    const auto in_cache = [&](Value positions) {
      return is_circular ? floor_mod(positions, cache.dim(axis)) : positions;
    };
    const Value starts =
        call.optional_input(2) ? flatten(cast(call.input(2), Type::Int32)) : Value();
    if (!is_circular || update.dim(axis) == 1) {
      if (const Value y =
              slice_assignment::by_rows(cache, update, starts ? in_cache(starts) : starts, axis))
        return y;
    }
    const Shape front = update.shape().first(axis + 1);
    Value positions = positions_along(graph, front, axis);
    if (starts) positions = positions + along_axis(starts, 0, front.size());
    positions = in_cache(positions);
    const Value offsets =
        element_offsets(cache.shape().first(axis + 1), broadcast_to(positions, front), axis);
    return reshape(scatter_rows(merge_axes(cache, 0, axis + 1), offsets, update), cache.shape());
  }
};

struct OneHot {
  static constexpr OpInfo info{"OneHot", 9, "axis", "EQUAL SELECT_V2"};
  static Value build(Call& call) {
    const int axis = call.axis(call.integer("axis", -1), call.input(0).rank() + 1);
    const Dim depth = maximum(dims_in(cast(reshape(call.input(1), {}), Type::Int64))[0], 0);
    Value given = call.input(0);
    // An index beyond int32 matches nothing, but its low bits might.
    if (!fits_int32(given) && given.type() != Type::Float32)
      given = minimum(is_unsigned(given.type()) ? given : maximum(given, -INT32_MAX), INT32_MAX);
    const Value indices = wrapped_positions(unsqueeze(cast(before_jump(given), Type::Int32), axis),
                                            dim_scalar(call.graph, depth));
    const Value values = reshape(call.input(2), {2});
    return select(equal(indices, along_axis(iota(call.graph, depth), axis, indices.rank())),
                  part_at(values, 0, 1), part_at(values, 0, 0));
  }
};

struct ReverseSequence {
  static constexpr OpInfo info{"ReverseSequence", 10, "batch_axis time_axis", "GATHER"};
  static Value build(Call& call) {
    const Value x = call.input(0, 2);
    const int time = call.axis(call.integer("time_axis", 0), 2);
    call.require(call.integer("batch_axis", 1) == 1 - time,
                 {"batch_axis and time_axis must be 0 and 1"});
    const Shape front = x.shape().first(2);
    const Value steps = positions_along(call.graph, front, time);
    const Value lengths = along_axis(cast(call.input(1), Type::Int32), 1 - time, 2);
    const Value offsets =
        element_offsets(front, select(steps < lengths, lengths - 1 - steps, steps), time);
    return gather(merge_axes(x, 0, 2), offsets, 0);
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END
