// Exporters spell sizes in floats: ceil(length / 3), int(height * 0.7), int(sqrt(tokens)). Where
// such a number decides a shape, a formula that gives the same to the bit takes its place. As data
// it keeps the model's own nodes, which are fewer and need no limit on the inputs.
#pragma once

#include "onnx2lite/primitives/float_roundings.hpp"
#include "onnx2lite/primitives/half.hpp"
#include "onnx2lite/primitives/reduce.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace float_sizes {

inline bool is_wide_float(Type type) { return type == Type::Float32 || type == Type::Float64; }

inline bool makes_whole_numbers(const Node& node) {
  const Type type = node.output().type();
  if (!is_wide_float(node.data().type())) return false;
  if (node.is(Builtin::Cast)) return is_size_type(type);
  return is_comparison(node) || is_rounding(node);
}

/// Follows whole numbers back through the arithmetic that would have folded, had no rounding come
/// before it. A graph has one, so that a number gets the same formula each time.
class WholeTracer : public SizeTracer {
 public:
  /// It serves the import alone: passes fuse and reorder floats.
  static WholeTracer& of(Graph& graph) {
    if (!graph.builder.size_tracer) {
      graph.builder.size_tracer = graph.arena.make(WholeTracer(graph));
      graph.builder.defer([](Graph& imported) { imported.builder.size_tracer = nullptr; });
    }
    return static_cast<WholeTracer&>(*graph.builder.size_tracer);
  }

  void note_same(Value spelled_out, Value plain) { aliases_.push_back({spelled_out, plain}); }

  /// Runs `trace`. If that returns true, the inputs get the limits that its formulas need.
  void keep_if(FunctionRef<bool()> trace) {
    constexpr int kMostSteps = 1024;
    steps_left_ = kMostSteps;
    int kept = known_.size();
    if (trace()) {
      for (const SizeLimit* limit : limits_) limit->impose();
      for (int i = kept; i < known_.size(); ++i) {
        if (known_[i].whole) known_[kept++] = known_[i];
      }
    }
    limits_.clear();
    known_.resize(kept);
  }

  /// Only within keep_if().
  std::optional<Whole> whole_at(Element element) {
    constexpr int kDeepest = 128;
    element = tracing::origin_of(element);
    if (element.is_constant()) return of_constant(element);
    for (const Known& known : known_) {
      if (known.element.tensor == element.tensor && known.element.index == element.index)
        return known.whole;
    }
    if (--steps_left_ < 0 || depth_ == kDeepest) return {};
    ++depth_;
    const std::optional<Whole> whole = computed_at(element);
    --depth_;
    known_.push_back({element, whole});
    return whole;
  }

  /// Only within keep_if().
  std::optional<Dim> steps_in(Value span, Value step) {
    const auto operand = [&](Element element) { return whole_at(element); };
    limits_.push_back(&new_limit(graph_.builder.block));
    return Rounder(graph_, span.type(), *limits_.back(), operand).steps_in(span, step);
  }

 private:
  struct Known {
    Element element;
    std::optional<Whole> whole;
  };

  struct Alias {
    Value spelled_out;
    Value plain;
  };

  explicit WholeTracer(Graph& graph) : SizeTracer{&trace_element}, graph_(graph) {}

  static std::optional<Dim> trace_element(Value x, int64_t index) {
    WholeTracer& tracer = of(x.graph());
    std::optional<Whole> whole;
    tracer.keep_if([&] { return (whole = tracer.whole_at({x, index})).has_value(); });
    return whole ? std::optional(whole->value) : std::nullopt;
  }

  SizeLimit& new_limit(const Block* block) const {
    return *graph_.arena.make(SizeLimit(graph_.arena, block == &graph_.main));
  }

  static std::optional<Whole> of_constant(Element element) {
    const Value x = element.tensor;
    if (x && x.is_constant() && is_float(x.type())) {
      if (!tracing::is_short(x)) return {};
      const double number = elements(x).real(element.index);
      if (!(std::fabs(number) < static_cast<double>(kHuge)) || number != std::floor(number))
        return {};
    }
    return Whole{tracing::constant_at(element)};
  }

