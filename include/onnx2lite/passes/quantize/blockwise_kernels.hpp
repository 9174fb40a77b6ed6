// Dense layers and lookups with weights of 4 bits in blocks, as LiteRT's kernels take them.
#pragma once

#include "onnx2lite/passes/quantize/block_rounding.hpp"
#include "onnx2lite/passes/quantize/nibbles.hpp"
#include "onnx2lite/primitives/gather.hpp"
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

/// Where the scale and the zero point of a block are, in a constant of in_blocks().
inline int64_t scale_index(const Constant& source, int64_t row, int64_t block) {
  return row * source.walk[0].scale_step + block * source.walk[1].scale_step;
}

inline int64_t common_block(Value x) {
  return std::gcd(x->constant->block_size(), x.dim(1).number());
}

/// Keeps what lies after the first 8 bits of a scale within the range of float16.
inline constexpr double kRestGain = 128;

/// XNNPACK keeps 8 significant bits of a scale. Rounding to those halves the error, and truncating
/// leaves a rest of the same sign.
inline float bfloat_scale(float scale, bool truncates) {
  return float_from_bfloat(truncates ? static_cast<std::uint16_t>(bits_as<uint32_t>(scale) >> 16)
                                     : bfloat_from_float(scale));
}

/// A matrix as the kernels take it: with positive float16 scales, and without zero points, which
/// they ignore. It is (weights + the offset of each block) * the factor of each row.
struct KernelForm {
  Value weights;
  Value offsets;              ///< Null if all are 0.
  Value factors;              ///< Null if all are 1.
  Value column_factors = {};  ///< The input takes these on. Null if all are 1.
  /// The offsets meet the input as it is, and the weights meet it rounded. Large ones cancel most
  /// of the weights, but none of that error.
  bool has_large_offsets = false;
  /// The same integers under what their scales lack, times kRestGain. Null if that is nothing, or
  /// may be lost.
  Value rest_weights = {};
  Value whole_offsets = {};  ///< With those, the offsets under the whole scales.

  int block() const { return weights->packing->block_size; }
};

/// A power of two that brings the scales of a row to where float16 keeps their bits.
inline float row_factor(float largest_scale) {
  const bool fits = largest_scale == 0 || (largest_scale >= 0x1p-12F && largest_scale <= 0x1p8F);
  return fits ? 1 : std::ldexp(1.0F, std::ilogb(largest_scale));
}

inline float row_factor(const Constant& source, int64_t row) {
  float largest = 0;
  for (int64_t i = 0; i < source.walk[1].length; ++i)
    largest = std::max(largest, std::fabs(source.scales[scale_index(source, row, i)]));
  return row_factor(largest);
}

/// The least that float16 has. XNNPACK refuses a scale of 0, so a block below this gets zeros
/// and 1.
inline constexpr float kLeastScale = 0x1p-24F;

/// The integers of `x` as `packing` has them, under float16 `scales`.
template <class AnyPacking>
Value packed(Value x, AnyPacking packing, const Shape& scales_shape, const Array& scales) {
  Graph& graph = x.graph();
  packing.scales = &*constant(graph, Type::Float16, scales_shape, scales);
  const Value weights = new_tensor(graph, *x);
  weights->constant = x->constant;
  weights->packing = graph.arena.make(packing);
  return weights;
}

