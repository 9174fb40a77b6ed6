// What a float that follows from sizes is, as a fraction of two formulas.
#pragma once

#include <cmath>

#include "onnx2lite/ir/dim_rounding.hpp"
#include "onnx2lite/primitives/logic.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace float_sizes {

using tracing::Element;

/// An integer, a bool, or a float without a fraction.
struct Whole {
  Dim value;
  /// If not, the float is infinite or NaN at some sizes, where `value` means nothing. That is good
  /// enough as long as a Where drops it or a Cast makes it an integer, which ONNX leaves undefined.
  bool is_finite = true;
  bool is_rounded = false;  ///< To the float's digits, so that a cast needs no further limit.
};

/// The float nearest to top / bottom. If there is an addend, that is added and the sum rounded too.
struct Fraction {
  Dim top;
  Dim bottom = 1;  ///< Positive.
  double addend = 0;
  bool is_finite = true;  ///< As for Whole.

  Fraction negated() const { return {-top, bottom, -addend, is_finite}; }
};

/// The tops of two fractions over the same bottom.
struct CommonForm {
  Dim left;
  Dim right;
  Dim bottom;
};

/// The element of an operand that goes into one of the result.
inline Element operand_at(const Node& node, int operand, int64_t index) {
  const Shape& to = node.output().shape();
  const Shape from = padded_to(node.inputs[operand].shape(), to.size());
  int64_t source = 0;
  int64_t step = 1;
  for (int axis = to.size(); axis-- > 0; index /= to[axis].number()) {
    source += index % from[axis].number() * step;
    step *= from[axis].number();
  }
  return tracing::origin_of({node.inputs[operand], source});
}

inline bool is_plain_elementwise(const Node* node) {
  if (!node || node->primitive->axes != AxisRule::Elementwise) return false;
  return node->activation() == Activation::None && tracing::is_short(node->output()) &&
         all_of(node->inputs, tracing::is_short);
}

inline bool is_never_zero(Arena& arena, Dim dim) {
  const Bounds range = AssumedBounds(arena, as_accepted).of(dim);
  return range.low > 0 || range.high < 0;
}

/// Whether the node's result is infinite or NaN wherever operand 0 is. A minimum's is not.
inline bool passes_on_infinity(const Node& node) {
  return is_any_of(
      node, {Builtin::Add, Builtin::Sub, Builtin::Mul, Builtin::Div, Builtin::Square, Builtin::Neg,
             Builtin::Abs, Builtin::Floor, Builtin::Ceil, Builtin::Round});
}

/// The same for both operands, as far as they may be so.
inline bool passes_on_infinity(const Node& node, bool is_first_finite, bool is_second_finite) {
  if (!is_second_finite && node.is(Builtin::Div)) return false;
  return (is_first_finite && is_second_finite) || passes_on_infinity(node);
}

/// Follows the operands of one node back to whole numbers. Each step is null if the floats may give
/// anything else, and may lower the limit on the inputs to rule that out.
class FractionTracer {
 public:
  using Result = std::optional<Fraction>;
  using WholeAt = FunctionRef<std::optional<Whole>(Element)>;

  FractionTracer(Graph& graph, Type type, SizeLimit& limit, WholeAt whole_at)
      : graph_(graph), type_(type), limit_(limit), whole_at_(whole_at) {}

  bool is_float32() const { return type_ == Type::Float32; }
  int64_t largest_whole() const { return is_float32() ? kLargestFloatSize : int64_t{1} << 53; }

  std::optional<Whole> whole_at(Element element) const { return whole_at_(element); }

  Result fraction_at(Element element) {
    if (element.tensor && element.tensor.is_constant())
      return of_number(elements(element.tensor).real(element.index));
    if (const std::optional<Whole> whole = whole_at_(element)) {
      const Fraction x{whole->value, 1, 0, whole->is_finite};
      return limit_to_exact(x) ? in_lowest_terms(x) : Result();
    }
    const Node* node = element.tensor->producer;
    if (--steps_left_ < 0 || !is_plain_elementwise(node)) return {};
    const auto operand = [&](int i) { return fraction_at(operand_at(*node, i, element.index)); };
    if (node->is(Builtin::SelectV2)) {
      const std::optional<Whole> flag = whole_at_(operand_at(*node, 0, element.index));
      const Result yes = flag ? operand(1) : Result();
      const Result no = yes ? operand(2) : Result();
      return no ? chosen(flag->value, *yes, *no) : no;
    }
    if (node->data().type() != type_) return {};
    const Result a = operand(0);
    const Result b = a && node->inputs.size() > 1 ? operand(1) : a;
    if (!a || !b || a->addend != 0 || b->addend != 0) return {};
    if (!passes_on_infinity(*node, a->is_finite, b->is_finite)) return {};
    Result result = applied(*node, *a, *b);
    if (result) result->is_finite &= a->is_finite && b->is_finite;
    return result;
  }

  Result of_number(double number) {
    if (!std::isfinite(number)) return {};
    int64_t bottom = 1;
    for (; number != std::floor(number) && bottom < kHuge; bottom *= 2) number *= 2;
    return in_lowest_terms({truncate(number), bottom});
  }

  /// Lowers the limit until rounding `x` changes nothing. False if no fair limit does.
  bool limit_to_exact(const Fraction& x) {
    if (x.addend != 0 || !is_power_of_two(x.bottom)) return false;
    return x.bottom == 1 && is_float32() ? limit_.lower_to_keep_digits(x.top)
                                         : limit_.trim_to_fit(x.top, largest_whole());
  }

