// A constant is a lazy view of stored bytes. Transposing, slicing, broadcasting, widening,
// dequantizing and scaling only change the view, so weights are first touched when written.
#pragma once

#include <algorithm>

#include "onnx2lite/ir/array.hpp"

ONNX2LITE_DETAIL_BEGIN

/// A machine of 32 bits has no room for a large model.
inline constexpr bool kStreamsWeights = sizeof(void*) == 8;

struct Maker;

/// One loop of the walk over a constant. Steps count elements.
struct Stride {
  int64_t length = 1;
  int64_t step = 0;        ///< Through the stored elements; 0 broadcasts.
  int64_t scale_step = 0;  ///< Through the scales and zero points.
};

/// How numbers are kept: each stands for (stored - zero point) * scale.
struct Storage {
  Type stored = Type::Undefined;  ///< May be narrower than the tensor's type.
  uint8_t bits = 0;  ///< Of each number, if several share a byte: the first has the lowest bits.
  uint8_t first_bit = 0;          ///< Where in its byte the first of those begins.
  bool is_made = false;           ///< The bytes are a Maker.
  const float* scales = nullptr;  ///< One for each block.
  const int32_t* zero_points = nullptr;

  bool is_sub_byte() const { return bits != 0; }
};

/// The elements, in row-major order, are those at each step of the walk. The walk knows nothing of
/// the tensor's shape, so a reshape is free.
struct Constant : Storage {
  const uint8_t* bytes = nullptr;
  Span<const Stride> walk;  ///< Outermost first.

  const Maker& maker() const { return *reinterpret_cast<const Maker*>(bytes); }

  /// How many elements in a row share a scale.
  int64_t block_size() const {
    int64_t count = 1;
    for (int i = walk.size(); i-- > 0 && walk[i].scale_step == 0;)
      count = saturating_multiply(count, walk[i].length);
    return count;
  }

  int64_t size() const {
    int64_t count = 1;
    for (const Stride& stride : walk) count = saturating_multiply(count, stride.length);
    return count;
  }

  /// Whether the bytes are the elements as `type`, one after the other.
  bool lies_as(Type type) const {
    const bool is_contiguous = walk.empty() || (walk.size() == 1 && walk[0].step == 1);
    return stored == type && !scales && !is_sub_byte() && !is_made && is_contiguous;
  }

  /// The stored integer at a position that the walk reaches. Only if it is_sub_byte().
  int packed_number(int64_t position) const {
    const int64_t bit = position * bits + first_bit;
    const int range = 1 << bits;
    const int number = bytes[bit >> 3] >> (bit & 7) & (range - 1);
    return is_signed(stored) && number >= range / 2 ? number - range : number;
  }

  /// Moves the start of the walk through the stored elements.
  void advance(int64_t count) {
    const int64_t bit = count * (is_sub_byte() ? bits : size_of(stored) * 8) + first_bit;
    bytes += bit >> 3;
    first_bit = static_cast<uint8_t>(bit & 7);
  }

  /// Takes its stored elements from an array, in order.
  void store_in(const Constant& array) {
    bits = first_bit = 0;
    is_made = false;
    bytes = array.bytes;
    walk = array.walk;
  }

  /// The same walk over the stored elements alone.
  Constant raw() const { return {Storage{stored, bits, first_bit, is_made}, bytes, walk}; }
};

/// The shortest walk that visits the same elements.
inline Span<const Stride> shortened(Arena& arena, Span<const Stride> walk) {
  const Span<Stride> result = arena.array<Stride>(walk.size());
  int count = 0;
  for (const Stride& inner : walk) {
    if (inner.length == 1) continue;
    Stride* outer = count > 0 ? &result[count - 1] : nullptr;
    if (outer && outer->step == saturating_multiply(inner.step, inner.length) &&
        outer->scale_step == saturating_multiply(inner.scale_step, inner.length)) {
      *outer = {saturating_multiply(outer->length, inner.length), inner.step, inner.scale_step};
    } else {
      result[count++] = inner;
    }
  }
  return result.first(count);
}

/// With `bits` below 8, the array's bytes hold its numbers packed.
inline const Constant* constant_of(Arena& arena, const Array& array, int bits = 0) {
  const Storage storage{array.type(), static_cast<uint8_t>(bits < 8 ? bits : 0)};
  return arena.make(
      Constant{storage, array.bytes(), shortened(arena, {Stride{array.size(), 1, 0}})});
}

namespace reading {

/// Rows and columns of a constant, from the two innermost loops of its walk.
struct Patch {
  int64_t offset;
  int64_t scale_offset;
  Stride rows;
  Stride columns;
};

}  // namespace reading

/// Works out stored elements when they are read.
struct Maker {
  void (*read)(const Constant&, const reading::Patch&, const Array& out);
  const void* recipe;
  const Constant* source;
};

