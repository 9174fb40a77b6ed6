// Shapes, and lists of axes.
#pragma once

#include "onnx2lite/ir/dim_algebra.hpp"

ONNX2LITE_DETAIL_BEGIN

using Shape = PerAxis<Dim>;
using Axes = PerAxis<int>;

ONNX2LITE_NOINLINE inline Dim product(Span<const Dim> dims) {
  // The numbers come last, so that no formula is made for each of them.
  Dim open = 1;
  int64_t known = 1;
  for (const Dim dim : dims) {
    if (dim.is_known()) {
      known = saturating_multiply(known, dim.number());
    } else {
      open = open * dim;
    }
  }
  return open * known;
}

inline bool all_known(Span<const Dim> dims) {
  return all_of(dims, [](Dim dim) { return dim.is_known(); });
}

inline int count_open(Span<const Dim> dims) {
  int count = 0;
  for (const Dim dim : dims) count += dim.is_known() ? 0 : 1;
  return count;
}

inline Shape zeros(int rank) { return Shape::filled(rank, 0); }
inline Shape ones(int rank) { return Shape::filled(rank, 1); }

/// With axes of length 1 in front, as broadcasting adds them.
inline Shape padded_to(const Shape& shape, int rank) { return ones(rank - shape.size()) + shape; }

/// first, first + 1, ..., last - 1
inline Axes axes_between(int first, int last) {
  Axes axes;
  for (int axis = first; axis < last; ++axis) axes.push_back(axis);
  return axes;
}

inline Axes all_axes(int rank) { return axes_between(0, rank); }

/// The axes below `rank` for which `test` holds.
template <class Test>
Axes axes_where(int rank, Test test) {
  Axes axes;
  for (int axis = 0; axis < rank; ++axis) {
    if (test(axis)) axes.push_back(axis);
  }
  return axes;
}

/// The axes below `rank` that are not listed.
inline Axes other_axes(const Axes& axes, int rank) {
  return axes_where(rank, [&](int axis) { return !contains(axes, axis); });
}

/// list[axes[0]], list[axes[1]], ...: the shape after a transpose, or a part of one.
template <class T>
PerAxis<T> pick(const PerAxis<T>& list, const Axes& axes) {
  PerAxis<T> result;
  for (const int axis : axes) result.push_back(list[axis]);
  return result;
}

inline bool is_permutation(const Axes& axes, int rank) {
  return axes.size() == rank && other_axes(axes, rank).empty();
}

inline Axes inverse(const Axes& permutation) {
  Axes result = permutation;
  for (int i = 0; i < permutation.size(); ++i) result[permutation[i]] = i;
  return result;
}

/// The permutation that takes axis `from` to position `to` and keeps the others in order.
ONNX2LITE_NOINLINE inline Axes moving_axis(int rank, int from, int to) {
  return all_axes(rank).without(from).inserted(to, from);
}

/// Whether a transpose leaves the elements where they are, because only axes of length 1 move.
inline bool keeps_order(const Shape& shape, const Axes& permutation) {
  int last = -1;
  for (const int axis : permutation) {
    if (shape[axis] != 1 && std::exchange(last, axis) > axis) return false;
  }
  return true;
}

ONNX2LITE_DETAIL_END
