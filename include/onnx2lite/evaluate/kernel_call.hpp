// What a fast kernel is given: its operands as floats, and room for its result.
#pragma once

#include "onnx2lite/evaluate/matmul.hpp"
#include "onnx2lite/passes/quantize/weights.hpp"
#include "onnx2lite/primitives/elementwise.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Copies only if the elements do not already lie so.
inline Span<const float> floats_in(Arena& arena, const Constant& constant) {
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(constant.bytes) % alignof(float) == 0;
  if (constant.lies_as(Type::Float32) && is_aligned && constant.size() <= INT_MAX)
    return {reinterpret_cast<const float*>(constant.bytes), static_cast<int>(constant.size())};
  const Span<float> copy = new_floats(arena, constant.size());
  read(constant, 0, array_of(copy));
  return copy;
}

namespace interpreter {

struct KernelCall : Evaluation {
  Span<const Panels> packed;  ///< The weights of each group, if they are known beforehand.
  Span<float> out;

  const float* floats(int operand) const { return floats_in(arena, *operands[operand]).data(); }
  const float* broadcast(int operand, const Shape& to) const {
    return floats_in(arena, *broadcast_walk(arena, *operands[operand], shape(operand), to)).data();
  }
  int64_t channels() const { return result().shape().back().number(); }
};

}  // namespace interpreter
ONNX2LITE_DETAIL_END
