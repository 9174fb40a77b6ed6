// Which scale and zero point each float tensor is to get: those that the model rounds it to, else
// those that cover its range.
#pragma once

#include "onnx2lite/passes/quantize/lookup_table.hpp"
#include "onnx2lite/passes/quantize/precision.hpp"
#include "onnx2lite/passes/quantize/weights.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Below this, x * sigmoid(x) is as good as 0.
inline constexpr float kSwishFloor = -8;

/// Channel by channel, which is far tighter than node_range() but reads the weights in their order.
inline Range range_of_weighted_sums(const Node& node, const Weighted& at, Range input) {
  const Value weights = node.inputs[at.weights];
  const Value bias = node.input(at.bias);
  if (!input.is_finite() || !weights.is_constant() || (bias && !bias.is_constant())) return {};
  const Range x = input.with(0);  // The padding.
  const Span<Range> sums = node.graph().arena.array(node.output().dim(-1).number(), Range{0, 0});
  if (bias) {
    for_each_weight(bias, 0, [&](int64_t, int64_t channel, float number) {
      sums[channel] = {number, number};
    });
  }
  for_each_weight(weights, at.channel_axis, [&](int64_t, int64_t channel, float w) {
    sums[channel] = {sums[channel].low + std::min(w * x.low, w * x.high),
                     sums[channel].high + std::max(w * x.low, w * x.high)};
  });
  Range result;
  for (const Range& sum : sums) result = result.with(sum);
  return result.is_finite() ? result.clamped(bounds_of(node.activation())) : result;
}

/// The range of a result that the samples did not show. It has none if its data has none.
inline Range range_from_operands(const Node& node, RangeOf range_of) {
  const Range data = range_of(data_of(node));
  if (const std::optional<Weighted> at = weighted(node))
    return range_of_weighted_sums(node, *at, data);
  const RangeRule* rule = node.primitive->ranges;
  if (!data.is_finite() && !(rule && rule->results.is_finite())) return {};
  return node_range(node, node.output(), [&](Value x) {
    const Range range = range_of(x);
    return range.is_finite() ? range : kAllValues;
  });
}

class QuantizationPlan {
 public:
  /// A `type` lets it choose scales that the model does not have.
  QuantizationPlan(Graph& graph, Type type) : graph_(graph), type_(type), entries_(graph) {}

  bool may_choose() const { return type_ != Type::Undefined; }
  Type type() const { return type_; }

  /// The integers that a node is to compute on.
  Type type_for(const Node& node) const {
    const bool is_raised =
        node.precision == Precision::Int16 && KernelLimits(node).takes_quantized(Type::Int16);
    return is_raised ? Type::Int16 : type_;
  }

  void set_range(Value x, Range range) { entries_[x].range = range; }

  /// The range for 16 bits, where most tensors have 8.
  void set_int16_range(Value x, Range range) { entries_[x].int16_range = range; }

  /// For a tensor that takes the place of another.
  void inherit_ranges(Value fresh, Value old) {
    const Entry known = entries_[old];
    entries_[fresh].range = known.range;
    entries_[fresh].int16_range = known.int16_range;
  }
  void pin(Value x, QParams qparams) {
    entries_[x].qparams = qparams;
    entries_[x].is_pinned = true;
  }

  QParams pinned(Value x) { return entries_[x].is_pinned ? entries_[x].qparams : QParams(); }

  Range range_of(Value x) {
    if (x.is_constant()) return range_of_constant(x);
    const Value integers = before_dequantize(x);
    return integers ? QParams::of(integers).range() : entries_[x].range;
  }

  /// What the model itself rounds every use of `x` to.
  QParams demanded(Value x) {
    return entries_[x].is_mixed && !entries_[x].is_pinned ? QParams() : entries_[x].qparams;
  }

  /// Whether every use of `x` ends in an integer kernel.
  bool feeds_integers(Value x) { return entries_[x].is_read && !entries_[x].has_float_reader; }

  QParams chosen(Value x, Type type) {
    const QParams qparams = demanded(x);
    const bool is_input = !x->producer && entries_[x].is_pinned;
    const bool will_do = qparams && (is_input || suits(qparams.type, type));
    return will_do || !may_choose() ? qparams : covering(x, type);
  }

  /// Whether integers of one type will do where a node wants another.
  bool suits(Type given, Type wanted) const {
    return !has_int16_nodes || size_of(given) == size_of(wanted);
  }

  /// For the range of `x`, whatever the model demands.
  QParams covering(Value x, Type type) {
    Range range = type == Type::Int16 ? entries_[x].int16_range : Range();
    if (!range.is_finite())
      range = has_int16_nodes && entries_[x].range.is_finite() ? entries_[x].range : range_of(x);
    const bool is_finite = range.is_finite() && range.magnitude() < kAsGoodAsInfinite;
    return is_finite ? QParams::covering(graph_.arena, range, type) : QParams();
  }

  /// Gives each tensor with no range yet that of interval arithmetic.
  void bound_ranges() {
    for_each_node(graph_.main, [&](const Node& node) {
      const Value y = node.output();
      const bool is_on_floats = y.type() == Type::Float32 && data_of(node).type() == Type::Float32;
      if (is_on_floats && !entries_[y].range.is_finite())
        set_range(y, range_from_operands(node, [&](Value x) { return range_of(x); }));
    });
  }