/// A negative scale flips the integers: s * q = |s| * (-1 - q) + |s|.
inline KernelForm kernel_form(Value x, bool keeps_scales) {
  constexpr int64_t kLargeOffset = 5;  // In steps of the weights, as a root mean square.
  Graph& graph = x.graph();
  const int block = block_rounding::block_for(common_block(x));
  const Constant* source = in_blocks(x, block);
  if (!source || !source->is_sub_byte()) return {};
  const int64_t rows = source->walk[0].length;
  const int64_t blocks = source->walk[1].length;
  const Shape scales_shape{rows, blocks};
  const Span<Recoding> recodings = graph.arena.array<Recoding>(rows * blocks);
  const Array scales = Array::allocate(graph.arena, Type::Float16, recodings.size());
  const Array offsets = Array::allocate(graph.arena, Type::Float16, recodings.size());
  const int rests = keeps_scales ? recodings.size() : 0;
  const Array rest_scales = Array::allocate(graph.arena, Type::Float16, rests);
  const Array whole_offsets = Array::allocate(graph.arena, Type::Float32, rests);
  bool has_rest = false;
  const Value factors =
      tabulate(graph, Type::Float32, {rows}, [&](int64_t row) { return row_factor(*source, row); });
  const Array factor_list = elements(factors);
  int64_t squared_steps = 0;
  for (int i = 0; i < recodings.size(); ++i) {
    const int64_t at = scale_index(*source, i / blocks, i % blocks);
    const int32_t zero = source->zero_points ? source->zero_points[at] : 0;
    const double factor = factor_list.real(i / blocks);
    const double scale = bfloat_scale(source->scales[at], keeps_scales) / factor;
    if (!std::isfinite(scale) || std::abs(zero) > 128) return {};
    const int flip = scale < 0 ? 1 : 0;
    const int sign = 1 - 2 * flip;
    const int32_t shift = nearest_shift(*source, zero + flip);
    const bool vanishes = std::fabs(scale) < kLeastScale;
    const int steps = vanishes ? 0 : sign * (shift - zero) + flip;
    recodings[i] = vanishes ? Recoding{0, 0}
                            : Recoding{static_cast<std::int8_t>(sign),
                                       static_cast<std::int8_t>(-sign * shift - flip)};
    scales.set_real(i, vanishes ? 1 : std::fabs(scale));
    offsets.set_real(i, steps * std::fabs(scale));
    squared_steps += int64_t{steps} * steps;
    if (!keeps_scales) continue;
    const double lacking = std::fabs(source->scales[at] / factor) - scales.real(i);
    has_rest |= lacking > 0;
    rest_scales.set_real(
        i, std::max(bfloat_scale(static_cast<float>(lacking * kRestGain), false), kLeastScale));
    whole_offsets.set_real(i, steps * (scales.real(i) + rest_scales.real(i) / kRestGain));
  }

  Nibbles packing(graph.arena, *x->constant, recodings, block);
  packing.block_size = block;
  const auto unless_zero = [&](const Array& numbers) {
    return squared_steps > 0 ? constant(graph, Type::Float32, scales_shape, numbers) : Value();
  };
  KernelForm form{packed(x, packing, scales_shape, scales), unless_zero(offsets),
                  is_all(factors, 1) ? Value() : factors};
  form.has_large_offsets = squared_steps > kLargeOffset * kLargeOffset * recodings.size();
  if (has_rest) {
    packing.original = form.weights->packing;
    form.rest_weights = packed(x, packing, scales_shape, rest_scales);
    form.whole_offsets = unless_zero(whole_offsets);
  }
  return form;
}

struct RoundedNibbles : Packing {
  explicit RoundedNibbles(const lazy_rounding::ToIntegers& given) : rounding(given) {
    block_size = rounding.block;
    fill = [](const Packing& self, int64_t first, Span<uint8_t> out) {
      static_cast<const RoundedNibbles&>(self).rounding.make_nibbles(first, int64_t{2} * out.size(),
                                                                     out.data());
    };
  }

  lazy_rounding::ToIntegers rounding;
};

