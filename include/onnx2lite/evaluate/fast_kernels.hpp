// Float kernels for the primitives that networks spend their time in, and for those that folding
// leaves alone. Only calibration links them.
#pragma once

#include <functional>
#include <numeric>

#include "onnx2lite/evaluate/matmul.hpp"
#include "onnx2lite/passes/quantize/weights.hpp"
#include "onnx2lite/primitives/softmax.hpp"
#include "onnx2lite/primitives/window.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Copies only if the elements do not already lie so.
inline Span<const float> floats_in(Arena& arena, const Constant& constant) {
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(constant.bytes) % alignof(float) == 0;
  if (constant.lies_as(Type::Float32) && is_aligned && constant.size() <= INT_MAX)
    return {reinterpret_cast<const float*>(constant.bytes), static_cast<int>(constant.size())};
  const Span<float> copy = new_floats(arena, constant.size());
  read(constant, 0, array_of(copy));
  return copy;
}

namespace interpreter {

struct KernelCall : Evaluation {
  Span<const Panels> packed;  ///< The weights of each group, if they are known beforehand.
  Span<float> out;

  const float* floats(int operand) const { return floats_in(arena, *operands[operand]).data(); }
  const float* broadcast(int operand, const Shape& to) const {
    return floats_in(arena, *broadcast_walk(arena, *operands[operand], shape(operand), to)).data();
  }
  int64_t channels() const { return result().shape.back().number(); }
};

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

  /// The image's pixel under a cell of the window; -1 in the padding.
  int64_t source(int64_t pixel, int64_t tap) const {
    const int64_t y = pixel / count[1] % count[0] * slides[0].stride +
                      tap / slides[1].kernel * slides[0].dilation - slides[0].before.number();
    const int64_t x = pixel % count[1] * slides[1].stride +
                      tap % slides[1].kernel * slides[1].dilation - slides[1].before.number();
    return y < 0 || y >= size[0] || x < 0 || x >= size[1]
               ? -1
               : (pixel / (count[0] * count[1]) * size[0] + y) * size[1] + x;
  }

  int64_t batch;
  int64_t size[2] = {};
  int64_t count[2] = {};  ///< Of its positions.
  Slide slides[2];
};

inline bool has_panels(const Node& node) {
  return weighted(node) && !node.is(Builtin::DepthwiseConv2D);
}

/// One for each group of a node with weights.
inline Span<Panels> pack_weights(Arena& arena, const Node& node, const float* weights) {
  const Shape& shape = node.weights().shape();
  const bool is_transposed = node.is(Builtin::TransposeConv);
  const int64_t groups =
      node.is(Builtin::Conv2D) ? node.data().dim(3).number() / shape[3].number() : 1;
  const int64_t depth = (is_transposed ? shape[3] : product(shape.from(1))).number();
  const int64_t columns = product(shape).number() / depth / groups;
  const Span<Panels> panels = arena.array<Panels>(groups);
  for (int64_t g = 0; g < groups; ++g)
    panels[g] = pack(arena, weights + g * columns * depth, columns, depth, depth, 1);
  return panels;
}

inline void convolve(const KernelCall& e) {
  const Span<const Panels> groups = e.packed;
  constexpr int64_t kRows = 64;
  const SlidingWindow window(e.node, e.shape(0), e.result().shape);
  const float* x = e.floats(0);
  const int64_t width = e.shape(1)[3].number();
  const int64_t channels = e.channels();
  float* const patches = new_floats(e.arena, kRows * groups[0].depth).data();
  for (int64_t first = 0; first < window.pixels(); first += kRows) {
    const int64_t count = std::min(kRows, window.pixels() - first);
    for (int g = 0; g < groups.size(); ++g) {
      for (int64_t i = 0; i < count * window.taps(); ++i) {
        const int64_t source = window.source(first + i / window.taps(), i % window.taps());
        if (source < 0) {
          std::fill_n(patches + i * width, width, 0.0F);
        } else {
          std::copy_n(x + (source * groups.size() + g) * width, width, patches + i * width);
        }
      }
      multiply(patches, count, groups[g], &e.out[first * channels + g * groups[g].columns],
               channels);
    }
  }
}

inline void convolve_depthwise(const KernelCall& e) {
  const SlidingWindow window(e.node, e.shape(0), e.result().shape);
  const float* x = e.floats(0);
  const float* weights = e.floats(1);
  const int64_t inputs = e.shape(0)[3].number();
  const int64_t channels = e.channels();
  std::fill(e.out.begin(), e.out.end(), 0.0F);
  float* const repeated = new_floats(e.arena, channels).data();
  for (int64_t i = 0; i < window.pixels() * window.taps(); ++i) {
    const int64_t source = window.source(i / window.taps(), i % window.taps());
    if (source < 0) continue;
    for (int64_t c = 0; inputs != channels && c < channels; ++c)
      repeated[c] = x[source * inputs + c / (channels / inputs)];
    add_products(inputs == channels ? x + source * inputs : repeated,
                 weights + i % window.taps() * channels, channels,
                 &e.out[i / window.taps() * channels]);
  }
}

