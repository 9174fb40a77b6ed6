// Products and lookups with weights of 4 bits in blocks, as LiteRT's kernels take them.
#pragma once

#include "onnx2lite/passes/quantize/block_rounding.hpp"
#include "onnx2lite/passes/quantize/nibbles.hpp"
#include "onnx2lite/primitives/matmul.hpp"

ONNX2LITE_DETAIL_BEGIN

inline constexpr Primitive kEmbeddingLookup =
    describe(Builtin::EmbeddingLookup).with_roles(Role::Setting, Role::Setting);

namespace pack_weights {

/// The walk of an encoded matrix over [rows, blocks, block], or null if scales vary within blocks.
inline const Constant* in_blocks(Value x, int64_t block) {
  Arena& arena = x.graph().arena;
  if (block == 0) return nullptr;
  const ConstantView view(arena, *x->constant, {x.dim(0), x.dim(1).number() / block, block});
  Constant result = *view.finish();
  const Span<Stride> walk = arena.array<Stride>(3);
  for (int axis = 0; axis < 3; ++axis) {
    if (view.loops(axis).size() > 1) return nullptr;
    if (!view.loops(axis).empty()) walk[axis] = view.loops(axis)[0];
  }
  result.walk = walk;
  return result.scales && walk[2].scale_step == 0 ? arena.make(result) : nullptr;
}

inline int64_t common_block(Value x) {
  return std::gcd(x->constant->block_size(), x.dim(1).number());
}

/// A matrix as the kernels take it: with positive float16 scales, and without zero points, which
/// they ignore. It is (weights + the offset of each block) * the factor of each row.
struct KernelForm {
  Value weights;
  Value offsets;              ///< Null if all are 0.
  Value factors;              ///< Null if all are 1.
  Value column_factors = {};  ///< The input takes these on. Null if all are 1.

