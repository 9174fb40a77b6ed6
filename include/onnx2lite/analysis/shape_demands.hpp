// What a kernel demands of the shapes of its operands when it is prepared.
#pragma once

#include "onnx2lite/ir/roles.hpp"
#include "onnx2lite/ir/values.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Formulas may be compared at every size, or at one.
class ShapeDemands {
 public:
  explicit ShapeDemands(FunctionRef<bool(Dim, Dim)> at_most) : at_most_(at_most) {}

  bool are_met_by(const Node& node) const {
    const Value x = data_of(node);
    const Value y = node.output();
    if (node.primitive->axes == AxisRule::Elementwise)
      return all_of(node.inputs, [&](Value operand) { return broadcasts(operand, y); });
    switch (node.builtin()) {
      case Builtin::Reshape:
        return equal(x.size(), y.size());
      case Builtin::Split:
        return equal(x.size(), y.size() * node.outputs.size());
      case Builtin::BroadcastTo:
        return broadcasts(x, y);
      case Builtin::Concatenation:
        return all_of(node.inputs, [&](Value part) { return joins(part, node); });
      case Builtin::FullyConnected:
        return equal(x.dim(-1), node.inputs[1].dim(1));
      case Builtin::BatchMatMul: {
        const Value right = node.inputs[1];
        const Dim depth = right.dim(node.option(option::kAdjY) != 0 ? -1 : -2);
        return broadcasts(x, y, 2) && broadcasts(right, y, 2) && equal(x.dim(-1), depth);
      }
      case Builtin::ArgMax:
      case Builtin::ArgMin:
        return at_most_(1, x.dim(axes_in(node.inputs[1])[0]));
      case Builtin::MirrorPad:
        return all_of(all_axes(x.rank()), [&](int axis) { return reflects(node, axis); });
      case Builtin::TopK:
        return at_most_(y.dim(-1), x.dim(-1));
      case Builtin::Slice:
        return !node.inputs[1].is_constant() || holds_box(x, dims_in(node.inputs[1]), y);
      case Builtin::DynamicUpdateSlice:
        return holds_box(x, Shape::filled(x.rank(), 0), node.inputs[1]);
      default:
        return true;
    }
  }

 private:
  bool equal(Dim a, Dim b) const { return a == b || (at_most_(a, b) && at_most_(b, a)); }

  /// The `free` last axes do not count.
  bool broadcasts(Value x, Value y, int free = 0) const {
    for (int axis = -x.rank(); axis < -free; ++axis) {
      if (!equal(x.dim(axis), 1) && !equal(x.dim(axis), y.dim(axis))) return false;
    }
    return true;
  }

  bool joins(Value part, const Node& join) const {
    const Axes others = other_axes({join.option(option::kAxis).integer()}, part.rank());
    return all_of(others, [&](int axis) { return equal(part.dim(axis), join.output().dim(axis)); });
  }

  /// Each width is less than the length. Computed widths are known only by their sum.
  bool reflects(const Node& pad, int axis) const {
    const Dim length = pad.inputs[0].dim(axis);
    const Dim added = pad.output().dim(axis) - length;
    if (!pad.inputs[1].is_constant()) return added == 0 || at_most_(added + 1, length);
    const Span<const Dim> widths = dims_in(pad.inputs[1]).from(2 * axis);
    return added == 0 || at_most_(maximum(widths[0], widths[1]) + 1, length);
  }

  bool holds_box(Value x, const Shape& first, Value box) const {
    return all_of(all_axes(x.rank()),
                  [&](int axis) { return at_most_(first[axis] + box.dim(axis), x.dim(axis)); });
  }

  FunctionRef<bool(Dim, Dim)> at_most_;
};

ONNX2LITE_DETAIL_END
