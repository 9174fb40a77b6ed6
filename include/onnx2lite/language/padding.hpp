// Gives each tensor that grows with the past the size that it has when the cache is full. The real
// elements stay at the start of each axis. After them lie spare ones, which no real result may
// depend on: where elements meet along such an axis, the spare ones are made neutral first.
#pragma once

#include "onnx2lite/ir/node_axes.hpp"
#include "onnx2lite/language/growth.hpp"
#include "onnx2lite/primitives/logic.hpp"
#include "onnx2lite/primitives/pad.hpp"
#include "onnx2lite/primitives/scatter.hpp"

ONNX2LITE_DETAIL_BEGIN

class Padder {
 public:
  Padder(Graph& graph, const Growth& growth) : graph_(graph), growth_(growth) {}

  /// Replaces the nodes that read growing tensors and give others, and pads the outputs. Refuses if
  /// those need a node that there is no rule for.
  void run(Block& block) {
    prune(graph_);
    graph_.builder.shared_nodes.clear();
    rewrite(graph_, block, [&](Node& node) {
      const Value y = node.output();
      const bool reads_growing = any_of(node.inputs, [&](Value x) { return grows(x); });
      if ((!reads_growing && !grows(y)) || node.outputs.size() > 1 || !node.bodies.empty()) return;
      if (!all_of(y.shape(), [&](Dim dim) { return growth_.never_shrinks(dim); })) return;
      Padded result = of_uniform(y);
      if (!result.value && all_of(node.inputs, [&](Value x) { return !x || padded(x); }))
        result = of_node(node);
      if (!result.value || result.value.shape() != growth_.full(y.shape())) return;
      if (!grows(y)) return replace(node, result.value);
      forms_[y] = result;
    });
    for (Value& y : block.outputs) y = padded(y) ? padded(y) : y;
    prune(graph_);
    refuse_what_is_left();
  }

 private:
  bool grows(Value x) const { return x && !growth_.growing_axes(x.shape()).empty(); }

  /// Null if there is no exact form.
  Value padded(Value x) const { return form_of(x).value; }

  /// Names the first node that the outputs still need although it has no rule.
  void refuse_what_is_left() const {
    for_each_node(graph_.main, [&](const Node& node) {
      const bool lacks_rule = grows(node.output())
                                  ? !padded(node.output())
                                  : any_of(node.inputs, [&](Value x) { return grows(x); });
      if (!lacks_rule) return;
      graph_.builder.work_for(node);
      unsupported(graph_, {"its ", node.name(), " to ", node.output().shape(),
                           " cannot be computed exactly on a cache of fixed size"});
    });
  }

  /// What is known of the spare elements, from the most to the least.
  enum class Spare : uint8_t {
    Zero,
    Ordinary,  ///< As finite as the real ones.
    Unknown,
  };

  struct Padded {
    Value value;
    Spare spare = Spare::Ordinary;
  };

  Padded form_of(Value x) const {
    if (!grows(x)) return {x, x && x.size() == 1 && is_all(x, 0) ? Spare::Zero : Spare::Ordinary};
    return forms_.get(x);
  }

  Spare worst_spare(const Node& node) const {
    Spare worst = Spare::Zero;
    for_each_data(node, [&](Value x) { worst = std::max(worst, form_of(x).spare); });
    return worst;
  }

  Spare spare_of_sums(const Node& node) const {
    return std::max(worst_spare(node), Spare::Ordinary);
  }

  /// With `filler` in the spare positions of these axes.
  Value filled(Value x, const Axes& axes, Value filler) const {
    Value y = padded(x);
    if (form_of(x).spare == Spare::Zero && is_all(filler, 0)) return y;
    for (const int axis : axes) {
      if (growth_.grows(x.dim(axis)))
        y = select(positions_along(graph_, y.shape(), axis) < x.dim(axis), y, filler);
    }
    return y;
  }

  Span<Value> padded_operands(const Node& node) const {
    return graph_.arena.map(node.inputs, [&](Value x) { return padded(x); });
  }

  Value again(const Node& node, Span<const Value> inputs) const {
    return emit_like(node, inputs, shaped_like(node.output(), growth_.full(node.output().shape())));
  }

  /// The one number that `x` holds throughout, as a scalar; else null.
  static Value only_element(Value x, int depth = 0) {
    constexpr int kDeepest = 8;
    if (x->constant) return x.size() == 1 ? reshape(x, {}) : Value();
    const Node* node = depth < kDeepest ? x->producer : nullptr;
    if (!node || is_quantized(x)) return {};
    if (!node->has(Trait::kView) && !is_any_of(*node, {Builtin::Cast, Builtin::Gather})) return {};
    const Value element = only_element(node->data(), depth + 1);
    return element ? cast(element, x.type()) : element;
  }

