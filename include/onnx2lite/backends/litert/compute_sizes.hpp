// Sizes that depend on open dimensions are computed in the graph. Those that decide a shape are
// ready before the call. The call computes the others, in int32 where that is enough.
#pragma once

#include "onnx2lite/backends/litert/early_segments.hpp"
#include "onnx2lite/backends/litert/early_shapes.hpp"
#include "onnx2lite/backends/litert/guard_empty.hpp"
#include "onnx2lite/backends/litert/subpixel.hpp"
#include "onnx2lite/passes/schedule/finish.hpp"
#include "onnx2lite/primitives/wide_division.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace compute_sizes {

/// The most elements of an axis, or of a tensor that is reshaped. It leaves room in int32 for a
/// pad or a stride, which the kernels add in `int` too (kernels/padding.h).
inline constexpr int64_t kLargestSize = INT32_MAX - (1 << 20);

/// Emits formulas as tensors of one element.
class Calculator {
 public:
  Calculator(Graph& graph, AssumedBounds& bounds) : graph_(graph), bounds_(bounds) {}

  Value computed(Value x) {
    if (!x || !x.is_symbolic()) return x;
    const Span<const Dim> dims = dims_in(x);
    Vector<Value> parts(graph_.arena);
    for (int i = 0; i < dims.size();) {
      int count = 1;
      while (i + count < dims.size() && dims[i].is_known() && dims[i + count].is_known()) ++count;
      parts.push_back(dims[i].is_known()
                          ? numbers(dims.from(i).first(count), x.type())
                          : cast(of_dim(dims[i], type_for(dims[i], x.type())), x.type()));
      i += count;
    }
    return reshape(concat(parts, 0), x.shape());
  }

 private:
  bool stays_within(Dim dim, int64_t limit) {
    const Bounds bounds = bounds_.of(dim);
    return bounds.low >= -limit && bounds.high <= limit;
  }

  /// Sums and products may wrap on the way, as long as the result fits.
  Type type_for(Dim dim, Type wanted) {
    const bool fits = wanted == Type::Int32 || stays_within(dim, INT32_MAX);
    if (fits && has_coefficients_up_to(dim, INT32_MAX)) return Type::Int32;
    return is_float(wanted) && !stays_within(dim, kHuge - 1) ? Type::Float32 : Type::Int64;
  }

  Value numbers(Span<const Dim> dims, Type type) {
    return tabulate(graph_, type, {dims.size()},
                    [&](int64_t i) { return as_element(dims[i], type); });
  }

  Value of_dim(Dim dim, Type type) {
    if (dim.is_known()) return numbers({dim}, type);
    Value sum;
    for (const Term& term : dim.formula().terms) {
      Value part = numbers({term.coefficient}, type);
      for (const Atom* atom : term.atoms) part = cast(of_atom(*atom), type) * part;
      sum = sum ? sum + part : part;
    }
    return sum;
  }

  Value of_leaf(const Atom& atom) {
    const Value source = Value(atom.source).current();
    if (atom.kind == Atom::Kind::Size) return slice_axis(runtime_shape(source), 0, atom.index, 1);
    const Value element =
        cast(slice_axis(flatten(computed(source)), 0, atom.index, 1), Type::Int64);
    return cast(minimum(maximum(element, static_cast<double>(atom.bounds.low)),
                        static_cast<double>(atom.bounds.high)),
                Type::Int32);
  }

  Value of_operation(const Atom& atom) {
    const auto is_narrow = [&](Dim dim) { return type_for(dim, Type::Int64) == Type::Int32; };
    const Type type = is_narrow(atom.a) && is_narrow(atom.b) ? Type::Int32 : Type::Int64;
    const Value a = of_dim(atom.a, type);
    const Value b = of_dim(atom.b, type);
    if (atom.kind == Atom::Kind::Minimum) return minimum(a, b);
    if (atom.kind == Atom::Kind::Maximum) return maximum(a, b);
    return exact_floor_div(a, as_divisor(b, atom.b));
  }

  /// The kernel fails on 0, even where nothing reads the quotient or its branch is not taken. That
  /// is left for a step of 0 that the caller gives, which is an error.
  Value as_divisor(Value x, Dim dim) const {
    if (!can_be_empty(graph_, dim)) return x;
    if (bounds_of(dim).low == 0) return maximum(x, 1);
    return follows_from_data(dim) ? x : x + cast(equal(x, 0), x.type());
  }

  Value of_atom(const Atom& atom) {
    if (atoms_.size() <= atom.id) atoms_.resize(atom.id + 1);
    const Value known = atoms_[atom.id];
    if (known && (!known->producer || known->producer->block->is_open)) return known;
    const Value result = atom.is_leaf() ? of_leaf(atom) : of_operation(atom);
    atoms_[atom.id] = result;
    return result;
  }

  Graph& graph_;
  AssumedBounds& bounds_;
  Vector<Value> atoms_{graph_.arena};  ///< By id.
};

/// For each formula, by id, whether it counts elements of a tensor of the main block.
inline Span<bool> counting_formulas(Graph& graph) {
  const Span<bool> counts = graph.arena.array<bool>(graph.symbols.count);
  const auto note = [&](Dim dim) {
    if (!dim.is_known() && dim.formula().id < counts.size()) counts[dim.formula().id] = true;
  };
  for (const Node* node : graph.main.nodes) {
    for (const Dim dim : node->output().shape()) note(dim);
    if (node->primitive->axes == AxisRule::Reshape) note(node->data().size());
  }
  return counts;
}

}  // namespace compute_sizes

namespace passes {

struct ComputeSizes : Pass {
  static constexpr std::string_view name = "ComputeSizes";
  using Needs = Passes<GuardEmptyTensors, GuardLateBroadcasts, SubpixelConvolutions, EarlySegments>;

  static void run(Graph& graph) {
    if (graph.symbols.count == 0 || !graph.backend().has_open_sizes()) return;
    lower_primitives(graph);  // What that emits may need sizes too.
    const Span<bool> counts_elements = compute_sizes::counting_formulas(graph);
    const auto within_limit = [&](Dim dim, Bounds bounds) {
      const Atom* atom = as_atom(dim);
      const int id = dim.formula().id;
      const bool is_size = (atom && atom->kind == Atom::Kind::Size) ||
                           (id < counts_elements.size() && counts_elements[id]);
      bounds = as_accepted(dim, bounds);
      if (!is_size) return bounds;
      return Bounds{std::max(bounds.low, -compute_sizes::kLargestSize),
                    std::min(bounds.high, compute_sizes::kLargestSize)};
    };
    AssumedBounds bounds(graph.arena, within_limit);
    if (!is_sized_by_engine(graph) && graph.backend().shapes == Shapes::Computed)
      EarlyShapes(graph, bounds).run();
    compute_sizes::Calculator calculator(graph, bounds);
    substitute_operands(graph, [&](Value x) { return calculator.computed(x); });
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
