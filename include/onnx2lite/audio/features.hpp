// From samples [batch, length] to what each of Transformers' feature extractors gives.
#pragma once

#include "onnx2lite/audio/filters.hpp"
#include "onnx2lite/primitives/convolution.hpp"
#include "onnx2lite/primitives/functions.hpp"
#include "onnx2lite/primitives/reduce.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace audio {

/// Transformers adds this to a variance.
inline constexpr double kLeastVariance = 1e-7;

struct Features {
  Value values;
  Dim length;       ///< Along the axis of time.
  Dim real_length;  ///< Without the padding.
};

inline Dim frame_count(const AudioOptions& options, Dim samples) {
  return Slide{options.frame_length, options.hop_length}.positions(samples);
}

inline int64_t samples_for(const AudioOptions& options, int64_t frames) {
  return (frames - 1) * options.hop_length + options.frame_length;
}

/// Makes a longer call fail, and has the file declare the longest.
inline void limit_length(Value samples, int64_t most) {
  require_option(samples.graph(), !surely_less(most, samples.dim(1)),
                 {"the model takes at most ", most, " samples, not ", samples.dim(1)});
  Atom* length = as_atom(samples.dim(1));
  if (!length) return;
  length->bounds.high = length->acceptance.most = static_cast<int>(most);
  length->acceptance.declares_most = true;
}

/// The builtin SUM adds one element after another, which over 30 seconds of samples costs four
/// digits. So samples are summed in blocks first.
inline Value sum_over_time(Value x) {
  constexpr int kBlock = 512;
  if (x.rank() > 2) return reduce_sum(x, {1});
  const Dim blocks = ceil_div(x.dim(1), kBlock);
  const Value padded = pad_axis(x, 1, 0, blocks * kBlock - x.dim(1));
  return reduce_sum(sum_over(reshape(padded, {x.dim(0), blocks, kBlock}), 2), {1});
}

/// Along axis 1. The variance is the sum of the squares over their count less `correction`.
inline Value standardized(Value x, const AudioOptions& options, double epsilon,
                          int correction = 0) {
  if (!options.normalizes_mean && !options.normalizes_variance) return x;
  // A long sum rounds, so a first guess of the mean comes off before. For a band that is its first
  // frame, which leaves exact zeros in silence.
  const Value shifted = x - (x.rank() > 2 ? slice_axis(x, 1, 0, 1) : reduce_mean(x, {1}));
  const Value centered = shifted - reduce_mean(shifted, {1});
  if (options.normalizes_mean) x = centered;
  if (!options.normalizes_variance) return x;
  const Value variance = sum_over_time(square(centered)) / (x.dim(1) - correction);
  return x / sqrt(variance + epsilon);
}

/// The power in each band of the first `frames` frames, as [batch, bands, frames]. The transform is
/// a convolution: RFFT2D takes powers of two only, and lies outside every delegate.
inline Value band_powers(Value samples, Dim frames, int hop, Value kernels, Value filters) {
  // The file is expected to grow by these tables.
  samples.graph().conversion.model_bytes +=
      sizeof(float) * static_cast<uint64_t>(fixed(kernels.size() + filters.size()));
  // Kernels are quick over many channels, so runs of samples become those.
  const int64_t frame_length = fixed(kernels.dim(1));
  const int64_t run = std::gcd<int64_t>(frame_length, hop);
  const Slide slide{frame_length / run, hop / run};
  const auto in_runs = [&](Value x, Dim count) {
    return channels_first(reshape(slice_axis(x, 1, 0, count * run), {x.dim(0), count, run}));
  };
  const Value parts = convolution(in_runs(samples, slide.transposed_length(frames)),
                                  in_runs(kernels, slide.kernel), {}, {slide}, 1);
  return convolution(square(parts), unsqueeze(filters, 2), {}, {Slide{}}, 1);
}

