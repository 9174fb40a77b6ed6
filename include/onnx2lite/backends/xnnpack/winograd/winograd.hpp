// Options::winograd: which layers take the method, and what the summary says of it.
#pragma once

#include "onnx2lite/backends/xnnpack/winograd/forms.hpp"
#include "onnx2lite/ir/kernel_limits.hpp"
#include "onnx2lite/passes/pass.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace winograd {

/// The transforms round, and would blur an infinity or a sum of whole numbers.
inline constexpr Rule kRule{"winograd",
                            "With --winograd, computes a convolution in tiles, with fewer products",
                            pattern::op(Builtin::Conv2D).allowing(pattern::kFusedActivation)};

/// The float32 constant that an operand is, or that the model stores as float16. Else null.
inline Value plain_constant(Value x) {
  const Node* widening = x.made_by(Builtin::Dequantize);
  const bool is_half = widening && widening->data().type() == Type::Float16;
  if (is_half && widening->data().is_constant() && x.graph().options().quantize == Quantize::None)
    return constant(x.graph(), *x, *widening->data()->constant);
  return x.is_constant() && x.type() == Type::Float32 && !x->packing ? x : Value();
}

inline bool is_candidate(const Node& node) {
  if (!node.is(Builtin::Conv2D) || node.output().type() != Type::Float32) return false;
  const Dim widest = maximum(node.data().dim(3), node.output().dim(3));
  return node.option(option::kStrideH) == 1 && node.option(option::kStrideW) == 1 &&
         node.weights().dim(1) * node.weights().dim(2) != 1 &&
         surely_at_most(widest, kMostDepthwiseChannels);
}

class Chooser {
 public:
  explicit Chooser(Graph& graph)
      : graph_(graph), typical_atoms_(graph.scratch), counted_(graph.scratch) {
    for_each_node(graph.main, [&](const Node& node) {
      const Shape& shape = node.output().shape();
      const double elements = to_double(known_size(typical(shape)));
      const double per_element = to_double(multiply_accumulates(node)) /
                                 to_double(std::max<int64_t>(known_size(shape), 1));
      const bool is_free = node.primitive->axes == AxisRule::Reshape || node.is(Builtin::Pad);
      total_ += is_free ? 0 : elements * (per_element + kCostOfWriting) + kCostOfOperator;
      if (const std::optional<Weighted> at = weighted(node))
        total_ += to_double(known_size(node.inputs[at->weights].shape())) * kCostOfWeight;
    });
  }

  /// Counts what the node's fastest form gains, and emits it if that is asked for.
  Value tiled(const Node& node) {
    if (!is_candidate(node)) return {};
    Layer layer = Layer::of(node);
    layer.weights = plain_constant(layer.weights);
    layer.bias = plain_constant(layer.bias);
    if (!layer.weights || !layer.bias) return {};
    const Shape result = typical(node.output().shape());
    // More points amplify rounding more, which half precision cannot afford.
    const Form form = fastest_form(layer, result, graph_.options().allow_float16 ? 4 : kMostPoints);
    if (form.is_direct() || !is_learned(layer.weights)) return {};
    ++layers_;
    spared_ += direct_form(layer, result).cost - form.cost;
    // Shared weights stay shared.
    if (!contains(counted_, layer.weights->constant->bytes)) {
      counted_.push_back(layer.weights->constant->bytes);
      const Type stored = layer.weights == node.weights() ? Type::Float32 : Type::Float16;
      added_bytes_ +=
          form.weights * size_of(Type::Float32) - layer.weights.size().number() * size_of(stored);
    }
    if (!graph_.options().winograd) return {};
    return slice(emit_tiled(layer, form.tilings), zeros(4), node.output().shape());
  }

  void report() const {
    constexpr double kNotableGain = 1.1;
    const double gain = total_ / (total_ - spared_);
    const auto tenths = static_cast<int64_t>(std::lround(gain * 10));
    const int64_t growth = (added_bytes_ + 99'999) / 100'000;
    const std::string_view signature = graph_.conversion.signature;
    const std::string_view balance =
        format(graph_.arena, {"an estimated ", tenths / 10, ".", tenths % 10,
                              " times the speed for ", growth / 10, ".", growth % 10, " MB more",
                              signature.empty() ? "" : " in the signature ", signature});
    if (!graph_.options().winograd) {
      if (gain > kNotableGain && graph_.conversion.advice.empty())
        graph_.conversion.advice = format(graph_.arena, {"--winograd would give ", balance});
    } else if (layers_ > 0) {
      graph_.conversion.is_growth_explained = true;
      note_addition(graph_, {"Winograd's method in ", layers_,
                             layers_ == 1 ? " layer: " : " layers: ", balance,
                             "; an infinity or NaN spreads over its tile"});
    }
  }

  bool has_found_layers() const { return layers_ > 0; }

 private:
  static constexpr int64_t kTypicalLength = 256;

  int64_t typical(const Atom& atom) {
    if (atom.is_leaf()) {
      const bool is_batch = atom.kind == Atom::Kind::Size && atom.index == 0;
      return std::clamp(is_batch ? 1 : kTypicalLength, atom.bounds.low, atom.bounds.high);
    }
    if (atom.id >= typical_atoms_.size()) typical_atoms_.resize(atom.id + 1, {});
    if (!typical_atoms_[atom.id]) {
      const int64_t size = number_at(atom, [&](const Atom& part) { return typical(part); });
      typical_atoms_[atom.id] = size;
    }
    return *typical_atoms_[atom.id];
  }

  /// A sound has far more samples than is typical of a length, so what is made of it counts as
  /// that.
  Shape typical(Shape shape) {
    const bool is_sequence = shape.size() == 4 && (shape[1] == 1 || shape[2] == 1);
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis].is_known()) continue;
      const int64_t size = number_at(shape[axis], [&](const Atom& atom) { return typical(atom); });
      shape[axis] =
          std::clamp<int64_t>(size, is_sequence && axis > 0 ? kTypicalLength : 1, INT32_MAX);
    }
    return shape;
  }

  Graph& graph_;
  Vector<std::optional<int64_t>> typical_atoms_;
  Vector<const uint8_t*> counted_;  ///< The bytes of the weights in added_bytes_.
  double total_ = 0;                ///< The cost of the whole graph.
  double spared_ = 0;
  int64_t added_bytes_ = 0;
  int layers_ = 0;
};

}  // namespace winograd

namespace passes {

struct Winograd : Pass {
  static constexpr std::string_view name = "Winograd";
  static constexpr Slot slot = Slot::Tuning;
  static constexpr Rules rules = winograd::kRule;

  static void run(Graph& graph) {
    if (has_node(graph, &winograd::is_candidate)) {
      winograd::Chooser chooser(graph);
      apply_rule(graph, winograd::kRule, [&](const Match& m) { return chooser.tiled(m.root()); });
      chooser.report();
      if (chooser.has_found_layers()) return;
    }
    const std::string_view signature = graph.conversion.signature;
    if (graph.options().winograd)
      warn(graph, WarningCode::OptionIgnored,
           {"--winograd found no convolution that it may take and that would gain",
            signature.empty() ? "" : " in the signature ", signature});
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END
