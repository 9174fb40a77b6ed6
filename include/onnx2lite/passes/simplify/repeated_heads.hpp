// Grouped attention repeats its keys and values for several queries. A product needs them once.
#pragma once

#include "onnx2lite/primitives/matmul.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace repeated_heads {
using namespace pattern;

/// A tensor that is `base` with each run of `inner` positions of an axis there `copies` times.
struct Repetition {
  Value base;
  int axis = 0;
  int64_t copies = 1;
  Dim inner = 1;
};

inline std::optional<Repetition> repetition_in(Value x, int depth = 0);

/// `picks` are the positions of `base` that an axis holds.
inline std::optional<Repetition> from_picks(Value base, int axis, Span<const int64_t> picks) {
  const int64_t length = base.dim(axis).is_known() ? base.dim(axis).number() : 0;
  if (length == 0 || picks.size() <= length || picks.size() % length != 0) return {};
  const int64_t copies = picks.size() / length;
  int64_t inner = 1;
  while (inner < length && picks[inner] != 0) ++inner;
  for (int i = 0; i < picks.size(); ++i) {
    if (picks[i] != i / (inner * copies) * inner + i % inner) return {};
  }
  return Repetition{base, axis, copies, inner};
}

inline std::optional<Repetition> of_gather(const Node& node) {
  if (!node.indices().is_constant()) return {};
  const Array positions = elements(node.indices());
  const Span<int64_t> picks = node.graph().arena.array<int64_t>(positions.size());
  for (int i = 0; i < picks.size(); ++i) picks[i] = positions.integer(i);
  return from_picks(node.data(), node.option(option::kAxis).integer(), picks);
}

/// Each part is one tensor, or a slice of it, and may be repeated itself.
inline std::optional<Repetition> of_concatenation(const Node& node, int depth) {
  constexpr int64_t kMostHeads = 1024;
  const int axis = node.option(option::kAxis).integer();
  if (!surely_at_most(node.output().dim(axis), kMostHeads) || !node.output().dim(axis).is_known())
    return {};
  Vector<int64_t> picks(node.graph().arena);
  Value base;
  for (const Value part : node.inputs) {
    // A concatenation of concatenations is left alone, so that the search stays linear.
    const auto inside =
        part.made_by(Builtin::Concatenation) ? std::nullopt : repetition_in(part, depth);
    const Repetition piece = inside && inside->axis == axis ? *inside : Repetition{part, axis};
    Value source = piece.base;
    Dim first = 0;
    const Node* cut = source.made_by(Builtin::Slice);
    if (cut && cut->data().shape().without(axis) == source.shape().without(axis)) {
      first = dims_in(cut->starts())[axis];
      source = cut->data().current();
    }
    if ((base && base != source) || !all_known({first, piece.inner, part.dim(axis)})) return {};
    base = source;
    const int64_t inner = piece.inner.number();
    for (int64_t i = 0; i < part.dim(axis).number(); ++i)
      picks.push_back(first.number() + i / (inner * piece.copies) * inner + i % inner);
  }
  return from_picks(base, axis, picks);
}

inline std::optional<Repetition> of_tiling(const Node& node) {
  const Value x = node.data();
  const Shape& shape = node.output().shape();
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (shape[axis] == x.dim(axis) || shape.without(axis) != x.shape().without(axis)) continue;
    const std::optional<Dim> copies = exact_quotient(shape[axis], x.dim(axis));
    if (copies && copies->is_known()) return Repetition{x, axis, copies->number(), x.dim(axis)};
  }
  return {};
}

/// The repeats must still lie within one axis.
inline std::optional<Repetition> reshaped(const Repetition& given, const Shape& shape) {
  const Dim run = given.inner * product(given.base.shape().from(given.axis + 1));
  for (int axis = 0; axis < shape.size(); ++axis) {
    const std::optional<Dim> inner = exact_quotient(run, product(shape.from(axis + 1)));
    if (!inner || !exact_quotient(shape[axis], *inner * given.copies)) continue;
    return Repetition{reshape(given.base, shape.with(axis, floor_div(shape[axis], given.copies))),
                      axis, given.copies, *inner};
  }
  return {};
}

inline std::optional<Repetition> repetition_in(Value x, int depth) {
  constexpr int kDeepest = 8;
  const Node* node = x.current()->producer;
  if (!node || depth == kDeepest || is_quantized(x) || x.size() == 0) return {};
  if (is_any_of(*node, {Builtin::BroadcastTo, Builtin::Tile})) return of_tiling(*node);
  if (node->is(Builtin::Gather)) return of_gather(*node);
  if (node->is(Builtin::Concatenation)) return of_concatenation(*node, depth + 1);
  const AxisRule rule = node->primitive->axes;
  const bool maps_elements =
      rule == AxisRule::Elementwise && node->data().shape() == x.shape() &&
      all_of(node->inputs.from(1), [](Value other) { return other.size() == 1; });
  if (!maps_elements && !is_rearrangement(*node)) return {};
  std::optional<Repetition> found = repetition_in(node->data(), depth + 1);
  if (!found) return {};
  if (rule == AxisRule::Reshape) return reshaped(*found, x.shape());
  if (rule == AxisRule::Transpose) {
    const Axes permutation = axes_in(node->permutation());
    found->base = transpose(found->base, permutation);
    found->axis = index_of(permutation, found->axis);
    return found;
  }
  found->base =
      emit_like(*node, with_data(*node, found->base), shaped_like(x, found->base.shape()));
  return found;
}

/// The queries that share a matrix become rows of one product, or else a batch that it broadcasts
/// over.
inline Value fold(Node& node) {
  const Value a = node.lhs();
  const Shape& shape = node.output().shape();
  const int rows = shape.size() - 2;
  const std::optional<Repetition> found = repetition_in(node.rhs());
  if (!found || found->axis >= rows) return {};
  const auto [b, axis, copies, inner] = *found;
  if (a.shape().first(rows) != node.rhs().shape().first(rows)) return {};
  const Dim after = inner * product(a.shape().range(axis + 1, rows));
  if (after == 1) {
    const Shape folded = b.shape().first(rows) + Shape{a.dim(rows) * copies, a.dim(-1)};
    return reshape(matmul(reshape(a, folded), b), shape);
  }
  const Dim before = product(a.shape().first(axis)) * floor_div(b.dim(axis), inner);
  const auto batched = [&](Value x, Dim times) {
    return reshape(x, Shape{before, times, after} + x.shape().from(rows));
  };
  return reshape(matmul(batched(a, copies), batched(b, 1)), shape);
}

inline constexpr Rule kFold{"fold_repeated_heads",
                            "Reads the keys and values of grouped attention without repeating them",
                            op(Builtin::BatchMatMul).allowing(kAnyElements), fold};

}  // namespace repeated_heads

ONNX2LITE_DETAIL_END
