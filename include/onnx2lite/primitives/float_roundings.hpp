// The whole number that rounding, casting or comparing makes of a float that follows from sizes.
#pragma once

#include "onnx2lite/primitives/float_fractions.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace float_sizes {

/// Works out one element. It is null if no formula gives to the bit what the floats do.
class Rounder {
 public:
  Rounder(Graph& graph, Type type, SizeLimit& limit, FractionTracer::WholeAt whole_at)
      : graph_(graph), limit_(limit), tracer_(graph, type, limit, whole_at) {}

  /// For a node that rounds, casts or compares floats.
  std::optional<Whole> result_of(const Node& node, int64_t index) {
    const Element first = operand_at(node, 0, index);
    if (is_comparison(node)) return compared(node, first, operand_at(node, 1, index));
    RoundingMode rounding = RoundingMode::ToZero;
    if (node.is(Builtin::Floor)) rounding = RoundingMode::Down;
    if (node.is(Builtin::Ceil)) rounding = RoundingMode::Up;
    if (node.is(Builtin::Round)) rounding = RoundingMode::ToEven;
    const Node* root = first.tensor.made_by(Builtin::Sqrt);
    if (is_plain_elementwise(root) && !node.is(Builtin::Sign))
      return rounded_root(operand_at(*root, 0, first.index), rounding);
    const Result x = tracer_.fraction_at(first);
    if (!x) return {};
    std::optional<Dim> result;
    if (node.is(Builtin::Sign)) {
      if (x->is_finite) result = sign_of(*x);
    } else {
      result = x->addend != 0 ? rounded_sum(*x, rounding) : rounded(*x, rounding);
    }
    return result ? std::optional(Whole{*result, x->is_finite}) : std::nullopt;
  }

  /// span / step, rounded up, with no rounding of the quotient before.
  std::optional<Dim> steps_in(Value span, Value step) {
    const Result length = tracer_.fraction_at(tracing::origin_of({span, 0}));
    const Result stride = length ? tracer_.fraction_at(tracing::origin_of({step, 0})) : length;
    if (!stride || !stride->is_finite) return {};
    if (!tracer_.limit_to_exact(*length) || !tracer_.limit_to_exact(*stride)) return {};
    const Result x = tracer_.quotient(*length, *stride);
    if (!x || !x->bottom.is_known()) return {};
    if (x->bottom == 1) return x->top;
    if (Product{0, common_factor(x->top), 1}.is_small())
      return whole_quotient(x->top, x->bottom, RoundingMode::Up);
    const std::optional<Product> parts = as_product(x->top, x->bottom);
    if (!parts || !surely_at_most(0, x->top)) return {};
    return parts->up();
  }

 private:
  using Product = float_rounding::Product;
  using Result = FractionTracer::Result;

  /// A fraction that is not whole is 1 / bottom or more from the next whole number. Rounding moves
  /// it by less while `top` has no more digits than a float. A tie may be half as far.
  bool limit_to_harmless(Dim top, RoundingMode rounding, int roundings = 1) {
    const int ties = rounding == RoundingMode::ToEven ? 2 : 1;
    return limit_.trim_to_fit(top, tracer_.largest_whole() / roundings / ties);
  }

  std::optional<Dim> whole_quotient(Dim top, Dim bottom, RoundingMode rounding) {
    if (bottom == 1) return top;
    // See what rounded_quotient() multiplies by.
    const int64_t largest = INT32_MAX / (rounding == RoundingMode::ToEven ? 4 : 1);
    if (!tracer_.limit_to_int32(top, largest) || !tracer_.limit_to_int32(bottom, largest))
      return {};
    return rounded_quotient(top, bottom, rounding);
  }

  std::optional<Dim> rounded(const Fraction& x, RoundingMode rounding) {
    if (tracer_.limit_to_exact(x) || limit_to_harmless(x.top, rounding))
      return whole_quotient(x.top, x.bottom, rounding);
    if (!tracer_.is_float32()) return {};
    const std::optional<Product> parts = as_product(x.top, x.bottom);
    const std::optional<Dim> digits = parts ? std::nullopt : rounded_top(x);
    if (!parts && !digits) return {};
    const auto magnitude = [&](RoundingMode way) {
      return parts ? float_rounding::of_product(*parts, way)
                   : float_rounding::within(rounded_quotient(*digits, x.bottom, way), 0,
                                            kLargestFloatSize);
    };
    if (surely_at_most(0, x.top)) return magnitude(rounding);
    RoundingMode mirrored = rounding;
    if (rounding == RoundingMode::Down) mirrored = RoundingMode::Up;
    if (rounding == RoundingMode::Up) mirrored = RoundingMode::Down;
    const Dim is_negative = one_if_less(floor_div(x.top, common_factor(x.top)), 0);
    const Dim result = (1 - is_negative) * magnitude(rounding) - is_negative * magnitude(mirrored);
    return float_rounding::within(result, -kLargestFloatSize, kLargestFloatSize);
  }

