// Local rules that hold in any layout. Dead nodes, twins and constants go in every sweep anyway.
#pragma once

#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/passes/simplify/last_round.hpp"
#include "onnx2lite/passes/simplify/recognize.hpp"
#include "onnx2lite/passes/simplify/strided_stem.hpp"
#include "onnx2lite/primitives/pad.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace simplify {

/// Works on the operands before they are broadcast, and broadcasts the result if need be.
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

/// A Gather whose positions are a few runs is slices joined, which delegates take.
inline Value gather_runs(Node& node) {
  constexpr int kMostRuns = 5;
  if (!node.is(Builtin::Gather) || !node.inputs[1].is_constant()) return {};
  const Array positions = elements(node.inputs[1]);
  PerAxis<int64_t> starts;
  for (int64_t i = 0; i < positions.size() && starts.size() <= kMostRuns; ++i) {
    if (i == 0 || positions.integer(i) != positions.integer(i - 1) + 1) starts.push_back(i);
  }
  if (starts.empty() || starts.size() > kMostRuns) return {};
  const int axis = node.option(option::kAxis).integer();
  PerAxis<Value> parts;
  for (int i = 0; i < starts.size(); ++i) {
    parts.push_back(
        slice_axis(node.inputs[0], axis, positions.integer(starts[i]),
                   (i + 1 < starts.size() ? starts[i + 1] : positions.size()) - starts[i]));
  }
  return concat(parts, axis);
}

/// Finds the part of a join in which a slice lies.
class JoinIndex {
 public:
  explicit JoinIndex(Graph& graph) : ends_(graph.arena) {}

  /// A slice that lies within one part of a join needs only that part.
  Value slice_of_join(Node& node) {
    const bool is_fixed_slice = node.is(Builtin::Slice) && node.inputs[1].is_constant();
    const Node* join = is_fixed_slice ? node.inputs[0].made_by(Builtin::Concatenation) : nullptr;
    if (!join) return {};
    const int axis = join->option(option::kAxis).integer();
    const Shape first(dims_in(node.inputs[1]));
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
    const int id = join.output()->id;
    if (ends_.size() <= id) ends_.resize(id + 1);
    if (!ends_[id].empty()) return ends_[id];
    ends_[id] = ends_.arena().array<Dim>(join.inputs.size());
    Dim end = 0;
    for (int i = 0; i < join.inputs.size(); ++i) {
      end = end + join.inputs[i].dim(axis);
      ends_[id][i] = end;
    }
    return ends_[id];
  }

  Vector<Span<Dim>> ends_;  ///< Of the parts of each join, by the id of its result.
};

