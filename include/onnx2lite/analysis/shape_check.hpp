// Whether the shapes of a node's operands and result are what its kernel demands.
#pragma once

#include "onnx2lite/ir/node_axes.hpp"

ONNX2LITE_DETAIL_BEGIN

/// `at_most` decides what is asked: whether the formulas may fit, fit at every size, or fit at one.
/// Where all sizes are known it allocates nothing, so threads may share the graph.
class ShapeCheck {
 public:
  /// No open axis of a result may be shorter than `least`.
  explicit ShapeCheck(FunctionRef<bool(Dim, Dim)> at_most, int least = 0)
      : at_most_(at_most), least_(least) {}

  bool passes(const Node& node) const {
    const Shape& shape = node.output().shape();
    const auto is_long_enough = [&](Dim size) { return size.is_known() || at_most_(least_, size); };
    return (contains(shape, Dim(0)) || all_of(shape, is_long_enough)) && follows_axis_rule(node) &&
           suits_kernel(node);
  }

 private:
  bool follows_axis_rule(const Node& node) const {
    const AxisRule rule = node.primitive->axes;
    const Value y = node.output();
    if (rule == AxisRule::Fixed) return true;
    if (rule == AxisRule::Reshape) return equal(node.data().size(), y.size());
    if (rule == AxisRule::Transpose)
      return equal_except({}, pick(node.data().shape(), axes_in(node.permutation())), y.shape());
    const Axes worked = worked_axes(node);
    for (int i = 0; i < node.inputs.size() && has_node_axes(node, i); ++i) {
      const Value x = node.inputs[i];
      const bool fits = node.has(Trait::kBroadcasts) ? broadcasts(x, y)
                                                     : equal_except(worked, x.shape(), y.shape());
      if (!fits) return false;
    }
    return true;
  }

  bool suits_kernel(const Node& node) const {
    const Value x = data_of(node);
    const Value y = node.output();
    switch (node.builtin()) {
      case Builtin::Split:
        return equal(x.size(), y.size() * node.outputs.size());
      case Builtin::BroadcastTo:
        return broadcasts(x, y);
      case Builtin::FullyConnected:
        return equal(x.dim(-1), node.weights().dim(1));
      case Builtin::BatchMatMul: {
        const Value right = node.rhs();
        const Dim depth = right.dim(node.option(option::kAdjY) != 0 ? -1 : -2);
        return broadcasts(x, y, 2) && broadcasts(right, y, 2) && equal(x.dim(-1), depth);
      }
      case Builtin::ArgMax:
      case Builtin::ArgMin:
        return at_most_(1, x.dim(axes_in(node.axes())[0]));
      case Builtin::MirrorPad:
        return all_of(all_axes(x.rank()), [&](int axis) { return reflects(node, axis); });
      case Builtin::TopK:
        return at_most_(y.dim(-1), x.dim(-1));
      case Builtin::Slice:
        return !node.starts().is_constant() || holds_box(x, node.starts(), y);
      case Builtin::DynamicUpdateSlice:
        return holds_box(x, Value(), node.update());
      default:
        return true;
    }
  }

  bool equal(Dim a, Dim b) const { return a == b || (at_most_(a, b) && at_most_(b, a)); }

  /// The `free` last axes do not count.
  bool broadcasts(Value x, Value y, int free = 0) const {
    if (x.rank() > y.rank()) return false;
    for (int axis = -x.rank(); axis < -free; ++axis) {
      if (!equal(x.dim(axis), 1) && !equal(x.dim(axis), y.dim(axis))) return false;
    }
    return true;
  }

  bool equal_except(const Axes& free, const Shape& a, const Shape& b) const {
    for (int axis = 0; axis < a.size(); ++axis) {
      if (!contains(free, axis) && !equal(a[axis], b[axis])) return false;
    }
    return a.size() == b.size();
  }

  /// Each width is less than the length. Computed widths are known only by their sum.
  bool reflects(const Node& pad, int axis) const {
    const Dim length = pad.data().dim(axis);
    const Dim added = pad.output().dim(axis) - length;
    if (!pad.paddings().is_constant()) return added == 0 || at_most_(added + 1, length);
    const auto width = [&](int side) {
      return tracing::constant_at({pad.paddings(), 2 * axis + side});
    };
    return added == 0 || at_most_(maximum(width(0), width(1)) + 1, length);
  }

  /// Without `starts` the box lies at the origin.
  bool holds_box(Value x, Value starts, Value box) const {
    return all_of(all_axes(x.rank()), [&](int axis) {
      const Dim first = tracing::constant_at({starts, axis});
      return first.number() >= 0 && at_most_(first + box.dim(axis), x.dim(axis));
    });
  }

  FunctionRef<bool(Dim, Dim)> at_most_;
  int least_;
};

ONNX2LITE_DETAIL_END
