// A region is a set of tensors whose channels can be rescaled together without changing the model:
// the nodes within it commute with a positive factor, and those around it take one into constants.
#pragma once

#include "onnx2lite/calibration/range_watcher.hpp"

ONNX2LITE_DETAIL_BEGIN

struct Region {
  explicit Region(Arena& arena)
      : tensors(arena),
        entries(arena),
        sources(arena),
        sinks(arena),
        sums(arena),
        real_readers(arena) {}

  Vector<Value> tensors;  ///< In running order.
  Vector<Value> entries;  ///< Those that arrive as floats. An operator applies the factor to them.
  Vector<Node*> sources;  ///< Have weights, or multiply by a constant.
  Vector<Node*> sinks;    ///< Have weights.
  Vector<Node*> sums;     ///< Add a constant within it.
  Vector<Node*> real_readers;  ///< Floats and gates. An operator takes the factor back for them.
  bool can_rescale = true;
  bool may_shift = true;

  bool needs_operators() const { return !real_readers.empty() || !entries.empty(); }

  /// Whether those would only add to float work that is done anyway.
  bool has_float_edges() const {
    return all_of(entries, [](Value x) { return x->producer != nullptr; }) &&
           all_of(real_readers, [](const Node* node) { return will_be_float(*node); });
  }
};

namespace regions {

inline bool is_positively_homogeneous(const Node& node) {
  return node.activation() == Activation::None || node.activation() == Activation::Relu;
}

inline bool owns_weights(const Node& node) {
  const Value weights = node.input(1);
  return affine::has_constant_weights(node) && weights->uses == 1 && !is_encoded(weights) &&
         !is_kept_float(node);
}

inline bool has_constant(const Node& node, Builtin kind) {
  return node.is(kind) && node.rhs().is_constant() && !node.lhs()->constant;
}

/// The gain of a normalization, before its bias. It is scaled, and only the sum is shifted.
inline bool precedes_shift(Value x) {
  return x->producer && has_constant(*x->producer, Builtin::Mul) && x->uses == 1 && x->reader &&
         has_constant(*x->reader, Builtin::Add);
}

/// Which operand of a product is a sigmoid that gates the other, as in a swish; else -1.
inline int gate_of(const Node& node) {
  if (!node.is(Builtin::Mul)) return -1;
  const bool is_first = node.lhs().made_by(Builtin::Logistic);
  const bool is_second = node.rhs().made_by(Builtin::Logistic);
  if (is_first == is_second || (is_first ? node.rhs() : node.lhs())->constant) return -1;
  return is_first ? 0 : 1;
}

/// The LOGISTIC of x * sigmoid(x), if nothing else reads `x`; else null.
inline const Node* gate_of_swish(Value x) {
  if (x->uses != 2 || !x->reader || !x->reader->is(Builtin::Logistic)) return nullptr;
  const Node* product = x->reader->output()->reader;
  return product && product->is(Builtin::Mul) && contains(product->inputs, x) ? x->reader : nullptr;
}

/// Below this, no reader tells the values of `x` apart.
inline float floor_of(Value x) {
  const Node* gate = gate_of_swish(x);
  if (gate && gate->output()->uses == 1) return kSwishFloor;
  const Node* reader = x->uses == 1 ? x->reader : nullptr;
  if (!reader || !is_any_of(*reader, {Builtin::Gelu, Builtin::HardSwish})) return -FLT_MAX;
  return static_cast<float>(reader->primitive->ranges->responsive.low);
}

/// Whether each channel of the result comes from the same channel of the data.
inline bool keeps_channels(const Node& node) {
  const Value y = node.output();
  if (node.outputs.size() != 1 || channel_count(y) == 0) return false;
  for (int i = 0; i < node.inputs.size(); ++i) {
    const Value x = node.inputs[i];
    if (carries_data(node, i) && !x->constant && channel_count(x) != channel_count(y)) return false;
  }
  if (node.is(Builtin::Transpose)) return axes_in(node.permutation()).back() == y.rank() - 1;
  return !contains(worked_axes(node), y.rank() - 1);
}

/// Whether a positive factor for each channel passes the node.
inline bool passes_factors(const Node& node) {
  if (!is_positively_homogeneous(node) || !keeps_channels(node) || node.data()->constant)
    return false;
  if (gate_of(node) >= 0) return true;
  if (node.is(Builtin::PadV2)) return is_all(node.pad_value(), -HUGE_VAL);
  if (is_any_of(node, {Builtin::Add, Builtin::Relu, Builtin::LeakyRelu})) return true;
  if (node.is(Builtin::Prelu)) return node.slope().is_constant();
  if (node.primitive->axes == AxisRule::Join)
    return !any_of(node.inputs, [](Value x) { return x->constant; });
  return is_any_of(node,
                   {Builtin::Reshape, Builtin::Transpose, Builtin::Slice, Builtin::StridedSlice,
                    Builtin::Pad, Builtin::MirrorPad, Builtin::MaxPool2D}) ||
         node.has(Trait::kAverages);
}

inline bool passes_shifts(const Node& node) {
  if (node.activation() != Activation::None || node.is(Builtin::Pad)) return false;
  return node.primitive->axes != AxisRule::Elementwise || precedes_shift(node.data());
}

class Finder {
 public:
  explicit Finder(Graph& graph)
      : graph_(graph),
        leaders_(graph.arena.array<int>(graph.tensor_count)),
        by_leader_(graph.arena.array<Region*>(graph.tensor_count)),
        all_(graph.arena) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
  }

