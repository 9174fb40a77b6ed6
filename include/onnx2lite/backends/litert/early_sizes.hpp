// Formulas as numbers that LiteRT has while it prepares: read from a tensor that has the size, or
// else computed with rulers.
#pragma once

#include "onnx2lite/backends/litert/plausible_sizes.hpp"
#include "onnx2lite/backends/litert/rulers.hpp"

ONNX2LITE_DETAIL_BEGIN

class EarlySizes {
 public:
  using Length = rulers::Length;

  /// A product that the rulers take for granted to stay within int32.
  struct Unproved {
    Dim dim;
    Value computed;
  };

  EarlySizes(Graph& graph, AssumedBounds& bounds) : graph_(graph), bounds_(bounds) {
    is_main_input_.set(graph.main.inputs, true);
  }

  /// Whether the main block can compute them, as its checks must. Else one changes in a loop.
  bool are_of_main_block(Span<const Dim> dims) const {
    bool result = true;
    const auto look_at = [&](const Atom& leaf) {
      const Value x = Value(leaf.source).current();
      result &=
          x->producer ? x->producer->block == &graph_.main : x->constant || is_main_input_.get(x);
    };
    const LeafWalk walk(graph_.symbols);
    for (const Dim dim : dims) walk.for_each_leaf(dim, look_at);
    return result;
  }

  /// The list of sizes `x`, or null if one has no exact early form. `nearby` are the operands of
  /// the node that is to read it.
  Value computed_early(Value x, Span<const Value> nearby) {
    nearby_ = nearby;
    const Span<const Dim> dims = dims_in(x);
    if (!are_of_main_block(dims)) return {};
    const Span<Length> lengths = graph_.arena.array<Length>(dims.size());
    for (int i = 0; i < dims.size(); ++i) {
      // An operand may have -1, which stands for the rest.
      lengths[i] = dims[i].is_known() ? Length{dims[i], x} : measured(dims[i], Use::AsSize);
    }
    const Value list = rulers::listed(graph_, lengths);
    return list ? reshape(list, x.shape()) : list;
  }

  /// Lets later nodes read their sizes from `x`.
  void offer(Value x) {
    for (const Dim dim : x.shape()) {
      if (!dim.is_known() && !is_in_reach(entry(dim).holder)) entry(dim).holder = x;
    }
  }

  Span<const Unproved> unproved() const { return unproved_; }

 private:
  /// A size of a tensor fits int32 in every valid call. A step on the way to one need not.
  enum class Use { AsSize, AsStep };

  struct Entry {
    Value holder;                  ///< A tensor that has this size.
    const Block* block = nullptr;  ///< Where `length` is early.
    Length length;
  };

  /// Each signed factor doubles the terms of a formula.
  static constexpr int kMostUnsignedTerms = 32;

  Entry& entry(Dim dim) {
    if (entries_.size() <= dim.formula().id) entries_.resize(dim.formula().id + 1);
    return entries_[dim.formula().id];
  }

  static bool is_in_reach(Value x) {
    return x && x.current()->producer && x.current()->producer->block->is_open;
  }

  Dim dim_of(Atom* atom) const { return algebra::dim_of(graph_.symbols, atom); }
  Dim dim_of(const Term& term) const { return algebra::dim_of(graph_.symbols, term); }
  Length number(int64_t n) const { return rulers::of_number(graph_, n); }

  static Dim constant_term(Dim dim) {
    if (dim.is_known()) return dim;
    const Term& last = dim.formula().terms.back();
    return last.atoms.empty() ? last.coefficient : 0;
  }

  Length measured(Dim dim, Use use = Use::AsStep) {
    if (dim.is_known() || bounds_of(dim).high <= 0) return number(bounds_of(dim).high);
    if (entry(dim).block == graph_.builder.block) return entry(dim).length;
    // Until it is done, a formula that leads back to itself finds no length.
    entry(dim) = {entry(dim).holder, graph_.builder.block, {}};
    Length length = read_nearby(dim);
    if (!length) length = computed(dim, use);
    if (const Value holder = entry(dim).holder; !length && is_in_reach(holder))
      length = read(holder.current(), dim);
    entry(dim).block = graph_.builder.block;
    return entry(dim).length = length;
  }

