// What each node of a graph's main block needs before it can run.
#pragma once

#include "onnx2lite/ir/graph.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace interpreter {

class Dataflow {
 public:
  /// A size or an element of a tensor that some formula has.
  struct Leaf {
    const Atom* atom;
    const Leaf* next;  ///< Of the same tensor.
  };

  /// It walks the graph's formulas, so no other thread may.
  Dataflow(const Graph& source, Arena& arena)
      : graph(source),
        arena_(arena),
        reads_(arena.array<Span<const Value>>(source.tensor_count)),
        leaves_(arena.array<const Leaf*>(source.tensor_count)),
        is_outer_(arena.array<bool>(source.tensor_count)),
        is_done_(arena.array<bool>(source.symbols.count)),
        found_(arena) {
    for (const Value x : graph.main.inputs) is_outer_[x->id] = true;
    for (const Node* node : graph.main.nodes) {
      add_node(*node);
      reads_[node->output()->id] = arena.copy(found_);
      found_.clear();
      for (const Value y : node->outputs) is_outer_[y->id] = true;
    }
    for (const Value y : graph.main.outputs) add_operand(y);
  }

  /// The main block's computed tensors among the node's operands, those of its bodies, and the
  /// sources of their formulas. An input that gives only a size is not among them.
  Span<const Value> reads_of(const Node& node) const { return reads_[node.output()->id]; }
  /// The same for the graph's outputs.
  Span<const Value> last_reads() const { return found_; }

  const Leaf* leaves_of(Value x) const { return leaves_[x->id]; }

  const Graph& graph;

 private:
  void add_node(const Node& node) {
    for (const Value x : node.inputs) add_operand(x);
    for (const Value y : node.outputs) {
      for (const Dim size : y.shape()) add_formula(size);
    }
    for (const Block* body : node.bodies) {
      for (const Node* inner : body->nodes) add_node(*inner);
      for (const Value y : body->outputs) add_operand(y);
    }
  }

  void add_operand(Value x) {
    if (x && is_outer_[x->id]) found_.push_back(x);
    if (!x || !x.is_symbolic()) return;
    const Array dims = dense(arena_, *x->constant, kSymbols);
    for (int64_t i = 0; i < dims.size(); ++i) add_formula(dims.dim(i));
  }

  void add_formula(Dim dim) {
    if (dim.is_known()) return;
    // The sizes of inputs are there from the start, so one look at them is enough.
    if (is_done_[dim.formula().id]) return;
    bool has_only_inputs = true;
    LeafWalk(*dim.formula().symbols).for_each_leaf(dim, [&](const Atom& leaf) {
      const Value source = source_of(leaf);
      if (source->constant) add_operand(source);
      has_only_inputs &= !source->producer && !source->constant;
      if (source->producer && is_outer_[source->id]) found_.push_back(source);
    });
    is_done_[dim.formula().id] = has_only_inputs;
  }

  Value source_of(const Atom& leaf) {
    const Value x = Value(leaf.source).current();
    if (!std::exchange(is_done_[leaf.id], true))
      leaves_[x->id] = arena_.make(Leaf{&leaf, leaves_[x->id]});
    return x;
  }

  Arena& arena_;
  Span<Span<const Value>> reads_;  ///< By the id of the node's first result.
  Span<const Leaf*> leaves_;       ///< By tensor id.
  Span<bool> is_outer_;            ///< By tensor id: of the main block, and not a constant.
  Span<bool> is_done_;             ///< By the id of a formula or a leaf.
  Vector<Value> found_;
};

}  // namespace interpreter
ONNX2LITE_DETAIL_END
