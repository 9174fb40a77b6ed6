// Tensors of 4-bit integers, whose bytes are made from a constant as the file is written.
#pragma once

#include "onnx2lite/primitives/quantize.hpp"

ONNX2LITE_DETAIL_BEGIN

/// What turns a stored number into the signed 4-bit integer of the file.
struct Recoding {
  std::int8_t factor = 1;
  std::int8_t addend = 0;
};

class Nibbles : public Packing {
 public:
  /// Each recoding serves `run` numbers of `source` in a row. `run` is even, or covers them all.
  Nibbles(Arena& arena, const Constant& source, Span<const Recoding> recodings, int64_t run)
      : numbers_(source.raw()), recodings_(recodings), run_(run) {
    const Span<Stride> loops = arena.copy(source.walk);
    for (Stride& loop : loops) loop.scale_step = 0;
    numbers_.walk = shortened(arena, loops);
    fill = [](const Packing& self, int64_t first, Span<uint8_t> out) {
      static_cast<const Nibbles&>(self).pack(first, out);
    };
  }

 private:
  static constexpr int kPiece = 256;

  void unpack(int64_t first, Span<std::int8_t> out) const {
    const bool is_in_order = numbers_.walk.size() == 1 && numbers_.walk[0].step == 1;
    if (!is_in_order)
      return read(numbers_, first,
                  Array(Type::Int8, out.size(), reinterpret_cast<const uint8_t*>(out.data())));
    for (int i = 0; i < out.size(); ++i)
      out[i] = static_cast<std::int8_t>(numbers_.packed_number(first + i));
  }

  void pack(int64_t first, Span<uint8_t> out) const {
    const int64_t end = std::min(numbers_.size(), first + int64_t{2} * out.size());
    uint8_t* next = out.data();
    while (first < end) {
      const auto count =
          static_cast<int>(std::min({int64_t{kPiece}, end - first, run_ - first % run_}));
      std::int8_t piece[kPiece + 1] = {};
      unpack(first, {piece, count});
      const Recoding code = recodings_[first / run_];
      const auto nibble = [&](int i) { return (piece[i] * code.factor + code.addend) & 15; };
      for (int i = 0; i < count; i += 2)
        *next++ = static_cast<uint8_t>(nibble(i) | nibble(i + 1) << 4);
      first += count;
    }
  }

  Constant numbers_;
  Span<const Recoding> recodings_;
  int64_t run_;
};

/// Whether a constant is stored as scaled integers of 4 bits or fewer.
inline bool has_few_bits(Value x) {
  return is_encoded(x) && x->constant->is_sub_byte() && !x->packing;
}

/// What to take from the numbers of such a constant so that they fit 4 signed bits: as near to
/// `wanted` as may be.
inline int32_t nearest_shift(const Constant& constant, int32_t wanted) {
  const int lowest = is_signed(constant.stored) ? -(1 << (constant.bits - 1)) : 0;
  return std::clamp<int32_t>(wanted, lowest + (1 << constant.bits) - 8, lowest + 8);
}

/// The scales or zero points of an encoded constant, with an axis for each loop of its walk.
template <class Number>
Array per_block(Arena& arena, const Constant& encoded, const Number* numbers) {
  constexpr Type kType = std::is_integral_v<Number> ? Type::Int32 : Type::Float32;
  Vector<Stride> walk(arena);
  for (const Stride& loop : encoded.walk) {
    if (loop.scale_step != 0) walk.push_back({loop.length, loop.scale_step, 0});
  }
  return dense(arena,
               {Storage{kType}, reinterpret_cast<const uint8_t*>(numbers), shortened(arena, walk)},
               kType);
}

/// As float32, or as float16 if that loses nothing.
inline Value narrowest(Value floats) {
  return fits_float16(floats) ? cast(cast(floats, Type::Float16), Type::Float32) : floats;
}

/// An encoded constant as (integers - zero_points) * scales, with an axis for each loop of a walk.
struct Decoding {
  Value integers;
  Value zero_points;
  Value scales;
};

/// With `packs`, the integers take 4 bits each.
inline Decoding decoding_of(Value x, const Constant& source, bool packs) {
  Graph& graph = x.graph();
  Shape shape;
  Shape scales_shape;
  for (const Stride& loop : source.walk) {
    shape.push_back(loop.length);
    scales_shape.push_back(loop.scale_step != 0 ? loop.length : 1);
  }
  const Array zeros =
      source.zero_points ? per_block(graph.arena, source, source.zero_points) : Array();
  const auto zero_at = [&](int64_t i) { return zeros.size() > 0 ? zeros.integer(i) : 0; };
  const int32_t shift = packs ? nearest_shift(source, static_cast<int32_t>(zero_at(0))) : 0;

  const Value integers = new_tensor(graph, {packs ? Type::Int8 : source.stored, shape});
  integers->constant = graph.arena.make(source.raw());
  if (packs) {
    const Recoding code{1, static_cast<std::int8_t>(-shift)};
    integers->packing =
        graph.arena.make(Nibbles(graph.arena, source, graph.arena.array(1, code), kHuge));
  }
  const Value zero_points =
      tabulate(graph, Type::Float32, scales_shape, [&](int64_t i) { return zero_at(i) - shift; });
  const Array scales = per_block(graph.arena, source, source.scales);
  return {integers, narrowest(zero_points),
          narrowest(constant(graph, Type::Float32, scales_shape, scales))};
}

ONNX2LITE_DETAIL_END
