// Of two equally right forms, the one that XNNPACK runs, or runs faster.
#pragma once

#include "onnx2lite/passes/fuse/merge_slices.hpp"
#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/primitives/gather.hpp"
#include "onnx2lite/primitives/pad.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace lower_for_speed {

/// XNNPACK and the GPU delegate have no BROADCAST_TO, but their MUL broadcasts.
inline Value broadcast_by_product(Node& node) {
  constexpr int64_t kMostOnes = 64;
  const Value x = node.input(0);
  const Shape& shape = node.output().shape();
  if (!node.is(Builtin::BroadcastTo) || x.type() != Type::Float32 || x->constant ||
      !all_known(shape) || !all_known(x.shape()))
    return {};
  if (node.origin && node.origin->must_keep_infinity) return {};  // The builtin MUL clamps it.
  Shape repeats = shape;
  for (int axis = 0; axis < shape.size(); ++axis)
    repeats[axis] = floor_div(shape[axis], x.dim(axis));
  return product(repeats).number() <= kMostOnes ? x * full(node.graph(), x.type(), repeats, 1)
                                                : Value();
}

/// MIRROR_PAD works out the source of each element on its own (kernels/mirror_pad.cc).
inline Value mirror_by_slices(Node& node) {
  constexpr int64_t kWidest = 4;
  constexpr int64_t kFewElements = 4096;
  if (!node.is(Builtin::MirrorPad) || !node.inputs[1].is_constant()) return {};
  Value x = node.inputs[0];
  const auto [before, after] = widths_of(node);
  if (!all_known(x.shape()) || x.size().number() < kFewElements ||
      any_of(before + after, [](Dim width) { return width.number() > kWidest; }))
    return {};
  for (int axis = x.rank(); axis-- > 0;) {
    PerAxis<Value> parts;
    for (int64_t i = -before[axis].number(); i <= after[axis].number(); ++i) {
      const Dim source = i < 0 ? -i : x.dim(axis) - 1 - i;
      parts.push_back(i == 0 ? x : slice_axis(x, axis, source, 1));
    }
    x = concat(parts, axis);
  }
  return x;
}

/// Dealing an image's channels out to several tensors would copy one element at a time.
inline Value deal_by_transpose(Node& node) {
  const Value x = node.input(1);
  const Node* view = node.is(Builtin::Split) ? x.made_by(Builtin::Reshape) : nullptr;
  if (!view) return {};
  const int count = node.outputs.size();
  const bool has_split_channels = view->inputs[0].rank() == 4 && x.rank() == 5 && x.dim(3) != 1;
  const bool deals_single_elements = x.dim(-1) == count && node.output().dim(-1) == 1;
  if (!has_split_channels || !deals_single_elements) return {};
  const Value rows = transpose(reshape(x, {node.output().size(), count}), {1, 0});
  if (Node* moved = rows.made_by(Builtin::Transpose))
    moved->reason = "it is faster than splitting single elements off";
  const Span<Value> parts = node.graph().arena.array<Value>(count);
  for (int i = 0; i < count; ++i)
    parts[i] = reshape(slice_axis(rows, 0, i, 1), node.output().shape());
  replace(node, parts);
  return {};
}

}  // namespace lower_for_speed

namespace passes {

struct LowerForSpeed : Pass {
  static constexpr std::string_view name = "LowerForSpeed";
  static constexpr Stage stage = Stage::Speed;

  static void run(Graph& graph) {
    using namespace lower_for_speed;
    PerAxis<Rule> rules;
    if (graph.profile.broadcasts_by_product)
      rules.append({Rule{"broadcast_by_product", broadcast_by_product}});
    if (graph.profile.runs_on_xnnpack)
      rules.append({Rule{"mirror_by_slices", mirror_by_slices},
                    Rule{"deal_by_transpose", deal_by_transpose}});
    if (!rules.empty()) apply_rules(graph, rules);
  }
};

}  // namespace passes
ONNX2LITE_DETAIL_END
