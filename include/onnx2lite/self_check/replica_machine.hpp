// Computes the nodes of either graph in one replica, within the budget.
#pragma once

#include "onnx2lite/evaluate/frame.hpp"
#include "onnx2lite/evaluate/result_shapes.hpp"
#include "onnx2lite/self_check/budget.hpp"
#include "onnx2lite/self_check/roundings.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace self_check {

/// A node that a kernel would fail on, as with an index that is out of range.
struct NodeFailure {
  const Node* node = nullptr;
  std::string_view cause;
};

class ReplicaMachine final : public interpreter::Machine {
 public:
  ReplicaMachine(const interpreter::Dataflow& flow, Replica replica, Budget& budget, Arena& arena)
      : worked(arena),
        flow_(flow),
        replica_(replica),
        budget_(budget),
        arena_(arena),
        has_worked_(arena.array<bool>(flow.graph.tensor_count)) {}

  Span<Value> compute(interpreter::Frame& frame, const Node& node, Span<Value> operands) override {
    Span<Value> results = frame.nothing_for(node);
    if (node.is(Builtin::Custom)) return results;
    const bool has_run = arena_.attempt([&] { results = evaluate(frame, node, operands); });
    for (const Value x : node.inputs) {
      if (x && x->constant) let_go(flow_.graph.conversion, *x->constant);
    }
    if (has_run) {
      // A result that is empty only on these inputs shows nothing of its node.
      const bool has_result = results[0] && (results[0].size() != 0 || node.output().size() == 0);
      if (has_result && !std::exchange(has_worked_[node.output()->id], true))
        worked.push_back(&node);
      return results;
    }
    if (arena_.failure().is_fatal()) arena_.fail(arena_.failure());
    failure = {&node, arena_.copy(arena_.failure().cause)};
    return results;
  }

  /// In each round a loop copies its variables, and passes over the nodes that cannot run.
  void see(Value tensor, Value value) override {
    constexpr int64_t kStepsToSkip = 100;
    if (!value) budget_.charge(kStepsToSkip);
    if (!tensor->producer) budget_.charge(element_count(value));
  }

  NodeFailure failure;  ///< The last one.
  /// Of any block: the nodes that have computed something since forget_work().
  Vector<const Node*> worked;

  void forget_work() {
    for (const Node* node : worked) has_worked_[node->output()->id] = false;
    worked.clear();
  }

 private:
  bool is_written() const { return &flow_.graph != flow_.graph.conversion.imported; }

  /// The imported graph means what its formulas say. The runtime has only the operands.
  Span<Shape> shapes_of(interpreter::Frame& frame, const Node& node, Span<Value> operands) const {
    const Span<Shape> shapes = frame.scratch().array<Shape>(node.outputs.size());
    bool are_known = !is_written();
    for (int i = 0; are_known && i < shapes.size(); ++i) {
      const std::optional<Shape> shape = frame.shape_of(node.outputs[i]);
      are_known = shape && !has_own_size(node.outputs[i]);
      if (shape) shapes[i] = *shape;
    }
    if (are_known) return shapes;
    Node on_values = node;
    on_values.inputs = operands;
    return interpreter::ResultShapes(frame.scratch(), on_values).all();
  }

  /// Whether its node decides one of its sizes, as WHERE does.
  bool has_own_size(Value y) const {
    const interpreter::Dataflow::Leaf* leaf = flow_.leaves_of(y);
    while (leaf && leaf->atom->kind != Atom::Kind::Size) leaf = leaf->next;
    return leaf != nullptr;
  }

  /// The sizes that the file states are those that readers and the arena count on. Outside the
  /// bounds of the imported graph the model is not valid, as for a pool over a length of 0.
  bool has_stated_shapes(const Node& node, Span<const Shape> shapes) const {
    for (int i = 0; i < shapes.size(); ++i) {
      const Shape& stated = node.outputs[i].shape();
      const auto agrees = [&](int axis) {
        if (stated[axis].is_known()) return stated[axis] == shapes[i][axis];
        const Bounds bounds = bounds_of(stated[axis]);
        const int64_t size = shapes[i][axis].number();
        return is_written() || (size >= bounds.low && size <= bounds.high);
      };
      if (stated.size() != shapes[i].size() || !all_of(all_axes(stated.size()), agrees))
        return false;
    }
    return true;
  }

