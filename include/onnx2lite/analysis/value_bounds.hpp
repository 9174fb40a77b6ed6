// Bounds on the elements of every tensor, from one sweep of interval arithmetic.
#pragma once

#include "onnx2lite/analysis/estimate.hpp"
#include "onnx2lite/primitives/reduce.hpp"

ONNX2LITE_DETAIL_BEGIN

inline Range range_of_type(Type type) {
  if (is_float(type)) return kAllValues;
  if (type == Type::Uint64) return {0, 0x1p64};
  return {static_cast<double>(lowest_integer(type)), static_cast<double>(highest_integer(type))};
}

inline bool lies_within(const Range& range, const Range& outer) {
  return range.low >= outer.low && range.high <= outer.high;
}

class ValueBounds {
 public:
  enum class Inputs {
    Any,     ///< The bounds are then proved.
    Int32,   ///< As a device has its int64 inputs.
    Finite,  ///< Numbers of unknown size are below kFiniteLimit.
    Usual,   ///< Ids within their table, and other numbers below 2^16.
  };

  static constexpr double kFiniteLimit = 0x1p40;

  /// The graph is pruned.
  ValueBounds(Graph& graph, Inputs inputs) : inputs_(inputs), ranges_(graph.arena) {
    ranges_.resize(graph.tensor_count);
    if (inputs == Inputs::Usual) bound_ids_by_tables(graph);
    sweep(graph.main, 0);
  }

  /// NaN is left aside.
  Range of(Value x) {
    if (x->id >= ranges_.size()) ranges_.resize(x->id + 1);
    Range& range = ranges_[x->id];
    if (range.low > range.high) range = x->constant ? of_constant(x) : unknown(x.type());
    return range;
  }

  /// For a tensor that has taken the place of another.
  void set(Value x, const Range& range) {
    if (x->id >= ranges_.size()) ranges_.resize(x->id + 1);
    ranges_[x->id] = range;
  }

  /// The most elements that go into one of the result of a sum, a mean or a product.
  double terms_of(const Node& node) const {
    const bool sums_segments = node.primitive->axes != AxisRule::ListedAxes;
    const Dim count = sums_segments ? node.inputs[0].dim(0) : count_of_terms(node);
    const double most = inputs_ == Inputs::Usual && !count.is_known() ? kUsualOpenSize : INT32_MAX;
    return std::min(static_cast<double>(bounds_of(count).high), most);
  }

  static bool is_sum(const Node& node) {
    return is_any_of(node, {Builtin::Sum, Builtin::CumSum, Builtin::UnsortedSegmentSum});
  }

 private:
  static constexpr double kUsualInput = 65535;
  static constexpr double kUsualOpenSize = 1024;

  static Range around_zero(double magnitude) { return {-magnitude, magnitude}; }

  Range unknown(Type type) const {
    const bool is_narrowed = inputs_ == Inputs::Int32 && type == Type::Int64;
    const Range all = range_of_type(is_narrowed ? Type::Int32 : type);
    if (inputs_ != Inputs::Usual && inputs_ != Inputs::Finite) return all;
    const double limit = inputs_ == Inputs::Usual ? kUsualInput : kFiniteLimit;
    return {std::max(all.low, -limit), std::min(all.high, limit)};
  }

  Range of_constant(Value x) const {
    if (x.is_constant()) return range_of_elements(x).value_or(unknown(x.type()));
    if (inputs_ == Inputs::Usual) return unknown(x.type());
    Range range;
    for (const Dim dim : dims_in(x)) {
      const Bounds bounds = bounds_of(dim);
      range = range.with(Range{static_cast<double>(bounds.low), static_cast<double>(bounds.high)});
    }
    return lies_within(range, range_of_type(x.type())) ? range : range_of_type(x.type());
  }

  /// What wrapped_positions() was given, if it made `x`.
  static Value before_wrapping(Value x) {
    const Node* difference = x.made_by(Builtin::Sub);
    const Node* lengths = difference ? difference->inputs[1].made_by(Builtin::Mul) : nullptr;
    const Node* floor = lengths ? lengths->inputs[0].made_by(Builtin::Maximum) : nullptr;
    return floor && is_all(floor->inputs[1], -1) ? difference->inputs[0] : x;
  }