  std::optional<Whole> computed_at(Element element) {
    for (const Alias& alias : aliases_) {
      if (alias.spelled_out == element.tensor) return whole_at({alias.plain, element.index});
    }
    const Node* node = element.tensor->producer;
    if (!node) return {};
    const bool reduces = node->has(Trait::kReduces) && !node->is(Builtin::Mean);
    if (reduces || node->is(Builtin::CumSum)) return combined(*node, element.index);
    if (!is_plain_elementwise(node)) return {};
    if (node->is(Builtin::SelectV2)) return chosen(*node, element.index);

    const std::optional<Whole> a = whole_at(operand_at(*node, 0, element.index));
    const std::optional<Whole> b =
        a && node->inputs.size() > 1 ? whole_at(operand_at(*node, 1, element.index)) : a;
    if (a && b) return node->is(Builtin::Cast) ? converted(*node, *a) : folded(*node, *a, *b);
    return makes_whole_numbers(*node) ? rounded(*node, element.index) : std::nullopt;
  }

  static std::optional<Whole> folded(const Node& node, Whole a, Whole b) {
    if (!node.primitive->element || !passes_on_infinity(node, a.is_finite, b.is_finite)) return {};
    const std::optional<Dim> dim = pointwise::of_symbols(node, a.value, b.value);
    if (!dim) return {};
    const bool may_divide_by_zero =
        pointwise::divides_floats(node) && !is_never_zero(node.graph().arena, b.value);
    return Whole{*dim, a.is_finite && b.is_finite && !may_divide_by_zero,
                 a.is_rounded && is_rounding(node)};
  }

  std::optional<Whole> converted(const Node& node, Whole x) {
    const Type to = node.output().type();
    if (to == Type::Float16 && surely_at_most(0, x.value)) return nearest_half(x);
    if (to == Type::Bool)
      return x.is_finite ? std::optional(Whole{pointwise::one_unless_zero(x.value)}) : std::nullopt;
    if (!pointwise::cast_keeps(graph_.arena, x.value, to)) return {};
    if (node.data().type() == Type::Float32 && !x.is_rounded) {
      limits_.push_back(&new_limit(node.block));
      limits_.back()->lower_to_keep_digits(x.value);
    }
    return Whole{x.value, x.is_finite || !is_float(to)};
  }

  static Whole nearest_half(Whole x) {
    constexpr int64_t kInfinite = int64_t{1} << 16;
    const bool is_finite = x.is_finite && surely_at_most(x.value, truncate(kLargestHalf));
    const Dim size = clamp(x.value, 0, kInfinite);
    return {float_rounding::nearest_float(size, kLargestWholeHalf), is_finite};
  }

  std::optional<Whole> rounded(const Node& node, int64_t index) {
    const auto operand = [&](Element element) { return whole_at(element); };
    SizeLimit& limit = new_limit(node.block);
    std::optional<Whole> whole =
        Rounder(graph_, node.data().type(), limit, operand).result_of(node, index);
    if (!whole || !pointwise::is_exact(whole->value)) return {};
    limits_.push_back(&limit);
    whole->is_rounded = true;
    whole->is_finite |= !is_float(node.output().type());
    return whole;
  }

  std::optional<Whole> chosen(const Node& node, int64_t index) {
    const std::optional<Whole> flag = whole_at(operand_at(node, 0, index));
    if (!flag) return {};
    if (flag->value.is_known()) return whole_at(operand_at(node, flag->value != 0 ? 1 : 2, index));
    const std::optional<Whole> yes = whole_at(operand_at(node, 1, index));
    const std::optional<Whole> no = yes ? whole_at(operand_at(node, 2, index)) : yes;
    if (!yes || !no) return {};
    const std::optional<Dim> either = pointwise::either(flag->value, yes->value, no->value);
    if (!either) return {};
    return Whole{*either, yes->is_finite && no->is_finite};
  }

  /// For a reduction or a running sum.
  std::optional<Whole> combined(const Node& node, int64_t index) {
    const Value x = node.data();
    const Value y = node.output();
    if (!tracing::is_short(x) || !reducing::folds_symbols(x.type())) return {};
    Arena& arena = graph_.arena;
    const Array dims = Array::allocate(arena, kSymbols, x.size().number());
    for (int64_t i = 0; i < dims.size(); ++i) {
      const std::optional<Whole> whole = whole_at({x, i});
      if (!whole || !whole->is_finite) return {};
      dims.set_dim(i, whole->value);
    }
    if (!node.is(Builtin::CumSum)) {
      const reducing::Step step = reducing::step_of(node.builtin());
      return Whole{reducing::reduced(arena, step, dims, x.shape(), y.shape()).dim(index)};
    }
    const Span<const Constant*> operands = arena.array(2, node.axes()->constant);
    operands[0] = constant_of(arena, dims);
    const Constant* sums = node.primitive->evaluate({arena, node, operands});
    return Whole{dense(arena, *sums, kSymbols).dim(index)};
  }

