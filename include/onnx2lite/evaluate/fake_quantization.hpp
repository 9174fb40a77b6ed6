// Runs a quantized graph in floats. A quantized tensor is held as the reals that it stands for, and
// each kernel's result is rounded to its scale, which is within a step of what the kernel gives.
#pragma once

#include "onnx2lite/evaluate/fast_kernels.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace interpreter {

ONNX2LITE_UNFUSED_FUNCTION inline void fake_quantize(const float* x, int64_t count, float scale,
                                                     Range steps, float* out) {
  ONNX2LITE_UNFUSED_BLOCK
  const auto low = static_cast<float>(steps.low);
  const auto high = static_cast<float>(steps.high);
  simd::transform(x, count, out, [=](simd::Float4 real) {
    const simd::Float4 step =
        simd::min(simd::splat(high), simd::max(simd::splat(low), real / scale));
    return (step + kRoundingAddend - kRoundingAddend) * scale;
  });
}

/// The reals, rounded as the quantized tensor `like` is.
inline Array rounded_like(Arena& arena, const Constant& reals, Value like) {
  const Span<const float> x = floats_in(arena, reals);
  const Span<float> result = new_floats(arena, x.size());
  const Range steps{static_cast<double>(lowest_integer(like.type()) - zero_point_of(like)),
                    static_cast<double>(highest_integer(like.type()) - zero_point_of(like))};
  fake_quantize(x.data(), x.size(), scale_of(like), steps, result.data());
  return array_of(result);
}

/// A hybrid kernel rounds each row of its input `x` to 8 bits over the row's own range.
inline int64_t hybrid_row_length(const Node& node, Value x) {
  return (node.is(Builtin::FullyConnected) ? x.dim(-1) : product(x.shape().from(1))).number();
}

inline float hybrid_step(const float* row, int64_t length) {
  const auto [low, high] = std::minmax_element(row, row + length);
  return std::max((std::max(*high, 0.0F) - std::min(*low, 0.0F)) / 255, FLT_MIN);
}

inline Array rounded_by_rows(Arena& arena, const Constant& reals, int64_t length) {
  const Span<const float> x = floats_in(arena, reals);
  const Span<float> result = new_floats(arena, x.size());
  for (int64_t first = 0; first < x.size(); first += length)
    fake_quantize(&x[first], length, hybrid_step(&x[first], length), {-255, 255}, &result[first]);
  return array_of(result);
}

inline bool is_hybrid(const Node& node) {
  const std::optional<Weighted> at = weighted(node);
  return at && !is_quantized(node.inputs[at->data]) &&
         (is_quantized(node.inputs[at->weights]) || node.inputs[at->weights]->packing);
}

/// The integers of the quantized tensor `like`, from their reals.
inline Array integers_of(Arena& arena, const Array& reals, Value like) {
  const Array result = Array::allocate(arena, like.type(), reals.size());
  for (int64_t i = 0; i < result.size(); ++i)
    result.set_integer(
        i, quantized_number(reals.real(i), scale_of(like), zero_point_of(like), like.type()));
  return result;
}

/// The reals that some integers stand for in the quantized tensor `like`.
inline const Constant* reals_of(Arena& arena, const Constant& integers, const Shape& shape,
                                Value like) {
  const Quantization& quantization = *like->quantization;
  PerAxis<int64_t> steps = PerAxis<int64_t>::filled(shape.size(), 0);
  if (quantization.is_per_axis()) steps[quantization.axis] = 1;
  ConstantView view(arena, integers, shape);
  view.decode(quantization.scales.data(), quantization.zero_points.data(), steps);
  return view.finish();
}

/// What the 4-bit integers of the file stand for.
inline const Constant* unpacked(Arena& arena, Value x) {
  const Packing& packing = *x->packing;
  const int64_t size = x.size().number();
  const Span<uint8_t> bytes = arena.array<uint8_t>((size + 1) / 2);
  packing.fill(packing, 0, bytes);
  const Constant* integers = constant_of(arena, {Type::Int8, size, bytes.data()}, 4);
  if (!packing.scales) return integers;
  ConstantView view(arena, *integers, {size / packing.block_size, packing.block_size});
  view.decode(floats_in(arena, *packing.scales->constant).data(), nullptr, {1, 0});
  return view.finish();
}

}  // namespace interpreter

ONNX2LITE_DETAIL_END
