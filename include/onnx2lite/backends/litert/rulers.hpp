// Arithmetic that LiteRT carries out while it prepares a graph. It evaluates no ADD, FLOOR_DIV or
// MINIMUM then, but it does work out shapes. So a number n becomes a ruler, an empty tensor of the
// shape [0, n]: joining rulers adds, and cutting one subtracts, limits and divides. None of that
// takes memory or time, however large the numbers are.
#pragma once

#include "onnx2lite/primitives/gather.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace rulers {

/// The value of a formula, or 0 where that is negative. A null one stands for a number that cannot
/// be had early, and makes null whatever is computed from it.
struct Length {
  Dim dim;
  Value list;  ///< Holds it at `position`.
  int position = 1;
  bool is_pair = true;  ///< The list is [0, n], the shape of its ruler.

  explicit operator bool() const { return static_cast<bool>(list); }
};

inline Length of_number(Graph& graph, int64_t number) {
  if (number > INT32_MAX) return {};
  const Dim dim = std::max<int64_t>(number, 0);
  return {dim, dim_list(graph, {0, dim})};
}

/// As gather(), which would turn some into a SLICE.
inline Value picked(Value list, Value positions) {
  return emit(kGather, {list, positions}, {Type::Int32, {positions.size()}});
}

/// `factor` times the product of the lengths, which is `dim`. It wraps beyond int32.
inline Length product(Dim dim, Span<const Length> lengths, int64_t factor) {
  if (factor > INT32_MAX || !all_of(lengths, [](const Length& n) { return n; })) return {};
  Graph& graph = lengths[0].list.graph();
  Value result;
  bool is_pair = false;
  for (const Length& n : lengths) {
    const Value twice =
        n.is_pair ? n.list : picked(n.list, axis_list(graph, {n.position, n.position}));
    result = result ? result * twice : twice;
    is_pair |= n.is_pair;
  }
  return {dim, is_pair && factor == 1 ? result : result * dim_list(graph, {0, factor})};
}

inline Value pair_of(const Length& n) { return product(n.dim, {n}, 1).list; }

inline Value ruler_of(const Length& n) {
  if (n.is_pair && n.list.made_by(Builtin::Shape)) return n.list->producer->data();
  Graph& graph = n.list.graph();
  return emit(kReshape, {dim_list(graph, {}), pair_of(n)}, {Type::Int32, {0, n.dim}});
}

inline Length length_of(Value ruler) {
  if (ruler.is_constant()) return of_number(ruler.graph(), ruler.dim(1).number());
  return {ruler.dim(1), runtime_shape(ruler)};
}

/// CONCATENATION fails where the sum would pass int32 (kernels/concatenation.cc).
inline Length sum(Dim dim, Span<const Length> lengths) {
  if (!all_of(lengths, [](const Length& n) { return n; })) return {};
  const Span<Value> parts = lengths[0].list.graph().arena.array<Value>(lengths.size());
  for (int i = 0; i < parts.size(); ++i) parts[i] = ruler_of(lengths[i]);
  return length_of(emit(kConcat, parts, {Type::Int32, {0, dim}}, {{option::kAxis, 1}}));
}

/// The numbers of `lengths`, one after the other.
inline Value listed(Graph& graph, Span<const Length> lengths) {
  Vector<Value> lists(graph.arena);
  Vector<Dim> numbers(graph.arena);
  const Span<int64_t> positions = graph.arena.array<int64_t>(lengths.size());
  int64_t count = 0;
  for (int i = 0; i < lengths.size(); ++i) {
    const Length& n = lengths[i];
    if (!n) return {};
    if (n.dim.is_known()) continue;
    if (!contains(lists, n.list)) {
      lists.push_back(n.list);
      count += n.list.size().number();
    }
    positions[i] = n.position;
    for (int k = 0; lists[k] != n.list; ++k) positions[i] += lists[k].size().number();
  }
  for (int i = 0; i < lengths.size(); ++i) {
    if (!lengths[i].dim.is_known()) continue;
    positions[i] = count++;
    numbers.push_back(lengths[i].dim);
  }
  lists.push_back(dim_list(graph, numbers));
  const Value all = concat(lists, 0);
  const Value order = constant_list(graph, Type::Int32, positions);
  const bool is_in_order = count == positions.size() && gathering::even_step(order) == 1;
  return is_in_order ? all : picked(all, order);
}

/// How many of 0, 1, ..., whole - 1 a slice takes, which is `dim`.
inline Length part(Dim dim, const Length& whole, const Length& first, const Length& end,
                   const Length& step) {
  if (!whole || !first || !end || !step) return {};
  Graph& graph = whole.list.graph();
  const Value steps = listed(graph, {of_number(graph, 1), step});
  return length_of(emit(kStridedSlice, {ruler_of(whole), pair_of(first), pair_of(end), steps},
                        {Type::Int32, {0, dim}}));
}

}  // namespace rulers
ONNX2LITE_DETAIL_END
