// Applies statistics and a recipe to a graph that is about to be quantized.
#pragma once

#include "onnx2lite/calibration/adaptive_rounding.hpp"
#include "onnx2lite/calibration/bias_correction.hpp"
#include "onnx2lite/calibration/conditions.hpp"
#include "onnx2lite/calibration/constant_inputs.hpp"
#include "onnx2lite/calibration/embedding_tables.hpp"
#include "onnx2lite/calibration/hybrid_layers.hpp"
#include "onnx2lite/calibration/lineage.hpp"
#include "onnx2lite/calibration/samples.hpp"
#include "onnx2lite/driver/signatures.hpp"
#include "onnx2lite/passes/quantize/mixed_outputs.hpp"

ONNX2LITE_DETAIL_BEGIN

/// What is known of a model, and how it is to be used.
struct CalibrationData {
  Statistics statistics;
  Recipe recipe;
  /// Under which the statistics were made. Saved ones need not say.
  std::optional<Conditions> made_under;
  std::optional<uint32_t> weights_checksum;
  Conditions conditions;  ///< Of the conversion at hand.
  RangeMethod method = RangeMethod::LeastError;
  bool corrects_biases = true;
  std::map<const TensorStatistics*, GramMatrices>
      grams;                     ///< From which roundings are yet to be fitted.
  std::vector<Sample> examples;  ///< A few samples, for the self-check.
  TensorKeys keys;               ///< Of the graph at hand.
};

class Preparation {
 public:
  Preparation(Graph& graph, CalibrationData& data)
      : graph_(graph),
        data_(data),
        found_(graph),
        extremes_(graph),
        forms_(graph),
        is_hybrid_(graph),
        is_borrowed_(graph) {
    data.keys = statistics_keys(graph);
    data.conditions = conditions_of(graph);
    find_statistics(lineages_of(graph));
    share_across_rearrangements();
    for (const auto& [x, key] : data.keys) {
      if (!of(x)) continue;
      // Saved statistics leave an infinite range out.
      const Range seen = of(x)->histogram.range;
      extremes_[x] = seen.is_finite() ? seen : kAllValues;
    }
  }

  /// Settles which nodes stay float before any is chosen by name, and gives the regions then left.
  Span<Region*> regions() {
    keep_offsets_float(graph_, extremes_);
    masks::keep_idle_masks_float(graph_, extremes_);
    guard_constant_inputs(graph_, extremes_);
    for_each_node(graph_.main, [&](Node& node) {
      if (data_.recipe.keeps_attention_float && may_keep_floats(graph_) && is_attention(node))
        mark_sensitive(node);
    });
    if (data_.recipe.grows_float_islands && may_keep_floats(graph_)) grow_float_islands(graph_);
    return regions::Finder(graph_).run();
  }

  void run(QuantizationPlan& plan) {
    if (!needs_calibration(graph_.options().quantize)) return raise_chosen_nodes(plan);
    if (data_.made_under) require_same_conditions(graph_, *data_.made_under, data_.conditions);
    require_same_loops();
    check_coverage();
    const char* for_sums = advice("; give the sizes that they were made with, or calibrate again");
    for_each_node(graph_.main, [&](const Node& node) {
      if (of(node.output())) require_similar_sum(node, of(node.output())->terms, for_sums);
    });
    Vector<Region*> equalized(graph_.arena);
    for (Region* region : regions()) {
      const TensorStatistics* first =
          is_borrowed_[region->tensors[0]] ? nullptr : of(region->tensors[0]);
      if (!data_.recipe.equalizes || !first || !suits(first->equalization, *region)) continue;
      note_forms(*region, first->equalization, forms_);
      equalized.push_back(region);
    }
    TensorMap<bool> owns_weights(graph_);
    for_each_node(graph_.main, [&](const Node& node) {
      owns_weights[node.output()] = regions::owns_weights(node);
    });
    for (const Region* region : equalized)
      equalize_constants(*region, of(region->tensors[0])->equalization);
    raise_chosen_nodes(plan);
    if (data_.recipe.uses_hybrid_layers) {
      for (const Node* layer : hybrid_layers::find(graph_)) is_hybrid_[layer->output()] = true;
    }
    set_ranges(plan);
    masks::bound_masks(graph_, plan, extremes_);
    const EmbeddingTables tables(graph_, [&](const Node& node) { return may_round_weights(node); });
    for_each_node(graph_.main, [&](Node& node) {
      round_weights(node, plan.type_for(node), owns_weights[node.output()], tables.tied_to(node));
    });
    for (const Region* region : equalized) take_back_idle_factors(*region);
    prune(graph_);
    if (any_of(equalized, [](const Region* region) { return region->needs_operators(); }))
      equalize_edges(graph_, plan, equalized, forms_, extremes_);
    tables.replace_lookups(plan);
  }

 private:
  TensorStatistics* of(Value x) const { return found_.get(x); }

  /// Statistics that suited another signature are not mended by making them again.
  const char* advice(const char* usual) const {
    if (!follows_a_signature(graph_)) return usual;
    return "; all signatures take the ranges of one, so give samples of the largest, or write a "
           "file for each size";
  }

