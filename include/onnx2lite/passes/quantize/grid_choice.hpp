// Which grid each float tensor is headed for.
#pragma once

#include "onnx2lite/passes/quantize/chains.hpp"
#include "onnx2lite/passes/quantize/lookup_table.hpp"
#include "onnx2lite/passes/quantize/precision.hpp"
#include "onnx2lite/passes/quantize/ranges.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Below this, x * sigmoid(x) is as good as 0.
inline constexpr float kSwishFloor = -8;

class GridChoice {
 public:
  /// A `type` lets it choose grids that the model does not have.
  GridChoice(Graph& graph, Type type) : graph_(graph), type_(type), entries_(graph.arena) {}

  bool may_choose() const { return type_ != Type::Undefined; }
  Type type() const { return type_; }

  /// The integers that a node is to compute on.
  Type type_for(const Node& node) const {
    const bool is_wide =
        node.precision == Precision::Int16 && KernelLimits(node).takes_quantized(Type::Int16);
    return is_wide ? Type::Int16 : type_;
  }

  void set_range(Value x, Range range) { entry(x).range = range; }

  /// The range for 16 bits, where most tensors have 8.
  void set_wide_range(Value x, Range range) { entry(x).wide_range = range; }

  /// For a tensor that takes the place of another.
  void inherit_ranges(Value fresh, Value old) {
    const Entry known = entry(old);
    entry(fresh).range = known.range;
    entry(fresh).wide_range = known.wide_range;
  }
  void pin(Value x, Grid grid) {
    entry(x).grid = grid;
    entry(x).is_pinned = true;
  }

  Range range_of(Value x) {
    if (x.is_constant()) return range_of_constant(x);
    const Node* widening = x.made_by(Builtin::Dequantize);
    return widening && is_quantized(widening->inputs[0]) ? Grid::of(widening->inputs[0]).range()
                                                         : entry(x).range;
  }

  /// The grid to which the model itself rounds every use of `x`.
  Grid demanded(Value x) {
    return entry(x).is_mixed && !entry(x).is_pinned ? Grid() : entry(x).grid;
  }

  /// Whether every use of `x` ends in an integer kernel.
  bool feeds_integers(Value x) { return entry(x).is_read && !entry(x).has_float_reader; }

  Grid chosen(Value x, Type type) {
    const Grid grid = demanded(x);
    const bool is_input = !x->producer && entry(x).is_pinned;
    return !may_choose() || (grid && (is_input || suits(grid.type, type))) ? grid
                                                                           : covering(x, type);
  }

  /// Whether integers of one type will do where a node wants another.
  bool suits(Type given, Type wanted) const {
    return !mixes_widths || size_of(given) == size_of(wanted);
  }

  /// A grid for the range of `x`, whatever the model demands.
  Grid covering(Value x, Type type) {
    Range range = type == Type::Int16 ? entry(x).wide_range : Range();
    if (!range.is_known())
      range = mixes_widths && entry(x).range.is_known() ? entry(x).range : range_of(x);
    const bool is_finite = range.is_known() && range.magnitude() < kAsGoodAsInfinite;
    return is_finite ? Grid::covering(graph_.arena, range, type) : Grid();
  }

