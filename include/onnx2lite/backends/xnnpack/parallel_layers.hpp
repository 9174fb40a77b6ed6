// Float layers that read one tensor side by side: summed, too thin, or only split again.
#pragma once

#include <tuple>

#include "onnx2lite/backends/xnnpack/channel_moves.hpp"
#include "onnx2lite/primitives/convolution.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace parallel_layers {
using namespace pattern;

/// The ungrouped or depthwise layer that makes `y`, if its weights are plain floats of its own.
inline const Node* float_layer(Value y) {
  const Node* node = y->producer;
  const bool is_layer =
      node && (channels::is_mixed_by(*node) ||
               (node->is(Builtin::DepthwiseConv2D) && channels::are_kept_apart_by(*node)));
  if (!is_layer || y.size() == 0) return nullptr;
  return node->weights().type() == Type::Float32 && !is_encoded(node->weights()) ? node : nullptr;
}

inline Value bias_of(const Node& layer) {
  return convolutions::bias_or_zeros(layer.bias(), layer.output(), layer.output().dim(-1));
}

/// One term of a sum, as a window over `source`. With no layer it is the source itself.
struct Branch {
  explicit Branch(Value y) : source(y), layer(y->uses == 1 ? float_layer(y) : nullptr) {
    if (layer && layer->activation() != Activation::None) layer = nullptr;
    if (!layer) return;
    source = layer->data();
    if (layer->is(Builtin::FullyConnected)) return;
    std::tie(source, window) = image_and_window(*layer, source.made_by(Builtin::Pad));
  }

  bool mixes() const { return layer && !layer->is(Builtin::DepthwiseConv2D); }

  /// The tap of `larger` on which this window begins along an axis, or -1 if it does not lie
  /// within.
  int64_t first_tap_in(const Branch& larger, int axis) const {
    const Slide& own = window[axis];
    const Slide& other = larger.window[axis];
    const Dim shift = other.before - own.before;
    if (!shift.is_known() || own.stride != other.stride || shift.number() % other.dilation != 0 ||
        (own.kernel > 1 && own.dilation != other.dilation))
      return -1;
    const int64_t tap = shift.number() / other.dilation;
    return tap + own.kernel <= other.kernel ? tap : -1;
  }

  Value source;
  const Node* layer;
  Window window = Window::filled(2, {});
};

/// The weights of `larger` with those of `smaller` added in; null if they do not fit there.
inline Value summed_weights(const Branch& larger, const Branch& smaller) {
  if (!larger.layer || larger.source != smaller.source || (smaller.mixes() && !larger.mixes()))
    return {};
  const int64_t top = smaller.first_tap_in(larger, 0);
  const int64_t left = smaller.first_tap_in(larger, 1);
  if (top < 0 || left < 0) return {};
  const Value weights = larger.layer->weights();
  const int64_t depth = weights.dim(-1).number();
  const Array sums = Array::allocate(weights.graph().arena, Type::Float32, weights.size().number());
  sums.copy_from(0, elements(weights), 0, sums.size());
  const Array added = elements(smaller.layer ? smaller.layer->weights()
                                             : full(weights.graph(), Type::Float32, {depth}, 1));
  const int64_t width = smaller.window[1].kernel;
  const int64_t height = smaller.window[0].kernel;
  for (int64_t i = 0; i < added.size(); ++i) {
    const int64_t channel = i % depth;
    const int64_t tap = i / depth;
    const int64_t filter = smaller.mixes() ? tap / width / height : larger.mixes() ? channel : 0;
    const int64_t row = filter * larger.window[0].kernel + top + tap / width % height;
    const int64_t at = (row * larger.window[1].kernel + left + tap % width) * depth + channel;
    sums.set_real(at, sums.real(at) + added.real(i));
    if (!std::isfinite(sums.real(at))) return {};
  }
  return constant(weights.graph(), Type::Float32, weights.shape(), sums);
}

/// As in RepVGG and MobileOne, before they are prepared for inference.
inline constexpr Rule kMergeSummedLayers{
    "merge_summed_layers", "Makes one float layer of those that read one tensor and are summed",
    (X + Y).in_either_order().allowing(kFusedActivation), [](const Match& m) {
      if (m[X].shape() != m[Y].shape()) return Value();
      const Branch larger(m[X]);
      const Branch smaller(m[Y]);
      const Value weights = summed_weights(larger, smaller);
      if (!weights) return Value();
      Value bias = bias_of(*larger.layer);
      if (smaller.layer) bias = bias + bias_of(*smaller.layer);
      return emit_like(*larger.layer, {larger.layer->data(), weights, bias}, *m.result(),
                       {{option::kActivation, m.root().activation()}});
    }};

inline constexpr Rule kMergeThinHeads{"merge_thin_heads",
                                      "Makes one layer of a detector's heads of under 8 channels",
                                      op(Builtin::Conv2D).allowing(kAnyLayer)};

