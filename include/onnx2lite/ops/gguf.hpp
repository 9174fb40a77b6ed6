// DequantizePacked: the block formats of GGUF files, after ONNX's DequantizePacked.md.
#pragma once

#include "onnx2lite/import/call.hpp"
#include "onnx2lite/primitives/gather.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace gguf {

/// Reads the same field of every block. Each result is a float32 matrix with a row for each block.
class Blocks {
 public:
  explicit Blocks(Value bytes) : bytes_(bytes) {}

  Value bytes(int first, int count) const {
    return cast(slice_axis(bytes_, 1, first, count), Type::Float32);
  }
  Value signed_bytes(int first, int count) const {
    return cast(cast(slice_axis(bytes_, 1, first, count), Type::Int8), Type::Float32);
  }
  Value real(int first, Type type = Type::Float16) const {
    const Value field = slice_axis(bytes_, 1, first, size_of(type));
    return unsqueeze(cast(emit(kBitcast, {field}, {type, {bytes_.dim(0)}}), Type::Float32), 1);
  }

  /// Numbers of `bits` bits. Each `run` of bytes gives first its lowest bits, then the next ones.
  Value planes(int first, int count, int bits, int run) const {
    const Dim rows = bytes_.dim(0);
    const Value runs = reshape(bytes(first, count), {rows * (count / run), 1, run});
    const Value units = tabulate(runs.graph(), Type::Float32, {8 / bits, 1},
                                 [&](int64_t i) { return 1.0 / (1 << i * bits); });
    return reshape(remainder(floor(runs * units), 1 << bits), {rows, count * 8 / bits});
  }

  static Value remainder(Value x, int divisor) { return x - floor(x * (1.0 / divisor)) * divisor; }

 private:
  Value bytes_;
};

/// Each of a row's scales holds for an equal share of its numbers.
inline Value spread_to(Value scales, Value numbers) {
  const Shape parts{scales.dim(0), scales.dim(1), floor_div(numbers.dim(1), scales.dim(1))};
  return reshape(broadcast_to(unsqueeze(scales, 2), parts), numbers.shape());
}

inline Value scaled(Value numbers, Value scales) { return numbers * spread_to(scales, numbers); }

inline Value looked_up(Value codes, Span<const int> table) {
  return gather(constant_list(codes.graph(), Type::Float32, table), cast(codes, Type::Int32), 0);
}

inline Value nonlinear_levels(Value codes) {
  return looked_up(codes,
                   {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113});
}

inline Value five_bits(const Blocks& b, int first) {
  return b.planes(first + 4, 16, 4, 16) + b.planes(first, 4, 1, 1) * 16;
}

/// Q4_K and Q5_K have eight scales and eight minima of 6 bits in the 12 bytes from 4 on.
inline Value with_six_bit_scales(const Blocks& b, Value numbers) {
  const auto list = [&](int which) {
    const Value low = b.bytes(4 + 4 * which, 4);
    const Value nibbles = slice_axis(b.planes(12, 4, 4, 4), 1, 4 * which, 4);
    return concat({Blocks::remainder(low, 64), nibbles + floor(low * (1.0 / 64)) * 16}, 1);
  };
  return scaled(numbers, b.real(0) * list(0)) - spread_to(b.real(2) * list(1), numbers);
}

struct Format {
  const char* name;
  int elements;
  int bytes;
  Value (*decode)(const Blocks&);
};

