// Inputs that are one value in all samples. The ranges after them hold for that value alone.
#pragma once

#include "onnx2lite/calibration/float_islands.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Follows one such input to the nodes whose ranges another value would change.
class ConstantInput {
 public:
  ConstantInput(Graph& graph, int index, const Extremes& extremes)
      : graph_(graph),
        input_(graph.main.inputs[index]),
        name_(graph.input_ports[index].name),
        extremes_(extremes),
        may_be_mask_(input_.rank() > 1 && product(input_.shape().from(1)) != 1),
        effects_(graph),
        readers_(graph.arena) {
    mark(input_);
    follow(graph.main);
  }

  /// Keeps those nodes float. A file without its layers quantized is not what was asked for, so
  /// that takes a flag.
  void keep_float_or_refuse() const {
    const bool has_scale = setting_for(graph_.options().input_scales, name_) != nullptr;
    const auto is_layer = [](const Node* node) { return is_learned_layer(*node); };
    const bool has_layers = any_of(readers_, is_layer);
    if (!may_keep_floats(graph_) && !readers_.empty()) {
      if (!has_scale) refuse_samples(", or give --input-scale if it never varies");
      return warn(graph_, WarningCode::PrecisionLost,
                  {"the samples for ", Quoted{name_}, " are all ", value(),
                   ", so the ranges after it hold for that value alone"});
    }
    if (has_integer_port(has_scale)) refuse_samples("");
    if (has_layers && !has_scale) refuse_samples(", or name the layers after it with --keep-float");
    if (has_layers)
      warn(graph_, WarningCode::OptionIgnored,
           {"the samples for ", Quoted{name_}, " are all ", value(),
            ", so the layers after it stay float"});
    for (Node* node : readers_)
      keep_float_because(*node, "it depends on an input that is one value in all samples");
  }

 private:
  enum class Effect : uint8_t {
    None,
    Mask,   ///< All ones. The zeros that may come are in its range, and widen no product.
    Count,  ///< The sum of a mask, by which a masked sum is divided.
    UnknownRange
  };

  double value() const { return extremes_.get(input_).low; }

  void mark(Value x) {
    if (x.type() != Type::Float32) return;
    const Range seen = extremes_.get(x);
    const bool is_mask = may_be_mask_ && seen.low == 1 && seen.high == 1;
    effects_[x] = is_mask ? Effect::Mask : Effect::UnknownRange;
  }

  bool has_effect(Span<const Value> tensors, Effect effect) const {
    return any_of(tensors, [&](Value x) { return effects_.get(x) == effect; });
  }

  bool is_reached(Span<const Value> tensors) const {
    return any_of(tensors, [&](Value x) { return effects_.get(x) != Effect::None; });
  }

  /// Whether it sums a mask, or moves such a sum or keeps it from 0.
  bool gives_count(const Node& node) const {
    const Effect effect = effects_.get(node.input(0));
    if (node.is(Builtin::Sum)) return effect == Effect::Mask;
    const bool is_guard =
        is_any_of(node, {Builtin::Maximum, Builtin::Add}) && node.rhs().is_constant();
    return effect == Effect::Count && (is_guard || is_rearrangement(node));
  }

  bool is_masked_mean(const Node& node) const {
    return node.is(Builtin::Div) && effects_.get(node.lhs()) == Effect::None &&
           effects_.get(node.rhs()) == Effect::Count;
  }

  bool reads_masks_only(const Node& node) const {
    return !has_effect(node.inputs, Effect::UnknownRange) &&
           !has_effect(node.inputs, Effect::Count);
  }

  /// Whether the range of the result holds whatever the input is.
  bool has_fixed_range(const Node& node) const {
    const auto is_zero = [](Value x) { return x.is_constant() && is_all(x, 0); };
    if (node.is(Builtin::Mul)) return reads_masks_only(node) || any_of(node.inputs, is_zero);
    return node.is(Builtin::Softmax) || (may_be_mask_ && node.is(Builtin::ReduceMax));
  }

  void follow(const Block& block) {
    for (Node* node : block.nodes) {
      if (!node->bodies.empty()) {
        follow_bodies(*node);
      } else if (is_reached(node->inputs) && !node->is(Builtin::Shape)) {
        follow_reader(*node);
      }
    }
  }

  void follow_reader(Node& node) {
    if (is_masked_mean(node)) return;
    if (gives_count(node)) {
      effects_[node.output()] = Effect::Count;
      return;
    }
    const bool applies_mask = node.is(Builtin::Mul) || node.output().type() != Type::Float32;
    const bool is_unharmed = reads_masks_only(node) && (applies_mask || is_rearrangement(node));
    if (!is_unharmed && !stays_float(node) && node.primitive->axes != AxisRule::Transpose)
      readers_.push_back(&node);
    if (has_fixed_range(node)) return;
    for (const Value y : node.outputs) mark(y);
  }

  void follow_bodies(const Node& node) {
    bool is_carried = is_reached(node.inputs);
    if (!is_carried) {
      for (const Block* body : node.bodies) follow(*body);
      is_carried =
          any_of(node.bodies, [&](const Block* body) { return is_reached(body->outputs); });
    }
    if (!is_carried) return;
    for (const Block* body : node.bodies) {
      for (const Value x : body->inputs) mark(x);
      follow(*body);
    }
    for (const Value y : node.outputs) mark(y);
  }

  /// Whether a flag asks for integers at an input or output whose range is unknown.
  bool has_integer_port(bool has_scale) const {
    const auto lacks_range = [&](Value x, const Type* asked) {
      return effects_.get(x) == Effect::UnknownRange && asked && !is_float(*asked);
    };
    for (int i = 0; i < graph_.main.outputs.size(); ++i) {
      if (lacks_range(graph_.main.outputs[i],
                      setting_for(graph_.options().output_types, graph_.output_ports[i].name)))
        return true;
    }
    return !has_scale && input_->uses > 0 &&
           lacks_range(input_, converted_type(graph_.options().input_types, name_));
  }

  void refuse_samples(const char* last_advice) const {
    const bool may_be_state = value() == 0 && input_.size() != 1;
    const bool is_single = all_of(input_.shape(), [](Dim size) { return size == 1; });
    Text advice(graph_.arena);
    if (may_be_state) advice.add({", or give --state ", name_, "=OUTPUT if it is fed back"});
    if (is_single) advice.add({", or pin it with --value ", name_, ":", value()});
    refuse(graph_.arena, ErrorCode::InvalidOption,
           {"the samples for ", Quoted{name_}, " are all ", value(),
            ", so the ranges after it are unknown; calibrate with inputs like those that the ",
            "model will get", advice.view(), last_advice});
  }

  Graph& graph_;
  Value input_;
  std::string_view name_;
  const Extremes& extremes_;
  bool may_be_mask_;  ///< Else it is one number for each sample, such as a factor.
  TensorMap<Effect> effects_;
  Vector<Node*> readers_;  ///< Those that would be quantized on ranges that do not hold.
};

inline void guard_constant_inputs(Graph& graph, const Extremes& extremes) {
  for (int i = 0; i < graph.main.inputs.size(); ++i) {
    const Range seen = extremes.get(graph.main.inputs[i]);
    const bool is_state = setting_for(graph.options().states, graph.input_ports[i].name) != nullptr;
    if (seen.is_finite() && seen.low == seen.high && !is_state)
      ConstantInput(graph, i, extremes).keep_float_or_refuse();
  }
}

ONNX2LITE_DETAIL_END
