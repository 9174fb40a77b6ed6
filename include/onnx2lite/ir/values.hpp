// Makes tensors and constants, and reads what is known of their elements.
#pragma once

#include <optional>

#include "onnx2lite/ir/element_origins.hpp"
#include "onnx2lite/ir/refusal.hpp"

ONNX2LITE_DETAIL_BEGIN

/// A Shape has room for every axis, and a graph has few different ones, so each is stored once.
inline void set_shape(Value x, const Shape& shape) {
  Hasher hasher;
  for (const Dim dim : shape) hash_into(hasher, dim);
  HashSet<Shape>& known = x.graph().builder.shared_shapes;
  x->shape = known.find(hasher.finish(), [&](const Shape& other) { return other == shape; });
  if (!x->shape) x->shape = known.insert(hasher.finish(), known.arena().make(shape));
}

inline Value new_tensor(Graph& graph, const TensorInfo& info) {
  const int most = std::min(graph.options().limits.rank, kMaxRank);
  if (info.shape.overflowed() || info.shape.size() > most) {
    refuse(graph.arena, ErrorCode::LimitExceeded, {"a tensor has more than ", most, " axes"});
  }
  int64_t size = 1;
  for (const Dim dim : info.shape) {
    require(graph, bounds_of(dim).high >= 0, {"the shape ", info.shape, " has a negative size"});
    if (dim.is_known()) size = saturating_multiply(size, std::max<int64_t>(dim.number(), 1));
  }
  // TFLite's kernels count elements in an int: RuntimeShape::FlatSize.
  if (size > INT32_MAX) unsupported(graph, {"the shape ", info.shape, " is too large for TFLite"});
  const Value x(graph.arena.make(Tensor{info.type}));
  x->quantization = info.quantization;
  x->graph = &graph;
  x->id = graph.tensor_count++;
  set_shape(x, info.shape);
  return x;
}

inline Value new_input(Graph& graph, Block& block, const TensorInfo& info) {
  block.inputs.push_back(new_tensor(graph, info));
  return block.inputs.back();
}

/// Makes one axis of a new tensor a size that only the runtime will know.
inline Atom& open_axis(Value x, int axis, Bounds bounds = {0, INT32_MAX}) {
  const Dim size = new_symbol(x.graph().symbols, {Atom::Kind::Size, bounds, {}, {}, &*x, axis});
  set_shape(x, x.shape().with(axis, size));
  return *as_atom(x.dim(axis));
}

/// A new unknown for one element of `x`, in row-major order.
inline Dim open_element(Value x, int index, Bounds bounds) {
  x->defines_symbols = true;
  return new_symbol(x.graph().symbols, {Atom::Kind::Element, bounds, {}, {}, &*x, index});
}

/// Records what holds in every run that does not fail, so that later formulas get simpler. A body
/// may not run at all, so nothing follows from it.
inline void assume_at_least(Graph& graph, Dim size, int64_t least) {
  if (size.is_known() || graph.builder.block != &graph.main) return;
  int64_t& low = const_cast<Formula&>(size.formula()).bounds.low;
  low = std::max(low, least);
}

/// Constants of up to this many elements are kept once, and may hold symbols.
inline constexpr int64_t kSmallConstant = 32;

/// A tensor with these elements. Its shape is static.
inline Value constant(Graph& graph, const TensorInfo& info, const Constant& elements) {
  Arena& arena = graph.arena;
  const auto with_elements = [&](const Constant* kept) {
    const Value result = new_tensor(graph, info);
    result->constant = kept;
    result->least_bytes = saturating_multiply(kept->size(), size_of(kept->stored));
    return result;
  };
  // Small quantized weights keep their encoding like large ones.
  if (elements.size() > kSmallConstant || (elements.scales && is_integer(elements.stored))) {
    return with_elements(arena.make(elements));
  }
  Array array = dense(arena, elements, elements.stored == kSymbols ? kSymbols : info.type);
  bool is_open = false;
  Hasher hasher;
  for (int64_t i = 0; i < array.size(); ++i) {
    is_open |= !array.dim(i).is_known();
    hasher.add_bytes(array.at(i), static_cast<std::size_t>(size_of(array.type())));
  }
  if (array.type() == kSymbols && !is_open) {
    return constant(graph, info, *constant_of(arena, dense(arena, elements, info.type)));
  }
  const auto bytes = static_cast<std::size_t>(array.size() * size_of(array.type()));
  Tensor* twin = graph.builder.shared_constants.find(hasher.finish(), [&](const Tensor& other) {
    if (!same_info(other, info) || other.constant->stored != array.type()) return false;
    return bytes == 0 || std::memcmp(other.constant->bytes, array.bytes(), bytes) == 0;
  });
  if (twin) return Value(twin);
  return Value(graph.builder.shared_constants.insert(hasher.finish(),
                                                     &*with_elements(constant_of(arena, array))));
}

