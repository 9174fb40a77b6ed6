// Arithmetic on Dims: polynomials with integer coefficients, bounded by interval arithmetic.
#pragma once

#include <algorithm>
#include <numeric>
#include <optional>

#include "onnx2lite/ir/dim.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace algebra {

inline constexpr int kMostTerms = 256;
/// A product of sums with more terms than this is not multiplied out.
inline constexpr int kMostExpanded = 48;
inline constexpr int kHighestDegree = 32;
inline constexpr int kDeepestAtom = 200;

inline Symbols& symbols_of(Dim a, Dim b) { return *(a.is_known() ? b : a).formula().symbols; }

inline void check_complexity(Symbols& symbols, bool within_limits) {
  if (within_limits) return;
  refuse(*symbols.arena, ErrorCode::OpenDimension,
         {"a size depends on the open dimensions in too involved a way; pin them with --shape"});
}

inline Span<const Term> terms_of(Symbols& symbols, Dim dim) {
  if (!dim.is_known()) return dim.formula().terms;
  return symbols.arena->array(dim == 0 ? 0 : 1, Term{dim.number(), {}});
}

inline bool comes_first(Dim a, Dim b);

/// The order goes by what atoms are, and not by when they were made: compilers differ in the order
/// in which they evaluate the operands of an expression.
inline bool comes_first(const Atom& a, const Atom& b) {
  if (a.newest_leaf != b.newest_leaf) return a.newest_leaf < b.newest_leaf;
  if (a.depth != b.depth) return a.depth < b.depth;
  if (a.kind != b.kind) return a.kind < b.kind;
  return a.a != b.a ? comes_first(a.a, b.a) : comes_first(a.b, b.b);
}

/// Graded lexicographic order, which multiplication preserves, as long division needs.
inline bool comes_first(const Term& a, const Term& b) {
  if (a.atoms.size() != b.atoms.size()) return a.atoms.size() > b.atoms.size();
  for (int i = 0; i < a.atoms.size(); ++i) {
    if (a.atoms[i] != b.atoms[i]) return comes_first(*a.atoms[i], *b.atoms[i]);
  }
  return false;
}

/// Numbers come last.
inline bool comes_first(Dim a, Dim b) {
  if (a.is_known() || b.is_known())
    return b.is_known() && (!a.is_known() || a.number() < b.number());
  const Formula& x = a.formula();
  const Formula& y = b.formula();
  if (x.newest_leaf != y.newest_leaf) return x.newest_leaf < y.newest_leaf;
  if (x.depth != y.depth) return x.depth < y.depth;
  if (x.terms.size() != y.terms.size()) return x.terms.size() < y.terms.size();
  for (int i = 0; i < x.terms.size(); ++i) {
    const Term& p = x.terms[i];
    const Term& q = y.terms[i];
    if (!same_elements(p.atoms, q.atoms)) return comes_first(p, q);
    if (p.coefficient != q.coefficient) return p.coefficient > q.coefficient;
  }
  return false;
}

inline Bounds bounds_of_product(Bounds a, Bounds b) {
  const auto corners = {saturating_multiply(a.low, b.low), saturating_multiply(a.low, b.high),
                        saturating_multiply(a.high, b.low), saturating_multiply(a.high, b.high)};
  return {std::min(corners), std::max(corners)};
}

/// Brings any list of terms into the one form in which it is kept.
inline Dim sum_of(Symbols& symbols, Vector<Term> terms) {
  stable_sort(*symbols.arena, terms,
              [](const Term& a, const Term& b) { return comes_first(a, b); });
  int count = 0;
  for (const Term& term : terms) {
    if (count > 0 && same_elements(terms[count - 1].atoms, term.atoms)) {
      int64_t& coefficient = terms[count - 1].coefficient;
      coefficient = saturating_add(coefficient, term.coefficient);
    } else {
      terms[count++] = term;
    }
    if (terms[count - 1].coefficient == 0) --count;
  }
  terms.resize(count);
  if (count == 0 || terms[0].atoms.empty()) return count == 0 ? 0 : terms[0].coefficient;
  check_complexity(symbols, count <= kMostTerms && terms[0].atoms.size() <= kHighestDegree);

  Formula formula{&symbols, terms, {}, symbols.count, 0, 0};
  Hasher hasher;
  for (const Term& term : terms) {
    Bounds bounds{term.coefficient, term.coefficient};
    hasher.add_signed(term.coefficient);
    for (const Atom* atom : term.atoms) {
      hasher.add_signed(atom->id);
      bounds = bounds_of_product(bounds, atom->bounds);
      formula.depth = std::max(formula.depth, atom->depth);
      formula.newest_leaf = std::max(formula.newest_leaf, atom->newest_leaf);
    }
    formula.bounds = {saturating_add(formula.bounds.low, bounds.low),
                      saturating_add(formula.bounds.high, bounds.high)};
  }
  HashSet<Formula>*& known = terms[0].atoms.back()->formulas;
  if (!known) known = symbols.arena->make(HashSet<Formula>(*symbols.arena));
  const Formula* twin = known->find(hasher.finish(), [&](const Formula& other) {
    return std::equal(terms.begin(), terms.end(), other.terms.begin(), other.terms.end(),
                      [](const Term& a, const Term& b) {
                        return a.coefficient == b.coefficient && same_elements(a.atoms, b.atoms);
                      });
  });
  if (twin) return Dim::of(*twin);
  ++symbols.count;
  return Dim::of(*known->insert(hasher.finish(), symbols.arena->make(formula)));
}

