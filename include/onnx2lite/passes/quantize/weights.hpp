// Constants as the integers that kernels take.
#pragma once

#include "onnx2lite/primitives/quantize.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Adding this to a float leaves no bits after the point, so the sum rounds as QuantizeLinear does.
inline constexpr float kRoundingAddend = 0x1.8p23F;

inline constexpr float kLeastWeightScale = 1e-12F;

inline Array array_of(Span<const float> floats) {
  return {Type::Float32, floats.size(), reinterpret_cast<const uint8_t*>(floats.data())};
}

inline bool is_symmetric(Value integers) {
  return all_of(integers->quantization->zero_points, [](int32_t zero) { return zero == 0; });
}

/// The integers of an encoded constant as int8 or uint8, if its scales vary along `axis` at most.
inline Value stored_integers(Value x, int axis, Type type = Type::Int8) {
  if (!is_encoded(x) || x->packing) return {};
  Graph& graph = x.graph();
  const ConstantView view(graph.arena, *x->constant, x.shape());
  const Constant& cut = *view.finish();
  if (!cut.scales || !view.scales_only_along(axis)) return {};
  const auto shift = static_cast<int32_t>(lowest_integer(type) - lowest_integer(cut.stored));
  const int64_t count = view.scales_only_along(-1) ? 1 : x.dim(axis).number();
  const Span<float> scales = graph.arena.array<float>(count);
  const Span<int32_t> zero_points = graph.arena.array<int32_t>(count);
  for (int i = 0; i < count; ++i) {
    scales[i] = view.scale_at(axis, i);
    zero_points[i] = view.zero_point_at(axis, i) + shift;
    if (!(scales[i] > 0) || !std::isnormal(scales[i])) return {};
  }
  Constant raw = cut.raw();
  if (shift != 0) {
    const Array bytes = Array::allocate(graph.arena, cut.stored, raw.size());
    read(raw, 0, bytes);
    std::for_each(bytes.at(0), bytes.at(bytes.size()), [](uint8_t& byte) { byte ^= 0x80; });
    raw = *constant_of(graph.arena, {type, bytes.size(), bytes.bytes()});
  }
  return constant(
      graph,
      {type, x.shape(), graph.arena.make(Quantization{scales, zero_points, std::max(axis, 0)})},
      raw);
}

/// The same integers with a scale for each position of an axis.
inline Value with_scales(Value integers, int axis, FunctionRef<float(int)> scale_at) {
  Graph& graph = integers.graph();
  const Span<float> scales = graph.arena.array<float>(integers.dim(axis).number());
  for (int i = 0; i < scales.size(); ++i) scales[i] = scale_at(i);
  const Quantization quantization{scales, graph.arena.array<int32_t>(scales.size()), axis};
  return constant(graph, {integers.type(), integers.shape(), graph.arena.make(quantization)},
                  *integers->constant);
}

inline float channel_scale(Value integers, int64_t channel) {
  return integers->quantization->scales[channel % integers->quantization->scales.size()];
}

/// Kernels on 8 bits sum a channel's products and its bias in int32 (reference/integer_ops/conv.h,
/// portable_tensor_utils.cc). The inputs span 255 steps, and their zero point is among those.
inline bool may_overflow_int32(Value weights, int axis, Value bias = {}) {
  const int64_t channels = weights.dim(axis).number();
  const Array addends = bias ? elements(bias) : Array();
  int64_t room = INT32_MAX;
  for (int64_t i = 0; i < addends.size(); ++i)
    room = std::min(room, INT32_MAX - std::abs(addends.integer(i)));
  const int64_t most_steps = room / 255;
  if (product(weights.shape().without(axis)).number() * 255 <= most_steps) return false;
  const Array integers = elements(weights);
  const int64_t run = product(weights.shape().from(axis + 1)).number();
  const Span<int64_t> positive = weights.graph().arena.array<int64_t>(channels);
  const Span<int64_t> negative = weights.graph().arena.array<int64_t>(channels);
  for (int64_t i = 0; i < integers.size(); ++i) {
    const int64_t steps = integers.integer(i) - zero_point_of(weights);
    int64_t& sum = (steps > 0 ? positive : negative)[i / run % channels];
    sum += std::abs(steps);
    if (sum > most_steps) return true;
  }
  return false;
}

/// Symmetric int8 weights for ones that may have zero points.
struct SymmetricWeights {
  Value integers;
  Span<const int> clipped_channels;  ///< Those in which some weights did not fit.
};

