// A value of the imported graph in the layout and the type of the file's tensor.
#pragma once

#include "onnx2lite/evaluate/frame.hpp"
#include "onnx2lite/self_check/anchors.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace self_check {

inline Value transposed(Arena& arena, Value x, const Shape& shape, const Axes& permutation) {
  if (x.size() == 0) return interpreter::held_as(arena, x, pick(shape, permutation), x->constant);
  ConstantView view(arena, *x->constant, shape);
  view.transpose(permutation);
  return interpreter::held_as(arena, x, pick(shape, permutation), view.finish());
}

class Translation {
 public:
  /// `frame` is the written graph's, whose formulas a label has.
  Translation(Arena& arena, const Anchor& anchor, interpreter::Frame& frame)
      : arena_(arena), anchor_(anchor), frame_(frame) {}

  /// Null if the label does not fit. An inner tensor may have another shape of the same size.
  Value operator()(Value x) const {
    if (x) x = in_layout(x);
    if (x && anchor_.label && anchor_.label->rescaling) x = rescaled(x, *anchor_.label->rescaling);
    return x ? in_type(x) : x;
  }

 private:
  Value in_layout(Value x) const {
    if (anchor_.port) return transposed(arena_, x, x.shape(), anchor_.port->layout(x.rank()));
    const Label& label = *anchor_.label;
    if (label.order.empty()) return x;
    Shape factors;
    for (const Dim factor : label.factors) factors.push_back(frame_.number_of(factor).value_or(-1));
    if (contains(factors, Dim(-1)) || product(factors) != x.size()) return {};
    const Axes order(label.order);
    return transposed(arena_, x, pick(factors, order), inverse(order));
  }

  Value rescaled(Value x, const Rescaling& rescaling) const {
    const Span<const float> numbers = floats_in(arena_, *x->constant);
    const Span<float> result = new_floats(arena_, numbers.size());
    for (int i = 0; i < result.size(); ++i) {
      const float shift =
          rescaling.shifts.empty() ? 0 : rescaling.shifts[i % rescaling.shifts.size()];
      result[i] = (numbers[i] - shift) / rescaling.scales[i % rescaling.scales.size()];
    }
    return interpreter::held_as(arena_, x, x.shape(), constant_of(arena_, array_of(result)));
  }

  /// Plain integers that the file has with a scale, and perhaps the other sign, become reals.
  Value in_type(Value x) const {
    const Value like = anchor_.written;
    if (!is_integer(x.type()) || !is_quantized(like) || x.size() == 0) return x;
    const Array given = dense(arena_, *x->constant, x.type());
    const Array integers = Array::allocate(arena_, like.type(), given.size());
    const int64_t shift = size_of(x.type()) == size_of(like.type())
                              ? lowest_integer(like.type()) - lowest_integer(x.type())
                              : 0;
    for (int64_t i = 0; i < given.size(); ++i) integers.set_integer(i, given.integer(i) + shift);
    return interpreter::held_from_integers(arena_, like, x.shape(), *constant_of(arena_, integers));
  }

  Arena& arena_;
  const Anchor& anchor_;
  interpreter::Frame& frame_;
};

}  // namespace self_check
ONNX2LITE_DETAIL_END
