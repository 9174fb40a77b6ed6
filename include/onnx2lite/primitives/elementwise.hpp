// Primitives that compute each element from those at the same position of their operands.
#pragma once

#include "onnx2lite/ir/dim_limit.hpp"
#include "onnx2lite/ir/kernel_limits.hpp"
#include "onnx2lite/ir/versions.hpp"
#include "onnx2lite/primitives/reshape.hpp"

ONNX2LITE_DETAIL_BEGIN

/// In a broadcast, 0 wins over 1.
inline Dim longer_unless_empty(Dim a, Dim b) { return maximum(a, b) * minimum(minimum(a, b), 1); }

/// Whether `size` already is what `part` gave in a broadcast. A residual meets its own sum again in
/// each layer, and the formula would grow each time.
inline bool is_broadcast_of(Dim size, Dim part) {
  return any_of(size.formula().terms[0].atoms, [&](const Atom* atom) {
    return atom->kind == Atom::Kind::Maximum && (atom->a == part || atom->b == part) &&
           size == longer_unless_empty(atom->a, atom->b);
  });
}

inline Dim broadcast_dim(Graph& graph, Dim a, Dim b) {
  if (a == b || b == 1) return a;
  if (a == 1 || b.is_known()) return b;
  if (a.is_known()) return a;
  if (is_broadcast_of(a, b) || is_broadcast_of(b, a)) return is_broadcast_of(a, b) ? a : b;
  const Dim longer = maximum(a, b);
  const auto needs_guard = [&](Dim size) {
    return !try_exclude_empty(graph, size) && !is_positive_with(graph.arena, size, longer);
  };
  if (!needs_guard(a) && !needs_guard(b)) return longer;
  return longer_unless_empty(a, b);
}

inline Shape broadcast_shape(Graph& graph, const Shape& a, const Shape& b) {
  const int rank = std::max(a.size(), b.size());
  Shape result = padded_to(a, rank);
  const Shape other = padded_to(b, rank);
  for (int axis = 0; axis < rank; ++axis) {
    const Dim x = result[axis];
    const Dim y = other[axis];
    const bool fit = x == y || x == 1 || y == 1;
    require(graph, fit || !x.is_known() || !y.is_known(),
            {"the shapes ", a, " and ", b, " do not broadcast"});
    result[axis] = broadcast_dim(graph, x, y);
  }
  return result;
}

/// The walk of a constant of shape `from`, with its axes of length 1 repeated to fill `to`.
inline const Constant* broadcast_walk(Arena& arena, const Constant& constant, const Shape& from,
                                      const Shape& to) {
  const Shape padded = padded_to(from, to.size());
  ConstantView view(arena, constant, padded);
  for (int axis = 0; axis < to.size(); ++axis) {
    if (padded[axis] != to[axis]) view.repeat(axis, to[axis].number());
  }
  return view.finish();
}

namespace pointwise {

using Integer = std::optional<int64_t>;
using Symbol = std::optional<Dim>;

/// A rule for symbols that a converter of fixed sizes does not link.
constexpr auto if_sizes_open(Symbol (*rule)(Dim, Dim)) { return kHasOpenSizes ? rule : nullptr; }

/// An operand's elements at each position of the result; a single one is not repeated.
struct Operand {
  Operand(const Evaluation& e, int index) {
    const Constant& constant = *e.operands[index];
    const Type type = constant.stored == kSymbols ? kSymbols : e.node.inputs[index].type();
    step = constant.size() == 1 ? 0 : 1;
    const Constant* repeated =
        step == 0 ? &constant
                  : broadcast_walk(e.arena, constant, e.shape(index), e.result().shape());
    array = dense(e.arena, *repeated, type);
  }

