// Evens out the channels of a region, so that a few wide ones do not coarsen the scale of all.
#pragma once

#include "onnx2lite/calibration/regions.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace equalization {

/// The noise that rounding adds to the result of a region's readers, if errors are uniform.
class NoiseModel {
 public:
  NoiseModel(Arena& arena, const Region& region, const std::map<int, ChannelRanges>& channels)
      : arena_(arena),
        region_(region),
        channels_(channels),
        count_(static_cast<int>(channel_count(region.tensors[0]))) {}

  /// With no scales if no choice is worth it.
  Rescaling choose() const {
    const Span<Range> whole = arena_.array<Range>(count_);
    for (const Value x : region_.tensors) {
      const auto found = channels_.find(x->id);
      if (found == channels_.end() || found->second.low.empty()) return {};
      for (int c = 0; c < count_ && !regions::precedes_shift(x); ++c)
        whole[c] = whole[c].with(ranges_of(x, c));
    }
    if (!all_of(whole, [](Range range) { return range.is_finite() && range.magnitude() < 1e30; }))
      return {};
    const double least_reach = has_dense_layer() ? reach_of_rare_values() : 0;
    const Span<double> plain = noises(candidate(whole, least_reach, 0, false));
    Rescaling best;
    // Further operators must be worth their time.
    double least = !region_.needs_operators() ? 0.9 : region_.has_float_edges() ? 0.6 : 0.25;
    for (int k = 1; k < (region_.may_shift ? 8 : 4); ++k) {
      const Rescaling choice = candidate(whole, least_reach, k % 4 / 3.0, k >= 4);
      const Span<double> noise = noises(choice);
      double share = 0;
      for (int i = 0; i < noise.size(); ++i) share += noise[i] / plain[i] / noise.size();
      if (noise.empty() || !(share < least)) continue;
      least = share;
      best = choice;
    }
    return best;
  }

 private:
  Range ranges_of(Value x, int channel) const {
    return range_in(channels_.find(x->id)->second, x, channel);
  }

  static Range range_in(const ChannelRanges& ranges, Value x, int channel) {
    const float floor = regions::floor_of(x);
    return {std::max(ranges.low.data()[channel], floor),
            std::max(ranges.high.data()[channel], floor)};
  }

  /// A convolution shows each channel at so many positions that a quiet one stays quiet.
  bool has_dense_layer() const {
    const auto is_dense = [](const Node* node) { return node->is(Builtin::FullyConnected); };
    return any_of(region_.sinks, is_dense) || any_of(region_.sources, is_dense);
  }

  /// Where channels fire rarely, as a transformer's hidden ones do, a quiet one may only have had
  /// no occasion. So all need room for what those reached that were quiet in half of the samples.
  double reach_of_rare_values() const {
    constexpr double kSurprise = 2;
    const int outliers = count_ / 50;  // So many channels may be of another kind than the rest.
    Vector<double> reaches(arena_);
    for (int c = 0; c < count_; ++c) {
      double by_half[2] = {};
      for (const Value x : region_.tensors) {
        for (const std::size_t half : {0U, 1U}) {
          const ChannelRanges& ranges = channels_.find(x->id)->second.halves[half];
          if (ranges.low.empty()) return 0;
          if (!regions::precedes_shift(x))
            by_half[half] = std::max(by_half[half], double{range_in(ranges, x, c).magnitude()});
        }
      }
      const auto [less, more] = std::minmax(by_half[0], by_half[1]);
      if (more > kSurprise * less) reaches.push_back(more);
    }
    if (reaches.size() <= outliers) return 0;
    std::nth_element(reaches.begin(), &reaches[outliers], reaches.end(), std::greater<>());
    return reaches[outliers];
  }