/// Room for the elements of a constant. A few Dims may stay open.
inline Array table_for(Graph& graph, Type type, const Shape& shape, bool holds_dims) {
  const int64_t size = fixed(product(shape));
  require(graph, size >= 0, {"the shape ", shape, " has a negative size"});
  return Array::allocate(graph.arena, holds_dims && size <= kSmallConstant ? kSymbols : type, size);
}

ONNX2LITE_NOINLINE inline Value constant(Graph& graph, Type type, const Shape& shape,
                                         const Array& table) {
  // Most are small and there already, and then leave nothing in the arena.
  const Stride walk{table.size(), 1, 0};
  const Constant small{Storage{table.type()}, table.bytes(), {&walk, 1}};
  return constant(graph, {type, shape},
                  table.size() <= kSmallConstant ? small : *constant_of(graph.arena, table));
}

/// A constant whose element i, in row-major order, is element(i): a number, a bool or a Dim.
template <class Function>
Value tabulate(Graph& graph, Type type, const Shape& shape, Function element) {
  using Result = std::decay_t<decltype(element(int64_t{0}))>;
  constexpr bool kIsDim = std::is_same_v<Result, Dim>;
  const Array array = table_for(graph, type, shape, kIsDim);
  for (int64_t i = 0; i < array.size(); ++i) {
    if constexpr (kIsDim) {
      array.set_dim(i, array.type() == kSymbols ? element(i) : fixed(element(i)));
    } else if constexpr (std::is_floating_point_v<Result>) {
      array.set_real(i, element(i));
    } else {
      array.set_integer(i, static_cast<int64_t>(element(i)));
    }
  }
  return constant(graph, type, shape, array);
}

ONNX2LITE_NOINLINE inline Value scalar(Graph& graph, Type type, double number) {
  return tabulate(graph, type, {}, [&](int64_t) { return number; });
}

/// Keeps all 64 bits, which a double does not.
inline Value integer_scalar(Graph& graph, Type type, int64_t number) {
  return tabulate(graph, type, {}, [&](int64_t) { return number; });
}

inline Value scalar_like(Value x, double number) { return scalar(x.graph(), x.type(), number); }

/// A size as a scalar tensor, which the runtime computes if it is open.
inline Value dim_scalar(Graph& graph, Dim dim, Type type = Type::Int32) {
  return tabulate(graph, type, {}, [&](int64_t) { return dim; });
}

/// A constant with one axis, from a list of numbers or of Dims.
template <class List>
Value constant_list(Graph& graph, Type type, const List& list) {
  return tabulate(graph, type, {list.size()}, [&](int64_t i) { return list[static_cast<int>(i)]; });
}

/// Sizes as a tensor with one axis, which the runtime computes if one is open.
ONNX2LITE_NOINLINE inline Value dim_list(Graph& graph, Span<const Dim> dims,
                                         Type type = Type::Int32) {
  return constant_list(graph, type, dims);
}

inline Value axis_list(Graph& graph, const Axes& axes) {
  return constant_list(graph, Type::Int32, axes);
}

/// The elements of a constant, in its type. Refuses anything else.
inline Array elements(Value x) {
  if (x.is_symbolic()) {
    const Array dims = dense(x.graph().arena, *x->constant, kSymbols);
    for (int64_t i = 0; i < dims.size(); ++i) fixed(dims.dim(i));
  }
  if (!x.is_constant()) {
    unsupported(x.graph(), {x->label ? Piece(x->label->name) : Piece("an operand"),
                            " must be a constant here, but is computed at run time"});
  }
  return dense(x.graph().arena, *x->constant, x.type());
}