  TensorStatistics* entry_named(const std::string& key) const {
    const auto found = data_.statistics.find(key);
    return found == data_.statistics.end() ? nullptr : &found->second;
  }

  /// A name that goes by order counts only after the lineage, and if no other tensor has the entry.
  void find_statistics(const TensorMap<uint32_t>& lineages) {
    HashSet<TensorStatistics> known(graph_.scratch);
    for (auto& [key, entry] : data_.statistics) {
      if (entry.lineage != 0) known.insert(entry.lineage, &entry);
    }
    HashSet<TensorStatistics> claimed(graph_.scratch);
    for (const auto& [x, key] : data_.keys) {
      const uint32_t lineage = lineages.get(x);
      TensorStatistics* named = entry_named(key);
      const bool is_sure = named && named->lineage != 0 && (x->label || named->lineage == lineage);
      found_[x] = is_sure ? named : known.find(lineage, [&](const TensorStatistics& entry) {
        return entry.lineage == lineage;
      });
      if (of(x) && of(x)->lineage != 0) claimed.insert(of(x)->lineage, of(x));
    }
    for (const auto& [x, key] : data_.keys) {
      TensorStatistics* named = of(x) ? nullptr : entry_named(key);
      const auto is_named = [&](const TensorStatistics& entry) { return &entry == named; };
      if (named && !claimed.find(named->lineage, is_named)) found_[x] = named;
    }
  }

  /// The result of a reshape or transpose holds the values of its operand.
  void share_across_rearrangements() {
    for_each_node(graph_.main, [&](const Node& node) {
      if (!is_rearrangement(node) || !of(node.data())) return;
      const Value y = node.output();
      const Range right = of(node.data())->histogram.range;
      const auto is_right = [&](Range range) {
        return range.low == right.low && range.high == right.high;
      };
      if (of(y) && (y->label || is_right(of(y)->histogram.range))) return;
      found_[y] = of(node.data());
      is_borrowed_[y] = true;
    });
  }

  /// Another release or other flags make a few other tensors, which interval arithmetic bounds.
  void check_coverage() const {
    const auto total = static_cast<int64_t>(data_.keys.size());
    const int64_t missing = std::count_if(data_.keys.begin(), data_.keys.end(),
                                          [&](const auto& entry) { return !of(entry.first); });
    if (2 * missing > total)
      refuse(graph_.arena, ErrorCode::InvalidOption,
             {"the statistics have nothing on ", missing, " of ", total, " tensors",
              advice("; they come from another model")});
    // The bound on a sum of many products is so wide that few steps are left for its values.
    for (const auto& [x, key] : data_.keys) {
      const Node* node = x->producer;
      if (node && weighted(*node) && !stays_float(*node) && !of(x))
        refuse(graph_.arena, ErrorCode::InvalidOption,
               {"the statistics have nothing on ", Quoted{key},
                ", the result of a layer with weights", advice("; calibrate again")});
    }
    if (missing > 0)
      warn(graph_, WarningCode::PrecisionLost,
           {in_signature(graph_), "the statistics have nothing on ", missing, " of ", total,
            " tensors, whose ranges are estimated", advice("; calibrate again")});
  }

  /// The tensors inside a node are named by their order, so those of a loop would pass for those of
  /// unrolled steps.
  void require_same_loops() const {
    for (const auto& [x, key] : data_.keys) {
      const Node* node = x->producer;
      const bool is_inner_layer = node && weighted(*node) && node->origin && !x->label;
      if (is_inner_layer && of(x) && differs_in_looping(node->origin->name))
        refuse(graph_.arena, ErrorCode::InvalidOption,
               {"the statistics are of a conversion that chose otherwise between a loop and "
                "unrolled steps for ",
                Quoted{node->origin->name}, advice("; calibrate again with these flags")});
    }
  }

  bool differs_in_looping(std::string_view node) const {
    const std::string state = key_of_loop(node);
    const bool loops = std::any_of(data_.keys.begin(), data_.keys.end(),
                                   [&](const auto& entry) { return entry.second == state; });
    return loops != (data_.statistics.count(state) != 0);
  }

  std::optional<HigherPrecision> precision_of(const Node& node) const {
    const auto& raised = data_.recipe.raised;
    const auto found = node.origin ? raised.find(node.origin->name) : raised.end();
    return found == raised.end() ? std::nullopt : std::optional(found->second);
  }

  void raise_chosen_nodes(QuantizationPlan& plan) const {
    for_each_node(graph_.main, [&](Node& node) {
      const std::optional<HigherPrecision> precision = precision_of(node);
      if (precision && *precision != HigherPrecision::Int16) mark_sensitive(node);
      if (precision != HigherPrecision::Int16 || stays_float(node)) return;
      node.precision = Precision::Int16;
      plan.has_int16_nodes = true;
    });
  }

