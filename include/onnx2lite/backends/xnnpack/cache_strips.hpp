// A chain of layers whose inner tensors are much larger than its ends, as in MobileNet, waits for
// memory. In strips of rows those tensors stay in the core's own cache.
#pragma once

#include "onnx2lite/backends/xnnpack/costs.hpp"
#include "onnx2lite/backends/xnnpack/coverage.hpp"
#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/passes/schedule/strips.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace cache_strips {
using strips::Image;
using strips::Layer;
using strips::Rows;
using strips::Stretch;

inline constexpr Rule kRule{"cache_strips",
                            "Runs layers with large inner tensors in strips that fit the cache"};

/// Only an inner tensor of more bytes counts as leaving the cache. Below, strips gained nothing.
inline constexpr int64_t kLarge = 4 << 20;
/// What the largest tensor has in each strip, at the least. Thinner ones lose on two threads.
inline constexpr int64_t kStripBytes = 3 << 19;
inline constexpr int64_t kMostStrips = 25;
/// Of a byte that leaves the cache and comes back, and of one that is copied.
inline constexpr int64_t kCostOfMiss = 3;
inline constexpr int64_t kCostOfCopy = 3;

inline int64_t bytes_of(const Image& image) { return image.height * image.row_bytes; }

inline bool can_run_in_strips(const Node& node) {
  const auto is_fixed = [](Value x) { return !x || all_known(x.shape()); };
  if (!all_of(node.inputs, is_fixed) || !all_of(node.outputs, is_fixed)) return false;
  // A hybrid kernel would round each strip by a scale of its own.
  const bool is_hybrid =
      weighted(node) && is_quantized(node.weights()) && !is_quantized(node.data());
  // A strip of a padded pool would need a PADV2.
  const bool is_padded_pool = is_pool(node) && node.option(option::kPadding) != Padding::Valid;
  return !is_hybrid && !is_padded_pool && strips::is_local(node) && !xnnpack::objection_to(node);
}

inline bool is_inner_image(const Stretch& stretch, const Layer& layer) {
  return &layer != &stretch.layers().back() && !layer.node->is(Builtin::Pad);
}

inline Rows strip_of(const Stretch& stretch, int64_t index, int64_t count) {
  const int64_t height = stretch.layers().back().result.height;
  return {height * index / count, height * (index + 1) / count};
}

/// What so many strips spare, less the rows that are made twice, the copies at both ends, and the
/// weights, which XNNPACK packs anew for each operator.
inline int64_t gain_of(const Stretch& stretch, int64_t count) {
  const Span<const Layer> layers = stretch.layers();
  int64_t gain =
      -bytes_of(layers.back().result) * kCostOfCopy * (count > xnnpack::kMostJoined ? 2 : 1);
  for (const Layer& layer : layers) {
    const bool is_missed = is_inner_image(stretch, layer) && bytes_of(layer.result) > kLarge;
    gain += layer.work_per_row * layer.result.height +
            (is_missed ? bytes_of(layer.result) * kCostOfMiss : 0);
  }
  for (int64_t index = 0; index < count; ++index) {
    const std::optional<PerAxis<Rows>> made = stretch.trace(strip_of(stretch, index, count));
    if (!made) return 0;
    for (int i = 0; i < layers.size(); ++i) {
      const Layer& layer = layers[i];
      const int64_t weights = weighted(*layer.node) ? known_size(layer.node->weights().shape()) : 0;
      gain -= (*made)[i].count() * layer.work_per_row + weights * xnnpack::kCostOfWeight +
              xnnpack::kCostOfOperator;
      for (const Image& x : layer.operands) {
        const int64_t read = strips::rows_read(layer.slide, (*made)[i]).within(x.height).count();
        const int maker = stretch.maker_of(x);
        if (maker < 0 || read < (*made)[maker].count()) gain -= read * x.row_bytes * kCostOfCopy;
      }
    }
  }
  return gain;
}

inline Value emit_strips(const Stretch& stretch, int64_t count) {
  Vector<Value> parts(stretch.result().graph().scratch);
  for (int64_t index = 0; index < count; ++index) {
    parts.push_back(stretch.emit_strip(*stretch.trace(strip_of(stretch, index, count)),
                                       [](Node& strip) { return emit(strip)[0]; }));
  }
  Vector<Value> groups(stretch.result().graph().scratch);
  for (int first = 0; first < parts.size(); first += xnnpack::kMostJoined) {
    const int size = std::min(parts.size() - first, xnnpack::kMostJoined);
    groups.push_back(concat(Span<Value>(parts).from(first).first(size), 1));
  }
  return concat(groups, 1);
}

