// Finds the layers that are most sensitive to rounding, and raises the precision of the cheapest.
#pragma once

#include <set>

#include "onnx2lite/calibration/trials.hpp"

ONNX2LITE_DETAIL_BEGIN

/// A matrix multiplication or convolution, and the ONNX nodes that its result passes through up to
/// the next. A tensor stays unrounded only if the nodes on both its sides do, so single nodes would
/// gain little.
struct Layer {
  std::vector<std::string> names;
  double cost = 0;   ///< The time that higher precision adds, in multiply-accumulates.
  double noise = 0;  ///< See Errors::noise().
};

inline std::vector<Layer> layers_of(const Graph& graph) {
  std::set<const Node*> last_joins;
  for (const Value y : graph.main.outputs) last_joins.insert(last_join_of(y));
  std::vector<Layer> layers(1);
  std::map<std::string_view, std::size_t> layer_of_name;
  std::vector<std::size_t> layer_of_tensor(static_cast<std::size_t>(graph.tensor_count));
  const auto layer_of = [&](Value x) -> std::size_t& { return layer_of_tensor.data()[x->id]; };
  for_each_node(graph.main, [&](const Node& node) {
    std::size_t layer = 0;
    for (const Value x : node.inputs) layer = std::max(layer, x ? layer_of(x) : 0);
    for (const Value y : node.outputs) layer_of(y) = layer;
    // What only moves data follows its neighbours.
    const bool is_table = node.is(Builtin::Gather) && node.data().is_constant();
    const bool follows =
        node.has(Trait::kMovesData) && node.primitive->axes != AxisRule::Join && !is_table;
    if (!node.origin || follows || data_of(node).type() != Type::Float32 || is_kept_float(node))
      return;
    // These can ruin an output by themselves, and cost next to nothing: a join has one scale for
    // all its parts, and the int8 LOG_SOFTMAX ends at -16.
    const bool stands_alone = last_joins.count(&node) > 0 || node.is(Builtin::LogSoftmax);
    const auto [entry, is_new] = layer_of_name.try_emplace(node.origin->name, layer);
    if (is_new && (multiply_accumulates(node) > 0 || stands_alone || is_table)) {
      if (!layers.back().names.empty()) layers.emplace_back();
      entry->second = layers.size() - 1;
    }
    Layer& own = layers[entry->second];
    if (is_new) own.names.emplace_back(node.origin->name);
    own.cost += cost_per_element(node) * to_double(known_size(node.output().shape()));
    // A table takes no time, but as much room as a dense layer.
    if (is_table) own.cost += to_double(known_size(node.data().shape()));
    for (const Value y : node.outputs) layer_of(y) = std::max(layer, entry->second);
  });
  if (layers.back().names.empty()) layers.clear();
  return layers;
}

/// Each trial converts and runs the whole model. So that the time grows about as the model does,
/// their number grows with the logarithm of the number of layers.
class PrecisionSearch {
 public:
  PrecisionSearch(const Graph& graph, Trials& trials, KeptSamples& samples, Recipe base)
      : graph_(graph),
        trials_(trials),
        samples_(samples),
        base_(std::move(base)),
        layers_(layers_of(graph)) {}

  /// The layers, with the most sensitive first.
  std::vector<Layer> sensitive_layers() {
    const KeptSamples::List samples = samples_for_noise(16);
    trials_.expect(noise_trials() * samples.size());
    measure_noise(samples);
    std::vector<Layer> sorted = layers_;
    std::stable_sort(sorted.begin(), sorted.end(),
                     [](const Layer& a, const Layer& b) { return a.noise > b.noise; });
    return sorted;
  }

  /// Nothing if the target is out of reach; see best(). An accelerator that has no floats leaves
  /// them to the CPU, which only `may_leave_accelerator` allows.
  std::optional<Recipe> recipe_reaching(double target, bool may_leave_accelerator) {
    Choice all(layers_.size());
    std::iota(all.begin(), all.end(), 0);
    base_.target_sqnr = target;
    if (is_enough(base_)) return base_;
    for (const HigherPrecision precision : higher_precisions(may_leave_accelerator)) {
      trials_.expect(noise_trials() * samples_for_noise(8).size() + runs_of_search());
      const Recipe highest = recipe_for(all, precision);
      if (db_in_search(highest) < target && !is_enough(highest)) continue;
      if (std::optional<Recipe> found = cheapest(all, precision)) return found;
    }
    return std::nullopt;
  }

  /// The worst part under the recipe that came nearest to the target.
  const Errors::Worst& best() const { return best_; }

