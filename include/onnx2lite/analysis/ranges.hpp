// What a tensor can hold, under a premise about the values that nothing in the graph bounds.
#pragma once

#include <cfloat>

#include "onnx2lite/analysis/node_range.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Holds in every call, up to the rounding of floats. Only this may remove a guard or an operator.
struct ProvedRange : Range {};

/// Holds for usual values only. It may add a precaution, choose among forms that are equally right,
/// or warn. So it is no Range, and only tells what there is to fear.
class GuessedRange : Range {
 public:
  explicit GuessedRange(const Range& range) : Range(range) {}
  using Range::may_be_above;
  using Range::may_be_below;
  using Range::may_exceed;
};

/// Says by its type whether what follows from it is a ProvedRange or a GuessedRange.
template <class Result>
struct Premise : Assumptions {
  constexpr Premise with(bool Assumptions::*flag) const {
    Premise result = *this;
    result.*flag = true;
    return result;
  }
};

inline constexpr Premise<ProvedRange> kAnyInputs{};
inline constexpr Premise<GuessedRange> kOrdinaryInputs{{1024, 1024, 1024, 1}};
/// An input may be infinite itself, as a mask is.
inline constexpr Premise<GuessedRange> kOrdinaryLayers{{HUGE_VAL, 1024, 1024, 1}};

/// Works out each range once, when it is first asked for.
class RangeAnalysis {
 public:
  RangeAnalysis(Graph& graph, const Assumptions& premise)
      : premise_(premise), ranges_(graph, {}, &graph.arena), pending_(graph.arena) {}

  /// The one that all questions under `premise` share until the graph is pruned.
  static RangeAnalysis& shared(Graph& graph, const Assumptions& premise) {
    RangeAnalysis** slot = &graph.range_analyses;
    while (*slot && &(*slot)->premise_ != &premise) slot = &(*slot)->next_;
    if (!*slot) *slot = graph.arena.make(RangeAnalysis(graph, premise));
    return **slot;
  }

  /// Chains of nodes can be too long for recursion. So a tensor whose operands turn out to be
  /// missing waits for them on a stack, and is then tried again.
  Range of(Value wanted) {
    pending_.push_back(wanted);
    while (!pending_.empty()) {
      const Value y = pending_.back();
      const Range range = noted(y).is_empty() ? from_operands(y) : noted(y);
      if (pending_.back() == y) noted(pending_.pop_back()) = range;
    }
    return noted(wanted);
  }

  /// Empty until it is worked out, or given.
  Range& noted(Value x) { return ranges_[x]; }

  /// Of an input.
  Range unknown(Type type) const {
    const bool is_narrowed = premise_.narrows_int64 && type == Type::Int64;
    const double largest = is_float(type) ? premise_.float_inputs : premise_.integers;
    return range_of_type(is_narrowed ? Type::Int32 : type).clamped(around_zero(largest));
  }

 private:
  bool is_guess() const { return premise_.terms < INT32_MAX; }

  Range from_operands(Value y) {
    const auto range_of = [&](Value x) {
      if (!noted(x).is_empty()) return noted(x);
      pending_.push_back(x);
      return kAllValues;
    };
    if (y.type() == Type::Bool) return {0, 1};
    Range range = y->producer ? of_result(*y->producer, y, range_of) : of_source(y);
    if (range.is_empty()) range = is_quantized(y) ? kAllValues : unknown(y.type());
    range = is_quantized(y) ? on_scale_of(y, range) : stored_in(y, range);
    return range.is_empty() ? kAllValues : range;
  }

  Range of_source(Value x) const {
    if (is_quantized(x) || premise_.keeps_only_signs) return {};
    if (x.is_constant()) return range_of_constant(x);
    if (!x.is_symbolic() || is_guess()) return {};
    Range range;
    for (const Dim dim : dims_in(x)) {
      const Bounds bounds = bounds_of(dim);
      range = range.with(static_cast<double>(bounds.low)).with(static_cast<double>(bounds.high));
    }
    return range;
  }

