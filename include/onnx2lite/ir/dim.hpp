// A size or index: a number, or a formula over sizes that only the runtime knows.
#pragma once

#include <string_view>
#include <type_traits>

#include "onnx2lite/support/hash_table.hpp"
#include "onnx2lite/support/numbers.hpp"
#include "onnx2lite/support/text.hpp"

ONNX2LITE_DETAIL_BEGIN

struct Formula;
struct Tensor;

/// Formulas are kept once and in one form, so == means "equal at every size", and != only means
/// "not known to be equal". There is no <: ask surely_less(). See dim_algebra.hpp for arithmetic.
class Dim {
 public:
  constexpr Dim() = default;
  constexpr Dim(int64_t number) : bits_(saturate(number)) {}
  /// An int cannot be too large, and leaving out the test saves code at every literal.
  template <class T, class = std::enable_if_t<std::is_same_v<T, int>>>
  constexpr Dim(T number) : bits_(number) {}

  // A formula's address, less its three zero bits, fits below the smallest number.
  static Dim of(const Formula& formula) {
    Dim result;
    result.bits_ = INT64_MIN + static_cast<int64_t>(reinterpret_cast<std::uintptr_t>(&formula) / 8);
    return result;
  }

  constexpr bool is_known() const { return !kHasOpenSizes || bits_ >= -kHuge; }
  /// Only of a known Dim; see fixed() in refusal.hpp for the others.
  constexpr int64_t number() const { return bits_; }
  const Formula& formula() const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return *reinterpret_cast<const Formula*>(static_cast<std::uintptr_t>(bits_ - INT64_MIN) * 8);
  }

  friend constexpr bool operator==(Dim a, Dim b) { return a.bits_ == b.bits_; }
  friend constexpr bool operator!=(Dim a, Dim b) { return a.bits_ != b.bits_; }

 private:
  int64_t bits_ = 0;
};

struct Bounds {
  int64_t low = 0;
  int64_t high = 0;
};

/// The values of an input's size with which a call is accepted, and what decides them. With any
/// other value, SizeChecks makes the call fail.
struct Acceptance {
  int least = 0;
  int most = INT32_MAX;
  int most_if_limited = INT32_MAX;  ///< See SizeLimit::note_float().
  bool is_workload = false;         ///< So 0 need not be accepted; see mark_as_workload().
  bool is_tested_for_zero = false;  ///< By the model, so 0 is accepted all the same.
  bool declares_most = false;       ///< The file's shape has `most`, to spare the caller a resize.
};

/// What a formula cannot take apart any further. Each kind says how the runtime can compute it.
struct Atom {
  enum class Kind : uint8_t {
    Size,      ///< The length of axis `index` of `source`.
    Element,   ///< Element `index` of `source`, in row-major order.
    Quotient,  ///< a / b, rounded down.
    Minimum,
    Maximum,
  };

  Kind kind = Kind::Size;
  Bounds bounds;
  Dim a;
  Dim b;
  Tensor* source = nullptr;
  int index = 0;
  std::string_view name = {};  ///< For messages.
  std::string_view flag = {};  ///< The flag that would pin it, if any does: "--dim batch=N".
  int id = 0;
  int depth = 0;
  int newest_leaf = 0;    ///< The highest id of a leaf in it.
  int64_t last_walk = 0;  ///< See LeafWalk.
  Acceptance acceptance = {};
  /// Those whose first term ends in this atom. One table for all would miss the cache.
  HashSet<Formula>* formulas = nullptr;

  bool is_leaf() const { return kind == Kind::Size || kind == Kind::Element; }
  /// The caller chooses it, with the shape of an input.
  bool is_input_size() const { return !flag.empty(); }
  bool comes_from_data() const { return is_leaf() && !is_input_size(); }
};

/// A number times atoms, which are sorted.
struct Term {
  int64_t coefficient = 0;
  Span<Atom* const> atoms;
};

