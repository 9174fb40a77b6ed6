// Runs a graph on constants, with the primitives' own evaluators.
#pragma once

#include "onnx2lite/evaluate/fast_kernels.hpp"
#include "onnx2lite/ir/node_axes.hpp"
#include "onnx2lite/passes/quantize/grid.hpp"
#include "onnx2lite/primitives/quantize.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace interpreter {

/// What all runs share and none changes.
class Program {
 public:
  explicit Program(Graph& source)
      : graph(source), packed(source.arena.array<Span<const Panels>>(source.tensor_count)) {
    for_each_node(graph.main, [&](const Node& node) {
      if (!weighted(node) || !is_heavy(node) || node.is(Builtin::DepthwiseConv2D) ||
          !node.inputs[1].is_constant())
        return;
      const Constant* operands[] = {nullptr, node.inputs[1]->constant};
      packed[node.output()->id] =
          pack_weights(graph.arena, node, floats({graph.arena, node, {operands, 2}}, 1));
    });
  }

  Graph& graph;
  Span<Span<const Panels>> packed;  ///< By the id of the node's result.
};

/// One run. It allocates from its own arena alone, so runs may go on side by side. Each value is a
/// constant of its actual shape, or null behind a node that has no evaluator.
class Interpreter {
 public:
  using Watch = FunctionRef<void(const Node* reader, Value tensor, Value value)>;

  /// `watch` sees each tensor as it is made, and the input of each node with weights.
  Interpreter(const Program& program, Arena& arena, Watch watch)
      : program_(program),
        arena_(arena),
        watch_(watch),
        values_(arena.array<Value>(program.graph.tensor_count)),
        answers_(arena.array<Answer>(program.graph.symbols.count)) {}

  Value make(Value like, const Shape& shape, const Constant* elements) const {
    Tensor tensor = *like;
    tensor.shape = shape;
    tensor.constant = elements;
    return Value(arena_.make(tensor));
  }

  Span<Value> run(const Block& block, Span<const Value> inputs) {
    bind(block.inputs, inputs);
    for (const Node* node : block.nodes) {
      const Span<Value> operands = values_of(node->inputs);
      bool are_known = true;
      for (int i = 0; i < operands.size(); ++i) are_known &= operands[i] || !node->inputs[i];
      Span<Value> results = arena_.array<Value>(node->outputs.size());
      if (are_known && node->bodies.empty()) results = compute(*node, operands, results);
      if (are_known && !node->bodies.empty()) results = control(*node, operands, results);
      bind(node->outputs, results);
    }
    return values_of(block.outputs);
  }

 private:
  struct Answer {
    int64_t question = 0;
    int64_t number = 0;
  };

  void bind(Span<const Value> tensors, Span<const Value> values) {
    for (int i = 0; i < tensors.size(); ++i) {
      values_[tensors[i]->id] = values[i];
      if (values[i]) watch_(nullptr, tensors[i], values[i]);
    }
  }

  int64_t number_of(const Atom& atom) {
    if (!atom.is_leaf()) return number_of_operation(atom);
    const Value source = values_[Value(atom.source).current()->id];
    is_lost_ |= !source;
    if (!source) return 1;
    return atom.kind == Atom::Kind::Size
               ? source.dim(atom.index).number()
               : std::clamp(dense(arena_, *source->constant, source.type()).integer(atom.index),
                            atom.bounds.low, atom.bounds.high);
  }

  /// Formulas share their parts, so each is worked out once for a question.
  int64_t number_of_operation(const Atom& atom) {
    Answer& answer = answers_[atom.id];
    if (answer.question != question_)
      answer = {question_, number_at(atom, [&](const Atom& part) { return number_of(part); })};
    return answer.number;
  }

  int64_t number_of(Dim dim) {
    ++question_;
    return number_at(dim, [&](const Atom& atom) { return number_of(atom); });
  }

  Span<Value> values_of(Span<const Value> tensors) {
    const Span<Value> values = arena_.copy(tensors);
    for (Value& x : values) {
      if (x && !x->constant) x = values_[x->id];
      if (!x || !x.is_symbolic()) continue;
      const Array dims = dense(arena_, *x->constant, kSymbols);
      const Array numbers = Array::allocate(arena_, x.type(), dims.size());
      for (int64_t i = 0; i < dims.size(); ++i) numbers.set_integer(i, number_of(dims.dim(i)));
      x = std::exchange(is_lost_, false) ? Value()
                                         : make(x, x.shape(), constant_of(arena_, numbers));
    }
    return values;
  }

  bool is_true(Value flag) const {
    return dense(arena_, *flag->constant, Type::Bool).integer(0) != 0;
  }

  Span<Value> control(const Node& node, Span<Value> state, Span<Value> nothing) {
    if (node.is(Builtin::If)) return run(*node.bodies[is_true(state[0]) ? 0 : 1], {});
    for (;; state = run(*node.bodies[1], state)) {
      const Value goes_on = run(*node.bodies[0], state)[0];
      if (!goes_on || !is_true(goes_on)) return goes_on ? state : nothing;
    }
  }