inline Features whisper_features(Value samples, const AudioOptions& options) {
  constexpr double kLeastPower = 1e-10;
  constexpr double kDynamicRange = 1e-8;
  Graph& graph = samples.graph();
  const int length = options.frame_length;
  const int margin = length / 2;
  limit_length(samples, options.max_length);
  const Value padded =
      pad_axis(standardized(samples, options, kLeastVariance), 1, 0,
               options.max_length - samples.dim(1), scalar_like(samples, options.padding_value));
  const Value before = reverse(slice_axis(padded, 1, 1, margin), 1);
  const Value after = reverse(slice_axis(padded, 1, options.max_length - 1 - margin, margin), 1);
  const Value mirrored = concat({before, padded, after}, 1);
  const Dim frames = frame_count(options, mirrored.dim(1)) - 1;  // Whisper drops the last.
  const Value powers =
      band_powers(mirrored, frames, options.hop_length,
                  fourier_kernels(graph, hann_window(graph.scratch, length, length), length),
                  slaney_filters(graph, options.bands, length, options.sampling_rate));
  const Value least = maximum(reduce_max(powers, {1, 2}) * kDynamicRange, kLeastPower);
  return {log(maximum(powers, least)) * (0.25 / std::log(10.0)) + 1, frames,
          ceil_div(samples.dim(1), options.hop_length)};
}

/// Kaldi's logarithmic filter banks, as [batch, frames, bands]. A call with too few frames fails.
inline Value kaldi_features(Value samples, const AudioOptions& options, int least_frames = 1) {
  Graph& graph = samples.graph();
  const Dim frames = frame_count(options, samples.dim(1));
  require_option(graph, !surely_less(frames, least_frames),
                 {"the model takes at least ", samples_for(options, least_frames), " samples, not ",
                  samples.dim(1)});
  assume_positive(graph, frames - (least_frames - 1));
  const int length = options.frame_length;
  int fft_length = 1;
  while (fft_length < length) fft_length *= 2;
  // The others have Povey's window, and count in the steps of 16-bit samples.
  const bool is_ast = options.extractor == FeatureExtractor::Ast;
  const Span<double> window = hann_window(graph.scratch, length, length - 1, is_ast ? 1 : 0.85);
  for (double& weight : window) weight *= is_ast ? 1 : 32768;
  const Value steps =
      slice_axis(samples, 1, 1, samples.dim(1) - 1) - slice_axis(samples, 1, 0, samples.dim(1) - 1);
  const Value powers =
      band_powers(pad_axis(steps, 1, 1, 0), frames, options.hop_length,
                  fourier_kernels(graph, window, fft_length, fold_kaldi_steps),
                  kaldi_filters(graph, options.bands, fft_length, options.sampling_rate));
  return channels_last(log(maximum(powers, FLT_EPSILON)));
}

inline Features ast_features(Value samples, const AudioOptions& options) {
  limit_length(samples, samples_for(options, options.max_length + 1) - 1);
  const Value frames = kaldi_features(samples, options);
  const Value padded = pad_axis(frames, 1, 0, options.max_length - frames.dim(1));
  return {(padded - options.mean) / options.deviation, options.max_length, frames.dim(1)};
}

/// Each position has two frames. One that has padding does not count as real.
inline Features seamless_features(Value samples, const AudioOptions& options) {
  const Value frames =
      standardized(kaldi_features(samples, options, 2), options, kLeastVariance, 1);
  const Dim pairs = ceil_div(frames.dim(1), 2);
  const Value padded = pad_axis(frames, 1, 0, 2 * pairs - frames.dim(1),
                                scalar_like(samples, options.padding_value));
  return {reshape(padded, {frames.dim(0), pairs, 2 * options.bands}), pairs,
          floor_div(frames.dim(1), 2)};
}

inline Features features_of(Value samples, const AudioOptions& options) {
  if (options.extractor == FeatureExtractor::Whisper) return whisper_features(samples, options);
  if (options.extractor == FeatureExtractor::Ast) return ast_features(samples, options);
  if (options.extractor == FeatureExtractor::SeamlessM4T)
    return seamless_features(samples, options);
  // Speech2Text divides 0 by 0 in a band that does not change. That gives 0 here.
  const Value values = options.extractor == FeatureExtractor::Speech2Text
                           ? standardized(kaldi_features(samples, options), options, 1e-30)
                           : standardized(samples, options, kLeastVariance);
  return {values, values.dim(1), values.dim(1)};
}

}  // namespace audio
ONNX2LITE_DETAIL_END
