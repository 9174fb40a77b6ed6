// Tells which operand of an output's last concatenation each element comes from. A detector's boxes
// would otherwise drown out the error of its scores.
#pragma once

#include <map>
#include <vector>

#include "onnx2lite/analysis/layers.hpp"
#include "onnx2lite/ir/kinds.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The operand that a reshape, a transpose or a function of one tensor hands on. Else null.
inline Value handed_on_by(const Node& node) {
  if (is_rearrangement(node)) return node.data();
  if (node.primitive->axes != AxisRule::Elementwise) return {};
  Value computed;
  for (const Value x : node.inputs) {
    if (x->constant) continue;
    if (computed || x.shape() != node.output().shape()) return {};
    computed = x;
  }
  return computed;
}

/// Null if the floats of the output are not those of a concatenation.
inline const Node* last_join_of(Value output) {
  for (Value x = output; x && x->producer && x.type() == Type::Float32;
       x = handed_on_by(*x->producer)) {
    if (x->producer->primitive->axes == AxisRule::Join) return x->producer;
  }
  return nullptr;
}

/// The way from an output back to its last join. It is found before the threads start, since that
/// may allocate from the graph's arena.
struct JoinPath {
  struct Transpose {
    Value operand;
    Axes permutation;
  };

  static JoinPath from(Value output) {
    const Node* join = last_join_of(output);
    if (!join) return {};
    Vector<Transpose> transposes(output.graph().arena);
    for (const Node* node = output->producer; node != join; node = handed_on_by(*node)->producer) {
      if (node->primitive->axes == AxisRule::Transpose)
        transposes.push_back({node->data(), axes_in(node->permutation())});
    }
    return {join, transposes};
  }

  const Node* join = nullptr;
  Span<const Transpose> transposes;
};

/// The shapes that float tensors have in one run, by their ids.
using ActualShapes = std::map<int, Shape>;

/// The parts of one output in one run.
class OutputParts {
 public:
  /// Beyond so many operands, as in the steps of a sequence, neighbours share a part.
  static constexpr std::size_t kMostParts = 64;

  OutputParts(const JoinPath& path, const ActualShapes& shapes) {
    const Node* join = path.join;
    if (!join) return;
    const auto shape_of = [&](Value x) {
      return x->constant ? x.shape() : shapes.find(x->id)->second;
    };
    for (const auto& [operand, permutation] : path.transposes)
      transposes_.push_back({shape_of(operand), permutation});
    const int axis = join->option(option::kAxis).integer();
    step_ = known_size(shape_of(join->output()).from(axis + 1));
    for (const Value x : join->inputs)
      ends_.push_back((ends_.empty() ? 0 : ends_.back()) + shape_of(x)[axis].number());
  }

  bool has_several() const { return !ends_.empty(); }

  /// Of an element, in row-major order.
  uint8_t part_at(int64_t index) const {
    for (const Transpose& transpose : transposes_) index = transpose.source_of(index);
    const auto operand = static_cast<std::size_t>(
        std::upper_bound(ends_.begin(), ends_.end(), index / step_ % ends_.back()) - ends_.begin());
    return static_cast<uint8_t>(operand * std::min(ends_.size(), kMostParts) / ends_.size());
  }

 private:
  struct Transpose {
    Shape from;
    Axes permutation;

    int64_t source_of(int64_t index) const {
      auto position = PerAxis<int64_t>::filled(from.size(), 0);
      for (int axis = from.size(); axis-- > 0; index /= from[permutation[axis]].number())
        position[permutation[axis]] = index % from[permutation[axis]].number();
      int64_t source = 0;
      for (int axis = 0; axis < from.size(); ++axis)
        source = source * from[axis].number() + position[axis];
      return source;
    }
  };

  std::vector<Transpose> transposes_;  ///< From the output back to the join.
  int64_t step_ = 1;                   ///< Between two positions along the joined axis.
  std::vector<int64_t> ends_;          ///< Of each operand along that axis.
};

ONNX2LITE_DETAIL_END