/// The formulas and atoms of one graph.
struct Symbols {
  explicit Symbols(Arena& memory) : arena(&memory), atoms(memory) {}

  Arena* arena;
  HashSet<Atom> atoms;
  int count = 0;
  int64_t walks = 0;
};

/// A sum of terms, the highest degree first. At least one has an atom.
struct alignas(8) Formula {
  Symbols* symbols;
  Span<const Term> terms;
  Bounds bounds;
  int id;
  int depth;
  int newest_leaf;
};

inline Bounds bounds_of(Dim dim) {
  return dim.is_known() ? Bounds{dim.number(), dim.number()} : dim.formula().bounds;
}

inline bool has_coefficients_up_to(Dim dim, int64_t largest) {
  return dim.is_known() || all_of(dim.formula().terms, [&](const Term& term) {
           return std::abs(term.coefficient) <= largest;
         });
}

inline Hasher& hash_into(Hasher& hasher, Dim dim) {
  return hasher.add_signed(dim.is_known() ? dim.number() : INT64_MIN + dim.formula().id);
}

/// The atom that `dim` is, if it is nothing else.
inline Atom* as_atom(Dim dim) {
  if (dim.is_known() || dim.formula().terms.size() != 1) return nullptr;
  const Term& term = dim.formula().terms[0];
  return term.coefficient == 1 && term.atoms.size() == 1 ? term.atoms[0] : nullptr;
}

/// Visits each Size and Element atom under some formulas once. Formulas share their parts, so the
/// walk marks where it has been. Only the latest walk may be used.
class LeafWalk {
 public:
  explicit LeafWalk(Symbols& symbols) : number_(++symbols.walks) {}

  void for_each_leaf(Dim dim, FunctionRef<void(Atom&)> visit) const {
    if (dim.is_known()) return;
    for (const Term& term : dim.formula().terms) {
      for (Atom* atom : term.atoms) {
        if (std::exchange(atom->last_walk, number_) == number_) continue;
        if (atom->is_leaf()) visit(*atom);
        for_each_leaf(atom->a, visit);
        for_each_leaf(atom->b, visit);
      }
    }
  }

 private:
  int64_t number_;
};

inline bool any_leaf(Dim dim, FunctionRef<bool(const Atom&)> test) {
  if (dim.is_known()) return false;
  bool is_found = false;
  LeafWalk(*dim.formula().symbols).for_each_leaf(dim, [&](Atom& leaf) { is_found |= test(leaf); });
  return is_found;
}

/// Whether it takes more than the shapes of the inputs to know `dim`.
inline bool follows_from_data(Dim dim) {
  return any_leaf(dim, [](const Atom& leaf) { return leaf.comes_from_data(); });
}

inline void print(Text& text, const Dim& dim);

inline void print(Text& text, const Atom& atom) {
  constexpr int kDeepestShown = 4;
  constexpr const char* kFunctions[] = {"", "", "div(", "min(", "max("};
  if (!atom.name.empty()) {
    text.add({atom.name});
  } else if (atom.is_leaf() || atom.depth > kDeepestShown) {
    text.add({"?", atom.id});
  } else {
    text.add({kFunctions[static_cast<int>(atom.kind)], atom.a, ",", atom.b, ")"});
  }
}

inline void print(Text& text, const Dim& dim) {
  if (dim.is_known()) return print_integer(text, dim.number());
  const char* plus = "";
  for (const Term& term : dim.formula().terms) {
    text.add({term.coefficient < 0 ? "-" : plus});
    plus = "+";
    const int64_t magnitude = term.coefficient < 0 ? -term.coefficient : term.coefficient;
    const bool has_number = magnitude != 1 || term.atoms.empty();
    if (has_number) text.add({magnitude});
    for (int i = 0; i < term.atoms.size(); ++i) {
      text.add({has_number || i > 0 ? "*" : "", *term.atoms[i]});
    }
  }
}

ONNX2LITE_DETAIL_END