namespace reading {

/// Takes a few columns at a time, so that a transposing walk uses each cache line in full.
template <class Word>
void copy_patch(const uint8_t* bytes, const Patch& patch, uint8_t* out) {
  constexpr auto kSize = static_cast<std::ptrdiff_t>(sizeof(Word));
  const auto rows = static_cast<std::ptrdiff_t>(patch.rows.length);
  const auto columns = static_cast<std::ptrdiff_t>(patch.columns.length);
  const auto row_step = static_cast<std::ptrdiff_t>(patch.rows.step) * kSize;
  const auto step = static_cast<std::ptrdiff_t>(patch.columns.step) * kSize;
  const std::ptrdiff_t block = step == kSize ? columns : 16;
  bytes += static_cast<std::ptrdiff_t>(patch.offset) * kSize;
  for (std::ptrdiff_t first = 0; first < columns; first += block) {
    const std::ptrdiff_t count = std::min(block, columns - first);
    for (std::ptrdiff_t row = 0; row < rows; ++row) {
      const uint8_t* from = bytes + row * row_step + first * step;
      uint8_t* to = out + (row * columns + first) * kSize;
      if (step == kSize) {
        std::memcpy(to, from, static_cast<std::size_t>(count * kSize));
      } else {
        for (std::ptrdiff_t i = 0; i < count; ++i) {
          store(to + i * kSize, load<Word>(from + i * step));
        }
      }
    }
  }
}

inline void scale_patch(const float* scales, const Patch& patch, uint8_t* out) {
  for (int64_t row = 0; row < patch.rows.length; ++row) {
    const float* scale = scales + patch.scale_offset + row * patch.rows.scale_step;
    for (int64_t i = 0; i < patch.columns.length; ++i, out += sizeof(float)) {
      store(out, load<float>(out) * scale[i * patch.columns.scale_step]);
    }
  }
}

inline void convert_patch(const Constant& constant, const Patch& patch, const Array& out) {
  uint8_t unpacked = 0;
  const bool is_packed = constant.is_sub_byte();
  const Array stored(constant.stored, 0, is_packed ? &unpacked : constant.bytes);
  int64_t index = 0;
  for (int64_t row = 0; row < patch.rows.length; ++row) {
    int64_t at = patch.offset + row * patch.rows.step;
    int64_t scale_at = patch.scale_offset + row * patch.rows.scale_step;
    for (int64_t i = 0; i < patch.columns.length; ++i) {
      if (is_packed) unpacked = static_cast<uint8_t>(constant.packed_number(at));
      const int64_t position = is_packed ? 0 : at;
      if (constant.scales) {
        const double zero = constant.zero_points ? constant.zero_points[scale_at] : 0;
        out.set_real(index++, (stored.real(position) - zero) * double{constant.scales[scale_at]});
      } else {
        out.set_from(index++, stored, position);
      }
      at += patch.columns.step;
      scale_at += patch.columns.scale_step;
    }
  }
}

inline void read_patch(const Constant& constant, const Patch& patch, const Array& out) {
  if (constant.is_made) return constant.maker().read(constant, patch, out);
  const int size = size_of(constant.stored);  // Tensors of 8 bytes are small, and rare.
  const bool is_stored_as_wanted = out.type() == constant.stored && !constant.is_sub_byte();
  const bool needs_decoding =
      constant.scales && (constant.stored != Type::Float32 || constant.zero_points);
  if (!is_stored_as_wanted || needs_decoding || size == 8)
    return convert_patch(constant, patch, out);
  auto copy = copy_patch<uint8_t>;
  if (size == 2) copy = copy_patch<std::uint16_t>;
  if (size == 4) copy = copy_patch<uint32_t>;
  copy(constant.bytes, patch, out.at(0));
  if (constant.scales) scale_patch(constant.scales, patch, out.at(0));
}

}  // namespace reading

/// Fills `out`, in its own type, with the elements from `first` on.
inline void read(const Constant& constant, int64_t first, const Array& out) {
  const Span<const Stride> walk = constant.walk;
  const Stride columns = walk.empty() ? Stride{} : walk.back();
  const Stride rows = walk.size() < 2 ? Stride{} : walk[walk.size() - 2];
  for (int64_t done = 0; done < out.size();) {
    reading::Patch patch{0, 0, rows, columns};
    int64_t position = first + done;
    const int64_t column = position % columns.length;
    const int64_t row = position / columns.length % rows.length;
    for (int i = walk.size(); i-- > 0; position /= walk[i].length) {
      patch.offset += position % walk[i].length * walk[i].step;
      patch.scale_offset += position % walk[i].length * walk[i].scale_step;
    }
    const int64_t left = out.size() - done;
    patch.columns.length = std::min(left, columns.length - column);
    patch.rows.length = patch.columns.length < columns.length
                            ? 1
                            : std::min(left / columns.length, rows.length - row);
    reading::read_patch(constant, patch, Array(out.type(), 0, out.at(done)));
    done += patch.rows.length * patch.columns.length;
  }
}

/// All elements as `type`. Copies only if they do not already lie so.
ONNX2LITE_NOINLINE inline Array dense(Arena& arena, const Constant& constant, Type type) {
  if (constant.lies_as(type)) return {type, constant.size(), constant.bytes};
  const Array result = Array::allocate(arena, type, constant.size());
  read(constant, 0, result);
  return result;
}

ONNX2LITE_DETAIL_END
