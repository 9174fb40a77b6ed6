// Makes each block a subgraph: one that reads only its inputs, and computes each output itself.
#pragma once

#include "onnx2lite/analysis/early_tensors.hpp"
#include "onnx2lite/passes/schedule/order.hpp"
#include "onnx2lite/primitives/elementwise.hpp"

ONNX2LITE_DETAIL_BEGIN

class SubgraphCloser {
 public:
  explicit SubgraphCloser(Graph& graph) : graph_(graph) {}

  void run() {
    close_bodies_in(graph_.main);
    separate_outputs(graph_.main, Kind::Plain);
  }

 private:
  enum class Kind { Plain, LoopStep, Branch };

  struct Entry {
    const Block* input_of = nullptr;
    const Block* output_of = nullptr;
    const Node* captured_by = nullptr;
    int capture = 0;  ///< Its position among what that node captures.
  };

  /// A tensor of its own with the same elements.
  Value copy(Value x) const {
    if (x.size() == 0 && !graph_.backend().has_empty_results) {
      const Value empty = new_tensor(graph_, *x);
      empty->constant = constant_of(graph_.arena, {x.type(), 0, nullptr});
      return empty;
    }
    const Value shape = reshape_operand(graph_, x.shape());
    // XNNPACK turns a DEQUANTIZE of a constant into weights, unless an operator outside it reads
    // them.
    if (shape.is_constant() && !x.made_by(Builtin::Dequantize))
      return emit_kept(new_node(graph_, kReshape, {x, shape}, {*x}));
    return emit_kept(new_node(graph_, kCast, {x}, {*x}));
  }

  /// IF points a branch's results into the caller's arena. LiteRT later frees that pointer if it
  /// computed the result while preparing (kernels/if.cc). It does copy a constant rightly.
  void separate_outputs(Block& block, Kind kind) {
    if (kind == Kind::Branch) early_.add(block);
    emit_into(graph_, block, [&] {
      for (int i = 0; i < block.outputs.size(); ++i) {
        Value& y = block.outputs[i];
        if (kind == Kind::LoopStep && y == block.inputs[i]) continue;
        if (kind == Kind::Branch && y->constant) continue;
        if (kind == Kind::Branch && early_.has_elements(y))
          y = emit_kept(new_node(graph_, kCast, {y}, {*y}));
        const bool is_stored = y.made_by(Builtin::Dequantize) && y->producer->data()->constant;
        const bool is_made_here = y->producer && y->producer->block == &block;
        const bool is_repeated = std::exchange(entries_[y].output_of, &block) == &block;
        if (is_stored || !is_made_here || is_repeated) y = copy(y);
      }
    });
  }

  void for_each_outer_read(Block& body, FunctionRef<void(Value&)> visit) {
    for (const Value x : body.inputs) entries_[x].input_of = &body;
    const auto if_outer = [&](Value& x) {
      if (!x || x->constant) return;
      const Block* home = x->producer ? x->producer->block : entries_[x].input_of;
      if (home != &body) visit(x);
    };
    for (Node* inner : body.nodes) {
      for (Value& x : inner->inputs) if_outer(x);
    }
    for (Value& y : body.outputs) if_outer(y);
  }

  /// Makes operands of the tensors that a node's bodies read from outside. A loop also has to hand
  /// them on from round to round.
  void close_bodies_of(Node& node) {
    Vector<Value> inputs(graph_.arena);
    inputs.append(node.inputs);
    for (Block* body : node.bodies) {
      order_depth_first(graph_, *body, next_operand_);  // The operands follow this order.
      for_each_outer_read(*body, [&](Value& x) {
        if (std::exchange(entries_[x].captured_by, &node) == &node) return;
        entries_[x].capture = inputs.size() - node.inputs.size();
        inputs.push_back(x);
      });
    }
    const Span<Value> captured = Span<Value>(inputs).from(node.inputs.size());
    const bool is_loop = node.is(Builtin::While);
    for (Block* body : node.bodies) {
      const Span<Value> stand_ins = graph_.arena.copy(captured);
      for (Value& x : stand_ins) x = new_input(graph_, *body, *x);
      for_each_outer_read(*body, [&](Value& x) { x = stand_ins[entries_[x].capture]; });
      const bool is_step = is_loop && body == node.bodies[1];
      if (is_step) body->outputs.append(stand_ins);
      separate_outputs(*body, !is_loop ? Kind::Branch : is_step ? Kind::LoopStep : Kind::Plain);
    }
    node.inputs = inputs;
    if (!is_loop) return;
    Vector<Value> outputs(graph_.arena);
    outputs.append(node.outputs);
    for (const Value x : captured) {
      outputs.push_back(new_tensor(graph_, *x));
      outputs.back()->producer = &node;
    }
    node.outputs = outputs;
  }

  ONNX2LITE_NOINLINE void close_bodies_in(Block& block) {
    for (Node* node : block.nodes) {
      for (Block* body : node->bodies) close_bodies_in(*body);
      if (!node->bodies.empty()) close_bodies_of(*node);
    }
  }

  Graph& graph_;
  TensorMap<Entry> entries_{graph_};
  Span<int> next_operand_ = graph_.scratch.array<int>(graph_.tensor_count);
  EarlyTensors early_{graph_, EarlyTensors::possibly};
};

ONNX2LITE_DETAIL_END