  /// Carries each QUANTIZE back through the nodes that commute with it.
  void trace_demands(const Block& block) {
    for (const Value y : block.outputs) demand(y, {}, false);
    for (int i = block.nodes.size(); i-- > 0;) {
      const Node& node = *block.nodes[i];
      for (const Block* body : node.bodies) trace_demands(*body);
      const Value y = node.output();
      const bool passes = commutes_with_rounding(node) && y.type() == Type::Float32 &&
                          !(may_choose() && stays_float(node));
      // What joins or clips tensors is best computed with the scale of its result.
      const AxisRule rule = node.primitive->axes;
      const bool sets_scale = passes && (rule == AxisRule::Elementwise || rule == AxisRule::Join);
      if (const QParams qparams = sets_scale ? chosen(y, type_for(node)) : QParams())
        pin(y, qparams);
      QParams qparams = passes ? demanded(y) : QParams();
      if (node.is(Builtin::Quantize)) qparams = QParams::of(y).as(graph_.arena, Type::Int8);
      const bool takes_integers =
          passes ? qparams || feeds_integers(y) : will_compute_on_integers(node);
      for (const Value x : node.inputs) demand(x, qparams, takes_integers);
      if (!may_choose()) continue;
      clip_to_next_quantize(node);
      clip_flat_ends(node);
    }
  }

  bool has_int16_nodes = false;  ///< Some nodes have Precision::Int16.

 private:
  struct Entry {
    QParams qparams;
    Range range;
    Range int16_range;
    Range limit;  ///< Beyond it a later QUANTIZE saturates.
    bool is_read = false;
    bool is_mixed = false;  ///< Its readers demand different parameters.
    bool is_pinned = false;
    bool has_float_reader = false;
  };

  bool will_compute_on_integers(const Node& node) const {
    return may_choose() && !stays_float(node) &&
           (KernelLimits(node).takes_quantized(type_) || needs_lookup_table(node)) &&
           !node.kernel().has(Quirk::kIgnoresAxes);
  }

  void demand(Value x, QParams qparams, bool takes_integers) {
    if (!x || x->constant) return;
    Entry& known = entries_[x];
    known.has_float_reader |= !takes_integers;
    if (known.is_pinned) return;
    known.is_mixed |= std::exchange(known.is_read, true) && !(known.qparams == qparams);
    known.qparams = qparams;
  }

  /// Inputs that the next QUANTIZE would saturate on need no room in the range.
  void clip_to_next_quantize(const Node& node) {
    const QParams next = demanded(node.output());
    const Range limit = next ? next.range() : entries_[node.output()].limit;
    const Value x = node.input(0);
    if (!limit.is_finite() || !x || x->uses > 1 || x->constant || x.type() != Type::Float32) return;
    const Range needed = preimage(node, limit);
    if (!needed.is_finite()) return;
    const Range known = entries_[x].range;
    entries_[x].limit = needed;
    set_range(x, known.is_finite() ? known.clamped(needed) : needed);
  }

  /// Where an activation has levelled off, its input needs no room in the range either.
  void clip_flat_ends(const Node& node) {
    const Value x = node.input(0);
    const Node* gate = node.is(Builtin::Mul) ? only_from(node.rhs(), Builtin::Logistic) : nullptr;
    const bool is_swish = gate && gate->data() == x;
    if (!x || x->constant || x->uses != (is_swish ? 2 : 1) || !entries_[x].range.is_finite())
      return;
    constexpr RangeRule kSwishRanges{kAllValues, Range{kSwishFloor, HUGE_VAL}};
    const RangeRule* rule = is_swish ? &kSwishRanges : node.primitive->ranges;
    if (!rule) return;
    // Twice the bits tell the tail from its end for twice as long.
    const double reach = type_for(node) == Type::Int16 && !rule->is_exactly_level ? 2 : 1;
    const Range needed{rule->responsive.low * reach, rule->responsive.high * reach};
    set_range(x, entries_[x].range.clamped(needed));
  }

  /// The inputs that an affine map or a rectifier takes into `limit`.
  static Range preimage(const Node& node, Range limit) {
    const bool has_constant =
        (node.has(Trait::kAdds) || is_any_of(node, {Builtin::Mul, Builtin::Prelu})) &&
        node.rhs().is_constant();
    if ((!has_constant && !node.is(Builtin::LeakyRelu)) || node.activation() != Activation::None)
      return {};
    Range inputs;
    const auto allow = [&](double c) {
      for (const double y : {limit.low, limit.high}) {
        if (node.has(Trait::kAdds)) {
          inputs = inputs.with(node.is(Builtin::Add) ? y - c : y + c);
        } else {
          const double x = c == 0 ? 0 : y / c;
          inputs = node.is(Builtin::Mul) ? inputs.with(x)
                                         : inputs.with(std::min(x, 0.0)).with(limit.high);
        }
      }
    };
    if (has_constant) {
      for_each_weight(flatten(node.rhs()), 0, [&](int64_t, int64_t, float c) { allow(c); });
    } else {
      allow(node.option(option::kAlpha).real());
    }
    return inputs;
  }

  Graph& graph_;
  Type type_;
  TensorMap<Entry> entries_;
};

/// Has run the model on samples. See calibration.hpp.
class Calibrator : public AnyCalibrator {
 public:
  Calibrator() : AnyCalibrator(ExceptionModeTag{ONNX2LITE_EXCEPTIONS != 0}) {}

  /// Makes the graph ready to be quantized: it may rescale tensors, round weights, and keep nodes
  /// in higher precision. If the mode needs ranges, it gives them to `plan`.
  virtual void prepare(Graph& graph, QuantizationPlan& plan) = 0;

  /// False if it has samples to run, and they do not fit the inputs.
  virtual bool has_samples_for(Graph& /*graph*/) { return true; }

 protected:
  ~Calibrator() = default;
};

ONNX2LITE_DETAIL_END