  Span<Region*> run() {
    for_each_node(graph_.main, [&](const Node& node) {
      for (int i = 0; is_inner(node) && i < node.inputs.size(); ++i) {
        if (carries_data(node, i) && !node.inputs[i]->constant && i != gate_of(node))
          leaders_[leader(node.inputs[i]->id)] = leader(node.output()->id);
      }
    });
    for (const Value x : graph_.main.inputs) {
      of(x).tensors.push_back(x);
      of(x).entries.push_back(x);
      of(x).can_rescale &= is_float_input(x) && channel_count(x) > 1;
    }
    for_each_node(graph_.main, [&](Node& node) { add(node); });
    exclude(graph_.main.outputs);
    Vector<Region*> usable(graph_.arena);
    for (Region* region : all_) {
      if (region->can_rescale && !region->tensors.empty() &&
          region->tensors[0].type() == Type::Float32)
        usable.push_back(region);
    }
    return usable;
  }

 private:
  /// A float sum would tie a whole residual stream into one region, for no gain.
  static bool is_inner(const Node& node) {
    const bool joins_floats =
        node.is(Builtin::Add) && will_be_float(node) && !precedes_shift(node.data());
    return node.output().type() == Type::Float32 && !joins_floats && passes_factors(node);
  }

  static bool is_source(const Node& node) {
    const bool is_float_gain = node.precision == Precision::Sensitive && is_channel_gain(node);
    return (owns_weights(node) || is_float_gain || has_constant(node, Builtin::Mul)) &&
           is_positively_homogeneous(node) && channel_count(node.output()) > 1;
  }

  bool gives_entry(const Node& node) const {
    return node.outputs.size() == 1 && may_keep_floats(graph_) &&
           is_made_as_floats(node.output()) && channel_count(node.output()) > 1;
  }

  int leader(int id) {
    while (leaders_[id] != id) id = leaders_[id] = leaders_[leaders_[id]];
    return id;
  }

  Region& of(Value x) {
    Region*& region = by_leader_[leader(x->id)];
    if (!region) all_.push_back(region = graph_.arena.make(Region(graph_.arena)));
    return *region;
  }

  void exclude(Span<const Value> tensors) {
    for (const Value x : tensors) of(x).can_rescale = false;
  }

  void add(Node& node) {
    for (const Block* body : node.bodies) {
      exclude(body->inputs);
      exclude(body->outputs);
    }
    for (const Value y : node.outputs) of(y).tensors.push_back(y);
    if (node.precision == Precision::Exact) {  // A factor and its inverse would change last bits.
      exclude(node.outputs);
      for (const Value x : node.inputs) {
        if (x && !x->constant) of(x).can_rescale = false;
      }
    }
    Region& made = of(node.output());
    if (is_inner(node)) {
      made.may_shift &= passes_shifts(node);
      if (has_constant(node, Builtin::Add)) made.sums.push_back(&node);
      return;
    }
    if (is_source(node)) {
      made.sources.push_back(&node);
      made.may_shift &= node.activation() == Activation::None &&
                        (weighted(node) || precedes_shift(node.output()));
    } else if (gives_entry(node)) {
      made.entries.push_back(node.output());
      made.may_shift &= !precedes_shift(node.output());
    } else {
      exclude(node.outputs);
    }
    for (const Value x : node.inputs) {
      if (x && !x->constant) add_reader(node, of(x));
    }
  }

  void add_reader(Node& node, Region& region) const {
    if (owns_weights(node) && node.weights().dim(-1) == node.inputs[weighted(node)->data].dim(-1)) {
      region.sinks.push_back(&node);
      const bool is_padded =
          node.has_option(option::kPadding) && node.option(option::kPadding) == Padding::Same;
      region.may_shift &= !is_padded && !node.is(Builtin::TransposeConv);
    } else if (!contains(region.real_readers, &node)) {
      region.real_readers.push_back(&node);
      region.may_shift = false;
      region.can_rescale &=
          node.is(Builtin::Logistic) || (will_be_float(node) && may_keep_floats(graph_));
    }
  }

  Graph& graph_;
  Span<int> leaders_;  ///< By tensor id.
  Span<Region*> by_leader_;
  Vector<Region*> all_;
};

}  // namespace regions

ONNX2LITE_DETAIL_END