  /// A `strength` of 1 makes all channels as wide, but for some room for what no sample showed.
  Rescaling candidate(Span<const Range> whole, double least_reach, double strength,
                      bool shifts) const {
    constexpr double kRoom = 1.5;
    constexpr double kNarrowest = 1.0 / 1024;
    const Span<float> scales = arena_.array<float>(count_);
    const Span<float> centres = arena_.array<float>(shifts ? count_ : 0);
    const auto reach = [&](int c) {
      const double seen = shifts ? (whole[c].high - whole[c].low) / 2 : whole[c].magnitude();
      return std::max(seen, least_reach);
    };
    const bool has_gates =
        any_of(region_.real_readers, [](const Node* node) { return !will_be_float(*node); });
    double widest = 1e-30;
    double logarithms = 0;
    int moved = 0;
    for (int c = 0; c < count_; ++c) {
      widest = std::max(widest, reach(c));
      logarithms += reach(c) == 0 ? 0 : std::log(reach(c));
      moved += reach(c) == 0 ? 0 : 1;
    }
    // A channel that never moved may yet do so. A wider one would coarsen its readers' weights.
    const double typical = moved == 0 ? widest : std::exp(logarithms / moved);
    for (int c = 0; c < count_; ++c) {
      const double share = (reach(c) == 0 ? typical : reach(c)) / widest;
      // Float16's few bits leave no trace of how this machine rounds a power.
      const auto scale =
          static_cast<float>(std::clamp(kRoom * std::pow(share, strength), kNarrowest, 1.0));
      scales[c] = float_from_half(half_from_float(scale));
      // The product before a gate holds them in 8 bits.
      if (has_gates) scales[c] = std::ceil(scales[c] * 255) / 255;
      if (shifts) centres[c] = static_cast<float>((whole[c].low + whole[c].high) / 2);
    }
    return {scales, centres};
  }

  double squared_step(Value x, const Rescaling& choice) const {
    Range range{0, 0};
    for (int c = 0; c < count_; ++c) {
      const double shift = choice.shifts.empty() ? 0 : choice.shifts[c];
      range = range.with((ranges_of(x, c).low - shift) / choice.scales[c])
                  .with((ranges_of(x, c).high - shift) / choice.scales[c]);
    }
    return (range.high - range.low) * (range.high - range.low) / (255.0 * 255);
  }

  double noise_of_sink(const Node& node, const Rescaling& choice) const {
    const Weighted at = *weighted(node);
    const Value x = node.inputs[at.data];
    const Value weights = node.inputs[at.weights];
    const Span<float> largest = arena_.array<float>(weights.dim(at.channel_axis).number());
    double energy = 0;
    for_each_weight(weights, at.channel_axis, [&](int64_t i, int64_t channel, float weight) {
      const float scaled = std::fabs(weight) * choice.scales[i % count_];
      largest[channel] = std::max(largest[channel], scaled);
      energy += double{scaled} * scaled;
    });
    // A depthwise kernel has a scale for each channel, so its own rounding stays as it is.
    if (node.is(Builtin::DepthwiseConv2D)) return squared_step(x, choice) * energy;
    constexpr double kDeviationsInRange = 10;
    double variance = 0;
    double weight_steps = 0;
    for (int c = 0; c < count_; ++c) {
      const double deviation =
          (ranges_of(x, c).high - ranges_of(x, c).low) / kDeviationsInRange / choice.scales[c];
      variance += deviation * deviation;
    }
    for (const double weight : largest) weight_steps += weight * weight / (127.0 * 127);
    const double taps = static_cast<double>(weights.size().number()) / largest.size() / count_;
    return squared_step(x, choice) * energy + weight_steps * taps * variance;
  }

  Span<double> noises(const Rescaling& choice) const {
    Vector<double> list(arena_);
    for (const Node* sink : region_.sinks) {
      if (!stays_float(*sink)) list.push_back(noise_of_sink(*sink, choice));
    }
    double energy = 0;
    for (const double scale : choice.scales) energy += scale * scale;
    const bool has_float_readers =
        any_of(region_.real_readers, [](const Node* node) { return will_be_float(*node); });
    for (const Node* source : region_.sources) {
      if (has_float_readers && !stays_float(*source))
        list.push_back(squared_step(source->output(), choice) * energy);
    }
    return list;
  }

  Arena& arena_;
  const Region& region_;
  const std::map<int, ChannelRanges>& channels_;
  int count_;
};

inline Value list_of(Graph& graph, Span<const float> numbers) {
  return numbers.empty() ? Value() : constant_list(graph, Type::Float32, numbers);
}

inline Value rescaled(Value weights, int axis, Value factors) {
  if (const Value scaled = scaled_along(weights, axis, factors)) return scaled;
  const Value plain = constant(weights.graph(), weights.type(), weights.shape(), elements(weights));
  return scaled_along(plain, axis, factors);
}

