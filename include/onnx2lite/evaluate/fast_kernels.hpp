// Evaluators for the primitives that folding leaves alone. Only calibration links them.
#pragma once

#include "onnx2lite/evaluate/product.hpp"
#include "onnx2lite/ir/emit.hpp"
#include "onnx2lite/primitives/convolution.hpp"
#include "onnx2lite/primitives/matmul.hpp"
#include "onnx2lite/primitives/pooling.hpp"
#include "onnx2lite/primitives/resize.hpp"
#include "onnx2lite/primitives/softmax.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace interpreter {

/// Of an array that you have allocated.
inline float* floats_of(const Array& array) { return reinterpret_cast<float*>(array.at(0)); }

inline const float* aligned_floats(Arena& arena, const Array& array) {
  if (reinterpret_cast<std::uintptr_t>(array.bytes()) % alignof(float) == 0)
    return floats_of(array);
  const Array aligned = Array::allocate(arena, Type::Float32, array.size());
  aligned.copy_from(0, array, 0, array.size());
  return floats_of(aligned);
}

inline const float* floats(const Evaluation& e, int operand) {
  return aligned_floats(e.arena, e.input(operand, Type::Float32));
}

/// A window that slides over `image` and gives one pixel of `positions` at each place.
struct Sweep {
  Sweep(const Node& node, const Shape& image, const Shape& positions, int64_t height, int64_t width)
      : pixels(product(positions.first(3)).number()) {
    for (int i = 0; i < 2; ++i) {
      size[i] = image[1 + i].number();
      count[i] = positions[1 + i].number();
      slides[i] = {
          i == 0 ? height : width,
          node.option(i == 0 ? option::kStrideH : option::kStrideW).integer(),
          std::max(node.option(i == 0 ? option::kDilationH : option::kDilationW).integer(), 1)};
      if (node.option(option::kPadding) == Padding::Same)
        slides[i] = slides[i].padded_same(size[i]);
    }
  }

  /// That of a convolution over an image.
  static Sweep over(const Node& node, const Shape& image) {
    Sweep sweep(node, image, image, node.weights().dim(1).number(), node.weights().dim(2).number());
    for (int i = 0; i < 2; ++i) sweep.count[i] = sweep.slides[i].positions(sweep.size[i]).number();
    sweep.pixels = image[0].number() * sweep.count[0] * sweep.count[1];
    return sweep;
  }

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

  int64_t pixels;
  int64_t size[2] = {};
  int64_t count[2] = {};
  Slide slides[2];
};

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

inline void convolve(const Evaluation& e, Span<const Panels> groups, float* out) {
  constexpr int64_t kRows = 64;
  const Sweep sweep(e.node, e.shape(0), e.result().shape, e.shape(1)[1].number(),
                    e.shape(1)[2].number());
  const float* x = floats(e, 0);
  const int64_t width = e.shape(1)[3].number();
  const int64_t channels = e.result().shape[3].number();
  float* const patches = allocate_floats(e.arena, kRows * groups[0].depth);
  for (int64_t first = 0; first < sweep.pixels; first += kRows) {
    const int64_t count = std::min(kRows, sweep.pixels - first);
    for (int g = 0; g < groups.size(); ++g) {
      for (int64_t i = 0; i < count * sweep.taps(); ++i) {
        const int64_t source = sweep.source(first + i / sweep.taps(), i % sweep.taps());
        if (source < 0) {
          std::fill_n(patches + i * width, width, 0.0F);
        } else {
          std::copy_n(x + (source * groups.size() + g) * width, width, patches + i * width);
        }
      }
      multiply(patches, count, groups[g], out + first * channels + g * groups[g].columns, channels);
    }
  }
}

inline void convolve_depthwise(const Evaluation& e, float* out) {
  const Sweep sweep(e.node, e.shape(0), e.result().shape, e.shape(1)[1].number(),
                    e.shape(1)[2].number());
  const float* x = floats(e, 0);
  const float* weights = floats(e, 1);
  const int64_t inputs = e.shape(0)[3].number();
  const int64_t channels = e.result().shape[3].number();
  float* const repeated = allocate_floats(e.arena, channels);
  for (int64_t i = 0; i < sweep.pixels * sweep.taps(); ++i) {
    const int64_t source = sweep.source(i / sweep.taps(), i % sweep.taps());
    if (source < 0) continue;
    for (int64_t c = 0; inputs != channels && c < channels; ++c)
      repeated[c] = x[source * inputs + c / (channels / inputs)];
    add_products(inputs == channels ? x + source * inputs : repeated,
                 weights + i % sweep.taps() * channels, channels,
                 out + i / sweep.taps() * channels);
  }
}

inline void convolve_transposed(const Evaluation& e, const Panels& weights, float* out) {
  const Sweep sweep(e.node, e.result().shape, e.shape(2), e.shape(1)[1].number(),
                    e.shape(1)[2].number());
  const int64_t channels = e.result().shape[3].number();
  float* const terms = allocate_floats(e.arena, sweep.pixels * weights.columns);
  multiply(floats(e, 2), sweep.pixels, weights, terms, weights.columns);
  for (int64_t i = 0; i < sweep.pixels * sweep.taps(); ++i) {
    const int64_t target = sweep.source(i / sweep.taps(), i % sweep.taps());
    for (int64_t c = 0; target >= 0 && c < channels; ++c)
      out[target * channels + c] +=
          terms[(i / sweep.taps() * channels + c) * sweep.taps() + i % sweep.taps()];
  }
}

