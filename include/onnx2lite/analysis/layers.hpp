// Tells the layers that a network has learned from products that only count or select.
#pragma once

#include "onnx2lite/ir/roles.hpp"
#include "onnx2lite/ir/values.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Of a constant.
inline bool are_whole_numbers(Value x) {
  constexpr int64_t kPiece = 64;
  constexpr int64_t kMostRead = 1 << 26;  // A view may repeat a few numbers any number of times.
  const int64_t size = std::min(x.size().number(), kMostRead);
  for (int64_t first = 0; first < size; first += kPiece) {
    float piece[kPiece] = {};
    read(*x->constant, first,
         Array(Type::Float32, std::min(kPiece, size - first), reinterpret_cast<uint8_t*>(piece)));
    for (const float number : piece) {
      if (number != std::floor(number)) return false;
    }
  }
  return true;
}

/// Weights that are all whole numbers, or all the same, count or select as a box filter does.
inline bool is_learned_layer(const Node& node) {
  if (node.is(Builtin::SequenceLstm)) return true;
  const auto is_learned = [](Value x) {
    return x.is_constant() && x.type() == Type::Float32 && !are_whole_numbers(x) &&
           !uniform_number(x);
  };
  if (node.is(Builtin::BatchMatMul)) return any_of(node.inputs, is_learned);
  const std::optional<Weighted> at = weighted(node);
  return at && is_learned(node.inputs[at->weights]);
}

ONNX2LITE_DETAIL_END
