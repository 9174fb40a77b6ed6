// Whether rulers hold a formula at the sizes that callers have. If not, the call computes it, which
// is exact at any size. These are guesses: check_early_sizes.hpp fails a call that refutes one.
#pragma once

#include "onnx2lite/ir/dim_limit.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace plausible {

// Inputs of 2^N elements along their open axes.
inline constexpr int kOrdinary = 18;
inline constexpr int kLong = 22;
inline constexpr int kVeryLong = 24;

/// The most that `dim` is when each input has 2^bits elements, or with `or_fewer` up to so many.
inline int64_t highest(Dim dim, int bits, bool or_fewer) {
  if (dim.is_known()) return dim.number();
  Symbols& symbols = *dim.formula().symbols;
  Vector<const Tensor*> sources(*symbols.arena);
  LeafWalk(symbols).for_each_leaf(dim, [&](Atom& leaf) { sources.push_back(leaf.source); });
  const auto at_that_size = [&](Dim part, Bounds bounds) {
    const Atom* leaf = as_atom(part);
    if (!leaf || !leaf->is_leaf()) return bounds;
    const auto axes = std::count(sources.begin(), sources.end(), leaf->source);
    const int64_t size = std::max(std::min(int64_t{1} << (bits / axes), bounds.high), bounds.low);
    return Bounds{or_fewer ? 0 : size, size};
  };
  return AssumedBounds(*symbols.arena, at_that_size).of(dim).high;
}

/// For what a STRIDED_SLICE counts. Bounds over a span of sizes would overrate a remainder.
inline bool fits_float(Dim count, int bits) {
  if (bounds_of(count).high < kLargestFloatSize) return true;
  return highest(count, 0, false) < kLargestFloatSize &&
         highest(count, bits, false) < kLargestFloatSize;
}

/// The atom x, if this one is max(x, 0) or max(-x, 0).
inline const Atom& without_sign(const Atom& atom) {
  if (atom.kind != Atom::Kind::Maximum || atom.b != 0) return atom;
  const Atom* inner = as_atom(atom.a) ? as_atom(atom.a) : as_atom(-atom.a);
  return inner ? without_sign(*inner) : atom;
}

/// A quotient times its divisor, as in a remainder, is no larger than the dividend.
inline Dim without_divisors(Dim product) {
  if (product.is_known()) return product;
  const Formula& formula = product.formula();
  if (formula.terms.size() > 1) return product;
  for (const Atom* atom : formula.terms[0].atoms) {
    const Atom& quotient = without_sign(*atom);
    if (quotient.kind != Atom::Kind::Quotient || quotient.b.is_known()) continue;
    for (const Term& term : quotient.b.formula().terms) {
      const Dim factor = algebra::dim_of(*formula.symbols, Term{1, term.atoms});
      product = exact_quotient(product, factor).value_or(product);
    }
  }
  return product;
}

/// For what a MUL gives.
inline bool fits_int32(Dim product) {
  return highest(without_divisors(product), kVeryLong, true) <= INT32_MAX;
}

/// For what a CONCATENATION gives.
inline bool adds_up_in_int32(Dim sum) {
  int64_t most = 0;
  for (const Term& term : sum.formula().terms) {
    const Dim part = algebra::dim_of(*sum.formula().symbols, term);
    most = saturating_add(most, highest(without_divisors(part), kOrdinary, true));
  }
  return most <= INT32_MAX;
}

}  // namespace plausible
ONNX2LITE_DETAIL_END
