// The view that a primitive's evaluator has of a node and its constant operands.
#pragma once

#include "onnx2lite/ir/graph.hpp"

ONNX2LITE_DETAIL_BEGIN

/// What an evaluator is given. All shapes are static.
struct Evaluation {
  Arena& arena;
  const Node& node;
  Span<const Constant* const> operands;
  int output = 0;

  const Shape& shape(int operand) const { return node.inputs[operand].shape(); }
  Value result() const { return node.outputs[output]; }

  bool has_symbols() const {
    return any_of(operands, [](const Constant* c) { return c && c->stored == kSymbols; });
  }
  /// The type in which to copy data: the result's, unless there are symbols among it.
  Type data_type() const { return has_symbols() ? kSymbols : result().type(); }

  Array input(int operand, Type type) const { return dense(arena, *operands[operand], type); }
  Array input(int operand) const { return input(operand, node.inputs[operand].type()); }
  Array allocate(Type type) const {
    return Array::allocate(arena, type, product(result().shape()).number());
  }
  Array allocate() const { return allocate(result().type()); }
  const Constant* finish(const Array& array) const { return constant_of(arena, array); }

  void require_position(int64_t position, int64_t length) const {
    if (position >= 0 && position < length) return;
    refuse(arena, ErrorCode::InvalidModel,
           {"the index ", position, " is outside an axis of ", length});
  }
};

ONNX2LITE_DETAIL_END