/// A kernel makes 8 or 16 channels at once, however few are asked for. Wider layers, such as
/// queries, keys and values, lose more by the split than they gain.
class ThinHeads {
 public:
  explicit ThinHeads(Graph& graph) : groups_(graph) {
    for (const Node* node : graph.main.nodes) {
      if (!node->is(Builtin::Conv2D) || !float_layer(node->output())) continue;
      const int64_t width = node->output().dim(3).number();
      Group*& slot = groups_[node->data()];
      if (!slot) slot = graph.arena.make(Group());
      Group& group = *slot;
      const bool is_thin = width < kLanes && node->weights().size().number() >= kLeastTerms * width;
      const bool is_alike = group.count == 0 || are_alike(*group.heads[0], *node);
      if (!is_thin || !is_alike || group.width + width > 2 * kLanes) continue;
      group.heads[group.count++] = node;
      group.width += width;
    }
  }

  Value merged(const Node& node) const {
    if (!groups_.get(node.data())) return {};
    Group& group = *groups_.get(node.data());
    const Span<const Node* const> heads(group.heads, group.count);
    const int position = index_of(heads, &node);
    if (position < 0 || group.count * kLanes < group.width + kLanes) return {};
    if (!group.all) {
      PerAxis<Value> weights;
      PerAxis<Value> biases;
      for (const Node* head : heads) {
        weights.push_back(head->weights());
        biases.push_back(bias_of(*head));
      }
      group.all = emit_like(node, {node.data(), concat(weights, 0), concat(biases, 0)},
                            {Type::Float32, node.output().shape().with(3, group.width)});
    }
    Dim first = 0;
    for (const Node* head : heads.first(position)) first = first + head->output().dim(3);
    return slice_axis(group.all, 3, first, node.output().dim(3));
  }

 private:
  static constexpr int64_t kLanes = 8;
  static constexpr int kLeastTerms = 64;

  struct Group {
    const Node* heads[2 * kLanes] = {};
    int count = 0;
    int64_t width = 0;
    Value all;
  };

  static bool are_alike(const Node& a, const Node& b) {
    return same_elements(a.options, b.options) &&
           a.weights().shape().from(1) == b.weights().shape().from(1);
  }

  TensorMap<Group*> groups_;  ///< By the tensor that they read.
};

inline constexpr Rule kSplitLayer{
    "split_layer", "Makes a layer of each wide part that a layer, or its swish, is cut into",
    op(Builtin::Slice).allowing(kAnyNode)};

class SplitLayers {
 public:
  explicit SplitLayers(Graph& graph) : cuts_(graph) {
    for (const Node* node : graph.main.nodes) {
      if (!is_wide_part(*node)) continue;
      ++cuts_[node->data()].count;
      cuts_[node->data()].width += node->output().dim(-1).number();
    }
    for (const Node* node : graph.main.nodes) {
      const Value y = node->output();
      Cuts& cuts = cuts_[y];
      if (cuts.count > 0 && cuts.count == y->uses && cuts.width <= y.dim(-1).number())
        cuts.layer = layer_before(y);
    }
  }

  Value part(const Node& node) const {
    const Value x = node.data();
    const Node* layer = is_wide_part(node) ? cuts_.get(x).layer : nullptr;
    if (!layer) return {};
    const Dim first = dims_in(node.starts())[x.rank() - 1];
    const auto rows = [&](Value c) { return slice_axis(c, 0, first, node.output().dim(-1)); };
    const Value y = emit_like(
        *layer, {layer->data(), rows(layer->weights()), rows(bias_of(*layer))}, *node.output());
    if (x->producer == layer) return y;
    return emit_like(*x->producer, {y, emit_like(*x->producer->rhs()->producer, {y}, *y)}, *y);
  }

 private:
  static constexpr int kLanes = 16;

  struct Cuts {
    int count = 0;
    int64_t width = 0;
    const Node* layer = nullptr;
  };

  static bool is_wide_part(const Node& node) {
    const Value y = node.output();
    return node.is(Builtin::Slice) && channels::first_moved_axis(node) == y.rank() - 1 &&
           y.rank() > 0 && all_known({y.dim(-1), node.data().dim(-1)}) &&
           y.dim(-1).number() % kLanes == 0;
  }

  static const Node* layer_before(Value y) {
    static constexpr Pattern kSwish = (X * op(Builtin::Logistic, {X})).allowing(kAnyLayer);
    if (const Match swish = match(kSwish, y); swish && swish[X]->uses == 2) y = swish[X];
    // Another signature may have these weights whole, in a loop that this one has unrolled.
    if (y.made_by(Builtin::FullyConnected) && y.graph().options().signatures.size() > 1)
      return nullptr;
    return y.made_by(Builtin::DepthwiseConv2D) ? nullptr : float_layer(y);
  }

  TensorMap<Cuts> cuts_;  ///< By the tensor that is cut.
};

}  // namespace parallel_layers

ONNX2LITE_DETAIL_END
