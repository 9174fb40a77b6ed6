// What each operator of a written file costs in flash, RAM and work.
#pragma once

#include "onnx2lite/analysis/layers.hpp"
#include "onnx2lite/analysis/sample_sizes.hpp"
#include "onnx2lite/backends/micro/arena/lifetimes.hpp"
#include "onnx2lite/primitives/lstm.hpp"
#include "onnx2lite/tflite/buffers.hpp"

ONNX2LITE_DETAIL_BEGIN

struct LayerCost {
  const Node* node = nullptr;
  int depth = 0;                     ///< How many loops and branches lie around it.
  std::optional<int64_t> runs;       ///< The most in one call, if that is known.
  uint64_t flash_bytes = 0;          ///< Of the constants that no layer before it reads.
  int64_t ram_bytes = 0;             ///< The most that is alive while it runs, or its bodies do.
  int64_t multiply_accumulates = 0;  ///< In all its runs, or in one if their number is not known.
  bool is_peak = false;
};

namespace layer_costs {

inline std::optional<double> integer_in(Value x) {
  return x.is_constant() && is_integer(x.type()) ? uniform_number(x) : std::nullopt;
}

/// For a condition that compares a counter with a constant, as WhileBuilder writes it.
inline std::optional<int64_t> most_rounds(const Node& loop) {
  const Block& condition = *loop.bodies[0];
  const Block& body = *loop.bodies[1];
  Value test = condition.outputs[0];
  while (test.made_by(Builtin::LogicalAnd) || test.made_by(Builtin::Reshape))
    test = test->producer->lhs();
  const Node* less = test.made_by(Builtin::Less);
  if (!less || !contains(condition.inputs, less->lhs())) return {};
  const int counter = index_of(condition.inputs, less->lhs());
  const Node* add = body.outputs[counter].made_by(Builtin::Add);
  if (!add || add->lhs() != body.inputs[counter] || integer_in(add->rhs()) != 1) return {};
  const std::optional<double> first = integer_in(loop.inputs[counter]);
  const std::optional<double> end = integer_in(less->rhs());
  // A loop without a count has the largest one.
  if (!first || !end || *end >= INT32_MAX) return {};
  return truncate(std::max(*end - *first, 0.0));
}

/// The fused LSTM has its weights in eight operands.
inline int64_t work_of(const Node& node) {
  if (!node.is(Builtin::SequenceLstm)) return multiply_accumulates(node);
  const Shape& y = node.output().shape();
  return known_size(y + Shape{node.data().dim(-1) + y.back(), lstm::kGates});
}

/// By time. With a plan, results may take the place of operands, and kernels have scratch.
inline Span<const int64_t> memory_loads(Graph& graph, const Liveness& liveness) {
  if (graph.conversion.arena_plan) return Lifetimes(graph, graph.main.nodes).loads;
  const SampleSizes sizes(graph);
  MemoryLoad load(graph.arena, liveness);
  for (const Value x : liveness.tensors) load.add(liveness.of(x), sizes.bytes(x));
  return load.finish();
}

class Walk {
 public:
  explicit Walk(Graph& graph)
      : costs(graph.arena),
        buffers_(graph),
        liveness_(graph, graph.main.nodes),
        loads_(memory_loads(graph, liveness_)) {}

  /// Liveness has its steps in the same order.
  void add(const Block& block, int depth, std::optional<int64_t> runs) {
    for (const Node* node : block.nodes) {
      const int index = costs.size();
      costs.push_back(
          {node, depth, runs, 0, 0, saturating_multiply(work_of(*node), runs.value_or(1))});
      for (const Value x : node->inputs) costs[index].flash_bytes += new_bytes(x);
      for (const Block* body : node->bodies) add(*body, depth + 1, runs_of(*node, *body, runs));
      const int end = costs.size() < liveness_.steps.size() ? liveness_.steps[costs.size()].time
                                                            : liveness_.end;
      const int first = liveness_.steps[index].time;
      costs[index].ram_bytes = *std::max_element(
          &loads_[first], loads_.begin() + (node->bodies.empty() ? first + 1 : end));
    }
  }

  Vector<LayerCost> costs;

 private:
  static std::optional<int64_t> runs_of(const Node& node, const Block& body,
                                        std::optional<int64_t> runs) {
    if (!runs || !node.is(Builtin::While)) return runs;
    const std::optional<int64_t> rounds = most_rounds(node);
    if (!rounds) return {};
    return saturating_multiply(*runs, *rounds + (&body == node.bodies[0] ? 1 : 0));
  }

  /// The file holds equal constants once.
  uint64_t new_bytes(Value x) {
    if (!x || !x->constant || x->is_variable) return 0;
    const uint64_t scales = x->packing ? new_bytes(Value(x->packing->scales)) : 0;
    const int known = buffers_.list().size();
    const int number = buffers_.add(*x->constant, x.type(), x->packing);
    return scales + (number > known ? buffers_.list()[number - 1]->size : 0);
  }

  Buffers buffers_;
  const Liveness liveness_;
  Span<const int64_t> loads_;
};

}  // namespace layer_costs

/// For a finished graph: its nodes in running order, each before those of its bodies.
inline Span<const LayerCost> costs_of_layers(Graph& graph) {
  layer_costs::Walk walk(graph);
  walk.add(graph.main, 0, 1);
  int64_t peak = 0;
  for (const LayerCost& cost : walk.costs) peak = std::max(peak, cost.ram_bytes);
  for (LayerCost& cost : walk.costs) cost.is_peak = cost.ram_bytes == peak;
  return walk.costs;
}

ONNX2LITE_DETAIL_END
