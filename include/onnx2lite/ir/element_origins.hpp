// Follows one element of a short list back through the nodes that only move it.
#pragma once

#include <optional>

#include "onnx2lite/ir/evaluation.hpp"
#include "onnx2lite/ir/roles.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace tracing {

/// One element, in row-major order. Without a tensor it is a zero, as a pad adds.
struct Element {
  Value tensor;
  int64_t index = 0;

  bool is_constant() const { return !tensor || tensor->constant; }
};

inline bool is_short(Value x) {
  constexpr int64_t kLongest = 128;
  return all_known(x.shape()) && x.size().number() <= kLongest && !x->quantization;
}

/// Where a node that moves data takes one element from. Its own evaluator says so, when it is given
/// operands whose elements are numbered from 1.
inline std::optional<Element> moved_from(const Node& node, int64_t index) {
  if (!node.primitive->evaluate || node.outputs.size() != 1 || !is_short(node.output())) return {};
  for (int i = 0; i < node.inputs.size(); ++i) {
    const Value x = node.inputs[i];
    if (!x || !(carries_data(node, i) ? is_short(x) : x.is_constant())) return {};
  }
  Arena& arena = node.graph().arena;
  const auto operands = arena.map(node.inputs, [](Value x) { return x->constant; });
  Vector<Element> elements(arena);
  elements.push_back({});
  for (int i = 0; i < operands.size(); ++i) {
    if (!carries_data(node, i)) continue;
    const Value x = node.inputs[i];
    const Array numbers = Array::allocate(arena, kSymbols, x.size().number());
    for (int64_t j = 0; j < numbers.size(); ++j) {
      numbers.set_dim(j, elements.size());
      elements.push_back({x, j});
    }
    operands[i] = constant_of(arena, numbers);
  }
  const Constant* moved = node.primitive->evaluate({arena, node, operands});
  if (!moved || moved->stored != kSymbols) return {};
  return elements[static_cast<int>(dense(arena, *moved, kSymbols).integer(index))];
}

inline bool keeps_numbers(const Node& node) {
  const Type type = node.output().type();
  return node.is(Builtin::Reshape) ||
         (node.is(Builtin::Cast) && is_size_type(type) && is_signed(node.data().type()));
}

/// The earliest element that is known to hold the same number.
inline Element origin_of(Element element) {
  constexpr int kMostSteps = 32;
  for (int step = 0; step < kMostSteps && !element.is_constant(); ++step) {
    const Node* node = element.tensor->producer;
    if (!node) break;
    std::optional<Element> source;
    if (keeps_numbers(*node)) {
      source = Element{node->data(), element.index};
    } else if (node->has(Trait::kMovesData)) {
      source = moved_from(*node, element.index);
    }
    if (!source) break;
    element = *source;
  }
  return element;
}

}  // namespace tracing
ONNX2LITE_DETAIL_END
