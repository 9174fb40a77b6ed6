// Float kernels for the primitives that networks spend their time in, and for those that folding
// leaves alone. Only calibration and the self-check link them.
#pragma once

#include "onnx2lite/evaluate/elementwise_kernels.hpp"
#include "onnx2lite/evaluate/reducing_kernels.hpp"
#include "onnx2lite/evaluate/window_kernels.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace interpreter {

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

inline void multiply_rows(const KernelCall& e) {
  multiply(e.floats(0), e.out.size() / e.channels(), e.packed[0], e.out.data(), e.channels());
}

inline void multiply_batches(const KernelCall& e) {
  const Shape& shape = e.result().shape();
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

inline void resize(const KernelCall& e) {
  const Shape& from = e.shape(0);
  const Shape& to = e.result().shape();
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
  for (int64_t pixel = 0; pixel < product(to.first(3)).number(); ++pixel) {
    const double at[] = {position(1, pixel / to[2].number()), position(2, pixel)};
    for (int corner = 0; corner < 4; ++corner) {
      const double y = std::floor(at[0]) + (corner >> 1);
      const double column = std::floor(at[1]) + (corner & 1);
      const double share = (1 - std::fabs(y - at[0])) * (1 - std::fabs(column - at[1]));
      if (share <= 0) continue;
      const int64_t row = pixel / (to[1] * to[2]).number() * from[1].number() + truncate(y);
      simd::add_multiple(x + (row * from[2].number() + truncate(column)) * channels,
                         static_cast<float>(share), channels, &e.out[pixel * channels]);
    }
  }
}

/// A row reaches from the last axis that is padded to the end.
inline void pad_rows(const KernelCall& e) {
  const Shape& from = e.shape(0);
  const Shape& to = e.result().shape();
  const Array widths = e.input(1);
  const auto before = [&](int axis) { return widths.integer(int64_t{2} * axis); };
  int last = from.size() - 1;
  while (last > 0 && from[last] == to[last] && before(last) == 0) --last;
  const int64_t cell = product(from.from(last + 1)).number();
  const int64_t width = to[last].number() * cell;
  const int64_t offset = before(last) * cell;
  const int64_t first = std::max<int64_t>(offset, 0);
  const int64_t length = std::min(offset + from[last].number() * cell, width) - first;
  std::fill(e.out.begin(), e.out.end(), e.operands.size() > 2 ? *e.floats(2) : 0.0F);
  const float* x = e.floats(0);
  for (int64_t row = 0; length > 0 && row < e.out.size() / width; ++row) {
    int64_t source = first - offset;
    int64_t step = from[last].number() * cell;
    int64_t rest = row;
    bool is_inside = true;
    for (int axis = last; is_inside && axis-- > 0; rest /= to[axis].number()) {
      const int64_t position = rest % to[axis].number() - before(axis);
      is_inside = position >= 0 && position < from[axis].number();
      source += position * step;
      step *= from[axis].number();
    }
    if (is_inside) std::copy_n(x + source, length, &e.out[row * width + first]);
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

using FastKernel = void (*)(const KernelCall&);

inline constexpr std::pair<Builtin, FastKernel> kFastKernels[] = {
    {Builtin::Add, combine<std::plus<>>},
    {Builtin::Sub, combine<std::minus<>>},
    {Builtin::Mul, combine<std::multiplies<>>},
    {Builtin::Square, combine<std::multiplies<>>},
    {Builtin::Div, combine<std::divides<>>},
    {Builtin::Relu, apply<rectified>},
    {Builtin::HardSwish, apply<hard_swished>},
    {Builtin::Logistic, apply<simd::logistic>},
    {Builtin::Tanh, apply<simd::tanh>},
    {Builtin::Gelu, apply_gelu},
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

inline FastKernel fast_kernel_for(const Node& node) {
  if (node.output().type() != Type::Float32) return nullptr;
  for (const auto& [builtin, kernel] : kFastKernels) {
    if (node.is(builtin)) return kernel;
  }
  if (is_any_of(node, {Builtin::Sum, Builtin::Mean}) && node.data().size() != 0 &&
      node.data().rank() == node.output().rank() &&
      reduces_adjacent_axes(node.data().shape(), node.output().shape()))
    return add_up;
  if (is_any_of(node, {Builtin::Pad, Builtin::PadV2}) && node.data().rank() > 0 &&
      node.data().size() != 0)
    return pad_rows;
  const bool has_rule =
      node.primitive->evaluate == pointwise::evaluate && node.data().type() == Type::Float32;
  return has_rule ? apply_element_rule : nullptr;
}

/// Null if no kernel here takes the node. `packed` may be empty.
inline const Constant* evaluate_fast(const Evaluation& evaluation, Span<const Panels> packed) {
  const Node& node = evaluation.node;
  const FastKernel kernel = fast_kernel_for(node);
  if (!kernel) return nullptr;
  KernelCall e{evaluation, packed, new_floats(evaluation.arena, node.output().size().number())};
  const std::optional<Weighted> at = weighted(node);
  if (packed.empty() && has_panels(node)) e.packed = pack_weights(e.arena, node, e.floats(1));
  kernel(e);
  if (at && node.input(at->bias)) {
    const float* bias = e.floats(at->bias);
    const int64_t channels = e.channels();
    for (float* y = e.out.begin(); y != e.out.end(); y += channels)
      simd::transform(y, bias, channels, y, std::plus<>());
  }
  return e.finish(array_of(e.out));
}

}  // namespace interpreter
ONNX2LITE_DETAIL_END
