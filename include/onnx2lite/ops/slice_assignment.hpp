// Finds the scatters that write one box, as `x[:, a:b] = y` does. Those run in place.
#pragma once

#include "onnx2lite/ir/kernel_limits.hpp"
#include "onnx2lite/primitives/gather.hpp"
#include "onnx2lite/primitives/scatter.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace slice_assignment {

/// Indices whose element i, in row-major order, is first + i / stride % length.
struct Run {
  Value first;  ///< One int32. Negative only if the length is 1.
  Dim length = 1;
  Dim stride = 1;
};

inline std::optional<Run> of_constant(Value indices) {
  const Array list = dense(indices.graph().arena, *indices->constant,
                           indices.is_symbolic() ? kSymbols : indices.type());
  const Dim first = list.dim(0);
  int64_t stride = 1;
  while (stride < list.size() && list.dim(stride) == first) ++stride;
  int64_t length = 1;
  while (length * stride < list.size() && list.dim(length * stride) != first) ++length;
  for (int64_t i = 0; i < list.size(); ++i) {
    if (list.dim(i) != first + i / stride % length) return {};
  }
  if (length > 1 && !surely_at_most(0, first)) return {};
  return Run{dim_list(indices.graph(), {first}), length, stride};
}

inline std::optional<Run> run_of(Value indices, int depth = 0) {
  constexpr int kDeepest = 8;
  Graph& graph = indices.graph();
  if (indices.size() == 0 || !is_integer(indices.type())) return {};
  if (indices->constant) return of_constant(indices);
  if (indices.size() == 1) return Run{flatten(cast(indices, Type::Int32))};
  const Node* node = depth < kDeepest ? indices->producer : nullptr;
  if (!node) return {};
  if (node->is(Builtin::Range)) return Run{dim_list(graph, {0}), indices.size()};
  const bool keeps_numbers =
      node->is(Builtin::Reshape) || (node->is(Builtin::Cast) && size_of(indices.type()) >= 4);
  if (!keeps_numbers && !is_any_of(*node, {Builtin::Add, Builtin::Slice, Builtin::BroadcastTo}))
    return {};
  const Value x = node->data();
  std::optional<Run> run = run_of(x, depth + 1);
  if (!run || keeps_numbers) return run;
  if (node->is(Builtin::BroadcastTo)) {
    if (run->length == 1) return run;
    const int axis = index_of(x.shape(), run->length);
    if (axis < 0 || x.size() != run->length) return {};
    return Run{run->first, run->length, product(indices.shape().from(axis + 1))};
  }
  // A slice of a list moves its start, as adding a number does.
  const Value moved = node->is(Builtin::Add) ? node->rhs() : node->starts();
  if (x.size() != run->length || !moved->constant || moved.size() != 1) return {};
  const Dim offset = dims_in(moved)[0];
  if (node->is(Builtin::Add) && !surely_at_most(0, offset)) return {};
  return Run{run->first + dim_list(graph, {offset}), indices.size()};
}

/// `starts` has one number for each of the first axes.
inline Value written_at(Value x, Value part, Span<const Value> starts) {
  Graph& graph = x.graph();
  pointwise::require_same_type(x, part);
  if (x.rank() > rank_limit(kUpdateSlice, graph)) return {};
  PerAxis<Value> corner;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Value start =
        axis < starts.size() ? wrapped_positions(starts[axis], x.dim(axis)) : dim_list(graph, {0});
    const Dim end = part.dim(axis) + (start.is_constant() ? dims_in(start)[0] : 0);
    require(graph, !surely_less(x.dim(axis), end),
            {"the updates ", part.shape(), " lie outside ", x.shape()});
    corner.push_back(start);
  }
  return update_slice(x, part, concat(corner, 0));
}

/// For ScatterND. Null unless the tuples count through a box.
inline Value by_tuples(Value x, Value indices, Value updates) {
  const int last = indices.rank() - 1;
  const auto depth = static_cast<int>(fixed(indices.dim(last)));
  const Node* join = indices.made_by(Builtin::Concatenation);
  const bool has_columns =
      join && join->option(option::kAxis) == last && join->inputs.size() == depth;
  PerAxis<Value> starts = PerAxis<Value>::filled(depth, {});
  Shape box = x.shape();
  Dim count = 1;
  for (int axis = depth; axis-- > 0;) {
    const std::optional<Run> run =
        run_of(has_columns ? join->inputs[axis] : slice_axis(indices, last, axis, 1));
    if (!run || (run->length != 1 && run->stride != count)) return {};
    starts[axis] = run->first;
    box[axis] = run->length;
    count = count * run->length;
  }
  if (depth == 0 || count != product(indices.shape().first(last))) return {};
  return written_at(x, reshape(updates, box), starts);
}

/// For ScatterElements. Null unless the indices count along their axis.
inline Value by_elements(Value x, Value indices, Value updates, int axis) {
  const std::optional<Run> run = indices.rank() == x.rank() ? run_of(indices) : std::nullopt;
  if (!run || run->length != indices.dim(axis) ||
      (run->length != 1 && run->stride != product(indices.shape().from(axis + 1))))
    return {};
  const auto starts =
      PerAxis<Value>::filled(axis + 1, dim_list(x.graph(), {0})).with(axis, run->first);
  return written_at(x, reshape(updates, indices.shape()), starts);
}

/// For TensorScatter, where each row of the batch has a start of its own.
inline Value by_rows(Value x, Value part, Value starts, int axis) {
  constexpr int64_t kMostRows = 8;
  Graph& graph = x.graph();
  if (!starts) return written_at(x, part, {});
  if (!part.dim(0).is_known() || part.dim(0).number() > kMostRows || axis == 0) return {};
  for (int64_t row = 0; x && row < part.dim(0).number(); ++row) {
    const auto corner =
        PerAxis<Value>::filled(axis + 1, dim_list(graph, {0})).with(0, dim_list(graph, {row}));
    x = written_at(x, slice_axis(part, 0, row, 1),
                   corner.with(axis, slice_axis(starts, 0, row, 1)));
  }
  return x;
}

}  // namespace slice_assignment

ONNX2LITE_DETAIL_END
