// Runs a graph on constants, with the primitives' own evaluators.
#pragma once

#include "onnx2lite/evaluate/fast_elementwise.hpp"
#include "onnx2lite/evaluate/fast_kernels.hpp"
#include "onnx2lite/evaluate/integers.hpp"
#include "onnx2lite/ir/node_axes.hpp"
#include "onnx2lite/passes/quantize/qparams.hpp"
#include "onnx2lite/primitives/quantize.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace interpreter {

/// What all runs share and none changes.
class Program {
 public:
  Program(const Graph& source, Arena& arena)
      : graph(source),
        packed(arena.array<Span<const Panels>>(source.tensor_count)),
        decoded(arena.array<Value>(source.tensor_count)) {
    for_each_node(graph.main, [&](const Node& node) {
      for (const Value x : node.inputs) decode(arena, x);
      for (const Block* body : node.bodies) {
        for (const Value y : body->outputs) decode(arena, y);
      }
      if (!weighted(node) || !is_float(held_type(node.output())) ||
          node.is(Builtin::DepthwiseConv2D) || !node.weights().is_constant())
        return;
      const Value weights =
          decoded[node.weights()->id] ? decoded[node.weights()->id] : node.weights();
      packed[node.output()->id] = pack_weights(
          arena, node, aligned_floats(arena, dense(arena, *weights->constant, Type::Float32)));
    });
  }

  /// The type in which a run holds a tensor.
  static Type held_type(Value x) { return x->quantization ? Type::Float32 : x.type(); }

  const Graph& graph;
  Span<Span<const Panels>> packed;  ///< By the id of the node's result.
  Span<Value> decoded;              ///< The reals of each quantized constant, by its id.

 private:
  void decode(Arena& arena, Value x) {
    if (!x || !x.is_constant() || (!x->quantization && !x->packing) || decoded[x->id]) return;
    Tensor tensor = *x;
    if (x->packing) tensor.constant = unpacked(arena, x);
    if (x->quantization) tensor.constant = reals_of(arena, *tensor.constant, x.shape(), x);
    tensor.type = held_type(x);
    tensor.quantization = nullptr;
    decoded[x->id] = Value(arena.make(tensor));
  }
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
    tensor.type = Program::held_type(like);
    tensor.quantization = nullptr;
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
      if (x && program_.decoded[x->id]) x = program_.decoded[x->id];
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
    if (is_any_of(node, {Builtin::Quantize, Builtin::Dequantize})) return e.operands[0];
    if (node.is(Builtin::EmbeddingLookup)) return evaluate_lookup(e);
    if (const Constant* result = evaluate_elementwise(e)) return result;
    if (node.is(Builtin::L2Normalization)) return evaluate_l2_normalization(e);
    if (node.is(Builtin::DepthToSpace)) {
      const Dim block = node.option(option::kBlockSize).integer();
      ConstantView view(
          arena_, *e.operands[0],
          {e.shape(0)[0] * e.shape(0)[1], e.shape(0)[2], block, e.result().shape[3] * block});
      view.transpose({0, 2, 1, 3});
      return view.finish();
    }
    if (is_heavy(node)) return evaluate_heavy(e, program_.packed[id]);
    return node.primitive->evaluate ? node.primitive->evaluate(e) : nullptr;
  }

  static const Constant* evaluate_lookup(const Evaluation& e) {
    const Array positions = e.input(0);
    const Array result = e.allocate();
    const int64_t width = e.shape(1)[1].number();
    for (int64_t i = 0; i < positions.size(); ++i) {
      e.require_position(positions.integer(i), e.shape(1)[0].number());
      read(*e.operands[1], positions.integer(i) * width,
           Array(Type::Float32, width, result.at(i * width)));
    }
    return e.finish(result);
  }

  /// A node that sees the integers of a quantized tensor, and not what they stand for.
  Span<Value> reinterpret(const Node& node, Value x, Span<Value> results) const {
    const Value from = node.data();
    const Value to = node.output();
    Array numbers = dense(arena_, *x->constant, x.type());
    if (is_quantized(from)) numbers = integers_of(arena_, numbers, from);
    numbers = dense(arena_, *constant_of(arena_, numbers), to.type());
    const Constant* elements = constant_of(arena_, numbers);
    if (is_quantized(to) && x.size() != 0) elements = reals_of(arena_, *elements, x.shape(), to);
    results[0] = make(to, x.shape(), elements);
    return results;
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
      const int64_t first = dense(arena_, *node.starts()->constant, Type::Int32).integer(axis);
      if (first < 0 || first + y.dim(axis).number() > x.dim(axis).number()) return false;
    }
    if (is_any_of(node, {Builtin::FullyConnected, Builtin::BatchMatMul}))
      return x.dim(-1) ==
             node.rhs().dim(node.is(Builtin::BatchMatMul) && node.option(option::kAdjY) == 0 ? -2
                                                                                             : -1);
    return all_of(y.shape(), [](Dim size) { return size.number() >= 0; }) &&
           (!node.is(Builtin::Reshape) || x.size() == y.size());
  }

  Span<Value> compute(const Node& original, Span<Value> operands, Span<Value> results) {
    const bool has_integers = is_quantized(original.input(0)) || is_quantized(original.output());
    if (has_integers && is_any_of(original, {Builtin::Cast, Builtin::Relabel}))
      return reinterpret(original, operands[0], results);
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
    if (is_hybrid(original) && operands[0].size() != 0) {
      const Value x = operands[0];
      const Dim row = node.is(Builtin::FullyConnected) ? x.dim(-1) : product(x.shape().from(1));
      const Array rounded =
          rounded_by_rows(arena_, dense(arena_, *x->constant, Type::Float32), row.number());
      operands[0] = make(x, x.shape(), constant_of(arena_, rounded));
    }
    const auto constants = arena_.array<const Constant*>(operands.size());
    for (int i = 0; i < operands.size(); ++i)
      constants[i] = operands[i] ? operands[i]->constant : nullptr;
    for (int i = 0; i < results.size(); ++i) {
      const Value y = node.outputs[i];
      const Constant* elements = y.size() == 0 ? constant_of(arena_, {y.type(), 0, nullptr})
                                               : evaluate({arena_, node, constants, i}, y->id);
      if (!elements) continue;
      Array array = dense(arena_, *elements, y.type());
      if (node.activation() != Activation::None && y.type() == Type::Float32)
        activate(array, bounds_of(node.activation()));
      if (is_quantized(original.outputs[i]))
        array = rounded_like(arena_, array, original.outputs[i]);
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