  /// For a number that the file will compute, in int32. Products of sizes count as shapes do.
  bool limit_to_int32(Dim dim, int64_t largest = INT32_MAX) {
    if (is_float32()) return limit_.trim_to_fit(dim, largest);
    const bool is_product = !dim.is_known() && dim.formula().terms[0].atoms.size() > 1;
    if (is_product && dim.formula().terms[0].coefficient == 1) return true;
    // Float64 is right far beyond, so the limit is not kept: a call fails where the number wraps.
    return SizeLimit(graph_.arena).trim_to_fit(dim, largest);
  }

  std::optional<CommonForm> common_form(const Fraction& a, const Fraction& b) {
    if (a.bottom == b.bottom) return CommonForm{a.top, b.top, a.bottom};
    const CommonForm form{a.top * b.bottom, b.top * a.bottom, a.bottom * b.bottom};
    const bool fits =
        limit_to_int64(form.left) && limit_to_int64(form.right) && limit_to_int64(form.bottom);
    return fits ? std::optional(form) : std::nullopt;
  }

  Result quotient(const Fraction& a, const Fraction& b) {
    if (surely_less(b.top, 0)) return quotient(a.negated(), b.negated());
    if (b.top == 0 || !surely_at_most(0, b.top)) return {};
    const bool is_finite = is_never_zero(graph_.arena, b.top);
    const int64_t factor = common_factor(b.top);
    const Dim divisor = maximum(floor_div(b.top, factor), 1) * factor;
    return in_lowest_terms({a.top * b.bottom, a.bottom * divisor, 0, is_finite});
  }

 private:
  /// For a step on the way to a formula: no part of it has saturated, nor will a sum of a few.
  bool limit_to_int64(Dim dim) {
    constexpr int kMostTerms = 16;
    constexpr int kHighestDegree = 4;
    const bool is_simple =
        dim.is_known() || (dim.formula().terms.size() <= kMostTerms &&
                           dim.formula().terms[0].atoms.size() <= kHighestDegree &&
                           dim.formula().depth <= algebra::kDeepestAtom / 2);
    return is_simple && pointwise::is_exact(dim * 8) && limit_.trim_to_fit(dim, kHuge / 16 - 1);
  }

  Result in_lowest_terms(Fraction x) {
    if (!limit_to_int64(x.top) || !limit_to_int64(x.bottom)) return {};
    const int64_t common = std::gcd(common_factor(x.top), common_factor(x.bottom));
    x.top = floor_div(x.top, common);
    x.bottom = floor_div(x.bottom, common);
    return x;
  }

  Result applied(const Node& node, const Fraction& a, const Fraction& b) {
    switch (node.builtin()) {
      case Builtin::Add:
        return sum(a, b);
      case Builtin::Sub:
        return sum(a, b.negated());
      case Builtin::Mul:
      case Builtin::Square:
        if (!limit_to_exact_factors(a, b)) return {};
        return in_lowest_terms({a.top * b.top, a.bottom * b.bottom});
      case Builtin::Div:
        return limit_to_exact_factors(a, b) ? quotient(a, b) : Result();
      // These keep the order, so it does not matter whether they come before the rounding.
      case Builtin::Neg:
        return a.negated();
      case Builtin::Abs:
        return extreme(larger_or_zero, a, a.negated());
      case Builtin::Relu:
        return extreme(maximum, a, {0});
      case Builtin::Maximum:
        return extreme(maximum, a, b);
      case Builtin::Minimum:
        return extreme(minimum, a, b);
      default:
        return {};
    }
  }

  /// With the 0, the bounds of a magnitude show that it is not negative.
  static Dim larger_or_zero(Dim a, Dim b) { return maximum(maximum(a, b), 0); }

  /// A common factor stays outside, where the rounding of a product finds it.
  Result extreme(Dim (*pick)(Dim, Dim), const Fraction& a, const Fraction& b) {
    const std::optional<CommonForm> form = common_form(a, b);
    if (!form) return {};
    const int64_t factor =
        std::max<int64_t>(std::gcd(common_factor(form->left), common_factor(form->right)), 1);
    const Dim left = floor_div(form->left, factor);
    const Dim right = floor_div(form->right, factor);
    const Dim picked = pick(left, right);
    const bool is_decided = picked == left || picked == right;
    if (!is_decided && (!limit_to_int32(left) || !limit_to_int32(right))) return {};
    return in_lowest_terms({picked * factor, form->bottom});
  }

  /// A power of two changes only the exponent, also of a number that was rounded.
  bool limit_to_exact_factors(const Fraction& a, const Fraction& b) {
    const bool keeps_digits = is_power_of_two(b.top) && is_power_of_two(b.bottom);
    return keeps_digits || (limit_to_exact(a) && limit_to_exact(b));
  }

  Result sum(Fraction a, Fraction b) {
    if (a.top.is_known() && a.bottom.is_known()) std::swap(a, b);
    if (!limit_to_exact(b)) return {};
    if (limit_to_exact(a)) {
      const std::optional<CommonForm> form = common_form(a, b);
      return form ? in_lowest_terms({form->left + form->right, form->bottom}) : Result();
    }
    if (!b.top.is_known()) return {};
    a.addend = static_cast<double>(b.top.number()) / static_cast<double>(b.bottom.number());
    return a;
  }

  Result chosen(Dim flag, const Fraction& yes, const Fraction& no) {
    if (yes.addend != 0 || no.addend != 0) return {};
    const std::optional<CommonForm> form = common_form(yes, no);
    if (!form) return {};
    return in_lowest_terms({flag * form->left + (1 - flag) * form->right, form->bottom, 0,
                            yes.is_finite && no.is_finite});
  }

  Graph& graph_;
  Type type_;
  SizeLimit& limit_;
  WholeAt whole_at_;
  int steps_left_ = 32;
};

}  // namespace float_sizes
ONNX2LITE_DETAIL_END
