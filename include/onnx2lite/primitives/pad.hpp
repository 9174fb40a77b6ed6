// Borders around a tensor. The widths are not negative.
#pragma once

#include "onnx2lite/primitives/gather.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace padding {

inline const Constant* evaluate(const Evaluation& e) {
  const Array x = e.input(0, e.data_type());
  const Array widths = e.input(1);
  const Array result = e.allocate(x.type());
  const Array filler = e.operands.size() > 2 ? e.input(2, x.type()) : Array();
  const Shape& from = e.shape(0);
  const Shape& to = e.result().shape();
  if (e.result()->quantization) return nullptr;
  for (int64_t i = 0; i < result.size(); ++i) {
    int64_t source = 0;
    int64_t step = 1;
    int64_t rest = i;
    bool is_inside = true;
    for (int axis = to.size(); axis-- > 0; rest /= to[axis].number()) {
      const int64_t length = from[axis].number();
      int64_t position = rest % to[axis].number() - widths.integer(int64_t{2} * axis);
      if (e.node.is(Builtin::MirrorPad))
        position = length - 1 - std::abs(length - 1 - std::abs(position));
      is_inside &= position >= 0 && position < length;
      source += position * step;
      step *= length;
    }
    if (is_inside || filler.size() > 0) {
      result.copy_from(i, is_inside ? x : filler, is_inside ? source : 0, 1);
    } else {
      result.set_integer(i, 0);
    }
  }
  return e.finish(result);
}

constexpr Primitive primitive(Builtin builtin) {
  return describe(builtin)
      .with_axes(AxisRule::Tables)
      .with_roles(Role::Data, Role::Offsets, Role::Data)
      .with_traits(Trait::kMovesData)
      .with_evaluator(evaluate);
}

inline Value surround(const Primitive& primitive, Value x, const Shape& before, const Shape& after,
                      Value filler = {}) {
  Shape shape = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis)
    shape[axis] = before[axis] + shape[axis] + after[axis];
  if (shape == x.shape()) return x;
  if (x.size() == 0 && !x->quantization)
    return broadcast_to(filler ? filler : scalar_like(x, 0), shape);
  const Value widths = tabulate(x.graph(), Type::Int32, {x.rank(), 2}, [&](int64_t i) {
    return (i % 2 == 0 ? before : after)[static_cast<int>(i / 2)];
  });
  const Value operands[] = {x, widths, filler};
  return emit(primitive, {operands, filler ? 3 : 2}, shaped_like(x, shape));
}

}  // namespace padding

inline constexpr OptionsTable kMirrorPadOptions = options_table(UnionTag{77}, option::kMode);

inline constexpr Primitive kPad = padding::primitive(Builtin::Pad).with_values(ValueRule::Shrinks);
inline constexpr Primitive kPadWith = padding::primitive(Builtin::PadV2);
inline constexpr Primitive kMirrorPad =
    padding::primitive(Builtin::MirrorPad).with_options(kMirrorPadOptions);

/// Fills with zeros, or with a scalar as `x` stores it. A quantized zero is the zero point.
inline Value pad(Value x, const Shape& before, const Shape& after, Value filler = {}) {
  const int32_t zero = x->quantization ? x->quantization->zero_points[0] : 0;
  if (!filler || is_all(filler, zero)) return padding::surround(kPad, x, before, after);
  pointwise::require_same_type(x, filler);
  return padding::surround(kPadWith, x, before, after, reshape(filler, {}));
}

inline Value pad_axis(Value x, int axis, Dim before, Dim after, Value filler = {}) {
  return pad(x, zeros(x.rank()).with(axis, before), zeros(x.rank()).with(axis, after), filler);
}

/// Reflects about the outermost elements. Each width is less than the length of its axis.
inline Value mirror_pad(Value x, const Shape& before, const Shape& after) {
  return padding::surround(kMirrorPad, x, before, after);
}

/// As pad(), but a negative width cuts that many elements off.
inline Value pad_or_crop(Value x, const Shape& before, const Shape& after, Value filler = {}) {
  Shape added_before, added_after, first, shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    added_before.push_back(maximum(before[axis], 0));
    added_after.push_back(maximum(after[axis], 0));
    first.push_back(added_before[axis] - before[axis]);
    shape.push_back(before[axis] + x.dim(axis) + after[axis]);
  }
  return slice(pad(x, added_before, added_after, filler), first, shape);
}

/// Cuts the end of one axis off, or pads it with zeros.
inline Value with_length(Value x, int axis, Dim length) {
  return pad_or_crop(x, zeros(x.rank()), zeros(x.rank()).with(axis, length - x.dim(axis)));
}

/// Puts `step - 1` zeros after each element of an axis.
inline Value spread(Value x, int axis, Dim step) {
  if (step == 1) return x;
  return reshape(pad_axis(unsqueeze(x, axis + 1), axis + 1, 0, step - 1),
                 x.shape().with(axis, x.dim(axis) * step));
}

/// What a node of the pad family adds to each axis.
struct PadWidths {
  Shape before;
  Shape after;
};

inline PadWidths widths_of(const Node& padding) {
  const Span<const Dim> table = dims_in(padding.paddings());
  PadWidths widths;
  for (int i = 0; i < table.size(); i += 2) {
    widths.before.push_back(table[i]);
    widths.after.push_back(table[i + 1]);
  }
  return widths;
}

ONNX2LITE_DETAIL_END
