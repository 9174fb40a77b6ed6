// All that happens with the samples: ranges, the choice of methods, the search and the measurement.
// No refusal passes through here, so it may hold ordinary containers.
#pragma once

#include "onnx2lite/calibration/batch_axis.hpp"
#include "onnx2lite/calibration/search.hpp"

ONNX2LITE_DETAIL_BEGIN

/// What the converter has to tell of a study.
struct Findings {
  uint64_t samples = 0;
  bool is_one_flat_sample = false;  ///< It tells nothing of any range.
  Errors errors;
  std::vector<Layer> culprits;  ///< Only if an output is poor.
  Trouble trouble;
};

/// Below this SQNR in dB, an output is mostly of no use.
inline constexpr double kPoorSqnr = 15;

/// Gathers the equalized histograms and the products of inputs, in one run of the kept samples.
class TuningWatcher final : public Watcher {
 public:
  /// Samples from `first_fitted` on count for the products.
  TuningWatcher(Span<const Storing> storings, std::size_t first_fitted,
                std::map<int, InputProducts>& totals)
      : storings_(storings), first_fitted_(first_fitted), totals_(&totals) {}

  void see_tensor(Arena& arena, Value tensor, Value value) override {
    const Storing storing = storings_[tensor->id];
    if (!storing.equalization) return;
    const Array stored = Array::allocate(arena, Type::Float32, value.size().number());
    read(*value->constant, 0, stored);
    const std::size_t channels = channel_count(tensor);
    for (float *x = interpreter::floats_of(stored), *end = x + stored.size(); x != end;
         x += channels) {
      for (std::size_t c = 0; c < channels; ++c) x[c] = storing(x[c], c);
    }
    histograms[tensor->id].add(stored);
  }

  void see_input(Arena& arena, const Node& reader, Value value) override {
    if (sample >= first_fitted_ && WeightMatrix::exists(reader) && value.size() != 0)
      add_input_products(arena, reader, value, products_[reader.output()->id]);
  }

  void conclude() override {
    for (auto& [id, products] : products_) {
      if (products.rows > 0) (*totals_)[id].take(products);
    }
  }

  std::map<int, Histogram> histograms;

 private:
  Span<const Storing> storings_;
  std::size_t first_fitted_;
  std::map<int, InputProducts>* totals_;
  std::map<int, InputProducts> products_;
};

class Study {
 public:
  Study(Graph& graph, Span<const State> states, unsigned threads, Knowledge& knowledge,
        Findings& findings)
      : graph_(graph),
        states_(states),
        knowledge_(knowledge),
        findings_(findings),
        trouble_(findings.trouble),
        runner_(states, threads, trouble_),
        samples_(!states.empty()),
        trials_(graph, knowledge, runner_, trouble_) {}

  void run(const SampleSource& source, std::optional<double> target) {
    const bool needs_ranges = needs_calibration(graph_.options().quantize);
    read(source, needs_ranges, needs_ranges || target);
    if (trouble_ || samples_.seen() == 0 || findings_.is_one_flat_sample) return;
    trials_.learn_outputs(samples_.all());
    Recipe recipe = needs_ranges ? best_methods() : Recipe();
    Search search(graph_, trials_, samples_, recipe);
    if (target) {
      if (const std::optional<Recipe> found = search.reach(*target)) {
        recipe = *found;
      } else {
        refuse_target(*target, search.best_db());
      }
    }
    findings_.errors = trials_.total(recipe, needs_ranges ? samples_.held_out() : samples_.all());
    if (!target && findings_.errors.least_db() < kPoorSqnr) findings_.culprits = search.culprits();
    knowledge_.recipe = recipe;
  }

 private:
  void refuse_target(double target, double best) {
    Arena arena(nullptr);
    const bool is_written = arena.attempt([&] {
      refuse(
          arena, ErrorCode::InvalidOption,
          {"an SQNR of ", target, " dB is out of reach; the best was ", std::floor(best * 10) / 10,
           " dB",
           graph_.options().integer_only ? ". Without --integer-only, layers may stay float" : ""});
    });
    if (!is_written) trouble_.note(arena.failure());
  }

  bool read_one(SampleReader& reader, Sample& sample) {
    Arena arena(nullptr);
    bool has_one = false;
    if (!arena.attempt([&] { has_one = reader.next(arena, sample); }))
      trouble_.note(arena.failure());
    if (has_one) samples_.add(sample);
    findings_.samples = samples_.seen();
    findings_.is_one_flat_sample = reader.is_one_flat_sample();
    if (const auto& progress = graph_.options().progress;
        has_one && progress && !progress({"calibrate", samples_.seen(), 0}))
      trouble_.note({ErrorCode::Cancelled, "the conversion was cancelled"});
    return has_one && !trouble_;
  }