  static Dim magnitude_up_to(Dim size, int64_t most) {
    const Dim magnitude = surely_at_most(0, size) ? size : maximum(size, -size);
    return float_rounding::within(minimum(magnitude, most), 0, most);
  }

  /// |top| / bottom as a size times a number, within what float_rounding takes.
  std::optional<Product> as_product(Dim top, Dim bottom) {
    const int64_t factor = common_factor(top);
    if (!bottom.is_known() || !Product{0, factor, bottom.number()}.is_supported()) return {};
    const Dim size = floor_div(top, factor);
    const int64_t most = (kLargestFloatSize * bottom.number() - 1) / factor;
    // The model has the product in a float, but not always the size: n + 7/8 is (8n + 7) / 8.
    if (!limit_.lower_to_fit(size, most) || !limit_.trim_to_fit(size, kLargestFloatSize)) return {};
    return Product{magnitude_up_to(size, std::min(most, kLargestFloatSize)), factor,
                   bottom.number()};
  }

  /// Over a power of two, rounding the fraction is rounding its top. Gives the magnitude.
  std::optional<Dim> rounded_top(const Fraction& x) {
    constexpr int64_t kFinest = 32;  // So that twice the top fits into int32.
    if (!is_power_of_two(x.bottom) || x.bottom.number() > kFinest) return {};
    const int64_t most = kLargestFloatSize * x.bottom.number();
    if (!limit_.lower_to_fit(x.top, most)) return {};
    return float_rounding::within(float_rounding::nearest_float(magnitude_up_to(x.top, most)), 0,
                                  most);
  }

  std::optional<Dim> rounded_sum(const Fraction& x, RoundingMode rounding) {
    const Result addend = tracer_.of_number(x.addend);
    const std::optional<CommonForm> form = addend ? tracer_.common_form(x, *addend) : std::nullopt;
    if (!form) return {};
    const Dim top = form->left;
    const Dim total = top + form->right;
    if (limit_to_harmless(top, rounding, 2) && limit_to_harmless(total, rounding, 2))
      return whole_quotient(total, form->bottom, rounding);
    // Adding a few whole steps is exact, but for the sums that it carries past a power of two.
    constexpr int64_t kSmall = kLargestFloatSize / 16;
    const bool adds_few = addend->bottom == 1 && std::fabs(x.addend) <= 4;
    const bool is_plain = x.bottom.is_known() && x.bottom.number() <= kSmall &&
                          bounds_of(top).low >= -kSmall && rounding != RoundingMode::ToEven;
    if (!tracer_.is_float32() || !adds_few || !is_plain) return {};
    if (!limit_to_harmless(top, rounding) || !limit_to_harmless(total, rounding)) return {};
    return rounded_quotient(total, form->bottom, rounding) +
           lost_past_power(x, rounding == RoundingMode::Up);
  }

  /// What the second rounding changes. It matters only past the last power of two in reach, for
  /// sums that are as near to a whole number as they can be, so those few are tried.
  ///
  /// Take ceil(n / 3 + 1) at n = 3 * (2^22 - 1) + 1. The quotient becomes 2^22 - 0.75, as floats
  /// step by a quarter there. Past 2^22 they step by a half, so the sum becomes 2^22 and the result
  /// is 1 less than in exact arithmetic. This is -1 at that n, and 0 at all others.
  static Dim lost_past_power(const Fraction& x, bool rounds_up) {
    const int64_t bottom = x.bottom.number();
    const int64_t addend = truncate(x.addend);
    int64_t power = 1;
    while (2 * power * bottom <= kLargestFloatSize) power *= 2;
    Dim change = 0;
    for (int64_t whole = power - addend; whole <= power; ++whole) {
      const int64_t top = whole * bottom + (rounds_up ? 1 : -1);
      const auto first = static_cast<float>(static_cast<double>(top) / static_cast<double>(bottom));
      const auto second = static_cast<float>(double{first} + x.addend);
      if (second != static_cast<float>(whole + addend)) continue;
      const Dim is_there = one_if_less(top - 1, x.top) - one_if_less(top, x.top);
      change = rounds_up ? change - is_there : change + is_there;
    }
    return change;
  }