/// Finds the stretches of the main block that gain the most in all.
class Planner {
 public:
  explicit Planner(Graph& graph) : nodes_(graph.scratch), ends_(graph) {
    // XNNPACK widens stored weights before all else.
    for (const Node* node : graph.main.nodes) {
      if (!node->is(Builtin::Dequantize) || !node->data()->constant) nodes_.push_back(node);
    }
    layers_ = graph.scratch.array<Layer>(nodes_.size());
    routes_ = graph.scratch.array<Route>(nodes_.size() + 1);
    for (int last = 0; last < nodes_.size(); ++last) {
      ends_.set(nodes_[last]->outputs, last + 1);
      routes_[last + 1] = {routes_[last].gain, last};
      if (!can_run_in_strips(*nodes_[last])) continue;
      add_layer(last);
      for (int first = last - 1; is_stretch(first, last); --first) consider(first, last);
    }
    // Follows the best route back from the end.
    for (int end = nodes_.size(); end > 0; end = routes_[end].first) routes_[end].is_taken = true;
  }

  /// Null unless the node ends a stretch.
  Value in_strips(const Node& node) const {
    const int end = ends_.get(node.output());
    const Route& route = routes_[end];
    if (!route.is_taken || route.strips == 1) return {};
    return emit_strips(stretch(route.first, end - 1), route.strips);
  }

 private:
  /// The best way to run the nodes before a position, and the stretch that it ends in.
  struct Route {
    int64_t gain = 0;
    int first = 0;
    int64_t strips = 1;
    bool is_taken = false;
  };

  void add_layer(int position) {
    const Node& node = *nodes_[position];
    Layer& layer = layers_[position] = strips::layer_of(node);
    // Elementwise operators and depthwise layers take as long as they write.
    if (!node.is(Builtin::Conv2D) && !strips::is_pad(node))
      layer.work_per_row +=
          layer.result.row_bytes / size_of(node.output().type()) * xnnpack::kCostOfWriting / 2;
    for (int k = 0; k < node.inputs.size(); ++k)
      layer.operands[k].maker = ends_.get(node.inputs[k]) - 1;
  }

  Stretch stretch(int first, int last) const {
    return {layers_.from(first).first(last - first + 1), first};
  }

  /// Given that the nodes after `first` are one.
  bool is_stretch(int first, int last) const {
    if (first < 0 || last - first >= Stretch::kLongest || !layers_[first].node) return false;
    const Value y = nodes_[first]->output();
    int64_t reads = 0;
    for (int i = first + 1; i <= last; ++i)
      reads += std::count(nodes_[i]->inputs.begin(), nodes_[i]->inputs.end(), y);
    return reads == y->uses;
  }

  void consider(int first, int last) {
    const Stretch part = stretch(first, last);
    int64_t largest = 0;
    for (const Layer& layer : part.layers()) {
      // XNNPACK merges a PAD into the convolution after it, so the two stay together.
      const bool follows_pad = layer.node->data().made_by(Builtin::Pad);
      if (follows_pad && part.maker_of(layer.operands[0]) < 0) return;
      if (is_inner_image(part, layer)) largest = std::max(largest, bytes_of(layer.result));
    }
    if (largest <= kLarge || strips::is_pad(*nodes_[last])) return;
    const int64_t count =
        std::min({largest / kStripBytes, kMostStrips, layers_[last].result.height / 2});
    // The estimate is rough, so it must clear a margin.
    const int64_t gain = count > 1 ? gain_of(part, count) - largest : 0;
    if (routes_[first].gain + gain > routes_[last + 1].gain)
      routes_[last + 1] = {routes_[first].gain + gain, first, count};
  }

  Vector<const Node*> nodes_;
  TensorMap<int> ends_;  ///< The position after the node that makes a tensor.
  Span<Layer> layers_;
  Span<Route> routes_;
};

}  // namespace cache_strips

namespace passes {

struct CacheStrips : Pass {
  static constexpr std::string_view name = "CacheStrips";
  static constexpr Slot slot = Slot::Tuning;
  static constexpr Rules rules = cache_strips::kRule;

  static void run(Graph& graph) {
    prune_if_changed(graph);
    const cache_strips::Planner planner(graph);
    apply_rule(graph, cache_strips::kRule,
               [&](const Match& m) { return planner.in_strips(m.root()); });
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END
