// Looks up the rows of an embedding table that is stored in int8, with a scale for each row.
#pragma once

#include "onnx2lite/ir/tiles.hpp"
#include "onnx2lite/passes/quantize/exact_values.hpp"
#include "onnx2lite/passes/quantize/qparams.hpp"
#include "onnx2lite/passes/quantize/weights.hpp"
#include "onnx2lite/primitives/gather.hpp"

ONNX2LITE_DETAIL_BEGIN

inline bool looks_up_integers_above(const Node& node, double limit) {
  return looks_up_whole_numbers(node) && range_of_constant(node.data()).magnitude() > limit;
}

/// Whether it reads rows of floats from a constant, and those are no ids or counts. Nor do they
/// hold a mask, beside which all else in its row would round to 0.
inline bool looks_up_embeddings(const Node& node) {
  constexpr double kMildestMask = -1000;
  const Value table = node.is(Builtin::Gather) ? node.data() : Value();
  return table && table.is_constant() && table.type() == Type::Float32 && table.rank() >= 2 &&
         !looks_up_integers_above(node, 1) && !(range_of_weights(table).low <= kMildestMask);
}

inline Value row_scales(Value integers) {
  return tabulate(integers.graph(), Type::Float32, {integers.dim(integers->quantization->axis)},
                  [&](int64_t i) { return channel_scale(integers, i); });
}

/// What `lookup` gives, with `integers` for its table. GATHER ignores scales (kernels/gather.cc),
/// so those are looked up too.
inline Value rows_times_scales(const Node& lookup, Value integers) {
  const int axis = lookup.option(option::kAxis).integer();
  // Plain integers that the target does not take would be widened to int32.
  const bool is_plain = KernelLimits(lookup).takes(Type::Int8);
  const Quantization* steps = is_plain ? nullptr : per_tensor(lookup.graph().arena, 1, 0);
  const Value rows = gather(relabel(integers, steps), lookup.indices(), axis);
  const Value floats = is_plain ? cast(rows, Type::Float32) : dequantize(rows);
  return floats * along_axis(gather(row_scales(integers), lookup.indices(), 0), axis, rows.rank());
}

/// What covers the row scales in 8 bits.
inline QParams qparams_of_row_scales(Value integers) {
  const Span<const float> scales = integers->quantization->scales;
  const float largest = *std::max_element(scales.begin(), scales.end());
  return QParams::covering(integers.graph().arena, {0, largest}, Type::Int8);
}

/// Rounds a table with scales that 8 bits hold exactly.
inline Value rounded_for_integer_lookup(Value table, int axis) {
  const Value finest = rounded_weights(table, axis);
  const double step = qparams_of_row_scales(finest).scale();
  const Span<float> scales = table.graph().arena.copy(finest->quantization->scales);
  for (float& scale : scales)
    scale = static_cast<float>(step * std::min(std::ceil(scale / step), 255.0));
  return rounded_weights(table, axis, scales);
}

/// The same as rows_times_scales(), as a product that can run on integers of `type`.
inline Value quantized_rows_times_scales(const Node& lookup, Value integers, Type type) {
  Arena& arena = lookup.graph().arena;
  const int axis = lookup.option(option::kAxis).integer();
  const auto looked_up = [&](Value table, int along) {
    const Value rows = gather(table, lookup.indices(), along);
    if (type == Type::Int8) return rows;
    // 128 steps for each step of int8 keep every value, whatever the zero point.
    return quantize(rows, type, per_tensor(arena, scale_of(rows) / 128, 0));
  };
  const Value rows = looked_up(relabel(integers, per_tensor(arena, 1, 0)), axis);
  const Value scales = looked_up(
      quantize(row_scales(integers), Type::Int8, qparams_of_row_scales(integers).quantization), 0);
  const Value reals = dequantize(rows);
  return reals * dequantize(along_axis(scales, axis, rows.rank()));
}

ONNX2LITE_DETAIL_END
