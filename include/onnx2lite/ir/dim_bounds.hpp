// Bounds of a formula under assumptions about its leaves, which decide where it needs a guard.
#pragma once

#include "onnx2lite/ir/values.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Interval arithmetic on formulas, with tighter bounds than they hold themselves.
class AssumedBounds {
 public:
  /// `tighten` is given a formula and its bounds so far.
  AssumedBounds(Arena& arena, FunctionRef<Bounds(Dim, Bounds)> tighten)
      : tighten_(tighten), known_(arena) {}

  Bounds of(Dim dim) {
    if (dim.is_known()) return bounds_of(dim);
    const Formula& formula = dim.formula();
    const uint32_t hash = Hasher().add_signed(formula.id).finish();
    const auto is_its = [&](const Entry& entry) { return entry.dim == dim; };
    if (const Entry* entry = known_.find(hash, is_its)) return entry->bounds;
    const Bounds sum = of_terms(formula);
    const Bounds both{std::max(sum.low, formula.bounds.low),
                      std::min(sum.high, formula.bounds.high)};
    return known_.insert(hash, known_.arena().make(Entry{dim, tighten_(dim, both)}))->bounds;
  }

 private:
  struct Entry {
    Dim dim;
    Bounds bounds;
  };

  Bounds of_terms(const Formula& formula) {
    if (const Atom* atom = as_atom(Dim::of(formula))) return of_atom(*atom);
    Bounds sum;
    for (const Term& term : formula.terms) {
      Bounds part{term.coefficient, term.coefficient};
      for (Atom* atom : term.atoms)
        part = algebra::bounds_of_product(part, of(algebra::dim_of(*formula.symbols, atom)));
      sum = {saturating_add(sum.low, part.low), saturating_add(sum.high, part.high)};
    }
    return sum;
  }

  Bounds of_atom(const Atom& atom) {
    if (atom.is_leaf()) return atom.bounds;
    const Bounds a = of(atom.a);
    const Bounds b = of(atom.b);
    if (atom.kind == Atom::Kind::Minimum) return {std::min(a.low, b.low), std::min(a.high, b.high)};
    if (atom.kind == Atom::Kind::Maximum) return {std::max(a.low, b.low), std::max(a.high, b.high)};
    if (atom.b.is_known()) return {floor_quotient(a.low, b.low), floor_quotient(a.high, b.low)};
    if (a.low >= 0 && b.low > 0 && a.high < kHuge && b.high > 0)
      return {a.low / b.high, a.high / b.low};
    const int64_t most = std::max(a.high, -a.low);
    return {-most, most};
  }

  FunctionRef<Bounds(Dim, Bounds)> tighten_;
  HashSet<Entry> known_;
};

inline Bounds at_least(Bounds bounds, int64_t least) {
  return {std::max(bounds.low, least), bounds.high};
}

/// Leaves out the sizes at which a call fails anyway.
inline constexpr auto as_accepted = [](Dim dim, Bounds bounds) {
  const Atom* atom = as_atom(dim);
  return atom && atom->acceptance.least > 0 ? at_least(bounds, atom->acceptance.least) : bounds;
};

/// Whether `size` is positive whenever `other` is.
inline bool is_positive_with(Arena& arena, Dim size, Dim other) {
  const auto with_other = [&](Dim dim, Bounds bounds) {
    return dim == other ? at_least(bounds, 1) : bounds;
  };
  return AssumedBounds(arena, with_other).of(size).low > 0;
}

/// Stops accepting the lowest values of `leaf` as long as they leave `size` below 1. It tries
/// twice as many after each success, and half as many after each failure.
inline void accept_only_with_positive(Arena& arena, Atom& leaf, Dim size) {
  constexpr int kMostTries = 128;
  int64_t count = 1;
  for (int i = 0; i < kMostTries && count > 0; ++i) {
    const Bounds tried{leaf.acceptance.least, leaf.acceptance.least + count - 1};
    const auto with_leaf = [&](Dim dim, Bounds bounds) {
      return as_atom(dim) == &leaf ? tried : bounds;
    };
    const bool all_fail =
        tried.high < INT32_MAX && AssumedBounds(arena, with_leaf).of(size).high <= 0;
    if (all_fail) leaf.acceptance.least += static_cast<int>(count);
    count = all_fail ? count * 2 : count / 2;
  }
}