inline Dim dim_of(Symbols& symbols, const Term& term) {
  Vector<Term> terms(*symbols.arena);
  terms.push_back(term);
  return sum_of(symbols, terms);
}

inline Dim dim_of(Symbols& symbols, Atom* atom) {
  return dim_of(symbols, Term{1, symbols.arena->array(1, atom)});
}

inline Dim operation(Atom::Kind kind, Dim a, Dim b, Bounds bounds) {
  if (!kHasOpenSizes || bounds.low == bounds.high) return bounds.low;
  Symbols& symbols = symbols_of(a, b);
  Hasher hasher;
  const uint32_t hash = hash_into(hash_into(hasher, a), b).finish();
  Atom* atom = symbols.atoms.find(
      hash, [&](const Atom& other) { return other.kind == kind && other.a == a && other.b == b; });
  if (!atom) {
    atom = symbols.arena->make(Atom{kind, bounds, a, b, nullptr, 0, {}, {}, symbols.count++});
    for (const Dim part : {a, b}) {
      if (part.is_known()) continue;
      atom->depth = std::max(atom->depth, part.formula().depth + 1);
      atom->newest_leaf = std::max(atom->newest_leaf, part.formula().newest_leaf);
    }
    check_complexity(symbols, atom->depth <= kDeepestAtom);
    symbols.atoms.insert(hash, atom);
  }
  return dim_of(symbols, atom);
}

inline std::optional<Term> divide_terms(Arena& arena, const Term& a, const Term& b) {
  if (a.coefficient % b.coefficient != 0) return {};
  Vector<Atom*> rest(arena);
  int matched = 0;
  for (Atom* atom : a.atoms) {
    if (matched < b.atoms.size() && b.atoms[matched] == atom) {
      ++matched;
    } else {
      rest.push_back(atom);
    }
  }
  if (matched < b.atoms.size()) return {};
  return Term{a.coefficient / b.coefficient, rest};
}

}  // namespace algebra

[[noreturn]] inline Dim refuse_open_size(Arena& arena) {
  refuse(arena, ErrorCode::OpenDimension, {"under ONNX2LITE_FIXED_SIZES every size must be known"});
}

/// A new unknown, equal to no other. `leaf` is a Size or an Element.
inline Dim new_symbol(Symbols& symbols, Atom leaf) {
  if (!kHasOpenSizes) return refuse_open_size(*symbols.arena);
  leaf.id = leaf.newest_leaf = symbols.count++;
  leaf.last_walk = 0;
  leaf.formulas = nullptr;
  return algebra::dim_of(symbols, symbols.arena->make(leaf));
}

ONNX2LITE_NOINLINE inline Dim operator+(Dim a, Dim b) {
  if (a.is_known() && b.is_known()) return a.number() + b.number();
  if (a == 0 || b == 0) return a == 0 ? b : a;
  Symbols& symbols = algebra::symbols_of(a, b);
  Vector<Term> terms(*symbols.arena);
  terms.append(algebra::terms_of(symbols, a));
  terms.append(algebra::terms_of(symbols, b));
  return algebra::sum_of(symbols, terms);
}

