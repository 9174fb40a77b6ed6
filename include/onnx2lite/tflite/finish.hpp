// The last steps before writing, which every converter needs.
#pragma once

#include "onnx2lite/ir/rewrite.hpp"
#include "onnx2lite/primitives/slice.hpp"
#include "onnx2lite/tflite/kernels.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Replaces the nodes that TFLite does not have in their form.
inline void lower_virtual_nodes(Graph& graph) {
  rewrite(graph, [](Node& node) {
    if (node.primitive->lower) node.primitive->lower(node);
    if (const Value merged = node.is(Builtin::Reshape) ? merge_views(node) : Value())
      replace(node, merged);
  });
}

/// Emits a node that must run although it could be folded or shared.
inline Value emit_kept(Node& node) {
  node.is_kept = true;
  return emit(node)[0];
}

namespace finishing {

/// A tensor of its own with the same elements.
inline Value copy(Value x) {
  Graph& graph = x.graph();
  // TFLite Micro lets no operator have an empty result, but it hands out an empty constant.
  if (is_micro(graph) && x.size() == 0) {
    const Value empty = new_tensor(graph, *x);
    empty->constant = constant_of(graph.arena, {x.type(), 0, nullptr});
    return empty;
  }
  const Value shape = reshape_operand(graph, x.shape());
  // XNNPACK turns a DEQUANTIZE of a constant into weights, unless an operator outside it reads
  // them.
  return emit_kept(shape.is_constant() && !x.made_by(Builtin::Dequantize)
                       ? new_node(graph, kReshape, {x, shape}, {*x})
                       : new_node(graph, kCast, {x}, {*x}));
}

inline bool overwrites_operand(const Node& node) {
  return is_any_of(node, {Builtin::Add, Builtin::Sub, Builtin::Mul, Builtin::Div, Builtin::Softmax,
                          Builtin::DynamicUpdateSlice});
}

inline bool aliases_operand(const Node* node) {
  return node && is_any_of(*node, {Builtin::Reshape, Builtin::Bitcast});
}

/// LiteRT lets some operators work in place, and asks only whether their operand and the first
/// owner of its memory have other readers (arena_planner.cc, IdentifyInPlaceTensors). A tensor
/// between those two that has some would be overwritten too early.
inline bool would_destroy_source(Value x) {
  bool is_still_needed = false;
  for (bool is_alias = x->uses == 1; is_alias && aliases_operand(x->producer);
       is_still_needed |= x->uses > 1)
    x = x->producer->inputs[0];
  if (!is_still_needed || !x->producer) return false;
  return x->uses == 1 ||
         (overwrites_operand(*x->producer) && any_of(x->producer->inputs, [&](Value source) {
            return source->uses == 1 && source->producer;
          }));
}

inline void protect_from_overwriting(Node& node) {
  for (Value& x : node.inputs) {
    if (!overwrites_operand(node) || !would_destroy_source(x)) continue;
    Graph& graph = node.graph();
    // A slice of everything is the copy that XNNPACK can keep in its partition.
    const bool may_slice = all_known(x.shape()) && x.rank() >= 1 && x.rank() <= 5;
    x = emit_kept(may_slice
                      ? new_node(graph, kSlice,
                                 {x, dim_list(graph, zeros(x.rank())), dim_list(graph, x.shape())},
                                 {*x})
                      : new_node(graph, kCast, {x}, {*x}));
  }
}

/// The runtime wants each output to be computed, and to be a tensor of its own.
inline void separate_outputs(Graph& graph, Block& block, bool may_pass_through) {
  emit_into(graph, block, [&] {
    for (int i = 0; i < block.outputs.size(); ++i) {
      Value& x = block.outputs[i];
      if (may_pass_through && x == block.inputs[i]) continue;
      const bool is_stored = x.made_by(Builtin::Dequantize) && x->producer->inputs[0]->constant;
      if (is_stored || !x->producer || x->producer->block != &block ||
          contains(Span<Value>(block.outputs).first(i), x))
        x = copy(x);
    }
  });
}

/// Makes operands of the tensors that a node's bodies read from outside.
inline void close_bodies(Graph& graph, Node& node) {
  Vector<Value> captured(graph.arena);
  Vector<Value> stand_ins(graph.arena);
  const auto for_each_read = [&](Block& body, FunctionRef<void(Value&)> visit) {
    const auto if_outer = [&](Value& x) {
      if (x && !x->constant &&
          (x->producer ? x->producer->block != &body : !contains(body.inputs, x)))
        visit(x);
    };
    for (Node* inner : body.nodes) {
      for (Value& x : inner->inputs) if_outer(x);
    }
    for (Value& x : body.outputs) if_outer(x);
  };
  for (Block* body : node.bodies) {
    for_each_read(*body, [&](Value& x) {
      if (!contains(captured, x)) captured.push_back(x);
    });
  }
  const bool is_loop = node.is(Builtin::While);
  for (Block* body : node.bodies) {
    stand_ins.clear();
    for (const Value x : captured) stand_ins.push_back(new_input(graph, *body, *x));
    for_each_read(*body, [&](Value& x) { x = stand_ins[index_of(captured, x)]; });
    const bool is_step = is_loop && body == node.bodies[1];
    if (is_step) body->outputs.append(stand_ins);
    separate_outputs(graph, *body, is_step);
  }
  Vector<Value> inputs(graph.arena);
  Vector<Value> outputs(graph.arena);
  inputs.append(node.inputs);
  inputs.append(captured);
  outputs.append(node.outputs);
  for (int i = 0; is_loop && i < captured.size(); ++i) {
    outputs.push_back(new_tensor(graph, *captured[i]));
    outputs.back()->producer = &node;
  }
  node.inputs = inputs;
  node.outputs = outputs;
}

inline void close_all_bodies(Graph& graph, Block& block) {
  for (Node* node : block.nodes) {
    for (Block* body : node->bodies) close_all_bodies(graph, *body);
    if (!node->bodies.empty()) close_bodies(graph, *node);
  }
}

/// Orders the nodes by the graph alone: compilers differ in the order in which they evaluate a
/// builder's arguments, and so emit its nodes.
inline void order_depth_first(Graph& graph, Block& block, Span<int> next_operand) {
  Vector<Node*> stack(graph.arena);
  const auto visit = [&](Value x) {
    if (!x || !x->producer || next_operand[x->producer->output()->id] != 0) return;
    next_operand[x->producer->output()->id] = 1;  // Counts from 1; 0 is a node not yet seen.
    stack.push_back(x->producer);
  };
  block.nodes.clear();
  for (const Value output : block.outputs) {
    for (visit(output); !stack.empty();) {
      Node* node = stack.back();
      int& next = next_operand[node->output()->id];
      if (next <= node->inputs.size()) {
        visit(node->inputs[next++ - 1]);
        continue;
      }
      block.nodes.push_back(stack.pop_back());
      for (Block* body : node->bodies) order_depth_first(graph, *body, next_operand);
    }
  }
}

constexpr const char* name_of_runtime(bool is_micro) {
  return is_micro ? "TFLite Micro" : "LiteRT";
}

inline void check_tensor(Graph& graph, Value x) {
  if (!x) return;
  if (x.is_symbolic()) elements(x);
  if (is_micro(graph)) fixed(x.size());
}

/// Holds a node against the kernel table, so that a fault becomes a refusal and not a bad file.
inline void check(Graph& graph, const Node& node) {
  const KernelLimits kernel(node);
  const char* runtime = name_of_runtime(is_micro(graph));
  const Value x = data_of(node);
  if (!kernel.exists()) unsupported(graph, {runtime, " has no ", node.builtin()});
  for (const Span<Value> values : {node.inputs, node.outputs}) {
    for (const Value operand : values) check_tensor(graph, operand);
  }
  // micro_interpreter_graph.cc takes such a tensor for one of an open size.
  if (is_micro(graph) && any_of(node.outputs, [](Value y) { return y.size() == 0; }))
    unsupported(graph, {runtime, " cannot run a ", node.builtin(), " with an empty result"});
  const bool is_bad_cast =
      node.is(Builtin::Cast) &&
      (!kernel.takes(node.output()) || (is_micro(graph) && node.output().type() == Type::Bool));
  if (!kernel.takes(x) || is_bad_cast) {
    unsupported(graph, {runtime, " has no ", node.builtin(), " for ",
                        (is_bad_cast ? node.output() : x).type()});
  }
  if (highest_rank(node) > kernel.rank()) {
    unsupported(graph, {runtime, "'s ", node.builtin(), " takes at most ", kernel.rank(),
                        " axes, not ", highest_rank(node)});
  }
}

}  // namespace finishing

/// Gives the graph the form of the file. No rewrite() may follow.
inline void finish(Graph& graph) {
  lower_virtual_nodes(graph);
  rewrite(graph, [](Node& node) { finishing::protect_from_overwriting(node); });
  finishing::close_all_bodies(graph, graph.main);
  finishing::separate_outputs(graph, graph.main, false);
  finishing::order_depth_first(graph, graph.main, graph.arena.array<int>(graph.tensor_count));
  for (const Value x : graph.main.inputs) finishing::check_tensor(graph, x);
  for_each_node(graph.main, [&](const Node& node) {
    graph.origin = node.origin;
    collect_errors(graph, [&] { finishing::check(graph, node); });
  });
  graph.origin = nullptr;
}

ONNX2LITE_DETAIL_END