  /// A table tells how large its ids may be. If it is sure to see them all, they are no larger.
  void bound_ids_by_tables(Graph& graph) {
    for_each_node(graph.main, [&](const Node& node) {
      if (!node.is(Builtin::Gather)) return;
      const Dim rows = node.inputs[0].dim(node.option(option::kAxis).integer());
      bool sees_all = node.block == &graph.main;
      Value ids = node.inputs[1];
      constexpr int kMostSteps = 16;
      for (int step = 0; step < kMostSteps && ids->producer; ++step) {
        ids = before_wrapping(ids);
        const Node* source = ids->producer;
        if (!source) break;
        const bool keeps_all = is_rearrangement(*source) || source->is(Builtin::Cast);
        const bool shifts = source->has(Trait::kAdds) && source->inputs[1].is_constant();
        if (!keeps_all && !shifts && !only_copies(*source) && !only_selects(*source)) break;
        sees_all &= keeps_all;
        ids = data_of(*source)->constant && source->inputs.size() > 1 ? source->inputs.back()
                                                                      : data_of(*source);
      }
      if (!rows.is_known() || ids->producer || ids->constant) return;
      const auto count = static_cast<double>(rows.number());
      const Range range = around_zero(sees_all ? count : std::max(count, kUsualInput));
      ranges_[ids->id] = ranges_[ids->id].with(range);
    });
  }

  void sweep(const Block& block, int depth) {
    for (const Node* node : block.nodes) {
      if (node->is(Builtin::While)) {
        sweep_loop(*node, depth);
      } else if (node->is(Builtin::If)) {
        for (const Block* body : node->bodies) sweep(*body, depth);
        for (int i = 0; i < node->outputs.size(); ++i)
          set(node->outputs[i],
              of(node->bodies[0]->outputs[i]).with(of(node->bodies[1]->outputs[i])));
      } else {
        for (const Value y : node->outputs) set(y, stored_in(y.type(), of_result(*node, y)));
      }
    }
  }

  /// Nothing is proved of a loop's variables. Of usual ones, two rounds show which of them double
  /// each time, and so outgrow any type.
  void sweep_loop(const Node& loop, int depth) {
    constexpr int kMostNested = 3;  // The work grows exponentially with the depth.
    const int rounds = inputs_ == Inputs::Usual && depth < kMostNested ? 3 : 1;
    const Block& step = *loop.bodies[1];
    for (int round = 0; round < rounds; ++round) {
      for (int i = 0; i < loop.outputs.size(); ++i) {
        const Type type = loop.outputs[i].type();
        const Range before = round == 0 ? unknown(type) : of(loop.outputs[i]);
        const Range after = of(round == 0 ? loop.inputs[i] : step.outputs[i]);
        const bool doubles = round == 2 && after.magnitude() >= 2 * before.magnitude();
        const bool is_free = inputs_ != Inputs::Usual || (doubles && is_integer(type));
        set(loop.outputs[i], is_free ? range_of_type(type) : before.with(after));
      }
      for (const Block* body : loop.bodies) {
        for (int i = 0; i < body->inputs.size(); ++i) set(body->inputs[i], of(loop.outputs[i]));
      }
      for (const Block* body : loop.bodies) sweep(*body, depth + 1);
    }
  }

  /// Integers wrap.
  Range stored_in(Type type, const Range& range) const {
    if (!range.is_known()) return is_float(type) ? unknown(type) : range_of_type(type);
    if (type == Type::Bool) return {0, 1};
    if (type == Type::Float32 && range.magnitude() <= FLT_MAX)
      return {static_cast<float>(range.low), static_cast<float>(range.high)};
    return lies_within(range, range_of_type(type)) ? range : range_of_type(type);
  }

  Range of_data(const Node& node) {
    Range range;
    for (int i = 0; i < node.inputs.size(); ++i) {
      if (carries_data(node, i)) range = range.with(of(node.inputs[i]));
    }
    return range;
  }