  std::optional<Whole> rounded_root(Element square, RoundingMode rounding) {
    const std::optional<Whole> whole = tracer_.whole_at(square);
    if (!whole) return {};
    const Dim size = whole->value;
    if (!size.is_known() && size.formula().depth > algebra::kDeepestAtom / 2) return {};
    // A product of sizes, such as the patches of an image, has no limit and may be rounded itself.
    bool is_held = tracer_.is_float32() && limit_.trim_to_fit(size, kLargestFloatSize);
    if (!is_held && !counts_elements(size)) {
      is_held = tracer_.is_float32() && limit_.lower_to_fit(size, kLargestFloatSize);
      if (!is_held) return {};
    }
    const int64_t most = is_held ? kLargestFloatSize : float_rounding::kLargestSquare;
    return Whole{float_rounding::of_root(clamp(size, 0, most), rounding, tracer_.is_float32()),
                 whole->is_finite && surely_at_most(0, size)};
  }

  /// Whether `size` is no more than the length of some axis, and so fits into int32.
  bool counts_elements(Dim size) const {
    const auto covers = [&](Dim length) {
      return !length.is_known() && surely_at_most(size, length);
    };
    return bounds_of(size).high <= INT32_MAX || any_of(graph_.main.nodes, [&](const Node* node) {
             return any_of(node->output().shape(), covers);
           });
  }

  /// Rounding keeps the sign of any fraction.
  static std::optional<Dim> sign_of(const Fraction& x) {
    if (x.addend != 0) return {};
    return x.top == 0 ? 0 : clamp(floor_div(x.top, common_factor(x.top)), -1, 1);
  }

  std::optional<Whole> compared(const Node& node, Element left, Element right) {
    const Result a = tracer_.fraction_at(left);
    const Result b = a ? tracer_.fraction_at(right) : a;
    const std::optional<Dim> result = b ? compared(node, *a, *b) : std::nullopt;
    if (!result) return {};
    if (a->is_finite && b->is_finite) return Whole{*result};

    // Where a divisor is 0, the quotient is infinite with the sign of its top, or NaN.
    const Element element = a->is_finite ? right : left;
    const Node* division = element.tensor.made_by(Builtin::Div);
    if (!division || (!a->is_finite && !b->is_finite)) return {};
    const Result dividend = tracer_.fraction_at(operand_at(*division, 0, element.index));
    const Result divisor = tracer_.fraction_at(operand_at(*division, 1, element.index));
    if (!dividend || !dividend->is_finite || !divisor) return {};
    const Dim sign = sign_of(*dividend).value_or(0);
    Dim at_zero = one_if_less(a->is_finite ? -sign : sign, 0);
    if (node.is(Builtin::Equal) || node.is(Builtin::NotEqual))
      at_zero = node.is(Builtin::Equal) ? 0 : 1;
    const Dim divides = sign_of(*divisor).value_or(0);
    return Whole{clamp(divides * *result + (1 - divides) * at_zero, 0, 1)};
  }

  std::optional<Dim> compared(const Node& node, const Fraction& a, const Fraction& b) {
    const auto compare = node.primitive->element->symbol;
    const std::optional<Dim> left_sign = sign_of(a);
    const std::optional<Dim> right_sign = sign_of(b);
    if (!left_sign || !right_sign) return {};
    if (a.top == 0 || b.top == 0) return compare(*left_sign, *right_sign);
    // Rounding carries no fraction onto a whole number that it is not.
    const auto limit_to_keep_side = [&](const Fraction& x, const Fraction& other) {
      return tracer_.limit_to_exact(x) ||
             (other.bottom == 1 && limit_to_harmless(x.top, RoundingMode::Down));
    };
    if (!limit_to_keep_side(a, b) || !limit_to_keep_side(b, a)) return {};
    const std::optional<CommonForm> form = tracer_.common_form(shortened(a, b), shortened(b, a));
    if (!form) return {};
    const std::optional<Dim> result = compare(form->left, form->right);
    const bool is_decided = result && result->is_known();
    return is_decided || tracer_.limit_to_int32(form->left - form->right) ? result : std::nullopt;
  }

  /// To a whole number, 100.1 compares as 100.5 does, which has fewer digits.
  static Fraction shortened(const Fraction& x, const Fraction& other) {
    const bool is_known_fraction = x.top.is_known() && x.bottom.is_known() && x.bottom != 1;
    return is_known_fraction && other.bottom == 1 ? Fraction{floor_div(x.top, x.bottom) * 2 + 1, 2}
                                                  : x;
  }

  Graph& graph_;
  SizeLimit& limit_;
  FractionTracer tracer_;
};

}  // namespace float_sizes
ONNX2LITE_DETAIL_END
