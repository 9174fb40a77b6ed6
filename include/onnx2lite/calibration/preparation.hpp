// Applies statistics and a recipe to a graph that is about to be quantized.
#pragma once

#include "onnx2lite/calibration/conditions.hpp"
#include "onnx2lite/calibration/constant_inputs.hpp"
#include "onnx2lite/calibration/corrections.hpp"
#include "onnx2lite/calibration/idle_masks.hpp"
#include "onnx2lite/calibration/rounding.hpp"
#include "onnx2lite/calibration/sums.hpp"
#include "onnx2lite/passes/quantize/mixed_outputs.hpp"

ONNX2LITE_DETAIL_BEGIN

/// What is known of a model, and how it is to be used.
struct Knowledge {
  Statistics statistics;
  Recipe recipe;
  /// Under which the statistics were made. Saved ones need not say.
  std::optional<Conditions> made_under;
  std::optional<uint32_t> weights_checksum;
  Conditions conditions;  ///< Of the conversion at hand.
  RangeMethod method = RangeMethod::LeastError;
  bool corrects_biases = true;
  std::map<std::string, InputProducts> products;  ///< From which roundings are yet to be fitted.
  std::map<int, std::string> keys;                ///< Of the graph at hand.
};

class Preparation {
 public:
  Preparation(Graph& graph, Knowledge& knowledge)
      : graph_(graph),
        knowledge_(knowledge),
        found_(graph.arena.array<TensorStatistics*>(graph.tensor_count)),
        extremes_(graph.arena.array<Range>(graph.tensor_count)),
        storings_(graph.arena.array<Storing>(graph.tensor_count)) {
    knowledge.keys = statistics_keys(graph);
    knowledge.conditions = conditions_of(graph);
    for (const auto& [id, key] : knowledge.keys) {
      const auto found = knowledge.statistics.find(key);
      if (found == knowledge.statistics.end()) continue;
      found_[id] = &found->second;
      // Saved statistics leave an infinite range out.
      const Range seen = found->second.histogram.range;
      extremes_[id] = seen.is_known() ? seen : kAllValues;
    }
  }

  /// Settles which nodes stay float before any is chosen by name, and gives the regions then left.
  Span<Region*> regions() {
    keep_offsets_float(graph_, extremes_);
    keep_idle_masks_float(graph_, extremes_);
    guard_constant_inputs(graph_, extremes_);
    for_each_node(graph_.main, [&](Node& node) {
      if (knowledge_.recipe.widens_attention && may_keep_floats(graph_) && is_attention(node))
        keep_float(node);
    });
    if (knowledge_.recipe.widens_islands && may_keep_floats(graph_)) widen_islands(graph_);
    return find_regions(graph_);
  }

  void run(QuantizationPlan& plan) {
    if (!needs_calibration(graph_.options().quantize)) return widen_chosen_nodes(plan);
    if (knowledge_.made_under)
      require_same_conditions(graph_, *knowledge_.made_under, knowledge_.conditions);
    check_coverage();
    for_each_node(graph_.main, [&](const Node& node) {
      if (of(node.output())) require_similar_sum(node, of(node.output())->terms);
    });
    Vector<Region*> equalized(graph_.arena);
    for (Region* region : regions()) {
      const TensorStatistics* first = of(region->tensors[0]);
      if (!knowledge_.recipe.equalizes || !first || !suits(first->equalization, *region)) continue;
      note_storing(*region, first->equalization, storings_);
      equalized.push_back(region);
    }
    const Span<bool> owns_weights = graph_.arena.array<bool>(graph_.tensor_count);
    for_each_node(graph_.main, [&](const Node& node) {
      owns_weights[node.output()->id] = regions::owns_weights(node);
    });
    for (const Region* region : equalized)
      equalize_constants(*region, of(region->tensors[0])->equalization);
    widen_chosen_nodes(plan);
    set_ranges(plan);
    bound_masks(graph_, plan, extremes_);
    for_each_node(graph_.main, [&](Node& node) {
      round_weights(node, plan.type_for(node), owns_weights[node.output()->id]);
    });
    prune(graph_);
    if (any_of(equalized, [](const Region* region) { return region->needs_operators(); }))
      equalize_edges(graph_, plan, equalized, storings_, extremes_);
  }

 private:
  TensorStatistics* of(Value x) const { return x->id < found_.size() ? found_[x->id] : nullptr; }