inline void multiply_batches(const Evaluation& e, float* out) {
  const Shape& shape = e.result().shape;
  const int batch = shape.size() - 2;
  const int64_t rows = shape[batch].number();
  const int64_t columns = shape.back().number();
  const int64_t depth = e.shape(0).back().number();
  const Constant* whole[2];
  for (int i = 0; i < 2; ++i)
    whole[i] = broadcast_walk(e.arena, *e.operands[i], e.shape(i),
                              shape.first(batch) + e.shape(i).from(batch));
  const Evaluation broadcast{e.arena, e.node, {whole, 2}};
  const float* a = floats(broadcast, 0);
  const float* b = floats(broadcast, 1);
  const bool is_adjoint = e.node.option(option::kAdjY) != 0;
  for (int64_t i = 0; i < product(shape.first(batch)).number(); ++i) {
    multiply(a + i * rows * depth, rows,
             pack(e.arena, b + i * depth * columns, columns, depth, is_adjoint ? depth : 1,
                  is_adjoint ? 1 : columns),
             out + i * rows * columns, columns);
  }
}

inline void pool(const Evaluation& e, float* out) {
  const Sweep sweep(e.node, e.shape(0), e.result().shape, e.node.option(option::kFilterH).integer(),
                    e.node.option(option::kFilterW).integer());
  const float* x = floats(e, 0);
  const int64_t channels = e.shape(0)[3].number();
  const bool is_max = e.node.is(Builtin::MaxPool2D);
  for (int64_t pixel = 0; pixel < sweep.pixels; ++pixel, out += channels) {
    float cells = 0;
    for (int64_t tap = 0; tap < sweep.taps(); ++tap) {
      const int64_t source = sweep.source(pixel, tap);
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

inline void resize(const Evaluation& e, float* out) {
  const Shape& from = e.shape(0);
  const Shape& to = e.result().shape;
  const int64_t channels = to[3].number();
  const int64_t less = e.node.option(option::kAlignCorners).integer();
  const double half = e.node.option(option::kHalfPixelCenters).integer() / 2.0;
  const auto place = [&](int axis, int64_t i) {
    const double at = (static_cast<double>(i % to[axis].number()) + half) *
                      static_cast<double>(from[axis].number() - less) /
                      static_cast<double>(std::max<int64_t>(to[axis].number() - less, 1));
    const double nearest = less != 0 ? std::round(at) : std::floor(at);
    return std::clamp(e.node.is(Builtin::ResizeBilinear) ? at - half : nearest, 0.0,
                      static_cast<double>(from[axis].number() - 1));
  };
  const float* x = floats(e, 0);
  float* const shares = allocate_floats(e.arena, channels);
  for (int64_t pixel = 0; pixel < product(to.first(3)).number(); ++pixel) {
    const double at[] = {place(1, pixel / to[2].number()), place(2, pixel)};
    for (int corner = 0; corner < 4; ++corner) {
      const double y = std::floor(at[0]) + (corner >> 1);
      const double column = std::floor(at[1]) + (corner & 1);
      const double share = (1 - std::fabs(y - at[0])) * (1 - std::fabs(column - at[1]));
      if (share <= 0) continue;
      std::fill_n(shares, channels, static_cast<float>(share));
      const int64_t row = pixel / (to[1] * to[2]).number() * from[1].number() + truncate(y);
      add_products(x + (row * from[2].number() + truncate(column)) * channels, shares, channels,
                   out + pixel * channels);
    }
  }
}

inline const Constant* evaluate_l2_normalization(const Evaluation& e) {
  const Array x = e.input(0);
  const Array result = e.allocate();
  reducing::for_each_lane(e.shape(0), e.shape(0).size() - 1, [&](const reducing::Lane& lane) {
    double norm = 0;
    for (int64_t i = 0; i < lane.length; ++i) norm = std::hypot(norm, x.real(lane[i]));
    for (int64_t i = 0; i < lane.length; ++i) {
      result.set_real(lane[i], x.real(lane[i]) / std::max(norm, kLeastL2Norm));
    }
  });
  return e.finish(result);
}

inline bool is_heavy(const Node& node) {
  return node.output().type() == Type::Float32 &&
         (weighted(node) ||
          contains(
              Span<const Builtin>({Builtin::BatchMatMul, Builtin::MaxPool2D, Builtin::AveragePool2D,
                                   Builtin::ResizeBilinear, Builtin::ResizeNearestNeighbor}),
              node.builtin()));
}

/// `packed` holds the weights if they are known beforehand.
inline const Constant* evaluate_heavy(const Evaluation& e, Span<const Panels> packed) {
  const Node& node = e.node;
  const Array result = e.allocate();
  float* const out = floats_of(result);
  std::fill_n(out, result.size(), 0.0F);
  const std::optional<Weighted> at = weighted(node);
  const int64_t channels = e.result().shape.back().number();
  if (at && packed.empty() && !node.is(Builtin::DepthwiseConv2D))
    packed = pack_weights(e.arena, node, floats(e, 1));
  switch (node.builtin()) {
    case Builtin::Conv2D:
      convolve(e, packed, out);
      break;
    case Builtin::DepthwiseConv2D:
      convolve_depthwise(e, out);
      break;
    case Builtin::TransposeConv:
      convolve_transposed(e, packed[0], out);
      break;
    case Builtin::FullyConnected:
      multiply(floats(e, 0), result.size() / channels, packed[0], out, channels);
      break;
    case Builtin::BatchMatMul:
      multiply_batches(e, out);
      break;
    case Builtin::MaxPool2D:
    case Builtin::AveragePool2D:
      pool(e, out);
      break;
    default:
      resize(e, out);
  }
  const float* bias = at && node.input(at->bias) ? floats(e, at->bias) : nullptr;
  for (int64_t first = 0; bias && first < result.size(); first += channels) {
    for (int64_t c = 0; c < channels; ++c) out[first + c] += bias[c];
  }
  return e.finish(result);
}

}  // namespace interpreter
ONNX2LITE_DETAIL_END