/// Whoever reads a large constant calls let_go() after so many elements.
inline constexpr int64_t kElementsInMemory = 1 << 23;

/// Lets the stored elements leave memory.
inline void let_go(const Conversion& conversion, Constant constant) {
  if (!kStreamsWeights || !conversion.sink || constant.size() < 1 << 16) return;
  while (constant.is_made) constant = *constant.maker().source;
  int64_t count = 1;
  for (const Stride& loop : constant.walk) {
    const int64_t reach = (loop.length - 1) * loop.step;
    constant.advance(std::min<int64_t>(reach, 0));
    count += std::abs(reach);
  }
  const uint8_t* const first = constant.bytes;
  constant.advance(count);
  conversion.sink->done_with({first, static_cast<std::size_t>(constant.bytes - first)});
}

/// Room for the loops of a walk, each of which at least doubles the size.
using Loops = Stride[32];

/// The elements of a constant that has some, without the repeats of a broadcast.
inline Constant without_repeats(Constant constant, Loops& moving) {
  int count = 0;
  for (const Stride& loop : constant.walk) {
    if ((loop.step | loop.scale_step) != 0) moving[count++] = loop;
  }
  constant.walk = {moving, count};
  return constant;
}

/// The number that every element of a constant is, if there is one.
inline std::optional<double> uniform_number(Value x) {
  if (!x || !x.is_constant()) return {};
  const bool is_plain_number = x->constant->walk.empty() && x->constant->lies_as(x.type());
  if (is_plain_number) return Array(x.type(), 1, x->constant->bytes).real(0);
  if (x.size() == 0) return {};
  Loops loops;
  const Constant constant = without_repeats(*x->constant, loops);
  const int64_t count = constant.size();
  uint8_t bytes[8];
  const Array element(x.type(), 1, bytes);
  read(constant, 0, element);
  const double first = element.real(0);
  const int64_t first_integer = element.integer(0);
  for (int64_t i = 1; i < count; ++i) {
    read(constant, i, element);
    if (element.real(0) == first && element.integer(0) == first_integer) continue;
    let_go(x.graph().conversion, constant);
    return {};
  }
  return first;
}

/// Whether `test` holds for each element of a constant. They are read in the order in which they
/// are stored, so that this is cheap for any view.
template <class Test>
bool all_elements(Value x, Test test) {
  if (x.size() == 0) return true;
  Loops loops;
  const Constant constant = without_repeats(*x->constant, loops);
  Stride* const end = loops + constant.walk.size();
  const auto is_inner = [](const Stride& a, const Stride& b) { return a.step < b.step; };
  for (Stride* loop = loops; loop != end; ++loop)
    std::swap(*loop, *std::max_element(loop, end, is_inner));
  constexpr int64_t kPiece = 128;
  uint8_t bytes[kPiece * 8];
  bool holds = true;
  for (int64_t first = 0; holds && first < constant.size(); first += kPiece) {
    const Array piece(x.type(), std::min(kPiece, constant.size() - first), bytes);
    read(constant, first, piece);
    for (int i = 0; holds && i < piece.size(); ++i) holds = test(piece.real(i));
    if (first % kElementsInMemory == kPiece) let_go(x.graph().conversion, constant);
  }
  let_go(x.graph().conversion, constant);
  return holds;
}

/// NaN is left aside.
inline Range range_of_constant(Value x) {
  Range range;
  all_elements(x, [&](double number) {
    range = range.with(number);
    return true;
  });
  return range;
}

/// Whether a constant has only whole numbers, which by default are small enough to be sizes.
inline bool holds_whole_numbers(Value x, double largest = static_cast<double>(kHuge)) {
  if (x.is_symbolic() || !is_float(x.type())) return true;
  return all_elements(x, [&](double number) {
    return std::fabs(number) <= largest && number == std::floor(number);
  });
}

inline bool is_all(Value x, double number) { return uniform_number(x) == number; }