  /// The function has its extremes at the ends of its operands' ranges, or at 0.
  Range of_monotone(const Node& node) {
    const double parameter = node.option(option::kAlpha).real();
    const Range a = of(node.inputs[0]);
    const Range b = node.inputs.size() > 1 ? of(node.inputs[1]) : Range{parameter, parameter};
    const bool is_whole = is_integer(node.output().type());
    const bool divides = is_any_of(node, {Builtin::Div, Builtin::FloorDiv});
    if (divides && b.includes(0)) return is_whole ? around_zero(a.magnitude()) : kAllValues;
    if (node.is(Builtin::Pow) && a.low <= 0)
      return is_whole ? around_zero(std::pow(std::max(a.magnitude(), 1.0), b.high)).with(1)
                      : kAllValues;
    Range range;
    for (const double x : {a.low, a.high, a.includes(0) ? 0 : a.low}) {
      for (const double y : {b.low, b.high}) {
        const double z = node.primitive->element->real(x, y);
        if (std::isnan(z)) return kAllValues;
        range = range.with(is_whole ? std::trunc(z) : z);
      }
    }
    const Range ends = bounds_of(node.activation());
    return {std::clamp(range.low, ends.low, ends.high),
            std::clamp(range.high, ends.low, ends.high)};
  }

  Range of_result(const Node& node, Value y) {
    const Value x = node.input(0);
    if (is_quantized(y)) return range_of_type(y.type());
    if (node.has(Trait::kMonotone) || node.is(Builtin::FloorDiv)) return of_monotone(node);
    if (node.has(Trait::kGivesPositions) || y != node.output())
      return node.has(Trait::kMovesData) ? of_data(node) : positions_in(x);
    if (is_sum(node)) {
      const Range terms = of(x).with(0);
      return {terms.low * terms_of(node), terms.high * terms_of(node)};
    }
    switch (node.builtin()) {
      case Builtin::Cast:
        return is_float(y.type()) || !is_float(x.type())
                   ? of(x)
                   : Range{std::trunc(of(x).low), std::trunc(of(x).high)};
      case Builtin::FloorMod:
        return of(node.inputs[1]).with(0);
      case Builtin::BitwiseXor:
        return around_zero(2 * of_data(node).magnitude() + 1);
      case Builtin::ReduceProd:
      case Builtin::UnsortedSegmentProd:
        return around_zero(std::pow(std::max(of(x).magnitude(), 1.0), terms_of(node)));
      case Builtin::Range:
        return positions_in(y);
      case Builtin::Where:
        return positions_in(x);
      case Builtin::Softmax:
      case Builtin::Sin:
      case Builtin::Cos:
        return around_zero(1);
      case Builtin::RightShift:
        return of(x).with(0);
      case Builtin::Pad:
      case Builtin::SelectV2:
      case Builtin::TopK:
      case Builtin::Unique:
      case Builtin::UnsortedSegmentMax:  // Nothing reads what these give for an empty segment.
      case Builtin::UnsortedSegmentMin:
        return of_data(node).with(0);
      default:
        break;
    }
    if (node.has(Trait::kMovesData) || node.has(Trait::kSelects) || node.has(Trait::kAverages)) {
      // The extreme of nothing is the type's.
      const bool may_be_empty = node.has(Trait::kReduces) && bounds_of(x.size()).low == 0;
      if (may_be_empty && inputs_ != Inputs::Usual) return range_of_type(y.type());
      const Range data = node.is(Builtin::PadV2) ? of(x).with(of(node.inputs[2])) : of_data(node);
      return node.activation() == Activation::None ? data : data.with(0);
    }
    return is_float(y.type()) && inputs_ == Inputs::Usual ? kOrdinaryValues : unknown(y.type());
  }

  Range positions_in(Value x) const {
    int64_t longest = 0;
    for (const Dim dim : x.shape()) longest = std::max(longest, bounds_of(dim).high);
    const double most = all_known(x.shape()) ? HUGE_VAL : unknown(Type::Int32).high;
    return {0, std::min(static_cast<double>(longest), most)};
  }

  Inputs inputs_;
  Vector<Range> ranges_;  ///< By tensor id. Empty where nothing is noted yet.
};

ONNX2LITE_DETAIL_END