  /// The mask of a sequence without gaps may be moved about in any way.
  Padded of_uniform(Value y) const {
    const Value element = only_element(y);
    return {element ? broadcast_to(element, growth_.full(y.shape())) : element};
  }

  Padded of_node(const Node& node) const {
    const Value x = node.data();
    const Shape shape = growth_.full(node.output().shape());
    switch (node.builtin()) {
      case Builtin::Range:
        return {iota(graph_, shape[0])};
      case Builtin::Reshape:
        if (!keeps_prefixes(x.shape(), node.output().shape())) return {};
        return {reshape(padded(x), shape), form_of(x).spare};
      case Builtin::Transpose:
        return {again(node, padded_operands(node)), form_of(x).spare};
      case Builtin::BroadcastTo:
        return {broadcast_to(padded(x), shape), spare_of_sums(node)};
      case Builtin::Slice:
        return {of_slice(node), spare_of_sums(node)};
      case Builtin::Concatenation:
        return {of_concatenation(node), spare_of_sums(node)};
      case Builtin::DynamicUpdateSlice:
        return {of_update(node), spare_of_sums(node)};
      case Builtin::Gather:
        return {of_gather(node), spare_of_sums(node)};
      case Builtin::BatchMatMul:
        return {of_product(node), spare_of_sums(node)};
      default:
        return node.primitive->axes == AxisRule::Elementwise ? of_elementwise(node)
                                                             : along_axes(node);
    }
  }

  /// Whether each growing axis is the outermost part of one on the other side.
  bool keeps_prefixes(const Shape& from, const Shape& to) const {
    const Axes before = growth_.growing_axes(from);
    const Axes after = growth_.growing_axes(to);
    return std::equal(before.begin(), before.end(), after.begin(), after.end(),
                      [&](int a, int b) { return product(from.first(a)) == product(to.first(b)); });
  }

  Value of_slice(const Node& node) const {
    Value y = padded(node.data());
    const Span<const Dim> first = dims_in(node.starts());
    for (int axis = 0; axis < y.rank(); ++axis) {
      const Dim real = node.output().dim(axis);
      const Dim count = growth_.full(real);
      if (!growth_.grows(real) ||
          (!growth_.grows(first[axis]) && surely_at_most(first[axis] + count, y.dim(axis)))) {
        y = slice_axis(y, axis, first[axis], count);
      } else {
        const Value positions = iota(graph_, count) + first[axis];
        y = gather(y, minimum(positions, y.dim(axis) - 1), axis);
      }
    }
    return y;
  }

  /// Each part is written after the real elements of the one before. A cache is its own buffer.
  Value of_concatenation(const Node& node) const {
    const int axis = node.option(option::kAxis).integer();
    const Span<Value> parts = node.inputs;
    const Span<Value> forms = padded_operands(node);
    const auto is_growing = [&](Value part) { return growth_.grows(part.dim(axis)); };
    if (!any_of(parts.first(parts.size() - 1), is_growing)) return concat(forms, axis);
    Dim length = 0;
    for (const Value part : forms) length = length + part.dim(axis);
    const Node* cut = forms[0].made_by(Builtin::Slice);
    const bool has_room = cut && is_all(cut->starts(), 0) &&
                          cut->data().shape() == forms[0].shape().with(axis, length);
    Value y = has_room ? cut->data() : pad_axis(forms[0], axis, 0, length - forms[0].dim(axis));
    Dim end = 0;
    for (int i = 1; i < parts.size(); ++i) {
      end = end + parts[i - 1].dim(axis);
      y = update_slice(y, forms[i], dim_list(graph_, zeros(y.rank()).with(axis, end)));
    }
    return y;
  }

  /// Spare elements of the part must not cover real ones.
  Value of_update(const Node& node) const {
    const Axes growing = growth_.growing_axes(node.update().shape());
    if (pick(node.data().shape(), growing) != pick(node.update().shape(), growing)) return {};
    return again(node, padded_operands(node));
  }

  Value of_gather(const Node& node) const {
    const Value x = padded(node.data());
    return again(node, {x, filled(node.indices(), {0}, scalar_like(node.indices(), 0))});
  }

  /// A spare term is 0 if one factor is, and the other is finite.
  Value of_product(const Node& node) const {
    const Value a = node.lhs();
    const Value b = node.rhs();
    const Value zero = scalar_like(a, 0);
    const Value left = filled(a, {a.rank() - 1}, zero);
    return again(node, {left, form_of(b).spare == Spare::Unknown ? filled(b, {b.rank() - 2}, zero)
                                                                 : padded(b)});
  }

