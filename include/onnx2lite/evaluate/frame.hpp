// The values that a graph's tensors have in one run, and the course of its branches and loops.
#pragma once

#include "onnx2lite/evaluate/dataflow.hpp"
#include "onnx2lite/evaluate/node_evaluator.hpp"
#include "onnx2lite/evaluate/workspace.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace interpreter {

class Frame;

/// What differs between kinds of runs.
class Machine {
 public:
  /// The results of a node without bodies, in the scratch arena. Those that it cannot compute are
  /// null. Constant operands are as the graph has them.
  virtual Span<Value> compute(Frame& frame, const Node& node, Span<Value> operands) = 0;
  /// Sees each value that a tensor is given, also a null one.
  virtual void see(Value tensor, Value value) = 0;

 protected:
  ~Machine() = default;
};

/// A value is null if it follows from one that could not be computed.
class Frame {
 public:
  Frame(const Dataflow& flow, Workspace& workspace, Machine& machine)
      : flow_(flow),
        workspace_(workspace),
        machine_(machine),
        held_(workspace.arena().array<Held*>(flow.graph.tensor_count)),
        numbers_(workspace.arena().array<Number>(flow.graph.symbols.count)) {}

  Arena& scratch() const { return workspace_.scratch(); }

  /// A constant stands for itself. The numbers of a formula last as long as the scratch arena.
  Value value_of(Value x) {
    if (!x || x.is_constant()) return x;
    if (!x.is_symbolic()) return held_[x->id] ? Value(&held_[x->id]->tensor) : Value();
    const Array dims = dense(scratch(), *x->constant, kSymbols);
    const Array numbers = Array::allocate(scratch(), x.type(), dims.size());
    for (int64_t i = 0; i < dims.size(); ++i) {
      const std::optional<int64_t> number = number_of(dims.dim(i));
      if (!number) return {};
      numbers.set_integer(i, dims.dim(i).is_known() ? as_element(*number, x.type()) : *number);
    }
    return held_as(scratch(), x, x.shape(), constant_of(scratch(), numbers));
  }

  Span<Value> values_of(Span<const Value> tensors) {
    return scratch().map(tensors, [&](Value x) { return value_of(x); });
  }

  /// Nothing if it depends on a tensor that has had no value.
  std::optional<int64_t> number_of(Dim dim) {
    ++evaluation_;
    const int64_t number = number_at(dim, [&](const Atom& atom) { return number_of(atom); });
    return std::exchange(lacks_number_, false) ? std::nullopt : std::optional(number);
  }

  std::optional<Shape> shape_of(Value x) {
    Shape shape = x.shape();
    for (Dim& size : shape) {
      const std::optional<int64_t> number = number_of(size);
      if (!number) return {};
      size = *number;
    }
    return shape;
  }

  /// Gives the tensors copies of the values, which may be those that they have now.
  void bind(Span<const Value> tensors, Span<const Value> values) {
    const Span<Held*> copies = scratch().array<Held*>(tensors.size());
    for (int i = 0; i < tensors.size(); ++i) {
      const bool is_unchanged = values[i] && values[i] == value_of(tensors[i]);
      copies[i] = is_unchanged ? std::exchange(held_[tensors[i]->id], nullptr) : copy(values[i]);
    }
    for (int i = 0; i < tensors.size(); ++i) {
      release(tensors[i]);
      held_[tensors[i]->id] = copies[i];
      note_leaves(tensors[i]);
      machine_.see(tensors[i], value_of(tensors[i]));
    }
  }

  /// Formulas keep what they have read of it.
  void release(Value x) {
    if (Held* held = std::exchange(held_[x->id], nullptr))
      workspace_.give_back(reinterpret_cast<uint8_t*>(held), held->bytes);
  }

  /// Clears the scratch arena.
  void run(const Node& node) {
    const Span<Value> operands = values_of(node.inputs);
    bool are_known = true;
    for (int i = 0; i < operands.size(); ++i) are_known &= operands[i] || !node.inputs[i];
    if (!are_known) {
      bind(node.outputs, nothing_for(node));
    } else if (node.bodies.empty()) {
      bind(node.outputs, machine_.compute(*this, node, operands));
    } else {
      bind(node.outputs, node.is(Builtin::If) ? branch(node, operands) : loop(node, operands));
    }
    for (const Block* body : node.bodies) release_all(*body);
    workspace_.clear_scratch();
  }