  /// Null unless `x` has that size.
  Length read(Value x, Dim dim) {
    const int axis = x && !x->constant ? index_of(x.shape(), dim) : -1;
    return axis < 0 ? Length() : read(x, axis, dim);
  }

  Length read(Value x, int axis, Dim dim) {
    const Value shape = early_shape(x);
    for (int other = 0; other < x.rank(); ++other) {
      const Dim size = x.dim(other);
      if (!size.is_known() && entry(size).block != graph_.builder.block)
        entry(size) = {entry(size).holder, graph_.builder.block, {size, shape, other, false}};
    }
    return {dim, shape, axis, false};
  }

  /// The reader runs outside XNNPACK anyway, so a SHAPE of its operands cuts no partition. One of
  /// any other computed tensor might.
  Length read_nearby(Dim dim) {
    const Atom* atom = as_atom(dim);
    if (atom && atom->is_leaf() && graph_.builder.block == &graph_.main) {
      if (const Length length = of_leaf(dim, *atom)) return length;
    }
    for (const Value x : nearby_) {
      if (const Length length = read(x, dim)) return length;
    }
    return {};
  }

  Length of_leaf(Dim dim, const Atom& leaf) {
    const Value source = Value(leaf.source).current();
    if (leaf.kind == Atom::Kind::Size) return read(source, leaf.index, dim);
    const Node* shape = source.made_by(Builtin::Shape);
    return shape ? read(shape->data(), leaf.index, dim) : Length();
  }

  /// Whether adding `offset` before a division would make a ruler longer than old releases count.
  static bool is_far(Dim offset, Dim divisor) {
    const int64_t steps = std::abs(offset.number());
    return steps > 1 && bounds_of(divisor).high > (1 << 20) / steps;
  }

  Length computed(Dim dim, Use use) {
    const Dim offset = constant_term(dim);
    const int sign = dim.formula().terms[0].coefficient < 0 ? -1 : 1;
    const Atom* atom = as_atom((dim - offset) * sign);
    const bool is_quotient = atom && atom->kind == Atom::Kind::Quotient;
    if (is_quotient && !is_far(offset, atom->b)) return of_quotient(dim, *atom, sign, use);
    if (atom && offset == 0 && !atom->is_leaf()) return of_extreme(dim, *atom, sign);
    if (atom && offset == 0) {
      const Length leaf = of_leaf(dim * sign, *atom);
      return leaf && sign < 0 ? number(0) : leaf;
    }
    const Length multiple = of_multiple(dim, use);
    return multiple ? multiple : of_polynomial(dim, use);
  }

  /// What is left of `whole` from `first` on, in steps.
  Length rest(Dim dim, Dim whole, Dim first, Dim step = 1) {
    if (!plausible::fits_float(step == 1 ? dim : whole, plausible::kOrdinary)) return {};
    const Length all = measured(whole);
    const Length skipped = measured(first);
    return rulers::part(dim, all, skipped, number(INT32_MAX), measured(step));
  }

  /// `dim` is a number plus or minus the atom. Either way it is a quotient that is rounded up:
  ///   k + floor(a / d) = ceil((k * d + a - d + 1) / d)
  ///   k - floor(a / d) = ceil((k * d - a) / d)
  Length of_quotient(Dim dim, const Atom& atom, int sign, Use use) {
    if (bounds_.of(atom.b).low < 0) return {};
    // STRIDED_SLICE fails on a step of 0, even where nothing reads the quotient.
    const Dim divisor = maximum(atom.b, 1);
    const Dim offset = constant_term(dim);
    const Dim dividend = offset * divisor + (sign > 0 ? atom.a - divisor + 1 : -atom.a);
    const Dim skipped = maximum(-constant_term(dividend), 0);
    const Dim whole = dividend + skipped;
    const auto at_once = [&] { return rest(dim, whole, skipped, divisor); };
    if (!divisor.is_known()) return at_once();
    const auto by_parts = [&] {
      return measured(offset + quotient_by_parts(atom.a, divisor) * sign, use);
    };
    const bool is_multiple = (atom.a - constant_term(atom.a)).formula().terms.size() == 1;
    const bool prefers_parts = is_multiple && !plausible::fits_float(whole, plausible::kLong);
    if (const Length length = prefers_parts ? by_parts() : at_once()) return length;
    return prefers_parts ? at_once() : by_parts();
  }

