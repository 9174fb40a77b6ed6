// Finds the layers that are most sensitive to rounding, and raises the precision of the cheapest.
#pragma once

#include <set>

#include "onnx2lite/calibration/trials.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The ONNX nodes from one matrix multiplication or convolution up to the next. A tensor stays
/// unrounded only if the nodes on both its sides do, so single nodes would gain little.
struct Layer {
  std::vector<std::string> names;
  double cost = 0;   ///< The time that higher precision adds, in multiply-accumulates.
  double noise = 0;  ///< See Errors::noise().
};

inline std::vector<Layer> layers_of(const Graph& graph) {
  // Writing an element takes about as long as so many multiply-accumulates in a fast kernel.
  constexpr double kCostOfElement = 16;
  std::vector<Layer> layers(1);
  std::set<std::string_view> seen;
  for_each_node(graph.main, [&](const Node& node) {
    // What only moves data follows its neighbours.
    const bool follows = node.has(Trait::kMovesData) && node.primitive->axes != AxisRule::Join;
    if (!node.origin || follows || data_of(node).type() != Type::Float32 || is_kept_float(node))
      return;
    const auto work = static_cast<double>(multiply_accumulates(node));
    if (seen.insert(node.origin->name).second) {
      if (work > 0 && !layers.back().names.empty()) layers.emplace_back();
      layers.back().names.emplace_back(node.origin->name);
    }
    layers.back().cost +=
        work + kCostOfElement * static_cast<double>(known_size(node.output().shape()));
  });
  if (layers.back().names.empty()) layers.clear();
  return layers;
}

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
    measure_noise(kQuickTrials, samples_.few(16));
    std::vector<Layer> sorted = layers_;
    std::stable_sort(sorted.begin(), sorted.end(),
                     [](const Layer& a, const Layer& b) { return a.noise > b.noise; });
    return sorted;
  }

  /// Nothing if the target is out of reach; see best_db().
  std::optional<Recipe> recipe_reaching(double target) {
    Choice all(layers_.size());
    std::iota(all.begin(), all.end(), 0);
    base_.target_sqnr = target;
    if (is_enough(base_)) return base_;
    for (const HigherPrecision precision : higher_precisions()) {
      if (is_enough(recipe_for(all, precision))) return cheapest(all, precision);
    }
    return std::nullopt;
  }

  double best_db() const { return best_db_; }

 private:
  using Choice = std::vector<std::size_t>;
  static constexpr std::size_t kQuickTrials = 48;
  static constexpr std::size_t kThoroughTrials = 160;
  static constexpr std::size_t kMostRetries = 10;

  /// In the order of their speed. XNNPACK and the GPU have no 16-bit kernels.
  std::vector<HigherPrecision> higher_precisions() const {
    const bool has_fast_floats = may_keep_floats(graph_) && !graph_.backend().is_short_of_ram;
    std::vector<HigherPrecision> list;
    const Accelerator* device = Backends::accelerator_of(graph_.backend());
    if (graph_.options().quantize == Quantize::Int8 && !has_fast_floats &&
        (!device || device->has_layers_for(type_set::kQuantInt16)))
      list.push_back(HigherPrecision::Int16);
    if (!graph_.options().integer_only) list.push_back(HigherPrecision::Float);
    return list;
  }

  Recipe recipe_for(const Choice& choice, HigherPrecision precision) const {
    Recipe recipe = base_;
    for (const std::size_t index : choice) {
      for (const std::string& name : layers_[index].names) recipe.raised[name] = precision;
    }
    return recipe;
  }

  /// On those samples that were held out, and on all.
  bool is_enough(const Recipe& recipe) {
    const std::vector<Errors> errors = trials_.each(recipe, samples_.all());
    const Span<const Errors> held_out(errors.data(), static_cast<int>(samples_.held_out().size()));
    const double least =
        std::min(trials_.sum_of(errors).least_db(), trials_.sum_of(held_out).least_db());
    best_db_ = std::max(best_db_, least);
    return least >= *base_.target_sqnr;
  }

  /// Quantizes a stretch of layers alone, and shares its noise out among them.
  void measure_noise(std::size_t first, std::size_t last, const KeptSamples::List& samples) {
    Choice others;
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      if (i < first || i >= last) others.push_back(i);
    }
    const double noise = trials_.total(recipe_for(others, HigherPrecision::Float), samples).noise();
    for (std::size_t i = first; i < last; ++i)
      layers_[i].noise = noise / static_cast<double>(last - first);
  }

  /// With more layers than trials, it halves the noisiest stretch again and again.
  void measure_noise(std::size_t trials, const KeptSamples::List& samples) {
    const std::size_t count = layers_.size() <= trials ? layers_.size() : trials / 3;
    trials_.expect(std::min(trials, layers_.size()) + (base_.target_sqnr ? 2 * kMostRetries : 0));
    std::vector<std::pair<std::size_t, std::size_t>> stretches;
    const auto add = [&](std::size_t first, std::size_t last) {
      measure_noise(first, last, samples);
      if (last - first > 1) stretches.emplace_back(first, last);
    };
    for (std::size_t i = 0; i < count; ++i)
      add(i * layers_.size() / count, (i + 1) * layers_.size() / count);
    for (std::size_t done = count; done < trials && !stretches.empty(); done += 2) {
      const auto worst =
          std::max_element(stretches.begin(), stretches.end(), [&](const auto& a, const auto& b) {
            return layers_[a.first].noise < layers_[b.first].noise;
          });
      const auto [first, last] = *worst;
      stretches.erase(worst);
      add(first, (first + last) / 2);
      add((first + last) / 2, last);
    }
  }

  Recipe cheapest(Choice choice, HigherPrecision precision) {
    measure_noise(kThoroughTrials, samples_.few(8));
    std::stable_sort(choice.begin(), choice.end(), [&](std::size_t a, std::size_t b) {
      return layers_[a].noise * layers_[b].cost > layers_[b].noise * layers_[a].cost;
    });
    for (std::size_t too_few = 0; choice.size() > too_few + 1;) {
      const Choice shorter(choice.data(), choice.data() + (too_few + choice.size()) / 2);
      if (is_enough(recipe_for(shorter, precision))) {
        choice = shorter;
      } else {
        too_few = shorter.size();
      }
    }

    // The last layer may have gained so much that a costly one is not needed after all.
    Choice costly = choice;
    std::stable_sort(costly.begin(), costly.end(), [&](std::size_t a, std::size_t b) {
      return layers_[a].cost > layers_[b].cost;
    });
    costly.resize(std::min(costly.size() > 1 ? costly.size() : 0, kMostRetries));
    for (const std::size_t layer : costly) {
      Choice without = choice;
      without.erase(std::find(without.begin(), without.end(), layer));
      if (is_enough(recipe_for(without, precision))) choice = without;
    }

    const bool may_round_weights = precision == HigherPrecision::Float &&
                                   has_narrow_weights(graph_) &&
                                   needs_calibration(graph_.options().quantize);
    const Recipe with_int8_weights = recipe_for(choice, HigherPrecision::Int8Weights);
    return may_round_weights && is_enough(with_int8_weights) ? with_int8_weights
                                                             : recipe_for(choice, precision);
  }

  const Graph& graph_;
  Trials& trials_;
  KeptSamples& samples_;
  Recipe base_;
  std::vector<Layer> layers_;
  double best_db_ = -Errors::kExact;
};

ONNX2LITE_DETAIL_END
