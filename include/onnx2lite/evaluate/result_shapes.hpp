// The shapes that a kernel gives its results, from the values of its operands alone. Unlike the
// graph's formulas, these are what the runtime goes by.
#pragma once

#include "onnx2lite/evaluate/rare_kernels.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace interpreter {

/// For a node whose operands are values. It refuses operands that the kernel would fail on.
class ResultShapes {
 public:
  ResultShapes(Arena& arena, const Node& node) : arena_(arena), node_(node) {}

  Span<Shape> all() const {
    const Span<Shape> shapes = arena_.array(node_.outputs.size(), first());
    if (node_.is(Builtin::Unique)) shapes[1] = node_.data().shape();
    if (node_.is(Builtin::NonMaxSuppressionV4)) shapes[1] = {};
    return shapes;
  }

 private:
  void require(bool condition) const {
    if (!condition)
      refuse(arena_, ErrorCode::InvalidModel, {"the operands do not suit ", node_.name()});
  }

  Array numbers(int operand) const {
    const Value x = node_.inputs[operand];
    return dense(arena_, *x->constant, x.type());
  }

  Shape list(int operand) const {
    const Array sizes = numbers(operand);
    require(sizes.size() <= kMaxRank);
    Shape shape;
    for (int64_t i = 0; i < sizes.size(); ++i) shape.push_back(sizes.integer(i));
    return shape;
  }

  Shape for_each_axis(int operand) const {
    require(node_.inputs[operand].size() == node_.data().rank());
    return list(operand);
  }

  Axes axes(int operand, int rank) const {
    Axes result;
    for (const Dim axis : list(operand)) {
      require(axis.number() >= 0 && axis.number() < rank);
      result.push_back(static_cast<int>(axis.number()));
    }
    return result;
  }

  Shape broadcast(const Shape& a, const Shape& b) const {
    Shape shape = padded_to(a, std::max(a.size(), b.size()));
    const Shape other = padded_to(b, shape.size());
    for (int axis = 0; axis < shape.size(); ++axis) {
      require(shape[axis] == other[axis] || shape[axis] == 1 || other[axis] == 1);
      if (shape[axis] == 1) shape[axis] = other[axis];
    }
    return shape;
  }

  /// Axes of length 0 do not count towards a size of -1 (kernels/reshape.cc).
  Shape reshaped() const {
    Shape shape = list(1);
    const int free = index_of(shape, Dim(-1));
    if (free < 0) return shape;
    const auto count = [](Shape sizes) {
      for (Dim& size : sizes) size = std::max<int64_t>(size.number(), 1);
      return product(sizes).number();
    };
    const bool is_only_empty_axis = node_.data().size() == 0 && !contains(shape, Dim(0));
    return shape.with(free, is_only_empty_axis ? 0 : count(node_.data().shape()) / count(shape));
  }

