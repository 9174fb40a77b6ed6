// Views that keep every element once: reshapes and transposes.
#pragma once

#include "onnx2lite/ir/constant_view.hpp"
#include "onnx2lite/rewrite/rules.hpp"

ONNX2LITE_DETAIL_BEGIN

inline void require_axis(Value x, int axis) {
  require(x.graph(), axis >= 0 && axis < x.rank(),
          {"the shape ", x.shape(), " has no axis ", axis});
}

inline constexpr int kFreeView = Trait::kView | Trait::kMovesData;

inline const Constant* evaluate_reshape(const Evaluation& e) { return e.operands[0]; }

inline constexpr Primitive kReshape = describe(Builtin::Reshape)
                                          .with_axes(AxisRule::Reshape)
                                          .with_traits(kFreeView)
                                          .with_evaluator(evaluate_reshape);

/// RESHAPE works out one size by itself, which saves computing it in the graph.
inline Value reshape_operand(Graph& graph, Shape shape) {
  if (count_open(shape) == 1 && !contains(shape, Dim(0))) {
    for (Dim& dim : shape) dim = dim.is_known() ? dim : -1;
  }
  return dim_list(graph, shape);
}

/// False if no open sizes give `shape` so many elements.
inline bool may_hold(const Shape& shape, Dim count) {
  const Dim capacity = product(shape);
  if (surely_differ(count, capacity)) return false;
  const auto divides = [&](Dim size) {
    return !size.is_known() || size == 0 || count.number() % size.number() == 0;
  };
  return capacity.is_known() || !count.is_known() || all_of(shape, divides);
}

ONNX2LITE_NOINLINE inline Value reshape(Value x, const Shape& shape) {
  require(x.graph(), may_hold(shape, x.size()), {"cannot reshape ", x.shape(), " to ", shape});
  if (x.shape() == shape) return x;
  if (const Node* inner = x.made_by(Builtin::Reshape))
    return reshape(inner->data().current(), shape);
  return emit(kReshape, {x, reshape_operand(x.graph(), shape)}, shaped_like(x, shape));
}

inline Value flatten(Value x) { return reshape(x, {x.size()}); }
inline Value unsqueeze(Value x, int axis) { return reshape(x, x.shape().inserted(axis, 1)); }
inline Value with_rank(Value x, int rank) { return reshape(x, padded_to(x.shape(), rank)); }

/// Makes one axis of those from `first` up to, but without, `last`.
inline Value merge_axes(Value x, int first, int last) {
  const Shape& shape = x.shape();
  return reshape(x,
                 shape.first(first) + Shape{product(shape.range(first, last))} + shape.from(last));
}

inline Value squeeze(Value x, const Axes& axes) {
  return reshape(x, pick(x.shape(), other_axes(axes, x.rank())));
}

/// A list laid along one axis of a tensor of the given rank, ready to broadcast.
inline Value along_axis(Value list, int axis, int rank) {
  return reshape(list, ones(rank).with(axis, list.size()));
}

inline const Constant* evaluate_transpose(const Evaluation& e) {
  ConstantView view(e.arena, *e.operands[0], e.shape(0));
  view.transpose(axes_in(e.node.permutation()));
  return view.finish();
}

inline constexpr Primitive kTranspose = describe(Builtin::Transpose)
                                            .with_axes(AxisRule::Transpose)
                                            .with_traits(kFreeView)
                                            .with_evaluator(evaluate_transpose);

/// Axis i of the result is axis permutation[i] of `x`.
inline Value transpose(Value x, const Axes& permutation) {
  require(x.graph(), is_permutation(permutation, x.rank()),
          {permutation, " is no permutation of the axes of ", x.shape()});
  if (const Node* inner = x.made_by(Builtin::Transpose)) {
    return transpose(inner->data().current(), pick(axes_in(inner->permutation()), permutation));
  }
  const Shape shape = pick(x.shape(), permutation);
  if (keeps_order(x.shape(), permutation)) return reshape(x, shape);
  return emit(kTranspose, {x, axis_list(x.graph(), permutation)}, shaped_like(x, shape));
}

inline Value move_axis(Value x, int from, int to) {
  return transpose(x, moving_axis(x.rank(), from, to));
}
inline Value channels_last(Value x) { return move_axis(x, 1, x.rank() - 1); }
inline Value channels_first(Value x) { return move_axis(x, x.rank() - 1, 1); }
inline Value transpose_matrices(Value x) { return move_axis(x, x.rank() - 1, x.rank() - 2); }

inline Value merge_views(Node& node) {
  const Value x = node.data();
  if (node.is_kept || !x.made_by(node.builtin()) || x->producer->is_kept) return {};
  if (node.is(Builtin::Reshape)) return reshape(x, node.output().shape());
  return node.is(Builtin::Transpose) ? transpose(x, axes_in(node.permutation())) : Value();
}

inline constexpr Rule kMergeViews{"merge_views", "Makes one reshape or transpose of two in a row",
                                  pattern::op(Trait::kView).allowing(pattern::kAnyElements),
                                  merge_views};

/// A transpose at its lowest rank.
struct Shuffle {
  Shape shape;  ///< Of the input.
  Axes permutation;
};

/// Drops the axes of length 1, and merges those that move together.
inline Shuffle simplest_shuffle(const Shape& shape, const Axes& permutation) {
  const Axes position = inverse(permutation);
  Shuffle result;
  Axes starts;
  int previous = -1;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const bool follows = previous >= 0 && position[axis] > previous &&
                         product(pick(shape, permutation.range(previous + 1, position[axis]))) == 1;
    if (follows) {
      result.shape.back() = result.shape.back() * shape[axis];
    } else {
      result.shape.push_back(shape[axis]);
      starts.push_back(axis);
    }
    previous = position[axis];
  }
  for (const int axis : permutation) {
    if (contains(starts, axis)) result.permutation.push_back(index_of(starts, axis));
  }
  return result;
}

inline constexpr OptionsTable kShapeOptions = options_table(UnionTag{55}, option::kOutType);
inline constexpr Primitive kShape = describe(Builtin::Shape).with_options(kShapeOptions);

/// The shape as the runtime sees it. Builders use formulas instead, which ComputeSizes turns into
/// this.
inline Value runtime_shape(Value x) {
  return emit(kShape, {x}, {Type::Int32, {x.rank()}}, {{option::kOutType, kInt32InSchema}});
}

/// A body gets the tensors from outside only as it runs, so it must not share a SHAPE from there.
inline Value early_shape(Value x) {
  Graph& graph = x.graph();
  Node& node = new_node(graph, kShape, {x}, {{Type::Int32, {x.rank()}}},
                        {{option::kOutType, kInt32InSchema}});
  node.is_kept = graph.builder.block != &graph.main;
  return emit(node)[0];
}

/// The same elements in a tensor that the file can declare otherwise. It suits every type.
inline Value redeclared(Value x) {
  const Value shape = all_known(x.shape()) ? dim_list(x.graph(), x.shape()) : early_shape(x);
  return emit_kept(new_node(x.graph(), kReshape, {x, shape}, {*x}));
}

ONNX2LITE_DETAIL_END
