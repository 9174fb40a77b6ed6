// Copies nodes into a graph of their own, with their sizes. Constants share their elements.
#pragma once

#include "onnx2lite/ir/values.hpp"

ONNX2LITE_DETAIL_BEGIN

class GraphCopier {
 public:
  explicit GraphCopier(const Graph& source)
      : source_(source), copy_(*new (arena_.allocate(sizeof(Graph))) Graph(source.conversion)) {}

  /// `main` is the source's main block, or a part of it. The copy has no ports yet.
  Graph& copy(const Block& main) {
    copy(main, copy_.main);
    return copy_;
  }

  Dim copy(Dim dim) {
    const Dim own = substituted(dim, [&](const Atom& atom) { return copy(atom); });
    if (!own.is_known()) const_cast<Formula&>(own.formula()).bounds = bounds_of(dim);
    return own;
  }

 private:
  void copy(const Block& block, Block& own) {
    own.always_runs = block.always_runs;
    for (const Value x : block.inputs) own.inputs.push_back(copy(x));
    for (const Node* original : block.nodes) {
      Node& node = *arena_.make(*original);
      node.block = &own;
      node.options = arena_.copy(node.options);
      for (Value& x : node.inputs = arena_.copy(node.inputs)) x = read(x, &node);
      for (Value& y : node.outputs = arena_.copy(node.outputs)) {
        y = copy(y);
        y->producer = &node;
      }
      for (Block*& body : node.bodies = arena_.copy(node.bodies)) {
        const Block& shared = *std::exchange(body, arena_.make(Block(arena_)));
        copy(shared, *body);
      }
      own.nodes.push_back(&node);
      ++copy_.node_count;
    }
    for (const Value y : block.outputs) own.outputs.push_back(read(y, nullptr));
  }

  Value read(Value original, Node* reader) {
    const Value x = copy(original);
    if (x && x->uses++ == 0) x->reader = reader;
    return x;
  }

  Value copy(Value x) {
    if (!x) return x;
    x = x.current();
    Value& own = tensors_[x->id];
    if (own) return own;
    own = Value(arena_.make(*x));
    own->graph = &copy_;
    own->id = copy_.tensor_count++;
    own->producer = own->recipe = own->reader = nullptr;
    own->uses = 0;
    Shape shape = x.shape();
    for (Dim& dim : shape) dim = copy(dim);
    set_shape(own, shape);
    if (x->packing) own->packing = copy(*x->packing);
    if (x.is_symbolic()) own->constant = copy_formulas(*x->constant);
    return own;
  }

  const Constant* copy_formulas(const Constant& formulas) {
    const Array dims = dense(arena_, formulas, kSymbols);
    const Array own = Array::allocate(arena_, kSymbols, dims.size());
    for (int64_t i = 0; i < dims.size(); ++i) own.set_dim(i, copy(dims.dim(i)));
    return constant_of(arena_, own);
  }

  const Packing* copy(const Packing& packing) {
    Packing& own = *arena_.make(packing);
    if (!own.original) own.original = &packing;
    if (own.scales) own.scales = &*copy(Value(own.scales));
    return &own;
  }

  Dim copy(const Atom& atom) {
    std::optional<Dim>& own = atoms_[atom.id];
    if (own) return *own;
    if (!atom.is_leaf()) {
      const Dim a = copy(atom.a);
      return own.emplace(algebra::operation(atom.kind, a, copy(atom.b), atom.bounds));
    }
    Atom& leaf = *as_atom(own.emplace(new_symbol(copy_.symbols, atom)));
    leaf.source = &*copy(Value(atom.source));
    return *own;
  }

  const Graph& source_;
  Arena& arena_ = source_.arena;
  Graph& copy_;
  // The copies, by the id of their original.
  Span<Value> tensors_ = arena_.array<Value>(source_.tensor_count);
  Span<std::optional<Dim>> atoms_ = arena_.array<std::optional<Dim>>(source_.symbols.count);
};

ONNX2LITE_DETAIL_END