  Padded of_elementwise(const Node& node) const {
    const Span<Value> inputs = padded_operands(node);
    const Shape shape = growth_.full(node.output().shape());
    for (const Value x : inputs) {
      for (int axis = -x.rank(); axis < 0; ++axis) {
        if (x.dim(axis) != 1 && surely_differ(x.dim(axis), shape[shape.size() + axis])) return {};
      }
    }
    const bool divides = is_any_of(node, {Builtin::Div, Builtin::FloorDiv, Builtin::FloorMod});
    if (divides)
      inputs[1] = filled(node.rhs(), all_axes(inputs[1].rank()), scalar_like(inputs[1], 1));
    const Value y = again(node, inputs);
    // With two growing axes, an operand that has one of them is real in some spare positions.
    if (growth_.growing_axes(node.output().shape()).size() == 1) {
      const Spare worst = worst_spare(node);
      if (is_any_of(node, {Builtin::SelectV2, Builtin::Cast, Builtin::Neg})) return {y, worst};
      const bool has_zero =
          any_of(node.inputs, [&](Value x) { return form_of(x).spare == Spare::Zero; });
      if (node.is(Builtin::Mul) && has_zero && worst != Spare::Unknown) return {y, Spare::Zero};
    }
    const bool may_blow_up =
        is_any_of(node, {Builtin::Exp, Builtin::Log, Builtin::Sqrt, Builtin::Rsqrt, Builtin::Pow});
    return {y, may_blow_up ? Spare::Unknown : spare_of_sums(node)};
  }

  Padded along_axes(const Node& node) const {
    if (node.primitive->axes == AxisRule::Fixed ||
        any_of(node.inputs.from(1), [&](Value x) { return grows(x); }))
      return {};
    const Value x = node.data();
    const Axes worked = worked_axes(node);
    const Span<Value> inputs = padded_operands(node);
    const auto is_growing = [&](int axis) {
      return growth_.grows(x.dim(axis)) || growth_.grows(node.output().dim(axis));
    };
    if (!any_of(worked, is_growing)) return {again(node, inputs), spare_of_sums(node)};
    if (node.is(Builtin::Softmax))
      return {again(node, {masked(x)}),
              growth_.growing_axes(x.shape()).size() == 1 ? Spare::Zero : Spare::Unknown};
    if (is_any_of(node, {Builtin::Pad, Builtin::PadV2}) && worked.size() == 1)
      return {of_pad(node, worked[0]), spare_of_sums(node)};
    if (node.is(Builtin::Mean) && is_float(x.type()))
      return {reduce_sum(filled(x, worked, scalar_like(x, 0)), worked) /
                  dim_like(x, product(pick(x.shape(), worked))),
              spare_of_sums(node)};
    if (node.is(Builtin::Mean) || !(node.has(Trait::kReduces) || node.is(Builtin::CumSum)))
      return {};
    inputs[0] = filled(x, worked, reducing::neutral_element(graph_, node.builtin(), x.type()));
    return {again(node, inputs), spare_of_sums(node)};
  }

  Value of_pad(const Node& node, int axis) const {
    const Value x = node.data();
    const Value filler = node.input(2) ? node.pad_value() : scalar_like(x, 0);
    const auto [before, after] = widths_of(node);
    const Value part = filled(x, {axis}, filler);
    const Value buffer = broadcast_to(reshape(filler, {}), growth_.full(node.output().shape()));
    const bool fits = growth_.never_shrinks(before[axis]) && growth_.never_shrinks(after[axis]);
    return fits ? update_slice(buffer, part, dim_list(graph_, before)) : Value();
  }

  /// Scores that are -inf in their spare positions. The layers share their mask, so it goes in
  /// there.
  Value masked(Value scores) const {
    const Value lowest = scalar_like(scores, -HUGE_VAL);
    const Node* sum = scores.made_by(Builtin::Add);
    for (int side = 1; sum && side >= 0; --side) {
      const Value mask = sum->inputs[side];
      const Value rest = sum->inputs[1 - side];
      const bool is_mask =
          mask.rank() > 0 && mask.dim(-1) == scores.dim(-1) && !mask.made_by(Builtin::BatchMatMul);
      if (is_mask && padded(mask) && padded(rest) && form_of(rest).spare != Spare::Unknown)
        return padded(rest) + filled(mask, {mask.rank() - 1}, lowest);
    }
    return filled(scores, {scores.rank() - 1}, lowest);
  }

  Graph& graph_;
  const Growth& growth_;
  TensorMap<Padded> forms_{graph_};
};

ONNX2LITE_DETAIL_END