ONNX2LITE_NOINLINE inline Dim operator*(Dim a, Dim b) {
  if (a.is_known() && b.is_known()) return saturating_multiply(a.number(), b.number());
  if (a == 1 || b == 1) return a == 1 ? b : a;
  Symbols& symbols = algebra::symbols_of(a, b);
  if (!a.is_known() && !b.is_known() &&
      a.formula().terms.size() * b.formula().terms.size() > algebra::kMostExpanded) {
    const auto in_brackets = [](Dim sum) {
      return algebra::operation(Atom::Kind::Quotient, sum, 1, bounds_of(sum));
    };
    return in_brackets(a) * in_brackets(b);
  }
  Vector<Term> terms(*symbols.arena);
  for (const Term& left : algebra::terms_of(symbols, a)) {
    for (const Term& right : algebra::terms_of(symbols, b)) {
      const auto atoms = symbols.arena->array<Atom*>(left.atoms.size() + right.atoms.size());
      std::merge(left.atoms.begin(), left.atoms.end(), right.atoms.begin(), right.atoms.end(),
                 atoms.begin(),
                 [](const Atom* x, const Atom* y) { return algebra::comes_first(*x, *y); });
      terms.push_back({saturating_multiply(left.coefficient, right.coefficient), atoms});
    }
  }
  return algebra::sum_of(symbols, terms);
}

inline Dim operator-(Dim a) { return a * -1; }
ONNX2LITE_NOINLINE inline Dim operator-(Dim a, Dim b) { return a + -b; }

/// a / b, if that is a whole number at every size.
inline std::optional<Dim> exact_quotient(Dim a, Dim b) {
  if (b == 0) return {};
  if (a == b) return 1;
  if (a.is_known() && b.is_known()) {
    if (a.number() % b.number() != 0) return {};
    return a.number() / b.number();
  }
  Symbols& symbols = algebra::symbols_of(a, b);
  Dim quotient = 0;
  for (int round = 0; a != 0; ++round) {
    const auto part = algebra::divide_terms(*symbols.arena, algebra::terms_of(symbols, a)[0],
                                            algebra::terms_of(symbols, b)[0]);
    if (!part || round == algebra::kMostTerms) return {};
    const Dim step = algebra::dim_of(symbols, *part);
    quotient = quotient + step;
    a = a - step * b;
  }
  return quotient;
}

/// a / b, rounded down. Dividing by a known 0 gives a size that no tensor may have.
inline Dim floor_div(Dim a, Dim b) {
  if (b == 0) return kHuge;
  if (a.is_known() && b.is_known()) return floor_quotient(a.number(), b.number());
  if (const auto exact = exact_quotient(a, b)) return *exact;
  if (!b.is_known()) {
    const Bounds range = bounds_of(a);
    const int64_t most = std::max(range.high, -range.low);
    const bool is_positive = range.low >= 0 && bounds_of(b).low >= 0;
    return algebra::operation(Atom::Kind::Quotient, a, b, {is_positive ? 0 : -most, most});
  }
  if (b.number() < 0) return floor_div(-a, -b);

  // What divides evenly leaves the quotient, so that equal sizes get equal formulas. The constant
  // that stays lies in (-b, 0], which keeps ceil(n / b) visibly positive.
  Symbols& symbols = *a.formula().symbols;
  Dim whole = 0;
  int64_t common = b.number();
  for (const Term& term : a.formula().terms) {
    if (term.atoms.empty()) {
      whole = whole - floor_quotient(-term.coefficient, b.number());
    } else if (term.coefficient % b.number() == 0) {
      whole = whole + algebra::dim_of(symbols, Term{term.coefficient / b.number(), term.atoms});
    } else {
      common = std::gcd(common, term.coefficient);
    }
  }
  const Dim rest = a - whole * b;
  if (rest.is_known()) return whole + floor_div(rest, b);
  if (common > 1) return whole + floor_div(floor_div(rest, common), b.number() / common);
  const Term& last = rest.formula().terms.back();
  const Dim constant = last.atoms.empty() ? last.coefficient : 0;
  const Atom* inner = as_atom(rest - constant);
  if (inner && inner->kind == Atom::Kind::Quotient && inner->b.is_known()) {
    return whole + floor_div(inner->a + constant * inner->b, inner->b * b);
  }
  const Bounds range = bounds_of(rest);
  return whole + algebra::operation(Atom::Kind::Quotient, rest, b,
                                    {floor_quotient(range.low, b.number()),
                                     floor_quotient(range.high, b.number())});
}

/// a / b, rounded up, for a positive b.
inline Dim ceil_div(Dim a, Dim b) { return floor_div(a + b - 1, b); }

