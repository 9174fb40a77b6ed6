// The constants of a mel spectrogram: the kernels of its Fourier transform, and its filter banks.
#pragma once

#include "onnx2lite/primitives/functions.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace audio {

/// A Hann window that is 0 again at `period`, raised to a power.
inline Span<double> hann_window(Arena& arena, int length, int period, double power = 1) {
  const Span<double> window = arena.array<double>(length);
  for (int i = 0; i < length; ++i)
    window[i] = std::pow(0.5 - 0.5 * std::cos(2 * kPi * i / period), power);
  return window;
}

/// [2 * bins, samples of a frame]: a row for the real part of each bin, and one for the imaginary.
/// `adapt` may fold into each row what is done to a frame before its window.
inline Value fourier_kernels(Graph& graph, Span<const double> window, int fft_length,
                             void (*adapt)(Span<double>) = nullptr) {
  const Span<double> row = graph.scratch.array<double>(window.size());
  const Shape shape{2 * (fft_length / 2 + 1), row.size()};
  return tabulate(graph, Type::Float32, shape, [&](int64_t i) {
    const int64_t part = i / row.size();
    const int position = static_cast<int>(i % row.size());
    if (position > 0) return row[position];
    for (int n = 0; n < row.size(); ++n) {
      const double angle = 2 * kPi * static_cast<double>(part / 2 * n % fft_length) / fft_length;
      row[n] = window[n] * (part % 2 == 0 ? std::cos(angle) : std::sin(angle));
    }
    if (adapt) adapt(row);
    return row[0];
  });
}

/// Folds in that Kaldi takes a frame's mean off and then stresses its high frequencies. The row
/// then applies to the differences of neighbouring samples, so that an offset cancels exactly.
inline void fold_kaldi_steps(Span<double> row) {
  constexpr double kPreemphasis = 0.97;
  double sum = 0;
  row[0] *= 1 - kPreemphasis;
  for (int i = 0; i < row.size(); ++i) {
    if (i + 1 < row.size()) row[i] -= kPreemphasis * row[i + 1];
    sum += row[i];
  }
  double tail = 0;
  for (int i = row.size(); i-- > 1;) row[i] = tail += row[i] - sum / row.size();
  row[0] = 0;
}

inline double triangle(double x, double left, double peak, double right) {
  return std::max(0.0, std::min((x - left) / (peak - left), (right - x) / (right - peak)));
}

/// [bands, 2 * bins], for the squares of what fourier_kernels() give.
inline Value filter_bank(Graph& graph, int bands, int bins, FunctionRef<double(int, int)> weight) {
  const int parts = 2 * bins;
  return tabulate(graph, Type::Float32, {bands, parts}, [&](int64_t i) {
    return weight(static_cast<int>(i / parts), static_cast<int>(i % parts / 2));
  });
}

/// Triangles of equal area up to 8 kHz, on Slaney's scale: linear up to 1 kHz, then logarithmic.
inline Value slaney_filters(Graph& graph, int bands, int fft_length, int sampling_rate) {
  constexpr double kKnee = 15;  // The mel of 1 kHz.
  const double log_step = std::log(6.4) / 27;
  const double highest_mel = kKnee + std::log(8.0) / log_step;
  const auto edge = [&](int index) {
    const double mel = highest_mel * index / (bands + 1);
    return 1000 * (mel < kKnee ? mel / kKnee : std::exp((mel - kKnee) * log_step));
  };
  const int last_bin = fft_length / 2;
  const int nyquist = sampling_rate / 2;
  return filter_bank(graph, bands, last_bin + 1, [&](int band, int bin) {
    const double hertz = 1.0 * nyquist * bin / last_bin;
    return triangle(hertz, edge(band), edge(band + 1), edge(band + 2)) * 2 /
           (edge(band + 2) - edge(band));
  });
}

/// Triangles of height 1 from 20 Hz on, which are straight on a logarithmic scale.
inline Value kaldi_filters(Graph& graph, int bands, int fft_length, int sampling_rate) {
  const auto mel_of = [](double hertz) { return std::log1p(hertz / 700); };
  const int nyquist = sampling_rate / 2;
  const double step = (mel_of(nyquist) - mel_of(20)) / (bands + 1);
  return filter_bank(graph, bands, fft_length / 2 + 1, [&](int band, int bin) {
    const double steps = (mel_of(1.0 * sampling_rate * bin / fft_length) - mel_of(20)) / step;
    return triangle(steps, band, band + 1, band + 2);
  });
}

}  // namespace audio
ONNX2LITE_DETAIL_END
