// Adds a node to the graph, unless its result is known or already there.
#pragma once

#include "onnx2lite/ir/values.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace folding {

/// Work on at most this many elements is folded even if they come from a few bytes.
inline constexpr int64_t kFreeElements = int64_t{1} << 20;
/// About what one more operator and its tensors add to a file.
inline constexpr int64_t kOperatorBytes = 256;

/// Symbols fold in small tensors, as data but not as positions, and beside whole numbers only.
inline bool can_fold_symbols(const Node& node) {
  const AxisRule rule = node.primitive->axes;
  const Type type = node.output().type();
  const bool sums_integers = node.is(Builtin::CumSum) && is_size_type(type);
  if (rule != AxisRule::Elementwise && !node.has(Trait::kMovesData) && !sums_integers) return false;
  if (node.output().size().number() > kSmallConstant) return false;
  for (int i = 0; i < node.inputs.size(); ++i) {
    const Value x = node.inputs[i];
    const bool is_data = has_node_axes(node, i);
    if (!is_data && x.is_symbolic()) return false;
    if (is_data && (x.size().number() > kSmallConstant || !holds_whole_numbers(x))) return false;
  }
  return true;
}

inline bool can_fold(const Node& node, int64_t source_bytes) {
  if (!node.primitive->evaluate) return false;
  const bool is_view = node.has(Trait::kView);
  const auto is_affordable = [&](Value x) {
    return !x || (all_known(x.shape()) &&
                  (is_view || x.size().number() <= std::max(kFreeElements, source_bytes)));
  };
  if (!all_of(node.inputs, is_affordable) || !all_of(node.outputs, is_affordable)) return false;
  // Evaluators compute with plain numbers.
  const bool is_quantized = any_of(node.inputs, [](Value x) { return x && x->quantization; });
  if (is_quantized && !is_view && !node.has(Trait::kMovesData)) return false;
  return !any_of(node.inputs, [](Value x) { return x && x.is_symbolic(); }) ||
         can_fold_symbols(node);
}

/// The node's results as constants, or nothing.
inline Span<Value> fold(Graph& graph, Node& node) {
  Arena& arena = graph.arena;
  const Value first = node.output();
  if (node.outputs.size() == 1 && all_known(first.shape()) && first.size() == 0) {
    return arena.array(1, constant(graph, *first, *constant_of(arena, {first.type(), 0, nullptr})));
  }
  int64_t source_bytes = 0;
  for (const Value x : node.inputs) {
    if (x && !x->constant) return {};
    if (x) source_bytes = saturating_add(source_bytes, x->least_bytes);
  }
  if (!can_fold(node, source_bytes)) return {};

  const auto operands = arena.map(node.inputs, [](Value x) { return x ? x->constant : nullptr; });
  const Span<Value> results = arena.array<Value>(node.outputs.size());
  for (int i = 0; i < results.size(); ++i) {
    const Constant* elements = node.primitive->evaluate({arena, node, operands, i});
    if (!elements) return {};
    results[i] = constant(graph, *node.outputs[i], *elements);
  }
  if (results.size() == 1 && results[0]->least_bytes > source_bytes + kOperatorBytes) {
    results[0]->recipe = &node;
    results[0]->least_bytes = source_bytes + kOperatorBytes;
  }
  return results;
}

}  // namespace folding

/// Appends a node to the current block and returns its outputs. Returns constants instead if it
/// folds, or the outputs of a twin that is in reach.
inline Span<Value> place(Graph& graph, Node& node) {
  const Span<Value> folded = node.is_kept ? Span<Value>() : folding::fold(graph, node);
  if (!folded.empty()) return folded;
  const auto is_in_reach = [](const Node& other) { return other.block->is_open; };
  if (const Node* twin = graph.builder.shared_nodes.find_or_add(node, is_in_reach))
    return twin->outputs;
  node.block = graph.builder.block;
  graph.builder.block->nodes.push_back(&node);
  return node.outputs;
}

/// Only for a node that has not been placed. The option must exist.
inline void set_option(Node& node, const OptionKey& key, Option value) {
  node.find_option(key)->value = value;
}