inline void convolve_transposed(const KernelCall& e) {
  const SlidingWindow window(e.node, e.result().shape, e.shape(2));
  const Panels& weights = e.packed[0];
  const int64_t channels = e.channels();
  std::fill(e.out.begin(), e.out.end(), 0.0F);
  float* const terms = new_floats(e.arena, window.pixels() * weights.columns).data();
  multiply(e.floats(2), window.pixels(), weights, terms, weights.columns);
  for (int64_t i = 0; i < window.pixels() * window.taps(); ++i) {
    const int64_t target = window.source(i / window.taps(), i % window.taps());
    for (int64_t c = 0; target >= 0 && c < channels; ++c)
      e.out[target * channels + c] +=
          terms[(i / window.taps() * channels + c) * window.taps() + i % window.taps()];
  }
}

inline void multiply_rows(const KernelCall& e) {
  multiply(e.floats(0), e.out.size() / e.channels(), e.packed[0], e.out.data(), e.channels());
}

inline void multiply_batches(const KernelCall& e) {
  const Shape& shape = e.result().shape;
  const int batch = shape.size() - 2;
  const int64_t rows = shape[batch].number();
  const int64_t columns = shape.back().number();
  const int64_t depth = e.shape(0).back().number();
  const float* a = e.broadcast(0, shape.first(batch) + e.shape(0).from(batch));
  const float* b = e.broadcast(1, shape.first(batch) + e.shape(1).from(batch));
  const bool is_adjoint = e.node.option(option::kAdjY) != 0;
  for (int64_t i = 0; i < product(shape.first(batch)).number(); ++i) {
    multiply(a + i * rows * depth, rows,
             pack(e.arena, b + i * depth * columns, columns, depth, is_adjoint ? depth : 1,
                  is_adjoint ? 1 : columns),
             &e.out[i * rows * columns], columns);
  }
}

inline void pool(const KernelCall& e) {
  const SlidingWindow window(e.node, e.shape(0), e.result().shape);
  const float* x = e.floats(0);
  const int64_t channels = e.shape(0)[3].number();
  const bool is_max = e.node.is(Builtin::MaxPool2D);
  for (int64_t pixel = 0; pixel < window.pixels(); ++pixel) {
    float* const out = &e.out[pixel * channels];
    float cells = 0;
    for (int64_t tap = 0; tap < window.taps(); ++tap) {
      const int64_t source = window.source(pixel, tap);
      if (source < 0) continue;
      const float* cell = x + source * channels;
      if (cells == 0) std::copy_n(cell, channels, out);
      for (int64_t c = 0; cells > 0 && c < channels; ++c)
        out[c] = is_max ? std::max(out[c], cell[c]) : out[c] + cell[c];
      ++cells;
    }
    for (int64_t c = 0; !is_max && c < channels; ++c) out[c] /= cells;
  }
}

inline void resize(const KernelCall& e) {
  const Shape& from = e.shape(0);
  const Shape& to = e.result().shape;
  const int64_t channels = to[3].number();
  const int64_t less = e.node.option(option::kAlignCorners).integer();
  const double half = e.node.option(option::kHalfPixelCenters).integer() / 2.0;
  const auto position = [&](int axis, int64_t i) {
    const double at = (static_cast<double>(i % to[axis].number()) + half) *
                      static_cast<double>(from[axis].number() - less) /
                      static_cast<double>(std::max<int64_t>(to[axis].number() - less, 1));
    const double nearest = less != 0 ? std::round(at) : std::floor(at);
    return std::clamp(e.node.is(Builtin::ResizeBilinear) ? at - half : nearest, 0.0,
                      static_cast<double>(from[axis].number() - 1));
  };
  const float* x = e.floats(0);
  std::fill(e.out.begin(), e.out.end(), 0.0F);
  float* const shares = new_floats(e.arena, channels).data();
  for (int64_t pixel = 0; pixel < product(to.first(3)).number(); ++pixel) {
    const double at[] = {position(1, pixel / to[2].number()), position(2, pixel)};
    for (int corner = 0; corner < 4; ++corner) {
      const double y = std::floor(at[0]) + (corner >> 1);
      const double column = std::floor(at[1]) + (corner & 1);
      const double share = (1 - std::fabs(y - at[0])) * (1 - std::fabs(column - at[1]));
      if (share <= 0) continue;
      std::fill_n(shares, channels, static_cast<float>(share));
      const int64_t row = pixel / (to[1] * to[2]).number() * from[1].number() + truncate(y);
      add_products(x + (row * from[2].number() + truncate(column)) * channels, shares, channels,
                   &e.out[pixel * channels]);
    }
  }
}

inline void normalize_rows(const KernelCall& e) {
  const int64_t length = e.channels();
  const float* x = e.floats(0);
  for (float* y = e.out.begin(); y != e.out.end(); x += length, y += length) {
    double norm = 0;
    for (int64_t i = 0; i < length; ++i) norm = std::hypot(norm, double{x[i]});
    for (int64_t i = 0; i < length; ++i)
      y[i] = static_cast<float>(x[i] / std::max(norm, kLeastL2Norm));
  }
}