inline void undo_in_weights(Node& sink, Value scales, Span<const float> shifts) {
  const Weighted at = *weighted(sink);
  Value& weights = sink.inputs[at.weights];
  Value& bias = sink.inputs[at.bias];
  if (!shifts.empty()) {
    const Span<double> sums =
        sink.graph().arena.array<double>(weights.dim(at.channel_axis).number());
    for_each_weight(weights, at.channel_axis, [&](int64_t i, int64_t channel, float weight) {
      sums[channel] += double{weight} * shifts[i % shifts.size()];
    });
    const Value lost = constant_list(sink.graph(), Type::Float32, sums);
    bias = bias ? bias + lost : lost;
  }
  weights = rescaled(weights, weights.rank() - 1, scales);
}

}  // namespace equalization

/// What a tensor is stored as, if its region is equalized.
struct EqualizedForm {
  const Equalization* equalization = nullptr;
  bool is_shifted = false;
  float floor = -FLT_MAX;

  float operator()(float value, std::size_t channel) const {
    value = std::max(value, floor);
    return (is_shifted ? value - equalization->shifts[channel] : value) /
           equalization->scales[channel];
  }
};

inline bool suits(const Equalization& choice, const Region& region) {
  return choice.scales.size() == channel_count(region.tensors[0]) &&
         (choice.shifts.empty() ||
          (region.may_shift && choice.shifts.size() == choice.scales.size()));
}

/// Notes it for each of the region's tensors.
inline void note_forms(const Region& region, const Equalization& choice,
                       TensorMap<EqualizedForm>& forms) {
  for (const Value x : region.tensors)
    forms[x] = {&choice, !choice.shifts.empty() && !regions::precedes_shift(x),
                regions::floor_of(x)};
}

/// Changes the constants around a region. Its tensors then hold ONNX's values rescaled.
inline void equalize_constants(const Region& region, const Equalization& choice) {
  using namespace equalization;
  Graph& graph = region.tensors[0].graph();
  const Value scales = list_of(graph, choice.scales);
  const Value shifts = list_of(graph, choice.shifts);
  for (Node* sink : region.sinks) undo_in_weights(*sink, scales, choice.shifts);
  for (Node* sum : region.sums) sum->rhs() = (shifts ? sum->rhs() - shifts : sum->rhs()) / scales;
  for (Node* source : region.sources) {
    const std::optional<Weighted> at = weighted(*source);
    source->inputs[1] =
        at ? rescaled(source->inputs[1], at->channel_axis, 1 / scales) : source->inputs[1] / scales;
    if (!at) continue;
    Value& bias = source->inputs[at->bias];
    if (shifts) bias = bias ? bias - shifts : -shifts;
    if (bias) bias = bias / scales;
  }
  const Rescaling whole{graph.arena.copy(Span<const float>(choice.scales)),
                        graph.arena.copy(Span<const float>(choice.shifts))};
  for (const Value x : region.tensors) {
    if (contains(region.entries, x) || !x->label) continue;
    Label label = *x->label;
    label.rescaling =
        graph.arena.make(regions::precedes_shift(x) ? Rescaling{whole.scales, {}} : whole);
    x->label = graph.arena.make(label);
  }
}

/// Adds the operators after entries and before the readers of reals.
inline void equalize_edges(Graph& graph, QuantizationPlan& plan, Span<Region* const> regions,
                           const TensorMap<EqualizedForm>& forms, const Extremes& extremes) {
  TensorMap<bool> reads_reals(graph);
  TensorMap<bool> is_entry(graph);
  for (const Region* region : regions) {
    is_entry.set(region->entries, true);
    for (const Node* reader : region->real_readers) reads_reals[reader->output()] = true;
  }
  rewrite(graph, [&](Node& node) {
    const bool takes_reals = reads_reals[node.output()];
    if (!takes_reals || will_be_float(node)) graph.builder.precision = Precision::Sensitive;
    for (Value& x : node.inputs) {
      const Value old = x;
      const Equalization* choice = forms.get(x).equalization;
      if (!choice || takes_reals == is_entry[x]) continue;
      const Value scales = equalization::list_of(graph, choice->scales);
      if (takes_reals) {
        x = x * scales;
        plan.set_range(x, extremes.get(old));
        continue;
      }
      if (!choice->shifts.empty()) x = x - equalization::list_of(graph, choice->shifts);
      x = x * (1 / scales);
      plan.inherit_ranges(x, old);
    }
  });
  // An entry itself holds reals, which a gate may round.
  for (const Region* region : regions) {
    for (const Value x : region->entries) plan.set_range(x, extremes.get(x));
  }
}

ONNX2LITE_DETAIL_END
