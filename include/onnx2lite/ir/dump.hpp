// The graph as text, for people.
#pragma once

#include "onnx2lite/ir/values.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace dumping {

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
    if (x->constant->stored != x.type()) text.add({" as ", x->constant->stored});
  } else {
    const Array array = dense(x.graph().arena, *x->constant, x.is_symbolic() ? kSymbols : x.type());
    if (x.rank() > 0) text.put('[');
    for (int64_t i = 0; i < array.size(); ++i) {
      if (i > 0) text.put(',');
      is_float(array.type()) ? text.add({array.real(i)}) : text.add({array.dim(i)});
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
    print_list(text.add({" = ", node->builtin(), "("}), node->inputs, false);
    text.put(')');
    for_each_option(*node->primitive, [&](OptionField field) {
      const Option option = node->options[field.slot];
      if (option == 0) return;
      text.add({" ", field.name, "="});
      field.kind == 'f' ? text.add({option.real()}) : text.add({option.integer()});
    });
    if (node->origin) text.add({"  # ", node->origin->op_type, " ", Quoted{node->origin->name}});
    if (!node->note.empty()) text.add({": ", node->note});
    text.put('\n');
    for (const Block* body : node->bodies) print_block(text, *body, depth + 2);
  }
  print_list(start_line(depth + 1).add({"return "}), block.outputs, false);
  text.put('\n');
}

}  // namespace dumping

inline std::string_view dump(const Graph& graph) {
  Text text(graph.arena);
  dumping::print_block(text, graph.main, 0);
  return text.view();
}

ONNX2LITE_DETAIL_END