inline void look_up_rows(const KernelCall& e) {
  const Array positions = e.input(0);
  const auto width = static_cast<int>(e.shape(1)[1].number());
  for (int i = 0; i < positions.size(); ++i) {
    e.require_position(positions.integer(i), e.shape(1)[0].number());
    read(*e.operands[1], positions.integer(i) * width,
         array_of(e.out.from(i * width).first(width)));
  }
}

/// e^x within 2e-7, for x up to 87. Unlike the C library's, it is the same on every machine.
ONNX2LITE_UNFUSED_FUNCTION inline void exponentiate(float* x, int64_t count) {
  ONNX2LITE_UNFUSED_BLOCK
  constexpr float kShift = 0x1.8p23F + 127;  // Leaves the biased exponent in the lowest bits.
  for (int64_t i = 0; i < count; ++i) {
    const float clamped = std::min(std::max(x[i], -87.0F), 87.0F);
    const float shifted = clamped * 1.44269504F + kShift;
    const float twos = shifted - kShift;
    const float rest = clamped - twos * 0.693359375F + twos * 2.12194440e-4F;
    float series = 1.0F / 720;
    for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F})
      series = series * rest + term;
    x[i] = series * bits_as<float>(bits_as<uint32_t>(shifted) << 23);
  }
}

inline void apply_logistic(const KernelCall& e) {
  const float* x = e.floats(0);
  std::transform(x, x + e.out.size(), e.out.begin(), std::negate<>());
  exponentiate(e.out.data(), e.out.size());
  for (float& y : e.out) y = 1 / (1 + y);
}

inline void apply_softmax(const KernelCall& e) {
  const int64_t length = e.channels();
  const float* x = e.floats(0);
  for (float* y = e.out.begin(); y != e.out.end(); x += length, y += length) {
    const float peak = *std::max_element(x, x + length);
    for (int64_t i = 0; i < length; ++i) y[i] = x[i] - peak;
    exponentiate(y, length);
    const auto total = static_cast<float>(std::accumulate(y, y + length, 0.0));
    if (e.node.is(Builtin::Softmax)) {
      for (int64_t i = 0; i < length; ++i) y[i] /= total;
      continue;
    }
    const auto logarithm = static_cast<float>(std::log(double{total}));
    for (int64_t i = 0; i < length; ++i) y[i] = x[i] - peak - logarithm;
  }
}

/// A node with one operand combines that with itself.
template <class Combine>
void combine(const KernelCall& e) {
  const float* a = e.broadcast(0, e.result().shape);
  const float* b = e.broadcast(e.operands.size() - 1, e.result().shape);
  std::transform(a, a + e.out.size(), b, e.out.begin(), Combine());
}

inline constexpr std::pair<Builtin, void (*)(const KernelCall&)> kFastKernels[] = {
    {Builtin::Add, combine<std::plus<>>},
    {Builtin::Sub, combine<std::minus<>>},
    {Builtin::Mul, combine<std::multiplies<>>},
    {Builtin::Square, combine<std::multiplies<>>},
    {Builtin::Logistic, apply_logistic},
    {Builtin::Softmax, apply_softmax},
    {Builtin::LogSoftmax, apply_softmax},
    {Builtin::L2Normalization, normalize_rows},
    {Builtin::EmbeddingLookup, look_up_rows},
    {Builtin::Conv2D, convolve},
    {Builtin::DepthwiseConv2D, convolve_depthwise},
    {Builtin::TransposeConv, convolve_transposed},
    {Builtin::FullyConnected, multiply_rows},
    {Builtin::BatchMatMul, multiply_batches},
    {Builtin::MaxPool2D, pool},
    {Builtin::AveragePool2D, pool},
    {Builtin::ResizeBilinear, resize},
    {Builtin::ResizeNearestNeighbor, resize}};

/// Null if no kernel here takes the node. `packed` may be empty.
inline const Constant* evaluate_fast(const Evaluation& evaluation, Span<const Panels> packed) {
  const Node& node = evaluation.node;
  const auto* kernel = std::find_if(std::begin(kFastKernels), std::end(kFastKernels),
                                    [&](const auto& entry) { return node.is(entry.first); });
  if (kernel == std::end(kFastKernels) || node.output().type() != Type::Float32) return nullptr;
  KernelCall e{evaluation, packed, new_floats(evaluation.arena, node.output().size().number())};
  const std::optional<Weighted> at = weighted(node);
  if (packed.empty() && has_panels(node)) e.packed = pack_weights(e.arena, node, e.floats(1));
  kernel->second(e);
  if (at && node.input(at->bias)) {
    const float* bias = e.floats(at->bias);
    const int64_t channels = e.channels();
    for (float* y = e.out.begin(); y != e.out.end(); y += channels)
      std::transform(y, y + channels, bias, y, std::plus<>());
  }
  return e.finish(array_of(e.out));
}

}  // namespace interpreter
ONNX2LITE_DETAIL_END
