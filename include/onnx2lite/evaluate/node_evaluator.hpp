// Computes one node from the values of its operands.
#pragma once

#include "onnx2lite/analysis/shape_check.hpp"
#include "onnx2lite/evaluate/fake_quantization.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace interpreter {

/// A tensor as a run holds it: a constant of its actual shape, with reals for quantized integers.
inline Value held_as(Arena& arena, Value like, const Shape& shape, const Constant* elements) {
  Tensor tensor = *like;
  if (std::exchange(tensor.quantization, nullptr)) tensor.type = Type::Float32;
  tensor.packing = nullptr;
  tensor.shape = arena.make(shape);
  tensor.constant = elements;
  return Value(arena.make(tensor));
}

/// The quantized tensor `like` as a run holds it, if these are its integers.
inline Value held_from_integers(Arena& arena, Value like, const Shape& shape,
                                const Constant& integers) {
  return held_as(arena, like, shape, reals_of(arena, integers, shape, like));
}

inline bool needs_decoding(Value x) { return x && x->constant && (x->quantization || x->packing); }

/// The reals that a quantized constant stands for. Any other value stays as it is.
inline Value decoded(Arena& arena, Value x) {
  if (!needs_decoding(x)) return x;
  const Constant* elements = x->packing ? unpacked(arena, x) : x->constant;
  return x->quantization ? held_from_integers(arena, x, x.shape(), *elements)
                         : held_as(arena, x, x.shape(), elements);
}

/// A node of the graph with decoded values for its operands, and results of known shapes.
class NodeEvaluator {
 public:
  NodeEvaluator(Arena& arena, const Node& original, Span<Value> operands, Span<const Shape> shapes)
      : node(original), arena_(arena), original_(original) {
    node.inputs = operands;
    node.outputs = arena.copy(original.outputs);
    for (int i = 0; i < shapes.size(); ++i)
      node.outputs[i] = held_as(arena, node.outputs[i], shapes[i], nullptr);
  }

  /// Sizes that should agree may not, if a sample has a shape that the model cannot take.
  bool has_valid_shapes() const {
    const auto at_most = [](Dim a, Dim b) { return a.number() <= b.number(); };
    return all_of(node.output().shape(), [&](Dim size) { return at_most(0, size); }) &&
           ShapeCheck(at_most).passes(node) && !resizes_nothing();
  }

  /// The node's results; null where there is no evaluator. `packed` may be empty.
  Span<Value> results(Span<const Panels> packed = {}) const {
    return results([&](const Evaluation& e) { return evaluate(e, packed); });
  }

  Span<Value> results(FunctionRef<const Constant*(const Evaluation&)> kernel) const {
    const bool has_integers = is_quantized(original_.input(0)) || is_quantized(original_.output());
    if (has_integers && is_any_of(node, {Builtin::Cast, Builtin::Relabel}))
      return arena_.array(1, reinterpreted(node.data()));
    const auto constants =
        arena_.map(node.inputs, [](Value x) { return x ? x->constant : nullptr; });
    if (is_hybrid(original_) && node.data().size() != 0) constants[0] = rounded_input();
    const Span<Value> values = arena_.array<Value>(node.outputs.size());
    for (int i = 0; i < values.size(); ++i) {
      const Value y = node.outputs[i];
      y->constant = y.size() == 0 ? constant_of(arena_, {y.type(), 0, nullptr})
                                  : kernel({arena_, node, constants, i});
      if (!y->constant) continue;
      if (node.activation() != Activation::None && y.type() == Type::Float32)
        activate(y, bounds_of(node.activation()));
      if (rounds_results && is_quantized(original_.outputs[i]))
        y->constant = constant_of(arena_, rounded_like(arena_, *y->constant, original_.outputs[i]));
      values[i] = y;
    }
    return values;
  }

  static const Constant* evaluate(const Evaluation& e, Span<const Panels> packed) {
    const Node& node = e.node;
    if (is_any_of(node, {Builtin::Quantize, Builtin::Dequantize})) return e.operands[0];
    const std::optional<Weighted> at = weighted(node);
    if ((at || node.is(Builtin::BatchMatMul)) && data_of(node).size() == 0)
      return sums_of_nothing(e, at && node.input(at->bias) ? e.operands[at->bias] : nullptr);
    if (const Constant* result = evaluate_fast(e, packed)) return result;
    if (node.is(Builtin::DepthToSpace)) {
      const Dim block = node.option(option::kBlockSize).integer();
      ConstantView view(
          e.arena, *e.operands[0],
          {e.shape(0)[0] * e.shape(0)[1], e.shape(0)[2], block, e.result().shape()[3] * block});
      view.transpose({0, 2, 1, 3});
      return view.finish();
    }
    return node.primitive->evaluate ? node.primitive->evaluate(e) : nullptr;
  }

  Node node;
  bool rounds_results = true;  ///< To the scales of quantized tensors.

 private:
  /// Whether it is to make pixels from an image that has none.
  bool resizes_nothing() const {
    const auto has_pixels = [](Value image) { return product(image.shape().range(1, 3)) != 0; };
    return is_any_of(node, {Builtin::ResizeBilinear, Builtin::ResizeNearestNeighbor}) &&
           !has_pixels(node.data()) && has_pixels(node.output());
  }

  static const Constant* sums_of_nothing(const Evaluation& e, const Constant* bias) {
    const Array terms = bias ? dense(e.arena, *bias, Type::Float32) : Array();
    const Array sums = e.allocate();
    for (int64_t i = 0; i < sums.size(); ++i)
      sums.set_real(i, bias ? terms.real(i % terms.size()) : 0);
    return e.finish(sums);
  }

  /// For a node that sees the integers of a quantized tensor, and not what they stand for.
  Value reinterpreted(Value x) const {
    const Value from = original_.data();
    const Value to = original_.output();
    Array numbers = dense(arena_, *x->constant, x.type());
    if (is_quantized(from)) numbers = integers_of(arena_, numbers, from);
    numbers = dense(arena_, *constant_of(arena_, numbers), to.type());
    const Constant* elements = constant_of(arena_, numbers);
    return is_quantized(to) && x.size() != 0 ? held_from_integers(arena_, to, x.shape(), *elements)
                                             : held_as(arena_, to, x.shape(), elements);
  }

  const Constant* rounded_input() const {
    const Value x = node.data();
    return constant_of(arena_, rounded_by_rows(arena_, *x->constant, hybrid_row_length(node, x)));
  }

  /// In place: a kernel with a fused activation has made its result anew.
  void activate(Value y, Range bounds) const {
    const Span<const float> x = floats_in(arena_, *y->constant);
    const Span<float> result(const_cast<float*>(x.data()), x.size());
    const auto low = static_cast<float>(bounds.low);
    const auto high = static_cast<float>(bounds.high);
    simd::transform(x.data(), x.size(), result.data(),
                    [=](simd::Float4 real) { return simd::clamp(real, low, high); });
    y->constant = constant_of(arena_, array_of(result));
  }

  Arena& arena_;
  const Node& original_;
};

}  // namespace interpreter
ONNX2LITE_DETAIL_END