/// For a size that is positive in every valid run, and so gets no guard. Where too short an input
/// would make it less, SizeChecks makes that call fail.
inline void assume_positive(Graph& graph, Dim size) {
  if (!kHasOpenSizes || bounds_of(size).low > 0 || graph.builder.block != &graph.main) return;
  LeafWalk(graph.symbols).for_each_leaf(size, [&](Atom& leaf) {
    accept_only_with_positive(graph.arena, leaf, size);
  });
  assume_at_least(graph, size, 1);
}

/// Notes that a size passes through a layer with weights. The inputs' sizes that it comes from are
/// then the amount of work that the caller asks for, a batch or a length, and not a cache. A part
/// of a sum, as in past + tokens, may be 0 in a call that has work, and so may what is subtracted.
inline void mark_as_workload(Dim size) {
  if (size.is_known()) return;
  const Span<const Term> terms = size.formula().terms;
  const auto is_only_a_part = [&](Atom* atom) {
    return any_of(terms, [&](const Term& term) {
      return term.coefficient > 0 && all_of(term.atoms, [&](const Atom* other) {
               return other != atom && other->is_leaf();
             });
    });
  };
  for (const Term& term : terms) {
    if (term.coefficient < 0) continue;
    for (Atom* atom : term.atoms) {
      if (atom->comes_from_data() || atom->acceptance.is_workload || is_only_a_part(atom)) continue;
      atom->acceptance.is_workload = true;
      mark_as_workload(atom->a);
      mark_as_workload(atom->b);
    }
  }
}

inline void mark_as_workload(Value x) {
  for (const Dim size : x.shape()) mark_as_workload(size);
}

/// A model that asks whether a size is 0 provides for it, as for a prompt without images. That size
/// is then guarded like any other, also where it is a workload.
inline void note_test_for_empty(Graph& graph, Dim condition) {
  if (graph.backend().shapes != Shapes::Computed) return;  // Guards need them.
  const auto without_empty = [](Dim dim, Bounds bounds) {
    const bool is_size = as_atom(dim) && as_atom(dim)->kind == Atom::Kind::Size;
    return is_size ? at_least(bounds, 1) : bounds;
  };
  const Bounds answers = AssumedBounds(graph.arena, without_empty).of(condition);
  if (answers.low != answers.high) return;
  LeafWalk(graph.symbols).for_each_leaf(condition, [](Atom& leaf) {
    leaf.acceptance.is_tested_for_zero = true;
  });
}

/// Whether a size needs a guard for being 0. A call without work gets one only if the options say
/// so: it would cost every layer of every network with an open batch a few operators. `assumed` is
/// given each workload that is taken to be positive.
inline bool can_be_empty(Graph& graph, Dim size, FunctionRef<void(Atom&)> assumed) {
  if (bounds_of(size).low > 0) return false;
  if (size.is_known()) return true;
  const auto with_work = [&](Dim dim, Bounds bounds) {
    // What is known of a size may be noted on the size less 1, as after a window of 2.
    if (surely_at_most(1, dim)) return at_least(bounds, 1);
    Atom* atom = as_atom(dim);
    const bool is_work = atom && atom->is_leaf() && atom->acceptance.is_workload &&
                         !atom->acceptance.is_tested_for_zero;
    if (!is_work || graph.options().allow_empty_batch) return bounds;
    assumed(*atom);
    return at_least(bounds, 1);
  };
  return AssumedBounds(graph.arena, with_work).of(size).low <= 0;
}

/// For a node that, in a call without work, is right or fails by itself.
inline bool can_be_empty(Graph& graph, Dim size) {
  return can_be_empty(graph, size, [](Atom&) {});
}

/// For a node that would go wrong at a size of 0. True if it needs no guard; the calls without work
/// that would make the size 0 are then no longer accepted.
inline bool try_exclude_empty(Graph& graph, Dim size) {
  Vector<Atom*> workloads(graph.arena);
  if (can_be_empty(graph, size, [&](Atom& atom) { workloads.push_back(&atom); })) return false;
  for (Atom* atom : workloads) atom->acceptance.least = std::max(atom->acceptance.least, 1);
  return true;
}

ONNX2LITE_DETAIL_END
