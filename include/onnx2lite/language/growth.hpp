// The sizes that grow with the number of tokens in a cache, and what they are when it is full.
#pragma once

#include "onnx2lite/ir/shape.hpp"

ONNX2LITE_DETAIL_BEGIN

class Growth {
 public:
  /// `past` is an atom, which is at most `most`.
  Growth(Dim past, Dim most) : past_(as_atom(past)), most_(most) {}

  bool grows(Dim dim) const {
    return any_leaf(dim, [&](const Atom& leaf) { return &leaf == past_; });
  }

  Axes growing_axes(const Shape& shape) const {
    return axes_where(shape.size(), [&](int axis) { return grows(shape[axis]); });
  }

  /// Whether a size is at its largest when the cache is full.
  bool never_shrinks(Dim dim) const {
    if (!grows(dim)) return true;
    return all_of(dim.formula().terms, [&](const Term& term) {
      const auto changes = [&](Atom* atom) {
        return grows(algebra::dim_of(*dim.formula().symbols, atom));
      };
      const auto rises = [&](const Atom* atom) {
        const bool divides_evenly = atom->kind != Atom::Kind::Quotient || atom->b.is_known();
        return atom->bounds.low >= 0 && divides_evenly && never_shrinks(atom->a) &&
               never_shrinks(atom->b);
      };
      return !any_of(term.atoms, changes) || (term.coefficient > 0 && all_of(term.atoms, rises));
    });
  }

  Dim full(Dim dim) const {
    if (!grows(dim)) return dim;
    return substituted(dim, [&](Atom& atom) { return full(*dim.formula().symbols, &atom); });
  }

  Shape full(Shape shape) const {
    for (Dim& dim : shape) dim = full(dim);
    return shape;
  }

 private:
  Dim full(Symbols& symbols, Atom* atom) const {
    if (atom->is_leaf()) return atom == past_ ? most_ : algebra::dim_of(symbols, atom);
    if (atom->kind == Atom::Kind::Quotient) return floor_div(full(atom->a), full(atom->b));
    return algebra::extreme(atom->kind, full(atom->a), full(atom->b));
  }

  const Atom* past_;
  Dim most_;
};

ONNX2LITE_DETAIL_END
