// All that happens with the samples: ranges, the choice of methods, the search and the measurement.
// No refusal passes through here, so it may hold ordinary containers.
#pragma once

#include <array>

#include "onnx2lite/calibration/precision_search.hpp"

ONNX2LITE_DETAIL_BEGIN

/// What the converter has to tell of a study.
struct StudyResults {
  uint64_t samples = 0;
  bool is_one_flat_sample = false;  ///< It tells nothing of any range.
  Errors errors;
  std::vector<Layer> sensitive_layers;  ///< Only if an output is poor.
  FirstFailure failure;
};

/// Below this SQNR in dB, an output is mostly of no use.
inline constexpr double kPoorSqnr = 15;

/// Gathers the equalized histograms and the Gram matrices, in one run of the kept samples.
class TuningWatcher final : public Watcher {
 public:
  /// Only the samples that are fitted, which come last, count for the matrices.
  TuningWatcher(const TensorMap<EqualizedForm>& forms, KeptSamples& samples,
                std::map<int, GramMatrices>& totals)
      : forms_(&forms),
        first_fitted_(samples.all().size() - samples.fitted().size()),
        positions_(positions_per_run(samples.fitted().size())),
        totals_(&totals) {}

  void see_tensor(Arena& arena, Value tensor, Value value) override {
    const EqualizedForm form = forms_->get(tensor);
    if (!form.equalization) return;
    const Span<float> stored = new_floats(arena, value.size().number());
    read(*value->constant, 0, array_of(stored));
    const std::size_t channels = channel_count(tensor);
    for (float* x = stored.begin(); x != stored.end(); x += channels) {
      for (std::size_t c = 0; c < channels; ++c) x[c] = form(x[c], c);
    }
    histograms[tensor->id].add(stored);
  }

  void see_input(Arena& arena, const Node& reader, Value value) override {
    if (sample >= first_fitted_ && WeightMatrix::exists(reader) && value.size() != 0)
      add_to_grams(arena, reader, value, positions_, grams_[reader.output()->id]);
  }

  void conclude() override {
    for (auto& [id, grams] : grams_) {
      if (grams.rows > 0) (*totals_)[id].take(grams);
    }
  }

  uint64_t bytes_held() const override {
    uint64_t bytes = histograms.size() * Histogram::kBytes;
    for (const auto& [id, grams] : grams_) bytes += grams.sums.size() * sizeof(float);
    return bytes;
  }

  std::map<int, Histogram> histograms;

 private:
  const TensorMap<EqualizedForm>* forms_;
  std::size_t first_fitted_;
  int64_t positions_;
  std::map<int, GramMatrices>* totals_;
  std::map<int, GramMatrices> grams_;
};

class Study {
 public:
  Study(Graph& graph, Span<const State> states, unsigned threads, CalibrationData& data,
        StudyResults& results)
      : graph_(graph),
        data_(data),
        results_(results),
        failure_(results.failure),
        progress_(graph, failure_),
        runner_(states, threads, progress_, failure_),
        samples_(!states.empty()),
        trials_(graph, data, runner_, progress_, failure_) {}

  /// See Calibration::target_sqnr.
  void run(const SampleSource& source, std::optional<double> target) {
    const bool needs_ranges = needs_calibration(graph_.options().quantize);
    const bool has_target = target > 0.0;
    progress_.begin_stage("calibrate");
    read(source, needs_ranges, needs_ranges || has_target);
    if (failure_ || samples_.seen() == 0 || results_.is_one_flat_sample) return;
    const std::size_t count = samples_.all().size();
    progress_.begin_stage("measure");
    progress_.expect(needs_ranges ? 3 * count + kMethodTrials * samples_for_methods().size()
                                  : 2 * count);
    data_.examples = samples_.examples();
    trials_.learn_outputs(samples_.all());
    std::map<Node*, Precision> unmarked;
    for_each_node(graph_.main, [&](Node& node) { unmarked[&node] = node.precision; });
    Recipe recipe = needs_ranges ? best_methods() : Recipe();
    PrecisionSearch search(graph_, trials_, samples_, recipe);
    const bool rounds_activations = needs_ranges || graph_.options().integer_only;
    const bool must_improve = has_target || (rounds_activations && !target &&
                                             search.held_out_errors(recipe).least_db() < kPoorSqnr);
    if (must_improve) {
      const std::optional<Recipe> found =
          search.recipe_reaching(target.value_or(kPoorSqnr), /*may_leave_accelerator=*/has_target);
      if (!found) return refuse_target(target, search.best());
      recipe = *found;
    }
    results_.errors =
        needs_ranges ? search.held_out_errors(recipe) : trials_.total(recipe, samples_.all());
    if (!must_improve && results_.errors.least_db() < kPoorSqnr)
      results_.sensitive_layers = search.sensitive_layers();
    data_.recipe = recipe;
    // The float regions would otherwise grow once more than they did in the trials.
    for (const auto& [node, precision] : unmarked) node->precision = precision;
  }

