// Keeps the nodes float that an index, a size, a threshold or an angle depends on, in every mode.
#pragma once

#include "onnx2lite/analysis/layers.hpp"
#include "onnx2lite/ir/kinds.hpp"
#include "onnx2lite/ir/sweep.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Whether it reads floats that are ids, counts or positions from a constant.
inline bool looks_up_whole_numbers(const Node& node) {
  const Value table = node.input(0);
  return node.is(Builtin::Gather) && table.is_constant() && table.type() == Type::Float32 &&
         !table->constant->scales && holds_whole_numbers(table, HUGE_VAL);
}

namespace exact_values {

/// What becomes of a tensor. Every use keeps the arithmetic on inputs and constants exact. They
/// differ in how far they reach into scores, the tensors that come from a learned layer.
enum class Use : uint8_t {
  None,
  Threshold,   ///< It is ranked, rounded, compared with a constant, or an angle. Not for scores.
  Comparison,  ///< With another tensor, which may be picked from the same scores: picks stay float.
  Integer,     ///< It is cast to an integer. Factors and offsets after the last layer stay float.
  Index,       ///< That integer is a position or a size. All before it stays float.
};

class Tracer {
 public:
  explicit Tracer(Graph& graph) : graph_(graph), facts_(graph), pending_(graph.arena) {}

  void run() {
    count_layers(graph_.main);
    for_each_node(graph_.main, [&](const Node& node) { begin_at(node); });
    while (!pending_.empty()) follow(pending_.pop_back());
    keep_integers_in_outputs();
    for_each_node(graph_.main, [&](Node& node) {
      const bool has_floats = is_float(data_of(node).type()) && node.bodies.empty();
      if (has_floats && facts_[node.output()].has_exact_producer &&
          node.precision != Precision::KeptFloat)
        node.precision = Precision::Exact;
    });
  }

 private:
  struct Facts {
    int layers = 0;     ///< The most learned layers on any path from an input to the tensor.
    Value loop_result;  ///< For a variable of a loop, what it is after the last round.
    Use use = Use::None;
    bool is_from_layer = false;
    bool holds_integers = false;      ///< As floats, which may be scaled or joined with others.
    bool has_exact_producer = false;  ///< Kept with the first result of a node.
  };

  /// Whether a result says which floats are larger or where they lie, and not what they are.
  static bool is_decision(const Node& node, Value y) {
    const bool converts = node.is(Builtin::Cast) || node.has(Trait::kSetsScale);
    return y.type() == Type::Bool ||
           (is_float(data_of(node).type()) && !is_float(y.type()) && !converts);
  }

  /// It sums nothing, and so only scales, as frequencies do the positions of a rotary embedding.
  static bool is_outer_product(const Node& node) {
    if (node.is(Builtin::FullyConnected))
      return node.weights().dim(-1) == 1 && (!node.bias() || is_all(node.bias(), 0));
    return node.is(Builtin::BatchMatMul) && node.lhs().dim(-1) == 1;
  }

  int layers_of(Value x) const { return facts_.get(x).layers; }

  void count_layers(const Block& block) {
    for (const Node* node : block.nodes) {
      if (!node->bodies.empty()) {
        count_layers_of_bodies(*node);
        continue;
      }
      int layers = 0;
      for_each_data(*node, [&](Value x) { layers = std::max(layers, layers_of(x)); });
      const bool is_layer = is_learned_layer(*node) && !is_outer_product(*node);
      const bool holds_integers = gives_integers(*node);
      for (const Value y : node->outputs) {
        facts_[y].is_from_layer = is_layer;
        facts_[y].holds_integers = holds_integers && is_float(y.type());
        if (!is_decision(*node, y)) facts_[y].layers = layers + (is_layer ? 1 : 0);
      }
    }
  }

  void count_layers_of_bodies(const Node& node) {
    for (const Block* body : node.bodies) {
      for (int i = 0; i < body->inputs.size(); ++i)
        facts_[body->inputs[i]] = {layers_of(node.inputs[i]), node.outputs[i]};
      count_layers(*body);
    }
    for (int i = 0; i < node.outputs.size(); ++i) {
      const Value a = source_of(node, i, 0);
      const Value b = source_of(node, i, 1);
      facts_[node.outputs[i]].layers = std::max(layers_of(a), layers_of(b));
      facts_[node.outputs[i]].holds_integers = holds_integers(a) || holds_integers(b);
    }
  }

  bool holds_integers(Value x) const { return facts_.get(x).holds_integers; }

  /// Narrow integers are pixels or sound, and a score times an integer is a score.
  bool gives_integers(const Node& node) const {
    const Type source = data_of(node).type();
    if (node.is(Builtin::Cast) && is_integer(source)) return size_of(source) >= 4;
    if (looks_up_whole_numbers(node)) return true;
    if (!any_of(node.inputs, [&](Value x) { return holds_integers(x); })) return false;
    if (node.has(Trait::kScales))
      return !any_of(node.inputs, [&](Value x) { return !holds_integers(x) && layers_of(x) > 0; });
    return commutes_with_rounding(node) || is_arithmetic(node) || is_rounding(node) ||
           is_any_of(node,
                     {Builtin::Cast, Builtin::SelectV2, Builtin::FloorDiv, Builtin::FloorMod});
  }

