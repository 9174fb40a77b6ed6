// Local rules that hold in any layout. Dead nodes, twins and constants go in every sweep anyway.
#pragma once

#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/passes/simplify/last_iteration.hpp"
#include "onnx2lite/passes/simplify/spelt_out.hpp"
#include "onnx2lite/passes/simplify/strided_stem.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace simplify {
using namespace pattern;

inline Value postpone_broadcast(Node& node) {
  const bool may_be_smaller = node.inputs.size() == 1 || node.has(Trait::kBroadcasts);
  if (node.primitive->axes != AxisRule::Elementwise || !may_be_smaller ||
      node.has(Trait::kSetsScale))
    return {};
  const Span<Value> inputs = node.graph().arena.copy(node.inputs);
  Shape shape;
  for (int i = 0; i < inputs.size(); ++i) {
    // The slope may not widen the input (kernels/activations.cc).
    if (i > 0 || !node.is(Builtin::Prelu)) inputs[i] = unrepeated(inputs[i]);
    shape = broadcast_shape(node.graph(), shape, inputs[i].shape());
  }
  if (same_elements(inputs, node.inputs)) return {};
  return broadcast_to(emit_like(node, inputs, shaped_like(node.output(), shape)),
                      node.output().shape());
}

inline Value gather_runs(Node& node) {
  constexpr int kMostRuns = 5;
  const Array positions = elements(node.indices());
  PerAxis<int64_t> starts;
  for (int64_t i = 0; i < positions.size() && starts.size() <= kMostRuns; ++i) {
    if (i == 0 || positions.integer(i) != positions.integer(i - 1) + 1) starts.push_back(i);
  }
  if (starts.empty() || starts.size() > kMostRuns) return {};
  const int axis = node.option(option::kAxis).integer();
  PerAxis<Value> parts;
  for (int i = 0; i < starts.size(); ++i) {
    const int64_t end = i + 1 < starts.size() ? starts[i + 1] : positions.size();
    parts.push_back(slice_axis(node.data(), axis, positions.integer(starts[i]), end - starts[i]));
  }
  return concat(parts, axis);
}

inline constexpr Rule kSliceOfJoin{
    "slice_of_join", "Takes a slice that lies within one part of a concatenation from that part",
    op(Builtin::Slice, {op(Builtin::Concatenation), kConstant})
        .allowing(kAnyElements | kOtherReaders)};

/// Finds the part of a concatenation in which a slice lies.
class ConcatenationIndex {
 public:
  explicit ConcatenationIndex(Graph& graph) : ends_(graph) {}

  Value slice_of_join(const Node& node) {
    const Node* join = node.data()->producer;
    const int axis = join->option(option::kAxis).integer();
    const Shape first(dims_in(node.starts()));
    const Span<const Dim> ends = ends_of(*join, axis);
    const Dim* end = std::partition_point(ends.begin(), ends.end(),
                                          [&](Dim at) { return surely_at_most(at, first[axis]); });
    if (end == ends.end() || !surely_at_most(first[axis] + node.output().dim(axis), *end))
      return {};
    const Value part = join->inputs[end - ends.begin()];
    const Dim offset = first[axis] - (*end - part.dim(axis));
    const bool has_same_width = part.shape().without(axis) == join->output().shape().without(axis);
    if (!has_same_width || !surely_at_most(0, offset)) return {};
    return slice(part, first.with(axis, offset), node.output().shape());
  }

 private:
  Span<const Dim> ends_of(const Node& join, int axis) {
    Span<Dim>& ends = ends_[join.output()];
    if (!ends.empty()) return ends;
    Dim end = 0;
    ends =
        join.graph().arena.map(join.inputs, [&](Value part) { return end = end + part.dim(axis); });
    return ends;
  }

  TensorMap<Span<Dim>> ends_;  ///< Of the parts of each concatenation, by its result.
};

inline Value join_with_zeros(Node& node) {
  if (node.inputs.size() > 3) return {};
  const int axis = node.option(option::kAxis).integer();
  Value kept;
  Dim before = 0;
  for (const Value part : node.inputs) {
    const bool is_zero = is_all(unrepeated(part), 0);
    if (!is_zero && std::exchange(kept, part)) return {};
    if (!kept) before = before + part.dim(axis);
  }
  if (!kept || kept.shape().without(axis) != node.output().shape().without(axis)) return {};
  return pad_axis(kept, axis, before, node.output().dim(axis) - before - kept.dim(axis));
}

inline Value mean_of_sum(const Match& m) {
  const Node& sum = m.node(X);
  const std::optional<double> number = uniform_number(m[Y]);
  const Dim count = sum.data().size();
  if (!number || m.result().size() != m[X].size() || !count.is_known() || count == 0) return {};
  const auto terms = static_cast<double>(floor_div(count, m[X].size()).number());
  if (*number != (m.root().is(Builtin::Div) ? terms : static_cast<float>(1 / terms))) return {};
  return reshape(reduce_mean(sum.data(), axes_in(sum.axes())), m.result().shape());
}

