// Fast kernels that slide a window over an image: convolutions and pools.
#pragma once

#include <functional>

#include "onnx2lite/evaluate/kernel_call.hpp"
#include "onnx2lite/primitives/window.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace interpreter {

/// The window of a convolution or a pool, as it slides over an image.
struct SlidingWindow {
  SlidingWindow(const Node& node, const Shape& image) : batch(image[0].number()) {
    for (int i = 0; i < 2; ++i) {
      const auto setting = [&](const OptionKey& height, const OptionKey& width) {
        return node.option(i == 0 ? height : width).integer();
      };
      size[i] = image[1 + i].number();
      slides[i] = {weighted(node) ? node.weights().dim(1 + i).number()
                                  : setting(option::kFilterH, option::kFilterW),
                   setting(option::kStrideH, option::kStrideW),
                   std::max(setting(option::kDilationH, option::kDilationW), 1)};
      if (node.option(option::kPadding) == Padding::Same)
        slides[i] = slides[i].padded_same(size[i]);
      count[i] = slides[i].positions(size[i]).number();
    }
  }

  /// It gives the pixels of an image of the shape `result`.
  SlidingWindow(const Node& node, const Shape& image, const Shape& result)
      : SlidingWindow(node, image) {
    batch = result[0].number();
    for (int i = 0; i < 2; ++i) count[i] = result[1 + i].number();
  }

  int64_t pixels() const { return batch * count[0] * count[1]; }
  int64_t taps() const { return slides[0].kernel * slides[1].kernel; }

  /// Calls `visit(tap, source)` with the image's pixel under each cell, or -1 in the padding.
  template <class Visit>
  void for_each_tap(int64_t pixel, Visit visit) const {
    const int64_t first_row = pixel / (count[0] * count[1]) * size[0];
    const int64_t top = pixel / count[1] % count[0] * slides[0].stride - slides[0].before.number();
    const int64_t left = pixel % count[1] * slides[1].stride - slides[1].before.number();
    int64_t tap = 0;
    for (int64_t row = 0, y = top; row < slides[0].kernel; ++row, y += slides[0].dilation) {
      for (int64_t i = 0, x = left; i < slides[1].kernel; ++i, x += slides[1].dilation) {
        const bool is_padding = y < 0 || y >= size[0] || x < 0 || x >= size[1];
        visit(tap++, is_padding ? -1 : (first_row + y) * size[1] + x);
      }
    }
  }

  int64_t batch;
  int64_t size[2] = {};
  int64_t count[2] = {};  ///< Of its positions.
  Slide slides[2];
};

inline void convolve(const KernelCall& e) {
  const Span<const Panels> groups = e.packed;
  constexpr int64_t kRows = 64;
  const SlidingWindow window(e.node, e.shape(0), e.result().shape());
  const float* x = e.floats(0);
  const int64_t width = e.shape(1)[3].number();
  const int64_t channels = e.channels();
  const bool is_pointwise = window.taps() == 1 && groups.size() == 1 &&
                            e.shape(0).first(3) == e.result().shape().first(3) &&
                            window.slides[0].stride * window.slides[1].stride == 1;
  if (is_pointwise) return multiply(x, window.pixels(), groups[0], e.out.data(), channels);
  float* const patches = new_floats(e.arena, kRows * groups[0].depth).data();
  for (int64_t first = 0; first < window.pixels(); first += kRows) {
    const int64_t count = std::min(kRows, window.pixels() - first);
    for (int g = 0; g < groups.size(); ++g) {
      for (int64_t i = 0; i < count; ++i) {
        window.for_each_tap(first + i, [&](int64_t tap, int64_t source) {
          float* const cell = patches + (i * window.taps() + tap) * width;
          if (source < 0) std::fill_n(cell, width, 0.0F);
          if (source >= 0) std::copy_n(x + (source * groups.size() + g) * width, width, cell);
        });
      }
      multiply(patches, count, groups[g], &e.out[first * channels + g * groups[g].columns],
               channels);
    }
  }
}

inline void convolve_depthwise(const KernelCall& e) {
  const SlidingWindow window(e.node, e.shape(0), e.result().shape());
  const float* x = e.floats(0);
  const float* weights = e.floats(1);
  const int64_t inputs = e.shape(0)[3].number();
  const int64_t channels = e.channels();
  std::fill(e.out.begin(), e.out.end(), 0.0F);
  float* const repeated = new_floats(e.arena, channels).data();
  for (int64_t pixel = 0; pixel < window.pixels(); ++pixel) {
    window.for_each_tap(pixel, [&](int64_t tap, int64_t source) {
      if (source < 0) return;
      for (int64_t c = 0; inputs != channels && c < channels; ++c)
        repeated[c] = x[source * inputs + c / (channels / inputs)];
      simd::add_products(inputs == channels ? x + source * inputs : repeated,
                         weights + tap * channels, channels, &e.out[pixel * channels]);
    });
  }
}

inline void convolve_transposed(const KernelCall& e) {
  const SlidingWindow window(e.node, e.result().shape(), e.shape(2));
  const Panels& weights = e.packed[0];
  const int64_t channels = e.channels();
  std::fill(e.out.begin(), e.out.end(), 0.0F);
  float* const terms = new_floats(e.arena, window.pixels() * weights.columns).data();
  multiply(e.floats(2), window.pixels(), weights, terms, weights.columns);
  for (int64_t pixel = 0; pixel < window.pixels(); ++pixel) {
    window.for_each_tap(pixel, [&](int64_t tap, int64_t target) {
      for (int64_t c = 0; target >= 0 && c < channels; ++c)
        e.out[target * channels + c] += terms[(pixel * channels + c) * window.taps() + tap];
    });
  }
}

inline void pool(const KernelCall& e) {
  const SlidingWindow window(e.node, e.shape(0), e.result().shape());
  const float* x = e.floats(0);
  const int64_t channels = e.shape(0)[3].number();
  const bool is_max = e.node.is(Builtin::MaxPool2D);
  for (int64_t pixel = 0; pixel < window.pixels(); ++pixel) {
    float* const out = &e.out[pixel * channels];
    float cells = 0;
    window.for_each_tap(pixel, [&](int64_t /*tap*/, int64_t source) {
      if (source < 0) return;
      const float* cell = x + source * channels;
      if (cells == 0) {
        std::copy_n(cell, channels, out);
      } else if (is_max) {
        simd::transform(out, cell, channels, out, [](auto a, auto b) { return simd::max(a, b); });
      } else {
        simd::transform(out, cell, channels, out, std::plus<>());
      }
      ++cells;
    });
    for (int64_t c = 0; !is_max && c < channels; ++c) out[c] /= cells;
  }
}

}  // namespace interpreter
ONNX2LITE_DETAIL_END