  Array array;
  int64_t step;
};

/// False if a number in a formula has saturated, as one from INT64_MAX does.
inline bool is_exact(Dim dim) { return has_coefficients_up_to(dim, kHuge / 2 - 1); }

/// Whether `type` holds `dim` at every size. Int32 and int64 are assumed to.
inline bool stays_within(Dim dim, Type type) {
  const Bounds range = bounds_of(dim);
  if (type == Type::Float16 || type == Type::Bfloat16) {
    const int64_t largest_whole = type == Type::Float16 ? 2048 : 256;
    return range.low >= -largest_whole && range.high <= largest_whole;
  }
  if (!is_integer(type) || is_size_type(type)) return true;
  return range.low >= lowest_integer(type) && range.high <= highest_integer(type);
}

inline bool divides_floats(const Node& node) {
  return node.is(Builtin::Div) && is_float(node.lhs().type());
}

/// One element of an elementwise node's result as a formula, which neither wraps nor rounds. It
/// means nothing where a divisor is 0.
inline Symbol of_symbols(const Node& node, Dim a, Dim b) {
  const Type type = node.data().type();
  const auto rule = divides_floats(node) ? exact_quotient : node.primitive->element->symbol;
  const Symbol dim = rule ? rule(a, b) : Symbol();
  if (!dim || !is_exact(*dim)) return {};
  if (!kHasOpenSizes) return dim;
  if (!stays_within(a, type) || !stays_within(b, type) || !stays_within(*dim, node.output().type()))
    return {};
  if (type == Type::Float32) SizeLimit::note_float(node.graph().arena, *dim);
  return dim;
}

/// Whether 2h / h may become 2. It is NaN at h = 0, so a call with that size is made to fail.
inline bool cancels(const Node& division, Dim quotient, Dim divisor) {
  Graph& graph = division.graph();
  if (surely_differ(divisor, 0)) return true;
  if (quotient == 0) return false;
  if (graph.builder.block == &graph.main) mark_as_workload(divisor);
  return try_exclude_empty(graph, divisor);
}

inline const Constant* evaluate(const Evaluation& e) {
  const ElementRule& rule = *e.node.primitive->element;
  const Operand a(e, 0);
  const Operand b = e.operands.size() > 1 ? Operand(e, 1) : a;
  const Type type = e.node.data().type();
  const Array result = e.allocate(e.data_type());
  const double parameter = e.node.option(option::kAlpha).real();
  for (int64_t i = 0; i < result.size(); ++i) {
    const int64_t j = i * a.step;
    const int64_t k = i * b.step;
    if (result.type() == kSymbols) {
      const Symbol dim = of_symbols(e.node, a.array.dim(j), b.array.dim(k));
      if (!dim) return nullptr;
      if (kHasOpenSizes && divides_floats(e.node) && !cancels(e.node, *dim, b.array.dim(k)))
        return nullptr;
      result.set_dim(i, *dim);
    } else if (is_float(type) || !rule.integer) {
      result.set_real(
          i, rule.real(a.array.real(j), e.operands.size() > 1 ? b.array.real(k) : parameter));
    } else {
      const int64_t x = a.array.integer(j);
      const int64_t y = b.array.integer(k);
      const Integer number = rule.integer(x, y);
      if (!number || (type == Type::Uint64 && (x | y) < 0)) return nullptr;
      result.set_integer(i, *number);
    }
  }
  return e.finish(result);
}

constexpr Primitive primitive(Builtin builtin, const ElementRule& rule) {
  return describe(builtin)
      .with_axes(AxisRule::Elementwise)
      .with_traits(Trait::kBroadcasts)
      .with_evaluator(evaluate)
      .with(&Primitive::element, &rule);
}

constexpr Primitive monotone(Builtin builtin, const ElementRule& rule) {
  return primitive(builtin, rule).with_traits(Trait::kMonotone);
}

constexpr uint64_t bits(int64_t n) { return static_cast<uint64_t>(n); }
constexpr Integer wrapped(uint64_t n) { return static_cast<int64_t>(n); }
constexpr bool can_divide(int64_t a, int64_t b) { return b != 0 && (a != INT64_MIN || b != -1); }

inline void require_same_type(Value a, Value b) {
  require(a.graph(), a.type() == b.type(),
          {"the operands' types differ: ", a.type(), " and ", b.type()});
}

inline void require_float(Value x) {
  require(x.graph(), is_float(x.type()), {"the input must be floating-point, not ", x.type()});
}

ONNX2LITE_NOINLINE inline Value unary(const Primitive& primitive, Value x,
                                      OptionList options = {}) {
  return emit(primitive, {x}, {x.type(), x.shape()}, options);
}

/// The result has the operands' type unless `type` says otherwise.
ONNX2LITE_NOINLINE inline Value binary(const Primitive& primitive, Value a, Value b,
                                       Type type = Type::Undefined) {
  require_same_type(a, b);
  return emit(primitive, {a, b},
              {type == Type::Undefined ? a.type() : type,
               broadcast_shape(a.graph(), a.shape(), b.shape())});
}

/// Whether `operand` is all `number` and does not widen `x`.
ONNX2LITE_NOINLINE inline bool is_neutral(Value operand, double number, Value x) {
  return operand.type() == x.type() && is_all(operand, number) &&
         broadcast_shape(x.graph(), x.shape(), operand.shape()) == x.shape();
}

inline Dim one_unless_zero(Dim dim) { return minimum(maximum(dim, -dim), 1); }

/// Whether a cast leaves a formula as it is. One to float32 is noted.
inline bool cast_keeps(Arena& arena, Dim dim, Type to) {
  if (to == Type::Float32) SizeLimit::note_float(arena, dim);
  return stays_within(dim, to);
}

inline const Constant* evaluate_cast(const Evaluation& e) {
  const Constant* x = e.operands[0];
  const Type to = e.result().type();
  if (kHasOpenSizes && x->stored == kSymbols) {
    const Array dims = e.input(0, kSymbols);
    if (to == Type::Bool) {
      const Array flags = e.allocate(kSymbols);
      for (int64_t i = 0; i < dims.size(); ++i) flags.set_dim(i, one_unless_zero(dims.dim(i)));
      return e.finish(flags);
    }
    for (int64_t i = 0; i < dims.size(); ++i) {
      if (!cast_keeps(e.arena, dims.dim(i), to)) return nullptr;
    }
    return x;
  }
  if (x->stored == Type::Float16 && !x->scales && (to == Type::Float16 || to == Type::Float32))
    return x;
  return e.finish(dense(e.arena, *e.finish(e.input(0)), to));
}

}  // namespace pointwise