/// The remainder with the divisor's sign.
inline Dim floor_mod(Dim a, Dim b) { return a - floor_div(a, b) * b; }

/// True only if a <= b at every size.
inline bool surely_at_most(Dim a, Dim b) {
  if (a.is_known() && b.is_known()) return a.number() <= b.number();
  const auto plainly = [](Dim x, Dim y) {
    return bounds_of(x).high <= bounds_of(y).low || bounds_of(y - x).low >= 0;
  };
  if (plainly(a, b)) return true;
  const Atom* least = as_atom(a);
  const Atom* most = as_atom(b);
  const bool has_small_part =
      least && least->kind == Atom::Kind::Minimum && (plainly(least->a, b) || plainly(least->b, b));
  if (has_small_part) return true;
  return most && most->kind == Atom::Kind::Maximum && (plainly(a, most->a) || plainly(a, most->b));
}

inline bool surely_less(Dim a, Dim b) {
  return bounds_of(a).high < bounds_of(b).low ||
         (!(a.is_known() && b.is_known()) && surely_at_most(a + 1, b));
}
inline bool surely_differ(Dim a, Dim b) { return surely_less(a, b) || surely_less(b, a); }

namespace algebra {

/// max(x, 0) as an atom of its own, even where it is just x.
inline Dim positive_part(Dim x) {
  if (x.is_known()) return std::max<int64_t>(x.number(), 0);
  return operation(Atom::Kind::Maximum, x, 0, {0, std::max<int64_t>(bounds_of(x).high, 0)});
}

ONNX2LITE_NOINLINE inline Dim extreme(Atom::Kind kind, Dim a, Dim b) {
  const bool is_minimum = kind == Atom::Kind::Minimum;
  if (a.is_known() && b.is_known()) return (a.number() <= b.number()) == is_minimum ? a : b;
  if (surely_at_most(a, b)) return is_minimum ? a : b;
  if (surely_at_most(b, a)) return is_minimum ? b : a;
  if (comes_first(b, a)) std::swap(a, b);
  const auto pick = [&](int64_t x, int64_t y) { return (x < y) == is_minimum ? x : y; };
  return operation(
      kind, a, b,
      {pick(bounds_of(a).low, bounds_of(b).low), pick(bounds_of(a).high, bounds_of(b).high)});
}

}  // namespace algebra

inline Dim minimum(Dim a, Dim b) { return algebra::extreme(Atom::Kind::Minimum, a, b); }
inline Dim maximum(Dim a, Dim b) { return algebra::extreme(Atom::Kind::Maximum, a, b); }
inline Dim clamp(Dim x, Dim low, Dim high) { return minimum(maximum(x, low), high); }

/// `dim` with `replacement_of` each atom in its place.
inline Dim substituted(Dim dim, FunctionRef<Dim(Atom&)> replacement_of) {
  if (dim.is_known()) return dim;
  Dim sum = 0;
  for (const Term& term : dim.formula().terms) {
    Dim part = term.coefficient;
    for (Atom* atom : term.atoms) part = part * replacement_of(*atom);
    sum = sum + part;
  }
  return sum;
}

/// The number that `dim` is when each atom is `number_of` it.
ONNX2LITE_NOINLINE inline int64_t number_at(Dim dim, FunctionRef<int64_t(const Atom&)> number_of) {
  if (dim.is_known()) return dim.number();
  int64_t sum = 0;
  for (const Term& term : dim.formula().terms) {
    int64_t part = term.coefficient;
    for (const Atom* atom : term.atoms) part = saturating_multiply(part, number_of(*atom));
    sum = saturating_add(sum, part);
  }
  return sum;
}

/// The number that an atom which is no leaf is.
inline int64_t number_at(const Atom& atom, FunctionRef<int64_t(const Atom&)> number_of) {
  const int64_t a = number_at(atom.a, number_of);
  const int64_t b = number_at(atom.b, number_of);
  if (atom.kind == Atom::Kind::Quotient) return b == 0 ? 0 : floor_quotient(a, b);
  return atom.kind == Atom::Kind::Minimum ? std::min(a, b) : std::max(a, b);
}

/// 1 where a < b, else 0: a factor that chooses between formulas.
inline Dim one_if_less(Dim a, Dim b) {
  if (a.is_known() && b.is_known()) return a.number() < b.number() ? 1 : 0;
  if (surely_at_most(b, a)) return 0;
  return surely_less(a, b) ? 1 : clamp(b - a, 0, 1);
}

ONNX2LITE_DETAIL_END
