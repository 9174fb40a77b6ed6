// Which grid each float tensor is headed for.
#pragma once

#include "onnx2lite/quantization/conversions.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Whether rounding before the node gives the same as rounding behind it.
inline bool commutes_with_rounding(const Node& node) {
  return converting::only_selects(node) || is_any_of(node, {Builtin::Relu, Builtin::Relu6, Builtin::ReluN1To1});
}

class Targets {
 public:
  /// A `type` lets it choose grids that the model does not have.
  Targets(Graph& graph, Type type) : graph_(graph), type_(type), entries_(graph.arena) {}

  bool may_choose() const { return type_ != Type::Undefined; }
  Type type() const { return type_; }

  void set_range(Value x, Range range) { entry(x).range = range; }
  void pin(Value x, Grid grid) { entry(x).grid = grid, entry(x).is_pinned = true; }

  Range range_of(Value x) {
    if (x.is_constant()) return range_of_constant(x);
    const Node* widening = x.made_by(Builtin::Dequantize);
    return widening && is_quantized(widening->inputs[0]) ? Grid::of(widening->inputs[0]).range() : entry(x).range;
  }

  /// The grid to which the model itself rounds every use of `x`.
  Grid demanded(Value x) { return entry(x).is_mixed && !entry(x).is_pinned ? Grid() : entry(x).grid; }

  Grid chosen(Value x) {
    if (const Grid grid = demanded(x); grid || !may_choose()) return grid;
    const Range range = range_of(x);
    return range.is_known() ? Grid::covering(graph_.arena, range, type_) : Grid();
  }

  /// Gives each tensor with no range yet that of interval arithmetic.
  void bound_ranges() {
    for_each_node(graph_.main, [&](const Node& node) {
      const Value y = node.output();
      if (y.type() != Type::Float32 || data_of(node).type() != Type::Float32 || entry(y).range.is_known()) return;
      set_range(y, bound_of(node, [&](Value x) { return range_of(x); }));
    });
  }

  /// Carries each QUANTIZE back through the nodes that commute with it.
  void trace_demands(const Block& block) {
    for (const Value y : block.outputs) demand(y, {});
    for (int i = block.nodes.size(); i-- > 0;) {
      const Node& node = *block.nodes[i];
      for (const Block* body : node.bodies) trace_demands(*body);
      const Value y = node.output();
      const bool passes = commutes_with_rounding(node) && y.type() == Type::Float32;
      // What joins or clips tensors is best computed on the grid of its result.
      const bool sets_grid = passes && (node.primitive->axes == AxisRule::Elementwise || node.is(Builtin::Concatenation));
      if (const Grid grid = sets_grid ? chosen(y) : Grid()) pin(y, grid);
      const Grid grid = node.is(Builtin::Quantize) ? Grid::of(y).as(graph_.arena, Type::Int8) : passes ? demanded(y) : Grid();
      for (const Value x : node.inputs) demand(x, grid);
      if (may_choose()) narrow(node);
    }
  }

 private:
  struct Entry {
    Grid grid;
    Range range;
    bool is_read = false;
    bool is_mixed = false;
    bool is_pinned = false;
  };

  Entry& entry(Value x) {
    if (entries_.size() <= x->id) entries_.resize(x->id + 1);
    return entries_[x->id];
  }

  void demand(Value x, Grid grid) {
    if (!x || x->constant || entry(x).is_pinned) return;
    Entry& known = entry(x);
    known.is_mixed |= std::exchange(known.is_read, true) && !(known.grid == grid);
    known.grid = grid;
  }

  /// Inputs that the next QUANTIZE would saturate on need no room on the grid.
  void narrow(const Node& node) {
    const Grid next = demanded(node.output());
    const Value x = node.input(0);
    const bool has_slopes = node.is(Builtin::Prelu) && node.inputs[1].is_constant();
    if (!next || (!has_slopes && !node.is(Builtin::LeakyRelu)) || x->uses > 1 || !entry(x).range.is_known()) return;
    const Range limit = next.range();
    double low = 0;
    const auto allow = [&](double slope) { low = std::min(low, slope == 0 ? 0 : (slope > 0 ? limit.low : limit.high) / slope); };
    has_slopes ? for_each_weight(flatten(node.inputs[1]), 0, [&](int64_t, int64_t, float slope) { allow(slope); }) : allow(node.option("alpha").real());
    set_range(x, {std::max(entry(x).range.low, low), std::min(entry(x).range.high, limit.high)});
  }

  Graph& graph_;
  Type type_;
  Vector<Entry> entries_;  ///< By tensor id.
};

ONNX2LITE_DETAIL_END