  void read(const SampleSource& source, bool needs_ranges, bool must_vary) {
    Span<bool> are_sequences;
    if (!graph_.arena.attempt([&] { are_sequences = sequence_inputs(graph_); }))
      return trouble_.note(graph_.arena.failure());
    SampleReader reader(graph_, source, states_, are_sequences, must_vary);
    const auto next = [&](Sample& sample) { return read_one(reader, sample); };
    if (!needs_ranges) {
      for (Sample sample; next(sample);) continue;
      return;
    }
    std::map<int, TensorStatistics> totals;
    std::vector<RangeWatcher> watchers(runner_.threads(), RangeWatcher(totals));
    runner_.run(graph_, next, watchers);
    if (trouble_ || samples_.seen() == 0 || findings_.is_one_flat_sample) return;
    for (RangeWatcher& watcher : watchers) watcher.add_ranges(channels_);
    knowledge_.made_under = conditions_of(graph_);
    if (!graph_.arena.attempt([&] { count_terms(totals); })) trouble_.note(graph_.arena.failure());
    keys_ = statistics_keys(graph_);
    for (const auto& [id, key] : keys_) knowledge_.statistics[key] = std::move(totals[id]);
  }

  void count_terms(std::map<int, TensorStatistics>& totals) const {
    for_each_node(graph_.main, [&](const Node& node) {
      if (const int64_t terms = summed_terms(node); terms > 0)
        totals[node.output()->id].terms = static_cast<double>(terms);
    });
  }

  /// Tries each method on top of those that have gained so far.
  Recipe best_methods() {
    constexpr int64_t kQuickToRun = 1'000'000'000;
    int64_t work = 0;
    for (const Node* node : graph_.main.nodes)
      work = saturating_add(work, multiply_accumulates(*node));
    const KeptSamples::List few = samples_.few(work < kQuickToRun ? 2 : 4);
    Recipe best;
    trials_.expect(6);
    double least = trials_.total(best, few).harm();
    const auto consider = [&](bool Recipe::*method, double share) {
      Recipe recipe = best;
      recipe.*method = true;
      const double harm = trials_.total(recipe, few).harm();
      if (!(harm < least * share)) return;
      least = harm;
      best = recipe;
    };
    bool has_islands = false;
    bool has_attention = false;
    for_each_node(graph_.main, [&](const Node& node) {
      has_islands |= will_be_float(node);
      has_attention |= node.is(Builtin::BatchMatMul) && is_attention(node);
    });
    // More float operators must be worth a decibel.
    if (has_islands && may_keep_floats(graph_)) consider(&Recipe::widens_islands, 0.8);
    if (has_attention && may_keep_floats(graph_)) consider(&Recipe::widens_attention, 0.8);
    knowledge_.recipe = best;
    if (tune()) consider(&Recipe::equalizes, 1);
    // It lowers each layer's own error, so a small loss on few samples is chance.
    if (!knowledge_.products.empty()) consider(&Recipe::rounds_adaptively, 1.1);
    knowledge_.products.clear();
    for (auto& [key, tensor] : knowledge_.statistics) {
      if (!best.equalizes) {
        tensor.equalization = {};
        tensor.equalized = {};
      }
      if (!best.rounds_adaptively) tensor.rounding = {};
    }
    return best;
  }

  /// Chooses the equalizations, and gathers what they and the rounding need. False if there is
  /// none.
  bool tune() {
    Span<Storing> storings;
    if (!graph_.arena.attempt([&] { storings = choose_equalizations(); }))
      trouble_.note(graph_.arena.failure());
    std::map<int, InputProducts> products;
    const KeptSamples::List all = samples_.all();
    std::vector<TuningWatcher> watchers(
        runner_.threads(), {storings, all.size() - samples_.fitted().size(), products});
    runner_.run(graph_, each_of(all), watchers);
    if (trouble_) return false;
    for (auto& [id, sums] : products) knowledge_.products[keys_[id]] = std::move(sums);
    for (TuningWatcher& watcher : watchers) {
      for (auto& [id, histogram] : watcher.histograms)
        knowledge_.statistics[keys_[id]].equalized.add(std::move(histogram));
    }
    // The samples that were not kept may have reached further.
    for (const auto& [id, ranges] : channels_) {
      for (std::size_t c = 0; storings[id].equalization && c < ranges.low.size(); ++c) {
        const float ends[] = {storings[id](ranges.low[c], c), storings[id](ranges.high[c], c)};
        knowledge_.statistics[keys_[id]].equalized.add(
            Array(Type::Float32, 2, reinterpret_cast<const uint8_t*>(ends)));
      }
    }
    return any_of(storings, [](Storing storing) { return storing.equalization; });
  }

  Span<Storing> choose_equalizations() {
    const Span<Storing> storings = graph_.arena.array<Storing>(graph_.tensor_count);
    for (const Region* region : Preparation(graph_, knowledge_).regions()) {
      equalization::NoiseModel model(graph_.arena, *region, channels_);
      if (!model.choose()) continue;
      Equalization& choice = knowledge_.statistics[keys_[region->tensors[0]->id]].equalization;
      choice.scales.assign(model.best.scales.begin(), model.best.scales.end());
      choice.shifts.assign(model.best.shifts.begin(), model.best.shifts.end());
      note_storing(*region, choice, storings);
    }
    return storings;
  }

  Graph& graph_;
  Span<const State> states_;
  Knowledge& knowledge_;
  Findings& findings_;
  Trouble& trouble_;
  Runner runner_;
  KeptSamples samples_;
  Trials trials_;
  std::map<int, std::string> keys_;
  std::map<int, ChannelRanges> channels_;
};

ONNX2LITE_DETAIL_END