  Errors held_out_errors(const Recipe& recipe) {
    const bool is_known = outcomes_.count({recipe.raised, samples_.all().size()}) > 0;
    return outcome_of(recipe, is_known ? samples_.all() : samples_.held_out()).held_out;
  }

 private:
  using Choice = std::vector<std::size_t>;
  static constexpr std::size_t kNoiseTrialsPerHalving = 6;
  static constexpr std::size_t kMostRetries = 10;

  struct Outcome {
    Errors held_out;
    Errors::Worst worst;  ///< On those that were held out, or on all that ran.
  };

  /// Consecutive layers, which are measured together.
  struct Stretch {
    std::size_t first;
    std::size_t last;
    double noise;
  };

  KeptSamples::List samples_for_search() { return samples_.few(1, trials_.cost_of_run()); }

  /// It only ranks the layers, and so gets half the time.
  KeptSamples::List samples_for_noise(std::size_t share) {
    return samples_.few(share, 2 * trials_.cost_of_run());
  }

  /// How often the layers can be halved.
  std::size_t halvings() const {
    std::size_t count = 0;
    while (layers_.size() >> count > 0) ++count;
    return count;
  }

  std::size_t noise_trials() const {
    return std::min(layers_.size(), kNoiseTrialsPerHalving * halvings());
  }

  std::size_t runs_of_search() {
    return (halvings() + kMostRetries) * samples_for_search().size() + samples_.all().size();
  }

  /// In the order of their speed. XNNPACK and the GPU have no 16-bit kernels.
  std::vector<HigherPrecision> higher_precisions(bool may_leave_accelerator) const {
    const bool has_fast_floats = may_keep_floats(graph_) && !graph_.backend().is_short_of_ram;
    std::vector<HigherPrecision> list;
    const Accelerator* device = Backends::accelerator_of(graph_.backend());
    if (graph_.options().quantize == Quantize::Int8 && !has_fast_floats &&
        (!device || device->has_layers_for(type_set::kQuantInt16)))
      list.push_back(HigherPrecision::Int16);
    if (may_leave_accelerator ? !graph_.options().integer_only : may_keep_floats(graph_))
      list.push_back(HigherPrecision::Float);
    return list;
  }

  Recipe recipe_for(const Choice& choice, HigherPrecision precision) const {
    Recipe recipe = base_;
    for (const std::size_t index : choice) {
      for (const std::string& name : layers_[index].names) recipe.raised[name] = precision;
    }
    return recipe;
  }

  const Outcome& outcome_of(const Recipe& recipe, const KeptSamples::List& samples) {
    const auto [entry, is_new] = outcomes_.try_emplace({recipe.raised, samples.size()});
    Outcome& outcome = entry->second;
    if (!is_new) return outcome;
    const std::vector<Errors> errors = trials_.each(recipe, samples);
    const std::size_t held_out = std::min(errors.size(), samples_.held_out().size());
    outcome.held_out = trials_.sum_of({errors.data(), static_cast<int>(held_out)});
    const Errors all = trials_.sum_of(errors);
    outcome.worst = (all.least_db() < outcome.held_out.least_db() ? all : outcome.held_out).worst();
    return outcome;
  }

  double db_in_search(const Recipe& recipe) {
    return outcome_of(recipe, samples_for_search()).worst.sqnr_db;
  }

  bool is_enough(const Recipe& recipe) {
    const Errors::Worst& worst = outcome_of(recipe, samples_.all()).worst;
    if (worst.sqnr_db >= best_.sqnr_db) best_ = worst;
    return worst.sqnr_db >= *base_.target_sqnr;
  }