/// The form of `x` / `divisors`, rounded to 4 bits. Only its scales are held in memory. The weights
/// are finite, and `block` divides their rows. Both lists have a number for each column, and may be
/// null.
inline KernelForm rounded_to_four_bits(Value x, int block, Value divisors, Value gain) {
  Graph& graph = x.graph();
  const TiledMatrix matrix(x);
  const auto columns = static_cast<int>(matrix.columns());
  const Span<float> column_factors = graph.arena.array<float>(matrix.columns() + Tile::kRun, 1);
  if (divisors) read(*(1 / divisors)->constant, 0, array_of(column_factors.first(columns)));
  const Span<std::uint16_t> scales = block_rounding::best_scales(x, block, column_factors, gain);
  const Span<float> row_factors = graph.arena.array<float>(matrix.rows());
  const int blocks = columns / block;
  for (int row = 0; row < row_factors.size(); ++row) {
    const Span<std::uint16_t> own = scales.from(row * blocks).first(blocks);
    // Positive floats are in the order of their bits.
    row_factors[row] = row_factor(float_from_bfloat(*std::max_element(own.begin(), own.end())));
    for (std::uint16_t& bits : own) {
      const float scale = float_from_bfloat(bits) / row_factors[row];
      bits = half_from_float(scale < kLeastScale ? 1 : scale);
    }
  }

  RoundedNibbles packing(
      {matrix, {-8, 7}, row_factors.data(), column_factors.data(), scales.data(), block});
  const Array halves(Type::Float16, scales.size(), reinterpret_cast<const uint8_t*>(scales.data()));
  const Constant* reals =
      made_by(graph.arena, lazy_rounding::ToRoundedReals{packing.rounding}, Type::Float32);
  const Value factors = constant(graph, Type::Float32, {x.dim(0)}, array_of(row_factors));
  return {packed(constant(graph, *x, *reals), packing, {x.dim(0), blocks}, halves),
          {},
          is_all(factors, 1) ? Value() : factors,
          divisors};
}

/// The kernel rounds each row of its input to 255 steps from the least to the largest element, with
/// 0 among them (AsymmetricQuantizeFloats, and XNNPACK's qd8). A row that lies on those steps
/// already loses nothing. What it leaves of `x` goes as a second row, whose steps are 255 times
/// finer.
inline Value dense_in_two_rows(Value x, Value weights, Value bias) {
  // Both ends of a row must round the same way. With a half, those of -a and a would not.
  constexpr double kRoundingPoint = 0.4142;
  const double least_span = x.graph().options().allow_float16 ? 0x1p-6 : 0x1p-100;
  const Shape result = x.shape().with(x.rank() - 1, weights.dim(0));
  if (x.rank() == 1 || x.dim(0) != 1)
    x = reshape(x, {1, product(x.shape().first(x.rank() - 1)), x.dim(-1)});
  const Axes last{x.rank() - 1};
  const Value high = maximum(reduce_max(x, last), least_span);
  const Value step = (high - minimum(reduce_min(x, last), 0)) * (1.0 / 255);
  const Value coarse = floor(x / step + kRoundingPoint) * step;
  const Value rows = concat({coarse, x - coarse}, 0);
  return reshape(reduce_sum(fully_connected(rows, weights, bias ? bias * 0.5 : bias), {0}), result);
}

/// What the truncated scales leave out. It is so small that one row of input will do.
inline Value rest_of_dense(Value x, const KernelForm& form) {
  // XNNPACK's weight cache knows packed weights by their integers and bias, and not by their
  // scales.
  const Value own_bias =
      tabulate(x.graph(), Type::Float32, {form.weights.dim(0)}, [](int64_t) { return FLT_MIN; });
  return fully_connected(x, form.rest_weights, own_bias) * (1 / kRestGain);
}