/// Subtracts the zero points from the int8 weights of stored_integers(), and clips at `lowest`.
inline SymmetricWeights symmetrized(Value integers, int axis, int lowest) {
  Graph& graph = integers.graph();
  const Array given = elements(integers);
  const bool has_lowest =
      std::find(given.at(0), given.at(given.size()), uint8_t{0x80}) != given.at(given.size());
  if (is_symmetric(integers) && (lowest == INT8_MIN || !has_lowest)) return {integers, {}};
  const Span<const int32_t> zeros = integers->quantization->zero_points;
  const int64_t run = product(integers.shape().from(axis + 1)).number();
  const Span<bool> is_cut = graph.arena.array<bool>(integers.dim(axis).number());
  const Array result = Array::allocate(graph.arena, Type::Int8, given.size());
  const uint8_t* from = given.at(0);
  uint8_t* to = result.at(0);
  for (int64_t first = 0; first < given.size(); first += run) {
    const int64_t channel = first / run % is_cut.size();
    const int32_t zero = zeros[channel % zeros.size()];
    for (int64_t i = 0; i < run; ++i) {
      const int32_t steps = load<std::int8_t>(from++) - zero;
      const int32_t kept = std::clamp<int32_t>(steps, lowest, INT8_MAX);
      if (kept != steps) is_cut[channel] = true;
      *to++ = static_cast<uint8_t>(kept);
    }
  }
  Vector<int> cut(graph.arena);
  for (int channel = 0; channel < is_cut.size(); ++channel) {
    if (is_cut[channel]) cut.push_back(channel);
  }
  Quantization symmetric = *integers->quantization;
  symmetric.zero_points = graph.arena.array<int32_t>(zeros.size());
  return {constant(graph, {Type::Int8, integers.shape(), graph.arena.make(symmetric)},
                   *constant_of(graph.arena, result)),
          cut};
}

/// A view may repeat a few numbers any number of times.
inline void require_few_repeats(Value x) {
  Graph& graph = x.graph();
  if (static_cast<uint64_t>(x.size().number()) >
      graph.options().limits.folded_bytes / sizeof(float) + 4 * graph.conversion.model_bytes) {
    refuse(graph.arena, ErrorCode::LimitExceeded,
           {"quantizing a constant of ", x.shape(), " would take more than Limits::folded_bytes"});
  }
}

/// Visits the elements of a constant in pieces.
inline void for_each_piece(Value x, FunctionRef<void(int64_t, Span<const float>)> visit) {
  // Several rows at once let a transposed view use its cache lines in full.
  constexpr int64_t kPiece = 16384;
  const int64_t size = x.size().number();
  require_few_repeats(x);
  const Span<float> piece = x.graph().arena.array<float>(std::min({size, kPiece, size / 32 + 256}));
  for (int64_t first = 0; first < size; first += piece.size()) {
    const auto filled =
        piece.first(static_cast<int>(std::min<int64_t>(piece.size(), size - first)));
    read(*x->constant, first, array_of(filled));
    visit(first, filled);
  }
}

/// Visits the elements of a constant with their position along an axis.
template <class Visit>
void for_each_weight(Value x, int axis, Visit visit) {
  const int64_t run = product(x.shape().from(axis + 1)).number();
  const int64_t channels = x.dim(axis).number();
  for_each_piece(x, [&](int64_t first, Span<const float> piece) {
    int64_t channel = first / run % channels;
    int64_t in_run = first % run;
    for (int i = 0; i < piece.size(); ++i) {
      visit(first + i, channel, piece[i]);
      if (++in_run < run) continue;
      in_run = 0;
      channel = channel + 1 == channels ? 0 : channel + 1;
    }
  });
}

/// Rounds weights to int8 with a scale for each position of an axis, none below `least`. Encoded
/// weights keep the size of their steps, and so their integers, where they fit from `lowest` on.
inline Value rounded_weights(Value x, int axis, Span<const float> least = {}, float lowest = -127) {
  Graph& graph = x.graph();
  const Span<float> scales = graph.arena.array<float>(x.dim(axis).number());
  const Span<float> highest = graph.arena.array<float>(scales.size());
  for_each_weight(x, axis, [&](int64_t, int64_t channel, float weight) {
    scales[channel] = std::max(scales[channel], std::fabs(weight));
    highest[channel] = std::max(highest[channel], weight);
  });
  const ConstantView view(graph.arena, *x->constant, x.shape());
  for (int i = 0; i < scales.size(); ++i) {
    require(graph, std::isfinite(scales[i]), {"infinite weights cannot be quantized"});
    const float old =
        is_encoded(x) && view.scales_only_along(axis) ? std::fabs(view.scale_at(axis, i)) : 0;
    const bool fits = highest[i] <= old * 127.25F && scales[i] <= old * (0.25F - lowest);
    scales[i] =
        std::max({fits ? old : scales[i] / 127, least.empty() ? 0 : least[i], kLeastWeightScale});
  }
  const Array integers = Array::allocate(graph.arena, Type::Int8, x.size().number());
  uint8_t* const bytes = integers.at(0);
  for_each_weight(x, axis, [&](int64_t i, int64_t channel, float weight) {
    const float sum = std::clamp(weight / scales[channel], lowest, 127.0F) + kRoundingAddend;
    bytes[i] = static_cast<uint8_t>(bits_as<uint32_t>(sum));
  });
  return with_scales(constant(graph, Type::Int8, x.shape(), integers), axis,
                     [&](int i) { return scales[i]; });
}

ONNX2LITE_DETAIL_END