  Range of_result(const Node& node, Value y, RangeOf range_of) const {
    if (node.is(Builtin::If)) {
      const int i = index_of(node.outputs, y);
      return range_of(node.bodies[0]->outputs[i]).with(range_of(node.bodies[1]->outputs[i]));
    }
    // The extreme of nothing is the type's.
    if (node.has(Trait::kSelects) && may_reduce_nothing(node) && !is_guess()) return kAllValues;
    if (premise_.keeps_only_signs) return signs_of(node, y, range_of);
    const bool has_limit = is_float(y.type()) && std::isfinite(premise_.layers);
    const bool is_layer = has_limit && sums_products(node);
    const Range range = is_layer ? Range() : node_range(node, y, range_of, premise_);
    if (node.has(Trait::kAverages) && !is_guess()) return of_mean(node, range);
    if (!range.is_empty() || !has_limit) return range;
    return around_zero(premise_.layers).clamped(bounds_of(node.activation()));
  }

  static bool may_reduce_nothing(const Node& node) {
    return node.has(Trait::kReduces) && !surely_less(0, count_of_terms(node));
  }

  /// The sum of its terms may overflow.
  static Range of_mean(const Node& node, Range range) {
    const Value y = node.output();
    if (node.is(Builtin::Mean) && is_integer(y.type()) && !is_quantized(y))
      return range.magnitude() * most_terms(node) < range_of_type(y.type()).high ? range
                                                                                 : kAllValues;
    constexpr double kSafeTerm = FLT_MAX / 0x1p32;
    if (range.low < -kSafeTerm) range.low = -HUGE_VAL;
    if (range.high > kSafeTerm) range.high = HUGE_VAL;
    return range;
  }

  /// Products and the mean of nothing are left out. They can be NaN, of which the clamp in a
  /// builtin kernel makes the lowest float.
  static Range signs_of(const Node& node, Value y, RangeOf range_of) {
    const bool keeps_sign = only_selects(node) ||
                            is_any_of(node, {Builtin::Dequantize, Builtin::Add, Builtin::Sum}) ||
                            (node.is(Builtin::Mean) && !may_reduce_nothing(node));
    const Range range =
        keeps_sign ? intervals::of_data(node, range_of).clamped(bounds_of(node.activation()))
                   : node_range(node, y, [](Value) { return kAllValues; });
    return range.is_empty() || range.low < 0 ? kAllValues : Range{0, HUGE_VAL};
  }

  /// Floats round, and integers wrap.
  Range stored_in(Value y, Range range) const {
    const Type type = y.type();
    if (!is_float(type)) {
      // A double has rounded the integers from 2^53 on, by up to 2^10.
      const auto slack = [](double end) { return std::fabs(end) < 0x1p53 ? 0 : 0x1p12; };
      range = {std::trunc(range.low), std::trunc(range.high)};
      const Range loose{range.low - slack(range.low), range.high + slack(range.high)};
      const Range all = range_of_type(type);
      const bool computes =
          y->producer && !only_selects(*y->producer) && !only_copies(*y->producer);
      return (computes ? loose : range).lies_within(all) ? loose.clamped(all) : all;
    }
    if (premise_.is_finite && !range.is_finite()) return unknown(type);
    uint8_t bytes[16];
    const Array ends(type, 2, bytes);
    ends.set_real(0, range.low);
    ends.set_real(1, range.high);
    return {ends.real(0), ends.real(1)};
  }

  /// Rounding may go past the ends of `range`, but not past 0, which is one of the integers.
  static Range on_scale_of(Value x, const Range& range) {
    const Range integers = range_of_type(x.type());
    Range steps;
    for (const int32_t zero : x->quantization->zero_points)
      steps = steps.with(Range{integers.low - zero, integers.high - zero});
    Range reals;
    for (const double scale : x->quantization->scales)
      reals = reals.with(steps.low * scale).with(steps.high * scale);
    return range.low >= 0 ? reals.clamped({0, HUGE_VAL}) : reals;
  }

  const Assumptions& premise_;
  TensorMap<Range> ranges_;
  Vector<Value> pending_;
  RangeAnalysis* next_ = nullptr;
};

template <class Result>
Result range_of(Value x, const Premise<Result>& premise) {
  return Result{RangeAnalysis::shared(x.graph(), premise).of(x)};
}

inline ProvedRange proved_range(Value x) { return range_of(x, kAnyInputs); }
inline GuessedRange guessed_range(Value x) { return range_of(x, kOrdinaryInputs); }

inline bool may_be_infinite(Value x) { return proved_range(x).may_exceed(FLT_MAX); }

/// By signs alone, which no rounding upsets.
inline bool is_never_negative(Value x) {
  static constexpr auto kSigns = kAnyInputs.with(&Assumptions::keeps_only_signs);
  return range_of(x, kSigns).low >= 0;
}

ONNX2LITE_DETAIL_END