  const Constant* evaluate(const Evaluation& e, int id) const {
    const Node& node = e.node;
    if (node.is(Builtin::Dequantize)) {
      Constant reals = *e.operands[0];
      reals.scales = node.inputs[0]->quantization->scales.data();
      reals.zero_points = node.inputs[0]->quantization->zero_points.data();
      return e.finish(dense(arena_, reals, Type::Float32));
    }
    if (is_any_of(node, {Builtin::Softmax, Builtin::LogSoftmax})) return evaluate_softmax(e);
    if (node.is(Builtin::L2Normalization)) return evaluate_l2_normalization(e);
    if (node.is(Builtin::DepthToSpace)) {
      const Dim block = node.option(option::kBlockSize).integer();
      ConstantView view(
          arena_, *e.operands[0],
          {e.shape(0)[0] * e.shape(0)[1], e.shape(0)[2], block, e.result().shape[3] * block});
      view.transpose({0, 2, 1, 3});
      return view.finish();
    }
    if (node.is(Builtin::DynamicUpdateSlice)) {  // Loops write one whole row at a time.
      const Array result = e.allocate();
      const Array row = e.input(1);
      result.copy_from(0, e.input(0), 0, result.size());
      result.copy_from(e.input(2).integer(0) * row.size(), row, 0, row.size());
      return e.finish(result);
    }
    if (is_heavy(node)) return evaluate_heavy(e, program_.packed[id]);
    return node.primitive->evaluate ? node.primitive->evaluate(e) : nullptr;
  }

  /// Sizes that should agree may not, if a sample has a shape that the model cannot take.
  bool is_sound(const Node& node) const {
    const Value x = node.input(0);
    const Value y = node.output();
    const auto fits = [&](Value operand, int axis) {
      const Dim size = padded_to(operand.shape(), y.rank())[axis];
      return size == y.dim(axis) ||
             (node.primitive->axes == AxisRule::Join ? axis == node.option(option::kAxis).integer()
                                                     : size == 1);
    };
    const bool is_aligned = node.primitive->axes == AxisRule::Elementwise ||
                            node.primitive->axes == AxisRule::Join || node.is(Builtin::BroadcastTo);
    for (int i = 0; is_aligned && i < node.inputs.size(); ++i) {
      if (has_node_axes(node, i) &&
          !all_of(all_axes(y.rank()), [&](int axis) { return fits(node.inputs[i], axis); }))
        return false;
    }
    for (int axis = 0; node.is(Builtin::Slice) && axis < y.rank(); ++axis) {
      const int64_t first = dense(arena_, *node.inputs[1]->constant, Type::Int32).integer(axis);
      if (first < 0 || first + y.dim(axis).number() > x.dim(axis).number()) return false;
    }
    if (is_any_of(node, {Builtin::FullyConnected, Builtin::BatchMatMul}))
      return x.dim(-1) ==
             node.inputs[1].dim(
                 node.is(Builtin::BatchMatMul) && node.option(option::kAdjY) == 0 ? -2 : -1);
    return all_of(y.shape(), [](Dim size) { return size.number() >= 0; }) &&
           (!node.is(Builtin::Reshape) || x.size() == y.size());
  }

  Span<Value> compute(const Node& original, Span<Value> operands, Span<Value> results) {
    Node node = original;
    node.inputs = operands;
    node.outputs = arena_.copy(original.outputs);
    for (Value& y : node.outputs) {
      Shape shape = y.shape();
      for (Dim& dim : shape) dim = number_of(dim);
      y = make(y, shape, nullptr);
    }
    if (std::exchange(is_lost_, false)) return results;
    if (!is_sound(node))
      refuse(arena_, ErrorCode::InvalidOption,
             {"its shape does not suit the node ", Quoted{node.origin ? node.origin->name : ""}});
    if (const std::optional<Weighted> at = weighted(node))
      watch_(&original, original.inputs[at->data], operands[at->data]);
    const auto constants = arena_.array<const Constant*>(operands.size());
    for (int i = 0; i < operands.size(); ++i)
      constants[i] = operands[i] ? operands[i]->constant : nullptr;
    for (int i = 0; i < results.size(); ++i) {
      const Value y = node.outputs[i];
      const Constant* elements = y.size() == 0 ? constant_of(arena_, {y.type(), 0, nullptr})
                                               : evaluate({arena_, node, constants, i}, y->id);
      if (!elements) continue;
      const Array array = dense(arena_, *elements, y.type());
      if (node.activation() != Activation::None && y.type() == Type::Float32)
        activate(array, bounds_of(node.activation()));
      y->constant = constant_of(arena_, array);
      results[i] = y;
    }
    return results;
  }

  static void activate(const Array& array, Range bounds) {
    for (uint8_t *at = array.at(0), *end = array.at(array.size()); at != end; at += sizeof(float)) {
      store(at, std::clamp(load<float>(at), static_cast<float>(bounds.low),
                           static_cast<float>(bounds.high)));
    }
  }

  const Program& program_;
  Arena& arena_;
  Watch watch_;
  Span<Value> values_;    ///< By tensor id.
  Span<Answer> answers_;  ///< By atom id.
  int64_t question_ = 0;
  bool is_lost_ = false;
};

}  // namespace interpreter
ONNX2LITE_DETAIL_END
