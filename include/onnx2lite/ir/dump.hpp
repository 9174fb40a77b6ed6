// The graph as text, for people.
#pragma once

#include "onnx2lite/ir/values.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace ir_text {

inline void print_info(Text& text, Value x) {
  text.add({x.type(), x.shape()});
  const Quantization* quantization = x->quantization;
  if (quantization && quantization->is_per_axis()) {
    text.add({"{per axis ", quantization->axis, "}"});
  } else if (quantization) {
    text.add({"{", quantization->scales[0], ",", quantization->zero_points[0], "}"});
  }
}

inline void print_operand(Text& text, Value x) {
  constexpr int64_t kLongestShown = 10;
  if (!x) {
    text.add({"_"});
  } else if (!x->constant) {
    text.add({"%", x->id});
  } else if (x.size().number() > kLongestShown || x->quantization) {
    print_info(text, x);
    const Constant& elements = *x->constant;
    if (elements.stored != x.type()) text.add({" as ", elements.stored});
    if (elements.is_sub_byte()) text.add({" of ", elements.bits, " bits"});
    if (elements.block_size() < elements.size())
      text.add({" in blocks of ", elements.block_size()});
  } else {
    const Array array = dense(x.graph().arena, *x->constant, x.is_symbolic() ? kSymbols : x.type());
    if (x.rank() > 0) text.put('[');
    for (int64_t i = 0; i < array.size(); ++i) {
      if (i > 0) text.put(',');
      text.add({is_float(array.type()) ? Piece(array.real(i)) : Piece(array.dim(i))});
    }
    if (x.rank() > 0) text.put(']');
  }
}

inline void print_list(Text& text, Span<const Value> values, bool as_definitions) {
  for (int i = 0; i < values.size(); ++i) {
    if (i > 0) text.add({", "});
    print_operand(text, values[i]);
    if (as_definitions) print_info(text.add({" "}), values[i]);
  }
}

inline void print_block(Text& text, const Block& block, int depth) {
  const auto start_line = [&](int level) -> Text& {
    for (int i = 0; i < level; ++i) text.add({"  "});
    return text;
  };
  print_list(start_line(depth).add({"block("}), block.inputs, true);
  text.add({")\n"});
  for (const Node* node : block.nodes) {
    print_list(start_line(depth + 1), node->outputs, true);
    print_list(text.add({" = ", node->name(), "("}), node->inputs, false);
    text.put(')');
    for (const auto& [key, value] : node->options) {
      if (value == 0) continue;
      text.add({" ", key->name, "="});
      text.add({key->kind == OptionKey::kFloat ? Piece(value.real()) : Piece(value.integer())});
    }
    if (node->origin) text.add({"  # ", node->origin->op_type, " ", Quoted{node->origin->name}});
    if (*node->reason != '\0') text.add({": ", node->reason});
    text.put('\n');
    for (const Block* body : node->bodies) print_block(text, *body, depth + 2);
  }
  print_list(start_line(depth + 1).add({"return "}), block.outputs, false);
  text.put('\n');
}

}  // namespace ir_text

inline std::string_view dump(const Graph& graph) {
  Text text(graph.arena);
  ir_text::print_block(text, graph.main, 0);
  return text.view();
}

ONNX2LITE_DETAIL_END