/// A node with new output tensors, in no block yet. Adjust it, then pass it to emit().
ONNX2LITE_NOINLINE inline Node& new_node(Graph& graph, const Primitive& primitive,
                                         Span<const Value> inputs, Span<const TensorInfo> outputs,
                                         OptionList options = {}) {
  Node& node = *graph.arena.make(Node{});
  node.primitive = &primitive;
  node.origin = graph.builder.origin;
  node.inputs = graph.arena.copy(inputs);
  node.outputs = graph.arena.array<Value>(outputs.size());
  for (int i = 0; i < outputs.size(); ++i) {
    node.outputs[i] = new_tensor(graph, outputs[i]);
    node.outputs[i]->producer = &node;
  }
  node.precision = graph.builder.precision;
  node.is_saturating = graph.builder.is_saturating;
  node.options = graph.arena.array<OptionValue>(primitive.options ? primitive.options->size : 0);
  for (int slot = 0; slot < node.options.size(); ++slot)
    node.options[slot].key = primitive.options->keys[slot];
  for (const OptionValue& given : options) set_option(node, *given.key, given.value);
  return node;
}

inline Span<Value> emit(Node& node) {
  Graph& graph = node.graph();
  count_node(graph);
  const Span<Value> results = place(graph, node);
  if (node.block) {
    for (const Value x : node.inputs) {
      if (x) ++x->uses;
    }
  }
  return results;
}

/// Emits a node with one output. Options that are left out are 0.
ONNX2LITE_NOINLINE inline Value emit(const Primitive& primitive, Span<const Value> inputs,
                                     const TensorInfo& output, OptionList options = {}) {
  Graph& graph = inputs[0].graph();
  Node& node = new_node(graph, primitive, inputs, {&output, 1}, options);
  const Value result = emit(node)[0];
  // Nothing knows of a node that was folded or had a twin.
  if (!node.block && result->recipe != &node) {
    graph.arena.give_back(Span<Tensor>(&*node.output(), 1));
    graph.arena.give_back(Span<Node>(&node, 1));
  }
  return result;
}

/// Emits a node that must run although it could be folded or shared.
inline Value emit_kept(Node& node) {
  node.is_kept = true;
  return emit(node)[0];
}

/// A node like `model` on other operands, in no block yet.
inline Node& copy_of(const Node& model, Span<const Value> inputs, const TensorInfo& output) {
  Node& node = new_node(model.graph(), *model.primitive, inputs, {&output, 1}, model.options);
  node.origin = model.origin;
  node.reason = model.reason;
  node.precision = model.precision;
  node.lacks_integer_form = model.lacks_integer_form;
  return node;
}

inline Value emit_like(const Node& model, Span<const Value> inputs, const TensorInfo& output) {
  return emit(copy_of(model, inputs, output))[0];
}

/// The same, with some options changed.
inline Value emit_like(const Node& model, Span<const Value> inputs, const TensorInfo& output,
                       OptionList changes) {
  Node& node = copy_of(model, inputs, output);
  for (const OptionValue& change : changes) set_option(node, *change.key, change.value);
  return emit(node)[0];
}

/// Makes `block` the one that new nodes go to while `fill` runs.
inline void emit_into(Graph& graph, Block& block, FunctionRef<void()> fill) {
  Block* const outer = std::exchange(graph.builder.block, &block);
  const bool was_open = std::exchange(block.is_open, true);
  fill();
  block.is_open = was_open;
  graph.builder.block = outer;
}

/// The same, with the new nodes before those that the block has.
inline void emit_at_start(Graph& graph, Block& block, FunctionRef<void()> fill) {
  const Vector<Node*> others = std::exchange(block.nodes, Vector<Node*>(graph.arena));
  emit_into(graph, block, fill);
  block.nodes.append(others);
}

/// The type and quantization of `x` with another shape.
ONNX2LITE_NOINLINE inline TensorInfo shaped_like(Value x, const Shape& shape) {
  return {x.type(), shape, x->quantization};
}

inline Value empty_list_like(Value x) {
  Graph& graph = x.graph();
  return constant(graph, shaped_like(x, {0}), *constant_of(graph.arena, {x.type(), 0, nullptr}));
}

ONNX2LITE_DETAIL_END