  Graph& graph_;
  Vector<Known> known_{graph_.arena};
  Vector<Alias> aliases_{graph_.arena};
  Vector<SizeLimit*> limits_{graph_.arena};  ///< Pending.
  int steps_left_ = 0;
  int depth_ = 0;
};

}  // namespace float_sizes

/// For the result of rounding, casting or comparing floats: lets dims_in() find formulas for it and
/// for what is computed from it. Returns `y`.
inline Value may_be_size(Value y) {
  if (kHasOpenSizes && y.graph().symbols.count > 0 && !y->constant && tracing::is_short(y))
    float_sizes::WholeTracer::of(y.graph());
  return y;
}

/// For nodes that spell out one that TFLite lacks: dims_in() follows `plain` in their place.
/// Returns `spelled_out`.
inline Value traced_as(Value plain, Value spelled_out) {
  if (kHasOpenSizes && plain.graph().builder.size_tracer && tracing::is_short(plain))
    float_sizes::WholeTracer::of(plain.graph()).note_same(spelled_out, plain);
  return spelled_out;
}

/// Whole numbers as formulas, if all have one. Otherwise `x` itself.
inline Value as_formulas(Value x) {
  Graph& graph = x.graph();
  if (!kHasOpenSizes || x->constant || !graph.builder.size_tracer || !tracing::is_short(x))
    return x;
  if (x.size().number() > kSmallConstant) return x;
  float_sizes::WholeTracer& tracer = float_sizes::WholeTracer::of(graph);
  Vector<Dim> dims(graph.arena);
  tracer.keep_if([&] {
    for (int64_t i = 0; i < x.size().number(); ++i) {
      const std::optional<float_sizes::Whole> whole = tracer.whole_at({x, i});
      if (!whole) return false;
      dims.push_back(whole->value);
    }
    return true;
  });
  return x.size() == dims.size() ? reshape(dim_list(graph, dims, x.type()), x.shape()) : x;
}

/// A cast that may lead to a size. LiteRT has next to no arithmetic in float64, so integers that
/// come from there become formulas even as data.
inline Value cast_size(Value x, Type type) {
  const Value y = may_be_size(cast(x, type));
  return kHasOpenSizes && x.type() == Type::Float64 && is_signed(type) ? as_formulas(y) : y;
}

/// Whether the one element of `x` has a formula. It limits no input.
inline bool follows_from_sizes(Value x) {
  if (!kHasOpenSizes || x->constant || !x.graph().builder.size_tracer) return x.is_symbolic();
  float_sizes::WholeTracer& tracer = float_sizes::WholeTracer::of(x.graph());
  bool has_formula = false;
  tracer.keep_if([&] {
    has_formula = tracer.whole_at({x, 0}).has_value();
    return false;
  });
  return has_formula;
}

/// For whole floats that the model turns into integers again, which they fold to. Returns `x`.
inline Value held_in_float(Value x) {
  Graph& graph = x.graph();
  if (!kHasOpenSizes || !x.is_symbolic() || x.type() != Type::Float32) return x;
  if (graph.builder.block != &graph.main) return x;
  for (const Dim size : dims_in(x)) {
    SizeLimit limit(graph.arena);
    if (limit.lower_to_keep_digits(size)) limit.impose();
  }
  return x;
}

/// How many elements a Range of floats has, if that follows from open sizes.
inline std::optional<Dim> formula_for_steps(Value span, Value step) {
  if (!kHasOpenSizes || span.is_constant() || !float_sizes::is_wide_float(span.type())) return {};
  // Whole numbers fold by themselves, at any size.
  if (span->constant && step->constant && holds_whole_numbers(step)) return {};
  float_sizes::WholeTracer& tracer = float_sizes::WholeTracer::of(span.graph());
  std::optional<Dim> count;
  tracer.keep_if([&] { return (count = tracer.steps_in(span, step)).has_value(); });
  return count;
}

ONNX2LITE_DETAIL_END