/// Unless it `may_round` its input to 8 bits, it keeps 16.
inline Value dense_with(const Node& node, const KernelForm& form, bool may_round) {
  const Value x = form.column_factors ? node.data() * form.column_factors : node.data();
  const Value bias = node.input(2);
  const bool takes_one_row = may_round && !form.has_large_offsets;
  if (takes_one_row && !form.offsets && !form.factors)
    return emit_like(node, {x, form.weights, bias}, *node.output());
  const Value early_bias = form.factors ? Value() : bias;
  Value y = takes_one_row ? fully_connected(x, form.weights, early_bias)
                          : dense_in_two_rows(x, form.weights, early_bias);
  if (form.offsets) {
    if (form.has_large_offsets) node.graph().builder.precision = Precision::KeptFloat;
    const int last = x.rank() - 1;
    const Value blocks =
        reshape(x, x.shape().first(last) + Shape{form.offsets.dim(1), form.block()});
    y = y + fully_connected(sum_over(blocks, last + 1),
                            form.rest_weights ? form.whole_offsets : form.offsets);
  }
  if (form.rest_weights) y = y + rest_of_dense(x, form);
  if (form.factors) y = bias ? y * form.factors + bias : y * form.factors;
  const Range bounds = bounds_of(node.activation());
  return clamp(y, bounds.low, bounds.high);
}

inline Value looked_up(const Node& node, Value table) {
  return emit(kEmbeddingLookup, {node.indices(), table}, {Type::Float32, node.output().shape()});
}

/// For each block of a table, its scale over the one that the kernel's form has. Null if float16
/// has lost more of one than the cut to 8 bits did.
inline Value scale_corrections(Value table, const KernelForm& form) {
  const Constant& source = *in_blocks(table, form.block());
  const Value scales(form.weights->packing->scales);
  const Array kept = elements(scales);
  const int64_t blocks = source.walk[1].length;
  const Array factors = form.factors ? elements(form.factors) : Array();
  bool is_lost = false;
  const Value ratios = tabulate(table.graph(), Type::Float32, scales.shape(), [&](int64_t i) {
    const float scale = std::fabs(source.scales[scale_index(source, i / blocks, i % blocks)]);
    if (scale == 0) return 1.0;
    const double rounded = kept.real(i) * (form.factors ? factors.real(i / blocks) : 1);
    is_lost |= rounded != bfloat_scale(scale, true);
    return scale / rounded;
  });
  return is_lost ? Value() : ratios;
}

/// `corrections` may be null.
inline Value rows_of(const Node& node, const KernelForm& form, Value corrections) {
  const Value positions = node.indices();
  Value y = looked_up(node, form.weights);
  const bool corrects = corrections && !is_all(corrections, 1);
  if (form.offsets || corrects) {
    const auto of_rows = [&](Value per_block) {
      return unsqueeze(gather(per_block, positions, 0), 2);
    };
    Value blocks = reshape(y, {y.dim(0), y.dim(1).number() / form.block(), form.block()});
    if (form.offsets) blocks = blocks + of_rows(form.offsets);
    y = reshape(corrects ? blocks * of_rows(corrections) : blocks, y.shape());
  }
  return form.factors ? y * unsqueeze(gather(form.factors, positions, 0), 1) : y;
}

/// Looks up the integers alone, and decodes those rows as ONNX does.
inline Value exact_rows(const Node& node) {
  const Value table = node.data();
  const Constant* source =
      table.dim(1).number() % 2 == 0 ? in_blocks(table, common_block(table)) : nullptr;
  if (!source) return {};
  const Decoding parts = decoding_of(table, *source, source->is_sub_byte());
  const Shape blocks = parts.integers.shape().with(0, node.output().dim(0));
  set_shape(parts.integers, table.shape());
  if (source->is_sub_byte()) parts.integers->quantization = per_tensor(node.graph().arena, 1, 0);
  const auto of_rows = [&](Value per_block) {
    if (is_all(per_block, 0)) return scalar_like(per_block, 0);
    return per_block.dim(0) == 1 ? per_block : gather(per_block, node.indices(), 0);
  };
  const Value integers = reshape(
      source->is_sub_byte() ? looked_up(node, parts.integers)
                            : cast(gather(parts.integers, node.indices(), 0), Type::Float32),
      blocks);
  return reshape((integers - of_rows(parts.zero_points)) * of_rows(parts.scales),
                 node.output().shape());
}

}  // namespace pack_weights

ONNX2LITE_DETAIL_END