  /// An integer kernel takes its bias in units of the input's scale times the weights', whatever
  /// the file says of it (kernels/kernel_util.cc).
  static Value bias_as_kernel_reads(Arena& arena, const Node& node, const Weighted& at) {
    const Value x = node.inputs[at.data];
    const Value weights = node.inputs[at.weights];
    const Value bias = node.input(at.bias);
    if (!is_quantized(x) || !is_quantized(weights) || !is_quantized(bias) || !bias.is_constant())
      return {};
    Tensor tensor = *bias;
    const Span<float> scales =
        arena.map(weights->quantization->scales, [&](float scale) { return scale * scale_of(x); });
    tensor.quantization = arena.make(Quantization{scales, arena.array<int32_t>(scales.size())});
    return Value(arena.make(tensor));
  }

  /// A kernel that only moves integers does not look at their scales.
  static Value as_kernel_moves(Arena& arena, const Node& node, Value stated, Value x) {
    const Value y = node.output();
    const bool is_misread = node.kernel().scale == ResultScale::Same && is_quantized(stated) &&
                            is_quantized(y) && !stated->quantization->is_per_axis() &&
                            !same_quantization(stated->quantization, y->quantization) &&
                            !node.is(Builtin::Relu6) && x.size() != 0;
    if (!is_misread) return x;
    const Array integers =
        interpreter::integers_of(arena, dense(arena, *x->constant, x.type()), stated);
    return interpreter::held_from_integers(arena, y, x.shape(), *constant_of(arena, integers));
  }

  /// Whether the node takes the integers themselves, as for a table. They cannot be left unrounded.
  static bool needs_integers(const Node& node) {
    return is_any_of(node, {Builtin::Cast, Builtin::Relabel}) && is_quantized(node.data());
  }

  Span<Value> evaluate(interpreter::Frame& frame, const Node& node, Span<Value> operands) {
    Arena& scratch = frame.scratch();
    const Span<Shape> shapes = shapes_of(frame, node, operands);
    interpreter::NodeEvaluator evaluator(scratch, node, operands, shapes);
    const bool fits_int32 = all_of(shapes[0], [](Dim size) { return size.number() <= INT32_MAX; });
    if (!fits_int32 || !evaluator.has_valid_shapes() || !has_stated_shapes(node, shapes))
      refuse(scratch, ErrorCode::InvalidModel, {"the shapes do not suit ", node.name()});
    const int64_t steps = saturating_add(steps_of(evaluator.node), steps_to_fetch(node));
    if (!budget_.spend(saturating_multiply(steps, replica_.shakes() ? 2 : 1)))
      return frame.nothing_for(node);

    if (const std::optional<Weighted> at = weighted(node)) {
      if (const Value bias = bias_as_kernel_reads(scratch, node, *at)) operands[at->bias] = bias;
    }
    for (int i = 0; i < operands.size(); ++i) {
      operands[i] = interpreter::decoded(scratch, operands[i]);
      if (carries_data(node, i))
        operands[i] = as_kernel_moves(scratch, node, node.inputs[i], operands[i]);
    }
    if (replica_.number == Replica::kUnrounded) {
      if (node.is_saturating) return operands.first(1);
      if (needs_integers(node)) return frame.nothing_for(node);
      evaluator.rounds_results = false;
    }
    if (!replica_.shakes()) return evaluator.results(&interpreter::evaluate_any);
    return Roundings(scratch, replica_, node, is_written()).shaken_results(evaluator);
  }

  const interpreter::Dataflow& flow_;
  Replica replica_;
  Budget& budget_;
  Arena& arena_;
  Span<bool> has_worked_;  ///< By the id of a node's first result.
};

}  // namespace self_check
ONNX2LITE_DETAIL_END