/// Joining zeros to a tensor is padding it.
inline Value join_with_zeros(Node& node) {
  if (!node.is(Builtin::Concatenation) || node.inputs.size() > 3 ||
      node.output().type() != Type::Float32)
    return {};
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

inline Value product_with_itself(Node& node) {
  return node.is(Builtin::Mul) && node.inputs[0] == node.inputs[1] && is_float(node.output().type())
             ? square(node.inputs[0])
             : Value();
}

/// A sum that is divided by the number of its terms.
inline Value mean_of_sum(Node& node) {
  if (node.origin && node.origin->keeps_roundings) return {};
  const std::optional<double> number =
      node.has(Trait::kScales) ? uniform_number(node.inputs[1]) : std::nullopt;
  if (!number || node.output().type() != Type::Float32 ||
      node.output().size() != node.inputs[0].size())
    return {};
  const Node* view = only_from(node.inputs[0], Builtin::Reshape);
  const Node* sum = only_from(view ? view->inputs[0] : node.inputs[0], Builtin::Sum);
  if (!sum || !all_known(sum->inputs[0].shape()) || sum->inputs[0].size() == 0) return {};
  const auto terms =
      static_cast<double>(floor_div(sum->inputs[0].size(), sum->output().size()).number());
  if (*number != (node.is(Builtin::Div) ? terms : static_cast<float>(1 / terms))) return {};
  return reshape(reduce_mean(sum->inputs[0], axes_in(sum->inputs[1])), node.output().shape());
}

/// The bias that `integers` are, once divided by `scales` and rounded; else null.
inline Value real_bias_of(Value integers, Value scales) {
  const Node* view = integers.made_by(Builtin::Reshape);
  const Node* narrowing = (view ? view->inputs[0] : integers).made_by(Builtin::Cast);
  const Node* rounding = narrowing ? narrowing->inputs[0]->producer : nullptr;
  const bool is_rounded = rounding && is_any_of(*rounding, {Builtin::Floor, Builtin::Round});
  const Node* quotient = is_rounded ? rounding->inputs[0].made_by(Builtin::Div) : nullptr;
  if (!quotient || quotient->inputs[1] != scales || scales.size() != 1) return {};
  return reshape(quotient->inputs[0], integers.shape());
}

/// float(integer product) * (input scale * weight scale) is the product of the floats themselves.
inline Value unscaled_product(Value sums, Value scales) {
  const Node* product = sums.made_by(Builtin::IntegerProduct);
  if (!product || product->input(3)) return {};
  if (scales == product->inputs[2]) return product->inputs[1];
  const Node* scaling = scales.made_by(Builtin::Mul);
  return scaling && scaling->inputs[0] == product->inputs[2]
             ? product->inputs[1] * scaling->inputs[1]
             : Value();
}

inline Value dynamic_product(Node& node) {
  for (int side = 0; node.is(Builtin::Mul) && side < 2; ++side) {
    const Node* widening = node.inputs[side].made_by(Builtin::Cast);
    if (!widening) continue;
    const Value scales = node.inputs[1 - side];
    const Node* sum = widening->inputs[0].made_by(Builtin::Add);
    const Value bias = sum ? real_bias_of(sum->inputs[1], scales) : Value();
    const Value product = unscaled_product((bias ? sum : widening)->inputs[0], scales);
    if (product) return bias ? product + bias : product;
  }
  return {};
}

/// The gate of Mish, as exporters spell it.
inline Value gate_of_mish(Node& node) {
  const Node* inner = node.is(Builtin::Tanh) ? node.inputs[0].made_by(Builtin::Softplus) : nullptr;
  if (!inner || node.graph().options().integer_only) return {};
  node.graph().builder.work_for(*inner);
  return tanh_of_softplus(inner->inputs[0]);
}

}  // namespace simplify

namespace passes {

struct Simplify : Pass {
  static constexpr std::string_view name = "Simplify";
  static constexpr Stage stage = Stage::Simplify;

  static void run(Graph& graph) {
    using namespace simplify;
    static constexpr Rule kRules[] = {kMergeViews,
                                      Rule{"postpone_broadcast", postpone_broadcast},
                                      Rule{"gather_runs", gather_runs},
                                      Rule{"join_with_zeros", join_with_zeros},
                                      Rule{"product_with_itself", product_with_itself},
                                      Rule{"mean_of_sum", mean_of_sum},
                                      Rule{"dynamic_product", dynamic_product},
                                      Rule{"gate_of_mish", gate_of_mish},
                                      Rule{"keep_last_round", last_round::keep_last_round},
                                      Rule{"fold_strided_stem", strided_stem::fold},
                                      Rule{"rectifier", recognize::rectifier},
                                      Rule{"spelt_activation", recognize::activation},
                                      Rule{"l2_norm", recognize::l2_norm}};
    JoinIndex joins(graph);
    rewrite(graph, [&](Node& node) {
      const bool is_rewritten =
          try_rule(node, "slice_of_join", [&] { return joins.slice_of_join(node); }) ||
          any_of(kRules, [&](const Rule& rule) { return try_rule(node, rule); });
      if (is_rewritten) count_pattern(graph);
    });
    rewrite(graph, [&](Node& node) {
      // The rules above were the last to need these. Quantization still reads the labels.
      if (node.kernel().is_internal() && node.primitive->lower && !node.has(Trait::kSetsScale))
        node.primitive->lower(node);
      if (node.is_replaced || try_rule(node, kMergeViews)) count_pattern(graph);
    });
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