  void set_range(QuantizationPlan& plan, Value x, bool is_output) const {
    if (!of(x)) return;
    const Histogram& histogram = forms_.get(x).equalization ? of(x)->equalized : of(x)->histogram;
    // With 16 bits there is room to spare for the unseen. The largest value that was seen lies on a
    // whole step, as do its halves and thirds, so that the ones of masks cancel exactly.
    constexpr double kHeadroom = 32767.0 / 16380;
    const Range for_int16{histogram.range.low * kHeadroom, histogram.range.high * kHeadroom};
    if (plan.has_int16_nodes) plan.set_int16_range(x, for_int16);
    plan.set_range(x, plan.type() == Type::Int16
                          ? for_int16
                          : histogram.choose(is_output ? RangeMethod::MinMax : data_.method, 255));
  }

  /// What the application reads is not clipped.
  void set_ranges(QuantizationPlan& plan) const {
    TensorMap<bool> is_output(graph_);
    is_output.set(graph_.main.outputs, true);
    for_each_node_backwards(graph_.main, [&](const Node& node) {
      const bool hands_on = is_rearrangement(node) || node.primitive->axes == AxisRule::Join;
      if (hands_on && is_output[node.output()]) is_output.set(node.inputs, true);
    });
    for (const auto& [x, key] : data_.keys) set_range(plan, x, is_output[x]);
  }

  bool may_round_weights(const Node& node) const {
    return !stays_float(node) || (precision_of(node) == HigherPrecision::Int8Weights &&
                                  node.precision == Precision::Sensitive);
  }

  /// `tied` is null, or the integers of an embedding table that holds the same weights.
  void round_weights(Node& node, Type type, bool owns_weights, Value tied) const {
    TensorStatistics* known = of(node.output());
    if (!known || !may_round_weights(node)) return;
    const bool is_hybrid = is_hybrid_.get(node.output());
    // A model's own integers may have blocks, zero points or -128, which no hybrid kernel takes.
    if (!affine::has_constant_weights(node) || (is_encoded(node.weights()) && !is_hybrid)) return;
    if (!range_of_constant(node.weights()).is_finite()) return;
    // Its zeros keep the parts of an output apart, and it may yet stay float.
    if (mixed_outputs::recombines_columns(node)) return;
    const Weighted at = *weighted(node);
    const EqualizedForm form = forms_.get(node.inputs[at.data]);
    const bool rounds_result = !stays_float(node) && !is_hybrid;
    if (data_.corrects_biases && type == Type::Int8 && rounds_result && owns_weights)
      correct_swish_gain(node, known->histogram);
    Value rounded = tied ? tied : rounded_weights(node.weights(), at.channel_axis);
    const bool is_adapted = data_.recipe.rounds_adaptively && owns_weights;
    if (is_adapted) {
      const auto grams = data_.grams.find(known);
      if (grams != data_.grams.end())
        fit_rounding(node, rounded, grams->second, form, known->rounding);
      rounded = with_rounding(rounded, known->rounding);
    }
    // In a float result the correction would drown a small input, and a normalization would blow it
    // up. But a shifted input is not small, and its shift meets the rounded weights.
    const bool is_worth_correcting = rounds_result || form.is_shifted;
    // Each step of an unrolled loop would get a bias of its own.
    if (data_.corrects_biases && is_worth_correcting && (owns_weights || node.inputs[at.bias]))
      correct_bias(node, rounded, *known, form);
    if (is_hybrid) hybrid_layers::mark(node);
    if (!owns_weights && !tied && !is_hybrid) return;
    node.weights() = encoded(relabel(rounded, nullptr), rounded->quantization->scales, {},
                             PerAxis<int64_t>::filled(rounded.rank(), 0).with(at.channel_axis, 1));
  }

  /// Factors on a result that nothing rounds would only cost a MUL. They go back into the layer's
  /// scales, since its adaptive rounding belongs to the equalized weights.
  void take_back_idle_factors(const Region& region) {
    const auto is_unrounded = [&](Value x) {
      const Value y = hybrid_layers::before_moves(x);
      return is_hybrid_.get(y) && stays_float(*y->producer);
    };
    if (!region.sinks.empty() || region.sources.empty() || !all_of(region.tensors, is_unrounded))
      return;
    Node& layer = *region.sources[0];
    const Value scales = equalization::list_of(graph_, forms_[layer.output()].equalization->scales);
    layer.weights() = scaled_along(layer.weights(), 0, scales);
    if (layer.bias()) layer.inputs[2] = layer.bias() * scales;
    for (const Value x : region.tensors) {
      forms_[x] = {};
      if (!x->label) continue;
      Label label = *x->label;
      label.rescaling = nullptr;
      x->label = graph_.arena.make(label);
    }
  }

  Graph& graph_;
  CalibrationData& data_;
  TensorMap<TensorStatistics*> found_;
  Extremes extremes_;
  TensorMap<EqualizedForm> forms_;
  TensorMap<bool> is_hybrid_;    ///< By the result of a layer.
  TensorMap<bool> is_borrowed_;  ///< Its statistics are those of a tensor with the same values.
};

ONNX2LITE_DETAIL_END