  /// a / b without the large products of `a`, as in samples * 441 / 160. Each of its terms is split
  /// into what b divides and a remainder.
  Dim quotient_by_parts(Dim a, Dim b) const {
    Dim whole = 0;
    Dim remainders = constant_term(a);
    for (const Term& term : a.formula().terms) {
      if (term.atoms.empty()) continue;
      const Dim factor = dim_of(Term{1, term.atoms});
      whole = whole + floor_div(factor, b) * term.coefficient;
      remainders = remainders + clamp(floor_mod(factor, b), 0, b - 1) * term.coefficient;
    }
    return whole + floor_div(remainders, b);
  }

  /// `dim` is plus or minus the atom.
  Length of_extreme(Dim dim, const Atom& atom, int sign) {
    const Dim a = atom.a * sign;
    const Dim b = atom.b * sign;
    const bool is_minimum = (atom.kind == Atom::Kind::Minimum) == (sign > 0);
    if (!is_minimum && surely_at_most(b, 0)) return measured(a);
    if (is_minimum && !plausible::fits_float(dim, plausible::kOrdinary)) return {};
    const Length second = measured(b);
    if (is_minimum) return rulers::part(dim, measured(a), number(0), second, number(1));
    return rulers::sum(dim, {second, rest(a - b, a, b)});
  }

  /// A multiple of a size of the reader's operands. Multiplied out, it may have many terms.
  Length of_multiple(Dim dim, Use use) {
    if (dim.formula().terms.size() == 1) return {};
    for (const Value x : nearby_) {
      for (const Dim size : x ? x.shape() : Shape()) {
        const bool is_sum = !size.is_known() && size.formula().terms.size() > 1;
        const std::optional<Dim> times = is_sum ? exact_quotient(dim, size) : std::nullopt;
        if (times) return multiplied(dim, {measured(size), measured(*times)}, 1, use);
      }
    }
    return {};
  }

  Length of_polynomial(Dim dim, Use use) {
    const std::optional<Dim> plain = with_unsigned_atoms(dim);
    if (!plain || plain->is_known()) return plain ? measured(*plain) : Length();
    const Span<const Term> terms = plain->formula().terms;
    Dim taken = 0;
    for (const Term& term : terms) {
      if (term.coefficient < 0) taken = taken - dim_of(term);
    }
    if (taken != 0) return rest(dim, *plain + taken, taken);
    Vector<Length> parts(graph_.arena);
    if (terms.size() == 1) {
      for (Atom* atom : terms[0].atoms) parts.push_back(measured(dim_of(atom)));
      return multiplied(dim, parts, terms[0].coefficient, use);
    }
    if (use == Use::AsStep && !plausible::adds_up_in_int32(*plain)) return {};
    for (const Term& term : terms) parts.push_back(measured(dim_of(term), use));
    return rulers::sum(dim, parts);
  }

  /// With max(x, 0) - max(-x, 0) for each atom x that may be negative.
  std::optional<Dim> with_unsigned_atoms(Dim dim) {
    Dim sum = 0;
    int count = 0;
    for (const Term& term : dim.formula().terms) {
      Dim part = term.coefficient;
      int terms = 1;
      for (Atom* atom : term.atoms) {
        const Dim x = dim_of(atom);
        const bool is_signed = bounds_.of(x).low < 0;
        if (is_signed && count + (terms *= 2) > kMostUnsignedTerms) return {};
        part = part * (is_signed ? algebra::positive_part(x) - algebra::positive_part(-x) : x);
      }
      count += terms;
      sum = sum + part;
    }
    return sum;
  }

  /// Null if the product can pass int32 at sizes that a caller may well have.
  Length multiplied(Dim dim, Span<const Length> factors, int64_t factor, Use use) {
    const bool fits = use == Use::AsSize || bounds_.of(dim).high <= INT32_MAX;
    if (!fits && !plausible::fits_int32(dim)) return {};
    const Length length = rulers::product(dim, factors, factor);
    if (length && !fits) unproved_.push_back({dim, length.list});
    return length;
  }

  Graph& graph_;
  AssumedBounds& bounds_;
  Span<const Value> nearby_;
  Vector<Entry> entries_{graph_.arena};  ///< By the id of a formula.
  Vector<Unproved> unproved_{graph_.arena};
  TensorMap<bool> is_main_input_{graph_};
};

ONNX2LITE_DETAIL_END