 private:
  static constexpr std::size_t kMethodTrials = 6;
  /// From this SQNR on, layers keep their fixed scales, which more delegates take.
  static constexpr double kGoodSqnr = 30;

  void refuse_target(std::optional<double> target, const Errors::Worst& best) {
    failure_.attempt(graph_.arena, [&] {
      Text advice(graph_.arena);
      if (!needs_calibration(graph_.options().quantize) && !target) {
        advice.add({". --quantize int8 or int16x8 measures the scales that the model lacks"});
      } else if (graph_.options().integer_only) {
        advice.add({". Without --integer-only, layers may stay float"});
      } else if (!target && !may_keep_floats(graph_)) {
        advice.add({". With --target-sqnr ", kPoorSqnr, ", layers may stay float, on the CPU"});
      }
      if (best.part) advice.add({". --split-outputs gives each part a scale of its own"});
      if (!target) advice.add({". --target-sqnr 0 writes the file as it comes"});
      refuse(graph_.arena, ErrorCode::InvalidOption,
             {"an SQNR of ", target.value_or(kPoorSqnr), " dB is out of reach for ",
              name_of(best, graph_), "; the best was ", std::floor(best.sqnr_db * 10) / 10, " dB",
              advice.view()});
    });
  }

  bool read_one(SampleReader& reader, Sample& sample) {
    Arena arena(nullptr);
    bool has_one = false;
    failure_.attempt(arena, [&] { has_one = reader.next(arena, sample); });
    if (has_one) samples_.add(sample);
    results_.samples = samples_.seen();
    results_.is_one_flat_sample = reader.is_one_flat_sample();
    return has_one;
  }

  void read(const SampleSource& source, bool needs_ranges, bool must_vary) {
    SampleReader reader(graph_, source, must_vary);
    if (!failure_.attempt(graph_.arena, [&] { reader.describe_inputs(); })) return;
    const auto next = [&](Sample& sample) { return read_one(reader, sample); };
    if (!needs_ranges) {
      for (Sample sample; next(sample);) progress_.advance(1);
      return;
    }
    std::map<int, TensorStatistics> totals;
    std::vector<RangeWatcher> watchers(runner_.threads(), RangeWatcher(totals));
    runner_.run(graph_, next, watchers);
    if (failure_ || samples_.seen() == 0 || results_.is_one_flat_sample) return;
    for (RangeWatcher& watcher : watchers) watcher.add_ranges(channels_);
    data_.made_under = conditions_of(graph_);
    failure_.attempt(graph_.arena, [&] { describe_results(totals); });
    for (const auto& [x, key] : statistics_keys(graph_))
      statistics_[x->id] = &(data_.statistics[key] = std::move(totals[x->id]));
  }

  void describe_results(std::map<int, TensorStatistics>& totals) const {
    const TensorMap<uint32_t> lineages = lineages_of(graph_);
    for_each_node(graph_.main, [&](const Node& node) {
      for (const Value y : node.outputs) totals[y->id].lineage = lineages.get(y);
      if (const int64_t terms = summed_terms(node); terms > 0)
        totals[node.output()->id].terms = static_cast<double>(terms);
    });
  }

  KeptSamples::List samples_for_methods() {
    constexpr int64_t kQuickToRun = 1'000'000'000;
    int64_t work = 0;
    for (const Node* node : graph_.main.nodes)
      work = saturating_add(work, multiply_accumulates(*node));
    return samples_.few(work < kQuickToRun ? 2 : 4, runner_.mean_cost());
  }