  Shape sliced() const {
    const Shape starts = for_each_axis(1);
    Shape shape = for_each_axis(2);
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == -1) shape[axis] = node_.data().dim(axis) - starts[axis];
    }
    return shape;
  }

  Shape strided() const {
    Shape shape = for_each_axis(1);
    require(for_each_axis(2).size() == shape.size() && !contains(for_each_axis(3), Dim(0)));
    for (int axis = 0; axis < shape.size(); ++axis)
      shape[axis] = StridedAxis(arena_, node_, axis).count;
    return shape;
  }

  Shape joined() const {
    const int axis = node_.option(option::kAxis).integer();
    Dim length = 0;
    for (const Value x : node_.inputs) length = length + x.dim(axis);
    return node_.data().shape().with(axis, length);
  }

  Shape padded() const {
    Shape shape = node_.data().shape();
    const Array widths = numbers(1);
    require(widths.size() == int64_t{2} * shape.size());
    for (int i = 0; i < widths.size(); ++i) {
      require(widths.integer(i) >= 0);
      shape[i / 2] = shape[i / 2] + widths.integer(i);
    }
    return shape;
  }

  Shape reduced() const {
    Shape shape = node_.data().shape();
    for (const int axis : axes(1, shape.size())) shape[axis] = 1;
    if (node_.primitive->axes == AxisRule::ListedAxes) return shape;
    return shape.without(axes(1, shape.size())[0]);
  }

  Shape windowed() const {
    const Value x = node_.data();
    require(x.rank() == 4);
    const SlidingWindow window(node_, x.shape());
    const std::optional<Weighted> at = weighted(node_);
    const Dim channels = at ? node_.weights().dim(at->channel_axis) : x.dim(3);
    if (node_.is(Builtin::Conv2D)) {
      const int64_t width = node_.weights().dim(3).number();
      const int64_t groups = width == 0 ? 0 : x.dim(3).number() / width;
      require(groups > 0 && x.dim(3) == groups * width && channels.number() % groups == 0);
    } else if (node_.is(Builtin::DepthwiseConv2D)) {
      require(x.dim(3) != 0 && channels.number() % x.dim(3).number() == 0);
    }
    return {x.dim(0), window.count[0], window.count[1], channels};
  }

  Shape transposed_convolution() const {
    const Shape shape = list(0);
    const Value x = node_.inputs[2];
    require(shape.size() == 4 && x.rank() == 4 && shape[0] == x.dim(0));
    require(shape[3] == node_.weights().dim(0) && x.dim(3) == node_.weights().dim(3));
    return shape;
  }

  Shape matrix_product() const {
    const Shape& a = node_.lhs().shape();
    const Shape& b = node_.rhs().shape();
    require(a.size() >= 2 && b.size() >= 2);
    return broadcast(a.first(a.size() - 2), b.first(b.size() - 2)) +
           Shape{a[a.size() - 2], node_.rhs().dim(node_.option(option::kAdjY) != 0 ? -2 : -1)};
  }

  Shape bitcast() const {
    const Shape& shape = node_.data().shape();
    const int from = size_of(node_.data().type());
    const int to = size_of(node_.output().type());
    if (from >= to) return from == to ? shape : shape + Shape{from / to};
    require(!shape.empty() && shape.back() == to / from);
    return shape.without(shape.size() - 1);
  }

  Shape by_builtin() const {
    const Shape& x = node_.data().shape();
    const int last = x.size() - 1;
    switch (node_.builtin()) {
      case Builtin::Slice:
        return sliced();
      case Builtin::StridedSlice:
        return strided();
      case Builtin::BroadcastTo:
        return list(1);
      case Builtin::Tile: {
        Shape shape = for_each_axis(1);
        for (int axis = 0; axis <= last; ++axis) shape[axis] = shape[axis] * x[axis];
        return shape;
      }
      case Builtin::Pad:
      case Builtin::PadV2:
      case Builtin::MirrorPad:
        return padded();
      case Builtin::Split: {
        const Shape& whole = node_.split_data().shape();
        const int axis = axes(0, whole.size())[0];
        return whole.with(axis, whole[axis].number() / node_.outputs.size());
      }
      case Builtin::Gather: {
        const int axis = node_.option(option::kAxis).integer();
        return x.first(axis) + node_.indices().shape() + x.from(axis + 1);
      }
      case Builtin::EmbeddingLookup:
        return x + node_.inputs[1].shape().from(1);
      case Builtin::Conv2D:
      case Builtin::DepthwiseConv2D:
      case Builtin::MaxPool2D:
      case Builtin::AveragePool2D:
        return windowed();
      case Builtin::TransposeConv:
        return transposed_convolution();
      case Builtin::FullyConnected:
        return x.with(last, node_.weights().dim(0));
      case Builtin::BatchMatMul:
        return matrix_product();
      case Builtin::SequenceLstm:
        return x.with(last, node_.inputs[lstm::kCell].dim(1));
      case Builtin::ResizeBilinear:
      case Builtin::ResizeNearestNeighbor:
        require(x.size() == 4 && list(1).size() == 2);
        return {x[0], list(1)[0], list(1)[1], x[3]};
      case Builtin::DepthToSpace: {
        const int64_t block = node_.option(option::kBlockSize).integer();
        require(x.size() == 4 && x[3].number() % (block * block) == 0);
        return {x[0], x[1] * block, x[2] * block, x[3].number() / (block * block)};
      }
      case Builtin::TopK:
        return x.with(last, list(1)[0]);
      case Builtin::Range:
        return list(1);
      case Builtin::Shape:
        return {x.size()};
      case Builtin::Bitcast:
        return bitcast();
      case Builtin::ScatterNd:
        return list(2);
      case Builtin::UnsortedSegmentSum:
      case Builtin::UnsortedSegmentProd:
      case Builtin::UnsortedSegmentMax:
      case Builtin::UnsortedSegmentMin:
        require(x.first(node_.indices().rank()) == node_.indices().shape());
        return list(2) + x.from(node_.indices().rank());
      case Builtin::Where:
        return {true_positions(arena_, numbers(0)).size(), x.size()};
      case Builtin::Unique:
        return {Occurrences(arena_, numbers(0)).firsts.size()};
      case Builtin::NonMaxSuppressionV4:
        require(x == node_.inputs[1].shape() + Shape{4});
        return list(2);
      case Builtin::Rfft2D:
        require(x.size() >= 2 && list(1) == Shape{1, x[last]} && x[last - 1] == 1);
        return x.with(last, x[last].number() / 2 + 1);
      case Builtin::RandomUniform:
      case Builtin::RandomStandardNormal:
        return list(0);
      default:
        return x;
    }
  }

  Shape first() const {
    const AxisRule rule = node_.primitive->axes;
    if (node_.has(Trait::kReduces) || node_.has(Trait::kGivesPositions)) return reduced();
    if (node_.is(Builtin::Concatenation)) return joined();
    if (rule == AxisRule::Reshape) return reshaped();
    if (rule == AxisRule::Transpose)
      return pick(node_.data().shape(), axes(1, node_.data().rank()));
    if (rule != AxisRule::Elementwise) return by_builtin();
    Shape shape;
    for (const Value x : node_.inputs) shape = broadcast(shape, x.shape());
    return shape;
  }

  Arena& arena_;
  const Node& node_;
};

}  // namespace interpreter
ONNX2LITE_DETAIL_END
