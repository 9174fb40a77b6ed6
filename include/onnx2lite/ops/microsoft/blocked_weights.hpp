// Layers whose weights are quantized in blocks, to a few bits.
#pragma once

#include "onnx2lite/ops/quantize.hpp"
#include "onnx2lite/primitives/matmul.hpp"

ONNX2LITE_DETAIL_BEGIN

/// A constant of bytes as numbers of `bits` bits along its last axis, the lowest bits first.
inline Value unpacked_bytes(const Call& call, Value bytes, int64_t bits) {
  call.require(bytes.type() == Type::Uint8 && bytes.rank() > 0 && 8 % bits == 0,
               {"numbers of ", bits, " bits cannot be packed into ", bytes.type(), bytes.shape()});
  const Array numbers(Type::Uint8, fixed(bytes.size()) * 8 / bits, elements(bytes).bytes());
  const Shape shape = bytes.shape().with(bytes.rank() - 1, bytes.dim(-1) * (8 / bits));
  return constant(call.graph, {Type::Uint8, shape},
                  *constant_of(call.graph.arena, numbers, static_cast<int>(bits)));
}

inline Value middle_of_range(Graph& graph, int64_t bits) {
  return integer_scalar(graph, Type::Uint8, int64_t{1} << (bits - 1));
}

namespace ops::microsoft {

struct MatMulNBits {
  static constexpr OpInfo info =
      microsoft_op("MatMulNBits", "K N accuracy_level bits block_size weight_prepacked",
                   "FULLY_CONNECTED", "constant weights of 2, 4 or 8 bits; 2 are stored in 4");
  static Value build(Call& call) {
    if (call.optional_input(4)) call.unsupported({"g_idx is not supported"});
    call.accept_only("weight_prepacked", 0);
    // At this level ONNX Runtime rounds the input to int8 itself.
    if (call.integer("accuracy_level", 0) == 4) call.graph.builder.origin->may_round_input = true;
    const int64_t bits = call.count("bits", 4);
    const int64_t block = call.count("block_size");
    const int64_t rows = call.count("N");
    const int64_t blocks = (call.count("K") + block - 1) / block;
    call.require(8 % bits == 0 && block * bits % 8 == 0,
                 {"blocks of ", block, " numbers of ", bits, " bits do not fill whole bytes"});
    const auto unpack = [&](int index, int64_t count) {
      const Value bytes = reshape(call.input(index), {rows, (count * bits + 7) / 8});
      return slice_axis(unpacked_bytes(call, bytes, bits), 1, 0, count);
    };
    const Value given = call.optional_input(3);
    const bool has_real_zeros = given && is_float(given.type());
    const Value scales = reshape(call.input(2), {rows, blocks});
    const Value zeros =
        given && !has_real_zeros ? unpack(3, blocks) : middle_of_range(call.graph, bits);
    const Value weights =
        dequantize_linear(call, unpack(1, blocks * block), {scales, zeros, 1, block});
    const int last = call.input(0, 1).rank() - 1;
    const Value x = pad_axis(call.input(0), last, 0, blocks * block - call.count("K"));
    const Value y = plus_optional(matmul(x, transpose_matrices(weights)), call.optional_input(5));
    if (!has_real_zeros) return y;
    // The weights keep their integers, so each block's sum of inputs corrects its zero point.
    const Value offsets = (cast(zeros, scales.type()) - reshape(given, scales.shape())) * scales;
    const Value sums = sum_over(reshape(x, x.shape().first(last) + Shape{blocks, block}), last + 1);
    return y + matmul(sums, transpose_matrices(offsets));
  }
};

struct GatherBlockQuantized {
  static constexpr OpInfo info =
      microsoft_op("GatherBlockQuantized", "bits block_size gather_axis quantize_axis",
                   "EMBEDDING_LOOKUP", "integers of 2, 4 or 8 bits; 2 are stored in 4");
  static Value build(Call& call) {
    const Value table = table_of(call);
    const int axis = call.axis(call.integer("gather_axis", 0), table.rank());
    // An index outside the table gives zeros.
    const Value length = dim_like(call.input(1), table.dim(axis));
    const Value is_inside = logical_and(call.input(1) < length, -length <= call.input(1));
    const Value rows = gather(
        table, wrapped_positions(select(is_inside, call.input(1), 0), table.dim(axis)), axis);
    return rows *
           reshape(cast(is_inside, rows.type()), is_inside.shape() + ones(table.rank() - 1 - axis));
  }

 private:
  static Value table_of(const Call& call) {
    Value data = call.input(0, 1);
    Value zeros = call.optional_input(3);
    const int axis = call.axis(call.integer("quantize_axis", 1), data.rank());
    const int64_t block = call.count("block_size", 128);
    const int64_t bits = call.count("bits", 4);
    const bool is_packed = data.type() == Type::Uint8 && call.operand(0).bits != 4;
    if (is_packed) {
      data = unpacked_bytes(call, data, bits);
      zeros = zeros ? slice_axis(unpacked_bytes(call, zeros, bits), data.rank() - 1, 0,
                                 call.input(2, 1).dim(-1))
                    : middle_of_range(call.graph, bits);
    }
    const Shape scale_shape = data.shape().with(axis, ceil_div(data.dim(axis), block));
    if (zeros && zeros.size() != 1) zeros = broadcast_to(zeros, scale_shape);
    return dequantize_linear(call, data,
                             {broadcast_to(call.input(2), scale_shape), zeros, axis, block});
  }
};

struct MatMulBnb4 {
  static constexpr OpInfo info =
      microsoft_op("MatMulBnb4", "K N block_size quant_type training_mode transB",
                   "FULLY_CONNECTED", "constant weights, stored as floats");
  static Value build(Call& call) {
    const Shape shape{call.count("N"), call.count("K")};
    const int64_t block = call.count("block_size");
    const Array bytes = elements(reshape(call.input(1), {ceil_div(product(shape), 2)}));
    const Array largest = elements(reshape(call.input(2), {ceil_div(product(shape), block)}));
    const float* const levels = call.flag("quant_type") ? kNormalFloats : kFloats;
    const Value weights = tabulate(call.graph, Type::Float32, shape, [&](int64_t i) {
      const int64_t code = bytes.integer(i / 2) >> (i % 2 == 0 ? 4 : 0) & 15;
      return levels[code] * largest.real(i / block);
    });
    return matmul(call.input(0, 1),
                  call.flag("transB", true) ? transpose_matrices(weights) : weights);
  }

 private:
  // The levels of FP4 and NF4, from the QLoRA paper and bitsandbytes.
  static constexpr float kFloats[] = {
      0, 1.0F / 192,  2.0F / 3,  1,  1.0F / 3,  0.5F,  1.0F / 6,  0.25F,
      0, -1.0F / 192, -2.0F / 3, -1, -1.0F / 3, -0.5F, -1.0F / 6, -0.25F};
  static constexpr float kNormalFloats[] = {-1,           -0.6961928F,  -0.52507305F, -0.39491749F,
                                            -0.28444138F, -0.18477343F, -0.09105004F, 0,
                                            0.0795803F,   0.1609302F,   0.2461123F,   0.33791524F,
                                            0.44070983F,  0.562617F,    0.72295684F,  1};
};

}  // namespace ops::microsoft

ONNX2LITE_DETAIL_END