namespace tracing {

inline Dim constant_at(Element element) {
  Dim dim;
  if (!element.tensor) return dim;
  read(*element.tensor->constant, element.index,
       Array(kSymbols, 1, reinterpret_cast<const uint8_t*>(&dim)));
  return dim;
}

/// An element that is read at run time is clamped to this, so that sums still fit.
inline constexpr int64_t kLargestElement = INT32_MAX / 2;

/// For an element that decides a shape. Its formula may bring a limit on the inputs' sizes.
inline std::optional<Dim> formula_at(Element element) {
  if (element.is_constant()) return constant_at(element);
  const SizeTracer* tracer = element.tensor.graph().builder.size_tracer;
  return tracer ? tracer->formula_at(element.tensor, element.index) : std::nullopt;
}

/// A choice between sizes does not fold if one is INT64_MAX, exporters' "to the end".
inline std::optional<Dim> chosen_at(Element element) {
  const Node* choice = element.tensor.made_by(Builtin::SelectV2);
  if (!choice || !is_signed(element.tensor.type())) return {};
  Dim operands[3];
  for (int i = 0; i < 3; ++i) {
    const Value x = choice->inputs[i];
    if (x.size() != 1 && x.size() != element.tensor.size()) return {};
    const std::optional<Dim> dim = formula_at({x, x.size() == 1 ? 0 : element.index});
    if (!dim) return {};
    operands[i] = *dim;
  }
  const auto clamped = [&](int i) { return clamp(operands[i], -kLargestElement, kLargestElement); };
  // Any huge number means "to the end". A sum keeps its bounds and is cheap to compute.
  const Dim flag = operands[0];
  const auto is_end = [&](int i, int other) {
    return clamped(i) == kLargestElement && surely_less(-(1 << 20), clamped(other));
  };
  if (is_end(1, 2)) return clamped(2) + flag * kLargestElement;
  if (is_end(2, 1)) return clamped(1) + algebra::positive_part(1 - flag) * kLargestElement;
  return flag * clamped(1) + (1 - flag) * clamped(2);
}

/// Looks through whatever only moves or casts elements, so that the known sizes of a partly
/// computed list stay known.
inline Dim element_of(Element element) {
  if (kHasOpenSizes) element = origin_of(element);
  if (element.is_constant()) return constant_at(element);
  if (!kHasOpenSizes) return refuse_open_size(element.tensor.graph().arena);
  if (const std::optional<Dim> traced = formula_at(element)) return *traced;
  if (const std::optional<Dim> chosen = chosen_at(element)) return *chosen;
  const Value x = element.tensor;
  const int64_t index = element.index;
  if (const Node* cast = is_size_type(x.type()) ? x.made_by(Builtin::Cast) : nullptr) {
    const Element source = origin_of({cast->data(), index});
    if (source.is_constant()) return constant_at(source);
  }
  Symbols& symbols = x.graph().symbols;
  const uint32_t hash = Hasher().add_signed(x->id).add_signed(index).finish();
  Atom* known = symbols.atoms.find(
      hash, [&](const Atom& other) { return other.source == &*x && other.index == index; });
  if (known) return algebra::dim_of(symbols, known);
  const Dim dim = open_element(x, static_cast<int>(index), {-kLargestElement, kLargestElement});
  symbols.atoms.insert(hash, as_atom(dim));
  return dim;
}

}  // namespace tracing

/// The elements of an integer tensor of known size, as Dims. Those that arrive at run time become
/// symbols, so one builder serves constant and computed shapes, pads and bounds alike.
inline Span<const Dim> dims_in(Value x) {
  const int64_t size = fixed(x.size());
  if (size > 1 << 20) unsupported(x.graph(), {"a list of ", size, " sizes is too long"});
  const Span<Dim> dims = x.graph().arena.array<Dim>(size);
  for (int i = 0; i < dims.size(); ++i) dims[i] = tracing::element_of({x, i});
  return dims;
}

/// The inverse of axis_list().
inline Axes axes_in(Value x) {
  const Array array = elements(x);
  Axes axes;
  for (int64_t i = 0; i < array.size(); ++i) axes.push_back(static_cast<int>(array.integer(i)));
  return axes;
}

ONNX2LITE_DETAIL_END