  /// Such as the class in each row of a detector. What they are joined with may be quantized.
  void keep_integers_in_outputs() {
    const auto take = [&](Value x) {
      if (x && std::exchange(facts_[x].holds_integers, false)) pending_.push_back(x);
    };
    for (const Value y : graph_.main.outputs) take(y);
    while (!pending_.empty()) {
      const Value y = pending_.pop_back();
      const Node& node = *y->producer;
      if (node.bodies.empty()) {
        facts_[node.output()].has_exact_producer = true;
        for (const Value x : node.inputs) take(x);
      } else {
        for (const int side : {0, 1}) take(source_of(node, index_of(node.outputs, y), side));
      }
    }
  }

  /// A result of IF comes from one of its branches, and one of WHILE from before it or its body.
  static Value source_of(const Node& node, int result, int side) {
    return node.is(Builtin::While) && side == 0 ? node.inputs[result]
                                                : node.bodies[side]->outputs[result];
  }

  /// What a node makes of its float operands.
  Use use_in(const Node& node) const {
    const Value x = data_of(node);
    const Type result = node.output().type();
    if (!is_float(x.type()) || !node.bodies.empty()) return Use::None;
    if (node.is(Builtin::Cast) && is_integer(result)) {
      // A single layer is a change of coordinates, not a network. Narrow integers are pixels.
      const bool is_arithmetic = layers_of(x) <= 1 && size_of(result) >= 4;
      return is_arithmetic && is_plain_cast(node) ? Use::Index : Use::Integer;
    }
    if (result == Type::Bool) {
      const Value other = node.input(1);
      const bool has_two_tensors = other && other != x && !x->constant && !other->constant;
      return has_two_tensors ? Use::Comparison : Use::Threshold;
    }
    const bool rounds =
        is_rounding(node) || is_any_of(node, {Builtin::FloorDiv, Builtin::FloorMod});
    return rounds || picks_positions(node) || node.is(Builtin::Unique) ? Use::Threshold : Use::None;
  }

  /// The casts within GridSample and its like find the neighbours of a point, whose mean hardly
  /// moves with it. Without a mode, only the layers that the model itself quantizes are rounded.
  bool is_plain_cast(const Node& cast) const {
    return cast.precision == Precision::Any && graph_.options().quantize != Quantize::None;
  }

  void begin_at(const Node& node) {
    for (const Value y : node.outputs) {
      if (y->defines_symbols) note(y, Use::Index);
    }
    // Of an angle of many turns, only the last bits count.
    if (is_any_of(node, {Builtin::Sin, Builtin::Cos})) note(node.data(), Use::Threshold);
    const Use use = use_in(node);
    for (int i = 0; node.bodies.empty() && i < node.inputs.size(); ++i) {
      const Value x = node.inputs[i];
      if (x && is_integer(x.type()) && !carries_data(node, i)) note(x, Use::Index);
      if (use != Use::None && note(x, use)) facts_[node.output()].has_exact_producer = true;
    }
  }

  bool reaches(Use use, Value x) const {
    if (use == Use::Index || layers_of(x) == 0) return true;
    const Node* node = x->producer;
    if (use == Use::Threshold || !node || facts_.get(x).is_from_layer) return false;
    if (commutes_with_rounding(*node)) return true;
    const auto is_score = [&](Value operand) { return operand && layers_of(operand) > 0; };
    return use == Use::Integer &&
           std::count_if(node->inputs.begin(), node->inputs.end(), is_score) <= 1;
  }

  /// False if the tensor may be quantized despite this use.
  bool note(Value x, Use use) {
    if (!x || x->constant || !reaches(use, x)) return false;
    if (facts_[x].use < use) {
      facts_[x].use = use;
      pending_.push_back(x);
    }
    return true;
  }

  void follow(Value x) {
    Use use = facts_[x].use;
    note(facts_[x].loop_result, use);
    const Node* node = x->producer;
    if (!node) return;
    if (!node->bodies.empty()) {
      for (const int side : {0, 1}) note(source_of(*node, index_of(node->outputs, x), side), use);
      return;
    }
    if (is_decision(*node, x)) return;
    const bool truncates = is_float(data_of(*node).type()) && !is_float(x.type());
    if (truncates && !is_plain_cast(*node)) use = std::min(use, Use::Integer);
    facts_[node->output()].has_exact_producer = true;
    for_each_data(*node, [&](Value data) { note(data, use); });
  }

  Graph& graph_;
  TensorMap<Facts> facts_;
  Vector<Value> pending_;
};

}  // namespace exact_values

/// Gives those nodes Precision::Exact. Options::integer_only refuses casts and comparisons of
/// floats.
inline void keep_exact_values(Graph& graph) {
  if (graph.options().integer_only) return;
  prune_if_changed(graph);
  exact_values::Tracer(graph).run();
}

ONNX2LITE_DETAIL_END