  /// Another release or other flags make a few other tensors, which interval arithmetic bounds.
  void check_coverage() const {
    const auto total = static_cast<int64_t>(knowledge_.keys.size());
    const int64_t missing =
        total - std::count_if(found_.begin(), found_.end(),
                              [](const TensorStatistics* known) { return known; });
    if (2 * missing > total)
      refuse(graph_.arena, ErrorCode::InvalidOption,
             {"the statistics have nothing on ", missing, " of ", total,
              " tensors; they come from another model"});
    // The bound on a sum of many products is so wide that few steps are left for its values.
    for_each_node(graph_.main, [&](const Node& node) {
      const auto key = knowledge_.keys.find(node.output()->id);
      if (weighted(node) && !stays_float(node) && key != knowledge_.keys.end() &&
          !of(node.output()))
        refuse(graph_.arena, ErrorCode::InvalidOption,
               {"the statistics have nothing on ", Quoted{key->second},
                ", the result of a layer with weights; calibrate again"});
    });
    if (missing > 0)
      warn(graph_, WarningCode::PrecisionLost,
           {"the statistics have nothing on ", missing, " of ", total,
            " tensors, whose ranges are estimated; calibrate again"});
  }

  std::optional<Width> width_of(const Node& node) const {
    const auto& wide = knowledge_.recipe.wide;
    const auto found = node.origin ? wide.find(node.origin->name) : wide.end();
    return found == wide.end() ? std::nullopt : std::optional(found->second);
  }

  void widen_chosen_nodes(QuantizationPlan& plan) const {
    for_each_node(graph_.main, [&](Node& node) {
      const std::optional<Width> width = width_of(node);
      if (width && *width != Width::Int16) keep_float(node);
      if (width != Width::Int16 || stays_float(node)) return;
      node.precision = Precision::Int16;
      plan.has_int16_nodes = true;
    });
  }

  void set_range(QuantizationPlan& plan, Value x, bool is_output) const {
    if (!of(x)) return;
    const Histogram& histogram =
        storings_[x->id].equalization ? of(x)->equalized : of(x)->histogram;
    // With 16 bits there is room to spare for the unseen. The largest value that was seen lies on a
    // whole step, as do its halves and thirds, so that the ones of masks cancel exactly.
    constexpr double kHeadroom = 32767.0 / 16380;
    const Range wide{histogram.range.low * kHeadroom, histogram.range.high * kHeadroom};
    if (plan.has_int16_nodes) plan.set_int16_range(x, wide);
    plan.set_range(
        x, plan.type() == Type::Int16
               ? wide
               : histogram.choose(is_output ? RangeMethod::MinMax : knowledge_.method, 255));
  }

  /// What the application reads is not clipped.
  void set_ranges(QuantizationPlan& plan) const {
    const Span<bool> is_output = graph_.arena.array<bool>(graph_.tensor_count);
    for (const Value y : graph_.main.outputs) is_output[y->id] = true;
    for_each_node_backwards(graph_.main, [&](const Node& node) {
      const bool hands_on = is_rearrangement(node) || node.primitive->axes == AxisRule::Join;
      if (!hands_on || !is_output[node.output()->id]) return;
      for (const Value x : node.inputs) is_output[x->id] = true;
    });
    const auto set_all = [&](Span<const Value> tensors) {
      for (const Value x : tensors) set_range(plan, x, is_output[x->id]);
    };
    set_all(graph_.main.inputs);
    for_each_node(graph_.main, [&](const Node& node) {
      set_all(node.outputs);
      for (const Block* body : node.bodies) set_all(body->inputs);
    });
  }

  void round_weights(Node& node, Type type, bool owns_weights) const {
    TensorStatistics* known = of(node.output());
    const bool keeps_activations =
        width_of(node) == Width::WeightsAlone && node.precision == Precision::Sensitive;
    if (!known || !affine::has_constant_weights(node) || is_encoded(node.weights()) ||
        (stays_float(node) && !keeps_activations) || !range_of_constant(node.weights()).is_known())
      return;
    // Its zeros keep the parts of an output apart, and it may yet stay float.
    if (mixed_outputs::recombines_columns(node)) return;
    const Weighted at = *weighted(node);
    const Storing storing = storings_[node.inputs[at.data]->id];
    if (knowledge_.corrects_biases && type == Type::Int8 && !keeps_activations && owns_weights)
      correct_swish_gain(node, known->histogram);
    Value rounded = rounded_weights(node.weights(), at.channel_axis);
    const bool is_adapted = knowledge_.recipe.rounds_adaptively && owns_weights;
    if (is_adapted) {
      const auto products = knowledge_.products.find(knowledge_.keys[node.output()->id]);
      if (products != knowledge_.products.end())
        fit_rounding(node, rounded, products->second, storing, known->rounding);
      rounded = with_rounding(rounded, known->rounding);
    }
    // Each step of an unrolled loop would get a bias of its own.
    if (knowledge_.corrects_biases && (owns_weights || node.inputs[at.bias]))
      correct_bias(node, rounded, *known, storing);
    if (!owns_weights) return;
    node.weights() = encoded(relabel(rounded, nullptr), rounded->quantization->scales, {},
                             PerAxis<int64_t>::filled(rounded.rank(), 0).with(at.channel_axis, 1));
  }

  Graph& graph_;
  Knowledge& knowledge_;
  // By tensor id.
  Span<TensorStatistics*> found_;
  Span<Range> extremes_;
  Span<Storing> storings_;
};

ONNX2LITE_DETAIL_END
