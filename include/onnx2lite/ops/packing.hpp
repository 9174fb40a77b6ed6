// Pack and Unpack, which are changes of base: from codes to groups, to bits, to words.
#pragma once

#include "onnx2lite/import/call.hpp"
#include "onnx2lite/primitives/pad.hpp"
#include "onnx2lite/primitives/reduce.hpp"
#include "onnx2lite/primitives/wide_division.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace packing {

struct Layout {
  int64_t radix;
  int64_t group_size;
  int group_bits;
  int word_bits;

  Type type() const { return std::max(group_bits, word_bits) > 30 ? Type::Int64 : Type::Int32; }
  Dim groups(Dim codes) const { return ceil_div(codes, group_size); }
  Dim words(Dim codes) const { return ceil_div(groups(codes) * group_bits, word_bits); }
};

inline Layout layout_of(const Call& call, Type word) {
  call.require(word == Type::Uint8 || word == Type::Uint32,
               {"words are uint8 or uint32, not ", word});
  const bool has_bits = call.has("bits");
  call.require(has_bits ? call.count("bits") <= 8 && !call.has("radix") : call.count("radix") > 1,
               {"it needs either bits from 1 to 8, or a radix from 2 on and a group_size"});
  Layout layout{has_bits ? int64_t{1} << call.count("bits") : call.count("radix"),
                has_bits ? 1 : call.count("group_size"), 0, size_of(word) * 8};
  int64_t values = 1;
  for (int64_t i = 0; i < layout.group_size; ++i) {
    call.require(values <= INT64_MAX / layout.radix, {"a group does not fit into 63 bits"});
    values *= layout.radix;
  }
  while ((values - 1) >> layout.group_bits != 0) ++layout.group_bits;
  return layout;
}

inline Value powers(Value like, int64_t base, int64_t count) {
  uint64_t next = 1;
  return tabulate(like.graph(), like.type(), {count},
                  [&](int64_t) { return std::exchange(next, next * static_cast<uint64_t>(base)); });
}

/// Each number of each row becomes `count` digits, the least significant first.
inline Value to_digits(Value rows, int64_t base, int64_t count) {
  const Value shifted = exact_floor_div(unsqueeze(rows, 2), powers(rows, base, count));
  const Value digits = floor_mod(shifted, integer_scalar(rows.graph(), rows.type(), base));
  return reshape(digits, {rows.dim(0), rows.dim(1) * count});
}

/// The reverse, for `numbers` in each row. Missing digits are 0, and spare ones are ignored.
inline Value from_digits(Value rows, int64_t base, int64_t count, Dim numbers) {
  const Value fitted = with_length(rows, 1, numbers * count);
  return sum_over(reshape(fitted, {rows.dim(0), numbers, count}) * powers(rows, base, count), 2);
}

/// `change` of a matrix with the attribute's axis last, which then has the given length.
inline Value by_rows(const Call& call, Type type, Dim length, FunctionRef<Value(Value)> change) {
  const Value x = call.input(0, 1);
  const int axis = call.axis_of(x, -1);
  const Shape others = x.shape().without(axis);
  const Value rows = reshape(move_axis(x, axis, x.rank() - 1), {product(others), x.dim(axis)});
  return move_axis(reshape(cast(change(rows), type), others + Shape{length}), x.rank() - 1, axis);
}

}  // namespace packing

namespace ops {

struct Pack {
  static constexpr OpInfo info{"Pack", 29, "axis bits group_size output_type radix",
                               "FLOOR_DIV FLOOR_MOD SUM"};
  static Value build(Call& call) {
    using namespace packing;
    const Type word = call.type("output_type", Type::Uint8);
    const packing::Layout layout = layout_of(call, word);
    const Dim codes = call.input(0, 1).dim(call.axis_of(call.input(0), -1));
    return by_rows(call, word, layout.words(codes), [&](Value rows) {
      const Value groups = from_digits(cast(rows, layout.type()), layout.radix, layout.group_size,
                                       layout.groups(codes));
      return from_digits(to_digits(groups, 2, layout.group_bits), 2, layout.word_bits,
                         layout.words(codes));
    });
  }
};

struct Unpack {
  static constexpr OpInfo info{"Unpack", 29, "axis bits group_size radix",
                               "FLOOR_DIV FLOOR_MOD SUM"};
  static Value build(Call& call) {
    using namespace packing;
    const packing::Layout layout = layout_of(call, call.input(0).type());
    const Dim codes = maximum(call.size_input(1), 0);
    return by_rows(call, Type::Uint8, codes, [&](Value rows) {
      const Value bits = to_digits(cast(rows, layout.type()), 2, layout.word_bits);
      const Value groups = from_digits(bits, 2, layout.group_bits, layout.groups(codes));
      return slice_axis(to_digits(groups, layout.radix, layout.group_size), 1, 0, codes);
    });
  }
};

}  // namespace ops

ONNX2LITE_DETAIL_END