  /// With only these layers quantized.
  double noise_of(std::size_t first, std::size_t last, const KeptSamples::List& samples) {
    Choice others;
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      if (i < first || i >= last) others.push_back(i);
    }
    return trials_.total(recipe_for(others, HigherPrecision::Float), samples).noise();
  }

  /// With more layers than trials, it halves the noisiest stretch again and again.
  void measure_noise(const KeptSamples::List& samples) {
    const std::size_t trials = noise_trials();
    const std::size_t count = layers_.size() == trials ? trials : trials / 3;
    std::size_t done = 0;
    const auto measured = [&](std::size_t first, std::size_t last) {
      ++done;
      return Stretch{first, last, noise_of(first, last, samples)};
    };
    std::vector<Stretch> divisible;
    const auto share_out = [&](const Stretch& stretch) {
      for (std::size_t i = stretch.first; i < stretch.last; ++i)
        layers_[i].noise = stretch.noise / static_cast<double>(stretch.last - stretch.first);
      if (stretch.last - stretch.first > 1) divisible.push_back(stretch);
    };
    for (std::size_t i = 0; i < count; ++i)
      share_out(measured(i * layers_.size() / count, (i + 1) * layers_.size() / count));
    while (done < trials && !divisible.empty()) {
      const auto noisiest =
          std::max_element(divisible.begin(), divisible.end(),
                           [](const Stretch& a, const Stretch& b) { return a.noise < b.noise; });
      const Stretch whole = *noisiest;
      divisible.erase(noisiest);
      const Stretch front = measured(whole.first, (whole.first + whole.last) / 2);
      share_out(front);
      // Noise adds up only roughly, so a small remainder is measured.
      share_out(front.noise < whole.noise / 2
                    ? Stretch{front.last, whole.last, whole.noise - front.noise}
                    : measured(front.last, whole.last));
    }
  }

  /// Puts first those that take away the most noise for their cost.
  void sort_by_gain(Choice& choice) {
    const KeptSamples::List samples = samples_for_noise(8);
    measure_noise(samples);
    // Some noise arises only among quantized neighbours. Any layer may be its cause.
    double unexplained = noise_of(0, layers_.size(), samples);
    for (const Layer& layer : layers_) unexplained -= layer.noise;
    const double share = std::max(unexplained, 0.0) / static_cast<double>(layers_.size());
    const auto gain = [&](std::size_t i) {
      return (layers_[i].noise + share) / std::max(layers_[i].cost, 1.0);
    };
    std::stable_sort(choice.begin(), choice.end(),
                     [&](std::size_t a, std::size_t b) { return gain(a) > gain(b); });
  }

  /// The fewest of the sorted layers that reach `aim` on some of the samples, or else all.
  Choice fewest(Choice choice, HigherPrecision precision, double aim) {
    const auto reaches_aim = [&](const Choice& candidate) {
      return db_in_search(recipe_for(candidate, precision)) >= aim;
    };
    for (std::size_t too_few = 0; choice.size() > too_few + 1;) {
      const Choice shorter(choice.data(), choice.data() + (too_few + choice.size()) / 2);
      if (reaches_aim(shorter)) {
        choice = shorter;
      } else {
        too_few = shorter.size();
      }
    }

    // The last layer may have gained so much that a costly one is not needed after all. It is
    // needed if its own noise is far over what all outputs may have.
    const double allowed = graph_.main.outputs.size() * std::pow(10, -aim / 10);
    Choice costly;
    std::copy_if(choice.begin(), choice.end(), std::back_inserter(costly),
                 [&](std::size_t i) { return layers_[i].noise < 2 * allowed; });
    std::stable_sort(costly.begin(), costly.end(), [&](std::size_t a, std::size_t b) {
      return layers_[a].cost > layers_[b].cost;
    });
    costly.resize(std::min(costly.size(), kMostRetries));
    for (const std::size_t layer : costly) {
      Choice without = choice;
      without.erase(std::find(without.begin(), without.end(), layer));
      if (!without.empty() && reaches_aim(without)) choice = without;
    }
    return choice;
  }

  std::optional<Recipe> cheapest(Choice layers, HigherPrecision precision) {
    sort_by_gain(layers);
    const double target = *base_.target_sqnr;
    const bool may_round_weights = precision == HigherPrecision::Float &&
                                   has_narrow_weights(graph_) &&
                                   needs_calibration(graph_.options().quantize);
    for (double aim = target, margin = 0.1;; margin *= 2) {
      const Choice choice = fewest(layers, precision, aim);
      const Recipe with_int8_weights = recipe_for(choice, HigherPrecision::Int8Weights);
      if (may_round_weights && is_enough(with_int8_weights)) return with_int8_weights;
      const Recipe recipe = recipe_for(choice, precision);
      if (is_enough(recipe)) return recipe;
      if (choice.size() == layers.size()) return std::nullopt;
      // The samples of the search did better than all do, so it aims higher by as much.
      const double surplus =
          db_in_search(recipe) - outcome_of(recipe, samples_.all()).worst.sqnr_db;
      aim = std::max(aim, target + surplus) + margin;
      trials_.expect(runs_of_search());
    }
  }

  const Graph& graph_;
  Trials& trials_;
  KeptSamples& samples_;
  Recipe base_;
  std::vector<Layer> layers_;
  /// By the layers that are raised, and the number of samples.
  std::map<std::pair<decltype(Recipe::raised), std::size_t>, Outcome> outcomes_;
  Errors::Worst best_{0, std::nullopt, -Errors::kExact};
};

ONNX2LITE_DETAIL_END
