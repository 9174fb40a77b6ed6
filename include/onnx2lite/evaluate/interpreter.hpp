// Runs a graph on constants, with the primitives' own evaluators.
#pragma once

#include "onnx2lite/analysis/shape_check.hpp"
#include "onnx2lite/evaluate/fake_quantization.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace interpreter {

/// A tensor as a run holds it: a constant of its actual shape, with reals for quantized integers.
inline Value held_as(Arena& arena, Value like, const Shape& shape, const Constant* elements) {
  Tensor tensor = *like;
  if (std::exchange(tensor.quantization, nullptr)) tensor.type = Type::Float32;
  tensor.shape = shape;
  tensor.constant = elements;
  return Value(arena.make(tensor));
}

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
      const Value y = node.output();
      const bool gives_reals = is_float(y.type()) || is_quantized(y);
      if (has_panels(node) && gives_reals && node.weights().is_constant())
        packed[y->id] = pack_weights(
            arena, node, floats_in(arena, *decode(arena, node.weights())->constant).data());
    });
  }

  const Graph& graph;
  Span<Span<const Panels>> packed;  ///< By the id of the node's result.
  Span<Value> decoded;              ///< The reals of each quantized constant, by its id.

 private:
  Value decode(Arena& arena, Value x) {
    if (!x || !x.is_constant() || (!x->quantization && !x->packing)) return x;
    if (decoded[x->id]) return decoded[x->id];
    const Constant* elements = x->packing ? unpacked(arena, x) : x->constant;
    if (x->quantization) elements = reals_of(arena, *elements, x.shape(), x);
    return decoded[x->id] = held_as(arena, x, x.shape(), elements);
  }
};

/// One run. It allocates from its own arena alone, so runs may go on side by side. A value is null
/// after a node that has no evaluator.
class Interpreter {
 public:
  using Watch = FunctionRef<void(const Node* reader, Value tensor, Value value)>;

  /// `watch` sees each tensor as it is made, and the input of each node with weights.
  Interpreter(const Program& program, Arena& arena, Watch watch)
      : program_(program),
        arena_(arena),
        watch_(watch),
        values_(arena.array<Value>(program.graph.tensor_count)),
        memos_(arena.array<Memo>(program.graph.symbols.count)) {}

  Span<Value> run(const Block& block, Span<const Value> inputs) {
    bind(block.inputs, inputs);
    for (const Node* node : block.nodes) {
      const Span<Value> operands = values_of(node->inputs);
      bool are_known = true;
      for (int i = 0; i < operands.size(); ++i) are_known &= operands[i] || !node->inputs[i];
      Span<Value> results = arena_.array<Value>(node->outputs.size());
      if (are_known && node->bodies.empty()) results = compute(*node, operands, results);
      if (are_known && !node->bodies.empty()) results = run_bodies(*node, operands, results);
      bind(node->outputs, results);
    }
    return values_of(block.outputs);
  }

 private:
  /// The number that an atom last had, and for which evaluation of a formula.
  struct Memo {
    int64_t evaluation = 0;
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
    lacks_size_ |= !source;
    if (!source) return 1;
    return atom.kind == Atom::Kind::Size
               ? source.dim(atom.index).number()
               : std::clamp(dense(arena_, *source->constant, source.type()).integer(atom.index),
                            atom.bounds.low, atom.bounds.high);
  }

  /// Formulas share their parts, so each is worked out once for each formula that is asked for.
  int64_t number_of_operation(const Atom& atom) {
    Memo& memo = memos_[atom.id];
    if (memo.evaluation != evaluation_)
      memo = {evaluation_, number_at(atom, [&](const Atom& part) { return number_of(part); })};
    return memo.number;
  }

  int64_t number_of(Dim dim) {
    ++evaluation_;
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
      x = std::exchange(lacks_size_, false)
              ? Value()
              : held_as(arena_, x, x.shape(), constant_of(arena_, numbers));
    }
    return values;
  }

  bool is_true(Value flag) const {
    return dense(arena_, *flag->constant, Type::Bool).integer(0) != 0;
  }

  Span<Value> run_bodies(const Node& node, Span<Value> state, Span<Value> nothing) {
    if (node.is(Builtin::If)) return run(*node.bodies[is_true(state[0]) ? 0 : 1], {});
    for (;; state = run(*node.bodies[1], state)) {
      const Value goes_on = run(*node.bodies[0], state)[0];
      if (!goes_on || !is_true(goes_on)) return goes_on ? state : nothing;
    }
  }

  const Constant* evaluate(const Evaluation& e, int id) const {
    const Node& node = e.node;
    if (is_any_of(node, {Builtin::Quantize, Builtin::Dequantize})) return e.operands[0];
    if (const Constant* result = evaluate_fast(e, program_.packed[id])) return result;
    if (node.is(Builtin::DepthToSpace)) {
      const Dim block = node.option(option::kBlockSize).integer();
      ConstantView view(
          arena_, *e.operands[0],
          {e.shape(0)[0] * e.shape(0)[1], e.shape(0)[2], block, e.result().shape[3] * block});
      view.transpose({0, 2, 1, 3});
      return view.finish();
    }
    return node.primitive->evaluate ? node.primitive->evaluate(e) : nullptr;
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
    results[0] = held_as(arena_, to, x.shape(), elements);
    return results;
  }

  /// Sizes that should agree may not, if a sample has a shape that the model cannot take.
  static bool has_valid_shapes(const Node& node) {
    const auto at_most = [](Dim a, Dim b) { return a.number() <= b.number(); };
    return all_of(node.output().shape(), [&](Dim size) { return at_most(0, size); }) &&
           ShapeCheck(at_most).passes(node);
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
      y = held_as(arena_, y, shape, nullptr);
    }
    if (std::exchange(lacks_size_, false)) return results;
    if (!has_valid_shapes(node))
      refuse(arena_, ErrorCode::InvalidOption,
             {"its shape does not suit the node ", Quoted{node.origin ? node.origin->name : ""}});
    if (const std::optional<Weighted> at = weighted(node))
      watch_(&original, original.inputs[at->data], operands[at->data]);
    if (is_hybrid(original) && operands[0].size() != 0) {
      const Value x = operands[0];
      const Dim row = node.is(Builtin::FullyConnected) ? x.dim(-1) : product(x.shape().from(1));
      const Array rounded = rounded_by_rows(arena_, *x->constant, row.number());
      operands[0] = held_as(arena_, x, x.shape(), constant_of(arena_, rounded));
    }
    const auto constants = arena_.map(operands, [](Value x) { return x ? x->constant : nullptr; });
    for (int i = 0; i < results.size(); ++i) {
      const Value y = node.outputs[i];
      const Constant* elements = y.size() == 0 ? constant_of(arena_, {y.type(), 0, nullptr})
                                               : evaluate({arena_, node, constants, i}, y->id);
      if (!elements) continue;
      Array array = dense(arena_, *elements, y.type());
      if (node.activation() != Activation::None && y.type() == Type::Float32)
        activate(array, bounds_of(node.activation()));
      y->constant = constant_of(arena_, array);
      if (is_quantized(original.outputs[i]))
        y->constant = constant_of(arena_, rounded_like(arena_, *y->constant, original.outputs[i]));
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
  Span<Value> values_;  ///< By tensor id.
  Span<Memo> memos_;    ///< By atom id.
  int64_t evaluation_ = 0;
  bool lacks_size_ = false;  ///< A size depends on a tensor that could not be computed.
};

}  // namespace interpreter
ONNX2LITE_DETAIL_END