  Span<Value> nothing_for(const Node& node) const {
    return scratch().array<Value>(node.outputs.size());
  }

 private:
  /// A value in a block of the workspace. Its elements follow it.
  struct alignas(16) Held {
    Tensor tensor;
    Shape shape;
    Constant constant;
    Stride walk;
    uint64_t bytes;
  };

  struct Number {
    int64_t value = 0;
    int64_t evaluation = 0;  ///< The one that worked it out. For a leaf, 1 if it has a value.
  };

  Held* copy(Value value) {
    if (!value) return nullptr;
    value = decoded(scratch(), value);
    const int64_t count = value.size().number();
    const uint64_t bytes =
        sizeof(Held) + static_cast<uint64_t>(saturating_multiply(count, size_of(value.type())));
    Held* held = new (workspace_.take(bytes)) Held{*value, value.shape(), {}, {count, 1, 0}, bytes};
    const Array elements(value.type(), count, reinterpret_cast<uint8_t*>(held + 1));
    if (value->constant->lies_as(value.type())) {
      elements.copy_from(0, dense(scratch(), *value->constant, value.type()), 0, count);
    } else {
      read(*value->constant, 0, elements);
    }
    held->constant = {Storage{value.type()}, elements.bytes(), {&held->walk, count == 1 ? 0 : 1}};
    held->tensor.shape = &held->shape;
    held->tensor.constant = &held->constant;
    return held;
  }

  void release_all(const Block& body) {
    for (const Value x : body.inputs) release(x);
    for (const Node* node : body.nodes) {
      for (const Value y : node->outputs) release(y);
    }
  }

  Number read_leaf(const Atom& leaf, Value source) const {
    if (!source) return {};
    if (leaf.kind == Atom::Kind::Size) return {source.dim(leaf.index).number(), 1};
    if (leaf.index >= source.size().number()) return {};
    const int64_t element = dense(scratch(), *source->constant, source.type()).integer(leaf.index);
    return {std::clamp(element, leaf.bounds.low, leaf.bounds.high), 1};
  }

  void note_leaves(Value x) {
    for (const Dataflow::Leaf* leaf = flow_.leaves_of(x); leaf; leaf = leaf->next)
      numbers_[leaf->atom->id] = read_leaf(*leaf->atom, value_of(x));
  }

  /// Formulas share their parts, so each is worked out once for each formula that is asked for.
  int64_t number_of(const Atom& atom) {
    Number& number = numbers_[atom.id];
    if (atom.is_leaf()) {
      const Value source = Value(atom.source).current();
      if (source->constant) {
        const bool lacked_number = std::exchange(lacks_number_, false);
        number = read_leaf(atom, value_of(source));
        lacks_number_ = lacked_number;
      }
      lacks_number_ |= number.evaluation == 0;
    } else if (number.evaluation != evaluation_) {
      number = {number_at(atom, [&](const Atom& part) { return number_of(part); }), evaluation_};
    }
    return number.value;
  }

  Span<Value> run(const Block& body) {
    for (const Node* node : body.nodes) run(*node);
    return values_of(body.outputs);
  }

  bool is_true(Value flag) const {
    return dense(scratch(), *flag->constant, Type::Bool).integer(0) != 0;
  }

  /// Only in a finished graph do the branches have inputs.
  Span<Value> branch(const Node& node, Span<Value> operands) {
    const Block& body = *node.bodies[is_true(operands[0]) ? 0 : 1];
    bind(body.inputs, operands.from(1));
    return run(body);
  }

  Span<Value> loop(const Node& node, Span<Value> operands) {
    const Block& condition = *node.bodies[0];
    const Block& body = *node.bodies[1];
    for (bind(body.inputs, operands);; bind(body.inputs, run(body))) {
      bind(condition.inputs, values_of(body.inputs));
      const Value goes_on = run(condition)[0];
      if (!goes_on) return nothing_for(node);
      if (!is_true(goes_on)) return values_of(body.inputs);
    }
  }

  const Dataflow& flow_;
  Workspace& workspace_;
  Machine& machine_;
  Span<Held*> held_;        ///< By tensor id.
  Span<Number> numbers_;    ///< By atom id.
  int64_t evaluation_ = 0;  ///< Counts the formulas that have been asked for.
  bool lacks_number_ = false;
};

}  // namespace interpreter
ONNX2LITE_DETAIL_END