inline constexpr Format kFormats[] = {
    {"gguf:q4_0", 32, 18, [](const Blocks& b) { return (b.planes(2, 16, 4, 16) - 8) * b.real(0); }},
    {"gguf:q4_1", 32, 20,
     [](const Blocks& b) { return b.planes(4, 16, 4, 16) * b.real(0) + b.real(2); }},
    {"gguf:q5_0", 32, 22, [](const Blocks& b) { return (five_bits(b, 2) - 16) * b.real(0); }},
    {"gguf:q5_1", 32, 24, [](const Blocks& b) { return five_bits(b, 4) * b.real(0) + b.real(2); }},
    {"gguf:q8_0", 32, 34, [](const Blocks& b) { return b.signed_bytes(2, 32) * b.real(0); }},
    {"gguf:q8_1", 32, 36, [](const Blocks& b) { return b.signed_bytes(4, 32) * b.real(0); }},
    {"gguf:q2_k", 256, 84,
     [](const Blocks& b) {
       const Value numbers = b.planes(16, 64, 2, 32);
       const Value nibbles = b.planes(0, 16, 4, 16);
       return scaled(numbers, b.real(80) * slice_axis(nibbles, 1, 0, 16)) -
              spread_to(b.real(82) * slice_axis(nibbles, 1, 16, 16), numbers);
     }},
    {"gguf:q3_k", 256, 110,
     [](const Blocks& b) {
       const Value scales = b.planes(96, 8, 4, 8) + b.planes(104, 4, 2, 4) * 16 - 32;
       return scaled(b.planes(32, 64, 2, 32) + b.planes(0, 32, 1, 32) * 4 - 4,
                     b.real(108) * scales);
     }},
    {"gguf:q4_k", 256, 144,
     [](const Blocks& b) { return with_six_bit_scales(b, b.planes(16, 128, 4, 32)); }},
    {"gguf:q5_k", 256, 176,
     [](const Blocks& b) {
       return with_six_bit_scales(b, b.planes(48, 128, 4, 32) + b.planes(16, 32, 1, 32) * 16);
     }},
    {"gguf:q6_k", 256, 210,
     [](const Blocks& b) {
       const Value numbers = b.planes(0, 128, 4, 64) + b.planes(128, 64, 2, 32) * 16 - 32;
       return scaled(numbers, b.real(208) * b.signed_bytes(192, 16));
     }},
    {"gguf:q8_k", 256, 292,
     [](const Blocks& b) { return b.signed_bytes(4, 256) * b.real(0, Type::Float32); }},
    {"gguf:iq4_nl", 32, 18,
     [](const Blocks& b) { return nonlinear_levels(b.planes(2, 16, 4, 16)) * b.real(0); }},
    {"gguf:iq4_xs", 256, 136,
     [](const Blocks& b) {
       const Value scales = b.planes(4, 4, 4, 1) + b.planes(2, 2, 2, 1) * 16 - 32;
       return scaled(nonlinear_levels(b.planes(8, 128, 4, 16)), b.real(0) * scales);
     }},
    {"gguf:mxfp4", 32, 17, [](const Blocks& b) {
       const Value codes = b.planes(1, 16, 4, 16);
       const Value halves = tabulate(codes.graph(), Type::Float32, {256}, [](int64_t i) {
         return std::ldexp(1.0, static_cast<int>(i) - 128);
       });
       return looked_up(codes, {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}) *
              gather(halves, cast(b.bytes(0, 1), Type::Int32), 0);
     }}};

}  // namespace gguf

namespace ops {

struct DequantizePacked {
  static constexpr OpInfo info =
      delicate({"DequantizePacked", 29, "format output_dtype shape", "BITCAST FLOOR MUL",
                "the formats Q2_K to Q8_K, Q4_0 to Q8_1, IQ4_NL, IQ4_XS and MXFP4"});
  static void build(Call& call) {
    const Value bytes = call.input(0, 1, 1);
    const Shape shape(call.list("shape", 1));
    for (const gguf::Format& format : gguf::kFormats) {
      if (call.text("format") != format.name) continue;
      const Dim blocks = floor_div(product(shape), format.elements);
      call.require(
          bytes.type() == Type::Uint8 && !surely_differ(bytes.size(), blocks * format.bytes),
          {bytes.type(), bytes.shape(), " does not hold ", shape, " in ", format.name});
      const Value y = format.decode(gguf::Blocks(reshape(bytes, {blocks, format.bytes})));
      return call.set_typed_output(
          0, cast(reshape(y, shape), call.type("output_dtype", Type::Float32)));
    }
    call.unsupported({"the format ", Quoted{call.text("format")}, " is not supported"});
  }
};

}  // namespace ops

ONNX2LITE_DETAIL_END