  int block() const { return weights->packing->block_size; }
};

/// A power of two that brings the scales of a row to where float16 keeps their bits.
inline float row_factor(const Constant& source, int64_t row) {
  float largest = 0;
  for (int64_t i = 0; i < source.walk[1].length; ++i)
    largest = std::max(
        largest,
        std::fabs(source.scales[row * source.walk[0].scale_step + i * source.walk[1].scale_step]));
  return largest == 0 || (largest >= 0x1p-12F && largest <= 0x1p8F)
             ? 1
             : std::ldexp(1.0F, std::ilogb(largest));
}

/// A negative scale flips the integers: s * q = |s| * (-1 - q) + |s|.
inline KernelForm kernel_form(Value x) {
  Graph& graph = x.graph();
  const int block = block_rounding::block_for(common_block(x));
  const Constant* source = in_blocks(x, block);
  if (!source || !source->is_sub_byte()) return {};
  const Stride rows = source->walk[0];
  const Stride blocks = source->walk[1];
  const Shape grid{rows.length, blocks.length};
  const Span<Recoding> recodings = graph.arena.array<Recoding>(rows.length * blocks.length);
  const Array scales = Array::allocate(graph.arena, Type::Float16, recodings.size());
  const Array offsets = Array::allocate(graph.arena, Type::Float16, recodings.size());
  const Value factors = tabulate(graph, Type::Float32, {rows.length},
                                 [&](int64_t row) { return row_factor(*source, row); });
  const Array factor_list = elements(factors);
  bool has_offsets = false;
  for (int i = 0; i < recodings.size(); ++i) {
    const int64_t at = i / blocks.length * rows.scale_step + i % blocks.length * blocks.scale_step;
    const int32_t zero = source->zero_points ? source->zero_points[at] : 0;
    // XNNPACK cuts a scale off behind 8 bits. Rounding it to those first halves the error.
    const double scale = float_from_bfloat(bfloat_from_float(source->scales[at])) /
                         factor_list.real(i / blocks.length);
    if (!std::isfinite(scale) || std::abs(zero) > 128) return {};
    const int flip = scale < 0 ? 1 : 0;
    const int sign = 1 - 2 * flip;
    const int32_t shift = nearest_shift(*source, zero + flip);
    // XNNPACK refuses a scale of 0.
    const bool vanishes = std::fabs(scale) < 0x1p-24;
    const int steps = vanishes ? 0 : sign * (shift - zero) + flip;
    recodings[i] = vanishes ? Recoding{0, 0}
                            : Recoding{static_cast<std::int8_t>(sign),
                                       static_cast<std::int8_t>(-sign * shift - flip)};
    scales.set_real(i, vanishes ? 1 : std::fabs(scale));
    offsets.set_real(i, steps * std::fabs(scale));
    has_offsets |= steps != 0;
  }

  Nibbles packing(graph.arena, *x->constant, recodings, block);
  packing.scales = &*constant(graph, {Type::Float16, grid}, *constant_of(graph.arena, scales));
  packing.block_size = block;
  const Value weights = new_tensor(graph, *x);
  weights->constant = x->constant;
  weights->packing = graph.arena.make(packing);
  return {weights,
          has_offsets ? constant(graph, {Type::Float32, grid}, *constant_of(graph.arena, offsets))
                      : Value(),
          is_all(factors, 1) ? Value() : factors};
}

inline Value product_with(const Node& node, const KernelForm& form) {
  const Value x = form.column_factors ? node.inputs[0] * form.column_factors : node.inputs[0];
  const Value bias = node.input(2);
  if (!form.offsets && !form.factors)
    return emit_like(node, {x, form.weights, bias}, *node.output());
  Value y = fully_connected(x, form.weights, form.factors ? Value() : bias);
  if (form.offsets) {
    const int last = x.rank() - 1;
    const Value blocks =
        reshape(x, x.shape().first(last) + Shape{form.offsets.dim(1), form.block()});
    y = y + fully_connected(squeeze(reduce_sum(blocks, {last + 1}), {last + 1}), form.offsets);
  }
  if (form.factors) y = bias ? y * form.factors + bias : y * form.factors;
  const Range bounds = bounds_of(node.activation());
  return clamp(y, bounds.low, bounds.high);
}

inline Value looked_up(const Node& node, Value table) {
  return emit(kEmbeddingLookup, {node.inputs[1], table}, {Type::Float32, node.output().shape()});
}

inline Value rows_of(const Node& node, const KernelForm& form) {
  const Value positions = node.inputs[1];
  Value y = looked_up(node, form.weights);
  if (form.offsets) {
    const Value blocks = reshape(y, {y.dim(0), form.offsets.dim(1), form.block()});
    y = reshape(blocks + unsqueeze(gather(form.offsets, positions, 0), 2), y.shape());
  }

  return form.factors ? y * unsqueeze(gather(form.factors, positions, 0), 1) : y;
}

/// Looks up the integers alone, and decodes those rows as ONNX does.
inline Value exact_rows(const Node& node) {
  const Value table = node.inputs[0];
  const Constant* source =
      table.dim(1).number() % 2 == 0 ? in_blocks(table, common_block(table)) : nullptr;
  if (!source) return {};
  const Decoding parts = decoding_of(table, *source, source->is_sub_byte());
  const Shape blocks = parts.integers.shape().with(0, node.output().dim(0));
  parts.integers->shape = table.shape();
  if (source->is_sub_byte()) parts.integers->quantization = per_tensor(node.graph().arena, 1, 0);
  const auto of_rows = [&](Value grid) {
    if (is_all(grid, 0)) return scalar_like(grid, 0);
    return grid.dim(0) == 1 ? grid : gather(grid, node.inputs[1], 0);
  };
  const Value integers = reshape(
      source->is_sub_byte() ? looked_up(node, parts.integers)
                            : cast(gather(parts.integers, node.inputs[1], 0), Type::Float32),
      blocks);
  return reshape((integers - of_rows(parts.zero_points)) * of_rows(parts.scales),
                 node.output().shape());
}

}  // namespace pack_weights

ONNX2LITE_DETAIL_END
