// Sizes that depend on open dimensions are computed in the graph, in int32.
#pragma once

#include "onnx2lite/primitives/gather.hpp"
#include "onnx2lite/tflite/finish.hpp"

ONNX2LITE_DETAIL_BEGIN

inline constexpr Primitive kShape = Primitive{Builtin::Shape}.with_options(55, "out_type:b");

namespace sizing {

/// Emits formulas as tensors of one element.
class Calculator {
 public:
  explicit Calculator(Graph& graph)
      : graph_(graph), atoms_(graph.arena.array<Value>(graph.symbols.count)) {}

  Value computed(Value x) {
    if (!x || !x.is_symbolic()) return x;
    const Span<const Dim> dims = dims_in(x);
    Vector<Value> parts(graph_.arena);
    for (int i = 0; i < dims.size();) {
      int count = 1;
      while (i + count < dims.size() && dims[i].is_known() && dims[i + count].is_known()) ++count;
      parts.push_back(dims[i].is_known() ? dim_list(graph_, dims.from(i).first(count), x.type())
                                         : cast(of_dim(dims[i]), x.type()));
      i += count;
    }
    return reshape(concat(parts, 0), x.shape());
  }

 private:
  Value number(int64_t n) {
    return dim_list(graph_, {std::clamp<int64_t>(n, INT32_MIN, INT32_MAX)});
  }

  Value of_dim(Dim dim) {
    if (dim.is_known()) return number(dim.number());
    Value sum;
    for (const Term& term : dim.formula().terms) {
      Value part = number(term.coefficient);
      for (const Atom* atom : term.atoms) part = of_atom(*atom) * part;
      sum = sum ? sum + part : part;
    }
    return sum;
  }

  Value of_leaf(const Atom& atom) {
    const Value source = Value(atom.source).current();
    if (atom.kind == Atom::Kind::Size) {
      constexpr int kInt32InSchema = 2;
      return slice_axis(emit(kShape, {source}, {Type::Int32, {source.rank()}}, {kInt32InSchema}), 0,
                        atom.index, 1);
    }
    const Value element = cast(slice_axis(flatten(source), 0, atom.index, 1), Type::Int64);
    return cast(minimum(maximum(element, static_cast<double>(atom.bounds.low)),
                        static_cast<double>(atom.bounds.high)),
                Type::Int32);
  }

  Value of_atom(const Atom& atom) {
    Value& known = atoms_[atom.id];
    if (known && (!known->producer || known->producer->block->is_open)) return known;
    if (atom.is_leaf()) return known = of_leaf(atom);
    const Value a = of_dim(atom.a);
    const Value b = of_dim(atom.b);
    return known = atom.kind == Atom::Kind::Quotient  ? floor_div(a, b)
                   : atom.kind == Atom::Kind::Minimum ? minimum(a, b)
                                                      : maximum(a, b);
  }

  Graph& graph_;
  Span<Value> atoms_;
};

}  // namespace sizing

namespace passes {

struct ComputeSizes {
  static constexpr std::string_view name = "ComputeSizes";

  static void run(Graph& graph) {
    if (graph.symbols.count == 0 || is_micro(graph)) return;
    sizing::Calculator calculator(graph);
    substitute_operands(graph, [&](Value x) { return calculator.computed(x); });
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