  /// Tries each method on top of those that have gained so far.
  Recipe best_methods() {
    const KeptSamples::List few = samples_for_methods();
    Recipe best;
    double least = trials_.total(best, few).noise();
    const auto consider = [&](bool Recipe::*method, double share) {
      Recipe recipe = best;
      recipe.*method = true;
      const double noise = trials_.total(recipe, few).noise();
      if (!(noise < least * share)) return;
      least = noise;
      best = recipe;
    };
    bool has_islands = false;
    bool has_attention = false;
    for_each_node(graph_.main, [&](const Node& node) {
      has_islands |= will_be_float(node);
      has_attention |= node.is(Builtin::BatchMatMul) && is_attention(node);
    });
    // More float operators must be worth a decibel.
    if (has_islands && may_keep_floats(graph_)) consider(&Recipe::grows_float_islands, 0.8);
    if (has_attention && may_keep_floats(graph_)) consider(&Recipe::keeps_attention_float, 0.8);
    // The error of uneven channels may hide what floats gain, and floats let those be equalized.
    if (may_keep_floats(graph_) && has_islands && -10 * std::log10(least) < kPoorSqnr) {
      const bool is_tried = best.grows_float_islands && best.keeps_attention_float == has_attention;
      best.grows_float_islands = true;
      best.keeps_attention_float = has_attention;
      if (!is_tried) least = trials_.total(best, few).noise();
    }
    data_.recipe = best;
    if (tune()) consider(&Recipe::equalizes, 1);
    // It lowers each layer's own error, so a small loss on few samples is chance.
    if (!data_.grams.empty()) consider(&Recipe::rounds_adaptively, 1.1);
    data_.grams.clear();
    if (has_islands && -10 * std::log10(least) < kGoodSqnr && has_layers_between_floats())
      consider(&Recipe::uses_hybrid_layers, 0.8);
    for (auto& [key, tensor] : data_.statistics) {
      if (!best.equalizes) {
        tensor.equalization = {};
        tensor.equalized = {};
      }
      if (!best.rounds_adaptively) tensor.rounding = {};
    }
    return best;
  }

  bool has_layers_between_floats() {
    bool has_any = false;
    failure_.attempt(graph_.arena, [&] { has_any = !hybrid_layers::find(graph_).empty(); });
    return has_any;
  }

  /// Gathers what equalization and adaptive rounding need. False if no region is worth equalizing.
  bool tune() {
    std::optional<TensorMap<EqualizedForm>> forms;
    if (!failure_.attempt(graph_.arena, [&] { forms = choose_equalizations(); })) return false;
    std::map<int, GramMatrices> grams;
    const KeptSamples::List all = samples_.all();
    std::vector<TuningWatcher> watchers(runner_.threads(), {*forms, samples_, grams});
    runner_.run(graph_, each_of(all), watchers);
    if (failure_) return false;
    for (auto& [id, sums] : grams) data_.grams[statistics_[id]] = std::move(sums);
    for (TuningWatcher& watcher : watchers) {
      for (auto& [id, histogram] : watcher.histograms)
        statistics_[id]->equalized.add(std::move(histogram));
    }
    // The samples that were not kept may have reached further.
    bool has_any = false;
    for (const auto& [x, key] : data_.keys) {
      const EqualizedForm form = forms->get(x);
      if (!form.equalization) continue;
      has_any = true;
      const ChannelRanges& ranges = channels_[x->id];
      for (std::size_t c = 0; c < ranges.low.size(); ++c)
        statistics_[x->id]->equalized.add(
            std::array{form(ranges.low[c], c), form(ranges.high[c], c)});
    }
    return has_any;
  }

  TensorMap<EqualizedForm> choose_equalizations() {
    TensorMap<EqualizedForm> forms(graph_);
    for (const Region* region : Preparation(graph_, data_).regions()) {
      const Rescaling best = equalization::NoiseModel(graph_.arena, *region, channels_).choose();
      if (best.scales.empty()) continue;
      Equalization& choice = statistics_[region->tensors[0]->id]->equalization;
      choice.scales.assign(best.scales.begin(), best.scales.end());
      choice.shifts.assign(best.shifts.begin(), best.shifts.end());
      note_forms(*region, choice, forms);
    }
    return forms;
  }

  Graph& graph_;
  CalibrationData& data_;
  StudyResults& results_;
  FirstFailure& failure_;
  ProgressMeter progress_;
  Runner runner_;
  KeptSamples samples_;
  Trials trials_;
  // By tensor id.
  std::map<int, TensorStatistics*> statistics_;
  std::map<int, ChannelRanges> channels_;
};

ONNX2LITE_DETAIL_END