inline constexpr Primitive kCast = describe(Builtin::Cast)
                                       .with_axes(AxisRule::Elementwise)
                                       .with_evaluator(pointwise::evaluate_cast)
                                       .with_values(ValueRule::Converts);

inline const Constant* evaluate_bitcast(const Evaluation& e) {
  return e.finish({e.result().type(), product(e.result().shape()).number(), e.input(0).bytes()});
}

/// The same bytes as another type. A narrower one adds a last axis, and a wider one takes it away.
inline constexpr Primitive kBitcast = describe(Builtin::Bitcast).with_evaluator(evaluate_bitcast);

/// For types of one width.
inline Value bitcast(Value x, Type type) {
  const Node* inner = x.made_by(Builtin::Bitcast);
  if (inner && inner->data().rank() == x.rank()) x = inner->data().current();
  return x.type() == type ? x : emit(kBitcast, {x}, {type, x.shape()});
}

inline bool has_bitcast(const Graph& graph) {
  return KernelLimits(kBitcast, graph).exists() && runtime_has(graph, kBitcast);
}

/// Whether `wide` holds every value of `narrow`.
constexpr bool holds(Type wide, Type narrow) {
  if (wide == narrow || narrow == Type::Bool) return true;
  if (wide == Type::Float16 || wide == Type::Bfloat16) return size_of(narrow) == 1;
  const bool holds_kind =
      is_float(wide) || (is_signed(wide) && !is_float(narrow)) || is_unsigned(narrow);
  return holds_kind && size_of(wide) > size_of(narrow);
}

inline Value cast(Value x, Type type) {
  if (const Node* inner = x.made_by(Builtin::Cast)) {
    const Value source = inner->data().current();
    if (!source->quantization && holds(x.type(), source.type())) x = source;
  }
  return x.type() == type ? x : emit(kCast, {x}, {type, x.shape()});
}

ONNX2LITE_DETAIL_END
