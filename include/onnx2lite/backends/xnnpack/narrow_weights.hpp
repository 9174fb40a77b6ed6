// XNNPACK widens the 8-bit weights of a float layer once, packs them, and keeps both copies
// (xnnpack_delegate.cc, static_unpacked_data_). That takes more RAM than the float model does.
#pragma once

#include "onnx2lite/backends/xnnpack/attention.hpp"
#include "onnx2lite/passes/quantize/weights.hpp"
#include "onnx2lite/primitives/window.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace narrow_weights {
using namespace pattern;

inline Dim rows_of(Value x) { return product(x.shape().first(x.rank() - 1)); }

/// Whether a layer is a large matrix product, or one for each tap of its window.
inline bool is_large_products(const Node& node) {
  constexpr int64_t kLeastWeights = 1 << 16;
  constexpr int64_t kMostPixels = 4096;  // Else copies of the image take more RAM than is saved.
  const Value x = node.data();
  const Value weights = node.weights();
  if ((weights.dim(0) * weights.dim(-1)).number() < kLeastWeights) return false;
  if (node.is(Builtin::FullyConnected)) return x.rank() > 1 && x.rank() <= 4;
  if (!node.is(Builtin::Conv2D) || weights.dim(3) != x.dim(3)) return false;
  // XNNPACK takes no slice with steps.
  return !surely_less(kMostPixels, rows_of(x)) &&
         all_of(window_of(node), [](const Slide& slide) { return slide.stride == 1; });
}

/// Whether an open number of rows is mostly 1.
inline bool is_decoder(const Graph& graph) {
  return graph.conversion.has_own_cache || has_node(graph, [](const Node& node) {
           return node.is(Builtin::Softmax) && fast_attention::is_mostly_one_token(node.output());
         });
}

/// Weights with zero points take as long to widen as about so many rows take to multiply.
inline bool has_few_rows(Value x, bool is_in_decoder) {
  constexpr int64_t kFewRows = 16;
  Dim rows = rows_of(x);
  const auto has_its_batch = [&](Value input) {
    return input.rank() > 0 && !input.dim(0).is_known() && input.dim(0) == x.dim(0);
  };
  if (any_of(x.graph().main.inputs, has_its_batch)) rows = floor_div(rows, x.dim(0));
  return rows.is_known() ? rows.number() < kFewRows : is_in_decoder;
}

/// The int8 weights of a large float layer, if widening them in each call costs little time.
inline Value integers_of(const Node& node, bool is_in_decoder) {
  const Node* widening = weighted(node) ? node.weights().made_by(Builtin::Dequantize) : nullptr;
  const Value integers = widening ? widening->data() : Value();
  if (!integers || !integers.is_constant() || integers.type() != Type::Int8 ||
      !is_large_products(node))
    return {};
  const Quantization& quantization = *integers->quantization;
  if (quantization.is_per_axis() && quantization.axis != 0) return {};
  return is_symmetric(integers) || !has_few_rows(node.data(), is_in_decoder) ? integers : Value();
}

/// LiteRT runs each node in the first partition that has its operands (graph_info.cc), and so would
/// widen all weights at once. A shape that reads that of `x`, only to drop it, makes them wait.
inline Value shape_after(Value x, const Shape& shape) {
  Graph& graph = x.graph();
  const Value both = concat({dim_list(graph, shape), runtime_shape(x)}, 0);
  // Unlike SLICE, it is computed while LiteRT prepares.
  return emit(kStridedSlice,
              {both, dim_list(graph, {0}), dim_list(graph, {shape.size()}), dim_list(graph, {1})},
              {Type::Int32, {shape.size()}});
}

/// XNNPACK multiplies floats with int8 weights as they are if BATCH_MATMUL reads a DEQUANTIZE of
/// one scale and no zero point (subgraph.c, rewrite_dequant_bmm_at). Else it widens them into
/// memory that all layers share. The RESHAPE keeps the delegate from taking them for a constant.
inline Value product_with(Value x, Value integers, Value zero_points) {
  Graph& graph = x.graph();
  // The kernel starts anew on each matrix of a batch, so a fixed number of rows may be too few.
  if (x.dim(-2).is_known()) x = reshape(x, {rows_of(x), x.dim(-1)});
  const Shape shape = padded_to({integers.dim(0), integers.dim(-1)}, x.rank());
  const Value sizes = shape_after(x, shape);
  const Value weights = dequantize(emit_kept(
      new_node(graph, kReshape, {flatten(integers), sizes}, {shaped_like(integers, shape)})));
  return emit(kBatchMatMul, {x, zero_points ? weights - zero_points : weights},
              {x.type(), x.shape().with(x.rank() - 1, integers.dim(0))}, {{option::kAdjY, true}});
}