  /// Gives each tensor with no range yet that of interval arithmetic.
  void bound_ranges() {
    for_each_node(graph_.main, [&](const Node& node) {
      const Value y = node.output();
      if (y.type() != Type::Float32 || data_of(node).type() != Type::Float32 ||
          entry(y).range.is_known())
        return;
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
      // What joins or clips tensors is best computed on the grid of its result.
      const AxisRule rule = node.primitive->axes;
      const bool sets_grid = passes && (rule == AxisRule::Elementwise || rule == AxisRule::Join);
      if (const Grid grid = sets_grid ? chosen(y, type_for(node)) : Grid()) pin(y, grid);
      Grid grid = passes ? demanded(y) : Grid();
      if (node.is(Builtin::Quantize)) grid = Grid::of(y).as(graph_.arena, Type::Int8);
      const bool takes_integers =
          passes ? grid || feeds_integers(y) : will_compute_on_integers(node);
      for (const Value x : node.inputs) demand(x, grid, takes_integers);
      if (!may_choose()) continue;
      narrow(node);
      cut_flat_ends(node);
    }
  }

  bool mixes_widths = false;  ///< Some nodes have Precision::Int16.

 private:
  struct Entry {
    Grid grid;
    Range range;
    Range wide_range;
    Range limit;  ///< Beyond it a later QUANTIZE saturates.
    bool is_read = false;
    bool is_mixed = false;
    bool is_pinned = false;
    bool has_float_reader = false;
  };

  Entry& entry(Value x) {
    if (entries_.size() <= x->id) entries_.resize(x->id + 1);
    return entries_[x->id];
  }

  bool will_compute_on_integers(const Node& node) const {
    return may_choose() && !stays_float(node) &&
           (KernelLimits(node).takes_quantized(type_) || needs_lookup_table(node)) &&
           !node.kernel().has(Quirk::kIgnoresAxes);
  }

  void demand(Value x, Grid grid, bool takes_integers) {
    if (!x || x->constant) return;
    entry(x).has_float_reader |= !takes_integers;
    if (entry(x).is_pinned) return;
    Entry& known = entry(x);
    known.is_mixed |= std::exchange(known.is_read, true) && !(known.grid == grid);
    known.grid = grid;
  }

  /// Inputs that the next QUANTIZE would saturate on need no room on the grid.
  void narrow(const Node& node) {
    const Grid next = demanded(node.output());
    const Range limit = next ? next.range() : entry(node.output()).limit;
    const Value x = node.input(0);
    if (!limit.is_known() || !x || x->uses > 1 || x->constant || x.type() != Type::Float32) return;
    const Range needed = preimage(node, limit);
    if (!needed.is_known()) return;
    const Range known = entry(x).range;
    entry(x).limit = needed;
    set_range(x, known.is_known()
                     ? Range{std::max(known.low, needed.low), std::min(known.high, needed.high)}
                     : needed);
  }

  /// Where an activation has levelled off, its input needs no room on the grid either.
  void cut_flat_ends(const Node& node) {
    const Value x = node.input(0);
    const Node* gate =
        node.is(Builtin::Mul) ? only_from(node.inputs[1], Builtin::Logistic) : nullptr;
    const bool is_swish = gate && gate->inputs[0] == x;
    if (!x || x->constant || x->uses != (is_swish ? 2 : 1) || !entry(x).range.is_known()) return;
    constexpr RangeRule kSwishRanges{kAllValues, Range{kSwishFloor, HUGE_VAL}};
    const RangeRule* rule = is_swish ? &kSwishRanges : node.primitive->ranges;
    if (!rule) return;
    // Twice the bits tell the tail from its end for twice as long.
    const double reach = type_ == Type::Int16 && !rule->is_exactly_level ? 2 : 1;
    const Range needed{rule->responsive.low * reach, rule->responsive.high * reach};
    const Range known = entry(x).range;
    set_range(x, {std::clamp(known.low, needed.low, needed.high),
                  std::clamp(known.high, needed.low, needed.high)});
  }

  /// The inputs that an affine map or a rectifier takes into `limit`.
  static Range preimage(const Node& node, Range limit) {
    const bool has_constant =
        (node.has(Trait::kAdds) || is_any_of(node, {Builtin::Mul, Builtin::Prelu})) &&
        node.inputs[1].is_constant();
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
      for_each_weight(flatten(node.inputs[1]), 0, [&](int64_t, int64_t, float c) { allow(c); });
    } else {
      allow(node.option(option::kAlpha).real());
    }
    return inputs;
  }

  Graph& graph_;
  Type type_;
  Vector<Entry> entries_;  ///< By tensor id.
};

ONNX2LITE_DETAIL_END