/// The bias that `integers` are, once divided by `scales` and rounded; else null.
inline Value real_bias_of(Value integers, Value scales) {
  static constexpr Pattern kRounded =
      reshape(cast(any_op({X / Y}).as(Z))).if_any().allowing(kAnyNode);
  const Match m = match(kRounded, integers);
  const bool is_rounded = m && is_any_of(m.node(Z), {Builtin::Floor, Builtin::Round});
  return is_rounded && m[Y] == scales && scales.size() == 1 ? reshape(m[X], integers.shape())
                                                            : Value();
}

/// float(integer product) * (input scale * weight scale) is the product of the floats themselves.
inline Value unscaled_product(Value sums, Value scales) {
  static constexpr Pattern kProduct = op(Builtin::IntegerProduct, {kAny, X, Y}).allowing(kAnyNode);
  const Match m = match(kProduct, sums);
  if (!m || m.root().input(3)) return {};
  if (scales == m[Y]) return m[X];
  const Node* scaling = scales.made_by(Builtin::Mul);
  return scaling && scaling->lhs() == m[Y] ? m[X] * scaling->rhs() : Value();
}

inline Value dynamic_product(const Match& m) {
  const Node* sum = m[X].made_by(Builtin::Add);
  const Value bias = sum ? real_bias_of(sum->rhs(), m[Y]) : Value();
  const Value product = unscaled_product(bias ? sum->lhs() : m[X], m[Y]);
  return product && bias ? product + bias : product;
}

inline constexpr Rule kRules[] = {
    kMergeViews,
    {"postpone_broadcast", "Computes on operands before they are broadcast", postpone_broadcast},
    {"gather_runs", "Makes slices, which delegates take, of a GATHER of a few runs of positions",
     op(Builtin::Gather, {kAny, kConstant}).allowing(kAnyElements), gather_runs},
    {"join_with_zeros", "Makes a PAD of a concatenation with zeros",
     op(Builtin::Concatenation).allowing(kSameBits), join_with_zeros},
    {"product_with_itself", "Makes a SQUARE of `x * x`", (X * X).allowing(kAnyElements),
     [](const Match& m) { return is_float(m[X].type()) ? square(m[X]) : Value(); }},
    {"mean_of_sum", "Makes a MEAN of a sum that is divided by the number of its terms",
     op(Trait::kScales, {reshape(op(Builtin::Sum).as(X)).if_any(), Y}).allowing(kKeptInfinity),
     mean_of_sum},
    {"dynamic_product", "Makes one layer of a product whose input is quantized at run time",
     (cast(X) * Y).in_either_order().allowing(kAnyNode), dynamic_product},
    {"gate_of_mish", "Computes `tanh(softplus(x))` in fewer operators",
     op(Builtin::Tanh, {op(Builtin::Softplus, {X}).as(Y)}).allowing(kAnyNode),
     [](const Match& m) {
       if (m[X].graph().options().integer_only) return Value();
       m[X].graph().builder.work_for(m.node(Y));
       return tanh_of_softplus(m[X]);
     }},
    {"keep_last_round", "Keeps only the last iteration of a loop's results, if no other is read",
     op(Builtin::While).allowing(kAnyNode), last_iteration::shorten_variable},
    {"keep_last_round", "", op(Builtin::Concatenation).allowing(kAnyElements),
     last_iteration::keep_last_part},
    {"keep_last_round", "", op(Builtin::Slice, {X}).allowing(kAnyElements), keeps_shape_of_x,
     [](const Match& m) { return all_known(m[X].shape()) ? m[X] : Value(); }},
    strided_stem::kFold};

}  // namespace simplify

namespace passes {

struct Simplify : Pass {
  static constexpr std::string_view name = "Simplify";
  static constexpr Rules rules[] = {simplify::kSliceOfJoin, simplify::kRules, spelt_out::kRules};

  static void run(Graph& graph) {
    using namespace simplify;
    ConcatenationIndex joins(graph);
    rewrite(graph, [&](Node& node) {
      if (try_rule(node, kSliceOfJoin, [&](const Match&) { return joins.slice_of_join(node); }) ||
          try_rules(node, kRules) || try_rules(node, spelt_out::kRules))
        count_pattern(graph);
    });
    rewrite(graph, [&](Node& node) {
      // The rules above were the last to need these. Quantization still reads the labels.
      if (node.kernel().is_internal() && node.primitive->lower && !node.has(Trait::kSetsScale))
        node.primitive->lower(node);
      if (node.is_replaced || try_rules(node, kMergeViews)) count_pattern(graph);
    });
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