/// A convolution needs its weights beforehand, so it becomes a product for each tap.
inline Value sum_over_taps(const Node& node, Value x, Value integers, Value zero_points) {
  if (node.is(Builtin::FullyConnected)) return product_with(x, integers, zero_points);
  const Window window = window_of(node);
  const Value padded = padded_for(x, window);
  const Shape shape = node.output().shape().with(3, padded.dim(3));
  Value total;
  for (int64_t row = 0; row < window[0].kernel; ++row) {
    for (int64_t column = 0; column < window[1].kernel; ++column) {
      const Value cells =
          slice(padded, {0, row * window[0].dilation, column * window[1].dilation, 0}, shape);
      const Value tap =
          slice(integers, {0, row, column, 0}, {integers.dim(0), 1, 1, integers.dim(3)});
      const Value term = product_with(cells, tap, zero_points);
      total = total ? total + term : term;
    }
  }
  return total;
}

/// A power of two near the largest scale, and at most 1.
inline float common_scale(const Quantization& quantization) {
  const float largest = *std::max_element(quantization.scales.begin(), quantization.scales.end());
  return std::ldexp(1.0F, std::min(std::ilogb(largest), 0));
}

/// Scales are applied to the sums, by us for each channel or by XNNPACK's kernel. The input takes
/// their common part, which rounds nothing, so that the sums are about as large as the results.
inline Value layer_on(const Node& node, Value integers) {
  Graph& graph = node.graph();
  const Quantization& own = *integers->quantization;
  const Dim channels = integers.dim(0);
  const float unit = common_scale(own);
  Value zero_points;
  if (own.is_per_axis() && !is_symmetric(integers))
    zero_points = tabulate(graph, Type::Float32, {channels, 1},
                           [&](int64_t i) { return own.zero_points[i]; });
  integers = relabel(integers, own.is_per_axis() ? per_tensor(graph.arena, 1, 0)
                                                 : per_tensor(graph.arena, own.scales[0] / unit,
                                                              own.zero_points[0]));
  Value y = sum_over_taps(node, node.data() * unit, integers, zero_points);
  const auto scale_left = [&](int64_t i) { return own.scales[i] / unit; };
  if (own.is_per_axis()) y = y * tabulate(graph, Type::Float32, {channels}, scale_left);
  if (node.bias()) y = y + node.bias();
  const Range bounds = bounds_of(node.activation());
  return reshape(clamp(y, bounds.low, bounds.high), node.output().shape());
}

inline constexpr Rule kWidenInEachCall{
    "widen_in_each_call", "Keeps the 8-bit weights of large float layers at 8 bits in RAM",
    any_op().allowing(kFusedActivation | kKeptRoundings)};

inline void widen_in_each_call(Graph& graph) {
  // That saves 16 MB. Smaller models stay in the processor's cache, and would lose more time.
  constexpr int64_t kLeastSaved = 1 << 21;
  // The scaled input would underflow float16.
  if (may_compute_in_half(graph) || is_for_old_release(graph)) return;
  const bool is_in_decoder = is_decoder(graph);
  int64_t total = 0;
  int64_t largest = 0;  // The shared memory holds one matrix.
  for (const Node* node : graph.main.nodes) {
    const Value integers = integers_of(*node, is_in_decoder);
    if (!integers) continue;
    total += integers.size().number();
    largest = std::max(largest, (integers.dim(0) * integers.dim(-1)).number());
  }
  if (total - largest < kLeastSaved) return;
  rewrite(graph, [&](Node& node) {
    const Value integers = node.block == &graph.main ? integers_of(node, is_in_decoder) : Value();
    const auto product = [&](const Match&) { return layer_on(node, integers); };
    if (integers && try_rule(node, kWidenInEachCall, product)) count_pattern(graph);
  });
}

}  // namespace narrow_weights
ONNX2LITE_DETAIL_END
